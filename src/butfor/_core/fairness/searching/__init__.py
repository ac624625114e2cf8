"""The parts of `search`."""
