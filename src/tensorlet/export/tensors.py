"""Tensors as a program holds them, and the routines that copy and make them."""

from collections.abc import Sequence
from typing import NamedTuple

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Array
from tensorlet.export.assembler import DATA, Assembler, Operand
from tensorlet.export.layout import WORD, Op

STRING_BYTES = 2 * WORD
"""An element is the address and the length of its bytes."""


class Tensor(NamedTuple):
    """Its elements are dense, and in row-major order."""

    address: Operand
    dtype: DType
    dims: Sequence[Operand]
    home: Cell | None = None
    """The variable in whose memory it lies."""

    @property
    def item_bytes(self) -> int:
        return STRING_BYTES if self.dtype is dtypes.string else self.dtype.size


def byte_count(a: Assembler, x: Tensor) -> Operand:
    return a.product(x.item_bytes, *x.dims)


def allocated(a: Assembler, arena: Operand, dtype: DType, dims: Sequence[Operand]) -> Tensor:
    x = Tensor(0, dtype, dims)
    return x._replace(address=a.take(arena, byte_count(a, x)))


def copied(a: Assembler, arena: Operand, x: Tensor) -> Tensor:
    """Strings get bytes of their own too, with a zero after them."""
    copy = Tensor(a.duplicate(arena, x.address, byte_count(a, x)), x.dtype, x.dims)
    if x.dtype is dtypes.string:
        with a.loop(a.product(*x.dims)) as index:
            item = a.item(copy.address, index, STRING_BYTES)
            size = a.load(item, 1)
            text = a.take(arena, a.add(size, WORD))
            a.copy(text, a.load(item), size)
            a.store(a.add(text, size), 0, 0)
            a.store(item, 0, text)
    return copy


def linked_strings(a: Assembler, arena: Operand, strings: Array) -> Operand:
    """The elements of a constant, with addresses in place of the offsets that the file has."""
    items = a.duplicate(arena, a.data(a.image.strings(strings)), strings.size * STRING_BYTES)
    with a.loop(strings.size) as index:
        item = a.item(items, index, STRING_BYTES)
        a.store(item, 0, a.add(DATA, a.load(item)))
    return items


def grid(a: Assembler, arena: Operand, axes: Sequence[tuple[Operand, Operand]]) -> Tensor:
    """The offset of every point of a grid, given the count and the step of each axis."""
    offsets = allocated(a, arena, dtypes.int64, [a.product(*(count for count, _ in axes))])
    a.store(offsets.address, 0, 0)
    done: Operand = 1
    for count, step in reversed(axes):
        with a.loop(count, start=1) as place:
            shift, row = a.product(place, step), a.item(offsets.address, a.product(place, done), 8)
            with a.loop(done) as index:
                first = a.load(a.item(offsets.address, index, WORD))
                a.store(a.item(row, index, WORD), 0, a.add(first, shift))
        done = a.product(done, count)
    return offsets


def narrowed(a: Assembler, x: Tensor, dtype: DType) -> Tensor:
    """Makes words into elements of 4 or 8 bytes, in place."""
    if dtype.size != WORD:
        with a.loop(a.product(*x.dims)) as index:
            word = a.load(a.item(x.address, index, WORD))
            a.store(a.item(x.address, index, dtype.size), 0, word, Op.STORE_HALF)
    return x._replace(dtype=dtype)
