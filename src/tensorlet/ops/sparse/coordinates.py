"""Checks, sorts, groups and matches the rows of sparse tensors' indices."""

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.loops import loop

_SORTED, _KEYED = 1, 2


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
    if min(dense_shape.tolist(), default=0) < 0:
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
    if min(dense_shape.tolist(), default=0) >= 0 and _is_canonical.natively(indices, dense_shape):
        return
    check_bounds(indices, dense_shape)
    ascends = _ascents(indices)
    if not ascends.all():
        first = int(ascends.argmin()) + 1
        is_repeat = np.array_equal(indices[first], indices[first - 1])
        fault = "repeated" if is_repeat else "out of order; SparseReorder sorts a sparse tensor"
        raise InvalidArgumentError(f"indices[{first}] = {indices[first].tolist()} is {fault}")


@loop(narrow=("indices",))
def _is_canonical(indices: Array, dense_shape: Array) -> int:
    for row in range(1, len(indices)):
        if _compared(indices[row - 1], indices[row]) >= 0:
            return 0
    return _are_inside.function(indices, dense_shape)


def row_major_order(indices: Array) -> Array:
    """The stable order that sorts the rows."""
    if not indices.size:
        return np.arange(len(indices))
    keys = np.empty(len(indices), np.int64)
    row_bits = len(indices).bit_length()
    found = _sort_keys.natively(indices, keys, row_bits)
    if found == _SORTED:
        return np.arange(len(indices))
    if found != _KEYED:
        return np.lexsort(indices.T[::-1])
    keys.sort()
    keys &= (1 << row_bits) - 1
    return keys


@loop(narrow=("indices",))
def _sort_keys(indices: Array, keys: Array, row_bits: int) -> int:
    """One key sorts quickly, if it has room for a row's indices and its number."""
    row = 1
    while row < len(indices) and _compared(indices[row - 1], indices[row]) <= 0:
        row += 1
    if row == len(indices):
        return _SORTED
    for row in range(len(indices)):
        keys[row] = row
    bits = row_bits
    for axis in range(indices.shape[1] - 1, -1, -1):
        seen = 0
        for row in range(len(indices)):
            seen |= int(indices[row, axis])
            keys[row] |= int(indices[row, axis]) << bits
        while seen and bits < 63:
            seen, bits = seen >> 1, bits + 1
        if seen:
            return 0
    return _KEYED


def group(indices: Array) -> tuple[Array, Array]:
    """The distinct rows in row-major order, and which of them each row is."""
    order = row_major_order(indices)
    distinct, groups = np.empty(indices.shape, indices.dtype), np.empty(len(indices), np.int64)
    if (count := _number_rows.natively(indices, order, distinct, groups)) is not None:
        return distinct[:count], groups
    ordered = indices.take(order, 0)
    is_new = np.ones(len(indices), bool)
    is_new[1:] = _ascents(ordered)
    groups[order] = np.cumsum(is_new) - 1
    return ordered.compress(is_new, 0), groups


@loop(narrow=("indices", "distinct"))
def _number_rows(indices: Array, order: Array, distinct: Array, groups: Array) -> int:
    count = 0
    for at in range(len(order)):
        row = indices[order[at]]
        if at == 0 or _compared(indices[order[at - 1]], row) != 0:
            distinct[count] = row
            count += 1
        groups[order[at]] = count - 1
    return count


def find_rows(wanted: Array, table: Array) -> Array:
    """Where each wanted row is in the table; -1 where it is not."""
    distinct, groups = group(np.concatenate([wanted, table]))
    places = np.empty(len(distinct), np.int64)
    places.fill(-1)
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


def with_column(indices: Array, column: Array) -> Array:
    """The indices, with one more axis at the end."""
    joined = np.empty((len(indices), indices.shape[1] + 1), np.int64)
    joined[:, :-1], joined[:, -1] = indices, column
    return joined


def places_in_groups(groups: Array) -> Array:
    """For sorted group numbers, how many of its own group come before each."""
    return np.arange(len(groups)) - groups.searchsorted(groups)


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
