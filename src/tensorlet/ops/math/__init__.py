"""Arithmetic, reductions, special functions, linear algebra, transforms and random numbers."""
