"""Python functions as subjects: their syntax trees, run on terms with all paths at once."""
