"""The parts that only an audit has."""
