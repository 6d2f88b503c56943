"""Ops that only move data. Most become views, and cost nothing until a kernel needs them dense."""

from collections.abc import Iterator, Sequence
from typing import Any

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.expressions import Expression, literal, load
from tensorlet.backends.cpu.kernels.elementwise import Interleave
from tensorlet.backends.cpu.primitives import OTHERS, any_dtype, primitive, value_of
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.backends.cpu.views import View
from tensorlet.core.lengths import example_of, is_open
from tensorlet.executable.layouts import ALIGNMENT
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import shape_of

_MOST_PLANES = 4
_MANY_ITEMS = 4096


@primitive(
    OTHERS, "Reshape", accepts=any_dtype, constant_inputs=(1,), is_strided=True, only_moves=True
)
def _reshape(builder: Builder, op: Operation) -> View:
    return builder.reshape(builder.view(op.inputs[0]), *shape_of(op.outputs[0]))


@primitive(
    OTHERS, "BroadcastTo", accepts=any_dtype, constant_inputs=(1,), is_strided=True, only_moves=True
)
def _broadcast(builder: Builder, op: Operation) -> View:
    return builder.view(op.inputs[0]).broadcast(shape_of(op.outputs[0]))


@primitive(
    OTHERS, "Transpose", accepts=any_dtype, constant_inputs=(1,), is_strided=True, only_moves=True
)
def _transpose(builder: Builder, op: Operation) -> View:
    return builder.view(op.inputs[0]).transposed(value_of(op.inputs[1]).tolist())


@primitive(OTHERS, "ReverseV2", accepts=any_dtype, constant_inputs=(1,), only_moves=True)
def _reverse(builder: Builder, op: Operation) -> View:
    view = builder.view(op.inputs[0])
    for axis in value_of(op.inputs[1]).tolist():
        view = view.narrow(axis, view.shape[axis] - 1, view.shape[axis], -1)
    return view


def concat_parts(op: Operation, whole: View) -> Iterator[View]:
    """Where each input of a ConcatV2 lies in its result."""
    *parts, axis_input = op.inputs
    axis, start = value_of(axis_input).item(), 0
    for part in parts:
        length = shape_of(part)[axis]
        yield whole.narrow(axis, start, length)
        start += length


@primitive(OTHERS, "ConcatV2", accepts=any_dtype, constant_inputs=(-1,), only_moves=True)
def _concat(builder: Builder, op: Operation) -> View:
    out = builder.destination(op.outputs[0])
    parts = list(map(builder.view, op.inputs[:-1]))
    pairs = list(zip(concat_parts(op, out), parts))
    if _interleaves(op, out, parts):
        _add_interleaving(builder, out.reshape(parts[0].size, len(parts)), parts)
    else:
        builder.assign_all([(place, load(x)) for place, x in pairs if not place.is_same(x)])
    return out


def _interleaves(concat: Operation, out: View, parts: Sequence[View]) -> bool:
    """Whether it makes many pixels of a few planes."""
    is_last = value_of(concat.inputs[-1]).item() in (-1, len(out.shape) - 1)
    is_few = is_last and 1 < len(parts) <= _MOST_PLANES and example_of(out.size) >= _MANY_ITEMS
    is_plain = is_few and out.is_dense and all(x.dtype is out.dtype for x in parts)
    return is_plain and all(not is_open(x.shape[-1]) and x.shape[-1] == 1 for x in parts)


def _add_interleaving(builder: Builder, out: View, parts: Sequence[View]) -> None:
    planes = [builder.dense(part).reshape(part.size) for part in parts]
    instructions, groups = 4 * out.size // builder.target.lanes, []
    for blocks in builder.blocks(out.shape[0], instructions, ALIGNMENT):
        arguments: dict[str, Any] = {"out": out.split(0, blocks), "length": blocks.size}
        arguments |= {f"part{index}": x.split(0, blocks) for index, x in enumerate(planes)}
        groups.append(Group([Call(Interleave(out.dtype, len(parts)), arguments)], blocks.count))
    builder.add_step(groups, instructions)


@primitive(OTHERS, "PadV2", accepts=any_dtype, constant_inputs=(1,), only_moves=True)
def _pad(builder: Builder, op: Operation) -> View:
    x, filler = builder.view(op.inputs[0]), builder.view(op.inputs[2])
    out = builder.destination(op.outputs[0])
    before = value_of(op.inputs[1])[:, 0].tolist()
    fill_around(builder, out, before, x.shape, load(x), load(filler.reshape()))
    return out


def fill_around(
    builder: Builder,
    out: View,
    before: Sequence[int],
    shape: Sequence[int],
    inside: Expression | None,
    outside: Expression | None = None,
) -> None:
    """Writes any `inside` to the box of `shape` at `before`, and `outside`, or zero, around it."""
    assignments = []
    for axis, (start, length) in enumerate(zip(before, shape)):
        stop = start + length
        for margin in (out.narrow(axis, 0, start), out.narrow(axis, stop, out.shape[axis] - stop)):
            if margin.size:
                assignments.append((margin, outside or literal(0, out.dtype)))
        out = out.narrow(axis, start, length)
    builder.assign_all(assignments if inside is None else [(out, inside), *assignments])
