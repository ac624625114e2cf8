"""The fairness pipeline: its stages, its provers and its explanations."""
