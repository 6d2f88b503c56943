"""The working memory that a runtime lends to its regions, a call at a time."""

import math
import threading
import time
from typing import NamedTuple

from tensorlet.core import dtypes
from tensorlet.core.spec import Array
from tensorlet.executable.layouts import aligned_zeros

KEPT_BYTES = 64 << 20
"""A larger arena is kept only while such calls follow each other, which spares them page faults."""
IDLE_SECONDS = 1.0


class Arena(NamedTuple):
    memory: Array
    address: int


class Arenas:
    """There are as many as there have been calls at the same time."""

    def __init__(self) -> None:
        self._small: list[Arena] = []
        self._large: list[Arena] = []
        self._last_large_use = -math.inf
        self._follows_large_use = False
        self._release: threading.Timer | None = None

    def borrow(self, nbytes: int) -> Arena:
        idle = self._small
        if nbytes > KEPT_BYTES:
            idle = self._large
            self._follows_large_use = time.monotonic() - self._last_large_use < IDLE_SECONDS
        try:
            arena = idle.pop()
            if arena.memory.nbytes >= nbytes:
                return arena
            del arena
        except IndexError:
            pass
        memory = aligned_zeros((nbytes,), dtypes.uint8)
        return Arena(memory, memory.ctypes.data)

    def give_back(self, arena: Arena) -> None:
        if arena.memory.nbytes <= KEPT_BYTES:
            self._small.append(arena)
            return
        self._last_large_use = time.monotonic()
        if self._follows_large_use:
            if self._release is not None:
                self._release.cancel()
            release = self._release = threading.Timer(IDLE_SECONDS, self._large.clear)
            release.daemon = True
            self._large.append(arena)
            release.start()
