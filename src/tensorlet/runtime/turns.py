"""Keeps the runs that change variables apart from each other, and from those that read them.

Writers take turns. A reader waits for nobody. If one of its variables turns out to have been
written meanwhile, it may have seen only some of that run's assignments, so it runs again in a
turn of its own.
"""

from collections.abc import Callable, Sequence

from tensorlet.core.resources import Cell, Lock
from tensorlet.graph.operation import Operation
from tensorlet.passes.calls import with_nested
from tensorlet.passes.fold import is_handle


class Turns:
    def __init__(self) -> None:
        self._lock = Lock()
        self.began: int | None = None
        """`Cell.latest_write` at the start of the turn that is going on."""

    def take(self, while_waiting: Callable[[], None]) -> int | None:
        """Returns what `end` needs, since a turn may lie within another of the same thread."""
        self._lock.acquire(while_waiting)
        outer = self.began
        if outer is None:
            self.began = Cell.latest_write
        return outer

    def end(self, outer: int | None) -> None:
        self.began = outer
        self._lock.release()


def can_repeat(nodes: Sequence[Operation]) -> bool:
    """Of nodes that write no variable: whether none prints, writes a file or calls Python."""
    return not any(map(_leaves_the_graph, with_nested(nodes)))


def _leaves_the_graph(op: Operation) -> bool:
    if not op.signature.is_stateful or op.signature.function_attrs or op.function is not None:
        return False
    is_internal = any(map(is_handle, (*op.inputs, *op.outputs))) or "seed" in op.attrs
    return not is_internal and op.type not in ("Assert", "CheckNumerics")
