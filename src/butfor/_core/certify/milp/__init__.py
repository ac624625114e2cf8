"""A model's dual network as a mixed-integer linear program, and the seam to HiGHS."""
