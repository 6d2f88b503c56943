"""Quantised tensors, and floats that are rounded as if they were quantised."""
