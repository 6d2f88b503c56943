"""The rule of `scatter`."""

from collections.abc import Iterable, Sequence
from functools import reduce

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.ops.stablehlo.arithmetic import apply, compare, convert
from tensorlet.ops.stablehlo.arrays import corner_of, sliced, with_box
from tensorlet.ops.stablehlo.combiners import Combiner
from tensorlet.ops.stablehlo.dims import Dim, known, product, tensor_of
from tensorlet.ops.stablehlo.gather import Boxes, box_starts, rows_at
from tensorlet.ops.stablehlo.instruction import Instruction, other_axes, rule
from tensorlet.ops.stablehlo.reductions import identity_of
from tensorlet.ops.stablehlo.structure import counted_loop
from tensorlet.ops.stablehlo.values import Value, filled, iota, scalar, select, value_of

_SCATTERS = {
    "add": "TensorScatterAdd",
    "maximum": "TensorScatterMax",
    "minimum": "TensorScatterMin",
}


@rule("scatter")
def _scatter(op: Instruction, *operands: Value) -> list[Value]:
    """XLA leaves out a window that does not fit. With `clips_windows`, as in the specification
    and in LiteRT, only its elements that lie outside are left out."""
    count = len(operands) // 2
    kinds = [op.result_at(i).dtype if op.types else operands[i].dtype for i in range(count)]
    inputs, updates = (
        [convert(x, dtype) for x, dtype in zip(part, kinds, strict=True)]
        for part in (operands[:count], operands[count + 1 :])
    )
    x, combine = inputs[0], Combiner(op.regions[0], kinds * 2)
    boxes, updates = _windows(op, x, operands[count], updates)
    if 0 in (*x.dims, *updates[0].dims):
        return inputs
    clips_windows = op.attrs.get("clips_windows", False)
    clips_windows = clips_windows and any(boxes.sizes[axis] != 1 for axis in boxes.starts)
    if all(dim == 1 for dim in boxes.batch) and not clips_windows:
        firsts = [
            boxes.starts.get(axis, filled(0, dtypes.int32)).reshaped(()) for axis in range(x.rank)
        ]
        return _with_one_box(combine, inputs, firsts, [u.reshaped(boxes.sizes) for u in updates])

    dtype = next((start.dtype for start in boxes.starts.values()), dtypes.int32)
    partial = [axis for axis in boxes.rest if boxes.sizes[axis] != x.dims[axis]]
    starts = dict.fromkeys(partial, filled(0, dtype, boxes.batch)) | dict(boxes.starts)
    boxes = Boxes(boxes.batch, starts, boxes.sizes)
    coordinates = boxes.coordinates()
    if clips_windows:
        fits = _all_within((place, x.dims[axis] - 1) for axis, place in coordinates.items())
    else:
        fits = _all_within(
            (start, x.dims[axis] - boxes.sizes[axis]) for axis, start in starts.items()
        )
    flat = boxes.row_indices(x, coordinates)
    flat = select(boxes.on_grid(fits), flat, filled(-1, flat.dtype)).reshaped([product(boxes.grid)])
    tables = list(map(boxes.table, inputs))
    rows = [
        u.transposed(boxes.row_order).reshaped([*flat.dims, *tables[0].dims[1:]]) for u in updates
    ]
    order = [*boxes.indexed, *boxes.rest]
    results = scattered_rows(
        combine, tables, flat, rows, are_unique=bool(op.attrs.get("unique_indices"))
    )
    return [y.reshaped([x.dims[axis] for axis in order]).moved(order) for y in results]


def _windows(
    op: Instruction, x: Value, indices: Value, updates: Sequence[Value]
) -> tuple[Boxes, list[Value]]:
    """The windows, and the updates as [*batch, *sizes]."""
    batching = op.axes("input_batching_dims", x.rank)
    paired = dict(zip(batching, op.integers("scatter_indices_batching_dims"), strict=True))
    targets = op.axes("scatter_dims_to_operand_dims", x.rank)
    batch, starts = box_starts(indices, op.integer("index_vector_dim"), targets, paired)
    window = op.axes("update_window_dims", updates[0].rank)
    kept = other_axes(x.rank, op.integers("inserted_window_dims"), batching)
    lengths = {axis: updates[0].dims[own] for axis, own in zip(kept, window, strict=True)}
    sizes = [lengths.get(axis, 1) for axis in range(x.rank)]
    if any((known(dim - size) or 0) < 0 for dim, size in zip(x.dims, sizes) if dim != 0):
        raise InvalidArgumentError(f"a window of {sizes} does not fit {x}")
    order = [*other_axes(updates[0].rank, window), *window]
    places = [*range(len(batch)), *(len(batch) + axis for axis in kept)]
    dims = [*batch, *sizes]
    return Boxes(batch, starts, sizes), [
        u.transposed(order).whole().viewed(dims, places) for u in updates
    ]


def _all_within(bounded: Iterable[tuple[Value, Dim]]) -> Value:
    """Whether each lies between 0 and its last value."""
    tests = [
        test
        for x, last in bounded
        for test in (compare("GE", x, filled(0, x.dtype)), compare("LE", x, scalar(last, x.dtype)))
    ]
    return reduce(lambda a, b: apply("and", a, b), tests, filled(True, dtypes.bool))


def _with_one_box(
    combine: Combiner, inputs: Sequence[Value], starts: Sequence[Value], updates: Sequence[Value]
) -> list[Value]:
    x, sizes = inputs[0], updates[0].dims
    fits = _all_within((start, dim - size) for start, dim, size in zip(starts, x.dims, sizes))
    corner = corner_of(x, starts, sizes)
    olds = [sliced(x, corner, sizes) for x in inputs]
    news = combine(*olds, *updates)
    if fits.number is not True:
        news = [select(fits, new, old) for new, old in zip(news, olds)]
    return [with_box(x, new, corner) for x, new in zip(inputs, news, strict=True)]


def scattered_rows(
    combine: Combiner,
    tables: Sequence[Value],
    indices: Value,
    updates: Sequence[Value],
    *,
    are_unique: bool = False,
) -> list[Value]:
    """Combines each row of the updates into the row at its index, unless that is -1."""
    if combine.monoid:
        return [_by_monoid(combine.monoid, tables[0], indices, updates[0])]
    if not (are_unique or combine.gives_second_half):

        def step(index: Dim, *state: Value) -> list[Value]:
            sizes, zeros = [1, *updates[0].dims[1:]], [0] * (state[0].rank - 1)
            rows = [sliced(u, [index, *zeros], sizes) for u in updates]
            start = sliced(indices, [index], [1]).reshaped(())
            return _with_one_box(combine, state, [start, *map(scalar, zeros)], rows)

        return counted_loop(indices.dims[0], tables, step)
    # Each row of the result looks up the last update that is meant for it.
    dims, zero = tables[0].dims, filled(0, dtypes.int32)
    lasts = raw.UnsortedSegmentMax(iota(indices.dims, 0).tensor, indices.tensor, tensor_of(dims[0]))
    last = value_of(lasts, dims[:1])
    news = combine(*tables, *(rows_at(u, apply("maximum", last, zero)) for u in updates))
    is_updated = compare("GE", last, zero).broadcast(dims, [0])
    return [select(is_updated, new, old) for new, old in zip(news, tables, strict=True)]


def _by_monoid(monoid: str, table: Value, indices: Value, updates: Value) -> Value:
    if table.dtype.is_bool:
        table, updates = convert(table, dtypes.int32), convert(updates, dtypes.int32)
        return convert(_by_monoid(monoid, table, indices, updates), dtypes.bool)
    if monoid == "multiply":
        factors = raw.UnsortedSegmentProd(updates.tensor, indices.tensor, tensor_of(table.dims[0]))
        return apply("multiply", table, value_of(factors, table.dims))
    if monoid == "add" and table.number == 0:
        sums = raw.UnsortedSegmentSum(updates.tensor, indices.tensor, tensor_of(table.dims[0]))
        return value_of(sums, table.dims)
    zero = filled(0, indices.dtype)
    nothing = filled(-0.0, table.dtype) if monoid == "add" else identity_of(monoid, table.dtype)
    updates = select(compare("GE", indices, zero).broadcast(updates.dims, [0]), updates, nothing)
    rows = apply("maximum", indices, zero).reshaped([*indices.dims, 1])
    result = getattr(raw, _SCATTERS[monoid])(table.tensor, rows.tensor, updates.tensor)
    return value_of(result, table.dims)
