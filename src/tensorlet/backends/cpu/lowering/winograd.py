"""Convolution with fewer multiplications: transform, multiply point by point, transform back."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.expressions import UNCHANGED, Epilogue, anchor, flatten, load
from tensorlet.backends.cpu.kernels.formula import Formula
from tensorlet.backends.cpu.kernels.gemm_config import gemm_config
from tensorlet.backends.cpu.kernels.winograd import (
    DirectPixel,
    Scheme,
    WinogradInput,
    WinogradOutput,
    matrices,
    schemes_for,
)
from tensorlet.backends.cpu.kernels.winograd_filters import WinogradFilter
from tensorlet.backends.cpu.lowering.gemm import GemmJob
from tensorlet.backends.cpu.lowering.tiling import packing_for, tile_rows
from tensorlet.backends.cpu.schedule.steps import Call, Callee, Group, PerTask
from tensorlet.backends.cpu.views import Blocks, View, blocks_of
from tensorlet.core import dtypes
from tensorlet.core.lengths import is_open, smaller
from tensorlet.core.windows import Window
from tensorlet.executable.driver import Coordinate
from tensorlet.executable.layouts import ALIGNMENT, ceil_div, round_up, seldom_read
from tensorlet.executable.packing import TransformFilter
from tensorlet.executable.target import Target
from tensorlet.graph.operation import Output
from tensorlet.passes.static import shape_of

Schemes = tuple[Scheme, Scheme]

_MOST_POINTS = 48
"""Rounding errors grow with the tile; at this size they stay near 1e-6 of the largest result."""
_MOST_POINTS_IN_EACH_RUN = 36
"""A training step goes through each filter twice, and its errors add up."""
FEWEST_CHANNELS = 16
TRANSFORM_COST = 8
"""Per point and vector, in multiply-adds."""
_WEIGHT_COST_PER_LANE = 1.3
"""How many multiply-adds fit in the time that a vector of weights takes to come from memory."""
_NEEDED_GAIN = 0.85
_FEWEST_TILES_PER_BLOCK = 24
_LONG_AXIS = 96
_FILTER_COST = 12
"""Per point and vector, of a filter that is transformed in each run."""
_STREAMED_ROWS = 64
_MOST_STREAMED_TILES = 128
_MOST_KEPT_CACHES = 4


def best_schemes(
    target: Target, windows: Sequence[Window], depth: int, filters: int, shared_by: int = 0
) -> tuple[Schemes, float] | None:
    """The cheapest for one image, with their share of the direct way's time; None if it is high.

    A filter that is not precomputed is transformed in each run, for `shared_by` images.
    """
    if any(w.stride > 1 for w in windows) or min(depth, filters) < FEWEST_CHANNELS:
        return None
    windows = list(map(_typical, windows))
    weight_cost = _WEIGHT_COST_PER_LANE * target.lanes
    products = depth * ceil_div(filters, target.lanes)
    vectors = ceil_div(depth, target.lanes) + ceil_div(filters, target.lanes)

    taps, images = windows[0].taps * windows[1].taps, shared_by or 1

    def cost(schemes: Sequence[Scheme]) -> float:
        if shared_by and _points(schemes) > _MOST_POINTS_IN_EACH_RUN:
            return math.inf
        tiles = images * math.prod(map(_tiles_along, windows, schemes))
        per_weight = tiles + _FILTER_COST if shared_by else math.hypot(tiles, weight_cost)
        return _points(schemes) * (per_weight * products + tiles * vectors * TRANSFORM_COST)

    pixels = images * windows[0].output * windows[1].output
    return cheapest(windows, cost, taps * math.hypot(pixels, weight_cost) * products)


def cheapest(
    windows: Sequence[Window], cost: Callable[[Schemes], float], direct: float
) -> tuple[Schemes, float] | None:
    """The schemes that cost least, and their share of `direct`; None if that is high."""
    options = itertools.product(schemes_for(windows[0].taps), schemes_for(windows[1].taps))
    best = min((x for x in options if 1 < _points(x) <= _MOST_POINTS), key=cost, default=None)
    share = cost(best) / direct if best else 1
    return (best, share) if best and share < _NEEDED_GAIN else None


def _typical(window: Window) -> Window:
    """All long axes get one scheme, so that a plan for an open length has the bits of any other."""
    if window.output <= _LONG_AXIS * window.dilation:
        return window
    return replace(window, output=2 * _LONG_AXIS * window.dilation)


def _tiles_along(window: Window, scheme: Scheme) -> int:
    whole, rest = divmod(window.output, scheme.outputs * window.dilation)
    return whole * window.dilation + smaller(rest, window.dilation)


def _points(schemes: Sequence[Scheme]) -> int:
    return schemes[0].points * schemes[1].points


def odd_lines(size: int) -> int:
    """A stride of at least `size` that spreads what it walks over all the cache's sets."""
    line = ALIGNMENT // dtypes.float32.size
    return (ceil_div(size, line) | 1) * line


class Tiles(NamedTuple):
    """How the images of a convolution are cut up."""

    builder: Builder
    windows: Sequence[Window]
    schemes: Schemes

    @property
    def grid(self) -> list[int]:
        return list(map(_tiles_along, self.windows, self.schemes))

    @property
    def per_image(self) -> int:
        return math.prod(self.grid)

    @property
    def points(self) -> int:
        return _points(self.schemes)

    def room(self, size: int, *, per_worker: bool = False) -> View:
        """So many elements for each point."""
        whole = self.builder.allocate((self.points, odd_lines(size)), per_worker=per_worker)
        return whole.narrow(1, 0, size)

    def arguments(self, x: View, blocks: Blocks, transformed: View) -> dict[str, Any]:
        """For a kernel on some tiles of the pixels `x`, and their [point, tile, channel]."""
        down, across = self.windows
        return {
            "first_tile": PerTask(blocks.start, blocks.size),
            "tiles": blocks.size,
            "tiles_down": self.grid[0],
            "tiles_across": self.grid[1],
            "row_dilation": down.dilation,
            "column_dilation": across.dilation,
            "x": x,
            "pixel_stride": x.strides[0],
            "x_height": down.length,
            "x_width": across.length,
            "top": down.before,
            "left": across.before,
            "zeros": self.builder.constant(np.zeros(x.shape[1], np.float32)),
            "point_stride": transformed.strides[0],
            "channels": transformed.shape[2],
        }

    def transform(self, x: View, blocks: Blocks, out: View, *, is_gradient: bool = False) -> Call:
        kernel = WinogradInput(self.schemes, x.shape[1] % self.builder.target.lanes, is_gradient)
        own: dict[str, Any] = {"out": out, "out_stride": out.strides[1], "channels": x.shape[1]}
        return Call(kernel, self.arguments(x, blocks, out) | own)


class _Layer:
    def __init__(
        self,
        builder: Builder,
        x: View,
        filter: Output,
        windows: Sequence[Window],
        schemes: Schemes,
        result: Result,
    ) -> None:
        self.builder, self.windows, self.schemes = builder, windows, schemes
        self.images, height, width, self.depth = x.shape
        self.filters, self.points = shape_of(filter)[3], _points(schemes)
        self.tiles = Tiles(builder, windows, schemes)
        self.period = None if is_open(self.tiles.per_image) else self.tiles.per_image
        self.x = builder.rows(x, self.images * height * width, self.depth)
        self.config = gemm_config(builder.target)
        # Not tuned, since BLAS would round the transform of another layout differently.
        self.packing = packing_for(self.config, self.filters)
        if builder.is_weight(filter):
            self.filter = builder.weight(seldom_read, [filter], shape_of(filter))
        else:
            self.filter = builder.dense(builder.view(filter))
        self.pixels = self.images * windows[0].output * windows[1].output
        self.epilogue = result.epilogue(self.pixels, self.filters)

    def weights(self, filter: Output) -> View:
        """The whole filter, packed at each point."""
        builder, size = self.builder, self.packing.item_size(self.depth, self.filters)
        if builder.is_weight(filter):
            each = (matrices(x)[1] for x in self.schemes)
            to_points = tuple(tuple(tuple(map(float, row)) for row in g) for g in each)
            transform = TransformFilter(to_points, self.packing)
            return builder.weight(transform, [filter], (self.points, size))
        weights, groups = self.tiles.room(size), []
        instructions = weights.size * _FILTER_COST // self.packing.lanes
        for across in blocks_of(self.filters, self.packing.width, Coordinate.MIDDLE):
            width = round_up(across.size, self.packing.lanes)
            panels = across._replace(start=across.start * self.depth, size=width * self.depth)
            out = weights.split(1, panels).reshape(self.points, self.depth, width)
            for down in builder.blocks(self.depth, instructions * across.size // self.filters):
                call = self._filter_call(down, across, out.split(1, down))
                groups.append(Group([call], down.count, across.count))
        builder.add_step(groups, instructions)
        return weights

    def _filter_call(self, down: Blocks, across: Blocks, out: View) -> Call:
        taps = self.filter.reshape(math.prod(self.filter.shape[:2]), self.depth, self.filters)
        arguments: dict[str, Any] = {"filter": taps.split(1, down).split(2, across), "out": out}
        arguments |= {"tap_stride": taps.strides[0], "row_stride": self.filters}
        arguments |= {"rows": down.size, "columns": across.size, "point_stride": out.strides[0]}
        return Call(WinogradFilter(self.schemes), arguments)

    def streaming_tasks(self, inputs: View, sums: View) -> list[Group]:
        """Each transforms a panel of the filter, a few rows at a time, and uses those at once."""
        builder, width, tiles = self.builder, self.packing.width, inputs.shape[1]
        scratch = self.tiles.room(_STREAMED_ROWS * width, per_worker=True)
        shape = (2, self.points, tiles // 2 * 2 + 1, width)
        waiting, groups = builder.allocate(shape, per_worker=True).narrow(2, 0, tiles), []
        adding = Formula(flatten(anchor() + load(sums))[0], ((dtypes.float32, "vector"),))
        for across in blocks_of(self.filters, width):
            calls: list[Call] = []
            before: list[View] = []
            for turn, start in enumerate(range(0, self.depth, _STREAMED_ROWS)):
                down = Blocks(start, min(_STREAMED_ROWS, self.depth - start))
                weights = scratch.narrow(1, 0, self.packing.item_size(down.size, across.size))
                out = waiting.pick(0, turn % 2).narrow(2, 0, across.size)
                out = sums.split(2, across) if start + down.size == self.depth else out
                job = self.gemm(inputs.split(2, down), weights, out)
                job = replace(job, epilogue=Epilogue(adding, out, before)) if before else job
                calls += [self._filter_call(down, across, weights), *job.calls()]
                before = [out]
            groups.append(Group(calls, across.count))
        return groups

    def buffers(self, tiles: int, per_worker: bool) -> tuple[View, View]:
        """For the transformed inputs and their sums: [point, tile, channel]."""
        # An odd number of rows keeps the points of a tile out of each other's cache sets.
        inputs, sums = (
            self.builder.allocate(
                (self.points, tiles // 2 * 2 + 1, channels), per_worker=per_worker
            )
            for channels in (self.depth, self.filters)
        )
        return inputs.narrow(1, 0, tiles), sums.narrow(1, 0, tiles)

    def input_call(self, blocks: Blocks, out: View) -> Call:
        return self.tiles.transform(self.x, blocks, out)

    def gemm(self, inputs: View, weights: View, sums: View) -> GemmJob:
        epilogue, period = Epilogue(UNCHANGED, sums, ()), self.period
        return GemmJob(self.config, inputs, weights, epilogue, self.packing.width, period=period)

    def output_call(self, blocks: Blocks, sums: View) -> Call:
        down, across = self.windows
        arguments = self.tiles.arguments(self.x, blocks, sums) | self.epilogue.arguments()
        arguments |= {
            "sums": sums,
            "height": down.output,
            "width": across.output,
            "depth": self.depth,
            "filter": self.filter,
            "redo": Callee(DirectPixel(down.taps, across.taps)),
        }
        rest = self.filters % self.builder.target.lanes
        return Call(WinogradOutput(self.schemes, rest, self.epilogue.formula), arguments)


def add_winograd(
    builder: Builder,
    x: View,
    filter: Output,
    windows: Sequence[Window],
    schemes: Schemes,
    result: Result,
) -> None:
    layer = _Layer(builder, x, filter, windows, schemes, result)
    target, threads = builder.target, builder.threads
    tiles = layer.images * layer.tiles.per_image
    operations = 2 * layer.pixels * math.prod(shape_of(filter))
    per_channel = tiles * layer.points
    reading, writing = (
        per_channel * TRANSFORM_COST * n // target.lanes for n in (layer.depth, layer.filters)
    )
    multiplying = per_channel * layer.depth * layer.filters // target.lanes

    tile_bytes = 4 * layer.points * (layer.depth + layer.filters)
    size = max(builder.block_bytes * 3 // 4 // tile_bytes, _FEWEST_TILES_PER_BLOCK)
    weights = None if _streams_filter(layer, filter) else layer.weights(filter)
    if weights is not None and 2 * tiles >= 3 * size * threads:
        # Each task takes its tiles all the way, while they are in its cache.
        rows = tile_rows(layer.config, min(layer.packing.width, layer.filters), layer.period)
        size = round_up(ceil_div(tiles, round_up(ceil_div(tiles, size), threads)), rows)
        scratch = layer.buffers(size, per_worker=True)
        groups = []
        for blocks in blocks_of(tiles, size):
            inputs, sums = (view.narrow(1, 0, blocks.size) for view in scratch)
            middle = layer.gemm(inputs, weights, sums).calls()
            calls = [layer.input_call(blocks, inputs), *middle, layer.output_call(blocks, sums)]
            groups.append(Group(calls, blocks.count))
        builder.add_step(groups, reading + multiplying + writing, operations)
        return

    # Few tiles: the threads share out the points instead, so each reads only part of the weights.
    inputs, sums = layer.buffers(tiles, per_worker=False)
    cuts = builder.blocks(tiles, reading)
    builder.add_step(
        [Group([layer.input_call(b, inputs.split(1, b))], b.count) for b in cuts], reading
    )
    if weights is None:
        groups = layer.streaming_tasks(inputs, sums)
    else:
        job, cuts = layer.gemm(inputs, weights, sums), builder.blocks(layer.points, multiplying)
        groups = [Group(job.split_items(b).calls(), b.count) for b in cuts]
    builder.add_step(groups, multiplying, operations)
    cuts = builder.blocks(tiles, writing)
    builder.add_step(
        [Group([layer.output_call(b, sums.split(1, b))], b.count) for b in cuts], writing
    )


def _streams_filter(layer: _Layer, filter: Output) -> bool:
    """Whether a filter that is transformed in each run is too large to keep, for its few tiles."""
    builder, nbytes = layer.builder, 4 * layer.points * layer.depth * layer.filters
    if builder.is_weight(filter) or nbytes <= _MOST_KEPT_CACHES * builder.target.cache_bytes:
        return False
    return layer.images * layer.tiles.per_image <= _MOST_STREAMED_TILES
