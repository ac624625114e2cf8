"""What every result shares: its form, its provenance, and reading it back."""
