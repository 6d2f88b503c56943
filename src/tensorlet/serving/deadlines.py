"""Cancels tasks at their deadlines, with one timer for all.

`asyncio.timeout` sets and clears a timer for each request, which takes longer than a small model.
"""

import asyncio
import math
import time
from typing import Any

Task = asyncio.Task[Any]


class Deadlines:
    def __init__(self) -> None:
        self._pending: dict[Task, float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._due = math.inf

    def add(self, task: Task, deadline: float) -> None:
        """`deadline` is on the clock of `time.monotonic`."""
        self._pending[task] = deadline
        if deadline < self._due:
            self._wake_at(deadline)

    def remove(self, task: Task) -> bool:
        """Whether the deadline, and nothing else, has cancelled the task."""
        return self._pending.pop(task, None) is None and not task.uncancel()

    def _wake_at(self, due: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._due = due
        self._timer = asyncio.get_running_loop().call_later(due - time.monotonic(), self._expire)

    def _expire(self) -> None:
        now, self._due = time.monotonic(), math.inf
        for task in [task for task, deadline in self._pending.items() if deadline <= now]:
            del self._pending[task]
            task.cancel()
        if self._pending:
            self._wake_at(min(self._pending.values()))
