"""The engine that chooses inputs."""
