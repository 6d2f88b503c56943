"""Kernel descriptions: each is a hashable value that knows how to emit its own code."""
