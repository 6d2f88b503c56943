"""Puts all memory that compiled code touches next to pages that it may not touch."""

import ctypes
import math
import mmap
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

from tensorlet.executable import schema
from tensorlet.runtime.native import machine, region

_GUARD_BYTES = 16 * mmap.PAGESIZE
_NO_ACCESS = 0
_POISON = 0xFF
"""As a float this is NaN, so reading what was never written shows in the results."""


def guarded_empty(shape, dtype, *, at_end):
    """An array whose last byte, or else whose first, borders on a forbidden page."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    room = -(-nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * _GUARD_BYTES), np.uint8)
    memory[_GUARD_BYTES : _GUARD_BYTES + room] = _POISON
    for offset in (0, _GUARD_BYTES + room):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        if ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(_GUARD_BYTES), _NO_ACCESS):
            raise OSError("mprotect failed")
    start = _GUARD_BYTES + (room - nbytes if at_end else 0)
    return memory[start : start + nbytes].view(dtype).reshape(shape)


@contextmanager
def guard_pages(*, at_end):
    """Regions that are made and run in this block have guarded arenas, weights and ends."""
    set_weights, set_sized_weights = region.Region.set_weights, region.Region.set_sized_weights

    def allocate(shape, dtype):
        return guarded_empty(shape, dtype.dtype, at_end=at_end)

    def moved(array):
        if not isinstance(array, np.ndarray):
            return array  # It depends on open lengths, and is moved once those are known.
        copy = guarded_empty(array.shape, array.dtype, at_end=at_end)
        copy[...] = array
        return copy

    def set_guarded_weights(self, arrays):
        data = [(base, moved(array)) for base, array in self._region.data]
        self._region = self._region._replace(data=data)
        set_weights(self, [moved(array) for array in arrays])

    def set_guarded_sized_weights(self, arrays):
        self._made = [(place, moved(array)) for place, array in self._made]
        set_sized_weights(self, {index: moved(array) for index, array in arrays.items()})

    def new_memory(size):
        return guarded_empty([size], np.uint8, at_end=at_end)

    with ExitStack() as patches:
        # Each tensor of a dynamic region then has an arena of its own.
        own_arenas = {"new_memory": new_memory, "LEAST_ARENA": 0, "_idle_arenas": []}
        patches.enter_context(mock.patch.multiple(machine, **own_arenas))
        patches.enter_context(mock.patch.object(region, "aligned_zeros", allocate))
        # Inputs and results of every size then pass through buffers from `aligned_zeros`.
        patches.enter_context(mock.patch.object(schema, "SMALL_BYTES", math.inf))
        setters = {
            "set_weights": set_guarded_weights,
            "set_sized_weights": set_guarded_sized_weights,
        }
        patches.enter_context(mock.patch.multiple(region.Region, **setters))
        yield
