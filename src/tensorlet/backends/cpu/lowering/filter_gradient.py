"""The gradient of a convolution's filter, as GEMMs that read the windows where they lie.

A row of the GEMM is a tap and a channel, and its depth runs over the pixels of the result. Those
are cut into parts that stay in cache, whose products are then summed.
"""

import math
from typing import Any

from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.expressions import UNCHANGED, Epilogue, load
from tensorlet.backends.cpu.kernels.gemm_config import gemm_config
from tensorlet.backends.cpu.lowering.direct import grid, has_room_for_padding, padded
from tensorlet.backends.cpu.lowering.gemm import GemmJob, Indexed, packed_in_each_run
from tensorlet.backends.cpu.lowering.reductions import add_reduction
from tensorlet.backends.cpu.lowering.tiling import packing_for, tile_rows
from tensorlet.backends.cpu.primitives import ANCHORS, is_float, primitive
from tensorlet.backends.cpu.schedule.steps import Group
from tensorlet.backends.cpu.views import Blocks, blocks_of
from tensorlet.core.windows import Window
from tensorlet.executable.driver import Coordinate
from tensorlet.executable.layouts import ceil_div, round_up
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import shape_of

_PART_PIXELS = 768
_MOST_PARTIAL_ELEMENTS = 1 << 22


def _windows(op: Operation) -> list[Window]:
    rules: Any = op.rules
    return rules.windows(shape_of(op.inputs[0]), shape_of(op.outputs[0]))


def _accepts(op: Operation) -> bool:
    shape = shape_of(op.inputs[0])
    is_plain = is_float(op) and op.attrs["data_format"].endswith("C")
    is_ungrouped = shape[-1] == shape_of(op.outputs[0])[-2]
    return is_plain and is_ungrouped and has_room_for_padding(shape, _windows(op))


@primitive(
    ANCHORS,
    "Conv2DBackpropFilter",
    "Conv3DBackpropFilterV2",
    accepts=_accepts,
    constant_inputs=(1,),
)
def _filter_gradient(builder: Builder, op: Operation, result: Result) -> None:
    x, windows = builder.view(op.inputs[0]), _windows(op)
    is_padded = any(window.is_padded for window in windows)
    x = padded(builder, x.shape, windows, load(x)) if is_padded else builder.dense(x)
    *taps, filters = shape_of(op.outputs[0])
    axes = list(zip(windows, x.strides[1:]))
    row_starts = grid(
        builder, *((w.taps, w.dilation * stride) for w, stride in axes), (taps[-1], 1)
    )
    *outer, (length, step) = ((w.output, w.stride * stride) for w, stride in axes)
    line_starts = grid(builder, (x.shape[0], x.strides[0]), *outer)
    rows, lines = math.prod(taps), int(line_starts.size)
    most_parts = max(_MOST_PARTIAL_ELEMENTS // (rows * filters), 1)
    parts = min(ceil_div(lines * int(length), _PART_PIXELS), most_parts)
    size = ceil_div(lines, parts)
    parts = ceil_div(lines, size)
    products = builder.allocate((parts, rows, filters))
    epilogue = (
        result.epilogue(1, rows, filters) if parts == 1 else Epilogue(UNCHANGED, products, ())
    )
    dy = builder.dense(builder.view(op.inputs[2])).reshape(lines * length, filters)
    config = gemm_config(builder.target)
    width = packing_for(config, filters).width
    for start, own, count, _ in blocks_of(lines, size):
        b = dy.narrow(0, start * length, count * own * length).reshape(
            1, count, own * length, filters
        )
        b = (
            packed_in_each_run(builder, b, width)
            if filters != width
            else b.reshape(1, count, b.size // count)
        )
        runs = line_starts.split(0, Blocks(start, own, count, Coordinate.OUTER))
        job = GemmJob(
            config,
            x.reshape(1, 1, x.size),
            b.pick(0, 0).split(0, Blocks(0, 1, count, Coordinate.OUTER)),
            epilogue.split(0, Blocks(start // size, 1, count, Coordinate.OUTER)),
            width,
            indexed=Indexed(row_starts, runs, length, step),
            period=rows,
        )
        _add_parts(builder, job, count)
    if parts > 1:
        add_reduction(builder, "sum", products, {0}, result)


def _add_parts(builder: Builder, job: GemmJob, count: int) -> None:
    _, rows, columns = job.shape
    wanted = ceil_div(builder.task_count(job.instructions * count), count)
    column_size = round_up(ceil_div(columns, wanted), job.width)
    row_parts = ceil_div(wanted, ceil_div(columns, column_size))
    tile = tile_rows(job.config, min(job.width, columns), rows)
    groups = [
        Group(job.split_columns(across).split_rows(down).calls(), down.count, across.count, count)
        for across in blocks_of(columns, column_size, Coordinate.MIDDLE)
        for down in blocks_of(rows, round_up(ceil_div(rows, row_parts), tile))
    ]
    builder.add_step(groups, job.instructions * count, job.operations * count)
