"""Ops that rearrange the entries of sparse tensors."""

import math
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.reshaping import resolve_shape
from tensorlet.ops.array.scattering import flat_positions
from tensorlet.ops.array.support import check_indices, vector_items
from tensorlet.ops.gradient_support import Gradients, size_of, unbroadcast
from tensorlet.ops.sparse.coordinates import (
    check_canonical,
    check_parts,
    find_rows,
    part_shapes,
    row_major_order,
)


@op("SparseToDense", traits=Trait.IRREGULAR)
class SparseToDense(Op):
    """The indices of a vector may be a vector, or a scalar if there is one."""

    validate_indices: bool

    def infer(self, indices: Spec, shape: Spec, values: Spec, default: Spec) -> Shape:
        default.require_rank(0, "default_value")
        if indices.shape is not None:
            table = Spec(indices.dtype, indices.shape + (1,) * (2 - len(indices.shape)))
            check_parts(table, None if values.rank in (0, None) else values, shape)
        return shape.as_shape()

    def run(self, indices: Array, shape: Array, values: Array, default: Array) -> Array:
        table = indices if indices.ndim == 2 else indices.reshape(-1, 1)
        if self.validate_indices:
            check_canonical(table, shape)
        dense = np.full(shape.tolist(), default, default.dtype)
        positions, _ = flat_positions(table, dense.shape)
        dense.reshape(-1)[positions] = values
        return dense

    def gradient(
        self, dy: Any, y: Any, indices: Any, shape: Any, values: Any, default: Any
    ) -> Gradients:
        if indices.spec.rank != 2:
            indices = raw.Reshape(indices, [-1, size_of(shape)])
        picked = raw.GatherNd(dy, indices)
        return (
            None,
            None,
            lambda: unbroadcast(picked, values),
            lambda: raw.Sum(raw.Reshape(dy, [-1]), 0) - raw.Sum(picked, 0),
        )


@op("SparseReorder")
class SparseReorder(Op):
    def infer(self, indices: Spec, values: Spec, shape: Spec) -> list[Shape]:
        count, rank = check_parts(indices, values, shape)
        shape.as_shape()
        return part_shapes(rank, count)[:2]

    def run(self, indices: Array, values: Array, shape: Array) -> list[Array]:
        order = row_major_order(indices)
        return [indices[order], values[order]]

    def gradient(self, dy: Any, y: Any, indices: Any, values: Any, shape: Any) -> Gradients:
        _, order = raw.SparseReorder(indices, raw.Range(0, size_of(values), 1), shape)
        return None, raw.GatherV2(dy[1], raw.InvertPermutation(order), 0), None


@op("SparseReshape", traits=Trait.IRREGULAR)
class SparseReshape(Op):
    def infer(self, indices: Spec, shape: Spec, new_shape: Spec) -> list[Shape | Spec]:
        count, _ = check_parts(indices, None, shape)
        (rank,) = new_shape.require_rank(1, "new_shape")
        wanted = new_shape.items()
        if wanted is None:
            return [(count, rank), (rank,)]
        if -1 in wanted and 0 in wanted:
            raise InvalidArgumentError(f"the -1 in {shapes.describe(wanted)} could be any length")
        return [(count, rank), Spec.of_items(dtypes.int64, resolve_shape(shape.as_shape(), wanted))]

    def run(self, indices: Array, shape: Array, new_shape: Array) -> list[Any]:
        source = tuple(shape.tolist())
        target: Any = resolve_shape(source, tuple(new_shape.tolist()))
        if source == target:
            return [indices, shape]
        if len(indices) and not math.prod(source):
            raise InvalidArgumentError(f"shape {list(source)} has no room for any entry")
        rest = indices @ np.array(
            [math.prod(source[i + 1 :]) for i in range(len(source))], np.int64
        )
        moved = np.empty((len(indices), len(target)), np.int64)
        for axis in range(len(target)):
            moved[:, axis], rest = np.divmod(rest, math.prod(target[axis + 1 :]))
        return [moved, target]


@op("SparseConcat")
class SparseConcat(Op):
    concat_dim: int
    differentiable = False

    def infer(self, indices: list[Spec], values: list[Spec], sizes: list[Spec]) -> list[Shape]:
        counts, ranks = zip(*map(check_parts, indices, values, sizes))
        rank: Dim = None
        for other in ranks:
            rank = shapes.merge_dims(rank, other, "the inputs' ranks")
        if rank is not None:
            shapes.checked_axis(self.concat_dim, rank, "concat_dim")
        return part_shapes(rank, None if None in counts else sum(counts))

    def run(self, indices: list[Array], values: list[Array], sizes: list[Array]) -> list[Array]:
        table, axis = np.array(sizes), self.concat_dim
        differs = table != table[0]
        differs[:, axis] = False
        if np.count_nonzero(differs | (table < 0)):
            raise InvalidArgumentError(
                f"shapes {table.tolist()} cannot be joined along axis {axis}"
            )
        lengths = table[:, axis]
        joined = np.concatenate(indices)
        joined[:, axis] += (lengths.cumsum() - lengths).repeat([len(v) for v in values])
        shape = table[0].copy()
        shape[axis] = lengths.sum()
        order = row_major_order(joined)
        return [joined.take(order, 0), np.concatenate(values)[order], shape]


def _window(indices: Array, values: Array, start: Array, size: Array) -> list[Array]:
    inside = np.ones(len(indices), bool)
    for column, first, length in zip(indices.T, start, size):
        inside &= ((moved := column - first) >= 0) & (moved < length)
    (rows,) = inside.nonzero()
    return [indices.take(rows, 0) - start, values.take(rows)]


@op("SparseSplit")
class SparseSplit(Op):
    num_split: int

    def infer(self, axis: Spec, indices: Spec, values: Spec, shape: Spec) -> list[Shape]:
        axis.require_rank(0, "split_dim")
        _, rank = check_parts(indices, values, shape)
        shape.as_shape()
        return [part for part in part_shapes(rank) for _ in range(self.num_split)]

    def run(self, axis: Array, indices: Array, values: Array, shape: Array) -> list[Array]:
        position = shapes.checked_axis(axis, len(shape), "split_dim")
        length = int(shape[position])
        if self.num_split > length:
            raise InvalidArgumentError(
                f"an axis of length {length} cannot be split into {self.num_split} parts"
            )
        column = indices[:, position]
        check_indices(column, length)
        least, longer = divmod(length, self.num_split)
        pieces, start = [], 0
        for i in range(self.num_split):
            size = shape.copy()
            size[position] = least + (i < longer)
            inside = (column >= start) & (column < start + size[position])
            moved = indices.compress(inside, 0)
            moved[:, position] -= start
            pieces.append((moved, values.compress(inside), size))
            start += size[position]
        return [part for parts in zip(*pieces) for part in parts]


@op("SparseSlice")
class SparseSlice(Op):
    def infer(
        self, indices: Spec, values: Spec, shape: Spec, start: Spec, size: Spec
    ) -> list[Shape]:
        _, rank = check_parts(indices, values, shape)
        vector_items(start, rank, "start")
        vector_items(size, rank, "size")
        shape.as_shape()
        size.as_shape("size")
        return part_shapes(rank)

    def run(
        self, indices: Array, values: Array, shape: Array, start: Array, size: Array
    ) -> list[Array]:
        return [*_window(indices, values, start, size), np.clip(shape - start, 0, size)]

    def gradient(
        self, dy: Any, y: Any, indices: Any, values: Any, shape: Any, start: Any, size: Any
    ) -> Gradients:
        return None, raw.SparseSliceGrad(dy[1], indices, start, y[0]), None, None, None


@op("SparseSliceGrad")
class SparseSliceGrad(Op):
    def infer(self, dy: Spec, indices: Spec, start: Spec, kept: Spec) -> Shape:
        check_parts(kept, dy, start, "the slice's")
        return check_parts(indices, None, start, "the input's")[:1]

    def run(self, dy: Array, indices: Array, start: Array, kept: Array) -> Array:
        # The slice keeps its entries in order, so one pass finds them, even those that repeat.
        (sources,) = np.nonzero(find_rows(indices, kept + start) >= 0)
        if not np.array_equal(indices[sources], kept + start):
            raise InvalidArgumentError(
                "the slice's indices are not those of the input, in their order"
            )
        dx = np.zeros(len(indices), dy.dtype)
        dx[sources] = dy
        return dx

    def gradient(
        self, ddx: Any, dx: Any, dy: Any, indices: Any, start: Any, kept: Any
    ) -> Gradients:
        places = raw.Range(1, size_of(dy) + 1, 1)
        sources = raw.Where(raw.SparseSliceGrad(places, indices, start, kept))
        return raw.GatherNd(ddx, sources), None, None, None


def _fill_empty_rows(indices: Array, values: Array, count: int, default: Array) -> list[Array]:
    rows = indices[:, 0]
    if count < 0:
        raise InvalidArgumentError(f"the number of rows must not be negative, but is {count}")
    check_indices(rows, count, "the row of indices")
    require_memory(8 * int(count) * indices.shape[1])
    is_empty = np.bincount(rows, minlength=count) == 0
    if not np.count_nonzero(is_empty) and not np.count_nonzero(rows[1:] < rows[:-1]):
        return [indices, values, is_empty, np.arange(len(rows))]
    added = np.zeros((np.count_nonzero(is_empty), indices.shape[1]), np.int64)
    (added[:, 0],) = np.nonzero(is_empty)
    all_indices = np.concatenate([indices, added])
    all_values = np.concatenate([values, np.full(len(added), default, values.dtype)])
    order = np.argsort(all_indices[:, 0], kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return [all_indices[order], all_values[order], is_empty, places[: len(rows)]]


class _FillEmptyRows(Op):
    def gradient(
        self, dy: Any, y: Any, indices: Any, values: Any, size: Any, default: Any
    ) -> Gradients:
        of_values, of_default = raw.SparseFillEmptyRowsGrad(y[3], dy[1])
        return None, of_values, None, of_default


@op("SparseFillEmptyRows", traits=Trait.IRREGULAR)
class SparseFillEmptyRows(_FillEmptyRows):
    def infer(self, indices: Spec, values: Spec, shape: Spec, default: Spec) -> list[Shape]:
        count, rank = check_parts(indices, values, shape)
        default.require_rank(0, "default_value")
        if rank == 0:
            raise InvalidArgumentError("a scalar has no rows")
        dims = shape.as_shape()
        return [(None, rank), (None,), (None,) if dims is None else dims[:1], (count,)]

    def run(self, indices: Array, values: Array, shape: Array, default: Array) -> list[Array]:
        return _fill_empty_rows(indices, values, int(shape[0]), default)


@op("RaggedFillEmptyRows", traits=Trait.IRREGULAR)
class RaggedFillEmptyRows(_FillEmptyRows):
    def infer(self, rows: Spec, values: Spec, count: Spec, default: Spec) -> list[Shape]:
        count.require_rank(0, "nrows")
        default.require_rank(0, "default_value")
        given = rows.require_rank(1, "value_rowids")
        entries = shapes.merge(given, values.shape, "the shapes of value_rowids and values")
        return [(None,), (None,), Spec.of_items(dtypes.int64, [count.item()]).as_shape(), entries]

    def run(self, rows: Array, values: Array, count: Array, default: Array) -> list[Array]:
        indices, *rest = _fill_empty_rows(rows[:, None], values, count.item(), default)
        return [indices[:, 0], *rest]


@op("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad", traits=Trait.IRREGULAR)
class FillEmptyRowsGrad(Op):
    def infer(self, places: Spec, dy: Spec) -> list[Shape]:
        dy.require_rank(1, "grad_values")
        return [places.require_rank(1, "reverse_index_map"), ()]

    def run(self, places: Array, dy: Array) -> list[Array]:
        check_indices(places, len(dy), "reverse_index_map")
        return [dy[places], np.delete(dy, places).sum()]

    def gradient(self, dd: list[Any], d: list[Any], places: Any, dy: Any) -> Gradients:
        size = raw.Shape(dy, out_type=dtypes.int64)
        return None, raw.SparseToDense(places, size, dd[0], dd[1], validate_indices=False)
