"""Decides which nodes are compiled, and orders them into as few regions as will do."""

import math
from collections.abc import Container, Sequence

from tensorlet.compiler import primitives
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation
from tensorlet.passes.staging import VIEWS, Stage, into_stages
from tensorlet.passes.static import shape_of

_WORTHWHILE_PRODUCTS = 2048
_WORTHWHILE_ELEMENTS = 1 << 16
_WORTHWHILE_NODES = 5
"""Each node on NumPy costs microseconds, however small it is."""


def partition(
    body: Body, nodes: Sequence[Operation], derived: Container[Operation], *, compiles_all: bool
) -> tuple[list[Stage], dict[Operation, str]]:
    """Stages that alternate between the two engines, and why each node is left to NumPy."""
    return into_stages(
        body,
        nodes,
        lambda op: primitives.objection(op, derived),
        lambda stage: _is_worth_compiling(stage, compiles_all),
    )


def _is_worth_compiling(nodes: Sequence[Operation], compiles_all: bool) -> bool:
    working = [op for op in nodes if op.type not in VIEWS]
    if compiles_all or not working:
        return bool(working)
    elements = sum(op.outputs[0].spec.size or 0 for op in working)
    is_long_chain = len(working) >= (3 if elements >= _WORTHWHILE_ELEMENTS else _WORTHWHILE_NODES)
    return is_long_chain or sum(map(_products, working)) >= _WORTHWHILE_PRODUCTS


def _products(op: Operation) -> int:
    """Roughly, the multiplications of a convolution, a matrix product, a pool or a body."""
    if op.type in ("Sum", "Mean", "Max", "Min", "All", "Any") or op.type in primitives.ELEMENTWISE:
        return 0
    if op.type in ("_Scan", "_Loop", "_Branch"):
        return _WORTHWHILE_PRODUCTS
    if op.type not in primitives.ANCHORS:
        return 0
    result = shape_of(op.outputs[0])
    weights = op.inputs[1].spec.size if len(op.inputs) > 1 else None
    return math.prod(result[:-1]) * (weights or result[-1])
