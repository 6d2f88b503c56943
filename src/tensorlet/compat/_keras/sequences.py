"""Keras's helpers for lists of tokens and of classes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tensorlet.core.errors import InvalidValueError


def pad_sequences(
    sequences: Iterable[Any],
    maxlen: int | None = None,
    dtype: Any = "int32",
    padding: str = "pre",
    truncating: str = "pre",
    value: Any = 0.0,
) -> Any:
    """The sequences as the rows of one array, each cut or padded to `maxlen`."""
    if not {padding, truncating} <= {"pre", "post"}:
        raise InvalidValueError("padding and truncating must each be 'pre' or 'post'")
    rows = [np.asarray(sequence, dtype) for sequence in sequences]
    if not all(row.ndim for row in rows):
        raise InvalidValueError("sequences must be a list of lists")
    item_shapes = {row.shape[1:] for row in rows if len(row)} or {()}
    if len(item_shapes) > 1:
        raise InvalidValueError(f"the sequences' items differ in shape: {sorted(item_shapes)}")
    length = max(map(len, rows), default=0) if maxlen is None else maxlen
    padded = np.full((len(rows), length, *item_shapes.pop()), value, dtype)
    for target, row in zip(padded, rows):
        if count := min(len(row), length):
            place = slice(-count, None) if padding == "pre" else slice(count)
            target[place] = row[-count:] if truncating == "pre" else row[:count]
    return padded


def to_categorical(x: Any, num_classes: int | None = None, dtype: Any = "float32") -> Any:
    """One-hot rows for class numbers."""
    classes = np.asarray(x, np.int64)
    if classes.ndim > 1 and classes.shape[-1] == 1:
        classes = classes[..., 0]
    rows = np.zeros((*classes.shape, num_classes or classes.max() + 1), dtype)
    np.put_along_axis(rows, classes[..., None], 1, -1)
    return rows
