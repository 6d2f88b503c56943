"""Keras's containers, read into plain data: `.h5`, `.keras`, and JSON with a weights file."""
