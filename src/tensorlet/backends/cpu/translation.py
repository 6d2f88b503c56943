"""Turns a region's nodes into steps."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from types import MappingProxyType

import numpy as np

from tensorlet.backends.cpu.assignments import is_worth_turning
from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.expressions import Expression, literal, load
from tensorlet.backends.cpu.lowering.movement import concat_parts
from tensorlet.backends.cpu.lowering.rows import add_row_formula, reduced
from tensorlet.backends.cpu.lowering.strips import Banded, add_strips
from tensorlet.backends.cpu.lowering.unsigned import converted, place_unsigned
from tensorlet.backends.cpu.primitives import (
    ANCHORS,
    ELEMENTWISE,
    OTHERS,
    data_inputs,
    value_of,
)
from tensorlet.backends.cpu.schedule.attention import FusedAttention, Unit, fuse_attention, nodes_of
from tensorlet.backends.cpu.schedule.fusion import Fused, fuse, fuse_terms
from tensorlet.backends.cpu.schedule.in_place import CopyOut, schedule_in_place
from tensorlet.backends.cpu.schedule.strips import Strips, fuse_strips
from tensorlet.backends.cpu.views import View
from tensorlet.executable.schema import Label
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of


def translate(
    builder: Builder,
    nodes: Sequence[Operation],
    outputs: Collection[Output],
    state: Mapping[Output, tuple[Output, View]] = MappingProxyType({}),
) -> Collection[Output]:
    """Adds the steps that leave each output in its place in `builder.destinations`.

    `state` gives for some outputs the old value that they replace, and its memory. Returns those
    that are left there instead.
    """
    fused = builder.budget.limit_fusion(fuse(nodes, outputs))
    units: Sequence[Unit | CopyOut] = fuse_terms(fuse_attention(fused, outputs), outputs)
    in_place: dict[Output, list[Output]] = {}
    if state:
        old_values = {new: old for new, (old, _) in state.items()}
        units, in_place = schedule_in_place(units, outputs, old_values)  # type: ignore[arg-type]
    for new, written in in_place.items():
        memory = state[new][1]
        builder.destinations.update({y: memory.reshape(*shape_of(y)) for y in (new, *written)})
    overwriting = {y for written in in_place.values() for y in written}
    places = {output: builder.destinations[output] for output in outputs}
    place_results(builder, nodes, fused)

    def copy_out(results: Iterable[Output]) -> None:
        builder.label = Label("copy out")
        pairs = [(places.pop(y), builder.view(y)) for y in results]
        copies = [(place, view) for place, view in pairs if not place.is_same(view)]
        if copies and builder.loop is None:
            taken = {memory.buffer for _, memory in state.values()}
            taken.update(*(step.buffers() for step in builder.steps))
            copies = [(y, x) for y, x in copies if y.buffer in taken or not _moved(x, y)]
        builder.assign_all([(place, load(view)) for place, view in copies])

    def lower(unit: Unit) -> Banded | None:
        builder.label, banded = _label(nodes_of(unit)), None
        if isinstance(unit, Operation):
            views = OTHERS[unit.type].lower(builder, unit)
            builder.views.update(zip(unit.outputs, [views] if isinstance(views, View) else views))
        elif isinstance(unit, FusedAttention):
            from tensorlet.backends.cpu.lowering.attention import add_attention

            add_attention(builder, unit, partial(_expression, builder, unit.scores))
        else:
            banded = _add_fused(builder, unit)
        if (result := nodes_of(unit)[-1].outputs[0]) in overwriting:
            builder.forget_copies_of(builder.destinations[result].buffer)
        return banded

    for unit in fuse_strips(units, nodes, outputs, builder.target):
        if isinstance(unit, CopyOut):
            copy_out([unit.result])
        elif isinstance(unit, Strips):
            add_strips(builder, unit, lower)
        else:
            lower(unit)
    copy_out(list(places))
    return in_place


def _moved(view: View, place: View) -> bool:
    """Puts a whole intermediate into the memory of an output, which spares its copy."""
    if place.buffer.slot is None or view.buffer.is_per_worker or view.dtype is not place.dtype:
        return False
    is_whole = place.is_dense and place.size * place.dtype.size == place.buffer.nbytes
    if not (is_whole and view.is_whole_intermediate):
        return False
    view.buffer.slot = place.buffer.slot
    return True


def place_results(
    builder: Builder, nodes: Sequence[Operation], units: Sequence[Fused | Operation]
) -> None:
    """Chooses the destinations that spare a later copy."""
    _place_in_wholes(builder, [unit for unit in units if isinstance(unit, Operation)])
    place_unsigned(builder, nodes)


def _place_in_wholes(builder: Builder, nodes: Sequence[Operation]) -> None:
    """Has producers write straight into the concatenations and outputs that they end up in."""
    places = builder.destinations
    for op in reversed(nodes):
        if op.type == "ConcatV2":
            whole = places[op.outputs[0]] = builder.destination(op.outputs[0])
            for source, part in zip(op.inputs, concat_parts(op, whole)):
                # Narrow parts would make every kernel that touches them slow.
                if part.is_dense or part.shape[-1] >= builder.target.lanes:
                    places.setdefault(source, part)
        elif op.type == "Reshape" and op.outputs[0] in places:
            place = places[op.outputs[0]].reshaped(shape_of(op.inputs[0]))
            if place is not None:
                places.setdefault(op.inputs[0], place)
        elif op.type == "Transpose" and _merges_heads(op):
            whole = places[op.outputs[0]] = builder.destination(op.outputs[0])
            order = np.argsort(value_of(op.inputs[1]) % len(whole.shape)).tolist()
            places.setdefault(op.inputs[0], whole.transposed(order))


def _merges_heads(transpose: Operation) -> bool:
    """Whether it moves whole rows of a batched matmul, which a reshape would then have to copy."""
    x, order = transpose.inputs[0], value_of(transpose.inputs[1]).tolist()
    keeps_rows = x.op.type == "BatchMatMulV2" and order[-1] == len(order) - 1
    return keeps_rows and any(use.op.type == "Reshape" for use in transpose.outputs[0].consumers)


def _expression(builder: Builder, group: Fused, anchored: Expression | None) -> Expression:
    values = {}
    if anchored is not None and group.anchor is not None:
        values[group.anchored] = _in_full(anchored, group.anchor.outputs[0])
    for op in group.members:
        for source in data_inputs(op):
            if source not in values:
                values[source] = _operand(builder, source)
        inputs = (values[source] for source in data_inputs(op))
        if op.type in ELEMENTWISE:
            values[op.outputs[0]] = ELEMENTWISE[op.type].lower(op, *inputs)
        elif op.type == "Reshape":
            values[op.outputs[0]] = _in_full(next(inputs), op.inputs[0])
        else:
            values[op.outputs[0]] = reduced(builder, op, *inputs)
    place = builder.destinations.get(group.root, group.root)
    return converted(values[group.root], place.dtype)


def _add_fused(builder: Builder, group: Fused) -> Banded | None:
    evaluate = partial(_expression, builder, group)
    if group.reduces_rows:
        add_row_formula(builder, Result(builder, group.root, evaluate))
    elif group.anchor is None:
        out = builder.views[group.root] = builder.destination(group.root)

        def fit(x: View) -> View:
            x = builder.spread(x, out.shape)
            return builder.dense(x) if is_worth_turning(x, out) else x

        builder.assign(out, evaluate(None).with_views(fit))
    else:
        terms = None if group.terms is None else _expression(builder, group.terms, None)
        result = Result(builder, group.root, evaluate, terms)
        return ANCHORS[group.anchor.type].lower(builder, group.anchor, result)
    return None


def _in_full(expression: Expression, result: Output) -> Expression:
    """With a value of each operand for each of the result's, so that it may be reshaped."""

    def spread(view: View) -> View:
        if view.size == 1:
            return view.reshape()
        return view if view.size == result.spec.size else view.broadcast(shape_of(result))

    return expression.with_views(spread)


def _operand(builder: Builder, source: Output) -> Expression:
    if source.op.type == "Const" and source.spec.size == 1 and not source.dtype.is_integer:
        return literal(value_of(source).item(), source.dtype)
    return converted(load(builder.view(source)), source.dtype)


def _label(nodes: Sequence[Operation]) -> Label:
    ops = "+".join(op.type for op in nodes if op.type != "Reshape") or "Reshape"
    return Label(ops, nodes[0].name, str(nodes[-1].outputs[0].spec))
