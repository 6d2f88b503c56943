"""Normal values between two bounds, by Robert's rejection samplers."""

import numpy as np

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.spec import Array
from tensorlet.ops.loops import exp, log, loop
from tensorlet.ops.math.random.philox import (
    MANTISSA_BITS,
    Philox,
    block_at,
    doubles_at,
    normal_pair,
)

_WIDE = 1.3
"""With the mean and this many deviations inside the bounds, plain normal values are proposed."""
_MOST_TRIES = 1000
_SINGLE_BITS = 23


def _uniforms_at(state: Array, offset: int, bits: int, out: Array) -> None:
    if len(out) == 2:
        out[0], out[1] = doubles_at(state, offset)
    else:
        a, b, c, d = block_at(state, offset)
        mask, step = np.uint64((1 << bits) - 1), 1 / (1 << bits)
        out[0], out[1] = int(a & mask) * step, int(b & mask) * step
        out[2], out[3] = int(c & mask) * step, int(d & mask) * step


@loop(narrow=("u", "v"))
def _sample(
    state: Array, lows: Array, highs: Array, bits: int, u: Array, v: Array, out: Array
) -> int:
    """For standardised bounds. Returns how many rows it could fill."""
    offset, kind = 0, out.dtype.type
    for row in range(len(out)):
        low, high = lows[row], highs[row]
        root = np.sqrt(low * low + 4)
        rate, nearest = (low + root) / 2, max(low, kind(0))
        is_wide = (low < -_WIDE and high >= 0) or (high > _WIDE and low <= 0)
        is_narrow = high - low < 2 * kind(exp(0.5 + low * (low - root) / 4)) / (low + root)
        count, last_offset = 0, offset + 2 * (out.shape[1] + 4) * _MOST_TRIES
        while count < out.shape[1]:
            if offset > last_offset:
                return row
            _uniforms_at(state, offset, _SINGLE_BITS if is_wide else bits, u)
            offset += 1
            if is_wide:
                for at in range(0, len(u), 2):
                    u[at], u[at + 1] = normal_pair(u[at], u[at + 1])
            elif is_narrow:
                _uniforms_at(state, offset, bits, v)
                offset += 1
            for at in range(0, len(u), 1 if is_wide or is_narrow else 2):
                z = kind(u[at])
                if is_wide:
                    is_accepted = low <= z <= high
                elif is_narrow:
                    z = z * (high - low) + low
                    is_accepted = v[at] <= kind(exp((nearest * nearest - z * z) / 2))
                else:
                    z = low - kind(log(z)) / rate
                    is_accepted = u[at + 1] <= kind(exp(-(rate - z) * (rate - z) / 2)) and z < high
                if is_accepted and count < out.shape[1]:
                    out[row, count] = z
                    count += 1
    return len(out)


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
    lows, highs = (lows - means) / deviations, (highs - means) / deviations
    rows = np.empty((len(means), count), means.dtype)
    u, v = np.empty((2, 2)) if means.itemsize == 8 else np.empty((2, 4), np.float32)
    bits = MANTISSA_BITS.get(means.dtype.type.__name__, 0)
    if (done := _sample(generator.state(), lows, highs, bits, u, v, rows)) < len(rows):
        raise InvalidArgumentError(
            f"no sample was accepted between {lows[done]} and {highs[done]} deviations"
        )
    return rows * deviations[:, None] + means[:, None]
