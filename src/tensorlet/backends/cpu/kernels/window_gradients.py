"""The gradients of windows that no convolution can compute."""

from typing import NamedTuple

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Span, Value, at_least, at_most, fma, select
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass

AXIS_FIELDS = ("length", "taps", "stride", "dilation", "before", "output")
"""Those of a `Window` that are arguments, after `down_` or `across_`."""
_PARAMETERS = (
    *("x", "dy", "out", "images", "channels", "pixel_stride"),
    *(f"{axis}_{name}" for axis in ("down", "across") for name in AXIS_FIELDS),
)


class _Axis(NamedTuple):
    length: Value
    taps: Value
    stride: Value
    dilation: Value
    before: Value
    output: Value


def _axes(k: Emitter) -> list[_Axis]:
    return [
        _Axis(*(k.integer(f"{axis}_{name}") for name in AXIS_FIELDS)) for axis in ("down", "across")
    ]


@dataclass(frozen=True)
class MaxGradient:
    """Adds each of `dy` to `out`, at the first greatest of its window of `x`."""

    parameters = _PARAMETERS

    def emit(self, k: Emitter) -> None:
        down, across = _axes(k)
        x, dy, out = (k.pointer(name, dtypes.float32) for name in ("x", "dy", "out"))
        pixel_stride = k.integer("pixel_stride")

        def reach(axis: _Axis, output: Value) -> tuple[Value, Value]:
            start = output * axis.stride - axis.before
            return at_least(start, 0), at_most(start + axis.taps, axis.length)

        with (
            k.loop(k.integer("images"), runs_once=True) as image,
            k.loop(down.output, runs_once=True) as row,
            k.loop(across.output, runs_once=True) as column,
        ):
            (top, bottom), (left, right) = reach(down, row), reach(across, column)
            result = ((image * down.output + row) * across.output + column) * pixel_stride

            def pixel(i: Value, j: Value) -> Value:
                return (image * down.length + i) * across.length + j

            def hand_back(at: Value, span: Span) -> None:
                def number(place: Value) -> Value:
                    return place.cast(dtypes.int32).splat(span.lanes)

                first = pixel(top, left)
                best = k.variable((x + first * pixel_stride + at).load(span))
                winner = k.variable(number(first))
                with k.loop(bottom, start=top) as i, k.loop(right, start=left) as j:
                    item = (x + pixel(i, j) * pixel_stride + at).load(span)
                    winner.set(select(item > best.get(), number(pixel(i, j)), winner.get()))
                    best.set(select(item > best.get(), item, best.get()))
                share = (dy + result + at).load(span)
                with k.loop(bottom, start=top) as i, k.loop(right, start=left) as j:
                    target = out + pixel(i, j) * pixel_stride + at
                    own = select(winner.get().equals(number(pixel(i, j))), share, 0)
                    target.store(target.load(span) + own, span)

            with k.when((top < bottom) & (left < right)):
                k.sweep(k.integer("channels"), hand_back, together=2)


@dataclass(frozen=True)
class DepthwiseFilterGradient:
    """Adds to each tap of `out` the products of `dy` and the pixels of `x` under that tap."""

    parameters = _PARAMETERS

    def emit(self, k: Emitter) -> None:
        down, across = _axes(k)
        x, dy, out = (k.pointer(name, dtypes.float32) for name in ("x", "dy", "out"))
        pixel_stride = k.integer("pixel_stride")
        with (
            k.loop(k.integer("images"), runs_once=True) as image,
            k.loop(down.output, runs_once=True) as row,
            k.loop(down.taps, runs_once=True) as i,
        ):
            line = row * down.stride + i * down.dilation - down.before
            shares = dy + (image * down.output + row) * across.output * pixel_stride
            with k.when((line >= 0) & (line < down.length)), k.loop(across.taps) as j:
                shift, spare = j * across.dilation - across.before, across.stride - 1
                first = (at_least(-shift, 0) + spare) // across.stride
                stop = (at_least(across.length - shift, 0) + spare) // across.stride
                pixels = x + ((image * down.length + line) * across.length + shift) * pixel_stride
                target = out + (i * across.taps + j) * pixel_stride

                def add_row(at: Value, span: Span) -> None:
                    total = k.variable(k.constant(0, dtypes.float32, span.lanes))
                    with k.loop(at_most(stop, across.output), start=first) as column:
                        item = (pixels + column * across.stride * pixel_stride + at).load(span)
                        share = (shares + column * pixel_stride + at).load(span)
                        total.set(fma(item, share, total.get()))
                    (target + at).store((target + at).load(span) + total.get(), span)

                k.sweep(k.integer("channels"), add_row, together=4)
