"""Depthwise convolution and pooling."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.expressions import Epilogue
from tensorlet.backends.cpu.kernels.windows import ByteWindows, Mode, Tile, Windows, sum_dtype
from tensorlet.backends.cpu.lowering.strips import Banded
from tensorlet.backends.cpu.primitives import ANCHORS, is_float, primitive
from tensorlet.backends.cpu.schedule.steps import Call, Group, PerTask
from tensorlet.backends.cpu.views import Blocks, View, blocks_of
from tensorlet.core.windows import Window
from tensorlet.executable.driver import Coordinate
from tensorlet.executable.layouts import ceil_div
from tensorlet.executable.target import Target
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import shape_of, windows_of

_MOST_TAPS = 48
"""Along a row, where they are unrolled."""
_MOST_PADDING = 64
_MOST_SKIPPED = 16
_MOST_TILE_PIXELS = 8


def fits_window_kernel(windows: Sequence[Window]) -> bool:
    across = windows[1]
    return across.taps <= _MOST_TAPS and max(across.before, across.after) <= _MOST_PADDING


def _accepts_depthwise(op: Operation) -> bool:
    # A multiplier repeats all of the input, even what the strides skip.
    skipped = math.prod(w.stride // w.span or 1 for w in windows_of(op))
    if shape_of(op.inputs[1])[3] > 1 and skipped > _MOST_SKIPPED:
        return False
    return is_float(op) and op.attrs["data_format"] == "NHWC" and fits_window_kernel(windows_of(op))


def _accepts_pool(op: Operation) -> bool:
    if op.attrs["data_format"] != "NHWC" or op.attrs["ksize"][3] != 1:
        return False
    return (is_float(op) or op.type == "MaxPool") and fits_window_kernel(windows_of(op))


@primitive(ANCHORS, "DepthwiseConv2dNative", accepts=_accepts_depthwise)
def _depthwise(builder: Builder, op: Operation, result: Result) -> Banded | None:
    x, filter = map(builder.view, op.inputs)
    return add_depthwise(builder, x, filter, windows_of(op), result)


@primitive(ANCHORS, "MaxPool", "AvgPool", accepts=_accepts_pool)
def _pool(builder: Builder, op: Operation, result: Result) -> Banded | None:
    mode: Mode = "max" if op.type == "MaxPool" else "mean"
    return add_windows(builder, mode, builder.view(op.inputs[0]), windows_of(op), result)


def add_depthwise(
    builder: Builder, x: View, filter: View, windows: Sequence[Window], result: Result
) -> Banded | None:
    x = repeated_channels(builder, x, filter.shape[2] * filter.shape[3])
    return add_windows(builder, "weighted", x, windows, result, builder.dense(filter))


def repeated_channels(builder: Builder, x: View, filters: int) -> View:
    """With a channel for each of a depthwise convolution's filters."""
    if filters == x.shape[3]:
        return x
    repeated = x.restrided((*x.shape, filters // x.shape[3]), (*x.strides, 0))
    return builder.dense(repeated).reshape(*x.shape[:3], filters)


def add_windows(
    builder: Builder,
    mode: Mode,
    x: View,
    windows: Sequence[Window],
    result: Result,
    weights: View | None = None,
    zero_point: int = 0,
) -> Banded | None:
    if not x.pick(0, 0).pick(0, 0).is_dense:
        x = builder.dense(x)
    images, _, _, channels = x.shape
    down, across = windows
    epilogue = result.epilogue(
        images,
        down.output * across.output,
        channels,
        dtype=sum_dtype(mode, x.dtype),
        takes_bias=weights is not None,
    )
    job = WindowJob(builder.target, mode, down, across, weights, zero_point)
    if mode == "bytes":
        length = across.length * channels if down.is_padded else 1
        job.padding = builder.constant(np.full(length, zero_point, x.dtype.dtype))
    taps = down.taps * across.taps
    vectors = epilogue.out.size // channels * ceil_div(channels, builder.target.lanes)
    instructions = vectors * (2 * taps + epilogue.formula.cost)

    groups, each = [], Blocks(0, 1, images, Coordinate.OUTER)
    band_rows = ceil_div(down.output, ceil_div(builder.task_count(instructions), images))
    for start, size, count, _ in blocks_of(down.output, band_rows):
        pixels = Blocks(start * across.output, size * across.output, count)
        top = PerTask(start * down.stride - down.before, size * down.stride)
        call = job.call(x.split(0, each), epilogue.split(0, each).split(1, pixels), top, size)
        groups.append(Group([call], count, outer=images))
    builder.add_step(groups, instructions, epilogue.out.size * taps * (1 if weights is None else 2))

    def band(rows: Blocks) -> list[Call]:
        needed = down.inputs_of(range(rows.start, rows.start + rows.size))
        source = x.split(0, each).narrow(1, needed.start, len(needed))
        pixels = Blocks(rows.start * across.output, rows.size * across.output)
        top = rows.start * down.stride - down.before - needed.start
        return [job.call(source, epilogue.split(0, each).split(1, pixels), top, rows.size)]

    if max(down.before, down.after) >= down.span:
        return None
    return Banded(images, down, x, epilogue.out.buffer, band)


class WindowJob:
    def __init__(
        self,
        target: Target,
        mode: Mode,
        down: Window,
        across: Window,
        weights: View | None,
        zero_point: int,
    ) -> None:
        self.mode, self.down, self.across = mode, down, across
        self.weights, self.zero_point = weights, zero_point
        self.padding: View | None = None
        spare = target.registers - 2 - (1 if weights is None else across.taps)
        most = min(max(spare, 4), _MOST_TILE_PIXELS)
        # Equal tiles if the row allows, since a short one cannot hide the latency of its sums.
        self.pixels = ceil_div(across.output, ceil_div(across.output, most))

    def call(self, x: View, epilogue: Epilogue, top: int | PerTask, rows: int) -> Call:
        """Makes `rows` rows from the one image `x`, with the first window at its row `top`."""
        down, across = self.down, self.across
        inner = Tile(self.pixels, 0, (self.pixels - 1) * across.stride + across.span)
        tiles = [self._tile(start) for start in range(0, across.output, self.pixels)]
        count = tiles.count(inner)
        first = tiles.index(inner) if count else len(tiles)
        kernel = Windows(
            self.mode,
            x.dtype,
            x.shape[3],
            across.taps,
            across.stride,
            across.dilation,
            down.dilation,
            tuple(tiles[:first]),
            inner if count else None,
            tuple(tiles[first + count :]),
            epilogue.formula,
            has_bias=epilogue.bias is not None,
        )
        if self.mode == "bytes":
            kernel = ByteWindows(**vars(kernel), row_taps=down.taps)
        arguments: dict[str, Any] = {
            "x": x,
            "x_stride": x.strides[1],
            "height": x.shape[1],
            "top": top,
            "rows": rows,
            "row_taps": down.taps,
            "row_step": down.stride,
            "before": across.before,
            "inner_tiles": count,
            "zero_point": self.zero_point,
            "weights": self.weights,
            "padding": self.padding,
        }
        return Call(kernel, arguments | epilogue.arguments())

    def _tile(self, start: int) -> Tile:
        across = self.across
        pixels = min(self.pixels, across.output - start)
        origin = start * across.stride - across.before
        reach = (pixels - 1) * across.stride + across.span
        return Tile(pixels, max(-origin, 0), min(across.length - origin, reach))
