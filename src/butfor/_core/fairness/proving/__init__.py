"""The parts of `prove`."""
