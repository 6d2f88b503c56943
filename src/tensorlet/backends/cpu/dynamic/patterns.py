"""Turns the common part of RE2's syntax into the instructions of `kernels.dynamic.matching`.

Only the structure is read here. RE2 itself checks the pattern, and says which characters each
class, escape or letter stands for.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tensorlet.backends.cpu.dynamic.translation import Declined, require
from tensorlet.backends.cpu.kernels.dynamic.matching import LOOKS, Code
from tensorlet.core.spec import Array
from tensorlet.ops.text.patterns import compiled

_MOST_INSTRUCTIONS = 2048
_MOST_GROUPS = 32
_MOST_SEARCHED_SETS = 32
_ASCII, _UNICODE = 0x80, 0x110000

_FLAGS = re.compile(r"\(\?[is]+\)")
_CHARACTER = re.compile(
    r"\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\[^QE]|[^\\\]])*+\]"
    r"|\\[pP](?:\{\^?\w+\}|\w)|\\x(?:\{\w+\}|\w\w)|\\[dDsSwWtnrfva -/:-@\[-`{-~]"
    r"|[^\\\[()|*+?{^$]"
)
_GROUP = re.compile(r"\((\?:|(?!\?))")
_REPEAT = re.compile(r"(?:([*+?])|\{(0|[1-9][0-9]*)(,(0|[1-9][0-9]*)?)?\})(\?)?")
_ANCHOR = re.compile(r"[$^]|\\[Azb]")
_ANCHORS = {"^": Code.AT_START, r"\A": Code.AT_START, "$": Code.AT_END, r"\z": Code.AT_END}
_BOUNDS = {"*": (0, None), "+": (1, None), "?": (0, 1)}

_Instruction = tuple[Code, int, int]


class _Part(NamedTuple):
    code: list[_Instruction]
    """Its jumps are relative, so it can be put anywhere."""
    may_be_empty: bool = True

    def then(self, other: "_Part") -> "_Part":
        require(len(self.code) + len(other.code) <= _MOST_INSTRUCTIONS)
        return _Part(self.code + other.code, self.may_be_empty and other.may_be_empty)


def _single(code: Code, a: int = 0) -> _Part:
    return _Part([(code, a, 0)])


def _optional(part: _Part, is_lazy: bool) -> _Part:
    skip = len(part.code) + 1
    fork = (Code.FORK, skip, 1) if is_lazy else (Code.FORK, 1, skip)
    return _Part([fork, *part.code])


def _repeated(part: _Part, least: int, most: int | None, is_lazy: bool) -> _Part:
    # Engines differ on the repeats that take nothing.
    require(not part.may_be_empty or most == 1)
    result = _Part([])
    if most is None:
        back = -len(part.code)
        fork = (Code.FORK, 1, back) if is_lazy else (Code.FORK, back, 1)
        looped = part.then(_Part([fork]))
        result, least = (looped, least - 1) if least else (_optional(looped, is_lazy), 0)
    for _ in range(0 if most is None else most - least):
        result = _optional(part.then(result), is_lazy)
    for _ in range(least):
        result = part.then(result)
    return result


class _Parser:
    def __init__(self, pattern: str, marked: frozenset[int]) -> None:
        self._pattern, self._at = pattern, 0
        self._marked, self._groups, self._depth = marked, 0, 0
        flags = self._take(_FLAGS)
        self._flags = flags[0] if flags else ""
        self.sets: dict[str, int] = {}
        self.whole = self._choices()
        require(self._at == len(pattern))

    def _take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        found = token.match(self._pattern, self._at)
        self._at = found.end() if found else self._at
        return found

    def _skip(self, character: str) -> bool:
        is_there = self._pattern.startswith(character, self._at)
        self._at += is_there
        return is_there

    def _set(self, spelling: str) -> int:
        return self.sets.setdefault(spelling, len(self.sets))

    def _choices(self) -> _Part:
        choices = [self._sequence()]
        while self._skip("|"):
            choices.append(self._sequence())
        result = choices.pop()
        for part in reversed(choices):
            tried = _optional(part.then(_single(Code.JUMP, len(result.code) + 1)), is_lazy=False)
            result = tried.then(result)._replace(
                may_be_empty=part.may_be_empty or result.may_be_empty
            )
        return result

    def _sequence(self) -> _Part:
        result = _Part([])
        while self._pattern[self._at : self._at + 1] not in ("", "|", ")"):
            part = self._item()
            if repeat := self._take(_REPEAT):
                sign, least, has_comma, most, is_lazy = repeat.groups()
                most = most if has_comma else least
                bounds = _BOUNDS[sign] if sign else (int(least), int(most) if most else None)
                part = _repeated(part, *bounds, bool(is_lazy))
            result = result.then(part)
        return result

    def _item(self) -> _Part:
        if found := self._take(_CHARACTER):
            number = self._set(self._flags + found[0])
            return _Part([(Code.TAKE, number, 0)], may_be_empty=False)
        if found := self._take(_ANCHOR):
            code = _ANCHORS.get(found[0])
            return _single(Code.AT_WORD_EDGE, self._set(r"\w")) if code is None else _single(code)
        found = self._take(_GROUP)
        if found is None or self._depth == _MOST_GROUPS:
            raise Declined
        self._groups += not found[1]
        self._depth += 1
        number, inner = self._groups, self._choices()
        self._depth -= 1
        require(self._skip(")"))
        if found[1] or number not in self._marked:
            return inner
        return _single(Code.MARK, 2 * number).then(inner).then(_single(Code.MARK, 2 * number + 1))


def _needs_search(spelling: str) -> bool:
    """Whether the set may have some characters beyond ASCII, and not others."""
    is_plain = spelling.isascii() and not re.search(r"\\[pPx0-9]|^\(\?s?i", spelling)
    return not is_plain and len(spelling) > 1


@lru_cache(maxsize=256)
def _members(spelling: str) -> tuple[list[bool], list[int]]:
    """Which ASCII characters are in the set, and where it starts and stops among the others."""
    one = compiled(spelling.encode())
    narrow = [one.fullmatch(bytes([code])) is not None for code in range(_ASCII)]
    if not _needs_search(spelling):
        if not spelling.isascii():
            return narrow, [ord(spelling), ord(spelling) + 1]
        return narrow, [_ASCII, _UNICODE] if one.fullmatch(chr(_ASCII).encode()) else []
    points = np.concatenate([np.arange(_ASCII, 0xD800), np.arange(0xE000, _UNICODE)])
    every = points.astype("<u4").tobytes().decode("utf-32-le").encode()
    runs = (run[0].decode() for run in compiled(f"(?:{spelling})+".encode()).finditer(every))
    return narrow, [edge for run in runs for edge in (ord(run[0]), ord(run[-1]) + 1)]


def _viable(code: list[_Instruction], firsts: Array) -> Array:
    """What may come next at each instruction, given the first bytes of each set."""
    viable = np.zeros((len(code), LOOKS), bool)
    # A jump back goes to a part that takes a character, which the first round has settled.
    for place, (kind, a, b) in [*enumerate(code)][::-1] * 2:
        if kind is Code.TAKE:
            viable[place] = firsts[a]
        elif kind is Code.ACCEPT:
            viable[place] = True
        elif kind is Code.AT_END:
            viable[place, -1] = True
        else:
            steps = {Code.FORK: [a, b], Code.JUMP: [a]}.get(kind, [1])
            viable[place] = viable[[place + step for step in steps]].any(axis=0)
    return viable


@lru_cache(maxsize=64)
def compile_pattern(
    pattern: bytes, marked: frozenset[int] = frozenset(), is_whole: bool = False
) -> tuple[Array, ...]:
    """The arrays of a `matching.Pattern`, which notes the `marked` groups. Raises Declined."""
    compiled(pattern)
    try:
        parser = _Parser(pattern.decode(), marked)
    except UnicodeDecodeError:
        raise Declined from None
    require(sum(map(_needs_search, parser.sets)) <= _MOST_SEARCHED_SETS)
    whole = parser.whole.then(_single(Code.AT_END)) if is_whole else parser.whole
    narrow, wide = np.zeros((len(parser.sets), 256), bool), []
    firsts = np.zeros((len(parser.sets), LOOKS), bool)
    for spelling, number in parser.sets.items():
        narrow[number, :_ASCII], edges = _members(spelling)
        require(edges or narrow[number].any())  # Else RE2 reads it as more than one character.
        wide += [number << 32 | edge for edge in edges]
        firsts[number, :_ASCII], firsts[number, _ASCII:-1] = narrow[number, :_ASCII], bool(edges)
    code = [*whole.code, (Code.ACCEPT, 0, 0)]
    return np.array(code, np.int64), narrow, np.array(wide, np.int64), _viable(code, firsts)
