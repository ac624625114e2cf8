"""CatBoost: its two kinds of file, and its live models."""
