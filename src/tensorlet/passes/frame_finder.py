"""Finds the frames of TensorFlow 1: the nodes between an Enter and an Exit."""

from dataclasses import field

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import Error, InvalidArgumentError
from tensorlet.graph.body import (
    ENTERS,
    EXITS,
    NEXT_ITERATIONS,
    Body,
    forward_predecessors,
    topological_order,
)
from tensorlet.graph.guards import MERGES, SWITCHES
from tensorlet.graph.operation import Operation, Output

_DEEPEST_FRAME = 50


@dataclass(eq=False)
class Frame:
    name: str
    parent: "Frame | None" = None
    depth: int = 0
    enters: list[Operation] = field(default_factory=list)
    exits: list[Operation] = field(default_factory=list)
    variables: dict[Operation, tuple[Operation, Operation]] = field(default_factory=dict)
    """The Enter and the NextIteration of each Merge that heads a loop variable."""
    conditions: list[Operation] = field(default_factory=list)
    children: dict[str, "Frame"] = field(default_factory=dict)

    def is_loop_switch(self, op: Operation) -> bool:
        """Whether `op` sends a value either round the loop or out of it."""
        if op.type not in SWITCHES or not self.variables:
            return False
        source = op.inputs[1].op
        while source.type == "Identity":
            source = source.inputs[0].op
        return source in self.conditions

    def fault(self, op: Operation, reason: str) -> Error:
        return op.blame(InvalidArgumentError(f"the frame {self.name!r} is ill-formed: {reason}"))

    def __str__(self) -> str:
        return "outside all frames" if self.parent is None else f"in the frame {self.name!r}"


class Frames:
    """Which frame each needed node of a body sends its results to."""

    def __init__(self, body: Body, nodes: list[Operation]) -> None:
        self.root = Frame("")
        self.exited: dict[Operation, Frame] = {}
        """The frame that each Exit leaves."""
        self._fed = set(body.inputs)
        self._results_in: dict[Operation, Frame] = {}
        self._needed = set(nodes)
        for op in topological_order(nodes, self._needed_predecessors):
            self._place(op)
        for op in nodes:
            if op.type in MERGES:
                self._note_variable(op)
        fetched = [output.op for output in body.outputs if output not in self._fed]
        for op in (*fetched, *body.targets):
            frame = self._results_in.get(op, self.root)
            if frame is not self.root:
                reason = f"it is {frame}, so it cannot be fetched; fetch the frame's Exit"
                raise op.blame(InvalidArgumentError(reason))

    def _needed_predecessors(self, op: Operation) -> list[Operation]:
        return [other for other in forward_predecessors(op) if other in self._needed]

    def _frame_of(self, source: Output) -> Frame:
        return self.root if source in self._fed else self._results_in[source.op]

    def _place(self, op: Operation) -> None:
        sources = [x for x in op.inputs if op.type not in MERGES or not _is_back_edge(x)]
        found = {self._frame_of(source): source.op for source in sources}
        found |= {self._results_in.get(other, self.root): other for other in op.control_inputs}
        if len(found) > 1:
            places = " and ".join(f"{other.name!r} is {frame}" for frame, other in found.items())
            raise op.blame(InvalidArgumentError(f"its inputs must share a frame, but {places}"))
        frame = next(iter(found), self.root)
        if any(map(_is_back_edge, sources)):
            raise frame.fault(op, "only a Merge may read a NextIteration")
        if op.type in ENTERS:
            frame = self._entered(frame, op)
        elif frame.parent is None and op.type in EXITS | NEXT_ITERATIONS:
            raise op.blame(InvalidArgumentError("it is outside all frames"))
        elif frame.parent is not None and op.type in EXITS:
            frame.exits.append(op)
            self.exited[op], frame = frame, frame.parent
        elif op.type == "LoopCond":
            frame.conditions.append(op)
        self._results_in[op] = frame

    def _entered(self, parent: Frame, enter: Operation) -> Frame:
        name = enter.attrs["frame_name"].decode(errors="replace")
        frame = parent.children.setdefault(name, Frame(name, parent, parent.depth + 1))
        if frame.depth > _DEEPEST_FRAME:
            raise frame.fault(enter, f"it lies within more than {_DEEPEST_FRAME} others")
        frame.enters.append(enter)
        return frame

    def _note_variable(self, merge: Operation) -> None:
        back_edges = [x for x in merge.inputs if _is_back_edge(x)]
        if not back_edges:
            return
        frame = self._results_in[merge]
        entries = [x.op for x in merge.inputs if x.op.type in ENTERS]
        if len(merge.inputs) != 2 or len(entries) != 1 or entries[0].attrs["is_constant"]:
            raise frame.fault(merge, "a loop variable merges one Enter and one NextIteration")
        if self._frame_of(back_edges[0]) is not frame:
            raise frame.fault(merge, f"{back_edges[0].name!r} belongs to another frame")
        frame.variables[merge] = entries[0], back_edges[0].op


def _is_back_edge(source: Output) -> bool:
    return source.op.type in NEXT_ITERATIONS
