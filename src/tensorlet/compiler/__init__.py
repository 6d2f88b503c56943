"""Regions of a graph to machine code. Importing this package needs llvmlite."""

# These register the primitives.
from tensorlet.compiler import layers as layers
from tensorlet.compiler import translation as translation
