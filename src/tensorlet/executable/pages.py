"""Fresh memory, on huge pages while the system has them at hand.

Those spare a first run most of its page faults, and later ones a percent or two. But where the
system must first compact its memory, or get it back from a hypervisor, they take several times
as long as small pages do.
"""

import mmap
import time

import numpy as np

from tensorlet.core.spec import Array

HUGE_PAGE = 2 << 20
_ALIGNMENT = 64
_SLOW_PAGE_SECONDS = 0.001
"""The small pages of as much memory come sooner than this."""
_PAUSE_SECONDS = 0.25
"""After a slow huge page, none is asked for so long."""


class Pages:
    """Zeros, which are taken piece by piece."""

    _paused_until = 0.0

    def __init__(self, size: int) -> None:
        self._mapping = mmap.mmap(-1, size + HUGE_PAGE, flags=mmap.MAP_PRIVATE)
        memory = np.frombuffer(self._mapping, np.uint8)
        self._memory = memory[-memory.ctypes.data % HUGE_PAGE :][:size]
        self._used = 0
        self._ask_for(is_huge=time.monotonic() >= Pages._paused_until)

    @classmethod
    def of(cls, size: int) -> "Pages | None":
        """None if the system has no huge pages, or no memory."""
        try:
            return cls(size) if hasattr(mmap, "MADV_HUGEPAGE") else None
        except (OSError, OverflowError):
            return None

    @property
    def room(self) -> int:
        return self._memory.size - self._used

    def take(self, size: int) -> Array:
        start = self._used
        for page in range(start + -start % HUGE_PAGE, start + size, HUGE_PAGE):
            if self.is_huge and self._seconds_to_touch(page) > _SLOW_PAGE_SECONDS:
                Pages._paused_until = time.monotonic() + _PAUSE_SECONDS
                self._ask_for(is_huge=False)
        self._used += size + -size % _ALIGNMENT
        return self._memory[start : start + size]

    def _ask_for(self, is_huge: bool) -> None:
        self.is_huge = is_huge
        self._mapping.madvise(mmap.MADV_HUGEPAGE if is_huge else mmap.MADV_NOHUGEPAGE)

    def _seconds_to_touch(self, page: int) -> float:
        started = time.perf_counter()
        self._memory[page] = 0
        return time.perf_counter() - started
