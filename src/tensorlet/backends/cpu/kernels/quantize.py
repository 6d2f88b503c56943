"""Rounds activations to 8 bits as they arrive, over the range that they have."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_least, at_most, fma
from tensorlet.backends.cpu.kernels.formula import FUNCTIONS
from tensorlet.backends.cpu.kernels.reductions import across_lanes
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType

_STEPS = 255
_SMALLEST_SCALE = 1e-36


@dataclass(frozen=True)
class Ranges:
    """Writes the least and the greatest of each row and zero."""

    parameters = ("x", "x_stride", "out", "out_stride", "rows", "length")

    def emit(self, k: Emitter) -> None:
        with k.loop(k.integer("rows"), runs_once=True) as row:
            out = _row(k, "out", row)
            out[0], out[1] = _range(k, partial(_load, _row(k, "x", row), None), k.integer("length"))


@dataclass(frozen=True)
class Quantize:
    """Rounds each row of `x` over the range of that row of `seen`, which may be the row itself.

    It writes the scale and the zero point into `grid`. A NaN or an infinity makes the scale NaN.
    """

    dtype: DType
    has_factors: bool = False
    """Whether each column is first multiplied by one of `factors`."""

    parameters = (
        *("x", "x_stride", "out", "out_stride", "grid", "grid_stride", "rows", "length"),
        *("seen", "seen_stride", "seen_length", "factors"),
    )

    def emit(self, k: Emitter) -> None:
        factors = k.pointer("factors", dtypes.float32) if self.has_factors else None
        with k.loop(k.integer("rows"), runs_once=True) as row:
            x, out, grid = _row(k, "x", row), _row(k, "out", row, self.dtype), _row(k, "grid", row)
            low, high = _range(
                k, partial(_load, _row(k, "seen", row), factors), k.integer("seen_length")
            )
            scale = at_least(fma(high, 1 / _STEPS, low * (-1 / _STEPS)), _SMALLEST_SCALE)
            factor = 1 / scale
            zero = (0.5 - low * factor).intrinsic("floor")
            grid[0], grid[1] = scale, zero + int(self.dtype.min)

            def quantize(start: Value, span: Span) -> None:
                steps = fma(_load(x, factors, start, span), factor, zero + 0.5)
                whole = at_most(steps.like(_STEPS), steps).cast(dtypes.int32)
                (out + start).store((whole + int(self.dtype.min)).cast(self.dtype), span)

            k.sweep(k.integer("length"), quantize, together=4)


def _row(k: Emitter, name: str, row: Value, dtype: DType = dtypes.float32) -> Pointer:
    return k.pointer(name, dtype) + row * k.integer(f"{name}_stride")


def _load(x: Pointer, factors: Pointer | None, start: Value, span: Span) -> Value:
    values = (x + start).load(span)
    return values if factors is None else values * (factors + start).load(span)


def _range(k: Emitter, load: Callable[[Value, Span], Value], length: Value) -> tuple[Value, Value]:
    lows, highs, poison = (k.variable(k.constant(0, dtypes.float32, k.lanes)) for _ in range(3))

    def compare(start: Value, span: Span) -> None:
        whole = load(start, span)
        parts = [whole.shuffle(range(at, at + k.lanes)) for at in range(0, span.lanes, k.lanes)]
        lows.set(at_most(lows.get(), reduce(at_most, parts)))
        highs.set(at_least(highs.get(), reduce(at_least, parts)))
        poison.set(poison.get() + reduce(lambda a, b: fma(b, 0, a), parts[1:], parts[0] * 0))

    k.sweep(length, compare, together=4)
    high = across_lanes(FUNCTIONS["maximum"], highs.get() + poison.get())
    return across_lanes(at_most, lows.get()), high
