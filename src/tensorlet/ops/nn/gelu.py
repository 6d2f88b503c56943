"""GELU, which is no op of its own, as a formula for tensors and for arrays."""

import math
from collections.abc import Callable
from typing import Any

_CUBIC = 0.044715


def gelu(x: Any, tanh: Callable[[Any], Any], erfc: Callable[[Any], Any], approximate: bool) -> Any:
    """In the order of LiteRT's operations, so that its look-up tables come out the same."""
    if approximate:
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + _CUBIC * x * x * x)))
    return 0.5 * x * erfc(x * -math.sqrt(0.5))
