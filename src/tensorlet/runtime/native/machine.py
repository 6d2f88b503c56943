"""Runs the calls of a frame."""

import ctypes
from array import array as Words
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from tensorlet.core.context import KernelContext
from tensorlet.core.spec import Array
from tensorlet.executable.frames import ALIGNMENT, MOST_ELEMENTS, WORD, State, Status
from tensorlet.executable.schema import Frame
from tensorlet.runtime.native import code

_Item = TypeVar("_Item")

LEAST_ARENA = 1 << 16
"""With 0, every allocation gets an arena of its own."""
_LARGEST_KEPT_ARENA = 1 << 26

# Plain ints, since looking up a member of an enum takes a tenth of a short run.
_STATUS, _NEXT_CALL, _FREE, _END = map(int, list(State)[:4])
_MAX_MEMORY = int(State.MAX_MEMORY)

_PYTHON_FUNCTIONS: dict[int, str] = {
    State.NEW_BYTES: "PyBytes_FromStringAndSize",
    State.RELEASE: "Py_DecRef",
}
_WithGil = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


def new_memory(size: int) -> Array:
    return np.empty(size, np.uint8)


def as_pairs(texts: Array) -> tuple[Array, Array]:
    """The address and length of each string, and the memory that the addresses are in."""
    items = texts.ravel().tolist()
    joined = b"".join(items)
    memory = new_memory(len(joined))
    memory[:] = np.frombuffer(joined, np.uint8)
    sizes = np.fromiter(map(len, items), np.int64, len(items))
    return np.column_stack([sizes.cumsum() - sizes + memory.ctypes.data, sizes]), memory


class _Arena:
    def __init__(self, size: int) -> None:
        self.memory = new_memory(size)
        self.size = size
        self.start: int = self.memory.ctypes.data


_idle_arenas: list[_Arena] = []
"""Shared by all machines; there are as many as have ever run at once."""


class Machine:
    def __init__(self, frame: Frame) -> None:
        self._strings, self._references = frame.strings, frame.references
        self._arguments, self._targets, self._slots = frame.arguments, frame.targets, frame.slots
        self._no_slots = Words("q", frame.words[frame.slots])
        self._first_call, self._first_write = frame.first_call * WORD, frame.first_write * WORD
        self._results = [(dims, dtype.dtype) for dims, dtype in frame.results]
        driver = code.load(frame.driver)
        self._drive, self._drive_with_gil = code.callable_of(driver), _WithGil(driver.address)
        self._kept: list[object] = [driver]
        self._words = self._linked(frame)
        self._idle_frames: list[tuple[Words, int]] = []

    def _linked(self, frame: Frame) -> list[int]:
        """The frame's words, with the addresses that this process has for what they name."""
        words = list(frame.words)
        words[State.BYTES_TYPE] = id(bytes)
        for place, name in _PYTHON_FUNCTIONS.items():
            words[place] = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0
        for place, kernel in frame.relocations:
            loaded = code.load(kernel)
            words[place] = loaded.address
            self._kept.append(loaded)
        for place, value in frame.constants:
            items, memory = as_pairs(value) if value.dtype.hasobject else (value.copy(), None)
            words[place] = items.ctypes.data
            self._kept += [items, memory]
        return words

    def run(self, context: KernelContext, arrays: Sequence[Array]) -> list[Array] | None:
        """Fresh results; None if the reference kernels must run instead."""
        if self._strings:
            # The copies keep the strings alive, whatever other threads do to the arrays.
            arrays = list(arrays)
            for index in self._strings:
                if arrays[index].size > MOST_ELEMENTS:
                    return None
                arrays[index] = arrays[index].copy()
        frame = _take(self._idle_frames) or self._new_frame()
        arenas = [_take(_idle_arenas) or _Arena(LEAST_ARENA)]
        words, address = frame
        words[self._arguments] = Words("q", map(id, arrays))
        words[self._slots] = self._no_slots
        words[_NEXT_CALL], words[_MAX_MEMORY] = address + self._first_call, context.max_memory
        words[_FREE] = arenas[0].start
        words[_END] = arenas[0].start + min(arenas[0].size, context.max_memory)
        self._drive(address)
        results = None
        if not words[_STATUS] or self._resume(context, words, address, arenas):
            results = [np.empty(words[dims], dtype) for dims, dtype in self._results]
            words[self._targets] = Words("q", map(id, results))
            words[_NEXT_CALL] = address + self._first_write
            self._drive_with_gil(address)
        self._idle_frames.append(frame)
        if len(arenas) > 1 and LEAST_ARENA:
            arenas = [_Arena(min(sum(x.size for x in arenas), _LARGEST_KEPT_ARENA))]
        _idle_arenas.append(arenas[0])
        return results

    def _resume(
        self, context: KernelContext, words: Words, address: int, arenas: list[_Arena]
    ) -> bool:
        """Whether the calls come to their end."""
        held = min(arenas[0].size, context.max_memory)
        while words[_STATUS] in (Status.PAUSED, Status.OUT_OF_ROOM):
            context.check_deadline()
            if words[_STATUS] == Status.OUT_OF_ROOM:
                wanted, allowed = words[State.WANTED], context.max_memory - held
                if wanted > allowed:
                    return False
                ample = min(held, allowed, _LARGEST_KEPT_ARENA) if LEAST_ARENA else 0
                try:
                    arenas.append(_Arena(max(wanted, ample & -ALIGNMENT)))
                except MemoryError:
                    return False
                held += arenas[-1].size
                words[_FREE], words[_END] = arenas[-1].start, arenas[-1].start + arenas[-1].size
            self._drive(address)
        return words[_STATUS] == Status.FINE

    def _new_frame(self) -> tuple[Words, int]:
        """The words that one run at a time may change, and their address."""
        words = Words("q", self._words)
        address = words.buffer_info()[0]
        for place in self._references:
            words[place] = address + words[place] * WORD
        return words, address


def _take(idle: list[_Item]) -> _Item | None:
    try:
        return idle.pop()
    except IndexError:
        return None
