"""Statistics of groups, from arrays alone: no model is in sight here."""
