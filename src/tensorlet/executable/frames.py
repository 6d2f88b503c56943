"""The words that a dynamic region's frame, its kernels and its driver agree on.

A *call* is a row of words: its length, the code's address, the address of the run's `State`, and
the address of each operand's descriptor, outputs first. A *descriptor* is the address of the
elements, which are in row-major order, and then each length. The word before it is the address of
the tensor's *slot*: the address and capacity of memory that tensors take in turn. An element of a
string tensor is two words, the address and the length of its bytes.
"""

import ctypes
import struct
import sys
from enum import IntEnum
from functools import cache

import numpy as np

from tensorlet.core.spec import Array

WORD = 8
ARRAY_DATA, ARRAY_RANK, ARRAY_DIMS, ARRAY_STRIDES = range(2, 6)
"""The words of NumPy's `PyArrayObject`, which its C interface fixes."""
OBJECT_TYPE, BYTES_SIZE, BYTES_DATA = 1, 2, 4
"""The words of CPython's `PyBytesObject`."""
MOST_ELEMENTS = 2**31 - 1
ALIGNMENT = 16
CALL_HEADER = 3


class State(IntEnum):
    """The words that the calls of one run share."""

    STATUS = 0
    NEXT_CALL = 1
    FREE = 2
    """Where the unused part of the arena starts."""
    END = 3
    WANTED = 4
    """The bytes that did not fit."""
    WORK = 5
    """Turns of loops, and bytes of results and of text, since the driver was entered."""
    MAX_MEMORY = 6
    BYTES_TYPE = 7
    NEW_BYTES = 8
    RELEASE = 9


class Status(IntEnum):
    FINE = 0
    PAUSED = 1
    OUT_OF_ROOM = 2
    """The same call is to be made again, with a larger arena."""
    FAULT = 3
    """The data is wrong or unusual, so the reference kernels must run."""


@cache
def can_read_objects() -> bool:
    """Whether arrays and `bytes` are laid out as the kernels assume."""
    if sys.implementation.name != "cpython" or object.__basicsize__ != 2 * WORD:
        return False
    text, array = b"a probe!", np.empty((3, 5), np.int32)

    def words_at(address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"{count}q", ctypes.string_at(address, count * WORD))

    of_text, of_array = words_at(id(text), 5), words_at(id(array), 6)
    return (
        of_text[OBJECT_TYPE] == id(bytes)
        and of_text[BYTES_SIZE] == len(text)
        and of_text[BYTES_DATA] == int.from_bytes(text, sys.byteorder)
        and of_array[ARRAY_DATA] == array.ctypes.data
        and words_at(of_array[ARRAY_DIMS], 2) == array.shape
        and words_at(of_array[ARRAY_STRIDES], 2) == array.strides
    )


_word_at = ctypes.c_int64.from_address


def address_of(array: Array) -> int:
    """`array.ctypes.data`, in a fifth of the time."""
    return (
        _word_at(id(array) + ARRAY_DATA * WORD).value if can_read_objects() else array.ctypes.data
    )
