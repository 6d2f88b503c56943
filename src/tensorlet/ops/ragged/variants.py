"""Ops that carry ragged and other composite tensors in variants."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error, InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import box, unbox
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.formats import wire
from tensorlet.ops.array.support import shape_vector, zeros
from tensorlet.ops.gradient_support import Gradients, reshape_like
from tensorlet.ops.ragged.partitions import (
    check_nested_splits,
    row_count,
    splits_of,
    uniform_splits,
)
from tensorlet.ops.state import values as handles


def _names(types: Sequence[Any]) -> str:
    return ", ".join(dtypes.as_dtype(item).name for item in types)


@dataclass(frozen=True, eq=False)
class RaggedTensor:
    nested_splits: tuple[Array, ...]
    values: Array

    def zeros_like(self) -> "RaggedTensor":
        return replace(self, values=handles.zeros_like(self.values))

    def __add__(self, other: object) -> "RaggedTensor":
        if not isinstance(other, RaggedTensor):
            return NotImplemented
        mine, others = self.nested_splits, other.nested_splits
        if len(mine) != len(others) or not all(map(np.array_equal, mine, others)):
            raise InvalidArgumentError("ragged tensors can be added only if their rows are alike")
        return replace(self, values=handles.add(self.values, other.values))

    def rows(self) -> list["RaggedTensor"]:
        if not self.nested_splits:
            return [RaggedTensor((), self.values[i, ...]) for i in range(len(self.values))]
        rows = []
        for start, stop in pairwise(self.nested_splits[0].tolist()):
            nested = []
            for splits in self.nested_splits[1:]:
                nested.append(splits[start : stop + 1] - splits[start])
                start, stop = splits[start], splits[stop]
            rows.append(RaggedTensor(tuple(nested), self.values[start:stop]))
        return rows


@op("RaggedTensorToVariant", traits=Trait.IRREGULAR)
class RaggedTensorToVariant(Op):
    batched_input: bool

    def infer(self, nested: list[Spec], values: Spec) -> Shape:
        counts = [row_count(splits) for splits in nested]
        if nested or self.batched_input:
            values.require_min_rank(1, "the values")
        if not self.batched_input:
            return ()
        return (counts[0] if counts else values.dim(0),)

    def run(self, nested: list[Array], values: Array) -> Array:
        whole = RaggedTensor(tuple(splits.copy() for splits in nested), values.copy())
        if not self.batched_input:
            return box(whole)
        if nested:
            check_nested_splits(nested, values)
        return np.array(whole.rows(), object)

    def gradient(self, dy: Any, y: Any, nested: list[Any], values: Any) -> Gradients:
        splits = nested[0] if nested else np.zeros(0, np.int64)
        for inner in nested[1:]:
            splits = raw.GatherV2(inner, splits, 0)
        shape = shape_vector(values)
        return None, raw.RaggedTensorToVariantGradient(dy, splits, shape, Tvalues=values.dtype)


def _stacked(rows: Sequence[RaggedTensor], ragged_rank: int, dtype: DType) -> list[Array]:
    """The nested splits and the values of the ragged tensor that has these rows."""
    if any(row.values.ndim == 0 for row in rows):
        raise InvalidArgumentError("the values of a ragged tensor must not be a scalar")
    heights = [len(r.nested_splits[0]) - 1 if ragged_rank else len(r.values) for r in rows]
    nested = [splits_of(heights)]
    for level in range(ragged_rank):
        lengths = [np.diff(row.nested_splits[level]) for row in rows]
        nested.append(splits_of(np.concatenate([np.zeros(0, np.int64), *lengths])))
    filled = [row.values for row in rows if len(row.values)] or [row.values for row in rows[:1]]
    return [*nested, np.concatenate(filled) if filled else zeros([0], dtype.dtype)]


@op("RaggedTensorFromVariant", traits=Trait.IRREGULAR)
class RaggedTensorFromVariant(Op):
    input_ragged_rank: int
    output_ragged_rank: int
    Tvalues: DType
    Tsplits: DType

    def infer(self, encoded: Spec) -> list[Shape]:
        if encoded.rank is not None:
            self._held_rank(encoded.rank)
        return [*[(None,)] * self.output_ragged_rank, None]

    def _held_rank(self, outer_rank: int) -> int:
        """The ragged rank of each encoded tensor."""
        given, wanted = self.input_ragged_rank, self.output_ragged_rank
        if wanted == 0 and given <= 0 and outer_rank <= 1:
            return 0
        if wanted < outer_rank or given not in (-1, wanted - outer_rank):
            raise InvalidArgumentError(
                f"output_ragged_rank, {wanted}, must be input_ragged_rank, {given}, "
                f"plus the input's rank, {outer_rank}"
            )
        return wanted - outer_rank

    def _decoded(self, item: Any, ragged_rank: int) -> RaggedTensor:
        tensor = unbox(box(item), RaggedTensor)
        found = [part.dtype for part in (*tensor.nested_splits, tensor.values)]
        wanted = [self.Tsplits.dtype] * ragged_rank + [self.Tvalues.dtype]
        if found != wanted:
            raise InvalidArgumentError(
                f"the splits and values must be {_names(wanted)}, but are {_names(found)}"
            )
        return tensor

    def run(self, encoded: Array) -> list[Array]:
        ragged_rank = self._held_rank(encoded.ndim)
        rows = [self._decoded(item, ragged_rank) for item in encoded.flat]
        if encoded.ndim == 0:
            return [*rows[0].nested_splits, rows[0].values]
        if self.output_ragged_rank == 0:
            return [np.stack([r.values for r in rows]) if rows else zeros([0], self.Tvalues.dtype)]
        return uniform_splits(encoded.shape) + _stacked(rows, ragged_rank, self.Tvalues)

    def gradient(self, dy: list[Any], y: list[Any], encoded: Any) -> Gradients:
        outer_rank = encoded.spec.rank
        if outer_rank is None:
            is_told = self.input_ragged_rank >= 0
            outer_rank = self.output_ragged_rank - self.input_ragged_rank if is_told else 1
        nested = y[max(outer_rank - 1, 0) : -1]
        rows = raw.RaggedTensorToVariant(nested, dy[-1], batched_input=outer_rank > 0)
        return (reshape_like(rows, encoded),)


@op("RaggedTensorToVariantGradient", traits=Trait.IRREGULAR)
class RaggedTensorToVariantGradient(Op):
    Tvalues: DType

    def infer(self, encoded: Spec, splits: Spec, shape: Spec) -> Shape:
        return shape.as_shape("dense_values_shape")

    def run(self, encoded: Array, splits: Array, shape: Array) -> Array:
        dims = shape.tolist()
        pieces, room = [zeros([0], self.Tvalues.dtype)], math.prod(dims)
        for i, item in enumerate(encoded.flat):
            if isinstance(item, RaggedTensor):
                pieces.append(item.values.ravel())
                room -= item.values.size
                continue
            # A row that nothing was computed from has no gradient.
            height = splits[i + 1] - splits[i] if splits.ndim and splits.size else 1
            missing = [int(height), *dims[1:]] if encoded.ndim else dims
            room -= math.prod(missing)
            if room < 0 or min(missing, default=0) < 0:
                raise InvalidArgumentError(f"the row splits do not fit values of shape {dims}")
            pieces.append(zeros(missing, self.Tvalues.dtype).ravel())
        return np.concatenate(pieces).reshape(dims)


@dataclass(frozen=True, eq=False)
class CompositeTensor:
    spec_class: int
    """Which kind of composite tensor it is: sparse, ragged, one of the user's own, ..."""
    dtypes: tuple[DType, ...]
    components: tuple[Array, ...]

    def zeros_like(self) -> "CompositeTensor":
        return replace(self, components=tuple(map(handles.zeros_like, self.components)))

    def __add__(self, other: object) -> "CompositeTensor":
        if not isinstance(other, CompositeTensor):
            return NotImplemented
        shapes.merge_dims(len(self.components), len(other.components), "the numbers of components")
        return replace(self, components=tuple(map(handles.add, self.components, other.components)))


def _spec_class(metadata: bytes) -> int:
    """Field 1 of the type spec, which is field 1 of the metadata."""
    try:
        for tag, _, start, end in wire.fields(metadata):
            if tag == wire.tag(1):
                type_spec = metadata[start:end]
                for inner_tag, _, position, _ in wire.fields(type_spec):
                    if inner_tag == wire.tag(1, wire.VARINT):
                        return wire.read_varint(type_spec, position)[0]
    except Error:
        raise InvalidArgumentError("attr 'metadata' does not describe a composite tensor") from None
    return 0


class _CompositeOp(Op):
    metadata: bytes
    Tcomponents: tuple[DType, ...]

    def __post_init__(self) -> None:
        self.spec_class = _spec_class(self.metadata)


@op("CompositeTensorVariantFromComponents")
class CompositeTensorVariantFromComponents(_CompositeOp):
    def infer(self, components: list[Spec]) -> Shape:
        return ()

    def run(self, components: list[Array]) -> Array:
        held = tuple(component.copy() for component in components)
        return box(CompositeTensor(self.spec_class, self.Tcomponents, held))

    def gradient(self, dy: Any, y: Any, components: list[Any]) -> Gradients:
        attrs = {"metadata": self.metadata, "Tcomponents": self.Tcomponents}
        return (raw.CompositeTensorVariantToComponents(dy, **attrs),)


@op("CompositeTensorVariantToComponents")
class CompositeTensorVariantToComponents(_CompositeOp):
    def infer(self, encoded: Spec) -> list[Shape]:
        return [None] * len(self.Tcomponents)

    def run(self, encoded: Array) -> Sequence[Array]:
        tensor = unbox(encoded, CompositeTensor)
        if tensor.spec_class != self.spec_class:
            raise InvalidArgumentError("the variant holds another kind of composite tensor")
        if tensor.dtypes != self.Tcomponents:
            raise InvalidArgumentError(
                f"the components must be {_names(self.Tcomponents)}, "
                f"but are {_names(tensor.dtypes)}"
            )
        return tensor.components

    def gradient(self, dy: list[Any], y: list[Any], encoded: Any) -> Gradients:
        return (raw.CompositeTensorVariantFromComponents(dy, metadata=self.metadata),)
