"""A model as typed, immutable operations, and the rule that turns scores into decisions."""
