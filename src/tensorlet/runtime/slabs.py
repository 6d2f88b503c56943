"""Memory in which packed weights lie side by side, on huge pages where the system has them.

NumPy asks for those only for arrays of 4 MB or more. Most layers are smaller, and a page fault for
each 4 KB of theirs costs more than packing them does.
"""

import numpy as np

from tensorlet.core.spec import Array

_HUGE_PAGE = 2 << 20
_SLAB_BYTES = 8 * _HUGE_PAGE
_LARGEST_ITEM = 2 * _HUGE_PAGE
_ALIGNMENT = 64


class Slabs:
    """A slab lives as long as any array in it, so use one of these for arrays that go together."""

    def __init__(self) -> None:
        self._free = np.empty(0, np.uint8)
        self._offered_bytes = 0

    def adopt(self, array: Array) -> Array:
        """A copy in a slab; the array itself if that would not pay."""
        size = array.nbytes
        if not 0 < size < _LARGEST_ITEM or array.dtype.hasobject or not array.flags.c_contiguous:
            return array
        self._offered_bytes += size
        if self._offered_bytes < _HUGE_PAGE // 2:
            return array  # A small model is not worth a huge page.
        if size > self._free.size:
            slab = np.empty(_SLAB_BYTES + _HUGE_PAGE, np.uint8)
            self._free = slab[-slab.ctypes.data % _HUGE_PAGE :][:_SLAB_BYTES]
        copy = self._free[:size].view(array.dtype).reshape(array.shape)
        copy[...] = array
        self._free = self._free[size + -size % _ALIGNMENT :]
        return copy
