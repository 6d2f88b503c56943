"""Decides which nodes are compiled, and orders them into as few regions as will do."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from tensorlet.compiler import primitives
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation
from tensorlet.passes.rewriter import guards_of, has_effect

_VIEWS = frozenset({"Reshape", "Transpose", "Slice", "StridedSlice", "BroadcastTo", "ReverseV2"})
_WORTHWHILE_PRODUCTS = 2048
_WORTHWHILE_ELEMENTS = 1 << 16
_WORTHWHILE_NODES = 5
"""Each node on NumPy costs microseconds, however small it is."""


@dataclass(eq=False)
class Stage:
    is_compiled: bool
    nodes: list[Operation] = field(default_factory=list)


def partition(
    body: Body, nodes: Sequence[Operation], derived: Container[Operation], *, compiles_all: bool
) -> tuple[list[Stage], dict[Operation, str]]:
    """Stages that alternate between the two engines, and why each node is left to NumPy."""
    guards, pinned = guards_of(body), set(body.targets)
    stages: list[Stage] = []
    levels: dict[Operation, int] = {}
    reasons: dict[Operation, str] = {}
    last_effect = 0
    for op in nodes:
        is_ordered = op in pinned or has_effect(op)
        reason = primitives.objection(op, derived)
        if reason is None and (is_ordered or guards.touches(op)):
            reason = "it is on a branch, or must run in its turn"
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
        if stage.is_compiled and not _is_worth_compiling(stage.nodes, compiles_all):
            stage.is_compiled = False
            reasons.update(dict.fromkeys(stage.nodes, "it is too little work to compile"))
    return [stage for stage in stages if stage.nodes], reasons


def compiles_as_loop(nodes: Sequence[Operation], constant: Container[Operation]) -> bool:
    """Whether all these nodes can be compiled, given which never change. Loops do not nest."""
    return all(op.type != "_Scan" and primitives.objection(op, constant) is None for op in nodes)


def _is_worth_compiling(nodes: Sequence[Operation], compiles_all: bool) -> bool:
    working = [op for op in nodes if op.type not in _VIEWS]
    if compiles_all or not working:
        return bool(working)
    elements = sum(op.outputs[0].spec.size or 0 for op in working)
    is_long_chain = len(working) >= (3 if elements >= _WORTHWHILE_ELEMENTS else _WORTHWHILE_NODES)
    return is_long_chain or sum(map(_products, working)) >= _WORTHWHILE_PRODUCTS


def _products(op: Operation) -> int:
    """Roughly, the multiplications of a convolution, a matrix product, a pool or a loop."""
    if op.type in ("Sum", "Mean", "Max", "Min") or op.type in primitives.ELEMENTWISE:
        return 0
    if op.type == "_Scan":
        return _WORTHWHILE_PRODUCTS
    if op.type not in primitives.ANCHORS:
        return 0
    result = primitives.shape_of(op.outputs[0])
    weights = op.inputs[1].spec.size if len(op.inputs) > 1 else None
    return math.prod(result[:-1]) * (weights or result[-1])
