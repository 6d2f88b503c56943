"""Which nodes lie on a branch of a TensorFlow 1 `Switch`, and so may be dead in a run."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from tensorlet.graph.operation import Operation, Output


SWITCHES = frozenset({"Switch", "RefSwitch"})
MERGES = frozenset({"Merge", "RefMerge"})

Guard: TypeAlias = frozenset[tuple[object, int]]
"""The (predicate, side) pairs that must all hold for something to be live."""

_ALWAYS: Guard = frozenset()


class Guards:
    """The guards of a graph's nodes, which must be added each after its inputs."""

    def __init__(self) -> None:
        self._by_node: dict[Operation, Guard] = {}
        self.is_empty = True

    def add(self, op: "Operation") -> None:
        if self.is_empty and op.type not in SWITCHES and op.type != "_Dead":
            return
        self.is_empty = False
        guards = [self.of_output(source) for source in op.inputs]
        guard: Guard
        if op.type == "_Dead":
            guard = frozenset({(op, 0)})
        elif op.type in MERGES:
            guard = _either(op, guards)
        else:
            guard = _ALWAYS.union(*guards, *map(self.of_node, op.control_inputs))
        if guard:
            self._by_node[op] = guard

    def of_node(self, op: "Operation") -> Guard:
        return self._by_node.get(op, _ALWAYS)

    def of_output(self, output: "Output") -> Guard:
        guard = self._by_node.get(output.op, _ALWAYS)
        if output.op.type in SWITCHES:
            return guard | {(predicate_of(output.op), output.index)}
        return guard

    def touches(self, op: "Operation") -> bool:
        """Whether a dead value can enter or leave this node."""
        if self.is_empty:
            return False
        return op in self._by_node or op.type in SWITCHES or op.type in MERGES


def predicate_of(switch: "Operation") -> "Output":
    """The Switch nodes of one `cond` take it both directly and through an Identity."""
    predicate = switch.inputs[1]
    while predicate.op.type == "Identity":
        predicate = predicate.op.inputs[0]
    return predicate


def _either(merge: "Operation", guards: list[Guard]) -> Guard:
    """When at least one of a Merge's inputs is live."""
    common = frozenset.intersection(*guards)
    rests = {guard - common for guard in guards}
    sides = {condition for rest in rests if len(rest) == 1 for condition in rest}
    if _ALWAYS in rests or any((predicate, 1 - side) in sides for predicate, side in sides):
        return common
    return common | {(merge, 0)}
