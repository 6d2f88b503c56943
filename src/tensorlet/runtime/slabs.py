"""Memory in which weights lie side by side, on huge pages while the system has them at hand.

Those spare a first run most of its page faults, and later ones a percent or two. But where the
system must first compact its memory, or get it back from a hypervisor, they take several times
as long as small pages do.
"""

import mmap
import time

import numpy as np

from tensorlet.core.spec import Array

_HUGE_PAGE = 2 << 20
_SLAB_BYTES = 8 * _HUGE_PAGE
_ALIGNMENT = 64
_SLOW_PAGE_SECONDS = 0.001
"""The small pages of as much memory come sooner than this."""


class Slabs:
    """A slab lives as long as any array in it, so use one of these for arrays that go together."""

    def __init__(self) -> None:
        self._slab: _Slab | None = None
        self._offered_bytes = 0

    def copy(self, array: Array) -> Array | None:
        """None if a copy in a slab would not pay."""
        size, slab = array.nbytes, self._slab
        if not size or array.dtype.hasobject or not array.flags.c_contiguous:
            return None
        self._offered_bytes += size
        if self._offered_bytes < _HUGE_PAGE // 2 or not hasattr(mmap, "MADV_HUGEPAGE"):
            return None  # A small model is not worth a huge page.
        try:
            if slab is None or size > slab.room:
                slab = self._slab = _Slab(max(size, _SLAB_BYTES), slab is None or slab.is_huge)
            place = slab.take(size)
        except OSError:  # The system has no huge pages, or no memory.
            return None
        copy = place.view(array.dtype).reshape(array.shape)
        copy[...] = array
        return copy


class _Slab:
    def __init__(self, size: int, is_huge: bool) -> None:
        self._mapping = mmap.mmap(-1, size + _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
        memory = np.frombuffer(self._mapping, np.uint8)
        self._memory = memory[-memory.ctypes.data % _HUGE_PAGE :][:size]
        self._used = 0
        self._ask_for(is_huge)

    @property
    def room(self) -> int:
        return self._memory.size - self._used

    def take(self, size: int) -> Array:
        start = self._used
        for page in range(start + -start % _HUGE_PAGE, start + size, _HUGE_PAGE):
            if self.is_huge and self._seconds_to_touch(page) > _SLOW_PAGE_SECONDS:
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
