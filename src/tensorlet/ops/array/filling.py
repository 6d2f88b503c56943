"""Ops that make a tensor by repeating a value or another tensor."""

from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.support import (
    as_int32,
    divide_dim,
    is_known,
    lenient_shape,
    multiply_dims,
    shape_vector,
    vector_items,
    with_known_items,
    zeros,
)
from tensorlet.ops.gradient_support import Gradients, rank_of, reshape_like, unbroadcast
from tensorlet.ops.state.values import zeros_like

_MOST_COMPARED_CLASSES = 1 << 16


@op("Fill")
class Fill(Op):
    def infer(self, dims: Spec, value: Spec) -> Shape:
        if value.shape not in ((1,), (None,)):
            value.require_rank(0, "the value")
        return lenient_shape(dims, "dims")

    def run(self, dims: Array, value: Array) -> Array:
        return np.full(dims.ravel().tolist(), value.reshape(()), value.dtype)

    def gradient(self, dy: Any, y: Any, dims: Any, value: Any) -> Gradients:
        return None, reshape_like(raw.Sum(raw.Reshape(dy, [-1]), 0), value)

    def decompose(self, dims: Any, value: Any) -> Any:
        is_plain = dims.spec.rank == 1 and value.spec.rank == 0
        return raw.BroadcastTo(value, dims) if is_plain else None


@op("Empty")
class Empty(Op):
    dtype: DType
    ignored = ("init",)  # It is always zeroed.

    def infer(self, shape: Spec) -> Shape:
        return shape.as_shape()

    def run(self, shape: Array) -> Array:
        return zeros(shape.tolist(), self.dtype.dtype)


@op("ZerosLike")
class ZerosLike(Op):
    T: DType
    differentiable = False

    def infer(self, x: Spec) -> Shape | Spec:
        if x.dtype is dtypes.variant:
            return x.without_value()
        return with_known_items(x.shape, [x], np.zeros_like)

    def run(self, x: Array) -> Array:
        return zeros_like(x) if self.T is dtypes.variant else zeros(x.shape, x.dtype)

    def decompose(self, x: Any) -> Any:
        return _broadcast_number(0, x)


@op("OnesLike")
class OnesLike(Op):
    differentiable = False

    def infer(self, x: Spec) -> Shape | Spec:
        return with_known_items(x.shape, [x], np.ones_like)

    def run(self, x: Array) -> Array:
        return np.ones(x.shape, x.dtype)

    def decompose(self, x: Any) -> Any:
        return _broadcast_number(1, x)


def _broadcast_number(number: int, like: Any) -> Any:
    if not (like.dtype.is_floating or like.dtype.is_integer):
        return None
    return raw.BroadcastTo(np.array(number, like.dtype.dtype), shape_vector(like))


@op("BroadcastTo", traits=Trait.SELECTING)
class BroadcastTo(Op):
    def infer(self, x: Spec, shape: Spec) -> Shape:
        target = lenient_shape(shape, "the shape")
        if target is None or x.shape is None:
            return target
        source = (1,) * (len(target) - len(x.shape)) + x.shape
        fixed = tuple(None if dim == 1 else dim for dim in source)
        if not shapes.are_compatible(fixed, target):
            raise InvalidArgumentError(
                f"shape {shapes.describe(x.shape)} does not broadcast to {shapes.describe(target)}"
            )
        return shapes.merge(fixed, target)

    def run(self, x: Array, shape: Array) -> Array:
        return np.broadcast_to(x, shape.ravel().tolist())

    def gradient(self, dy: Any, y: Any, x: Any, shape: Any) -> Gradients:
        return unbroadcast(dy, x), None


def _interleaved(first: Any, second: Any) -> Any:
    if is_known(first) and is_known(second):
        return np.stack([first, second], axis=1).ravel()
    return raw.Reshape(raw.Pack([first, second], axis=1), [-1])


@op("Tile", traits=Trait.SELECTING)
class Tile(Op):
    def infer(self, x: Spec, multiples: Spec) -> Shape:
        counts = vector_items(multiples, x.rank, "multiples")
        if counts is None:
            return None
        multiples.as_shape("multiples")
        return tuple(map(multiply_dims, x.require_rank(len(counts)), counts))

    def run(self, x: Array, multiples: Array) -> Array:
        return np.tile(x, multiples.tolist())

    def gradient(self, dy: Any, y: Any, x: Any, multiples: Any) -> Gradients:
        copies = raw.Reshape(dy, _interleaved(as_int32(multiples), shape_vector(x)))
        rank = rank_of(x)
        axes = np.arange(0, 2 * rank, 2) if is_known(rank) else raw.Range(0, 2 * rank, 2)
        return raw.Sum(copies, axes), None

    def decompose(self, x: Any, multiples: Any) -> Any:
        counts, dims = multiples.spec.value, shape_vector(x, dtypes.int64)
        if counts is None:
            return None
        spaced = raw.Reshape(x, _interleaved(np.ones_like(dims), dims))
        return raw.Reshape(raw.BroadcastTo(spaced, _interleaved(counts, dims)), counts * dims)


@op("TileGrad")
class TileGrad(Op):
    def infer(self, dy: Spec, multiples: Spec) -> Shape:
        counts = vector_items(multiples, dy.rank, "multiples")
        if counts is None:
            return None
        if any(count is not None and count <= 0 for count in counts):
            raise InvalidArgumentError(f"multiples must be positive: {shapes.describe(counts)}")
        dims = dy.require_rank(len(counts))
        return tuple(divide_dim(dim, count, "a length") for dim, count in zip(dims, counts))

    def run(self, dy: Array, multiples: Array) -> Array:
        copies = dy.reshape(_interleaved(multiples, np.array(dy.shape, int) // multiples))
        return copies.sum(tuple(range(0, copies.ndim, 2)))

    def gradient(self, ddx: Any, dx: Any, dy: Any, multiples: Any) -> Gradients:
        return raw.Tile(ddx, multiples), None


@op("OneHot", traits=Trait.COSTLY)
class OneHot(Op):
    axis: int
    differentiable = False

    def infer(self, indices: Spec, depth: Spec, on: Spec, off: Spec) -> Shape:
        for scalar, what in ((depth, "depth"), (on, "on_value"), (off, "off_value")):
            scalar.require_rank(0, what)
        count = depth.item()
        if count is not None and count < 0:
            raise InvalidArgumentError(f"depth must not be negative, but is {count}")
        if indices.shape is None:
            return None
        rank = len(indices.shape)
        if not -1 <= self.axis <= rank:
            raise InvalidArgumentError(f"axis {self.axis} is outside [-1, {rank}]")
        axis = self.axis % (rank + 1)
        return (*indices.shape[:axis], count, *indices.shape[axis:])

    def run(self, indices: Array, depth: Array, on: Array, off: Array) -> Array:
        count, flat = depth.item(), indices.ravel().astype(np.int64)
        y = np.full((len(flat), count), off, off.dtype)
        (rows,) = np.nonzero((flat >= 0) & (flat < count))
        y[rows, flat[rows]] = on
        return np.moveaxis(y.reshape(*indices.shape, count), -1, self.axis)

    def decompose(self, indices: Any, depth: Any, on: Any, off: Any) -> Any:
        if depth.spec.item() > _MOST_COMPARED_CLASSES:
            return None
        rank = len(indices.spec.shape)
        axis = self.axis % (rank + 1)
        kind = dtypes.int64 if indices.dtype is dtypes.int64 else dtypes.int32
        places = np.arange(depth.spec.item(), dtype=kind.dtype).reshape(-1, *[1] * (rank - axis))
        wide = raw.Cast(raw.ExpandDims(indices, axis), DstT=kind)
        return raw.SelectV2(raw.Equal(wide, places), on, off)
