"""Regions of a graph to XLA, through JAX. Importing this package needs JAX."""

# These register the primitives.
from tensorlet.backends.xla import arrays as arrays
from tensorlet.backends.xla import control as control
from tensorlet.backends.xla import elementwise as elementwise
from tensorlet.backends.xla import reductions as reductions
from tensorlet.backends.xla import windows as windows
