"""Calls, branches, loops, assertions and printing."""
