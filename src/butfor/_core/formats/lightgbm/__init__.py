"""LightGBM models, read from their text form without LightGBM."""
