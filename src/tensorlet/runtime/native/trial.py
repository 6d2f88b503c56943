"""Decides whether threads share a region's brief steps, by timing its runs both ways.

Handing a step over takes a fraction of a microsecond between cores with a common cache, and
several times as long between others. The system moves threads from one to the other at will.
Results do not depend on the choice.
"""

from collections import deque

_RUNS_BETWEEN_TRIES = 32
_RUNS_REMEMBERED = 3
"""The quickest of these counts, so a run that was interrupted changes nothing."""


class Trial:
    def __init__(self) -> None:
        self._seconds = {way: deque[float](maxlen=_RUNS_REMEMBERED) for way in (True, False)}
        self._runs = 0

    def shares(self) -> bool:
        """The way for the next run: the quicker one, and now and then the other."""
        shared, alone = (min(times, default=0) for times in self._seconds.values())
        is_try = (self._runs + 1) % _RUNS_BETWEEN_TRIES == 0
        return (shared <= alone) != is_try

    def record(self, shared: bool, seconds: float) -> None:
        self._seconds[shared].append(seconds)
        self._runs += 1
