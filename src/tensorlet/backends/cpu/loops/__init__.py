"""Compiles the Python functions that `ops/loops.py` describes."""
