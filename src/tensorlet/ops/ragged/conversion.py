"""Ops that turn a ragged tensor into a dense or a sparse one."""

import math
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.support import add_dims, check_indices
from tensorlet.ops.gradient_support import Gradients, reshape_like, size_of, unbroadcast, where
from tensorlet.ops.ragged.partitions import (
    check_nested_splits,
    check_splits,
    row_count,
    row_ids,
    splits_of,
    steps_within,
    uniform_splits,
)
from tensorlet.ops.sparse.coordinates import part_shapes


def _coordinates(nested: list[Array]) -> Array:
    """The full index of each innermost item."""
    table = np.arange(len(nested[0]) - 1)[:, None]
    for splits in nested:
        table = np.column_stack([table[row_ids(splits)], steps_within(np.diff(splits))])
    return table


def _widths(nested: list[Array]) -> list[int]:
    return [int(np.diff(splits).max(initial=0)) for splits in nested]


@op("RaggedTensorToSparse", traits=Trait.IRREGULAR)
class RaggedTensorToSparse(Op):
    def infer(self, nested: list[Spec], values: Spec) -> list[Shape]:
        for splits in nested:
            row_count(splits)
        values.require_min_rank(1, "the values")
        return part_shapes(add_dims(len(nested), values.rank), values.size)

    def run(self, nested: list[Array], values: Array) -> list[Any]:
        check_nested_splits(nested, values)
        shape = [len(nested[0]) - 1, *_widths(nested), *values.shape[1:]]
        return [_coordinates(nested + uniform_splits(values.shape)), values.ravel(), shape]

    def gradient(self, dy: Any, y: Any, nested: list[Any], values: Any) -> Gradients:
        return None, reshape_like(dy[1], values)


@op("RaggedTensorToTensor", traits=Trait.IRREGULAR)
class RaggedTensorToTensor(Op):
    row_partition_types: tuple[bytes, ...]

    def __post_init__(self) -> None:
        kinds = self.row_partition_types
        self.has_height = kinds[:1] == (b"FIRST_DIM_SIZE",)
        self.kinds = kinds[self.has_height :]
        is_known = set(self.kinds) <= {b"ROW_SPLITS", b"VALUE_ROWIDS"}
        if not self.kinds or not is_known or kinds[0] == b"VALUE_ROWIDS":
            found = b", ".join(kinds).decode(errors="replace")
            raise InvalidArgumentError(
                "row_partition_types must be ROW_SPLITS and VALUE_ROWIDS, with FIRST_DIM_SIZE "
                f"before a leading VALUE_ROWIDS, but is {found}"
            )

    def infer(self, shape: Spec, values: Spec, default: Spec, partitions: list[Spec]) -> Shape:
        shapes.merge_dims(
            len(partitions), len(self.row_partition_types), "the numbers of partitions and types"
        )
        if self.has_height:
            partitions[0].require_rank(0, "the first length")
        for kind, partition in zip(self.kinds, partitions[self.has_height :]):
            partition.require_rank(1, "a partition")
            if kind == b"ROW_SPLITS":
                row_count(partition)
        dims = values.require_min_rank(1, "the values")
        if dims is None:
            return _wanted_shape(shape)
        if not shapes.are_compatible(shapes.broadcast(default.shape, dims[1:]), dims[1:]):
            raise InvalidArgumentError(
                f"default_value, of shape {shapes.describe(default.shape)}, "
                f"must broadcast to {shapes.describe(dims[1:])}"
            )
        own = (None,) * (len(self.kinds) + 1) + dims[1:]
        found: Any = shapes.merge(own, _wanted_shape(shape), "the tensor's shape and input 'shape'")
        if found[0] is None and not self.has_height and _leaves_height_free(shape):
            return (row_count(partitions[0]), *found[1:])
        return found

    def _nested_splits(self, partitions: list[Array]) -> list[Array]:
        rows = partitions[0].item() if self.has_height else len(partitions[0]) - 1
        if rows < 0:
            raise InvalidArgumentError(f"the first length must not be negative, but is {rows}")
        nested = []
        for kind, splits in zip(self.kinds, partitions[self.has_height :]):
            require_memory(8 * rows, "the splits of its rows")
            if kind == b"VALUE_ROWIDS":
                check_indices(splits, rows, "value_rowids")
                if (splits[1:] < splits[:-1]).any():
                    raise InvalidArgumentError("value_rowids must be sorted")
                splits = splits_of(np.bincount(splits, minlength=rows))
            check_splits(splits, None)
            if len(splits) - 1 > rows:
                raise InvalidArgumentError(f"the splits give {len(splits) - 1} rows, not {rows}")
            nested.append(np.pad(splits, (0, rows + 1 - len(splits)), "edge"))
            rows = int(splits[-1])
        return nested

    def run(self, shape: Array, values: Array, default: Array, partitions: list[Array]) -> Array:
        nested = self._nested_splits(partitions)
        if nested[-1][-1] > len(values):
            raise InvalidArgumentError(f"the rows need {nested[-1][-1]} values, not {len(values)}")
        outer = [len(nested[0]) - 1, *_widths(nested)]
        if shape.ndim:
            outer = [own if given < 0 else given for own, given in zip(outer, shape.tolist())]
        require_memory(math.prod((*outer, *values.shape[1:], values.itemsize)))
        dense = np.full((math.prod(outer), *values.shape[1:]), default, values.dtype)
        if dense.size:
            table = _coordinates(nested)
            (kept,) = np.nonzero((table < outer).all(axis=1))
            dense[np.ravel_multi_index(tuple(table[kept].T), outer)] = values[kept]
        return dense.reshape(*outer, *values.shape[1:])

    def gradient(
        self, dy: Any, y: Any, shape: Any, values: Any, default: Any, partitions: list[Any]
    ) -> Gradients:
        places = reshape_like(raw.Range(0, size_of(values), 1), values)
        kinds = self.row_partition_types
        sources = raw.RaggedTensorToTensor(shape, places, -1, partitions, row_partition_types=kinds)
        return (
            None,
            lambda: reshape_like(raw.UnsortedSegmentSum(dy, sources, size_of(values)), values),
            lambda: unbroadcast(where(sources < 0, dy), default),
            None,
        )


def _wanted_shape(shape: Spec) -> Shape:
    """A vector has -1 for each length that is left free, and the scalar -1 leaves all free."""
    items = shape.items()
    if shape.rank != 0:
        shape.require_rank(1, "shape")
    if any(
        item is not None and (item < -1 or (item >= 0 and not shape.rank)) for item in items or ()
    ):
        raise InvalidArgumentError(f"{shapes.describe(items)} is not a shape")
    if not shape.rank or items is None:
        return None
    return tuple(None if item == -1 else item for item in items)


def _leaves_height_free(shape: Spec) -> bool:
    return shape.rank == 0 or (shape.items() or (None,))[0] == -1
