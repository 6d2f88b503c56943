"""Ops that read or replace a box of elements. One at a known place is only a view."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tensorlet.backends.cpu.builder import Builder, state_word
from tensorlet.backends.cpu.expressions import Expression, load
from tensorlet.backends.cpu.kernels.locate import Bounds, Locate
from tensorlet.backends.cpu.primitives import MAX_RANK, OTHERS, primitive
from tensorlet.backends.cpu.schedule.in_place import UPDATES
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.backends.cpu.views import View
from tensorlet.core import dtypes
from tensorlet.core.lengths import smaller
from tensorlet.core.shapes import resolve_slice
from tensorlet.executable.driver import State
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of


def _has_few_starts(op: Operation) -> bool:
    """Every start that comes from data is an argument of a kernel."""
    starts = op.inputs[2 if op.type == "XlaDynamicUpdateSlice" else 1].spec
    return starts.value is not None or (starts.size or 0) <= MAX_RANK


@primitive(OTHERS, "Slice", accepts=_has_few_starts, constant_inputs=(2,), only_moves=True)
def _slice(builder: Builder, op: Operation) -> View:
    view, shape = builder.view(op.inputs[0]), shape_of(op.outputs[0])
    starts = {}
    for axis, start in enumerate(op.inputs[1].spec.items() or ()):
        if start is None:
            starts[axis] = _item(builder, op.inputs[1], axis)
        else:
            view = view.narrow(axis, start, shape[axis])
    return _window(builder, view, shape, starts, "check")


@primitive(OTHERS, "StridedSlice", accepts=_has_few_starts, constant_inputs=(3,), only_moves=True)
def _strided_slice(builder: Builder, op: Operation) -> View:
    """Its shape is static, so only a single item can be picked by data."""
    view, begin = builder.view(op.inputs[0]), op.inputs[1]
    rules: Any = op.rules
    index = rules.partial_index(view.shape, *(x.spec for x in op.inputs[1:]))
    starts = {}
    for (axis, place), entry in zip(rules.layout(view.shape, begin.spec.size), index):
        if isinstance(entry, slice):
            view = view.narrow(axis, *resolve_slice(entry, view.shape[axis]))
        elif isinstance(entry, int):
            view = view.narrow(axis, entry, 1)
        elif entry is not None:
            starts[axis] = _item(builder, begin, place)
    shape = [1 if axis in starts else length for axis, length in enumerate(view.shape)]
    return _window(builder, view, shape, starts, "wrap").reshape(*shape_of(op.outputs[0]))


@primitive(
    OTHERS, "XlaDynamicSlice", accepts=_has_few_starts, constant_inputs=(2,), only_moves=True
)
def _clamped_slice(builder: Builder, op: Operation) -> View:
    view, shape = builder.view(op.inputs[0]), shape_of(op.outputs[0])
    starts = {axis: _item(builder, op.inputs[1], axis) for axis in range(len(shape))}
    return _window(builder, view, shape, starts, "clamp")


def _replaces_one_box(op: Operation) -> bool:
    if op.type == "XlaDynamicUpdateSlice":
        return len(shape_of(op.inputs[0])) <= MAX_RANK
    return _is_one_corner(op.inputs[1])


def _is_one_corner(indices: Output) -> bool:
    shape = shape_of(indices)
    return len(shape) > 1 and indices.spec.size == shape[-1] <= MAX_RANK


@primitive(OTHERS, *UPDATES, accepts=_replaces_one_box, only_moves=True)
def _update(builder: Builder, op: Operation) -> View:
    out, (whole, box, corner) = builder.destination(op.outputs[0]), map(builder.view, op.inputs)
    if not out.is_same(whole):
        builder.assign(out, load(whole))
    bounds: Bounds = "clamp"
    if op.type == "TensorScatterUpdate":
        bounds, box, corner = "check", corner, box
        box = builder.reshape(box, *(1,) * corner.size, *out.shape[corner.size :])
    _write_box(builder, out, corner, box.shape, load(box), bounds)
    return out


def _write_box(
    builder: Builder,
    whole: View,
    corner: View,
    shape: Sequence[int],
    items: Expression,
    bounds: Bounds,
) -> None:
    starts = {axis: corner.reshape(corner.size).pick(0, axis) for axis in range(corner.size)}
    locate, window = _located(builder, whole, shape, starts, bounds)
    _add_copy(builder, locate, window, items)


def _item(builder: Builder, vector: Output, index: int) -> View:
    return builder.view(vector).pick(0, index)


def _window(
    builder: Builder, view: View, shape: Sequence[int], starts: Mapping[int, View], bounds: Bounds
) -> View:
    if not starts:
        return view
    out = builder.allocate(shape, view.dtype)
    locate, window = _located(builder, view, shape, starts, bounds)
    _add_copy(builder, locate, out, load(window))
    return out


def _located(
    builder: Builder, whole: View, shape: Sequence[int], starts: Mapping[int, View], bounds: Bounds
) -> tuple[Call, View]:
    """A call that points a base of the driver's into `whole`, and the window that then lies there.

    The arena does not know of this alias, so only the same task may use it.
    """
    size = whole.dtype.size
    alias = builder.external((whole.buffer.nbytes,), dtypes.uint8).buffer
    arguments: dict[str, int | View] = {
        "origin": whole,
        "offset": whole.offset * size,
        "base": state_word(State.BASES + (alias.slot or 0), dtypes.int64),
        "fault": builder.fault,
    }
    for place, (axis, start) in enumerate(starts.items()):
        arguments[f"start{place}"] = start
        arguments[f"highest{place}"] = whole.shape[axis] - shape[axis]
        arguments[f"stride{place}"] = whole.strides[axis] * size
    kernel = Locate(len(starts), next(iter(starts.values())).dtype, bounds)
    window = replace(whole, buffer=alias, shape=tuple(shape), per_iteration=0)
    return Call(kernel, arguments), window


def _add_copy(builder: Builder, locate: Call, out: View, items: Expression) -> None:
    calls = [locate, builder.assignment(out, items)]
    builder.add_step([Group(calls)], 4 * out.size // smaller(builder.target.lanes, out.size))
