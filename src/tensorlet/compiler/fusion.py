"""Gathers a region's nodes into the groups that one kernel computes."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import field

from tensorlet.compiler.primitives import ANCHORS, ELEMENTWISE
from tensorlet.core.dataclasses import dataclass
from tensorlet.graph.operation import Operation, Output

MAX_MEMBERS = 24
MAX_OPERANDS = 10


@dataclass(eq=False)
class Fused:
    """Elementwise nodes of one shape, of which only the last is seen from outside.

    It may begin with an `anchor`, such as a convolution, whose result never leaves the registers.
    """

    root: Output
    members: list[Operation] = field(default_factory=list)
    """In order. An anchor is not among them."""
    anchor: Operation | None = None
    anchored: Output | None = None
    """The anchor's result as the members know it, which may be reshaped."""

    def operands(self) -> list[Output]:
        inside = set(self.members)
        sources = (x for op in self.members for x in op.inputs if x.op not in inside)
        return list(dict.fromkeys(sources))


def fuse(nodes: Sequence[Operation], outputs: Collection[Output]) -> list[Fused | Operation]:
    """The groups and the remaining nodes, in an order in which they can run."""
    users: dict[Output, list[Operation]] = defaultdict(list)
    for op in nodes:
        for source in op.inputs:
            users[source].append(op)
    owners: dict[Operation, Fused] = {}

    def sole_group(op: Operation) -> Fused | None:
        """The group, if it is one, that holds all the users of this node's result."""
        groups = {owners.get(user) for user in users[op.outputs[0]]}
        return groups.pop() if len(groups) == 1 and op.outputs[0] not in outputs else None

    for op in reversed(nodes):
        if op.type in ELEMENTWISE:
            group = sole_group(op)
            if group is None or not _has_room(group, op):
                group = Fused(op.outputs[0])
            group.members.insert(0, op)
            owners[op] = group

    for op in reversed(nodes):
        if op.type not in ANCHORS:
            continue
        chain = [op]
        while (result := chain[-1].outputs[0]) not in outputs:
            if [user.type for user in users[result]] != ["Reshape"]:
                break
            chain += users[result]
        group = sole_group(chain[-1])
        if group is None or group.anchor is not None or not _can_anchor(group, result):
            group, chain, result = Fused(op.outputs[0]), [op], op.outputs[0]
        group.anchor, group.anchored = op, result
        owners.update(dict.fromkeys(chain, group))

    return [owners.get(op, op) for op in nodes if op not in owners or owners[op].root.op is op]


def _has_room(group: Fused, op: Operation) -> bool:
    return (
        op.outputs[0].spec.shape == group.root.spec.shape
        and len(group.members) < MAX_MEMBERS
        and sum(x.spec.size != 1 or x.op.type != "Const" for x in group.operands()) < MAX_OPERANDS
    )


def _can_anchor(group: Fused, result: Output) -> bool:
    return result.spec.shape == group.root.spec.shape and result in group.operands()
