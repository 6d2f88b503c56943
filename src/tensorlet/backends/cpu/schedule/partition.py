"""Decides which nodes are compiled, and orders them into as few regions as will do."""

import math
from collections.abc import Container, Sequence
from functools import reduce

from tensorlet.backends.cpu import primitives
from tensorlet.core.lengths import example_of, larger
from tensorlet.core.traits import BULK_ELEMENTS
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation
from tensorlet.passes.staging import VIEWS, Stage, into_stages
from tensorlet.passes.static import shape_of

_WORTHWHILE_MULTIPLICATIONS = 2048
_WORTHWHILE_ELEMENTS = 1 << 16
_NOTICEABLE_ELEMENTS = 1 << 12
_WORTHWHILE_NODES = 5
"""Each node on NumPy costs microseconds, however small it is."""


def partition(
    body: Body,
    nodes: Sequence[Operation],
    precomputed: Container[Operation],
    *,
    compiles_all: bool,
    is_reused: bool,
) -> tuple[list[Stage], dict[Operation, str]]:
    """Stages that alternate between the two engines, and why each node is left to NumPy."""
    return into_stages(
        body,
        nodes,
        lambda op: primitives.unsupported_reason(op, precomputed),
        lambda stage: _is_worth_compiling(
            stage, compiles_all or (is_reused and _saves_time(stage))
        ),
    )


def _is_work(op: Operation) -> bool:
    """A view is none, but NumPy is slow to read a large one whose last axis has moved."""
    if op.type != "Transpose" or op.outputs[0].dtype.size != 4:
        return op.type not in VIEWS
    shape = shape_of(op.inputs[0])
    is_large = math.prod(map(example_of, shape)) >= BULK_ELEMENTS
    return is_large and primitives.value_of(op.inputs[1])[-1] % len(shape) != len(shape) - 1


def _saves_time(nodes: Sequence[Operation]) -> bool:
    """Whether one native call is quicker than NumPy, if the time to compile does not count."""
    working = list(filter(_is_work, nodes))
    sizes = (x.spec.size or 0 for op in working for x in (op.inputs[0], op.outputs[0]))
    is_quantized = any(op.type.startswith("_Lite") for op in working)
    return len(working) > 2 or is_quantized or reduce(larger, sizes, 0) >= _NOTICEABLE_ELEMENTS


def _is_worth_compiling(nodes: Sequence[Operation], compiles_all: bool) -> bool:
    working = list(filter(_is_work, nodes))
    if compiles_all or not working:
        return bool(working)
    elements = sum(op.outputs[0].spec.size or 0 for op in working)
    is_long_chain = len(working) >= _WORTHWHILE_NODES or (
        len(working) >= 3 and elements >= _WORTHWHILE_ELEMENTS
    )
    return is_long_chain or sum(map(_multiplications, working)) >= _WORTHWHILE_MULTIPLICATIONS


def _multiplications(op: Operation) -> int:
    """Roughly, the multiplications of a convolution, a matmul, a pool or a body."""
    if (
        op.type in ("Sum", "Mean", "Prod", "Max", "Min", "All", "Any")
        or op.type in primitives.ELEMENTWISE
    ):
        return 0
    if op.type in ("_Scan", "_Loop", "_Branch"):
        return _WORTHWHILE_MULTIPLICATIONS
    if "BackpropFilter" in op.type or op.type == "MaxPoolGrad":
        return _WORTHWHILE_MULTIPLICATIONS
    if op.type not in primitives.ANCHORS:
        return 0
    result = shape_of(op.outputs[0])
    weights = op.inputs[1].spec.size if len(op.inputs) > 1 else None
    return math.prod(result[:-1]) * (weights or result[-1])
