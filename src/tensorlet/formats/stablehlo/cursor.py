"""The numbers, lists and sections that MLIR bytecode is made of."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from tensorlet.core.errors import DataLossError

_Item = TypeVar("_Item")
_IS_ALIGNED = 0x80


class Cursor:
    """Reads a stretch of the file, and never beyond it."""

    __slots__ = ("data", "end", "position")

    def __init__(self, data: memoryview, position: int, end: int) -> None:
        self.data, self.position, self.end = data, position, end

    @property
    def is_at_end(self) -> bool:
        return self.position == self.end

    def part(self, size: int) -> "Cursor":
        """Passes over `size` bytes, and gives a cursor for them."""
        start = self.position
        if size > self.end - start:
            raise DataLossError(f"it is cut short at byte {start:,}")
        self.position += size
        return Cursor(self.data, start, self.position)

    def take(self, size: int) -> memoryview:
        return self.data[self.part(size).position : self.position]

    def byte(self) -> int:
        if self.position >= self.end:
            raise DataLossError(f"it is cut short at byte {self.position:,}")
        self.position += 1
        return self.data[self.position - 1]

    def number(self) -> int:
        """The trailing zeros of the first byte count the bytes that follow it."""
        first = self.byte()
        if first & 1:
            return first >> 1
        if not first:
            return int.from_bytes(self.take(8), "little")
        size = (first & -first).bit_length()
        return (first | int.from_bytes(self.take(size - 1), "little") << 8) >> size

    def signed(self) -> int:
        zigzag = self.number()
        return zigzag >> 1 ^ -(zigzag & 1)

    def flagged(self) -> tuple[int, int]:
        """A number whose lowest bit is a flag."""
        return divmod(self.number(), 2)

    def checked_count(self, count: int) -> int:
        """Of items that follow, each of which takes at least a byte."""
        if count > self.end - self.position:
            raise DataLossError(f"a list of {count:,} items at byte {self.position:,} does not fit")
        return count

    def list_of(self, read: Callable[[], _Item]) -> list[_Item]:
        return [read() for _ in range(self.checked_count(self.number()))]

    def choice(self, table: Sequence[_Item], what: str) -> _Item:
        return entry(table, self.number(), what)

    def section(self) -> tuple[int, "Cursor"]:
        kind, size = self.byte(), self.number()
        if kind & _IS_ALIGNED:
            alignment = max(self.number(), 1)
            self.part(-self.position % alignment)
        return kind & ~_IS_ALIGNED, self.part(size)


def entry(table: Sequence[_Item], index: int, what: str) -> _Item:
    if index >= len(table):
        raise DataLossError(f"it refers to {what} {index:,} of {len(table):,}")
    return table[index]
