"""Windows that keep channels apart: depthwise convolution and pooling."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Literal, NamedTuple

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import (
    Pointer,
    Span,
    Value,
    at_least,
    at_most,
    concatenate,
    fma,
    select,
)
from tensorlet.backends.cpu.kernels.formula import Formula
from tensorlet.backends.cpu.kernels.gemm_config import byte_dot_input, gemm_config
from tensorlet.backends.cpu.kernels.writer import MatrixWriter, widened
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.properties import cached_property
from tensorlet.executable.layouts import round_up

Mode = Literal["weighted", "bytes", "max", "mean"]
"""`bytes` is that of `ByteWindows`."""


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


_Sums = Callable[[Tile, Value, Value, Span], list[Value]]
"""Emits those of a tile, from where it begins in a row, for some channels."""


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
            sums_of = self._begin_row(k, k.integer("top") + row * k.integer("row_step"))
            origin = k.variable(0 - k.integer("before") * self.channels)

            def emit_tile(tile: Tile) -> None:
                def body(channel: Value, span: Span) -> None:
                    sums = [[x] for x in sums_of(tile, origin.get(), channel, span)]
                    writer = MatrixWriter(k, self.formula, channel)
                    writer.write_rows(sums, lambda place: pixel.get() + place, [(span, 0)])

                k.sweep(self.channels, body)
                origin.set(origin.get() + tile.pixels * self.stride * self.channels)
                pixel.set(pixel.get() + tile.pixels)

            for tile in self.left:
                emit_tile(tile)
            if self.inner is not None:
                with k.loop(k.integer("inner_tiles"), runs_once=True):
                    emit_tile(self.inner)
            for tile in self.right:
                emit_tile(tile)

    def _begin_row(self, k: Emitter, top: Value) -> _Sums:
        first = (at_least(0 - top, 0) + (self.row_dilation - 1)) // self.row_dilation
        room = at_least(k.integer("height") - top, 0) + (self.row_dilation - 1)
        stop = at_most(room // self.row_dilation, k.integer("row_taps"))
        corner = k.pointer("x", self.dtype) + top * k.integer("x_stride")
        return partial(self._sums, k, corner, first, stop)

    def _initial(self, k: Emitter, channel: Value, span: Span) -> Value:
        dtype = sum_dtype(self.mode, self.dtype)
        if self.has_bias:
            return (k.pointer("bias", dtype) + channel).load(span)
        # Like TensorFlow's, a maximum starts from the lowest finite number and skips NaN.
        return k.constant(dtype.min if self.mode == "max" else 0, dtype, span.lanes)

    def _users(self, tile: Tile) -> dict[int, list[tuple[int, int]]]:
        """For each column under the tile, in order, the pixels and taps that read it."""
        users: dict[int, list[tuple[int, int]]] = {}
        for place, tap in product(range(tile.pixels), range(self.taps)):
            users.setdefault(place * self.stride + tap * self.dilation, []).append((place, tap))
        return dict(sorted(users.items()))

    def _sums(
        self,
        k: Emitter,
        corner: Pointer,
        first: Value,
        stop: Value,
        tile: Tile,
        origin: Value,
        channel: Value,
        span: Span,
    ) -> list[Value]:
        initial, dtype = self._initial(k, channel, span), sum_dtype(self.mode, self.dtype)
        sums = [k.variable(initial) for _ in range(tile.pixels)]
        users = {x: y for x, y in self._users(tile).items() if tile.first <= x < tile.stop}
        row_stride = k.integer("x_stride") * self.row_dilation
        with k.loop(stop, start=first) as row_tap:
            row = corner + origin + channel + row_tap * row_stride
            if self._has_weights:
                line = k.pointer("weights", dtype) + channel + row_tap * (self.taps * self.channels)
                weights = [(line + tap * self.channels).load(span) for tap in range(self.taps)]
            for column, found in users.items():
                x = (row + column * self.channels).load(span)
                if x.dtype is not dtype:
                    x = x.cast(dtypes.int32) - k.integer("zero_point").cast(dtypes.int32)
                for place, tap in found:
                    x, total = x.cast(dtype), sums[place].get()
                    if self._has_weights:
                        sums[place].set(fma(x, weights[tap], total))
                    else:
                        sums[place].set(at_least(total, x) if self.mode == "max" else total + x)

        values = [variable.get() for variable in sums]
        if self.mode != "mean":
            return values
        columns = Counter(place for found in users.values() for place, _ in found)
        return [x / ((stop - first) * columns[i]).cast(dtype) for i, x in enumerate(values)]


@dataclass(frozen=True)
class ByteWindows(Windows):
    """A depthwise convolution by the byte dot product, which takes four rows of taps at once.

    Padding counts as `zero_point`, and rows outside the image are read from `padding`. Bytes of
    the other sign than the instruction's are moved by 128.
    """

    row_taps: int = 1

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return (*super().parameters, "padding")

    def _begin_row(self, k: Emitter, top: Value) -> _Sums:
        rows = k.stack_array(dtypes.int64, self.row_taps)
        with k.loop(self.row_taps, runs_once=True) as tap:
            y = top + tap * self.row_dilation
            is_inside = y.cast(dtypes.uint64) < k.integer("height").cast(dtypes.uint64)
            inside = k.integer("x") + y * k.integer("x_stride")
            rows[tap] = select(is_inside, inside, k.integer("padding"))
        return partial(self._byte_sums, k, rows)

    def _byte_sums(
        self, k: Emitter, rows: Pointer, tile: Tile, origin: Value, channel: Value, span: Span
    ) -> list[Value]:
        config = gemm_config(k.target, byte_dot_input(k.target.architecture))
        initial, width = self._initial(k, channel, span), round_up(self.channels, k.lanes)
        sums = [k.variable(widened(initial, k.lanes)) for _ in range(tile.pixels)]
        padding = k.integer("zero_point").cast(self.dtype).splat(4 * k.lanes)

        def add_rows(group: Value, count: int) -> None:
            starts = [Pointer.at(rows[group * 4 + i], self.dtype) for i in range(count)]
            line = k.pointer("weights", dtypes.int32) + channel + group * (self.taps * width)
            weights = [(line + tap * width).load(Span(k.lanes)) for tap in range(self.taps)]
            for column, found in self._users(tile).items():
                x = padding
                if tile.first <= column < tile.stop:
                    places = (
                        start + (origin + channel) + column * self.channels for start in starts
                    )
                    x = _interleaved([widened(at.load(span), k.lanes) for at in places])
                words = (x if self.dtype is config.input else x ^ -128).bitcast(dtypes.int32)
                for place, tap in found:
                    sums[place].set(config.multiply_add(k, words, weights[tap], sums[place].get()))

        groups, rest = divmod(self.row_taps, 4)
        if groups:
            with k.loop(groups, runs_once=True) as group:
                add_rows(group, 4)
        if rest:
            add_rows(k.constant(groups), rest)
        return [total.get().shuffle(range(span.lanes)) for total in sums]


def _interleaved(rows: Sequence[Value]) -> Value:
    """A word for each channel, with a byte of each row. Spare bytes meet weights of zero."""
    lanes = rows[0].lanes
    if len(rows) == 1:
        return rows[0].bitcast(dtypes.uint8).cast(dtypes.int32).bitcast(rows[0].dtype)
    picks = [min(row, len(rows) - 1) * lanes + lane for lane in range(lanes) for row in range(4)]
    return concatenate(rows).shuffle(picks)
