"""The gradient of a convolution's filter, by the transpose of Winograd's algorithm.

A tile of the result is A (G g * B x), so the gradient of g is the sum of G' (A' dy * B x) over all
tiles. At each point that sum is a GEMM whose depth runs over the tiles. Many tiles are cut into
parts that stay in cache, whose gradients are then added.
"""

import itertools
import math
from dataclasses import replace

from tensorlet.backends.cpu.builder import Builder, Result, state_word
from tensorlet.backends.cpu.expressions import UNCHANGED, Epilogue, literal
from tensorlet.backends.cpu.kernels.gemm_config import gemm_config
from tensorlet.backends.cpu.kernels.winograd_filters import WinogradGradient
from tensorlet.backends.cpu.lowering.direct import grid
from tensorlet.backends.cpu.lowering.exactness import reaches_step_function
from tensorlet.backends.cpu.lowering.gemm import GemmJob, Indexed
from tensorlet.backends.cpu.lowering.reductions import add_reduction
from tensorlet.backends.cpu.lowering.tiling import packing_for
from tensorlet.backends.cpu.lowering.winograd import (
    FEWEST_CHANNELS,
    TRANSFORM_COST,
    Schemes,
    Tiles,
    cheapest,
    odd_lines,
)
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.backends.cpu.views import Blocks, View, blocks_of
from tensorlet.core import dtypes
from tensorlet.core.windows import Window
from tensorlet.executable.driver import State
from tensorlet.executable.layouts import ceil_div, round_up
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import shape_of

MOST_PARTIAL_ELEMENTS = 1 << 22
_PART_TILES = 64
_BLOCK_ELEMENTS = 4096
"""Of the filter, at one tap. Their sums at all points stay in cache."""
_FEW_TILES = 32
"""With fewer, writing the result is much of the work, which goes best in long rows."""
_FINISHING_COST = 12
"""Of a part, as the number of tiles that could be multiplied in that time."""
_FEWEST_MULTIPLICATIONS = 1 << 22
"""Fewer do not repay the compiling of both ways."""
_FLAG = state_word(State.CONDITION, dtypes.int64)


def tiles_for_gradient(builder: Builder, op: Operation, windows: list[Window]) -> Tiles | None:
    """None if direct sums are better."""
    *taps, depth, filters = shape_of(op.outputs[0])
    if len(taps) != 2 or any(w.stride > 1 for w in windows):
        return None
    images, lanes = int(shape_of(op.inputs[0])[0]), builder.target.lanes
    products = depth * ceil_div(filters, lanes)
    vectors = ceil_div(depth, lanes) + ceil_div(filters, lanes)
    direct = int(images * math.prod(w.taps * w.output for w in windows))
    if min(depth, filters) < FEWEST_CHANNELS or direct * depth * filters < _FEWEST_MULTIPLICATIONS:
        return None

    def cost(schemes: Schemes) -> float:
        tiles = Tiles(builder, windows, schemes)
        count = images * int(tiles.per_image)
        finishing = ceil_div(count, _PART_TILES) * _FINISHING_COST
        return tiles.points * ((count + finishing) * products + count * vectors * TRANSFORM_COST)

    found = cheapest(windows, cost, direct * products)
    if found is None or reaches_step_function(list(op.outputs)):
        return None
    return Tiles(builder, windows, found[0])


def add_winograd_gradient(tiles: Tiles, op: Operation, result: Result) -> None:
    """Leaves in `State.CONDITION` whether the result must be made again, by direct sums."""
    builder = tiles.builder
    *window, depth, filters = shape_of(op.outputs[0])
    shape = (math.prod(window) * depth, filters)
    count = int(shape_of(op.inputs[0])[0] * tiles.per_image)
    most_parts = max(MOST_PARTIAL_ELEMENTS // math.prod(shape), 1)
    wanted = max(_PART_TILES, min(depth, filters))
    size = min(round_up(ceil_div(count, min(ceil_div(count, wanted), most_parts)), 4), count)
    parts, layer = ceil_div(count, size), _Layer(tiles, op, size)
    products = builder.allocate((parts, *shape))
    epilogue = result.epilogue(1, *shape) if parts == 1 else Epilogue(UNCHANGED, products, ())
    lanes = builder.target.lanes
    reading = size * tiles.points * TRANSFORM_COST * (depth + filters) // lanes
    multiplying = (size + _FINISHING_COST) * tiles.points * depth * filters // lanes
    operations = 2 * int(layer.dy.shape[0]) * math.prod(shape)
    builder.assign(_FLAG, literal(0, dtypes.int64))

    if parts >= 2 * builder.threads:
        # Each task takes a part all the way, while it is in its cache.
        scratch, groups = layer.buffers(size, per_worker=True), []
        for blocks in blocks_of(count, size):
            out = epilogue.split(0, Blocks(blocks.start // size, 1, blocks.count)).pick(0, 0)
            calls = layer.transforms(scratch, blocks.size, blocks, Blocks(0, blocks.size))
            calls += [call for block in layer.products(scratch, blocks.size, out) for call in block]
            groups.append(Group(calls, blocks.count))
        builder.add_step(groups, parts * (reading + multiplying), operations)
    else:
        scratch = layer.buffers(size, per_worker=False)
        for part, (start, own) in enumerate(_ranges(count, size)):
            groups = [
                Group(layer.transforms(scratch, own, x._replace(start=start + x.start), x), x.count)
                for x in builder.blocks(own, reading)
            ]
            builder.add_step(groups, reading)
            groups = list(map(Group, layer.products(scratch, own, epilogue.pick(0, part))))
            builder.add_step(groups, multiplying, operations // parts)
    if parts > 1:
        add_reduction(builder, "sum", products, {0}, result)


class _Layer:
    def __init__(self, tiles: Tiles, op: Operation, count: int) -> None:
        """For parts of at most `count` tiles."""
        builder = self.builder = tiles.builder
        self.x, self.dy = (
            builder.rows(x, x.size // x.shape[3], x.shape[3])
            for x in map(builder.view, op.inputs[::2])
        )
        self.tiles, self.config = tiles, gemm_config(builder.target)
        depth, filters = self.x.shape[1], self.dy.shape[1]
        self.packing = packing_for(self.config, filters)
        width = self.packing.width
        self.columns = min(width * max(_FEW_TILES // count, 1), filters)
        most = _BLOCK_ELEMENTS // self.columns
        tile = self.config.most_rows(width // builder.target.lanes)
        self.rows = min(round_up(ceil_div(depth, ceil_div(depth, most)), tile), depth)
        shape = (tiles.points, self.rows | 1, self.columns)
        self.sums = builder.allocate(shape, per_worker=True)

    def buffers(self, count: int, per_worker: bool) -> tuple[View, View]:
        """For the transforms of x and of dy."""
        size = self.packing.item_size(count, self.dy.shape[1])
        inputs = self.tiles.room(count * odd_lines(self.x.shape[1]), per_worker=per_worker)
        return inputs, self.tiles.room(size, per_worker=per_worker)

    def _matrices(self, points: View, start: int, rows: int, columns: int) -> View:
        return points.narrow(1, start, rows * columns).reshape(self.tiles.points, rows, columns)

    def transforms(
        self, buffers: tuple[View, View], count: int, blocks: Blocks, place: Blocks
    ) -> list[Call]:
        """Of some `blocks` of tiles, into their `place` among the `count` of a part."""
        inputs = self._matrices(buffers[0], 0, count, odd_lines(self.x.shape[1]))
        calls = [self.tiles.transform(self.x, blocks, inputs.split(1, place))]
        windows = [replace(w, length=w.output, before=0) for w in self.tiles.windows]
        results = self.tiles._replace(windows=windows)
        for start, size in _ranges(self.dy.shape[1], self.packing.width):
            padded = round_up(size, self.packing.lanes)
            panel = self._matrices(buffers[1], start * count, count, padded).split(1, place)
            dy = self.dy.narrow(1, start, size)
            calls.append(results.transform(dy, blocks, panel, is_gradient=True))
        return calls

    def products(self, buffers: tuple[View, View], count: int, out: Epilogue) -> list[list[Call]]:
        """The calls for each block of channels and filters."""
        depth, filters = self.x.shape[1], self.dy.shape[1]
        inputs = self._matrices(buffers[0], 0, count, odd_lines(depth))
        found = []
        for (left, columns), (top, rows) in itertools.product(
            _ranges(filters, self.columns), _ranges(depth, self.rows)
        ):
            sums = self.sums.narrow(1, 0, rows).narrow(2, 0, columns)
            starts = grid(self.builder, (rows, 1))
            job = GemmJob(
                self.config,
                inputs.narrow(2, top, rows),
                buffers[1].narrow(1, left * count, self.packing.item_size(count, columns)),
                Epilogue(UNCHANGED, sums, ()),
                self.packing.width,
                indexed=Indexed(starts, starts.narrow(0, 0, 1), count, inputs.strides[1]),
                period=self.rows,
            )
            taps = out.split(0, Blocks(top, out.out.shape[0] - depth + rows))
            arguments = taps.split(1, Blocks(left, columns)).arguments()
            arguments |= {
                "sums": sums,
                "point_stride": sums.strides[0],
                "row_stride": sums.strides[1],
                "flag": _FLAG,
            }
            arguments |= {"rows": rows, "columns": columns, "tap_rows": depth}
            finish = Call(WinogradGradient(self.tiles.schemes, out.formula), arguments)
            found.append([*job.calls(), finish])
        return found


def _ranges(total: int, size: int) -> list[tuple[int, int]]:
    """The start and the length of each."""
    return [(start, min(size, total - start)) for start in range(0, total, size)]
