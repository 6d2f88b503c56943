"""Lays a script out in memory, and runs it."""

import ctypes
import struct
import sys
from array import array as Words
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import TypeVar

import numpy as np

from tensorlet.compiler.dynamic.script import Call, Operand, Script
from tensorlet.compiler.kernels.dynamic import crossing
from tensorlet.compiler.kernels.dynamic.routine import (
    ALIGNMENT,
    CALL_HEADER,
    MOST_ELEMENTS,
    CallDriver,
    State,
    Status,
)
from tensorlet.compiler.native import jit
from tensorlet.compiler.native.target import Target
from tensorlet.core.context import KernelContext
from tensorlet.core.spec import Array

_Item = TypeVar("_Item")

_WORD = 8
LEAST_ARENA = 1 << 16
"""With 0, every allocation gets an arena of its own."""
_LARGEST_KEPT_ARENA = 1 << 26

# Plain ints, since looking up a member of an enum takes a tenth of a short run.
_STATUS, _NEXT_CALL, _FREE, _END = map(int, list(State)[:4])
_MAX_MEMORY = int(State.MAX_MEMORY)

_WithoutGil = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_WithGil = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


@cache
def can_read_objects() -> bool:
    """Whether arrays and `bytes` are laid out as the kernels assume."""
    if sys.implementation.name != "cpython" or object.__basicsize__ != 2 * _WORD:
        return False
    text, array = b"a probe!", np.empty((3, 5), np.int32)

    def words_at(address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"{count}q", ctypes.string_at(address, count * _WORD))

    of_text, of_array = words_at(id(text), 5), words_at(id(array), 6)
    return (
        of_text[crossing.OBJECT_TYPE] == id(bytes)
        and of_text[crossing.BYTES_SIZE] == len(text)
        and of_text[crossing.BYTES_DATA] == int.from_bytes(text, sys.byteorder)
        and of_array[crossing.ARRAY_DATA] == array.ctypes.data
        and words_at(of_array[crossing.ARRAY_DIMS], 2) == array.shape
        and words_at(of_array[crossing.ARRAY_STRIDES], 2) == array.strides
    )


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
    def __init__(self, script: Script, target: Target) -> None:
        self._strings = script.strings
        self._kept: list[object] = []
        self._target = target
        self._words: list[int] = [0] * len(State)
        self._relative: list[int] = []
        """The words that hold the place of another word, which each frame makes an address."""
        self._places: dict[Operand, int] = {}
        self._lay_out(script)
        driver = jit.load(CallDriver(), target)
        self._kept.append(driver)
        self._drive, self._drive_with_gil = _WithoutGil(driver.address), _WithGil(driver.address)
        self._idle_frames: list[tuple[Words, int]] = []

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
        for place in self._relative:
            words[place] = address + words[place] * _WORD
        return words, address

    def _lay_out(self, script: Script) -> None:
        words, places = self._words, self._places
        words[State.BYTES_TYPE] = id(bytes)
        for place, name in (
            (State.NEW_BYTES, "PyBytes_FromStringAndSize"),
            (State.RELEASE, "Py_DecRef"),
        ):
            words[place] = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0
        self._arguments, self._targets = map(self._add_objects, (script.arguments, script.targets))
        slots = script.slots()
        self._no_slots = Words("q", [0, 0]) * (max(slots.values(), default=-1) + 1)
        self._slots = slice(len(words), len(words) + len(self._no_slots))
        words += self._no_slots
        for y, slot in slots.items():
            self._add_reference(self._slots.start + 2 * slot)
            places[y] = len(words)
            words += [0] * (1 + y.rank)
        for x in chain.from_iterable(call.inputs for call in (*script.calls, *script.writes)):
            if x not in places:
                self._add_constant(x)
        self._first_call, self._first_write = map(self._add_calls, (script.calls, script.writes))
        self._results = [
            (slice(places[y] + 1, places[y] + 1 + y.rank), y.dtype.dtype) for y in script.results
        ]

    def _add_objects(self, operands: Sequence[Operand]) -> slice:
        start = len(self._words)
        self._places.update({x: place for place, x in enumerate(operands, start)})
        self._words += [0] * len(operands)
        return slice(start, len(self._words))

    def _add_reference(self, place: int) -> None:
        self._relative.append(len(self._words))
        self._words.append(place)

    def _add_constant(self, x: Operand) -> None:
        assert x.value is not None
        items, memory = as_pairs(x.value) if x.value.dtype.hasobject else (x.value.copy(), None)
        self._kept += [items, memory]
        self._places[x] = len(self._words)
        self._words += [items.ctypes.data, *x.value.shape]

    def _add_calls(self, calls: Sequence[Call]) -> int:
        """Gives the offset of the first in bytes."""
        start = len(self._words)
        for routine, inputs, outputs in calls:
            code = jit.load(routine, self._target)
            self._kept.append(code)
            self._words += [CALL_HEADER + len(inputs) + len(outputs), code.address]
            for place in (0, *(self._places[x] for x in (*outputs, *inputs))):
                self._add_reference(place)
        self._words.append(0)
        return start * _WORD


def _take(idle: list[_Item]) -> _Item | None:
    try:
        return idle.pop()
    except IndexError:
        return None
