"""Beyond the bare rate: who, in which population, and by how much."""
