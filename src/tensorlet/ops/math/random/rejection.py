"""Samplers that try until they accept. Each sample has its own run of blocks.

They fill [samples, sets] for flat parameters, and number all samples of one set before the next.
"""

from typing import Any

import numpy as np

from tensorlet.core.spec import Array
from tensorlet.ops.loops import exp, log, log1p, loop
from tensorlet.ops.math.random.philox import BLOCKS_PER_SAMPLE, Philox, doubles_at, normal_pair
from tensorlet.ops.math.special.scalars import log_gamma

_LARGE_MEAN = 10
"""From this mean on, transformed rejection is cheaper than counting events."""
_BLOCKS_PER_COUNTED_BINOMIAL = 42
_OFFSET, _UNIFORM, _NORMAL = range(3)
"""In `draws`: the next block, and the values that are left over from earlier ones, or NaN."""


def sample(sampler: Any, generator: Philox, samples: int, first: Array, second: Array) -> Array:
    out = np.empty((samples, len(first)))
    _sample(sampler, generator.state(), first, second, np.empty(3), out)
    return out


@loop(narrow=("draws",))
def _sample(
    sampler: Any, state: Array, first: Array, second: Array, draws: Array, out: Array
) -> None:
    for own in range(len(first)):
        for index in range(len(out)):
            draws[_OFFSET] = (own * len(out) + index) * BLOCKS_PER_SAMPLE
            draws[_UNIFORM] = draws[_NORMAL] = np.nan
            out[index, own] = sampler(state, draws, first[own], second[own])


def _draw(state: Array, draws: Array, kind: int) -> Any:
    """A block gives two doubles, the second first."""
    value, draws[kind] = draws[kind], np.nan
    if value != value:
        spare, value = doubles_at(state, int(draws[_OFFSET]))
        if kind == _NORMAL:
            spare, value = normal_pair(spare, value)
        draws[_OFFSET], draws[kind] = draws[_OFFSET] + 1, spare
    return value


def gamma(state: Array, draws: Array, alpha: Any, _: Any) -> Any:
    """Marsaglia and Tsang's method."""
    if alpha == 1:
        return -log1p(-_draw(state, draws, _UNIFORM))
    d = alpha + (2 / 3 if alpha < 1 else -1 / 3)
    while True:
        x = _draw(state, draws, _NORMAL)
        v = 1 + x / 3 / np.sqrt(d)
        v = v * v * v
        if v <= 0:
            continue
        u = _draw(state, draws, _UNIFORM)
        if u < 1 - 0.0331 * (x * x) * (x * x) or log(u) < x * x / 2 + d * (1 - v + log(v)):
            break
    return d * v * exp(log(_draw(state, draws, _UNIFORM)) / alpha) if alpha < 1 else d * v


def poisson(state: Array, draws: Array, rate: Any, highest: Any) -> Any:
    """Knuth's product of uniforms, and Hörmann's PTRS for large rates."""
    k = np.float64(0)
    if rate < _LARGE_MEAN:
        product, least = _draw(state, draws, _UNIFORM), exp(-rate)
        while product > least:
            k, product = k + 1, product * _draw(state, draws, _UNIFORM)
        return k
    if not rate < highest:
        return min(rate, highest)
    b = 0.931 + 2.53 * np.sqrt(rate)
    a = -0.059 + 0.02483 * b
    while True:
        u, v = _draw(state, draws, _UNIFORM) - 0.5, _draw(state, draws, _UNIFORM)
        edge = 0.5 - abs(u)
        k = np.floor((2 * a / edge + b) * u + rate + 0.43)
        if k > highest:
            continue
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return k
        if k >= 0 and (edge >= 0.013 or v <= edge):
            height = log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b))
            if height <= k * log(rate) - rate - log_gamma(k + 1):
                return k


def binomial(state: Array, draws: Array, count: Any, chance: Any) -> Any:
    """A sum of geometric waits, and Hörmann's BTRS for large means. Both count the rarer event."""
    rarer = min(chance, 1 - chance)
    n, p, k = np.float64(count), np.float64(rarer), np.float64(0)
    if n <= 0:
        return k
    if not np.isfinite(n + p):
        k = n + p
    elif count * rarer >= _LARGE_MEAN:
        k = _large_binomial(state, draws, n, p)
    elif p > 0:
        draws[_OFFSET] = draws[_OFFSET] / BLOCKS_PER_SAMPLE * _BLOCKS_PER_COUNTED_BINOMIAL
        k, trials, scale = k - 1, np.float64(0), log1p(-p)
        while trials <= n:
            k, trials = k + 1, trials + np.ceil(log(_draw(state, draws, _UNIFORM)) / scale)
    return n - k if chance > 0.5 else k


def _large_binomial(state: Array, draws: Array, n: Any, p: Any) -> Any:
    spread = np.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    while True:
        u, v = _draw(state, draws, _UNIFORM) - 0.5, _draw(state, draws, _UNIFORM)
        edge = 0.5 - abs(u)
        k = np.floor((2 * a / edge + b) * u + n * p + 0.5)
        if edge >= 0.07 and v <= 0.92 - 4.2 / b:
            return k
        if 0 <= k <= n:
            mode = np.floor((n + 1) * p)
            ratio = log_gamma(mode + 1) + log_gamma(n - mode + 1)
            ratio = ratio - log_gamma(k + 1) - log_gamma(n - k + 1) + (k - mode) * log(p / (1 - p))
            if log(v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b)) <= ratio:
                return k
