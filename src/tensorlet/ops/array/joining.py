"""Ops that join tensors along an axis, and ops that take them apart."""

from itertools import accumulate
from operator import itemgetter
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Dims, Shape, TensorShape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.support import (
    add_dims,
    as_int32,
    divide_dim,
    vector_items,
    with_dim,
    with_known_items,
)
from tensorlet.ops.gradient_support import Gradients


@op("Pack", traits=Trait.SELECTING)
class Pack(Op):
    axis: int

    def infer(self, xs: list[Spec]) -> Shape | Spec:
        shape: Shape = None
        for x in xs:
            shape = shapes.merge(shape, x.shape, "the inputs' shapes")
        if shape is None:
            return None
        axis = shapes.checked_axis(self.axis, len(shape) + 1)
        stacked = (*shape[:axis], len(xs), *shape[axis:])
        return with_known_items(stacked, xs, lambda *items: np.stack(items))

    def run(self, xs: list[Array]) -> Array:
        return np.stack(xs, self.axis)

    def gradient(self, dy: Any, y: Any, xs: list[Any]) -> Gradients:
        return (raw.Unpack(dy, num=len(xs), axis=self.axis),)

    def decompose(self, xs: list[Any]) -> Any:
        layers = [raw.ExpandDims(x, self.axis) for x in xs]
        return layers[0] if len(xs) == 1 else raw.ConcatV2(layers, self.axis)


@op("Unpack", traits=Trait.SELECTING)
class Unpack(Op):
    num: int
    axis: int

    def infer(self, x: Spec) -> list[Any]:
        if x.shape is None:
            return [None] * self.num
        axis = shapes.checked_axis(self.axis, len(x.shape))
        shapes.merge_dims(x.shape[axis], self.num, f"the length of axis {axis} and attr 'num'")
        shape = x.shape[:axis] + x.shape[axis + 1 :]
        return [with_known_items(shape, [x], itemgetter(i)) for i in range(self.num)]

    def run(self, x: Array) -> list[Array]:
        layers = np.moveaxis(x, self.axis, 0)
        return [layers[i, ...] for i in range(self.num)]

    def gradient(self, dy: list[Any], y: list[Any], x: Any) -> Gradients:
        return (raw.Pack(dy, axis=self.axis),)

    def decompose(self, x: Any) -> list[Any]:
        layers = _slices(x, self.axis, [1] * self.num)
        return [raw.Squeeze(layer, squeeze_dims=[self.axis]) for layer in layers]


def _infer_concat(xs: list[Spec], axis: Spec) -> Shape | Spec:
    position = axis.item("the axis")
    rank = next((x.rank for x in xs if x.rank is not None), None)
    if rank is None:
        return None
    if rank == 0:
        raise InvalidArgumentError("scalars have no axis to be joined along; stack them instead")
    all_dims = [x.require_rank(rank, f"input {i}") for i, x in enumerate(xs)]
    if position is None:
        return shapes.unknown(rank)
    position = shapes.checked_axis(position, rank)
    common: Any = with_dim(all_dims[0], position, None)
    for dims in all_dims[1:]:
        if not shapes.are_compatible(common, dims):
            found = " and ".join(map(shapes.describe, (all_dims[0], dims)))
            raise InvalidArgumentError(f"shapes {found} may differ only on axis {position}")
        common = shapes.merge(common, with_dim(dims, position, None))
    shape = with_dim(common, position, add_dims(*(dims[position] for dims in all_dims)))
    return with_known_items(shape, xs, lambda *items: np.concatenate(items))


def _concat_gradient(dy: Any, xs: list[Any], axis: Any) -> list[Any]:
    position = axis.spec.item()
    lengths = [None if position is None else x.spec.dim(position) for x in xs]
    if None not in lengths:
        return raw.SplitV(dy, lengths, position, num_split=len(xs))
    sizes = raw.ShapeN(xs)
    offsets = raw.ConcatOffset(raw.Reshape(as_int32(axis), np.zeros(0, np.int32)), sizes)
    return [raw.Slice(dy, offset, size) for offset, size in zip(offsets, sizes)]


@op("ConcatV2", traits=Trait.SELECTING)
class ConcatV2(Op):
    def infer(self, xs: list[Spec], axis: Spec) -> Shape | Spec:
        return _infer_concat(xs, axis)

    def run(self, xs: list[Array], axis: Array) -> Array:
        return np.concatenate(xs, axis.item())

    def gradient(self, dy: Any, y: Any, xs: list[Any], axis: Any) -> Gradients:
        return _concat_gradient(dy, xs, axis), None


@op("Concat")
class Concat(Op):
    def infer(self, axis: Spec, xs: list[Spec]) -> Shape | Spec:
        return _infer_concat(xs, axis)

    def run(self, axis: Array, xs: list[Array]) -> Array:
        return np.concatenate(xs, axis.item())

    def gradient(self, dy: Any, y: Any, axis: Any, xs: list[Any]) -> Gradients:
        return None, _concat_gradient(dy, xs, axis)

    def decompose(self, axis: Any, xs: list[Any]) -> Any:
        return raw.ConcatV2(xs, axis)


@op("ParallelConcat")
class ParallelConcat(Op):
    shape: TensorShape

    def infer(self, xs: list[Spec]) -> Shape:
        dims = self.shape.dims
        if not shapes.is_static(dims) or not dims:
            raise InvalidArgumentError(f"attr 'shape' must give every length, but is {self.shape}")
        shapes.merge_dims(dims[0], len(xs), "the first length and the number of inputs")
        for x in xs:
            shapes.merge(x.shape, (1, *dims[1:]), "an input's shape and one row of attr 'shape'")
        return dims

    def run(self, xs: list[Array]) -> Array:
        return np.concatenate(xs)


def _spans(lengths: Any) -> list[slice]:
    return [slice(end - length, end) for length, end in zip(lengths, accumulate(lengths))]


def _infer_pieces(x: Spec, axis: int, lengths: Dims) -> list[Any]:
    assert x.shape is not None
    pieces = [with_dim(x.shape, axis % len(x.shape), length) for length in lengths]
    if None in lengths:
        return pieces
    return [
        with_known_items(piece, [x], itemgetter(span))
        for piece, span in zip(pieces, _spans(lengths))
    ]


def _pieces(x: Array, axis: int, lengths: Any) -> list[Array]:
    before = (slice(None),) * (axis % x.ndim)
    return [x[(*before, span)] for span in _spans(lengths)]


def _slices(x: Any, axis: int, lengths: Any) -> list[Any]:
    dims = x.spec.shape
    axis %= len(dims)
    origin = (0,) * len(dims)
    return [
        raw.Slice(x, with_dim(origin, axis, span.start), with_dim(dims, axis, length))
        for span, length in zip(_spans(lengths), lengths)
    ]


def _rejoined(dy: list[Any], axis: Any) -> Any:
    return dy[0] if len(dy) == 1 else raw.ConcatV2(dy, axis)


@op("Split", traits=Trait.SELECTING)
class Split(Op):
    num_split: int

    def infer(self, axis: Spec, x: Spec) -> list[Any]:
        axis.require_rank(0, "split_dim")
        position = axis.item()
        if position is None or x.shape is None:
            return [shapes.unknown(x.rank)] * self.num_split
        return _infer_pieces(x, position, self._lengths(x.dim(position)))

    def _lengths(self, total: Dim) -> Dims:
        return (divide_dim(total, self.num_split, "the length of the axis"),) * self.num_split

    def run(self, axis: Array, x: Array) -> list[Array]:
        position = axis.item()
        return _pieces(x, position, self._lengths(x.shape[position]))

    def gradient(self, dy: list[Any], y: list[Any], axis: Any, x: Any) -> Gradients:
        return None, _rejoined(dy, axis)

    def decompose(self, axis: Any, x: Any) -> list[Any] | None:
        position = axis.spec.item()
        if position is None:
            return None
        return _slices(x, position, self._lengths(x.spec.dim(position)))


def _resolve_lengths(sizes: Any, total: Dim) -> Dims:
    """The sizes, of which one -1 takes what the others leave."""
    if sizes.count(-1) > 1 or any(size is not None and size < -1 for size in sizes):
        raise InvalidArgumentError(
            f"size_splits may hold one -1 and no other negative, but is {shapes.describe(sizes)}"
        )
    taken = add_dims(*(size for size in sizes if size != -1))
    rest = None if taken is None or total is None else total - taken
    if rest is not None and (rest < 0 or (rest and -1 not in sizes)):
        raise InvalidArgumentError(
            f"size_splits {shapes.describe(sizes)} must add up to the axis's length, {total}"
        )
    return tuple(rest if size == -1 else size for size in sizes)


@op("SplitV", traits=Trait.SELECTING)
class SplitV(Op):
    num_split: int

    def infer(self, x: Spec, sizes: Spec, axis: Spec) -> list[Any]:
        lengths = vector_items(sizes, self.num_split, "size_splits")
        position = axis.item("split_dim")
        if position is None or x.shape is None:
            return [shapes.unknown(x.rank)] * self.num_split
        return _infer_pieces(x, position, _resolve_lengths(lengths, x.dim(position)))

    def run(self, x: Array, sizes: Array, axis: Array) -> list[Array]:
        position = axis.item()
        return _pieces(x, position, _resolve_lengths(sizes.tolist(), x.shape[position]))

    def gradient(self, dy: list[Any], y: list[Any], x: Any, sizes: Any, axis: Any) -> Gradients:
        return _rejoined(dy, axis), None, None

    def decompose(self, x: Any, sizes: Any, axis: Any) -> list[Any] | None:
        position = axis.spec.item()
        if position is None or sizes.spec.value is None:
            return None
        return _slices(x, position, _resolve_lengths(sizes.spec.items(), x.spec.dim(position)))
