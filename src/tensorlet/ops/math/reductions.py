"""Reductions over axes."""

import math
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
from tensorlet.ops.gradient_support import (
    Gradients,
    broadcast_like,
    cast,
    conj,
    rank_of,
    shape_of,
    size_of,
)
from tensorlet.ops.rounding import truncating_divide

_LONG_SUM = 1024


def checked_axes(axes: Array, rank: int) -> tuple[int, ...]:
    found = tuple(shapes.checked_axis(axis, rank) for axis in axes.ravel().tolist())
    if len(set(found)) < len(found):
        raise InvalidArgumentError(f"the axes {axes.tolist()} name one axis twice")
    return found


def lowest(dtype: np.dtype[Any]) -> Any:
    return np.iinfo(dtype).min if dtype.kind in "iu" else -np.inf


def highest(dtype: np.dtype[Any]) -> Any:
    return np.iinfo(dtype).max if dtype.kind in "iu" else np.inf


def _sum_dtype(x: Array, axes: tuple[int, ...]) -> Any:
    """Double precision for long sums across rows, which NumPy adds one by one, not in pairs."""
    if x.size <= _LONG_SUM or x.dtype.type is not np.float32:
        return x.dtype
    count = 1
    for axis in axes:
        if x.strides[axis] != x.itemsize:
            count *= x.shape[axis]
    return np.float64 if count > _LONG_SUM else x.dtype


class Reduction(Op):
    keep_dims: bool
    widens = True

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        raise NotImplementedError

    def fold(self, ufunc: Any, x: Array, axes: tuple[int, ...], **options: Any) -> Array:
        return ufunc.reduce(x, axes, keepdims=self.keep_dims, **options)

    def infer(self, x: Spec, axes: Spec) -> Shape:
        if x.shape is None:
            return None
        if axes.value is None:
            if self.keep_dims:
                return tuple(1 if length == 1 else None for length in x.shape)
            is_countable = axes.size is not None and axes.size <= len(x.shape)
            return shapes.unknown(len(x.shape) - (axes.size or 0)) if is_countable else None
        reduced = checked_axes(axes.value, len(x.shape))
        if self.keep_dims:
            return tuple(1 if axis in reduced else n for axis, n in enumerate(x.shape))
        return tuple(n for axis, n in enumerate(x.shape) if axis not in reduced)

    def run(self, x: Array, axes: Array) -> Array:
        return self.reduce(x, tuple(axes.ravel().tolist()))

    def with_axes(self, y: Any, x: Any, axes: Any) -> Any:
        """`y`, which has the shape of the result, in a shape that broadcasts against `x`."""
        if self.keep_dims or y.spec.shape == ():
            return y
        if x.spec.shape is not None and axes.spec.value is not None:
            reduced = checked_axes(axes.spec.value, x.spec.rank)
            kept = [1 if axis in reduced else n for axis, n in enumerate(x.spec.shape)]
            if kept.count(None) <= 1 and 0 not in kept:
                return raw.Reshape(y, [-1 if n is None else n for n in kept])
        shape, rank = shape_of(x), rank_of(x)
        listed = raw.Reshape(cast(axes, dtypes.int32), [-1, 1]) % rank
        is_reduced = raw.Any(raw.Equal(listed, raw.Range(0, size_of(shape), 1)), 0)
        return raw.Reshape(y, raw.SelectV2(is_reduced, 1, shape))


@op("Sum", traits=Trait.BATCHED | Trait.ROUNDS_ONCE | Trait.BULK)
class Sum(Reduction):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return self.fold(np.add, x, axes, dtype=_sum_dtype(x, axes))

    def gradient(self, dy: Any, y: Any, x: Any, axes: Any) -> Gradients:
        return broadcast_like(self.with_axes(dy, x, axes), x), None

    def decompose(self, x: Any, axes: Any) -> Any:
        """The gradient of a broadcast that turns out to be none sums over no axis."""
        return x if axes.spec.size == 0 else None


@op("Mean", traits=Trait.BATCHED | Trait.ROUNDS_ONCE | Trait.BULK)
class Mean(Reduction):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        count = math.prod(x.shape[axis] for axis in axes)
        if x.dtype.kind in "iu":
            return truncating_divide(self.fold(np.add, x, axes), max(count, 1))  # In 64 bits.
        total = self.fold(np.add, x, axes, dtype=_sum_dtype(x, axes))
        return total / (max(count, 1) if x.dtype.kind == "c" else count)

    def gradient(self, dy: Any, y: Any, x: Any, axes: Any) -> Gradients:
        count: Any = None
        if x.spec.shape is not None and axes.spec.value is not None:
            reduced = checked_axes(axes.spec.value, x.spec.rank)
            count = shapes.size_of(tuple(x.spec.shape[axis] for axis in reduced))
        if count is None:
            count = size_of(x, dtypes.int64) // raw.Maximum(size_of(y, dtypes.int64), 1)
        share = dy / cast(count, dy.dtype)
        return broadcast_like(self.with_axes(share, x, axes), x), None


@op("Prod", traits=Trait.COSTLY)
class Prod(Reduction):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return self.fold(np.multiply, x, axes, dtype=x.dtype)

    def gradient(self, dy: Any, y: Any, x: Any, axes: Any) -> Gradients:
        # The product of the others comes from two scans, since dividing would fail on zeros.
        shape = shape_of(x)
        every_axis = raw.Range(0, size_of(shape), 1)
        reduced = raw.Reshape(cast(axes, dtypes.int32), [-1]) % raw.Maximum(size_of(shape), 1)
        kept = raw.ListDiff(every_axis, reduced)[0]
        order = raw.ConcatV2([reduced, kept], 0)
        moved = raw.Transpose(x, order)
        sizes = [raw.Prod(raw.GatherV2(shape, group, 0), 0) for group in (reduced, kept)]
        flat = raw.Reshape(moved, sizes)
        before, after = (raw.Cumprod(flat, 0, exclusive=True, reverse=r) for r in (False, True))
        others = raw.Reshape(before * after, shape_of(moved))
        others = raw.Transpose(others, raw.InvertPermutation(order))
        return raw.Reshape(self.with_axes(dy, x, axes) * conj(others), shape), None


@op("Max", traits=Trait.BATCHED | Trait.SELECTING | Trait.BULK)
class Max(Reduction):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return self.fold(np.maximum, x, axes, initial=lowest(x.dtype))

    def gradient(self, dy: Any, y: Any, x: Any, axes: Any) -> Gradients:
        is_chosen = cast(raw.Equal(x, self.with_axes(y, x, axes)), dy.dtype)
        ties = raw.Sum(is_chosen, axes, keep_dims=True)
        return is_chosen * (self.with_axes(dy, x, axes) / ties), None


@op("Min", traits=Trait.BATCHED | Trait.SELECTING | Trait.BULK)
class Min(Max):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return self.fold(np.minimum, x, axes, initial=highest(x.dtype))


@op("EuclideanNorm", traits=Trait.BULK)
class EuclideanNorm(Reduction):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return np.sqrt(self.fold(np.add, x * x.conj(), axes, dtype=x.dtype))

    def gradient(self, dy: Any, y: Any, x: Any, axes: Any) -> Gradients:
        return x * self.with_axes(dy / y, x, axes), None

    def decompose(self, x: Any, axes: Any) -> Any:
        if not x.dtype.is_floating:
            return None
        return raw.Sqrt(raw.Sum(raw.Square(x), axes, keep_dims=self.keep_dims))


@op("All")
class All(Reduction):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return self.fold(np.logical_and, x, axes)


@op("Any")
class Any_(Reduction):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return self.fold(np.logical_or, x, axes)


@op("ArgMax", "ArgMin", traits=Trait.COSTLY)
class ArgExtreme(Op):
    output_type: DType
    widens = True

    def infer(self, x: Spec, axis: Spec) -> Shape:
        axis.require_rank(0, "the axis")
        index = axis.item()
        if x.shape is None:
            return None
        if index is None:
            x.require_min_rank(1)
            return shapes.unknown(len(x.shape) - 1)
        index = shapes.checked_axis(index, len(x.shape))
        if x.shape[index] == 0:
            raise InvalidArgumentError(f"axis {index} of shape {shapes.describe(x.shape)} is empty")
        return x.shape[:index] + x.shape[index + 1 :]

    def run(self, x: Array, axis: Array) -> Array:
        is_max = self.op_type == "ArgMax"
        if x.dtype.kind == "f":
            # NumPy would pick a NaN; TensorFlow passes over it.
            x = np.fmax(x, np.finfo(x.dtype).min) if is_max else np.fmin(x, np.finfo(x.dtype).max)
        return x.argmax(axis.item()) if is_max else x.argmin(axis.item())
