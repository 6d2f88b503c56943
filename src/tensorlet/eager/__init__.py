"""Tensors, variables and the contexts that run ops at once."""
