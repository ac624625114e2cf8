"""A bound on the largest change in score between two variants of anybody."""
