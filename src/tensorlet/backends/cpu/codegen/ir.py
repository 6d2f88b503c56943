"""Writes LLVM IR as text. With `llvmlite.ir`'s objects, compiling would take a quarter longer.

An operand is its name or its literal, and a type is its spelling.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from tensorlet.core.dtypes import DType


def is_half(dtype: DType) -> bool:
    return dtype.is_floating and dtype.size == 2


@cache
def type_of(dtype: DType, lanes: int = 0) -> str:
    """16-bit floats are integers here, since LLVM would call a library to work with them."""
    if dtype.is_floating and not is_half(dtype):
        return vector_of("float" if dtype.size == 4 else "double", lanes)
    return vector_of(f"i{1 if dtype.is_bool else 8 * dtype.size}", lanes)


def vector_of(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes else element


def literal(number: Any, dtype: DType) -> str:
    if not dtype.is_floating:
        return str(int(number))
    item = np.array(number, dtype.dtype)
    if is_half(dtype):
        return str(item.view(np.uint16))
    return f"0x{struct.pack('>d', item).hex()}"  # A float too is written as a double.


def literals(numbers: Sequence[Any], dtype: DType) -> str:
    element = type_of(dtype)
    return f"<{', '.join([f'{element} {literal(number, dtype)}' for number in numbers])}>"


class Block:
    __slots__ = ("is_terminated", "known", "label", "lines")

    def __init__(self, number: int) -> None:
        self.label, self.lines = f"%b{number}", [f"b{number}:"]
        self.known: dict[str, str] = {}
        """The results of its pure instructions."""
        self.is_terminated = False


class Builder:
    """The body of one function."""

    def __init__(self, *, converts_halves: bool = False) -> None:
        self.converts_halves = converts_halves
        """Whether the CPU has instructions for that."""
        self._blocks: list[Block] = []
        self._names = 0
        self.block = self.append_basic_block()

    def __str__(self) -> str:
        return "\n".join([line for block in self._blocks for line in block.lines])

    def new_name(self) -> str:
        self._names += 1
        return f"%v{self._names}"

    def do(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def result(self, instruction: str) -> str:
        name = self.new_name()
        self.block.lines.append(f"{name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        """Like `result`, for one that a block need not repeat."""
        known = self.block.known
        return known.get(instruction) or known.setdefault(instruction, self.result(instruction))

    def append_basic_block(self) -> Block:
        self._blocks.append(Block(len(self._blocks)))
        return self._blocks[-1]

    def position_at_end(self, block: Block) -> None:
        self.block = block

    @contextmanager
    def goto_block(self, block: Block) -> Iterator[None]:
        before, self.block = self.block, block
        yield
        self.block = before

    def terminate(self, instruction: str) -> None:
        assert not self.block.is_terminated
        self.do(instruction)
        self.block.is_terminated = True

    def branch(self, target: Block) -> None:
        self.terminate(f"br label {target.label}")

    def cbranch(
        self, condition: str, if_true: Block, if_false: Block, weights: Sequence[int] = ()
    ) -> None:
        jump = f"br i1 {condition}, label {if_true.label}, label {if_false.label}"
        if weights:
            jump += f', !prof !{{!"branch_weights", i32 {weights[0]}, i32 {weights[1]}}}'
        self.terminate(jump)

    def ret_void(self) -> None:
        self.terminate("ret void")
