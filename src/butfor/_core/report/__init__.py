"""Results to the terminal and to HTML."""
