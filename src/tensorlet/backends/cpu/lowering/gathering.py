"""Ops that pick rows by indices from data. All come down to one kernel, on flat indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.expressions import Expression, literal, load
from tensorlet.backends.cpu.kernels.gather import Gather
from tensorlet.backends.cpu.primitives import MAX_RANK, OTHERS, any_dtype, primitive, value_of
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.backends.cpu.views import View
from tensorlet.core import dtypes
from tensorlet.core.lengths import example_of, is_open
from tensorlet.executable.layouts import multiples, seldom_read
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of

_LARGE_TABLE_BYTES = 16 << 20


@primitive(
    OTHERS,
    "GatherV2",
    accepts=lambda op: op.attrs["batch_dims"] >= 0,
    constant_inputs=(2,),
    only_moves=True,
)
def _gather_along_axis(builder: Builder, op: Operation) -> View:
    shape, batch_axes = shape_of(op.inputs[0]), op.attrs["batch_dims"]
    axis = value_of(op.inputs[2]).item() % len(shape)
    outer, height, width = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    table, indices = _table(builder, op.inputs[0]), builder.view(op.inputs[1])
    batch = math.prod(shape[:batch_axes])
    if batch == 1:
        found = _gather(builder, table.reshape(outer, height, width), indices)
    else:
        own = load(builder.reshape(indices, batch, 1, indices.size // batch)).cast(dtypes.int64)
        tops = builder.computed(multiples, [outer, height], (batch, outer // batch, 1))
        places = (batch, outer // batch, indices.size // batch)
        found = _rows_at(
            builder, table, width, places, load(tops) + own, _is_within(builder, own, height)
        )
    return found.reshape(*shape_of(op.outputs[0]))


def _table(builder: Builder, x: Output) -> View:
    """Large embeddings stay in the model's file, so tied weights take memory only once."""
    if builder.is_weight(x) and example_of(x.spec.size) * x.dtype.size >= _LARGE_TABLE_BYTES:
        return builder.weight(seldom_read, [x], shape_of(x), x.dtype)
    return builder.dense(builder.view(x))


def _has_short_coordinates(op: Operation) -> bool:
    return shape_of(op.inputs[1])[-1] <= MAX_RANK


@primitive(OTHERS, "GatherNd", accepts=_has_short_coordinates, only_moves=True)
def _gather_at_coordinates(builder: Builder, op: Operation) -> View:
    table, indices = builder.dense(builder.view(op.inputs[0])), builder.view(op.inputs[1])
    depth = indices.shape[-1]
    flat, is_valid = flat_places(builder, indices, table.shape)
    width = math.prod(table.shape[depth:])
    found = _rows_at(builder, table, width, indices.shape[:-1], flat, is_valid)
    return found.reshape(*shape_of(op.outputs[0]))


def flat_places(
    builder: Builder, indices: View, shape: Sequence[int]
) -> tuple[Expression, Expression]:
    """From coordinates in the first axes of `shape` to one index, and whether they are inside."""
    flat, is_valid = literal(0, dtypes.int64), literal(True, dtypes.bool)
    for axis, length in enumerate(shape[: indices.shape[-1]]):
        coordinate = load(indices.pick(-1, axis)).cast(dtypes.int64)
        flat = flat * builder.number(length) + coordinate
        is_valid = is_valid.apply("and", _is_within(builder, coordinate, length))
    return flat, is_valid


@primitive(OTHERS, "ReverseSequence", accepts=any_dtype, only_moves=True)
def _reverse_sequences(builder: Builder, op: Operation) -> View:
    x, first = builder.view(op.inputs[0]), [op.attrs["batch_dim"], op.attrs["seq_dim"]]
    order = [*first, *(axis for axis in range(len(x.shape)) if axis not in first)]
    table = builder.dense(x.transposed(order))
    batch, steps = table.shape[:2]
    end = load(builder.view(op.inputs[1]).reshape(batch, 1)).cast(dtypes.int64)
    step = load(builder.computed(multiples, [steps, 1], [steps]))
    top = load(builder.computed(multiples, [batch, steps], (batch, 1)))
    flat = top + step.apply("less", end).apply("select", end - step - 1, step)
    width = math.prod(table.shape[2:])
    found = _rows_at(
        builder, table, width, (batch, steps), flat, _is_within(builder, end, steps + 1)
    )
    return found.reshape(*table.shape).transposed(np.argsort(order).tolist())


def _is_within(builder: Builder, index: Expression, length: int) -> Expression:
    return index.cast(dtypes.uint64).apply("less", builder.number(length).cast(dtypes.uint64))


def _rows_at(
    builder: Builder,
    table: View,
    width: int,
    shape: tuple[int, ...],
    index: Expression,
    is_valid: Expression,
) -> View:
    """Rows of a dense table, for indices of this shape. One that is not valid is a fault."""
    indices = builder.allocate(shape, dtypes.int64)
    builder.assign(indices, is_valid.apply("select", index, literal(-1, dtypes.int64)))
    return _gather(builder, table.reshape(1, table.size // width, width), indices)


def _gather(builder: Builder, table: View, indices: View) -> View:
    """[outer, count, width], from a dense table of [outer, height, width]."""
    outer, height, width = table.shape
    indices = builder.dense(indices).reshape(indices.size)
    out = builder.allocate((outer, indices.size, width), table.dtype)
    kernel = Gather(
        table.dtype,
        indices.dtype,
        None if is_open(width) or width >= builder.target.lanes else width,
    )
    instructions = outer * indices.size * (6 + 3 * width // builder.target.lanes)
    groups = []
    by_tables = example_of(outer) > example_of(indices.size)
    for blocks in builder.blocks(outer if by_tables else indices.size, instructions):
        if by_tables:
            tables, picks, part = table.split(0, blocks), indices, out.split(0, blocks)
        else:
            tables, picks, part = table, indices.split(0, blocks), out.split(1, blocks)
        arguments: dict[str, Any] = {
            "table": tables,
            "table_stride": height * width,
            "height": height,
            "width": width,
            "indices": picks,
            "count": picks.size,
            "out": part,
            "out_stride": part.strides[0],
            "outer": part.shape[0],
            "fault": builder.fault,
        }
        groups.append(Group([Call(kernel, arguments)], blocks.count))
    builder.add_step(groups, instructions)
    return out
