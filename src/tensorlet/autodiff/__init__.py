"""Gradients of graphs and of eager code, and tracing."""
