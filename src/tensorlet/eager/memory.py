"""Spares large eager results their page faults and their copies."""

import sys
from functools import cache
from typing import Any

import numpy as np

QUICKLY_COPIED_BYTES = 16 << 10
_LARGEST_HEAP_BLOCK = (32 << 20) - (64 << 10)


@cache
def keep_freed_blocks() -> None:
    """Has glibc reuse the memory of large arrays, where it would map fresh pages for each.

    It serves blocks from its heap up to the largest that was ever freed, within 32 MB, and keeps
    twice that much of a free heap. The pages of this one are never touched.
    """
    np.empty(_LARGEST_HEAP_BLOCK, np.uint8)


def references(tensor: Any) -> tuple[int, int, int]:
    """To the tensor, to its array, and to the array whose memory that shows."""
    owner = 0 if tensor.array.base is None else sys.getrefcount(tensor.array.base)
    return sys.getrefcount(tensor), sys.getrefcount(tensor.array), owner


class _Probe:
    def __init__(self, array: Any) -> None:
        self.array = array

    def numpy(self) -> tuple[int, int, int]:
        return references(self)


def _references_of_temporaries() -> frozenset[tuple[int, int, int]]:
    """Empty on a Python that does not count a local variable's reference in a call."""
    named = _Probe(np.empty(1))
    found = frozenset({_Probe(np.empty(1)).numpy(), _Probe(np.empty(1)[:]).numpy()})
    return frozenset() if named.numpy() in found else found


TEMPORARY = _references_of_temporaries()
"""What `references` gives within a method of a tensor that dies with the call, as in
`f(x).numpy()`, if nothing else holds its memory."""


def is_whole_and_writable(array: Any) -> bool:
    base, flags = array.base, array.flags
    is_whole = base is None or (
        type(base) is np.ndarray and base.flags.owndata and base.nbytes == array.nbytes
    )
    return is_whole and flags.c_contiguous and flags.writeable
