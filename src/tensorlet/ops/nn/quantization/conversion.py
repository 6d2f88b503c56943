"""From floats to quantised tensors, back, and from one range to another."""

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.nn.quantization.ranges import (
    Range,
    along_axis,
    as_integers,
    check_axis_bounds,
    check_bounds,
    symmetric_scales,
)
from tensorlet.ops.rounding import round_away
from tensorlet.ops.traceable import violated

_FRACTION_BITS = 16


class Conversion(Op):
    T: DType
    mode: str
    narrow_range: bool
    axis: int

    def __post_init__(self) -> None:
        if self.mode == "MIN_FIRST" and self.axis != -1:
            raise UnimplementedError("mode MIN_FIRST takes no axis")
        self.least, self.greatest = int(self.T.min), int(self.T.max)
        self.steps = self.greatest - self.least


@op("QuantizeV2", traits=Trait.TRACEABLE)
class Quantize(Conversion):
    round_mode: str
    ensure_minimum_range: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.round_mode == "HALF_TO_EVEN" and self.mode != "SCALED":
            raise InvalidArgumentError(f"HALF_TO_EVEN needs mode SCALED, not {self.mode}")

    def infer(self, x: Spec, low: Spec, high: Spec) -> list[Shape]:
        check_axis_bounds(x, self.axis, low, high)
        return [x.shape, *[() if self.axis == -1 else (x.dim(self.axis),)] * 2]

    def run(self, x: Array, low: Array, high: Array) -> list[Array]:
        if violated(high < low, "the range's maximum is below its minimum"):
            raise InvalidArgumentError(f"the range's maximum {high} is below its minimum {low}")
        low, high = (along_axis(bound, self.axis, x.ndim) for bound in (low, high))
        least_width = np.maximum(1, np.maximum(abs(low), abs(high))) * self.ensure_minimum_range
        low = np.minimum(low, 0)
        high = np.maximum(np.maximum(high, low + least_width), 0)
        if self.mode == "MIN_FIRST":
            codes = Range(low, high, self.T.dtype).codes_in_float32(x)
        elif self.mode == "MIN_COMBINED":
            scale = (self.steps / (high - low).astype(np.float64)).astype(np.float32)
            scaled = (x.clip(low, high) - low) * scale
            codes = round_away(scaled + self.least) if self.least else scaled + 0.5
        else:
            least = self.least + self.narrow_range
            scale = np.minimum(*symmetric_scales(low, high, least, self.greatest))
            low, high = least / scale, self.greatest / scale
            low = np.where(abs(low) < np.finfo(np.float32).tiny, 0, low)  # TensorFlow flushes it.
            rounded = np.rint if self.round_mode == "HALF_TO_EVEN" else round_away
            codes = rounded(x.clip(low, high) * scale)
        shape = () if self.axis == -1 else (-1,)
        return [as_integers(codes, self.T.dtype), low.reshape(shape), high.reshape(shape)]


@op("Dequantize", traits=Trait.TRACEABLE)
class Dequantize(Conversion):
    dtype: DType

    def infer(self, codes: Spec, low: Spec, high: Spec) -> Shape:
        if self.dtype is dtypes.bfloat16 and self.mode != "MIN_COMBINED":
            raise InvalidArgumentError(f"a bfloat16 result needs MIN_COMBINED, not {self.mode}")
        check_axis_bounds(codes, self.axis, low, high)
        return codes.shape

    def run(self, codes: Array, low: Array, high: Array) -> Array:
        low, high = (along_axis(bound, self.axis, codes.ndim) for bound in (low, high))
        if self.mode == "MIN_FIRST":
            return Range(low, high, codes.dtype).values_in_float32(codes)
        floats = codes.astype(np.float32)
        if self.mode == "MIN_COMBINED":
            return (floats - self.least) * ((high - low) / self.steps) + low
        step = high / self.greatest
        if self.least:
            step = np.maximum(step, low / (self.least + self.narrow_range))
        return floats * step


def _requantized(codes: Array, old: Range, new: Range) -> Array:
    if not (old.dtype == np.int32 and new.dtype == np.uint8):
        return new.codes(old.values(codes))
    if new.width == 0:
        return np.zeros(codes.shape, np.uint8)
    # This, the usual case, is done in fixed point.
    one = 1 << _FRACTION_BITS
    scale = int(255 * one * old.width / new.width)
    middle = int((old.low + old.high) / 2 * np.float32(255 / new.width) * one)
    origin = int(round_away(one * (np.float64(new.low) * 255) / new.width))
    fixed = codes.astype(np.int64)
    fixed *= scale
    fixed >>= 32
    fixed += middle - origin + one // 2
    fixed >>= _FRACTION_BITS
    return fixed.clip(0, 255, out=fixed)


def _used_bounds(codes: Array, full: Range) -> tuple[np.float32, np.float32]:
    """What the codes really span, stretched down to zero."""
    least, greatest = codes.min(initial=full.greatest), codes.max(initial=full.least)
    return np.minimum(full.values(least), 0), full.values(greatest)


@op("Requantize")
class Requantize(Op):
    out_type: DType

    def infer(self, codes: Spec, *bounds: Spec) -> list[Shape]:
        check_bounds(*bounds)
        return [codes.shape, (), ()]

    def run(self, codes: Array, low: Array, high: Array, *wanted: Array) -> list[Array]:
        new = Range(wanted[0][()], wanted[1][()], self.out_type.dtype)
        if not new.low <= min(new.high, 0):
            raise InvalidArgumentError(
                f"the requested range must rise from 0 or less, but is [{new.low}, {new.high}]"
            )
        return [_requantized(codes, Range.of(codes, low, high), new), *new.bounds()]


@op("QuantizeDownAndShrinkRange")
class QuantizeDownAndShrinkRange(Requantize):
    def run(self, codes: Array, low: Array, high: Array, *_: Array) -> list[Array]:
        old = Range.of(codes, low, high)
        new = Range(*_used_bounds(codes, old), self.out_type.dtype)
        return [_requantized(codes, old, new), *new.bounds()]


@op("RequantizationRange")
class RequantizationRange(Op):
    def infer(self, codes: Spec, low: Spec, high: Spec) -> list[Shape]:
        check_axis_bounds(codes, -1, low, high)
        return [(), ()]

    def run(self, codes: Array, low: Array, high: Array) -> list[np.float32]:
        return list(_used_bounds(codes, Range.of(codes, low, high)))
