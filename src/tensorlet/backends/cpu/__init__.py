"""Regions of a graph to machine code."""
