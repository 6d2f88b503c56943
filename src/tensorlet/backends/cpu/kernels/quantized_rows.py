"""Kernels of quantised models that look at a whole row before they write any of it."""

import operator
from functools import reduce

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import (
    Pointer,
    Span,
    Value,
    at_least,
    at_most,
    clamp,
    select,
)
from tensorlet.backends.cpu.kernels.fixed_point import high_product, round_away, saturating_shift
from tensorlet.backends.cpu.kernels.reductions import across_lanes, reduce_row
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.properties import cached_property
from tensorlet.executable.driver import FaultCode
from tensorlet.ops.lite.reductions import SUM_BITS

_SMALLEST_EXTENT, _LARGEST_EXTENT = 1e-30, 1e38
"""Between these, no step of the arithmetic leaves the normal floats."""


@dataclass(frozen=True)
class DynamicQuantize:
    """Rounds each row to 8 bits over its own range. A NaN or an extreme range sets `fault`."""

    is_asymmetric: bool
    factor_dtype: DType | None = None
    """If set, it also writes the steps as the `factors` of a GEMM. As bytes they begin at the
    type's lowest value, and `offsets` says for each row what to add to them."""
    is_portable: bool = False
    writes_floats: bool = True

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        names: tuple[str, ...] = ("x", "x_stride", "scale", "rows", "length", "fault")
        names += ("out", "out_stride") * self.writes_floats
        return names + ("factors", "factors_stride", "offsets") * (self.factor_dtype is not None)

    def emit(self, k: Emitter) -> None:
        dtype = self.factor_dtype
        with k.loop(k.integer("rows"), runs_once=True) as row:
            x = k.pointer("x", dtypes.float32) + row * k.integer("x_stride")
            if self.writes_floats:
                out = k.pointer("out", dtypes.float32) + row * k.integer("out_stride")
            low, high = _range_with_zero(k, x)
            scale, factor, lowest, highest = (
                _asymmetric(low, high, self.is_portable)
                if self.is_asymmetric
                else _symmetric(low, high)
            )
            k.pointer("scale", dtypes.float32)[row] = scale
            if dtype is not None:
                factors = k.pointer("factors", dtype) + row * k.integer("factors_stride")
                offset = lowest - dtype.min if dtype.size == 1 else lowest.like(0)
                k.pointer("offsets", dtypes.int32)[row] = offset.cast(dtypes.int32)

            def quantize(start: Value, span: Span) -> None:
                steps = (x + start).load(span) * factor
                if self.is_asymmetric and self.is_portable:
                    zero_point = 127 - highest
                    steps = clamp(round_away(steps + zero_point) - zero_point, lowest, highest)
                else:
                    steps = clamp(round_away(steps), lowest, highest)
                if self.writes_floats:
                    (out + start).store(steps, span)
                if dtype is not None:
                    (factors + start).store((steps - offset).cast(dtypes.int32).cast(dtype), span)

            k.sweep(k.integer("length"), quantize)


def _range_with_zero(k: Emitter, x: Pointer) -> tuple[Value, Value]:
    lows, highs = (k.variable(k.constant(0, dtypes.float32, k.lanes)) for _ in range(2))
    has_nan = k.variable(k.constant(0, dtypes.bool, k.lanes))

    def compare(start: Value, span: Span) -> None:
        whole = (x + start).load(span)
        parts = [whole.shuffle(range(at, at + k.lanes)) for at in range(0, span.lanes, k.lanes)]
        lows.set(at_most(lows.get(), reduce(at_most, parts)))
        highs.set(at_least(highs.get(), reduce(at_least, parts)))
        has_nan.set(has_nan.get() | reduce(operator.or_, (part.differs(part) for part in parts)))

    k.sweep(k.integer("length"), compare, together=4)
    low, high = across_lanes(at_most, lows.get()), across_lanes(at_least, highs.get())
    extent = high - low
    is_extreme = (extent > _LARGEST_EXTENT) | ((extent > 0) & (extent < _SMALLEST_EXTENT))
    with k.when(is_extreme | has_nan.get().any()):
        k.pointer("fault", dtypes.int64)[0] = FaultCode.UNUSUAL
    return low, high


def _symmetric(low: Value, high: Value) -> tuple[Value, Value, Value, Value]:
    """The scale, the factor that makes steps, and the lowest and highest step."""
    extent = select(low.equals(high), 127, at_least(-low, high))
    return extent / 127, 127 / extent, low.like(-127), low.like(127)


def _asymmetric(low: Value, high: Value, is_portable: bool) -> tuple[Value, Value, Value, Value]:
    wide = dtypes.float64
    extent = high.cast(wide) - low.cast(wide) if is_portable else (high - low).cast(wide)
    exact_scale = select(low.equals(high), 1, extent / 255)
    below, above = (bound.cast(dtypes.float64) / exact_scale for bound in (low, high))
    nearer = select(128 - below < 127 + above, -128 - below, 127 - above)
    zero_point = clamp(round_away(nearer), -128, 127).cast(dtypes.float32)
    scale = exact_scale.cast(dtypes.float32)
    return scale, 1 / scale, -128 - zero_point, 127 - zero_point


@dataclass(frozen=True)
class IntegerSoftmax:
    """Looks the exponentials up in `table`, by each logit's distance from the largest."""

    dtype: DType
    out_dtype: DType

    parameters = ("x", "x_stride", "out", "out_stride", "rows", "length", "table", "knots")

    def emit(self, k: Emitter) -> None:
        length, is_wide = k.integer("length"), self.dtype.size == 2
        least = k.constant(self.dtype.min, dtypes.int32, k.lanes)
        with k.loop(k.integer("rows"), runs_once=True) as row:
            x = k.pointer("x", self.dtype) + row * k.integer("x_stride")
            out = k.pointer("out", self.out_dtype) + row * k.integer("out_stride")
            largest = reduce_row(k, "max", least, x, length)

            def exponential(place: Value) -> Value:
                distance = largest - x[place].cast(dtypes.int32)
                return k.pointer("table", dtypes.int32)[distance].cast(dtypes.int64)

            running = k.variable(0)
            with k.loop(length, runs_once=True) as place:
                term = exponential(place)
                running.set(running.get() + (term if is_wide else _halved(term, SUM_BITS)))
            total = clamp(running.get(), 1, 2**31 - 1)
            bits = 64 - k.intrinsic(
                "llvm.ctlz.i64", dtypes.int64, 0, total, total.equals(0).like(0)
            )
            inverse = _interpolated_inverse(k, total, bits) if is_wide else _inverse(total, bits)
            with k.loop(length, runs_once=True) as place:
                out[place] = self._share(exponential(place), inverse, bits).cast(self.out_dtype)

    def _share(self, exponential: Value, inverse: Value, bits: Value) -> Value:
        if self.dtype.size == 2:
            half = (bits.like(1) << bits) >> 2
            return clamp((exponential * inverse + half) >> (bits - 1), 0, 32767)
        shift = bits + (SUM_BITS - 1 - 8 * self.out_dtype.size)
        share = _halved(high_product(inverse, exponential), shift)
        return clamp(share + self.out_dtype.min, self.out_dtype.min, self.out_dtype.max)


def _halved(x: Value, times: Value | int) -> Value:
    """x / 2**times for x >= 0, halves upward."""
    return (x + ((x.like(1) << times) >> 1)) >> times


def _inverse(total: Value, bits: Value) -> Value:
    """2**(30 + bits) / total for a total of so many bits, by three steps of Newton's method."""
    half = (total << (32 - bits)) >> 1
    guess = high_product(half, half.like(round(-32 / 17 * 2**29))) + round(48 / 17 * 2**29)
    for _ in range(3):
        error = (1 << 29) - high_product(half, guess)
        guess += saturating_shift(high_product(guess, error), guess.like(2))
    return saturating_shift(guess, guess.like(1))


def _interpolated_inverse(k: Emitter, total: Value, bits: Value) -> Value:
    mantissa = at_most(_halved(total << (31 - bits), 14) - (3 << 15), 32767)
    knots = k.pointer("knots", dtypes.int64) + (mantissa >> 7) + 256
    return knots[0] + _halved((knots[1] - knots[0]) * (mantissa & 127), 7)
