"""Readers of each kind of input file."""
