"""Measurements of speed, memory and tightness. Run one as `python -m benchmarks.NAME`."""
