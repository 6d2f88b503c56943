"""Between string tensors and Python lists."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.core.registry import Op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec


def flat(x: Array) -> list[Any]:
    return x.ravel().tolist()


def strings(items: Sequence[bytes], shape: tuple[int, ...] = (-1,)) -> Array:
    return np.fromiter(items, object, len(items)).reshape(shape)


def map_strings(function: Callable[[Any], Any], x: Array, dtype: Any = object) -> Array:
    """`function` of each element of `x`."""
    return np.fromiter(map(function, flat(x)), dtype, x.size).reshape(x.shape)


def quoted(text: bytes, limit: int = 80) -> str:
    """A user's string, short and harmless enough for a message."""
    shown = repr(text[:limit].decode(errors="backslashreplace"))
    return shown + "..." if len(text) > limit else shown


def row_positions(lengths: Sequence[int] | Array) -> Array:
    """The (row, column) of each item in rows of these lengths."""
    if len(lengths) == 1:
        positions = np.zeros((lengths[0], 2), np.int64)
        positions[:, 1] = np.arange(lengths[0])
        return positions
    counts = np.asarray(lengths, np.int64)
    rows = np.arange(len(counts)).repeat(counts)
    positions = np.empty((len(rows), 2), np.int64)
    positions[:, 0] = rows
    positions[:, 1] = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    return positions


def sparse_rows(rows: Sequence[Sequence[Any]], dtype: Any = object) -> list[Array]:
    """The indices, values and shape of the sparse matrix whose rows start with these items."""
    lengths = [len(row) for row in rows]
    shape = np.array([len(rows), max(lengths, default=0)], np.int64)
    return [row_positions(lengths), joined_rows(rows, dtype), shape]


def joined_rows(rows: Sequence[Sequence[Any]], dtype: Any = object) -> Array:
    items: list[Any] = []
    for row in rows:
        items.extend(row)
    return np.fromiter(items, dtype, len(items))


class Elementwise(Op):
    """An op that maps each element of its one input by itself."""

    def infer(self, x: Spec) -> Shape:
        return x.shape
