"""Cuts a body where heavy work waits on shapes or branches that only the run can tell."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from tensorlet.core.shapes import is_static
from tensorlet.core.traits import Trait
from tensorlet.graph.body import Body
from tensorlet.graph.calls import WHILES, with_nested
from tensorlet.graph.guards import SWITCHES
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.constant_folding import SHAPE_QUERIES
from tensorlet.passes.rewriter import guards_of, has_effect

_MOST_PREDICATES = 4
"""Each may double the number of plans."""


def is_heavy(op: Operation) -> bool:
    """Whether this is a heavy op, or a loop around one: what compiling is for."""
    nodes = with_nested([op]) if op.type in WHILES else [op]
    return any(node.has(Trait.HEAVY) for node in nodes)


class Split(NamedTuple):
    head: Body
    tail: Body
    """Its inputs are the head's outputs."""
    shape_inputs: list[int]
    """Those of them that only hold shapes, so that their values can key a plan too."""


def split(
    body: Body, nodes: Sequence[Operation], precomputed: Container[Operation]
) -> Split | None:
    """None if no heavy node waits, or if a dead value or a reference would cross the cut."""
    predicates = _predicates_of_heavy_work(body, nodes, precomputed)
    at_branches = _split(body, nodes, precomputed, predicates) if predicates else None
    return at_branches or _split(body, nodes, precomputed, ())


def _predicates_of_heavy_work(
    body: Body, nodes: Sequence[Operation], precomputed: Container[Operation]
) -> set[Output]:
    """Those that the run computes. Once one is known, its branch is plain code that compiles."""
    guards = guards_of(body)
    conditions = {
        x for op in nodes if guards.of_node(op) and is_heavy(op) for x, _ in guards.of_node(op)
    }
    if len(conditions) > _MOST_PREDICATES:
        return set()
    computed = {x for x in conditions if isinstance(x, Output)} - set(body.inputs)
    return {x for x in computed if x.op not in precomputed and not guards.of_output(x)}


def _split(
    body: Body,
    nodes: Sequence[Operation],
    precomputed: Container[Operation],
    predicates: Container[Output],
) -> Split | None:
    guards, pinned = guards_of(body), set(body.targets)
    late: set[Operation] = set()
    from_shapes = {op for op in nodes if op.type == "Const"}
    has_late_effect = False
    for op in nodes:
        is_ordered = op in pinned or has_effect(op)
        if (
            any(other in late for other in op.predecessors())
            or (is_ordered and has_late_effect)
            or (op.type in SWITCHES and op.inputs[1] in predicates)
            or (
                op not in precomputed
                and not guards.touches(op)
                and _waits_for_shapes(op, precomputed)
            )
        ):
            late.add(op)
            has_late_effect |= is_ordered
        elif op.type in SHAPE_QUERIES or (
            not is_ordered and op.inputs and all(x.op in from_shapes for x in op.inputs)
        ):
            from_shapes.add(op)
    if not late:
        return None

    wanted = [*(x for op in nodes if op in late for x in op.inputs), *body.outputs]
    crossing = list(
        dict.fromkeys(x for x in wanted if x.op not in late and x.op not in precomputed)
    )
    if any(x.is_ref or guards.of_output(x) for x in crossing):
        return None
    if any(other not in late for op in late for other in op.control_inputs):
        return None
    return Split(
        Body(body.graph, body.inputs, crossing, [op for op in body.targets if op not in late]),
        Body(body.graph, crossing, body.outputs, [op for op in body.targets if op in late]),
        [index for index, x in enumerate(crossing) if x.op in from_shapes and _is_short(x)],
    )


def _waits_for_shapes(op: Operation, precomputed: Container[Operation]) -> bool:
    """Weights do not cross a cut, so a tail that waited for one would be cut without end."""
    tensors = (x for x in op.inputs if x.dtype.is_floating or x.dtype.size == 1)
    is_waiting = any(not is_static(x.spec.shape) and x.op not in precomputed for x in tensors)
    return is_waiting and is_heavy(op)


def _is_short(output: Output) -> bool:
    return output.dtype.is_integer and (output.spec.size or 99) <= 8
