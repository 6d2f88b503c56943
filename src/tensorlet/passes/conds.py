"""Rewrites the Switch and Merge nodes that make up one `cond` of TensorFlow 1 as an If."""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from tensorlet.core import registry
from tensorlet.core.attrs import FunctionRef
from tensorlet.core.binding import complete_attrs
from tensorlet.graph.body import Body, topological_order
from tensorlet.graph.calls import with_nested
from tensorlet.graph.function import Function
from tensorlet.graph.guards import Guards, predicate_of
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.constant_folding import READS
from tensorlet.passes.rewriter import Rewriter, guards_of, has_effect, schedule

UNSTRUCTURED = "_unstructured"
"""An attr of such an If: a Body, on its first arguments, of the nodes that it stands for."""

_READS = READS | {"ResourceGather"}


class _Cond(NamedTuple):
    predicate: Output
    merges: list[Operation]
    nodes: list[Operation]
    """Those on its two sides, and the Switch nodes that lead there."""

    switches: list[Operation]

    def arguments(self) -> list[Output]:
        """Of the If's functions: the sources, and again what each side of a Switch passes on."""
        return [*self.sources(), *(op.inputs[0] for op in self.switches for _ in op.outputs)]

    def sources(self) -> list[Output]:
        inside = set(self.nodes)
        read = dict.fromkeys(x for op in self.nodes for x in op.inputs if x.op not in inside)
        return [self.predicate, *(x for x in read if x is not self.predicate)]


def with_structured_conds(
    body: Body, are_known: Sequence[bool], make_linear: Callable[[Body], Body]
) -> Body:
    """A linear body with its outermost conds as If nodes, as far as its effects stay in order.

    One whose predicate follows from the inputs that `are_known` is left for folding to remove.
    """
    nodes, guards = schedule(body), guards_of(body)
    known = {x.op for x, is_known in zip(body.inputs, are_known) if is_known}
    for op in nodes:
        if op.type == "Const" or (op.inputs and all(x.op in known for x in op.inputs)):
            known.update(() if has_effect(op) else [op])
    conds = _find_conds(nodes, guards, body, known)
    if not conds:
        return body
    is_ordered = _order_test(body)
    cond_of = {merge: cond for cond in conds for merge in cond.merges}
    pinned = {op: place for place, op in enumerate(body.targets)}
    homes = {op: cond.merges[0] for cond in conds for op in cond.nodes}
    fed = set(body.inputs)

    def predecessors(op: Operation) -> list[Operation]:
        if op not in cond_of:
            return [other for other in op.predecessors() if fed.isdisjoint(other.outputs)]
        first = cond_of[op].merges[0]
        return [x.op for x in cond_of[op].sources() if x not in fed] if op is first else [first]

    def targets_of(cond: _Cond) -> list[Operation]:
        return sorted((op for op in cond.nodes if op in pinned), key=pinned.__getitem__)

    roots = [*(homes.get(op, op) for op in body.targets), *(y.op for y in body.outputs)]
    order = topological_order([op for op in roots if fed.isdisjoint(op.outputs)], predecessors)
    order = [op for op in order if op not in cond_of or op is cond_of[op].merges[0]]
    runs = [x for op in order for x in (targets_of(cond_of[op]) if op in cond_of else [op])]
    if list(filter(is_ordered, runs)) != list(filter(is_ordered, pinned)):
        return body

    copier = Rewriter()
    values = {x: copier.graph.insert_placeholder(x.spec, x.op.name) for x in body.inputs}
    copies: dict[Operation, Operation] = {}
    for op in order:
        copier.graph.device = op.device
        if op in cond_of:
            cond = cond_of[op]
            attrs = _if_attrs(cond, guards, targets_of(cond), make_linear)
            inputs = [values[x] for x in (cond.predicate, *cond.arguments())]
            new = copier.graph.insert(registry.signature_of("If"), attrs, op.name, inputs)
            values.update(
                zip((merge.outputs[0] for merge in cond.merges), copier.adopt(new).outputs)
            )
        else:
            controls = [copies[other] for other in op.control_inputs]
            copies[op] = copier.copy(op, [values[x] for x in op.inputs], controls)
            values.update(zip(op.outputs, copies[op].outputs))
            if op in pinned and op not in homes and not has_effect(op):
                copier.effects.append(copies[op])
    inputs, outputs = ([values[x] for x in ends] for ends in (body.inputs, body.outputs))
    return Body(copier.graph, inputs, outputs, copier.effects)


def _order_test(body: Body) -> Callable[[Operation], bool]:
    """Tells the nodes that must keep their turn. Reads need not, if nothing can write."""

    def effects_in(op: Operation) -> list[Operation]:
        return [x for x in with_nested([op]) if has_effect(x) and not x.signature.function_attrs]

    effects = {op: effects_in(op) for op in body.targets}
    others = (x for found in effects.values() for x in found if x.type not in _READS)
    free = _READS if all(x.type.startswith("TensorArray") for x in others) else ()
    return lambda op: any(x.type not in free for x in effects.get(op, ()))


def _find_conds(
    nodes: Sequence[Operation], guards: Guards, body: Body, known: Container[Operation]
) -> list[_Cond]:
    read = {*body.outputs, *(x for op in nodes for x in op.inputs)}
    awaited = {other for op in nodes for other in op.control_inputs}
    depths: dict[Operation, int] = {}
    groups: dict[tuple[Output, int], list[Operation]] = defaultdict(list)
    for op in nodes:
        depths[op] = max((depths.get(other, 0) for other in op.predecessors()), default=0)
        if op.type == "Merge" and op.outputs[1] not in read and op not in awaited:
            predicate = _deciding(op, guards)
            if predicate is not None and predicate.op not in known:
                # Merges of one depth do not depend on each other, so they can be one node.
                depths[op] += 1
                groups[predicate, depths[op]].append(op)
    found = (_cond_of(predicate, merges, guards) for (predicate, _), merges in groups.items())
    return [cond for cond in found if cond is not None]


def _deciding(merge: Operation, guards: Guards) -> Output | None:
    """The predicate that alone tells which of its two inputs is live."""
    conditions = [condition for x in merge.inputs for condition in guards.of_output(x)]
    if len(merge.inputs) != 2 or len(conditions) != 2 or guards.of_node(merge):
        return None
    (predicate, side), (same, other_side) = conditions
    is_each = all(map(guards.of_output, merge.inputs)) and side != other_side
    return predicate if is_each and predicate is same and isinstance(predicate, Output) else None


def _cond_of(predicate: Output, merges: list[Operation], guards: Guards) -> _Cond | None:
    def guarded_before(op: Operation) -> list[Operation]:
        return [*(x.op for x in op.inputs if guards.of_output(x)), *op.control_inputs]

    def is_in_place(op: Operation) -> bool:
        if not guards.of_node(op):
            return op.type == "Switch" and predicate_of(op) is predicate
        return sum(x is predicate for x, _ in guards.of_node(op)) == 1

    nodes = topological_order([x.op for merge in merges for x in merge.inputs], guarded_before)
    if not all(map(is_in_place, nodes)) or any(x.is_ref for op in nodes for x in op.inputs):
        return None
    return _Cond(predicate, merges, nodes, [op for op in nodes if not guards.of_node(op)])


def _if_attrs(
    cond: _Cond, guards: Guards, targets: Sequence[Operation], make_linear: Callable[[Body], Body]
) -> dict[str, object]:
    graph, sources = cond.predicate.graph, cond.sources()
    results = [merge.outputs[0] for merge in cond.merges]

    def branch(side: int) -> FunctionRef:
        taken = cond.predicate, side
        outputs = [x for op in cond.merges for x in op.inputs if taken in guards.of_output(x)]
        fed = [*sources, *(y for op in cond.switches for y in op.outputs)]
        body = Body(graph, fed, outputs, [op for op in targets if taken in guards.of_node(op)])
        return FunctionRef(cond.merges[0].name, function=Function("side", make_linear(body)))

    attrs: dict[str, object] = {
        "Tcond": cond.predicate.dtype,
        "Tin": tuple(x.dtype for x in cond.arguments()),
        "Tout": tuple(y.dtype for y in results),
        "else_branch": branch(0),
        "then_branch": branch(1),
    }
    complete_attrs(registry.signature_of("If"), attrs)
    return attrs | {UNSTRUCTURED: Body(graph, sources, results, targets)}
