"""Finds attention: a matmul whose scores pass through a softmax into a second matmul."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from tensorlet.backends.cpu.schedule.fusion import Fused, fuse
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.lengths import is_below
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import is_transposed, shape_of

_MATMULS = ("MatMul", "BatchMatMulV2")
_LARGEST_DEPTH = 512
_FEWEST_QUERIES = 8
_FEW_KEYS = 64
"""Fewer queries leave most lanes idle, which counts only with more keys than this."""


@dataclass(eq=False)
class FusedAttention:
    scores: Fused
    weighting: Operation
    """The second matmul."""
    nodes: Sequence[Operation]


Unit = Fused | FusedAttention | Operation
"""What is lowered in one go."""


def nodes_of(unit: Unit) -> Sequence[Operation]:
    return [unit] if isinstance(unit, Operation) else unit.nodes


def fuse_attention(units: Sequence[Fused | Operation], outputs: Collection[Output]) -> list[Unit]:
    owners = {op: unit for unit in units for op in nodes_of(unit)}
    uses = Counter([*(x for op in owners for x in op.inputs), *outputs])
    replaced: dict[Unit, Sequence[Unit]] = {}
    for last in units:
        if not isinstance(last, Fused) or last.anchor is None or last.anchor.type not in _MATMULS:
            continue
        between: list[Operation] = []
        x = last.anchor.inputs[0]
        while uses[x] == 1 and x.op in owners and x.op.type in ("Reshape", "Softmax"):
            if owners[x.op] is not x.op:
                break
            between.insert(0, x.op)
            x = x.op.inputs[0]
        first = owners.get(x.op)
        if not isinstance(first, Fused) or first in replaced or uses[x] != 1:
            continue
        if _is_attention(first, between, last.anchor):
            unit = FusedAttention(first, last.anchor, [*first.nodes, *between, last.anchor])
            replaced |= dict.fromkeys([first, *between], ())
            replaced[last] = [unit, *fuse(last.nodes[1:], [last.root])]
    return [new for unit in units for new in replaced.get(unit, [unit])]


def _is_attention(first: Fused, between: Sequence[Operation], weighting: Operation) -> bool:
    matmul = first.anchor
    if matmul is None or matmul.type not in _MATMULS or is_transposed(weighting, 0):
        return False
    if [op.type for op in between].count("Softmax") != 1:
        return False
    if any(op.type.startswith("_Lite") for op in first.members):
        return False
    scores, result = matmul.outputs[0], weighting.outputs[0]
    queries, keys = shape_of(scores)[-2:]
    tensors = (first.root, *(op.outputs[0] for op in between))
    if any(shape_of(x)[-1:] != (keys,) for x in tensors):
        return False
    if any(shape_of(x)[-2:] != (queries, keys) for x in (first.root, weighting.inputs[0])):
        return False
    depth = shape_of(matmul.inputs[0])[-2 if is_transposed(matmul, 0) else -1]
    is_broadcast = math.prod(shape_of(result)[:-1]) != math.prod(shape_of(scores)[:-1])
    if is_broadcast or max(depth, shape_of(result)[-1]) > _LARGEST_DEPTH or queries == 1:
        return False
    return bool(is_below(_FEWEST_QUERIES - 1, queries) + is_below(keys, _FEW_KEYS + 1))
