"""Memory in which weights lie side by side, so that small ones too can have huge pages."""

from tensorlet.core.spec import Array
from tensorlet.executable.pages import HUGE_PAGE, Pages

_SLAB_BYTES = 8 * HUGE_PAGE


class Slabs:
    """A slab lives as long as any array in it, so use one of these for arrays that go together."""

    def __init__(self) -> None:
        self._slab: Pages | None = None
        self._offered_bytes = 0

    def copy(self, array: Array) -> Array | None:
        """None if a copy in a slab would not pay."""
        size = array.nbytes
        if not size or array.dtype.hasobject or not array.flags.c_contiguous:
            return None
        self._offered_bytes += size
        if self._offered_bytes < HUGE_PAGE // 2:
            return None  # A small model is not worth a huge page.
        if self._slab is None or size > self._slab.room:
            self._slab = Pages.of(max(size, _SLAB_BYTES))
        if self._slab is None:
            return None
        copy = self._slab.take(size).view(array.dtype).reshape(array.shape)
        copy[...] = array
        return copy
