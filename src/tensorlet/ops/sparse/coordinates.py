"""Checks, sorts, groups and matches the rows of sparse tensors' indices."""

from contextlib import suppress

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.loops import loop


def check_parts(
    indices: Spec, values: Spec | None, dense_shape: Spec | None, owner: str = "the"
) -> tuple[Dim, Dim]:
    """The number of entries and the rank, on which the parts must agree."""
    count, rank = indices.require_rank(2, f"{owner} indices")
    if values is not None:
        (length,) = values.require_rank(1, f"{owner} values")
        count = shapes.merge_dims(count, length, f"the numbers of {owner} indices and values")
    if dense_shape is not None:
        (length,) = dense_shape.require_rank(1, f"{owner} shape")
        rank = shapes.merge_dims(rank, length, f"the ranks of {owner} indices and shape")
    return count, rank


def part_shapes(rank: Dim, count: Dim = None) -> list[Shape]:
    """The shapes of a sparse tensor's indices, values and dense shape."""
    return [(count, rank), (count,), (rank,)]


def check_bounds(indices: Array, dense_shape: Array) -> None:
    if (dense_shape < 0).any():
        raise InvalidArgumentError(f"the shape has a negative length: {dense_shape.tolist()}")
    if _are_inside.natively(indices, dense_shape):
        return
    outside = (indices < 0) | (indices >= dense_shape)
    if outside.any():
        first = int(outside.any(axis=1).argmax())
        raise InvalidArgumentError(
            f"indices[{first}] = {indices[first].tolist()} is out of bounds "
            f"for shape {dense_shape.tolist()}"
        )


@loop()
def _are_inside(indices: Array, dense_shape: Array) -> int:
    for axis in range(indices.shape[1]):
        length = dense_shape[axis]
        for row in range(len(indices)):
            if not 0 <= indices[row, axis] < length:
                return 0
    return 1


def _ascents(indices: Array) -> Array:
    """Whether each row but the first comes after the row before it, in row-major order."""
    ascends = np.zeros(max(len(indices) - 1, 0), bool)
    for column in indices.T[::-1]:
        ascends = (column[1:] > column[:-1]) | ((column[1:] == column[:-1]) & ascends)
    return ascends


def check_canonical(indices: Array, dense_shape: Array) -> None:
    """The indices must be within bounds, in row-major order, and without repeats."""
    if indices.size:
        with suppress(ValueError):  # The slower way below says what is wrong.
            places = np.ravel_multi_index(tuple(indices.T), dense_shape.tolist())
            if not np.count_nonzero(places[1:] <= places[:-1]):
                return
    check_bounds(indices, dense_shape)
    ascends = _ascents(indices)
    if not ascends.all():
        first = int(ascends.argmin()) + 1
        is_repeat = np.array_equal(indices[first], indices[first - 1])
        fault = "repeated" if is_repeat else "out of order; SparseReorder sorts a sparse tensor"
        raise InvalidArgumentError(f"indices[{first}] = {indices[first].tolist()} is {fault}")


def row_major_order(indices: Array) -> Array:
    """The stable order that sorts the rows."""
    if not indices.size or _ascents(indices).all():
        return np.arange(len(indices))
    with suppress(ValueError):  # One key sorts more quickly, if it has room for all and the row.
        lengths = [int(column.max()) + 1 for column in indices.T]
        keys = np.ravel_multi_index((*indices.T, np.arange(len(indices))), (*lengths, len(indices)))
        return np.sort(keys) % len(indices)
    return np.lexsort(indices.T[::-1])


def group(indices: Array) -> tuple[Array, Array]:
    """The distinct rows in row-major order, and which of them each row is."""
    order = row_major_order(indices)
    ordered = indices.take(order, 0)
    is_new = np.ones(len(indices), bool)
    is_new[1:] = _ascents(ordered)
    groups = np.empty(len(indices), np.int64)
    groups[order] = np.cumsum(is_new) - 1
    return ordered.compress(is_new, 0), groups


def find_rows(wanted: Array, table: Array) -> Array:
    """Where each wanted row is in the table; -1 where it is not."""
    distinct, groups = group(np.concatenate([wanted, table]))
    places = np.full(len(distinct), -1)
    places[groups[len(wanted) :]] = np.arange(len(table))
    return places[groups[: len(wanted)]]


def merge(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """Two lists of indices as one, and the places in it of the rows of each."""
    merged = np.empty((len(a) + len(b), a.shape[1]), np.int64)
    a_places, b_places = np.empty(len(a), np.int64), np.empty(len(b), np.int64)
    return merged[: _merge(a, b, merged, a_places, b_places)], a_places, b_places


def _compared(a: Array, b: Array) -> int:
    for axis in range(len(a)):
        if a[axis] != b[axis]:
            return -1 if a[axis] < b[axis] else 1
    return 0


@loop(narrow=("a", "b", "merged"))
def _merge(a: Array, b: Array, merged: Array, a_places: Array, b_places: Array) -> int:
    """Indices that are not canonical meet only as this one pass over both lists finds them."""
    i = j = count = 0
    while i < len(a) or j < len(b):
        order = 1 if i == len(a) else -1 if j == len(b) else _compared(a[i], b[j])
        if order <= 0:
            merged[count], a_places[i] = a[i], count
            i += 1
        if order >= 0:
            merged[count], b_places[j] = b[j], count
            j += 1
        count += 1
    return count


def places_in_groups(groups: Array) -> Array:
    """For sorted group numbers, how many of its own group come before each."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def sum_groups(values: Array, groups: Array, count: int) -> Array:
    sums = np.zeros(count, values.dtype)
    np.add.at(sums, groups, values)
    return sums


def max_groups(values: Array, groups: Array, count: int) -> Array:
    """The largest value of each group; zero for an empty one."""
    largest = np.zeros(count, values.dtype)
    largest[groups] = values
    np.maximum.at(largest, groups, values)
    return largest
