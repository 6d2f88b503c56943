"""Gathers a region's nodes into the groups that one kernel computes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import field
from typing import Any

from tensorlet.backends.cpu.primitives import ANCHORS, ELEMENTWISE, is_float
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.lengths import example_of
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of

MAX_MEMBERS = 24
MAX_MEMBERS_OF_ONE_OP = 600
"""What one op is decomposed into may be longer, as a special function's series is."""
MAX_OPERANDS = 10
_MANY_TERMS = 1 << 15
ROW_REDUCTIONS = {"Sum": "sum", "Mean": "sum", "Max": "max", "Min": "min"}


@dataclass(eq=False)
class Fused:
    """Elementwise nodes of one size, of which only the last is seen from outside.

    It may begin with an `anchor`, such as a convolution, whose result never leaves the registers.
    Or it may reduce its rows, and then also holds nodes with one number for each row.
    """

    root: Output
    members: list[Operation] = field(default_factory=list)
    """In order. An anchor is not among them."""
    anchor: Operation | None = None
    anchored: Output | None = None
    """The anchor's result as the members know it, which may be reshaped."""
    terms: "Fused | None" = None
    """The elementwise nodes whose result an anchor reduces, which is then never stored."""

    @property
    def reduces_rows(self) -> bool:
        return any(op.type in ROW_REDUCTIONS for op in self.members)

    @property
    def nodes(self) -> list[Operation]:
        """All of them, in order."""
        chain = [] if self.anchored is None else [self.anchored.op]
        while chain and chain[0] is not self.anchor:
            chain.insert(0, chain[0].inputs[0].op)
        return (self.terms.nodes if self.terms else []) + chain + self.members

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
    inside = set(nodes)
    owners: dict[Operation, Fused] = {}

    def sole_group(op: Operation) -> Fused | None:
        """The group, if it is one, that holds all the users of this node's result."""
        groups = {owners.get(user) for user in users[op.outputs[0]]}
        return groups.pop() if len(groups) == 1 and op.outputs[0] not in outputs else None

    from_rows = _row_statistics_and_their_readers(nodes)
    # The shape of the whole result, as each member's inputs see it.
    frames: dict[Operation, tuple[int, ...]] = {}

    def frame_in(group: Fused, op: Operation) -> tuple[int, ...] | None:
        """None if the node cannot join."""
        result = op.outputs[0]
        shape, *others = (frames[user] for user in users[result])
        if any(other != shape for other in others) or not _has_room(group, op):
            return None
        if op.type in ROW_REDUCTIONS:
            return shape if shape_of(op.inputs[0]) == shape else None
        if op in from_rows:
            return shape if shape_of(result) in (shape, _one_per_row(shape)) else None
        # What a norm begins with is better made once, by the kernel before it.
        if shape_of(result) != shape or (len(users[result]) > 1 and group.reduces_rows):
            return None
        return shape_of(op.inputs[0]) if op.type == "Reshape" else shape

    def only_regroups_rows(op: Operation) -> bool:
        if op.type != "Reshape" or (x := op.inputs[0]).op.type not in ELEMENTWISE:
            return False
        is_private = x.op in inside and len(users[x]) == 1 and x not in outputs
        return is_private and shape_of(x)[-1:] == shape_of(op.outputs[0])[-1:] > (1,)

    for op in reversed(nodes):
        if op.type in ELEMENTWISE or op in from_rows or only_regroups_rows(op):
            group = sole_group(op)
            frame = None if group is None else frame_in(group, op)
            if group is None or frame is None:
                if op.type not in ELEMENTWISE:
                    continue
                group, frame = Fused(op.outputs[0]), shape_of(op.outputs[0])
            group.members.insert(0, op)
            owners[op], frames[op] = group, frame

    for op in reversed(nodes):
        if op.type not in ANCHORS or op in owners:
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


def fuse_terms(units: Sequence[Any], outputs: Collection[Output]) -> list[Any]:
    """Has each large reduction take in the group that only it reads. That changes no bits."""
    groups = {x.root: x for x in units if isinstance(x, Fused)}
    reductions = [x for x in groups.values() if x.anchor and x.anchor.type in ROW_REDUCTIONS]
    if not reductions:
        return list(units)
    nodes = (op for x in units for op in ([x] if isinstance(x, Operation) else x.nodes))
    uses = Counter([*(x for op in nodes for x in op.inputs), *outputs])
    for group in reductions:
        x = group.nodes[0].inputs[0]
        terms = groups.get(x)
        if terms is None or terms.anchor or terms.reduces_rows or uses[x] > 1:
            continue
        if x.dtype.is_floating and example_of(x.spec.size) >= _MANY_TERMS:
            group.terms = terms
    taken = {group.terms for group in reductions}
    return [x for x in units if x not in taken]


def row_length(x: Output) -> int:
    """A row runs along the last axis that is longer than 1."""
    return next((length for length in reversed(shape_of(x)) if length > 1), 1)


def _one_per_row(shape: tuple[int, ...]) -> tuple[int, ...]:
    axis = max((axis for axis, length in enumerate(shape) if length > 1), default=0)
    return shape[:axis] + (1,) * (len(shape) - axis)


def _reduces_rows(op: Operation) -> bool:
    if op.type not in ROW_REDUCTIONS or not is_float(op) or row_length(op.inputs[0]) == 1:
        return False
    return shape_of(op.outputs[0]) == _one_per_row(shape_of(op.inputs[0]))


def _row_statistics_and_their_readers(nodes: Sequence[Operation]) -> set[Operation]:
    found: set[Operation] = set()
    statistics: set[Output] = set()
    for op in nodes:
        read = [x for x in op.inputs if x in statistics] if op.type in ELEMENTWISE else []
        if read or _reduces_rows(op):
            found.add(op)
            if all(x.spec.size == op.outputs[0].spec.size for x in read):
                statistics.add(op.outputs[0])
    return found


def _has_room(group: Fused, op: Operation) -> bool:
    # The parts of an op bear its name, with a number.
    stems = {x.name.rstrip("_0123456789") for x in (op, group.root.op)}
    is_of_one_op = len(stems) == 1 and not group.reduces_rows
    return (
        len(group.members) < (MAX_MEMBERS_OF_ONE_OP if is_of_one_op else MAX_MEMBERS)
        and sum(x.spec.size != 1 or x.op.type != "Const" for x in group.operands()) < MAX_OPERANDS
    )


def _can_anchor(group: Fused, result: Output) -> bool:
    is_whole = result.spec.size == group.root.spec.size
    is_short = len(group.members) <= MAX_MEMBERS
    return is_whole and is_short and result in group.operands() and not group.reduces_rows
