"""Kernels on the entries of sparse tensors, and sums over segments."""

from tensorlet.backends.cpu.codegen.values import Span, Value, at_least, select
from tensorlet.backends.cpu.kernels.dynamic.movement import flat_position, items_of, resolved_shape
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tensor
from tensorlet.core import dtypes

_MOST_PLACES = 2**62


def to_dense(
    k: Scope,
    indices: Tensor,
    shape: Tensor,
    values: Tensor,
    default: Tensor,
    out: Tensor,
    *,
    in_order: bool,
) -> None:
    count = indices.dims[0]
    k.require(indices.row_size.equals(out.rank))
    k.require_same(values.dims, [count][: values.rank])
    out.allocate(*items_of(k, shape, out.rank))
    out.fill(default[0])
    previous = k.variable(-1)
    with k.loop(count) as row:
        position = flat_position(k, indices, row, out.dims)
        if in_order:
            k.require(position > previous.get())
            previous.set(position)
        out[position] = values[row if values.rank else 0]


def reshape(
    k: Scope,
    indices: Tensor,
    shape: Tensor,
    wanted: Tensor,
    out: Tensor,
    new_shape: Tensor,
    *,
    ranks: tuple[int, int],
) -> None:
    k.require(indices.dims[1].equals(ranks[0]))
    old = k.checked_dims(items_of(k, shape, ranks[0]), _MOST_PLACES)
    new = items_of(k, wanted, ranks[1])
    new = resolved_shape(k, new, k.product(old), _MOST_PLACES)
    new_shape.allocate(ranks[1])
    is_same = k.constant(ranks[0] == ranks[1], dtypes.bool)
    for axis, dim in enumerate(new):
        new_shape[axis] = dim
        is_same = is_same & dim.equals(old[axis % ranks[0]])
    with k.when(is_same):
        out.view(indices.bytes, indices.dims)
    with k.when(~is_same):
        out.allocate(indices.dims[0], ranks[1])
        with k.loop(indices.dims[0]) as row:
            rest = flat_position(k, indices, row, old)
            for axis in range(ranks[1] - 1, 0, -1):
                out[row * ranks[1] + axis], rest = rest % new[axis], rest // new[axis]
            out[row * ranks[1]] = rest


def fill_empty_rows(
    k: Scope,
    indices: Tensor,
    values: Tensor,
    shape: Tensor,
    default: Tensor,
    new_indices: Tensor,
    new_values: Tensor,
    is_empty: Tensor,
    places: Tensor,
    cursors: Tensor,
) -> None:
    """A stable counting sort by row, which leaves room for one entry in each empty row."""
    count, rank = indices.dims
    k.require(values.size.equals(count) & shape.size.equals(rank) & (rank > 0))
    with k.loop(rank) as axis:
        k.require(shape[axis] >= 0)
    rows, total = shape[0], k.variable(0)
    is_empty.allocate(rows)
    cursors.allocate(rows)
    places.allocate(count)
    cursors.fill(0)
    with k.loop(count) as entry:
        row = indices[entry * rank]
        k.require_below(row, rows)
        cursors[row] = cursors[row] + 1
    with k.loop(rows) as row:
        length = cursors[row]
        is_empty[row], cursors[row] = length.equals(0), total.get()
        total.set(total.get() + at_least(length, 1))
    new_indices.allocate(total.get(), rank)
    new_values.allocate(total.get())
    with k.loop(rows) as row, k.when(is_empty[row]):
        with k.loop(rank) as axis:
            new_indices[cursors[row] * rank + axis] = select(axis.equals(0), row, 0)
        new_values[cursors[row]] = default[0]
    with k.loop(count) as entry:
        row = indices[entry * rank]
        place = cursors[row]
        cursors[row], places[entry], new_values[place] = place + 1, place, values[entry]
        new_indices.copy(place * rank, indices, entry * rank, rank)


def count_values(
    k: Scope, x: Tensor, size: Tensor, weights: Tensor, out: Tensor, *, is_binary: bool
) -> None:
    """Counts all values together, or each row by itself if `out` is a matrix."""
    bins, has_weights = size.integer(), weights.size > 0
    is_alike = k.constant(weights.rank == x.rank, dtypes.bool)
    for first, second in zip(weights.dims, x.dims):
        is_alike = is_alike & first.equals(second)
    k.require(is_alike | ~has_weights)
    out.allocate(*x.dims[: out.rank - 1], bins)
    out.fill(0)
    width = k.product(x.dims[out.rank - 1 :])
    with k.loop(k.product(out.dims[:-1])) as row, k.loop(width) as column:
        value = x.integer(row * width + column)
        k.require(value >= 0)
        with k.when(value < bins):
            place, amount = row * bins + value, k.variable(k.constant(1, out.dtype))
            if not is_binary:
                with k.when(has_weights):
                    amount.set(weights[row * width + column])
                amount.set(amount.get() + out[place])
            out[place] = amount.get()


def implied_count(k: Scope, ids: Tensor, out: Tensor) -> None:
    """The number of segments, if `ids` are sorted."""
    out.allocate()
    out[0] = 0
    with k.when(ids.size > 0):
        out[0] = ids.integer(ids.size - 1) + 1


def _add_row(k: Scope, out: Tensor, segment: Value, data: Tensor, row: Value, width: Value) -> None:
    target, source = out.at(segment * width), data.at(row * width)

    def add(at: Value, span: Span) -> None:
        (target + at).store((target + at).load(span) + (source + at).load(span))

    k.sweep(width, add)


def sum_unsorted(k: Scope, data: Tensor, ids: Tensor, count: Tensor, out: Tensor) -> None:
    """Rows with a negative id are left out."""
    k.require_same(ids.dims, data.dims[: ids.rank])
    out.allocate(count.integer(), *data.dims[ids.rank :])
    out.fill(0)
    width = out.row_size
    with k.loop(ids.size) as row:
        segment = ids.integer(row)
        k.require(segment < out.dims[0])
        with k.when(segment >= 0):
            _add_row(k, out, segment, data, row, width)


def sum_sorted(
    k: Scope, data: Tensor, ids: Tensor, count: Tensor, *rest: Tensor, kind: str
) -> None:
    """Adds up the rows of `data`, or those that one more input picks."""
    *picks, out = rest
    entries = ids.size
    k.require(entries.equals(picks[0].size if picks else data.dims[0]))
    out.allocate(count.integer(), *data.dims[1:])
    out.fill(0)
    width, first = out.row_size, k.variable(0)
    with k.loop(entries) as entry:
        segment, row = ids.integer(entry), picks[0].integer(entry) if picks else entry
        k.require_below(segment, out.dims[0])
        k.require_below(row, data.dims[0])
        _add_row(k, out, segment, data, row, width)
        is_last = entry.equals(entries - 1)
        following = ids.integer(select(is_last, entry, entry + 1))
        k.require(following >= segment)
        if kind != "Sum":
            with k.when(is_last | (following > segment)):
                size, total = (entry + 1 - first.get()).cast(out.dtype), out.at(segment * width)
                divisor = size if kind == "Mean" else size.intrinsic("sqrt")
                k.sweep(
                    width, lambda at, span: (total + at).store((total + at).load(span) / divisor)
                )
                first.set(entry + 1)
