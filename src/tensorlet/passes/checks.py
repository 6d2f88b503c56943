"""Keeps the checks of nodes whose results a plan turns out not to need.

Once shapes are known, a result may only have been measured, or be empty. Its node must still run if
it could refuse its data, as a gather does an index out of range.
"""

from collections.abc import Callable, Iterable

from tensorlet.core.shapes import is_static
from tensorlet.graph.body import topological_order
from tensorlet.graph.operation import Operation
from tensorlet.passes.rewriter import has_effect


def may_fail(op: Operation) -> bool:
    """Whether it reads lengths, indices or text that its shape rule has not seen."""
    if any(x.dtype.kind == "handle" for x in (*op.inputs, *op.outputs)):
        return False
    return any(
        x.spec.value is None
        and not (is_static(x.spec.shape) and (x.dtype.is_floating or x.dtype.is_bool))
        for x in op.inputs
    )


def lost_checks(
    bypassed: Iterable[Operation],
    needed: Iterable[Operation],
    first_node: int,
    can_fail: Callable[[Operation], bool],
) -> list[Operation]:
    """The nodes from `first_node` on that can fail, and that only the `bypassed` ones need."""

    def predecessors(op: Operation) -> list[Operation]:
        return [other for other in op.predecessors() if other.index >= first_node]

    kept = set(topological_order(needed, predecessors))
    orphans = topological_order(
        (op for op in bypassed if op not in kept),
        lambda op: [other for other in predecessors(op) if other not in kept],
    )
    # Measuring a placeholder does not make a run need its value.
    unfed: set[Operation] = set()
    for op in orphans:
        if op.type.startswith("Placeholder") or not unfed.isdisjoint(op.predecessors()):
            unfed.add(op)
    return [op for op in orphans if op not in unfed and not has_effect(op) and can_fail(op)]
