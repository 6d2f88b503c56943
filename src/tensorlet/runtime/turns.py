"""Keeps the runs that change variables apart from each other, and from those that read them.

Writers take turns. A reader waits for nobody. If one of its variables turns out to have been
written meanwhile, it may have seen only some of that run's assignments, so it runs again in a
turn of its own.
"""

from collections.abc import Callable

from tensorlet.core.resources import Cell, Lock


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
