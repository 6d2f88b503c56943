"""Normal values between two bounds, by Robert's rejection samplers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.spec import Array
from tensorlet.ops.math.random.philox import Philox, to_normal, to_uniform

_WIDE = 1.3
"""With the mean and this many deviations inside the bounds, plain normal values are proposed."""
_MOST_TRIES = 1000
_BLOCKS_AHEAD = 4096

_Proposal = Callable[[Array], tuple[Array, Array]]
"""Gives candidates for rows of words, and which of them are accepted."""


class _Blocks:
    """Reads a generator in order, ahead of need."""

    def __init__(self, generator: Philox) -> None:
        self._generator = generator
        self._ready = np.empty((0, 4), np.uint32)

    def peek(self, count: int) -> Array:
        if len(self._ready) < count:
            self._ready = self._generator.blocks(np.arange(count + _BLOCKS_AHEAD))
        return self._ready[:count]

    def skip(self, count: int) -> None:
        self._generator, self._ready = self._generator.skipped(count), self._ready[count:]


def _proposal(low: Any, high: Any) -> tuple[_Proposal, int]:
    """The sampler for standardised bounds, and the number of blocks in each of its rows."""
    dtype = low.dtype
    root = np.sqrt(low * low + 4)

    def normal(words: Array) -> tuple[Array, Array]:
        z = to_normal(words, dtype).astype(dtype)
        return z, (z >= low) & (z <= high)

    def uniform(words: Array) -> tuple[Array, Array]:
        u, v = np.split(to_uniform(words, dtype), 2, axis=1)
        z = u * (high - low) + low
        return z, v <= np.exp((max(low, 0) ** 2 - z * z) / 2)

    def exponential(words: Array) -> tuple[Array, Array]:
        u, rate = to_uniform(words, dtype), (low + root) / 2
        z = low - np.log(u[:, ::2]) / rate
        return z, (u[:, 1::2] <= np.exp(-((rate - z) ** 2) / 2)) & (z < high)

    if (low < -_WIDE and high >= 0) or (high > _WIDE and low <= 0):
        return normal, 1
    if high - low < 2 * np.exp(0.5 + low * (low - root) / 4) / (low + root):
        return uniform, 2
    return exponential, 1


def _standard_samples(blocks: _Blocks, count: int, low: Any, high: Any) -> Array:
    propose, width = _proposal(low, high)
    rows = count + 4
    while rows <= (count + 4) * _MOST_TRIES:
        z, is_accepted = propose(blocks.peek(rows * width).reshape(rows, -1))
        accepted = np.flatnonzero(is_accepted)[:count]
        if len(accepted) == count:
            blocks.skip((int(accepted[-1]) // z.shape[1] + 1) * width)
            return z.ravel()[accepted]
        rows *= 2
    raise InvalidArgumentError(f"no sample was accepted between {low} and {high} deviations")


def bounded_normal(
    generator: Philox, count: int, means: Array, deviations: Array, lows: Array, highs: Array
) -> Array:
    """A row of `count` samples for each set of parameters; each starts where the last ended."""
    if not count:
        return np.empty((len(means), 0))
    is_valid = (deviations > 0) & (lows < highs) & (np.isfinite(lows) | np.isfinite(highs))
    if not is_valid.all():
        bad = np.argmin(is_valid)
        raise InvalidArgumentError(
            "the deviation must be positive, and the bounds rising and not both infinite, "
            f"but they are {deviations[bad]}, {lows[bad]} and {highs[bad]}"
        )
    # Mirroring puts the finite bound first, and both on the positive side if they share one.
    is_mirrored = np.isinf(lows) | (highs < means)
    deviations = np.where(is_mirrored, -deviations, deviations)
    lows, highs = np.where(is_mirrored, highs, lows), np.where(is_mirrored, lows, highs)
    blocks = _Blocks(generator)
    bounds = zip((lows - means) / deviations, (highs - means) / deviations)
    rows = [_standard_samples(blocks, count, low, high) for low, high in bounds]
    return np.reshape(rows, (len(means), count)) * deviations[:, None] + means[:, None]
