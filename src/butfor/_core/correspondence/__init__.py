"""Correspondence studies: the same text, decided under the names of several groups."""
