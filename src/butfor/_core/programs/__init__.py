"""Source code to formulas."""
