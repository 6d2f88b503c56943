"""Regions of a graph to XLA, through JAX. Importing this package needs JAX."""

# These register the primitives.
from tensorlet.xla import arrays as arrays
from tensorlet.xla import control as control
from tensorlet.xla import elementwise as elementwise
from tensorlet.xla import reductions as reductions
from tensorlet.xla import windows as windows
