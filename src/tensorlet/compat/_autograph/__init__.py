"""Turns Python's control flow on tensors into the branches and loops of a graph."""
