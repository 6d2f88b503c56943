"""Row splits: the offsets at which each row starts, and then the end of the last."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_memory
from tensorlet.core.shapes import Dim
from tensorlet.core.spec import Array, Spec


def row_count(splits: Spec) -> Dim:
    (length,) = splits.require_rank(1, "the row splits")
    if length == 0:
        raise InvalidArgumentError("the row splits must not be empty")
    return None if length is None else length - 1


def check_splits(splits: Array, total: int | None, *, may_be_empty: bool = False) -> None:
    """The splits must rise from 0 to `total`, if that is given."""
    if may_be_empty and not splits.size:
        return
    if splits[0] != 0:
        raise InvalidArgumentError(f"the row splits must start at 0, but start at {splits[0]}")
    if np.count_nonzero(splits[1:] < splits[:-1]):
        i = int((splits[1:] < splits[:-1]).argmax())
        raise InvalidArgumentError(f"the row splits fall from {splits[i]} to {splits[i + 1]}")
    if total is not None and splits[-1] != total:
        raise InvalidArgumentError(f"the row splits end at {splits[-1]}, but divide {total} items")


def check_nested_splits(nested: Sequence[Array], values: Array) -> None:
    totals = [len(splits) - 1 for splits in nested[1:]] + [len(values)]
    for splits, total in zip(nested, totals):
        check_splits(splits, total)


def row_ids(splits: Array) -> Array:
    """The row of each item."""
    return np.arange(len(splits) - 1).repeat(splits[1:] - splits[:-1])


def splits_of(lengths: Any) -> Array:
    splits = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=splits[1:])
    return splits


def uniform_splits(shape: Sequence[int]) -> list[Array]:
    """The nested splits of a dense tensor, for every axis but the first."""
    nested, rows = [], 1
    for length, width in pairwise(shape):
        rows *= length
        require_memory(8 * rows, "the splits of its rows")
        nested.append(np.arange(rows + 1) * width)
    return nested


def steps_within(lengths: Array) -> Array:
    """0, 1, 2, ... along each row."""
    splits = splits_of(lengths)
    return np.arange(splits[-1]) - splits[:-1].repeat(lengths)
