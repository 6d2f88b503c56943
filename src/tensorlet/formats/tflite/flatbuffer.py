"""FlatBuffer tables, with every offset checked.

The `flatbuffers` package trusts its input: a damaged offset wraps round to the end of the file
and yields wrong values. Here it is a `DataLossError`.
"""

import struct
from typing import Any

import numpy as np

from tensorlet.core.errors import DataLossError

_SCALARS = {code: struct.Struct("<" + code) for code in "?bBHiIqQf"}


def span(data: memoryview, start: int, size: int) -> memoryview:
    """A part of the file, which must lie within it."""
    if start < 0 or start + size > len(data):
        raise DataLossError(
            f"the file is cut off or damaged: it has {len(data):,} bytes, "
            f"but refers to bytes {start:,} to {start + size:,}"
        )
    return data[start : start + size]


class _File:
    """The bytes, and how much more may be decoded from them.

    Many offsets can point at one large vector, so a small file could otherwise decode to
    gigabytes.
    """

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._budget = 16 * len(data) + 4096

    def read(self, code: str, position: int) -> Any:
        scalar = _SCALARS[code]
        return scalar.unpack(span(self.data, position, scalar.size))[0]

    def spend(self, count: int) -> None:
        self._budget -= count
        if self._budget < 0:
            raise DataLossError("the file is damaged: its tables refer to the same data endlessly")


class Table:
    """One table. Fields are asked for by slot; types are `struct` codes."""

    def __init__(self, file: _File, position: int) -> None:
        file.spend(16)
        self._file = file
        self._position = position
        vtable = position - file.read("i", position)
        count = max(file.read("H", vtable) - 4, 0) // 2
        file.spend(count)
        self._offsets = struct.unpack(f"<{count}H", span(file.data, vtable + 4, 2 * count))

    @classmethod
    def root(cls, data: memoryview) -> "Table":
        file = _File(data)
        return cls(file, file.read("I", 0))

    def scalar(self, slot: int, code: str, default: Any = 0) -> Any:
        position = self._field(slot)
        return default if position is None else self._file.read(code, position)

    def table(self, slot: int) -> "Table | None":
        position = self._target(slot)
        return None if position is None else Table(self._file, position)

    def tables(self, slot: int) -> list["Table"]:
        start, data = self._vector(slot, 4)
        offsets = np.frombuffer(data, "<u4").tolist()
        return [Table(self._file, start + 4 * i + offset) for i, offset in enumerate(offsets)]

    def array(self, slot: int, code: str) -> np.ndarray:
        """A copy of a vector of numbers; an absent one is empty."""
        _, data = self._vector(slot, _SCALARS[code].size)
        self._file.spend(len(data) // 8)
        return np.frombuffer(data, "<" + code).copy()

    def integers(self, slot: int) -> tuple[int, ...]:
        _, data = self._vector(slot, 4)
        self._file.spend(len(data))
        return struct.unpack(f"<{len(data) // 4}i", data)

    def view(self, slot: int) -> memoryview:
        """A vector of bytes, not copied."""
        return self._vector(slot, 1)[1]

    def text(self, slot: int) -> str:
        data = self.view(slot)
        self._file.spend(len(data) // 8)
        return str(data, "utf-8", "replace")

    def has(self, slot: int) -> bool:
        return self._field(slot) is not None

    def slots_from(self, first: int) -> tuple[int, ...]:
        """The slots that are set, from this one on."""
        return tuple(slot for slot in range(first, len(self._offsets)) if self._offsets[slot])

    def _field(self, slot: int) -> int | None:
        offset = self._offsets[slot] if slot < len(self._offsets) else 0
        return self._position + offset if offset else None

    def _target(self, slot: int) -> int | None:
        position = self._field(slot)
        return None if position is None else position + self._file.read("I", position)

    def _vector(self, slot: int, item_size: int) -> tuple[int, memoryview]:
        position = self._target(slot)
        if position is None:
            return 0, self._file.data[:0]
        size = self._file.read("I", position) * item_size
        return position + 4, span(self._file.data, position + 4, size)
