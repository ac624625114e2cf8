"""Formulas, and the one seam to solvers."""
