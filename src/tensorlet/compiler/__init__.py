"""Regions of a graph to machine code. Importing this package needs llvmlite."""

from tensorlet.compiler import layers as layers  # registers the primitives
