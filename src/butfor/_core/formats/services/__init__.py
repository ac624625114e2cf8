"""Models that run elsewhere: behind a URL, or in a command."""
