"""How the native code of a `@loop` takes its arguments."""

from enum import IntEnum
from typing import NamedTuple

C_FUNCTIONS = ("exp", "log", "log1p", "sin", "cos")
HEADER = ("status", "result", "pause", *C_FUNCTIONS)
"""The words before the arguments. From `pause` on, they are the addresses of functions."""


class Status(IntEnum):
    FINE = 0
    FAULT = 1
    STOPPED = 2
    """It is set before each pause, which clears it if the loop may go on."""


class ArrayKind(NamedTuple):
    """Of a dense array, which is passed as the address of its Python object."""

    dtype: str
    rank: int
    width: int | None = None
    """The length of its last axis, if the code depends on that."""
