"""Sums, means, maxima, minima and their places; whether all or any are true."""

import math
from collections.abc import Collection, Mapping
from typing import Any, Literal

from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.codegen.jit import NativeKernel
from tensorlet.backends.cpu.kernels.reductions import ArgExtreme, Reduce
from tensorlet.backends.cpu.kernels.top_k import TopK
from tensorlet.backends.cpu.primitives import (
    ANCHORS,
    OTHERS,
    any_dtype,
    is_floating,
    primitive,
    value_of,
)
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.backends.cpu.views import View
from tensorlet.core import dtypes
from tensorlet.core.lengths import example_of
from tensorlet.executable.layouts import ceil_div
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import shape_of

Mode = Literal["sum", "prod", "max", "min"]

_MODES: dict[str, Mode] = {"Sum": "sum", "Mean": "sum", "Prod": "prod", "Max": "max", "Min": "min"}
_SEARCH_COST = 10
_ROW_COST = 40
_LARGE_MATRIX_BYTES = 1 << 17
_MOST_PICKED = 128
"""By TopKV2. Insertion takes this many moves for each item of a row that ascends."""


def reduced_axes(op: Operation) -> set[int]:
    rank = len(shape_of(op.inputs[0]))
    return {axis % rank for axis in value_of(op.inputs[1]).ravel().tolist()} if rank else set()


def _accepts_reduction(op: Operation) -> bool:
    return is_floating(op) or (op.inputs[0].dtype.size >= 4 and op.type != "Mean")


@primitive(ANCHORS, *_MODES, accepts=_accepts_reduction, constant_inputs=(1,))
def _reduction(builder: Builder, op: Operation, result: Result) -> None:
    x, axes = builder.view(op.inputs[0]), reduced_axes(op)
    if op.type == "Mean":
        count = builder.number(math.prod(x.shape[axis] for axis in axes))
        result = result.after(lambda total: total / count.cast(x.dtype))
    add_reduction(builder, _MODES[op.type], x, axes, result)


@primitive(ANCHORS, "All", "Any", accepts=any_dtype, constant_inputs=(1,))
def _all_or_any(builder: Builder, op: Operation, result: Result) -> None:
    mode: Mode = "min" if op.type == "All" else "max"
    result = result.after(lambda extreme: extreme.cast(dtypes.bool))
    add_reduction(builder, mode, builder.view(op.inputs[0]), reduced_axes(op), result)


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
    dtype = x.dtype if x.dtype.size >= 4 else dtypes.int32
    epilogue = result.epilogue(rows, columns, dtype=dtype)
    lanes = builder.target.lanes
    is_large = example_of(length) * example_of(columns) * x.dtype.size >= _LARGE_MATRIX_BYTES
    is_wide = is_large and example_of(columns) > lanes
    kernel = Reduce(mode, x.dtype, columns == 1, epilogue.formula, by_rows=is_wide)
    instructions = 2 * x.size // lanes + rows * ceil_div(columns, lanes) * (
        epilogue.formula.cost + 20
    )

    groups = []
    by_rows = example_of(rows) * lanes >= example_of(columns)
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


def _has_numbers(op: Operation) -> bool:
    return not op.inputs[0].dtype.is_bool and op.outputs[0].dtype.size >= 4


@primitive(OTHERS, "ArgMax", "ArgMin", accepts=_has_numbers, constant_inputs=(1,))
def _arg_extreme(builder: Builder, op: Operation) -> View:
    x = rows_along(builder, builder.view(op.inputs[0]), reduced_axes(op))
    out = builder.allocate((x.shape[0], 1), op.outputs[0].dtype)
    kernel = ArgExtreme("max" if op.type == "ArgMax" else "min", x.dtype, out.dtype)
    add_rows(builder, kernel, {"x": x, "out": out}, _SEARCH_COST)
    return out.reshape(*shape_of(op.outputs[0]))


def _picks_a_few(op: Operation) -> bool:
    return shape_of(op.outputs[0])[-1] <= _MOST_PICKED and op.outputs[1].dtype.size >= 4


@primitive(OTHERS, "TopKV2", accepts=_picks_a_few, constant_inputs=(1,))
def _top_k(builder: Builder, op: Operation) -> list[View]:
    shape = shape_of(op.outputs[0])
    x = rows_along(builder, builder.view(op.inputs[0]), {len(shape) - 1})
    best, places = (builder.allocate((x.shape[0], shape[-1]), y.dtype) for y in op.outputs)
    matrices = {"x": x, "best": best, "places": places}
    add_rows(builder, TopK(x.dtype, places.dtype), matrices, _SEARCH_COST, count=shape[-1])
    return [best.reshape(*shape), places.reshape(*shape)]


def moved_last(rank: int, axes: Collection[int]) -> list[int]:
    """The order of axes in which these come last."""
    return sorted(range(rank), key=lambda axis: axis in axes)


def rows_along(builder: Builder, x: View, axes: Collection[int]) -> View:
    """A matrix whose dense rows run along these axes."""
    length = math.prod(x.shape[axis] for axis in axes)
    return builder.rows(x.transposed(moved_last(len(x.shape), axes)), x.size // length, length)


def add_rows(
    builder: Builder,
    kernel: NativeKernel,
    matrices: Mapping[str, View],
    cost: int,
    **others: View | int,
) -> None:
    """Adds a step for a kernel that takes matrices a row at a time, at `cost` per vector of `x`."""
    rows, length = matrices["x"].shape
    instructions = rows * (ceil_div(length, builder.target.lanes) * cost + _ROW_COST)
    groups = []
    for blocks in builder.blocks(rows, instructions):
        arguments: dict[str, Any] = {"rows": blocks.size, "length": length, "fault": builder.fault}
        for name, view in matrices.items():
            arguments |= {name: view.split(0, blocks), f"{name}_stride": view.strides[0]}
        groups.append(Group([Call(kernel, arguments | others)], blocks.count))
    builder.add_step(groups, instructions)
