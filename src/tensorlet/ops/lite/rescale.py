"""The ways in which quantised ops multiply an integer by a real number, and round.

Results must equal those of LiteRT's reference kernels bit for bit, so every rounding here is
deliberate. Values are int64 arrays, whatever width they stand for.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.properties import cached_property
from tensorlet.core.registry import Op
from tensorlet.ops.rounding import round_away

_LARGEST_SHIFT = 30


def clamp(x: Any, low: int, high: int) -> np.ndarray:
    """`np.clip`, at a fraction of its cost for a small array."""
    return np.minimum(np.maximum(x, low), high)


def saturate(x: np.ndarray, dtype: Any) -> np.ndarray:
    """Converts to an integer type, clamping to its range."""
    limits = np.iinfo(dtype)
    return clamp(x, limits.min, limits.max).astype(dtype)


def split_multiplier(real: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The `multiplier` of 31 bits and the `shift` with real = multiplier * 2**(shift - 31)."""
    fraction, exponent = np.frexp(np.asarray(real, np.float64))
    multiplier = round_away(fraction * 2.0**31).astype(np.int64)
    carry = multiplier == 1 << 31
    multiplier, shift = multiplier >> carry, exponent.astype(np.int64) + carry
    vanishes = shift < -31
    return np.where(vanishes, 0, multiplier), np.where(vanishes, 0, shift)


def rounding_shift(x: Any, bits: Any) -> np.ndarray:
    """x / 2**bits, halves away from zero."""
    half = (np.int64(1) << bits) >> 1
    return (x + half - ((x < 0) & (half > 0))) >> bits


def high_product(a: Any, b: Any, width: Any = 32) -> np.ndarray:
    """The product of two fixed-point numbers of `width` bits, halves upward."""
    return (a * b + (1 << (width - 2))) >> (width - 1)


class TwiceRounded:
    """A product that is rounded to 32 bits, and again after a shift to the right."""

    def __init__(self, multiplier: Any, shift: Any) -> None:
        left = np.minimum(np.maximum(shift, 0), _LARGEST_SHIFT)
        self._multiplier = np.asarray(multiplier, np.int64)
        self._left = left if left.any() else None
        self._right = np.minimum(np.maximum(-shift, 0), 62)
        self._half = (np.int64(1) << self._right) >> 1
        self._negative_nudge = np.where(self._half > 0, -1, 0)

    def __call__(self, x: Any) -> np.ndarray:
        if self._left is not None:
            x = clamp(x << self._left, -(1 << 31), (1 << 31) - 1)
        # This is `rounding_shift(high_product(...))`, in place since whole images pass through.
        y = x * self._multiplier
        y += 1 << 30
        y >>= 31
        y += (y >> 63) & self._negative_nudge
        y += self._half
        y >>= self._right
        return y


def multiply_twice_rounded(x: Any, multiplier: Any, shift: Any) -> np.ndarray:
    return TwiceRounded(multiplier, shift)(x)


def short_multiplier(multiplier: Any) -> np.ndarray:
    """A multiplier's top 15 bits."""
    return np.minimum((multiplier + (1 << 15)) >> 16, (1 << 15) - 1)


def multiply_short(x: Any, multiplier: Any, shift: Any) -> np.ndarray:
    """For sums wider than 32 bits: a multiplier of 15 bits, and one rounding, halves upward."""
    bits = np.maximum(15 - shift, 1)
    return (x * short_multiplier(multiplier) + (np.int64(1) << (bits - 1))) >> bits


def rescaler(real: ArrayLike, rounding: str) -> Callable[[np.ndarray], np.ndarray]:
    """x * real, where `rounding` is "twice", "short", or "float" for one rounding in float64."""
    if rounding == "float":
        return lambda x: round_away(x * np.asarray(real, np.float64)).astype(np.int64)
    multiplier, shift = split_multiplier(real)
    if rounding == "short":
        return partial(multiply_short, multiplier=multiplier, shift=shift)
    return TwiceRounded(multiplier, shift)


def rescale(x: np.ndarray, real: ArrayLike, rounding: str = "twice") -> np.ndarray:
    return rescaler(real, rounding)(np.asarray(x, np.int64))


def centred(x: np.ndarray, zero_point: int, dtype: Any = np.int64) -> np.ndarray:
    """Stored values less their zero point, in a wider type."""
    return np.subtract(x, zero_point, dtype=dtype)


OUTPUT_ATTRS = ("out_type: type", "output_zero_point: int", "output_min: int", "output_max: int")
RESCALED_ATTRS = (*OUTPUT_ATTRS, "multiplier: int", "shift: int")


class QuantizedResult(Op):
    """An op that ends by adding a zero point, and clamping to its type's and activation's range."""

    out_type: DType
    output_zero_point: int
    output_min: int
    output_max: int

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, int) and abs(value) > 1 << 31:
                raise InvalidArgumentError(f"attr {name!r} must fit 32 bits, but is {value}")

    def to_output(self, x: np.ndarray) -> np.ndarray:
        return clamp(x + self.output_zero_point, self.output_min, self.output_max)


class RescaledResult(QuantizedResult):
    """An op with one multiplier for its whole result."""

    multiplier: int
    shift: int

    @cached_property
    def _rescale(self) -> TwiceRounded:
        return TwiceRounded(self.multiplier, self.shift)

    def rescale_to_output(self, x: np.ndarray) -> np.ndarray:
        return self.to_output(self._rescale(x))
