"""The engine that bounds boxes of inputs."""
