"""Ops on sparse tensors: rows of indices, the value at each, and the dense shape."""
