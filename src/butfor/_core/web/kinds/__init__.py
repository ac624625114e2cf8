"""The kinds of investigation, as data. The server reads these, and so they import nothing slow."""
