"""Quantisation by a range: the codes of an integer type stand for evenly spaced floats.

TensorFlow converts in two ways that can differ by a code: in float64 for single values, and in
float32 for whole tensors. Both are here, so that each op gives TensorFlow's very codes.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.rounding import round_away

_GREATEST_INT32_AS_FLOAT = 2**31 - 128


@cache
def _limits(dtype: Any) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


class Range(NamedTuple):
    """The floats that the least and the greatest code of `dtype` stand for."""

    low: Any
    high: Any
    dtype: Any

    @classmethod
    def of(cls, codes: Array, low: Array, high: Array) -> "Range":
        return cls(np.float32(low.item()), np.float32(high.item()), codes.dtype)

    @classmethod
    def around_zero(cls, reach: Any) -> "Range":
        return cls(-np.float32(reach), np.float32(reach), np.int32)

    @property
    def least(self) -> int:
        return _limits(self.dtype)[0]

    @property
    def greatest(self) -> int:
        return _limits(self.dtype)[1]

    @property
    def steps(self) -> int:
        least, greatest = _limits(self.dtype)
        return greatest - least

    @property
    def width(self) -> Any:
        return np.float64(self.high - self.low)

    @property
    def reach(self) -> Any:
        return max(abs(self.low), abs(self.high))

    def unclamped_codes(self, x: Any) -> Array:
        if (width := self.width) == 0:
            return np.full(np.shape(x), self.least)
        scale = self.steps / width
        codes = round_away(np.float64(x) * scale) - round_away(self.low * scale)
        return codes.astype(np.int64) + self.least

    def codes(self, x: Any) -> Array:
        codes, (least, greatest) = self.unclamped_codes(x), _limits(self.dtype)
        if codes.ndim:
            return codes.clip(least, greatest)
        return np.array(min(max(int(codes), least), greatest))

    def values(self, codes: Any) -> Any:
        step = self.width / self.steps
        return np.float32(self._first_value() + (np.float64(codes) - self.least) * step)

    def codes_in_float32(self, x: Array) -> Array:
        scale = np.float32(0 if self.width == 0 else self.steps / self.width)
        codes = round_away(x * scale) - (round_away(self.low * scale) - self.least)
        return codes.clip(self.least, min(self.greatest, _GREATEST_INT32_AS_FLOAT)).astype(np.int32)

    def values_in_float32(self, codes: Array) -> Array:
        step = np.float32(self.width / self.steps)
        return (self._first_value() - self.least * step) + codes.astype(np.float32) * step

    def centred(self, codes: Array) -> Array:
        """The codes less that of zero, as floats, in which their products are exact."""
        return codes.astype(np.float64) - self.unclamped_codes(0)

    def times(self, other: "Range") -> "Range":
        """The range of int32 products of centred codes."""
        own_step, other_step = (np.float32(r.width) / np.float32(r.steps) for r in (self, other))
        return Range.around_zero(own_step * other_step * 2**31)

    def bounds(self) -> list[Array]:
        return [np.array(self.low), np.array(self.high)]

    def _first_value(self) -> Any:
        """`low`, moved to where zero falls on a code."""
        step = np.float32(self.width / self.steps)
        return self.low if self.width == 0 else round_away(self.low / step) * step


def as_integers(codes: Array, dtype: Any) -> Array:
    """In a dtype with room for codes of this one that are a step out of range."""
    return codes.astype(np.int32 if dtype.itemsize < 4 else np.int64)


def check_bounds(*bounds: Spec) -> None:
    for bound in bounds:
        bound.require_rank(0, "the bound of a range")


def check_axis_bounds(x: Spec, axis: int, *bounds: Spec) -> None:
    """Bounds for the whole tensor if `axis` is -1, else for each slice along it."""
    if axis < -1:
        raise InvalidArgumentError(f"axis must be -1 or more, but is {axis}")
    x.require_min_rank(axis + 1)
    for bound in bounds:
        if axis == -1:
            bound.item("the bound of a range")
        else:
            shapes.merge(bound.shape, (x.dim(axis),), "the shapes of a bound and of the axis")


def along_axis(bound: Array, axis: int, rank: int) -> Array:
    """A bound in the shape that broadcasts against its tensor."""
    return bound.reshape(() if axis == -1 else (-1, *[1] * (rank - axis - 1)))


def symmetric_scales(low: Array, high: Array, least: int, greatest: int) -> list[Array]:
    """The most that each bound can be multiplied by and stay within the codes."""
    unlimited = np.finfo(low.dtype).max
    return [
        np.where(bound * limit > 0, limit / bound, unlimited)
        for bound, limit in ((low, least), (high, greatest))
    ]
