"""Sums, means, maxima, minima and softmax."""

import math
from collections.abc import Collection
from typing import Any, Literal

import numpy as np

from tensorlet.compiler.builder import Builder, Result, has_dense_rows
from tensorlet.compiler.expressions import load
from tensorlet.compiler.kernels.reductions import Reduce, Softmax
from tensorlet.compiler.primitives import ANCHORS, OTHERS, primitive, shape_of, value_of
from tensorlet.compiler.table import Call, Group
from tensorlet.compiler.views import View, ceil_div
from tensorlet.core import dtypes
from tensorlet.graph.operation import Operation

Mode = Literal["sum", "max", "min"]

_MODES: dict[str, Mode] = {"Sum": "sum", "Mean": "sum", "Max": "max", "Min": "min"}
_SOFTMAX_COST = 24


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


@primitive(OTHERS, "Softmax")
def _softmax(builder: Builder, op: Operation) -> View:
    x = builder.view(op.inputs[0])
    length = x.shape[-1]
    shape = (x.size // length, length)
    whole = builder.destination(op.outputs[0])
    if not has_dense_rows(whole.reshaped(shape)):
        whole = builder.allocate(x.shape)
    x, out = builder.rows(x, *shape), whole.reshape(*shape)
    instructions = shape[0] * (ceil_div(length, builder.target.lanes) * _SOFTMAX_COST + 40)
    groups = []
    for blocks in builder.blocks(shape[0], instructions):
        arguments: dict[str, Any] = {"rows": blocks.size, "length": length}
        for name, view in (("x", x), ("out", out)):
            arguments |= {name: view.split(0, blocks), f"{name}_stride": view.strides[0]}
        groups.append(Group([Call(Softmax(), arguments)], blocks.count))
    builder.add_step(groups, instructions)
    return whole
