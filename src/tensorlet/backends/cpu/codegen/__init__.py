"""Emitting, compiling, caching and loading machine code."""
