"""Regions of a graph to machine code. Importing this package needs llvmlite."""

# This registers the primitives.
from tensorlet.backends.cpu import lowering as lowering
