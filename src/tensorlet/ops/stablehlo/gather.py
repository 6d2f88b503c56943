"""The rule of `gather`. Every form of it comes down to rows of a table, at flat indices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.ops.stablehlo.arithmetic import apply, convert
from tensorlet.ops.stablehlo.arrays import as_index, corner_of, row_of, sliced
from tensorlet.ops.stablehlo.dims import Dim, known, product, static
from tensorlet.ops.stablehlo.instruction import Instruction, other_axes, rule
from tensorlet.ops.stablehlo.values import Value, filled, iota, scalar, value_of


@dataclass(frozen=True)
class Boxes:
    """The slices that a gather reads, or the windows that a scatter writes."""

    batch: Sequence[Dim]
    """There is a box for each position in these dims."""
    starts: Mapping[int, Value]
    """By the operand's axis. They have the dims `batch`. Along other axes a box starts at 0."""
    sizes: Sequence[Dim]

    @property
    def indexed(self) -> list[int]:
        return sorted(self.starts)

    @property
    def rest(self) -> list[int]:
        return other_axes(len(self.sizes), self.indexed)

    @property
    def grid(self) -> list[Dim]:
        """There is a row for each position in these dims."""
        return [*self.batch, *(self.sizes[axis] for axis in self.indexed)]

    @property
    def row_order(self) -> list[int]:
        """The order of the axes of all boxes, [*batch, *sizes], in which the grid comes first."""
        count = len(self.batch)
        return [*range(count), *(count + axis for axis in (*self.indexed, *self.rest))]

    def on_grid(self, x: Value) -> Value:
        return x.broadcast(self.grid, range(x.rank))

    def coordinates(self) -> dict[int, Value]:
        found = {}
        for place, axis in enumerate(self.indexed, len(self.batch)):
            found[axis] = start = self.on_grid(self.starts[axis])
            if self.sizes[axis] != 1:
                found[axis] = apply("add", start, iota(self.grid, place, start.dtype))
        return found

    def table(self, x: Value) -> Value:
        rows = product(x.dims[axis] for axis in self.indexed)
        moved = x.transposed([*self.indexed, *self.rest])
        return moved.reshaped([rows, *moved.dims[len(self.indexed) :]])

    def row_indices(self, x: Value, coordinates: Mapping[int, Value]) -> Value:
        flat = None
        for axis, coordinate in coordinates.items():
            if flat is not None:
                flat = apply("multiply", flat, scalar(x.dims[axis], flat.dtype))
            flat = coordinate if flat is None else apply("add", flat, coordinate)
        return filled(0, dtypes.int32, self.grid) if flat is None else flat


def box_starts(
    indices: Value, vector_axis: int, targets: Sequence[int], paired: Mapping[int, int]
) -> tuple[list[Dim], dict[int, Value]]:
    """The batch dims and the starts. `paired` has, for each of the operand's batching dims, that
    of the indices."""
    if not 0 <= vector_axis <= indices.rank:
        raise InvalidArgumentError(f"index_vector_dim {vector_axis} is not an axis of {indices}")
    if vector_axis == indices.rank:
        indices = indices.reshaped([*indices.dims, 1])
    if static(indices.dims[vector_axis]) != len(targets):
        raise InvalidArgumentError(f"{indices} does not hold an index for each of {list(targets)}")
    indices, axes = as_index(indices), other_axes(indices.rank, [vector_axis])
    batch = [indices.dims[axis] for axis in axes]
    starts = {axis: row_of(indices, vector_axis, i) for i, axis in enumerate(targets)}
    for axis, other in paired.items():
        starts[axis] = iota(batch, axes.index(other), indices.dtype)
    return batch, starts


def rows_at(table: Value, indices: Value) -> Value:
    """The indices must be in range."""
    table, indices = (x.whole() if x.loose else x for x in (table, indices))
    dims = [*indices.dims, *table.dims[1:]]
    axes = [None if axis is None else axis - 1 + indices.rank for axis in table.axes]
    if 0 not in table.axes:
        return value_of(table.stored, dims, axes)
    place = table.axes.index(0)
    picked = raw.GatherV2(table.stored, indices.arranged(indices.held), place)
    return value_of(picked, dims, [*axes[:place], *indices.held, *axes[place + 1 :]])


def _read(x: Value, boxes: Boxes, in_range: Sequence[int]) -> Value:
    """[*batch, *sizes]. The starts along the axes `in_range` need no clamping."""
    sizes, dims = boxes.sizes, [*boxes.batch, *boxes.sizes]
    if 0 in dims:
        return filled(0, x.dtype, dims)
    if all(dim == 1 for dim in boxes.batch):
        zero = filled(0, dtypes.int32)
        firsts = [boxes.starts.get(axis, zero).reshaped(()) for axis in range(x.rank)]
        return sliced(x, corner_of(x, firsts, sizes), sizes).reshaped(dims)
    starts = {}
    for axis, start in boxes.starts.items():
        if axis in in_range:
            starts[axis] = start
        elif sizes[axis] != x.dims[axis]:
            last = scalar(x.dims[axis] - sizes[axis], start.dtype)
            starts[axis] = apply("minimum", apply("maximum", start, filled(0, start.dtype)), last)
    boxes = Boxes(boxes.batch, starts, sizes)
    x = sliced(x, [0] * x.rank, [x.dims[a] if a in starts else sizes[a] for a in range(x.rank)])
    rows = rows_at(boxes.table(x), boxes.row_indices(x, boxes.coordinates()))
    return rows.viewed(dims, boxes.row_order)


@rule("gather")
def _gather(op: Instruction, x: Value, indices: Value) -> Value:
    sizes, targets = op.per_axis("slice_sizes", x.rank), op.axes("start_index_map", x.rank)
    if any((known(dim - size) or 0) < 0 for dim, size in zip(x.dims, sizes)):
        raise InvalidArgumentError(f"a slice of {sizes} does not fit {x}")
    batching = op.axes("operand_batching_dims", x.rank)
    paired = dict(zip(batching, op.integers("start_indices_batching_dims"), strict=True))
    batch, starts = box_starts(indices, op.integer("index_vector_dim"), targets, paired)
    kept = other_axes(x.rank, op.integers("collapsed_slice_dims"), batching)
    if any(known(size) not in (0, 1, None) for axis, size in enumerate(sizes) if axis not in kept):
        raise InvalidArgumentError(f"a slice of {sizes} cannot be collapsed")
    sizes = [size if axis in kept else 1 for axis, size in enumerate(sizes)]
    found = _read(x, Boxes(batch, starts, sizes), batching)
    found = found.reshaped([*batch, *(sizes[axis] for axis in kept)])
    offsets = op.axes("offset_dims", found.rank)
    if len(offsets) != len(kept):
        raise InvalidArgumentError(f"offset_dims {offsets} must name {len(kept)} axes")
    return found.moved([*other_axes(found.rank, offsets), *offsets])


@rule("dynamic_gather")
def _dynamic_gather(op: Instruction, x: Value, indices: Value, sizes: Value) -> Value:
    return op.as_op("gather", x, indices, slice_sizes=sizes.as_dims())


@rule("torch_index_select")
def _torch_index_select(op: Instruction, x: Value, indices: Value) -> Value:
    axis, batch = op.axis("dim", x.rank), op.integer("batch_dims")
    picked = raw.GatherV2(x.tensor, convert(indices, dtypes.int64).tensor, axis, batch_dims=batch)
    return value_of(picked, [*x.dims[:axis], *indices.dims[batch:], *x.dims[axis + 1 :]])
