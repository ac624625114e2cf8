"""The engine that changes parts of a model."""
