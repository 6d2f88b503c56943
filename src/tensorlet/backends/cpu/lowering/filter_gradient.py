"""The gradient of a convolution's filter, as GEMMs that read the windows where they lie.

A row of the GEMM is a tap and a channel, and its depth runs over the pixels of the result. Those
are cut into parts that stay in cache, whose products are then summed.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.expressions import UNCHANGED, Epilogue, load
from tensorlet.backends.cpu.kernels.gemm_config import gemm_config
from tensorlet.backends.cpu.lowering.direct import grid, has_room_for_padding, padded
from tensorlet.backends.cpu.lowering.gemm import GemmJob, Indexed, add_gemm, packed_in_each_run
from tensorlet.backends.cpu.lowering.reductions import add_reduction
from tensorlet.backends.cpu.lowering.tiling import packing_for
from tensorlet.backends.cpu.lowering.winograd_gradient import (
    MOST_PARTIAL_ELEMENTS,
    add_winograd_gradient,
    tiles_for_gradient,
)
from tensorlet.backends.cpu.primitives import ANCHORS, is_float, primitive
from tensorlet.backends.cpu.views import Blocks, blocks_of
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.windows import Window
from tensorlet.executable.layouts import ceil_div
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import shape_of

_PART_PIXELS = 768


@dataclass(frozen=True)
class _Parts(GemmJob):
    """Its items are parts of the depth: each takes the runs after those of the one before."""

    taps: int = 1

    @property
    def row_bytes(self) -> int:
        """The taps of a channel share their pixels."""
        return self.config.sum.size * self.depth // self.taps + 1

    def split_items(self, blocks: Blocks) -> "_Parts":
        assert self.indexed is not None
        runs = self.indexed.run_starts
        runs = runs.split(0, blocks._replace(start=blocks.start * runs.size, size=runs.size))
        return replace(super().split_items(blocks), indexed=self.indexed._replace(run_starts=runs))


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
    add_direct = partial(_add_direct, builder, op, result)
    if (tiles := tiles_for_gradient(builder, op, _windows(op))) is None:
        add_direct()
        return
    result.fix_place(is_dense=True)
    add_winograd_gradient(tiles, op, result)
    builder.branch(add_direct, lambda: None)


def _add_direct(builder: Builder, op: Operation, result: Result) -> None:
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
    most_parts = max(MOST_PARTIAL_ELEMENTS // (rows * filters), 1)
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
        if filters == width:
            b = b.reshape(1, count, b.size // count)
        else:
            b = packed_in_each_run(builder, b, width)
        job = _Parts(
            config,
            x.reshape(1, x.size).broadcast((count, x.size)),
            b.pick(0, 0),
            epilogue.split(0, Blocks(start // size, count)),
            width,
            indexed=Indexed(row_starts, line_starts.narrow(0, start, own), length, step),
            period=rows,
            taps=rows // taps[-1],
        )
        add_gemm(builder, job)
    if parts > 1:
        add_reduction(builder, "sum", products, {0}, result)
