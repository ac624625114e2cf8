"""The parts of `ask`: a case, the setting of one question, and the ways to answer it."""
