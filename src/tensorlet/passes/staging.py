"""Orders nodes into as few stages as will do, each for a back end or for the reference kernels."""

from collections.abc import Callable, Sequence
from dataclasses import field

from tensorlet.core.dataclasses import dataclass
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation
from tensorlet.passes.rewriter import guards_of, has_effect

VIEWS = frozenset({"Reshape", "Transpose", "Slice", "StridedSlice", "BroadcastTo", "ReverseV2"})
"""The primitives that cost NumPy no work."""


@dataclass(eq=False)
class Stage:
    is_compiled: bool
    nodes: list[Operation] = field(default_factory=list)


def into_stages(
    body: Body,
    nodes: Sequence[Operation],
    unsupported_reason: Callable[[Operation], str | None],
    is_worth_compiling: Callable[[Sequence[Operation]], bool],
) -> tuple[list[Stage], dict[Operation, str]]:
    """Stages that alternate between the two engines, and why each node is left to NumPy.

    A back end must run each node of its stage, even if nothing reads its results.
    """
    guards, pinned = guards_of(body), set(body.targets)
    stages: list[Stage] = []
    levels: dict[Operation, int] = {}
    reasons: dict[Operation, str] = {}
    last_effect = 0
    for op in nodes:
        is_ordered = op in pinned or has_effect(op)
        reason = unsupported_reason(op)
        if reason is None and guards.touches(op):
            reason = "it is on a branch"
        # Even levels run on NumPy and odd ones are compiled; each node goes as early as it can.
        level = max((levels.get(other, 0) for other in op.predecessors()), default=0)
        level = max(level, last_effect) if is_ordered else level
        level += level % 2 != (reason is None)
        levels[op] = level
        last_effect = level if is_ordered else last_effect
        while len(stages) <= level:
            stages.append(Stage(len(stages) % 2 == 1))
        stages[level].nodes.append(op)
        if reason is not None:
            reasons[op] = reason

    for stage in stages:
        if stage.is_compiled and not is_worth_compiling(stage.nodes):
            stage.is_compiled = False
            reasons.update(dict.fromkeys(stage.nodes, "it is too little work to compile"))
    return [stage for stage in stages if stage.nodes], reasons
