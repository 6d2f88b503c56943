"""Sums, means, maxima and minima."""

import math
from collections.abc import Collection
from typing import Any, Literal

import numpy as np

from tensorlet.compiler.builder import Builder, Result
from tensorlet.compiler.expressions import load
from tensorlet.compiler.kernels.reductions import Reduce
from tensorlet.compiler.primitives import ANCHORS, primitive, shape_of, value_of
from tensorlet.compiler.table import Call, Group
from tensorlet.compiler.views import View, ceil_div
from tensorlet.core import dtypes
from tensorlet.graph.operation import Operation

Mode = Literal["sum", "max", "min"]

_MODES: dict[str, Mode] = {"Sum": "sum", "Mean": "sum", "Max": "max", "Min": "min"}


def reduced_axes(op: Operation) -> set[int]:
    rank = len(shape_of(op.inputs[0]))
    return {axis % rank for axis in value_of(op.inputs[1]).ravel().tolist()} if rank else set()


@primitive(ANCHORS, *_MODES, constant_inputs=(1,))
def _reduction(builder: Builder, op: Operation, result: Result) -> None:
    x, axes = builder.view(op.inputs[0]), reduced_axes(op)
    if op.type == "Mean":
        count = builder.constant(np.array(math.prod(x.shape[axis] for axis in axes), np.float32))
        result = result.after(lambda total: total / load(count))
    add_reduction(builder, _MODES[op.type], x, axes, result)


def add_reduction(
    builder: Builder, mode: Mode, x: View, axes: Collection[int], result: Result
) -> None:
    last = max(axes, default=0)
    before = [axis for axis in range(min(last, len(x.shape))) if axis not in axes]
    after = [axis for axis in range(last, len(x.shape)) if axis not in axes]
    parts = before, sorted(axes), after
    rows, length, columns = (math.prod(x.shape[axis] for axis in part) for part in parts)
    x = x.transposed([axis for part in parts for axis in part])
    if columns == 1:
        x = builder.rows(x, rows, length).reshape(rows, length, 1)
    else:
        x = builder.rows(x, rows, length, columns)
    dtype = x.dtype if x.dtype.is_floating else dtypes.int32
    epilogue = result.epilogue(rows, columns, dtype=dtype)
    kernel = Reduce(mode, x.dtype, columns == 1, epilogue.formula)
    lanes = builder.target.lanes
    instructions = 2 * x.size / lanes + rows * ceil_div(columns, lanes) * (
        epilogue.formula.cost + 20
    )

    groups = []
    by_rows = rows * lanes >= columns
    cuts = builder.blocks(rows if by_rows else columns, instructions, 1 if by_rows else 2 * lanes)
    for blocks in cuts:
        part = x.split(0 if by_rows else 2, blocks)
        arguments: dict[str, Any] = {
            "x": part,
            "rows": part.shape[0],
            "row_stride": part.strides[0],
            "length": length,
            "stride": part.strides[1],
            "columns": part.shape[2],
        }
        arguments |= epilogue.split(0 if by_rows else 1, blocks).arguments()
        groups.append(Group([Call(kernel, arguments)], blocks.count))
    builder.add_step(groups, instructions, x.size)
