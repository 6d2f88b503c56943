"""Writes the programs that a library interprets in place of the runtime's Python."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tensorlet.export.image import Image
from tensorlet.export.layout import MISMATCH, WORD, Given, Op

LEAST, MOST = -(2**63), 2**63 - 1


class Register(NamedTuple):
    number: int


Operand = Register | int

CONTEXT, DATA, CODE, INPUTS, OUTPUTS, RESULTS, PREPARED = map(Register, Given)

_FOLDED: dict[Op, Callable[[int, int], int]] = {Op.ADD: operator.add, Op.MUL: operator.mul}


class Registers:
    """Those of programs that hand values on to each other."""

    def __init__(self) -> None:
        self.count = len(Given)

    def new(self) -> Register:
        self.count += 1
        return Register(self.count - 1)


class Assembler:
    """One program. Offsets from an address are in bytes, unless a method says words."""

    def __init__(self, image: Image, registers: Registers) -> None:
        self.image, self._registers = image, registers
        self._instructions: list[list[int]] = []
        self._constants: dict[int, int] = {}

    def finish(self) -> int:
        """The offset of the program in the data."""
        constants = np.array([0, *reversed(self._constants)], np.int64)
        code = np.array([*self._instructions, [Op.END, 0, 0, 0, 0]], np.int32)
        return self.image.data.add(constants.tobytes() + code.tobytes(), WORD) + constants.nbytes

    def emit(self, op: Op, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
        self._instructions.append([op, *map(self._encoded, (d, a, b, c))])

    def _emit_with_number(self, op: Op, d: Operand, a: Operand, b: int, c: Operand) -> None:
        self._instructions.append([op, self._encoded(d), self._encoded(a), b, self._encoded(c)])

    def _encoded(self, x: Operand) -> int:
        if isinstance(x, Register):
            return x.number
        return self._constants.setdefault(int(x), ~len(self._constants))

    def apply(self, op: Op, a: Operand, b: Operand = 0) -> Operand:
        if op in _FOLDED and not isinstance(a, Register) and not isinstance(b, Register):
            return _FOLDED[op](a, b)
        if (op, b) in ((Op.ADD, 0), (Op.MUL, 1)):
            return a
        result = self._registers.new()
        self.emit(op, result, a, b, 0)
        return result

    def add(self, a: Operand, b: Operand) -> Operand:
        return self.apply(Op.ADD, a, b)

    def product(self, *factors: Operand) -> Operand:
        result: Operand = 1
        for factor in sorted(factors, key=lambda x: isinstance(x, Register)):
            result = self.apply(Op.MUL, factor, result)
        return result

    def is_nonzero(self, x: Operand) -> Operand:
        return self.add(self.apply(Op.BELOW, 0, x), self.apply(Op.BELOW, x, 0))

    def item(self, start: Operand, index: Operand, item_bytes: int) -> Operand:
        """The address of an element."""
        return self.add(start, self.product(index, item_bytes))

    def require(self, x: Operand, low: Operand, high: Operand, otherwise: int = MISMATCH) -> None:
        is_known = not any(isinstance(y, Register) for y in (x, low, high))
        if not (x == low == high or (is_known and low <= x <= high)):  # type: ignore[operator]
            self.emit(Op.REQUIRE, otherwise, x, low, high)

    def require_equal(
        self, found: Iterable[Operand], wanted: Iterable[Operand], otherwise: int = MISMATCH
    ) -> None:
        for x, y in zip(found, wanted, strict=True):
            self.require(x, y, y, otherwise)

    @contextmanager
    def loop(self, stop: Operand, start: int = 0) -> Iterator[Register]:
        index = self._registers.new()
        self.emit(Op.ADD, index, start, 0, 0)
        test = len(self._instructions)
        self._emit_with_number(Op.JUMP_UNLESS_BELOW, 0, index, 0, stop)
        yield index
        self.emit(Op.ADD, index, index, 1, 0)
        self._emit_with_number(Op.JUMP_UNLESS_BELOW, 0, 0, test, 0)
        self._instructions[test][3] = len(self._instructions)

    def load(self, address: Operand, word: int = 0, op: Op = Op.LOAD) -> Register:
        result = self._registers.new()
        self._emit_with_number(op, result, address, word * WORD, 0)
        return result

    def store(self, address: Operand, word: int, value: Operand, op: Op = Op.STORE) -> None:
        self._emit_with_number(op, 0, address, word * WORD, value)

    def store_all(self, address: Operand, first_word: int, values: Iterable[Operand]) -> None:
        for word, value in enumerate(values, first_word):
            self.store(address, word, value)

    def copy(self, target: Operand, source: Operand, size: Operand) -> None:
        self.emit(Op.COPY, 0, target, source, size)

    def take(self, arena: Operand, size: Operand) -> Register:
        result = self._registers.new()
        self.emit(Op.TAKE, result, arena, size, 0)
        return result

    def duplicate(self, arena: Operand, source: Operand, size: Operand) -> Register:
        copy = self.take(arena, size)
        self.copy(copy, source, size)
        return copy

    def data(self, offset: int) -> Operand:
        return self.add(DATA, offset)

    def words(self, arena: Operand, words: Sequence[int]) -> Register:
        """A copy that the program may change."""
        return self.duplicate(arena, self.data(self.image.words(words)), WORD * len(words))

    def arena(self, word: int) -> Operand:
        """One of the context's."""
        return self.add(CONTEXT, word * WORD)
