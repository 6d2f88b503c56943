"""Loops and branches, as jumps around the steps of their bodies."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from tensorlet.backends.cpu.builder import Builder, state_word
from tensorlet.backends.cpu.expressions import Expression, literal, load
from tensorlet.backends.cpu.primitives import OTHERS, any_dtype, primitive
from tensorlet.backends.cpu.schedule.steps import Step
from tensorlet.backends.cpu.translation import translate
from tensorlet.backends.cpu.views import View
from tensorlet.core import dtypes
from tensorlet.core.resources import unbox
from tensorlet.executable.driver import FaultCode, State, When
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of

_CONDITION = state_word(State.CONDITION, dtypes.bool)


@primitive(OTHERS, "_Scan", accepts=any_dtype, only_moves=True)
def _scan(builder: Builder, op: Operation) -> list[View]:
    body, top = unbox(op.attrs["body"], Body), Step((), 0)
    carried, first_fixed = op.attrs["carried"], op.attrs["carried"] + op.attrs["stacked"]
    results = _started(builder, op, carried)
    rows = [_row_by_iteration(builder.view(x)) for x in op.inputs[carried:first_fixed]]
    with builder.nested(
        zip(body.inputs[first_fixed:], op.inputs[first_fixed:]), op.inputs[-1].spec.item()
    ):
        builder.views.update(zip(body.inputs, [*results[:carried], *rows]))
        builder.land(top)
        _add_iteration(
            builder, body, results[:carried], list(map(_row_by_iteration, results[carried:]))
        )
        builder.jump(When.ITERATIONS_REMAIN, top)
    return results


@primitive(OTHERS, "_Loop", accepts=any_dtype, only_moves=True)
def _loop(builder: Builder, op: Operation) -> list[View]:
    cond, body = (unbox(op.attrs[name], Body) for name in ("cond", "body"))
    top, end, carried = Step((), 0), Step((), 0), len(op.outputs)
    state = _started(builder, op, carried)
    with builder.nested(zip(body.inputs[carried:], op.inputs[carried:])):
        builder.views.update(zip(body.inputs, state))
        builder.land(top)
        _add_body(builder, cond, cond.outputs, [_CONDITION])
        builder.jump(When.IF_FALSE, end)
        _add_iteration(builder, body, state, [])
        builder.jump(When.ALWAYS, top)
    builder.land(end)
    return state


@primitive(OTHERS, "_Branch", accepts=any_dtype, only_moves=True)
def _branch(builder: Builder, op: Operation) -> list[View]:
    bodies, end = unbox(op.attrs["bodies"], tuple), Step((), 0)
    selector, label = load(builder.view(op.inputs[0])), builder.label
    results = [_room_for(builder, y) for y in op.outputs]
    for index, body in enumerate(bodies):
        otherwise, is_default = Step((), 0), index == len(bodies) - 1
        builder.label = label
        if not is_default:
            builder.assign(_CONDITION, selector.apply("equal", literal(index, dtypes.int32)))
            builder.jump(When.IF_FALSE, otherwise)
        with builder.nested(zip(body.inputs, op.inputs[1:])):
            _add_body(builder, body, body.outputs, results)
        if not is_default:
            builder.jump(When.ALWAYS, end)
            builder.land(otherwise)
    builder.land(end)
    return results


@primitive(OTHERS, "_Checked", "_LiteRequire", accepts=any_dtype)
def _checked(builder: Builder, op: Operation) -> View:
    _fault_if(builder, load(builder.view(op.inputs[1]).reshape()).apply("not"))
    return builder.view(op.inputs[0])


@primitive(OTHERS, "_NonZero", accepts=any_dtype)
def _non_zero(builder: Builder, op: Operation) -> View:
    x = builder.view(op.inputs[0])
    _fault_if(builder, load(x.reshape()).apply("equal", 0))
    return x


@primitive(OTHERS, "_Require", accepts=any_dtype)
def _require(builder: Builder, op: Operation) -> View:
    x = builder.view(op.inputs[0])
    _fault_if(builder, load(x.reshape()).apply("not_equal", 0))
    return x


def _fault_if(builder: Builder, condition: Expression) -> None:
    """No step runs after a fault, so this overwrites none."""
    builder.assign(builder.fault, condition.cast(dtypes.int64) * int(FaultCode.CHECK))


def _room_for(builder: Builder, tensor: Output) -> View:
    return builder.allocate(shape_of(tensor), tensor.dtype)


def _started(builder: Builder, loop: Operation, carried: int) -> list[View]:
    """Its results, each a buffer of its own, with the first state in place."""
    results = [_room_for(builder, y) for y in loop.outputs]
    pairs = zip(results[:carried], loop.inputs)
    builder.assign_all([(place, load(builder.view(x))) for place, x in pairs])
    return results


def _row_by_iteration(rows: View) -> View:
    return replace(rows.pick(0, 0), per_iteration=rows.strides[0])


def _add_body(
    builder: Builder,
    body: Body,
    results: Sequence[Output],
    places: Sequence[View],
    state: Mapping[Output, tuple[Output, View]] = MappingProxyType({}),
) -> Collection[Output]:
    """Adds the steps that leave these tensors of a body in these places; see `translate`."""
    label, first_places = builder.label, dict(zip(results, places))
    builder.destinations.update(first_places)
    nodes = Body(body.graph, body.inputs, results).needed_nodes()
    in_place = translate(builder, [op for op in nodes if op.type != "Const"], first_places, state)
    builder.label = label
    pairs = ((place, first_places[y]) for y, place in zip(results, places))
    builder.assign_all([(place, load(view)) for place, view in pairs if place is not view])
    return in_place


def _add_iteration(
    builder: Builder, body: Body, state: Sequence[View], rows: Sequence[View]
) -> None:
    """The state changes only when the iteration has read it for the last time."""
    changes = [x for x in zip(state, body.inputs, body.outputs) if x[1] is not x[2]]
    stacked, uses = body.outputs[len(state) :], Counter(body.outputs)
    held = {new: _room_for(builder, new) for _, _, new in changes if new not in stacked}
    own = {new: (old, place) for place, old, new in changes if uses[new] == 1}
    in_place = _add_body(builder, body, [*held, *stacked], [*held.values(), *rows], own)
    held.update(zip(stacked, rows))
    builder.assign_all([(place, load(held[y])) for place, _, y in changes if y not in in_place])
