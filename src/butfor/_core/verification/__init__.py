"""The checks of `verify`, one module for each kind of claim that a report makes."""
