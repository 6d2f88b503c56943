"""Matches regular expressions by backtracking, which prefers the same matches as RE2.

It is a fault to take more steps, or more stack, than a fixed amount for each byte. RE2 then takes
over, so no pattern costs more than linear time here.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from tensorlet.backends.cpu.codegen.values import Value, select
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tensor, Text
from tensorlet.backends.cpu.kernels.dynamic.strings import Put, build, byte_at
from tensorlet.backends.cpu.kernels.dynamic.unicode import character_at
from tensorlet.core import dtypes

LOOKS = 257
"""What can come next in a text: each byte, or the end."""
_STEPS_PER_BYTE = 200
_STACK_WORDS = 1 << 13
_MARKS = 20
"""The start and end of each group that a rewrite can name."""


class Code(IntEnum):
    """The first word of an instruction. The other two are `a` and `b`."""

    TAKE = 0
    """One character of set `a`."""
    FORK = 1
    """Goes `a` instructions on, and failing that, `b`."""
    JUMP = 2
    MARK = 3
    """Notes the place as mark `a`."""
    AT_START = 4
    AT_END = 5
    AT_WORD_EDGE = 6
    """Set `a` has the characters of words."""
    ACCEPT = 7


class Pattern(NamedTuple):
    code: Tensor
    narrow: Tensor
    """For each set, whether it has each byte as an ASCII character."""
    wide: Tensor
    """Sorted edges, as `set << 32 | code point`. An odd number up to a character means it is in."""
    viable: Tensor
    """For each instruction, whether a match can go on from it with each of the LOOKS."""


def _look(k: Scope, text: Text, at: Value) -> Value:
    look = k.variable(LOOKS - 1)
    with k.when(at < text.size):
        look.set(byte_at(text, at))
    return look.get()


class Matcher:
    def __init__(self, k: Scope, pattern: Pattern, stack: Tensor) -> None:
        stack.allocate(_STACK_WORDS)
        self._k, self._pattern, self._stack = k, pattern, stack
        self._steps = k.variable(0)
        self.marks = k.emitter.stack_array(dtypes.int64, _MARKS)
        self.forget_marks()

    def forget_marks(self) -> None:
        for mark in range(_MARKS):
            self.marks[mark] = 0

    def allow_for(self, text: Text) -> None:
        self._steps.set(self._steps.get() + (text.size + 16) * _STEPS_PER_BYTE)

    def match(self, text: Text, start: Value) -> Value:
        """The end of the match that begins here, or -1."""
        k, pattern, stack = self._k, self._pattern, self._stack
        place, at, depth, end = k.variable(0), k.variable(start), k.variable(0), k.variable(-1)
        holds = k.variable(start >= 0)

        def push(first: Value, second: Value) -> None:
            k.require(depth.get() < _STACK_WORDS)
            stack[depth.get()], stack[depth.get() + 1] = first, second
            depth.set(depth.get() + 2)

        with k.while_(lambda: holds.get() & (end.get() < 0)):
            self._steps.set(self._steps.get() - 1)
            k.require(self._steps.get() >= 0)
            here, current = at.get(), place.get()
            code, a, b = (pattern.code[current * 3 + word] for word in range(3))
            place.set(current + 1)
            with k.when(code.equals(Code.TAKE)):
                holds.set(here < text.size)
                with k.when(holds.get()):
                    is_member, size = self._has(a, text, here)
                    holds.set(is_member)
                    at.set(here + size)
            with k.when(code.equals(Code.FORK)):
                at.set(self._skip_run(current, a, b, text, here))
                look = _look(k, text, at.get())
                first, second = (pattern.viable[(current + x) * LOOKS + look] for x in (a, b))
                with k.when(first & second):
                    push(current + b, at.get())
                place.set(current + select(first, a, b))
            with k.when(code.equals(Code.JUMP)):
                place.set(current + a)
            with k.when(code.equals(Code.MARK)):
                push(~a, self.marks[a])
                self.marks[a] = here
            with k.when(code.equals(Code.AT_START)):
                holds.set(here.equals(0))
            with k.when(code.equals(Code.AT_END)):
                holds.set(here.equals(text.size))
            with k.when(code.equals(Code.AT_WORD_EDGE)):
                holds.set(self._has_byte(a, text, here - 1) ^ self._has_byte(a, text, here))
            with k.when(code.equals(Code.ACCEPT)):
                end.set(here)
            with k.while_(lambda: ~holds.get() & (depth.get() > 0)):
                depth.set(depth.get() - 2)
                first, second = stack[depth.get()], stack[depth.get() + 1]
                holds.set(first >= 0)
                place.set(first)
                at.set(second)
                with k.when(first < 0):
                    self.marks[~first] = second
        return end.get()

    def _skip_run(self, fork: Value, a: Value, b: Value, text: Text, start: Value) -> Value:
        """At the fork that repeats one set, passes the bytes which leave it no choice."""
        k, pattern, at = self._k, self._pattern, self._k.variable(start)
        with k.when(a.equals(-1)):
            members = pattern.narrow.at(pattern.code[(fork - 1) * 3 + 1] * 256)
            exits, goes_on = pattern.viable.at((fork + b) * LOOKS), k.variable(start < text.size)
            with k.while_(goes_on.get):
                octet = byte_at(text, at.get())
                goes_on.set(members[octet] & ~exits[octet])
                with k.when(goes_on.get()):
                    at.set(at.get() + 1)
                    goes_on.set(at.get() < text.size)
            self._steps.set(self._steps.get() - (at.get() - start))
        return at.get()

    def _has_byte(self, group: Value, text: Text, at: Value) -> Value:
        found = self._k.variable((at >= 0) & (at < text.size))
        with self._k.when(found.get()):
            found.set(self._pattern.narrow[group * 256 + byte_at(text, at)])
        return found.get()

    def _has(self, group: Value, text: Text, at: Value) -> tuple[Value, Value]:
        """Whether the set has the character here, and its bytes."""
        k, edges, lead = self._k, self._pattern.wide, byte_at(text, at)
        found, size = k.variable(self._pattern.narrow[group * 256 + lead]), k.variable(1)
        with k.when(lead >= 0x80):
            point, length = character_at(k, text, at)
            low, high = k.variable(0), k.variable(edges.size)
            with k.while_(lambda: low.get() < high.get()):
                middle = (low.get() + high.get()) >> 1
                is_passed = edges[middle] <= (group << 32 | point)
                low.set(select(is_passed, middle + 1, low.get()))
                high.set(select(is_passed, high.get(), middle))
            found.set((low.get() & 1).equals(1))
            size.set(length)
        return found.get(), size.get()


def full_match(k: Scope, texts: Tensor, *operands: Tensor) -> None:
    """The pattern ends with AT_END."""
    *parts, out, stack = operands
    out.allocate(*texts.dims)
    matcher = Matcher(k, Pattern(*parts), stack)
    with k.loop(out.size) as index:
        matcher.allow_for(texts.text(index))
        out[index] = matcher.match(texts.text(index), k.constant(0)) >= 0


def replace(
    k: Scope, texts: Tensor, groups: Tensor, pieces: Tensor, *operands: Tensor, everywhere: bool
) -> None:
    """A match becomes each of `pieces`, followed by the group of that number unless it is -1."""
    *parts, out, stack = operands
    out.allocate(*texts.dims)
    pattern = Pattern(*parts)
    matcher = Matcher(k, pattern, stack)

    def rewrite(text: Text, start: Value, stop: Value, put: Put) -> None:
        marks = matcher.marks
        marks[0], marks[1] = start, stop
        with k.loop(pieces.size) as piece:
            put(pieces.text(piece))
            with k.when(groups[piece] >= 0):
                put(text.between(marks[groups[piece] * 2], marks[groups[piece] * 2 + 1]))

    def walk(put: Put, end: Callable[[], None]) -> None:
        with k.loop(out.size) as index:
            text, copied, at, last_stop = texts.text(index), *map(k.variable, (0, 0, -1))
            matcher.allow_for(text)
            with k.while_(lambda: at.get() <= text.size):
                here, is_inside = at.get(), at.get() < text.size
                at.set(here + 1)
                with k.when(pattern.viable[_look(k, text, here)]):
                    stop = matcher.match(text, here)
                    # An empty match may not touch the match before it.
                    is_taken = (stop >= 0) & stop.differs(last_stop.get())
                    with k.when(is_taken):
                        put(text.between(copied.get(), here))
                        rewrite(text, here, stop, put)
                        copied.set(stop)
                        last_stop.set(stop)
                        at.set(stop if everywhere else text.size + 1)
                    with k.when(stop >= 0):
                        matcher.forget_marks()
                    with k.when(~is_taken & is_inside):
                        at.set(here + character_at(k, text, here)[1])
            put(text.after(copied.get()))
            end()

    build(k, out, walk)
