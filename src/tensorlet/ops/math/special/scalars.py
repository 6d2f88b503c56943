"""Special functions of one positive float64, for loops. Their absolute error is about 1e-15."""

import math
from typing import Any

import numpy as np

from tensorlet.ops.loops import log

_LARGE = 12
"""From here on, Stirling's series has converged by its seventh term."""


def log_gamma(x: Any) -> Any:
    if x == np.inf:
        return x
    product = np.float64(1)
    while 0 <= x < _LARGE:
        product, x = product * x, x + 1
    y = 1 / (x * x)
    tail = 1 / 1260 - y * (1 / 1680 - y * (1 / 1188 - y * (691 / 360360 - y / 156)))
    series = (1 / 12 - y * (1 / 360 - y * tail)) / x
    return (x - 0.5) * log(x) - x + math.log(2 * math.pi) / 2 + series - log(product)


def digamma(x: Any) -> Any:
    skipped = np.float64(0)
    while 0 <= x < _LARGE:
        skipped, x = skipped + 1 / x, x + 1
    y = 1 / (x * x)
    tail = 1 / 252 - y * (1 / 240 - y * (1 / 132 - y * (691 / 32760 - y / 12)))
    return log(x) - 0.5 / x - y * (1 / 12 - y * (1 / 120 - y * tail)) - skipped
