"""Windows that keep channels apart: depthwise convolution and pooling."""

from collections import Counter
from functools import cached_property
from typing import Literal, NamedTuple

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_least, at_most
from tensorlet.backends.cpu.kernels.formula import Formula
from tensorlet.backends.cpu.kernels.gemm_config import gemm_config
from tensorlet.backends.cpu.kernels.writer import MatrixWriter, widened
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.executable.layouts import lanes_of_channels

Mode = Literal["weighted", "bytes", "max", "mean"]
"""`bytes` is `weighted` by the byte dot product. Each lane meets four neighbouring channels, and
its word of weights is zero for all but one, so no input has to be widened."""


def sum_dtype(mode: Mode, dtype: DType) -> DType:
    return {"max": dtype, "bytes": dtypes.int32}.get(mode, dtypes.float32)


class Tile(NamedTuple):
    """Neighbouring pixels of a result row, which share what they load.

    Of the input columns under them, counted from their first window's start, only those in
    `range(first, stop)` are inside the image.
    """

    pixels: int
    first: int
    stop: int


@dataclass(frozen=True)
class Windows:
    """Computes `rows` rows of one image, without a padded copy: taps outside it are left out.

    A row is the `left` tiles, `inner_tiles` times the `inner` one, and the `right` tiles.
    """

    mode: Mode
    dtype: DType
    """Of the input. Where integers are summed as floats, `zero_point` is taken off; it is exact."""
    channels: int
    taps: int
    stride: int
    dilation: int
    row_dilation: int
    left: tuple[Tile, ...]
    inner: Tile | None
    right: tuple[Tile, ...]
    formula: Formula
    has_bias: bool = False

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        names = ["x", "x_stride", "height", "top", "rows", "row_taps", "row_step", "before"]
        names += ["inner_tiles", "zero_point"]
        names += ["weights"] * self._has_weights + ["bias"] * self.has_bias
        return (*names, *self.formula.matrix_parameters)

    @property
    def _has_weights(self) -> bool:
        return self.mode in ("weighted", "bytes")

    def emit(self, k: Emitter) -> None:
        pixel = k.variable(0)
        with k.loop(k.integer("rows"), runs_once=True) as row:
            top = k.integer("top") + row * k.integer("row_step")
            first = (at_least(0 - top, 0) + (self.row_dilation - 1)) // self.row_dilation
            room = at_least(k.integer("height") - top, 0) + (self.row_dilation - 1)
            stop = at_most(room // self.row_dilation, k.integer("row_taps"))
            corner = top * k.integer("x_stride") - k.integer("before") * self.channels
            origin = k.variable(k.pointer("x", self.dtype) + corner)

            def emit_tile(tile: Tile) -> None:
                k.sweep(
                    self.channels,
                    lambda channel, span: self._emit_tile(
                        k, tile, origin.get(), (first, stop), pixel.get(), channel, span
                    ),
                )
                origin.set(origin.get() + tile.pixels * self.stride * self.channels)
                pixel.set(pixel.get() + tile.pixels)

            for tile in self.left:
                emit_tile(tile)
            if self.inner is not None:
                with k.loop(k.integer("inner_tiles"), runs_once=True):
                    emit_tile(self.inner)
            for tile in self.right:
                emit_tile(tile)

    def _emit_tile(
        self,
        k: Emitter,
        tile: Tile,
        origin: Pointer,
        row_taps: tuple[Value, Value],
        pixel: Value,
        channel: Value,
        span: Span,
    ) -> None:
        dtype, is_bytes = sum_dtype(self.mode, self.dtype), self.mode == "bytes"
        if self.has_bias:
            initial = (k.pointer("bias", dtype) + channel).load(span)
        else:
            # Like TensorFlow's, a maximum starts from the lowest finite number and skips NaN.
            initial = k.constant(dtype.min if self.mode == "max" else 0, dtype, span.lanes)
        order = lanes_of_channels(k.lanes)
        if is_bytes:
            initial = widened(initial, k.lanes).shuffle(list(map(order.index, range(k.lanes))))
        sums = [k.variable(initial) for _ in range(tile.pixels)]
        users: dict[int, list[tuple[int, int]]] = {}
        for place in range(tile.pixels):
            for tap in range(self.taps):
                column = place * self.stride + tap * self.dilation
                if tile.first <= column < tile.stop:
                    users.setdefault(column, []).append((place, tap))

        first, stop = row_taps
        row_stride = k.integer("x_stride") * self.row_dilation
        with k.loop(stop, start=first) as row_tap:
            row = origin + channel + row_tap * row_stride
            if self._has_weights:
                width = self.channels + -self.channels % k.lanes * is_bytes
                line = k.pointer("weights", dtype) + channel + row_tap * (self.taps * width)
                taken = Span(initial.lanes)
                weights = [(line + tap * width).load(taken) for tap in range(self.taps)]
            for column in sorted(users):
                x = self._prepared(k, (row + column * self.channels).load(span), dtype)
                for place, tap in users[column]:
                    total = sums[place].get()
                    if self._has_weights:
                        config = gemm_config(k.target, dtypes.int8 if is_bytes else dtypes.float32)
                        sums[place].set(config.multiply_add(k, x, weights[tap], total))
                    else:
                        sums[place].set(at_least(total, x) if self.mode == "max" else total + x)

        values = [variable.get() for variable in sums]
        if is_bytes:
            values = [value.shuffle(order[: span.lanes]) for value in values]
        if self.mode == "mean":
            columns = Counter(place for found in users.values() for place, _ in found)
            values = [x / ((stop - first) * columns[i]).cast(dtype) for i, x in enumerate(values)]
        writer = MatrixWriter(k, self.formula, channel)
        writer.write_rows([[value] for value in values], lambda place: pixel + place, [(span, 0)])

    def _prepared(self, k: Emitter, x: Value, dtype: DType) -> Value:
        if self.mode == "bytes":
            words = widened(x, k.lanes).bitcast(dtype)
            return words.shuffle([lane % words.lanes for lane in range(k.lanes)])
        if x.dtype is dtype:
            return x
        return (x.cast(dtypes.int32) - k.integer("zero_point").cast(dtypes.int32)).cast(dtype)
