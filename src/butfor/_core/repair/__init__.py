"""The parts of `locate` and `repair`."""
