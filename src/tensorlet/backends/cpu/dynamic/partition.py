"""Decides which nodes run in dynamic regions, and orders them into as few as will do."""

from collections.abc import Callable, Container, Sequence

# It registers the rules.
from tensorlet.backends.cpu.dynamic import region  # noqa: F401
from tensorlet.backends.cpu.dynamic.translation import can_translate
from tensorlet.core.traits import Trait
from tensorlet.executable.frames import can_read_objects
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation
from tensorlet.passes.rewriter import guards_of, has_effect
from tensorlet.passes.staging import Stage

_LIGHT = 1 << 12
"""With no more elements, a node gains less from being fused than a cut in the region costs."""
_WORTHWHILE_NODES = 3


def dynamic_stages(
    body: Body, nodes: Sequence[Operation], fusable: Container[Operation]
) -> list[Stage]:
    """Here a compiled stage is a dynamic one. `fusable` nodes suit a region of fixed shapes."""
    if not can_read_objects():
        return [Stage(False, [*nodes])]
    taken = _chosen(body, nodes, fusable)
    pinned = set(body.targets)

    def is_ordered(op: Operation) -> bool:
        return op in pinned or has_effect(op)

    stages = _alternate(nodes, taken, is_ordered)
    minor = [stage for stage in stages if stage.is_compiled and not _is_worthwhile(stage.nodes)]
    if not minor:
        return stages
    return _alternate(nodes, taken.difference(*(stage.nodes for stage in minor)), is_ordered)


def _chosen(
    body: Body, nodes: Sequence[Operation], fusable: Container[Operation]
) -> set[Operation]:
    """Those that cannot be fused, and the light ones that lead to them but follow no fused node."""
    guards = guards_of(body)
    possible: set[Operation] = set()
    fused: set[Operation] = set()
    for op in nodes:
        is_free = op not in fusable or (_is_light(op) and fused.isdisjoint(op.predecessors()))
        if is_free and not guards.touches(op) and can_translate(op):
            possible.add(op)
        elif op in fusable:
            fused.add(op)
    chosen: set[Operation] = set()
    feeding: set[Operation] = set()
    for op in reversed(nodes):
        if op in possible and (op not in fusable or op in feeding):
            chosen.add(op)
            feeding.update(op.predecessors())
    return chosen


def _is_light(op: Operation) -> bool:
    return all((x.spec.size or 0) <= _LIGHT for x in (*op.outputs, *op.inputs[:1]))


def _is_worthwhile(nodes: Sequence[Operation]) -> bool:
    gains = Trait.IRREGULAR | Trait.SPECTRAL
    return len(nodes) >= _WORTHWHILE_NODES or any(op.has(gains) for op in nodes)


def _alternate(
    nodes: Sequence[Operation], taken: set[Operation], is_ordered: Callable[[Operation], bool]
) -> list[Stage]:
    """Even levels are dynamic, since strings come first in most models."""
    stages: list[Stage] = []
    levels: dict[Operation, int] = {}
    last_effect = 0
    for op in nodes:
        level = max((levels.get(other, 0) for other in op.predecessors()), default=0)
        level = max(level, last_effect) if is_ordered(op) else level
        level += level % 2 == (op in taken)
        levels[op] = level
        last_effect = level if is_ordered(op) else last_effect
        while len(stages) <= level:
            stages.append(Stage(len(stages) % 2 == 0))
        stages[level].nodes.append(op)
    return [stage for stage in stages if stage.nodes]
