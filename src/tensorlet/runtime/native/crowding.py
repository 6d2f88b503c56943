"""Decides how many of a pool's threads to use, from how long they wait for a core.

A thread that loses its core in the middle of a task holds up all the others, so on a busy machine
fewer threads are faster. Results do not depend on their number.
"""

import time
from collections.abc import Iterable
from pathlib import Path

_SECONDS_BETWEEN_LOOKS = 0.05
_LEAST_EVIDENCE_NANOSECONDS = 50_000_000
_MOST_WAITING = 0.25
"""As a share of the time that the threads run."""
_CALM_LOOKS_BEFORE_GROWING = 4


def scheduled_nanoseconds(thread: int) -> tuple[int, int]:
    """How long a thread has run, and waited for a core. Zeros where the system does not tell."""
    try:
        ran, waited, _ = Path(f"/proc/self/task/{thread}/schedstat").read_bytes().split()
    except (OSError, ValueError):
        return 0, 0
    return int(ran), int(waited)


class Crowding:
    def __init__(self, threads: int) -> None:
        self.usable = self._threads = threads
        self._next_look = 0.0
        self._totals: dict[int, tuple[int, int]] = {}
        self._ran = self._waited = self._calm_looks = 0

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_look

    def look(self, threads: Iterable[int]) -> None:
        """Updates `usable`, given the system's ids of the threads that are in use."""
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        before, self._totals = self._totals, {x: scheduled_nanoseconds(x) for x in threads}
        for thread in before.keys() & self._totals.keys():
            self._ran += self._totals[thread][0] - before[thread][0]
            self._waited += self._totals[thread][1] - before[thread][1]
        if self._ran < _LEAST_EVIDENCE_NANOSECONDS:
            return
        waiting, self._ran, self._waited = self._waited / self._ran, 0, 0
        if waiting > _MOST_WAITING:
            self.usable, self._calm_looks = max(int(self.usable / (1 + waiting)), 1), 0
            return
        self._calm_looks += 1
        if self._calm_looks >= _CALM_LOOKS_BEFORE_GROWING:
            self.usable = min(self.usable + max(self.usable // 4, 1), self._threads)
