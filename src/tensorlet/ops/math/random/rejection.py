"""Samplers that try until they accept, run for all samples at once.

Each takes flat parameters, one set for each sample, and repeats on those still without a value.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core.spec import Array
from tensorlet.ops.math.random.philox import BLOCKS_PER_SAMPLE, Philox, to_normal, to_uniform
from tensorlet.ops.math.special.gamma import lgamma

_LARGE_MEAN = 10
"""From this mean on, transformed rejection is cheaper than counting events."""
_BLOCKS_PER_COUNTED_BINOMIAL = 42


class _Draws:
    """Doubles for each sample from its own run of blocks; a block gives two, the second first.

    Instances that share `offsets` take turns on the same blocks.
    """

    def __init__(
        self, generator: Philox, offsets: Array, convert: Callable[[Array, Any], Array] = to_uniform
    ) -> None:
        self._generator, self._offsets, self._convert = generator, offsets, convert
        self._spare = np.full(len(offsets), np.nan)

    def __call__(self, samples: Array) -> Array:
        values = self._spare[samples]
        needs_block = np.isnan(values)
        refilled = samples[needs_block]
        pairs = self._convert(self._generator.blocks(self._offsets[refilled]), np.float64)
        self._offsets[refilled] += 1
        self._spare[samples] = np.nan
        self._spare[refilled], values[needs_block] = pairs.T
        return values


def gamma(generator: Philox, alpha: Array) -> Array:
    """Marsaglia and Tsang's method."""
    offsets = np.arange(len(alpha)) * BLOCKS_PER_SAMPLE
    uniform, normal = _Draws(generator, offsets), _Draws(generator, offsets, to_normal)
    result = np.empty(len(alpha))
    result[alpha == 1] = -np.log1p(-uniform(np.flatnonzero(alpha == 1)))
    scales = alpha + np.where(alpha < 1, 2 / 3, -1 / 3)
    waiting = np.flatnonzero(alpha != 1)
    while waiting.size:
        d, x = scales[waiting], normal(waiting)
        v = (1 + x / 3 / np.sqrt(d)) ** 3
        u = np.full(len(v), np.inf)
        u[~(v <= 0)] = uniform(waiting[~(v <= 0)])
        is_accepted = (u < 1 - 0.0331 * x**4) | (np.log(u) < x * x / 2 + d * (1 - v + np.log(v)))
        result[waiting] = d * v
        waiting = waiting[~is_accepted]
    small = np.flatnonzero(alpha < 1)
    result[small] *= uniform(small) ** (1 / alpha[small])
    return result


def poisson(generator: Philox, rates: Array, highest: float) -> Array:
    """Knuth's product of uniforms, and Hörmann's PTRS for large rates."""
    uniform = _Draws(generator, np.arange(len(rates)) * BLOCKS_PER_SAMPLE)
    result = np.where(rates < _LARGE_MEAN, 0, np.minimum(rates, highest))
    waiting, product = np.flatnonzero(rates < _LARGE_MEAN), np.ones(len(rates))
    while waiting.size:
        product[waiting] *= uniform(waiting)
        waiting = waiting[product[waiting] > np.exp(-rates[waiting])]
        result[waiting] += 1

    waiting = np.flatnonzero((rates >= _LARGE_MEAN) & (rates < highest))
    while waiting.size:
        rate = rates[waiting]
        b = 0.931 + 2.53 * np.sqrt(rate)
        a = -0.059 + 0.02483 * b
        u, v = uniform(waiting) - 0.5, uniform(waiting)
        edge = 0.5 - np.abs(u)
        k = np.floor((2 * a / edge + b) * u + rate + 0.43)
        is_central = (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        is_possible = (k >= 0) & ((edge >= 0.013) | (v <= edge))
        height = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / edge**2 + b))
        is_under = height <= k * np.log(rate) - rate - lgamma(k + 1)
        result[waiting] = k
        waiting = waiting[(k > highest) | ~(is_central | (is_possible & is_under))]
    return result


def binomial(generator: Philox, counts: Array, chances: Array) -> Array:
    """A sum of geometric waits, and Hörmann's BTRS for large means. Both count the rarer event."""
    rarer = np.minimum(chances, 1 - chances)
    is_large = counts * rarer >= _LARGE_MEAN
    counts, rarer = counts.astype(np.float64), rarer.astype(np.float64)
    is_random = (counts > 0) & (rarer > 0) & np.isfinite(counts)
    spacing = np.where(is_large, BLOCKS_PER_SAMPLE, _BLOCKS_PER_COUNTED_BINOMIAL)
    uniform = _Draws(generator, np.arange(len(counts)) * spacing)
    result = np.where(np.isfinite(counts + rarer), 0, counts + rarer)

    waiting, trials = np.flatnonzero(is_random & ~is_large), np.zeros(len(counts))
    while waiting.size:
        trials[waiting] += np.ceil(np.log(uniform(waiting)) / np.log1p(-rarer[waiting]))
        waiting = waiting[trials[waiting] <= counts[waiting]]
        result[waiting] += 1

    waiting = np.flatnonzero(is_random & is_large)
    while waiting.size:
        u, v = uniform(waiting) - 0.5, uniform(waiting)
        result[waiting], is_accepted = _propose_binomial(counts[waiting], rarer[waiting], u, v)
        waiting = waiting[~is_accepted]
    return np.where(counts <= 0, 0, np.where(chances > 0.5, counts - result, result))


def _propose_binomial(n: Array, p: Array, u: Array, v: Array) -> tuple[Array, Array]:
    spread = np.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    edge = 0.5 - np.abs(u)
    k = np.floor((2 * a / edge + b) * u + n * p + 0.5)
    mode = np.floor((n + 1) * p)
    log_ratio = lgamma(mode + 1) + lgamma(n - mode + 1) - lgamma(k + 1) - lgamma(n - k + 1)
    log_ratio += (k - mode) * np.log(p / (1 - p))
    is_central = (edge >= 0.07) & (v <= 0.92 - 4.2 / b)
    is_under = np.log(v * (2.83 + 5.1 / b) * spread / (a / edge**2 + b)) <= log_ratio
    return k, is_central | ((k >= 0) & (k <= n) & is_under)
