"""A table as a record of decisions: its groups, decisions, scores, labels and weights."""
