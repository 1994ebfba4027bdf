"""A Numba type that holds one float64 for each lane and compiles to vector instructions."""

WIDTH = 8
