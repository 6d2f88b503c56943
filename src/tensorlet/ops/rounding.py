"""C's ways to round, where NumPy has others."""

from typing import Any

import numpy as np

from tensorlet.core.spec import Array


def round_away(x: Array) -> Array:
    """The nearest whole number, halves away from zero, in the float type of `x`."""
    # Adding a full half would round the float just below 0.5 up to 1.
    under_half = np.nextafter(x.dtype.type(0.5), x.dtype.type(0))
    return np.trunc(x + np.copysign(under_half, x))


def truncating_divide(x: Any, y: Any) -> Array:
    """The quotient of integers, rounded towards zero."""
    return (x - np.fmod(x, y)) // y
