"""One module for each model format, which reads a graph or an opaque model."""
