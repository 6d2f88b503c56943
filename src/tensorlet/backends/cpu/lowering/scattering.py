"""Segment reductions and scatters with many indices, which all come down to one kernel."""

import math
from typing import Any

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.expressions import literal, load
from tensorlet.backends.cpu.kernels.scatter import ScatterReduce
from tensorlet.backends.cpu.lowering.gathering import flat_places
from tensorlet.backends.cpu.primitives import MAX_RANK, OTHERS, primitive
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.backends.cpu.views import View
from tensorlet.core import dtypes
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import shape_of

_MODES = {f"UnsortedSegment{kind}": kind.lower() for kind in ("Sum", "Prod", "Max", "Min")}
_COMBINED = {"TensorScatterAdd": "sum", "TensorScatterMax": "max", "TensorScatterMin": "min"}


@primitive(OTHERS, *_MODES, accepts=lambda op: op.inputs[0].dtype.size >= 4, constant_inputs=(2,))
def _segments(builder: Builder, op: Operation) -> View:
    mode, dtype = _MODES[op.type], op.inputs[0].dtype
    out = builder.allocate(shape_of(op.outputs[0]), dtype)
    start = {"sum": 0, "prod": 1, "max": dtype.min, "min": dtype.max}[mode]
    builder.assign(out, literal(start, dtype))
    _add_scatter(builder, mode, out, out.shape[0], *map(builder.view, op.inputs[:2]))
    return out


def _has_coordinates(op: Operation) -> bool:
    indices, updates = op.inputs[:2] if op.type == "ScatterNd" else op.inputs[1:]
    shape = shape_of(indices)
    is_plain = len(shape) > 1 and shape[-1] <= MAX_RANK and not updates.dtype.is_bool
    return is_plain and not op.rules.skip_bad  # type: ignore[union-attr]


@primitive(OTHERS, "ScatterNd", accepts=_has_coordinates, constant_inputs=(2,))
@primitive(OTHERS, *_COMBINED, accepts=_has_coordinates)
def _at_coordinates(builder: Builder, op: Operation) -> View:
    has_start, (result,) = op.type in _COMBINED, op.outputs
    indices, updates = map(builder.view, op.inputs[has_start : has_start + 2])
    out = builder.allocate(shape_of(result), result.dtype)
    flat, is_valid = flat_places(builder, indices, out.shape)
    height = math.prod(out.shape[: indices.shape[-1]])
    places = builder.allocate(indices.shape[:-1], dtypes.int64)
    start = load(builder.view(op.inputs[0])) if has_start else literal(0, out.dtype)
    builder.assign_all(
        [(out, start), (places, is_valid.apply("select", flat, builder.number(height)))]
    )
    _add_scatter(builder, _COMBINED.get(op.type, "sum"), out, height, updates, places)
    return out


def _add_scatter(
    builder: Builder, mode: str, out: View, height: int, updates: View, indices: View
) -> None:
    """Into the `height` rows of a dense view. Threads share out the columns, so order is kept."""
    width, lanes = out.size // height, builder.target.lanes
    x, out = builder.rows(updates, indices.size, width), out.reshape(height, width)
    kernel = ScatterReduce(mode, x.dtype, indices.dtype, is_scalar=width == 1)
    instructions, groups = indices.size * (8 + 4 * width // lanes), []
    arguments: dict[str, Any] = {"indices": builder.dense(indices), "fault": builder.fault}
    arguments |= {"rows": indices.size, "height": height}
    arguments |= {"x_stride": x.strides[0], "out_stride": width}
    for blocks in builder.blocks(width, instructions, 4 * lanes):
        part: dict[str, Any] = {
            "x": x.split(1, blocks),
            "out": out.split(1, blocks),
            "length": blocks.size,
        }
        groups.append(Group([Call(kernel, arguments | part)], blocks.count))
    builder.add_step(groups, instructions)
