"""Bounds for tree ensembles.

The thresholds cut each feature into *cells* (`cells`), on which the trees are a `forest` whose sum
a `head` turns into decisions. In a box, what is left of each tree (`branches`) is bounded on both
sides by a sum of one table for each feature (`tables`). Counting against those sums, on the
box's `slices`, gives its certified `shares`, and what the tables lost says where to cut it
(`splitting`). `examining` runs those steps on a `job`.
"""
