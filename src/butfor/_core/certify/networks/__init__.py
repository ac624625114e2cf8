"""The bounder of dense networks and linear models."""
