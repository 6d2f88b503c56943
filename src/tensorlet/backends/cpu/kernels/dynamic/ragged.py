"""Kernels on rows of different lengths. Each takes splits that `check_splits` has passed."""

from tensorlet.backends.cpu.codegen.values import Value, at_least, at_most, select
from tensorlet.backends.cpu.kernels.dynamic.arithmetic import range_length
from tensorlet.backends.cpu.kernels.dynamic.hashes import combined
from tensorlet.backends.cpu.kernels.dynamic.movement import items_of
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tensor
from tensorlet.core import dtypes
from tensorlet.executable.frames import MOST_ELEMENTS


def row_bounds(splits: Tensor, row: Value) -> tuple[Value, Value]:
    """Where the row starts, and its length."""
    return splits.integer(row), splits.integer(row + 1) - splits.integer(row)


def longest_row(k: Scope, splits: Tensor) -> Value:
    longest = k.variable(0)
    with k.loop(splits.size - 1) as row:
        longest.set(at_least(longest.get(), row_bounds(splits, row)[1]))
    return longest.get()


def check_splits(k: Scope, splits: Tensor, values: Tensor) -> None:
    """They must rise from 0 to the number of rows of `values`."""
    k.require(splits.size > 0)
    k.require(splits.integer(0).equals(0) & splits.integer(splits.size - 1).equals(values.dims[0]))
    with k.loop(splits.size - 1) as row:
        k.require(splits[row] <= splits[row + 1])


def splits_of_ids(k: Scope, ids: Tensor, height: Tensor, splits: Tensor) -> None:
    """The rows are the items of a vector, or the first column of a matrix; they must be sorted."""
    k.require((height.size > 0) & (ids.row_size > 0))
    rows, done = height.integer(), k.variable(0)
    k.require_below(rows, MOST_ELEMENTS)
    splits.allocate(rows + 1)
    with k.loop(ids.dims[0]) as index:
        row = ids.integer(index * ids.row_size)
        k.require_below(row, rows)
        k.require(row + 1 >= done.get())
        with k.loop(row + 1, start=done.get()) as begun:
            splits[begun] = index
        done.set(row + 1)
    with k.loop(rows + 1, start=done.get()) as begun:
        splits[begun] = ids.dims[0]


def splits_of_matrix(k: Scope, x: Tensor, splits: Tensor) -> None:
    splits.allocate(x.dims[0] + 1)
    with k.loop(splits.size) as row:
        splits[row] = row * x.dims[1]


def positions(k: Scope, splits: Tensor, indices: Tensor, shape: Tensor) -> None:
    """The indices and shape of the sparse matrix whose rows start with these items."""
    rows = splits.size - 1
    indices.allocate(splits.integer(rows), 2)
    shape.allocate(2)
    shape[0], shape[1] = rows, longest_row(k, splits)
    with k.loop(rows) as row:
        start, length = row_bounds(splits, row)
        with k.loop(length) as column:
            indices[(start + column) * 2], indices[(start + column) * 2 + 1] = row, column


def nested_positions(
    k: Scope, outer: Tensor, inner: Tensor, indices: Tensor, shape: Tensor
) -> None:
    """The same for rows of rows."""
    indices.allocate(inner.integer(inner.size - 1), 3)
    shape.allocate(3)
    shape[0], shape[1], shape[2] = outer.size - 1, longest_row(k, outer), longest_row(k, inner)
    with k.loop(outer.size - 1) as row:
        first, count = row_bounds(outer, row)
        with k.loop(count) as step:
            start, length = row_bounds(inner, first + step)
            with k.loop(length) as column:
                for axis, place in enumerate((row, step, column)):
                    indices[(start + column) * 3 + axis] = place


def last_split(k: Scope, splits: Tensor, out: Tensor) -> None:
    """These splits need not have been checked."""
    k.require(splits.size > 0)
    out.allocate()
    out[0] = splits.integer(splits.size - 1)


def to_dense(
    k: Scope,
    wanted: Tensor,
    values: Tensor,
    default: Tensor,
    splits: Tensor,
    out: Tensor,
    *,
    level: int,
) -> None:
    """`wanted` is the scalar -1, or a vector with -1 for each free length.

    At an inner `level`, it is the shape of a tensor with that many more axes, and all rows stay.
    """
    rows = splits.size - 1
    dims = [rows, longest_row(k, splits), *values.dims[1:]]
    if wanted.rank:
        given = items_of(k, wanted, level + out.rank)[level:]
        dims = [select(dim.equals(-1), own, dim) for dim, own in zip(given, dims)]
        dims[0] = rows if level else dims[0]
        k.require_same(dims[2:], values.dims[1:])
    else:
        k.require(wanted.integer().equals(-1))
    out.allocate(*dims)
    out.fill(default[0])
    width = values.row_size
    with k.loop(at_most(rows, dims[0])) as row:
        start, length = row_bounds(splits, row)
        out.copy(row * out.row_size, values, start * width, at_most(length, dims[1]) * width)


def gather_rows(
    k: Scope, splits: Tensor, values: Tensor, picks: Tensor, new_splits: Tensor, out: Tensor
) -> None:
    new_splits.allocate(picks.size + 1)
    total, width = k.variable(0), values.row_size
    new_splits[0] = 0
    with k.loop(picks.size) as place:
        k.require_below(picks.integer(place), splits.size - 1)
        total.set(total.get() + row_bounds(splits, picks.integer(place))[1])
        new_splits[place + 1] = total.get().cast(new_splits.dtype)
    out.allocate(total.get(), *values.dims[1:])
    with k.loop(picks.size) as place:
        start, length = row_bounds(splits, picks.integer(place))
        out.copy(new_splits.integer(place) * width, values, start * width, length * width)


def ranges(
    k: Scope, starts: Tensor, limits: Tensor, deltas: Tensor, splits: Tensor, out: Tensor
) -> None:
    bounds = starts, limits, deltas
    rows = max(bounds, key=lambda x: x.rank).size
    for bound in bounds:
        k.require_same(bound.dims, [rows][: bound.rank])
    splits.allocate(rows + 1)
    total = k.variable(0)
    splits[0] = 0
    with k.loop(rows) as row:
        length = range_length(k, *(x.integer(row if x.rank else 0) for x in bounds))
        total.set(total.get() + at_least(length, 0))
        k.require(total.get() <= MOST_ELEMENTS)
        splits[row + 1] = total.get().cast(splits.dtype)
    out.allocate(total.get())
    with k.loop(rows) as row:
        start, length = row_bounds(splits, row)
        first, step = (x.integer(row if x.rank else 0) for x in (starts, deltas))
        with k.loop(length) as index:
            out[start + index] = (first + index * step).cast(out.dtype)


def start_crosses(k: Scope, like: Tensor, key: Tensor, splits: Tensor, codes: Tensor) -> None:
    """One code, the key, for each row of the splits `like`."""
    splits.allocate(like.size)
    codes.allocate(like.size - 1)
    codes.fill(key[0])
    with k.loop(like.size) as row:
        splits[row] = row


def cross(
    k: Scope,
    splits: Tensor,
    codes: Tensor,
    other_splits: Tensor,
    other_codes: Tensor,
    buckets: Tensor,
    new_splits: Tensor,
    out: Tensor,
) -> None:
    """Combines each code with each of the other's in its row; with 0 buckets it keeps all bits."""
    k.require(splits.size.equals(other_splits.size))
    new_splits.allocate(splits.size)
    total, modulus = k.variable(0), buckets[0].cast(dtypes.uint64)
    new_splits[0] = 0
    with k.loop(splits.size - 1) as row:
        total.set(total.get() + row_bounds(splits, row)[1] * row_bounds(other_splits, row)[1])
        k.require(total.get() <= MOST_ELEMENTS)
        new_splits[row + 1] = total.get().cast(new_splits.dtype)
    out.allocate(total.get())
    total.set(0)
    with (
        k.loop(splits.size - 1) as row,
        k.loop(splits.integer(row + 1), start=splits.integer(row)) as first,
        k.loop(other_splits.integer(row + 1), start=other_splits.integer(row)) as second,
    ):
        pair = codes[first], other_codes.integer(second)
        code = k.variable(combined(*(x.cast(dtypes.uint64) for x in pair)))
        with k.when(modulus.differs(0)):
            code.set(code.get() % modulus)
        out[total.get()] = code.get().cast(dtypes.int64)
        total.set(total.get() + 1)
