"""The array ops that a function holds if it was written to be compiled by XLA."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.array.padding import pad
from tensorlet.ops.array.support import (
    add_dims,
    divide_dim,
    multiply_dims,
    shape_vector,
    vector_items,
)
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.plumbing import Identity, IdentityN


@op("XlaSharding")
class XlaSharding(Identity):
    ignored = ("sharding", "unspecified_dims")

    def decompose(self, x: Any) -> Any:
        return raw.Identity(x)


@op("XlaOptimizationBarrier")
class XlaOptimizationBarrier(IdentityN):
    pass


@op("XlaSetBound")
class XlaSetBound(Op):
    def infer(self, x: Spec, bound: Spec) -> Spec:
        bound.require_rank(0, "the bound")
        return x.with_shape(x.require_rank(0))

    def run(self, x: Array, bound: Array) -> Array:
        return x


def _check_window(window: Shape, x: Spec) -> None:
    if window is not None:
        pairs = zip(window, x.require_rank(len(window)))
        if any(dim is not None and (length or 0) > dim for length, dim in pairs):
            raise InvalidArgumentError(
                f"a slice of shape {shapes.describe(window)} "
                f"does not fit shape {shapes.describe(x.shape)}"
            )


def _clamped_box(starts: Array, window: Sequence[int], shape: Sequence[int]) -> Any:
    """A window that would stick out is moved until it fits."""
    firsts = np.clip(starts, 0, np.subtract(shape, window, dtype=np.int64)) if shape else ()
    return (*(slice(first, first + length) for first, length in zip(firsts, window)), ...)


@op("XlaDynamicSlice")
class XlaDynamicSlice(Op):
    def infer(self, x: Spec, starts: Spec, sizes: Spec) -> Shape:
        vector_items(starts, x.rank, "start_indices")
        window = sizes.as_shape("size_indices")
        _check_window(window, x)
        return window

    def run(self, x: Array, starts: Array, sizes: Array) -> Array:
        return x[_clamped_box(starts, sizes.tolist(), x.shape)]

    def gradient(self, dy: Any, y: Any, x: Any, starts: Any, sizes: Any) -> Gradients:
        return raw.XlaDynamicUpdateSlice(raw.ZerosLike(x), dy, starts), None, None


@op("XlaDynamicUpdateSlice")
class XlaDynamicUpdateSlice(Op):
    def infer(self, x: Spec, update: Spec, starts: Spec) -> Shape:
        vector_items(starts, x.rank, "indices")
        _check_window(update.shape, x)
        return x.shape

    def run(self, x: Array, update: Array, starts: Array) -> Array:
        y = x.copy()
        y[_clamped_box(starts, update.shape, x.shape)] = update
        return y

    def gradient(self, dy: Any, y: Any, x: Any, update: Any, starts: Any) -> Gradients:
        return (
            lambda: raw.XlaDynamicUpdateSlice(dy, raw.ZerosLike(update), starts),
            lambda: raw.XlaDynamicSlice(dy, starts, shape_vector(update, starts.dtype)),
            None,
        )


def _spaced_length(dim: Dim, low: Dim, high: Dim, between: Dim) -> Dim:
    if dim is None or low is None or high is None or between is None:
        return None
    length = low + dim + max(dim - 1, 0) * between + high
    if between < 0 or length < 0:
        raise InvalidArgumentError(
            f"an axis of length {dim} cannot have {low} before, {high} after and {between} between"
        )
    return length


@op("XlaPad")
class XlaPad(Op):
    """Pads between the items too; a negative border cuts items off."""

    def infer(self, x: Spec, fill: Spec, low: Spec, high: Spec, between: Spec) -> Shape:
        fill.require_rank(0, "padding_value")
        if x.shape is None:
            return None
        amounts = (vector_items(v, x.rank, "each padding") or () for v in (low, high, between))
        return tuple(map(_spaced_length, x.shape, *amounts))

    def run(self, x: Array, fill: Array, low: Array, high: Array, between: Array) -> Array:
        shape: Any = list(map(_spaced_length, x.shape, low, high, between))
        sources, targets = [], []
        for dim, length, start, gap in zip(x.shape, shape, low, between):
            places = start + np.arange(dim) * (gap + 1)
            sources.append(np.flatnonzero((places >= 0) & (places < length)))
            targets.append(places[sources[-1]])
        y = np.full(shape, fill, x.dtype)
        y[np.ix_(*targets)] = x[np.ix_(*sources)]
        return y


def _aligned(a: Dims, b: Dims, axes: Sequence[int]) -> list[Any]:
    """Both shapes at the higher rank, with the axes of the shorter one at `axes`."""
    if len(a) < len(b):
        return _aligned(b, a, axes)[::-1]
    if not axes and len(b) in (0, len(a)):
        return [a, b]
    if len(axes) != len(b) or len(set(axes) & set(range(len(a)))) != len(axes):
        raise InvalidArgumentError(
            f"broadcast_dims {list(axes)} must name {len(b)} of {len(a)} axes"
        )
    lengths = dict(zip(axes, b))
    return [a, tuple(lengths.get(axis, 1) for axis in range(len(a)))]


@op("XlaBroadcastHelper")
class XlaBroadcastHelper(Op):
    def infer(self, a: Spec, b: Spec, axes: Spec) -> list[Shape]:
        if a.shape is None or b.shape is None or axes.value is None:
            return [None, None]
        return _aligned(a.shape, b.shape, axes.value.ravel().tolist())

    def run(self, a: Array, b: Array, axes: Array) -> list[Array]:
        a_shape, b_shape = _aligned(a.shape, b.shape, axes.ravel().tolist())
        return [a.reshape(a_shape), b.reshape(b_shape)]


class _Grid(Op):
    """A tensor, padded at the far end of each axis, as equal tiles in row-major order."""

    N: int
    paddings: tuple[int, ...]

    def check_grid(self, counts: tuple[int, ...]) -> None:
        self.extras = self.paddings or (0,) * len(counts)
        if min(counts, default=1) < 1 or math.prod(counts) != self.N:
            raise InvalidArgumentError(f"a grid of {list(counts)} does not have {self.N} tiles")
        if len(self.extras) != len(counts) or min(self.extras, default=0) < 0:
            raise InvalidArgumentError(
                f"paddings {list(self.paddings)} must give a length for each of {len(counts)} axes"
            )


def _tile_boxes(counts: Sequence[int], tile: Sequence[int]) -> list[Any]:
    return [
        (*(slice(i * length, (i + 1) * length) for i, length in zip(cell, tile)), ...)
        for cell in np.ndindex(*counts)
    ]


@op("XlaSplitND")
class XlaSplitND(_Grid):
    num_splits: tuple[int, ...]

    def __post_init__(self) -> None:
        self.check_grid(self.num_splits)

    def _tile(self, dims: Dims) -> Any:
        padded = map(add_dims, dims, self.extras)
        return tuple(divide_dim(d, n, "a padded length") for d, n in zip(padded, self.num_splits))

    def infer(self, x: Spec) -> list[Shape]:
        return [self._tile(x.require_rank(len(self.num_splits)))] * self.N

    def run(self, x: Array) -> list[Array]:
        padded = pad(x, [(0, extra) for extra in self.extras])
        return [padded[box] for box in _tile_boxes(self.num_splits, self._tile(x.shape))]


@op("XlaConcatND")
class XlaConcatND(_Grid):
    num_concats: tuple[int, ...]

    def __post_init__(self) -> None:
        self.check_grid(self.num_concats)

    def infer(self, tiles: list[Spec]) -> Shape:
        tile: Any = shapes.unknown(len(self.num_concats))
        for other in tiles:
            tile = shapes.merge(tile, other.shape, "the tiles' shapes")
        whole = map(multiply_dims, tile, self.num_concats)
        shape = tuple(add_dims(dim, -extra) for dim, extra in zip(whole, self.extras))
        if any((dim or 0) < 0 for dim in shape):
            raise InvalidArgumentError(f"paddings {list(self.paddings)} exceed the tiles together")
        return shape

    def run(self, tiles: list[Array]) -> Array:
        dims = [length * count for length, count in zip(tiles[0].shape, self.num_concats)]
        whole = np.empty(dims, tiles[0].dtype)
        for box, tile in zip(_tile_boxes(self.num_concats, tiles[0].shape), tiles):
            whole[box] = tile
        kept: list[Any] = [slice(dim - extra) for dim, extra in zip(dims, self.extras)]
        return whole[(*kept, ...)]
