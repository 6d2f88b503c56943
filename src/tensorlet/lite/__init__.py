"""A drop-in for LiteRT's Python interpreter."""
