"""Turns a body into executables, and decides which engine runs each node."""
