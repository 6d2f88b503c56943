"""C's ways to round, where NumPy has others."""

from functools import cache
from typing import Any

import numpy as np

from tensorlet.core.spec import Array


def round_away(x: Array) -> Array:
    """The nearest whole number, halves away from zero, in the float type of `x`."""
    return np.trunc(x + np.copysign(_under_half(x.dtype), x))


@cache
def _under_half(dtype: Any) -> Any:
    """Adding a full half would round the float just below 0.5 up to 1."""
    return np.nextafter(dtype.type(0.5), dtype.type(0))


def truncating_divide(x: Any, y: Any) -> Array:
    """The quotient of integers, rounded towards zero."""
    return (x - np.fmod(x, y)) // y
