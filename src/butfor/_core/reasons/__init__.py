"""Why each refused person was refused, and the smallest change that would be approved."""
