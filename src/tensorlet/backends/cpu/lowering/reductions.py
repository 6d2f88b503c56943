"""Sums, means, maxima, minima and their places; whether all or any are true."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.codegen.jit import NativeKernel
from tensorlet.backends.cpu.expressions import flatten, load
from tensorlet.backends.cpu.kernels.formula import Formula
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
_MOST_TERM_COST = 40
"""The kernel holds the formula of its terms several times."""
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
    source, axes = op.inputs[0], reduced_axes(op)
    shape = shape_of(source)
    if op.type == "Mean":
        count = builder.number(math.prod(shape[axis] for axis in axes))
        result = result.after(lambda total: total / count.cast(source.dtype))
    if result.terms is None:
        add_reduction(builder, _MODES[op.type], builder.view(source), axes, result)
        return
    terms = result.terms.with_views(lambda view: builder.spread(view, shape))
    order, matrices = _as_matrices(shape, axes)
    steps, operands = flatten(terms)
    views = [view.transposed(order).reshaped(matrices) for view in operands]
    along = 1 if matrices[2] == 1 else 2
    if views and all(x is not None and x.strides[along] in (0, 1) for x in views):
        dense: list[Any] = views
        kinds: Any = tuple((x.dtype, "vector" if x.strides[along] else "row") for x in dense)
        formula = Formula(steps, kinds)
        if formula.cost <= _MOST_TERM_COST and all(x.function != "look_up" for x in steps):
            _add_reduce(builder, _MODES[op.type], formula, dense, result)
            return
    builder.assign(x := builder.allocate(shape, source.dtype), terms)
    add_reduction(builder, _MODES[op.type], x, axes, result)


@primitive(ANCHORS, "All", "Any", accepts=any_dtype, constant_inputs=(1,))
def _all_or_any(builder: Builder, op: Operation, result: Result) -> None:
    mode: Mode = "min" if op.type == "All" else "max"
    result = result.after(lambda extreme: extreme.cast(dtypes.bool))
    add_reduction(builder, mode, builder.view(op.inputs[0]), reduced_axes(op), result)


def _as_matrices(shape: Sequence[int], axes: Collection[int]) -> tuple[list[int], list[int]]:
    """An order of the axes, and the rows, reduced length and columns that they then make."""
    last = max(axes, default=0)
    before = [axis for axis in range(min(last, len(shape))) if axis not in axes]
    after = [axis for axis in range(last, len(shape)) if axis not in axes]
    parts = before, sorted(axes), after
    lengths = [math.prod(shape[axis] for axis in part) for part in parts]
    return [axis for part in parts for axis in part], lengths


def add_reduction(
    builder: Builder, mode: Mode, x: View, axes: Collection[int], result: Result
) -> None:
    order, (rows, length, columns) = _as_matrices(x.shape, axes)
    if columns == 1:
        x = builder.rows(x.transposed(order), rows, length).reshape(rows, length, 1)
    else:
        x = builder.rows(x.transposed(order), rows, length, columns)
    _add_reduce(builder, mode, Formula(flatten(load(x))[0], ((x.dtype, "vector"),)), [x], result)


def _add_reduce(
    builder: Builder, mode: Mode, terms: Formula, operands: Sequence[View], result: Result
) -> None:
    (rows, length, columns), lanes = operands[0].shape, builder.target.lanes
    dtype = terms.dtype if terms.dtype.size >= 4 else dtypes.int32
    epilogue = result.epilogue(rows, columns, dtype=dtype)
    is_large = example_of(length) * example_of(columns) * dtype.size >= _LARGE_MATRIX_BYTES
    is_wide = is_large and example_of(columns) > lanes
    kernel = Reduce(mode, terms, columns == 1, epilogue.formula, by_rows=is_wide)
    instructions = (1 + terms.cost) * operands[0].size // lanes
    instructions += rows * ceil_div(columns, lanes) * (epilogue.formula.cost + 20)
    groups = []
    by_rows = example_of(rows) * lanes >= example_of(columns)
    cuts = builder.blocks(rows if by_rows else columns, instructions, 1 if by_rows else 2 * lanes)
    for blocks in cuts:
        arguments: dict[str, Any] = epilogue.split(0 if by_rows else 1, blocks).arguments()
        for index, operand in enumerate(operands):
            x = operand.split(0 if by_rows else 2, blocks)
            arguments |= zip((f"x{index}", f"row_stride{index}", f"stride{index}"), (x, *x.strides))
            arguments |= zip(("rows", "length", "columns"), x.shape)
        groups.append(Group([Call(kernel, arguments)], blocks.count))
    builder.add_step(groups, instructions, operands[0].size)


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
