"""Loads the machine code of an executable, and runs it."""
