"""Turns a region's nodes into steps."""

from collections.abc import Collection, Sequence

from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.expressions import Expression, literal, load
from tensorlet.backends.cpu.lowering.movement import concat_parts
from tensorlet.backends.cpu.lowering.rows import add_row_formula, reduced
from tensorlet.backends.cpu.lowering.unsigned import converted, place_unsigned
from tensorlet.backends.cpu.primitives import (
    ANCHORS,
    ELEMENTWISE,
    OTHERS,
    data_inputs,
    value_of,
)
from tensorlet.backends.cpu.schedule.fusion import Fused, fuse
from tensorlet.backends.cpu.views import View
from tensorlet.executable.schema import Label
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of


def translate(builder: Builder, nodes: Sequence[Operation], outputs: Collection[Output]) -> None:
    """Adds the steps that leave each output in its place in `builder.destinations`."""
    units = builder.budget.limit_fusion(fuse(nodes, outputs))
    places = {output: builder.destinations[output] for output in outputs}
    place_results(builder, nodes, units)
    for unit in units:
        if isinstance(unit, Operation):
            builder.label = _label([unit])
            views = OTHERS[unit.type].lower(builder, unit)
            builder.views.update(zip(unit.outputs, [views] if isinstance(views, View) else views))
        else:
            _add_fused(builder, unit)
    builder.label = Label("copy out")
    pairs = ((place, builder.view(output)) for output, place in places.items())
    builder.assign_all([(place, load(view)) for place, view in pairs if not place.is_same(view)])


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


def _add_fused(builder: Builder, group: Fused) -> None:
    def evaluate(anchored: Expression | None) -> Expression:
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

    if group.reduces_rows:
        builder.label = _label(group.members)
        add_row_formula(builder, Result(builder, group.root, evaluate))
    elif group.anchor is None:
        builder.label = _label(group.members)
        out = builder.views[group.root] = builder.destination(group.root)
        builder.assign(out, evaluate(None).with_views(lambda x: builder.spread(x, out.shape)))
    else:
        builder.label = _label([group.anchor, *group.members])
        result = Result(builder, group.root, evaluate)
        ANCHORS[group.anchor.type].lower(builder, group.anchor, result)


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
    return Label("+".join(op.type for op in nodes), nodes[0].name, str(nodes[-1].outputs[0].spec))
