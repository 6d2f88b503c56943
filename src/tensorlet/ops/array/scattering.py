"""Ops that read and write the slices that tuples of coordinates name."""

import math
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.combining import combine_at
from tensorlet.ops.array.gathering import sparse_gradient
from tensorlet.ops.array.support import as_int32, join, put_rows, shape_vector, take_rows, zeros
from tensorlet.ops.gradient_support import Gradients, cast


def scatter_rows(x: Array, rows: Array, updates: Array, combine: np.ufunc | None = None) -> Array:
    """A copy of `x` in which each update in turn replaces its row, or is combined with it.

    `rows` must be in range; `updates` is a scalar or has a row for each of them.
    """
    y = x.copy()
    scatter_in_place(y, rows.ravel(), updates, combine)
    return y


def scatter_in_place(y: Array, rows: Array, updates: Array, combine: np.ufunc | None) -> None:
    if not y.size or not rows.size:
        return
    width = y.size // len(y)
    if updates.ndim:
        updates = updates.reshape(len(rows), width)
    if combine is None:
        put_rows(y.reshape(-1, width), rows, updates)
    elif updates.ndim:
        combine_at(combine, y, rows, updates)
    else:
        combine_at(combine, y, rows, np.full(width, updates), np.zeros(len(rows), np.int8))


def flat_positions(
    indices: Array, dims: tuple[int, ...], *, skip_bad: bool = False
) -> tuple[Array, Array | None]:
    """The row-major position in `dims` of each tuple along the last axis of `indices`.

    A tuple that is out of range is an error or, with `skip_bad`, is left out. The second result
    then marks those that were kept.
    """
    table = indices.reshape(math.prod(indices.shape[:-1]), len(dims)).astype(np.int64, copy=False)
    if not skip_bad and min(dims, default=0) > 0:
        with suppress(ValueError):
            return np.ravel_multi_index(tuple(table.T), dims), None  # type: ignore[return-value]
    fits: Any = ((table >= 0) & (table < np.array(dims, np.int64))).all(axis=1)
    strides = np.array([math.prod(dims[axis + 1 :]) for axis in range(len(dims))], np.int64)
    if fits.all():
        return table @ strides, None
    if skip_bad:
        return table[fits] @ strides, fits
    first = int(fits.argmin())
    where = tuple(map(int, np.unravel_index(first, indices.shape[:-1])))
    raise InvalidArgumentError(
        f"indices{shapes.describe(where)} = {table[first].tolist()} "
        f"does not index into shape {shapes.describe(dims)}"
    )


def gathered_nd_shape(params: Shape, indices: Shape) -> Shape:
    """The shape rule of `gather_nd`."""
    if params == () or indices == ():
        raise InvalidArgumentError("neither the tensor nor the indices may be a scalar")
    if params is None or indices is None or indices[-1] is None:
        return None
    if indices[-1] > len(params):
        raise InvalidArgumentError(
            f"indices of {indices[-1]} coordinates are too long for shape {shapes.describe(params)}"
        )
    return indices[:-1] + params[indices[-1] :]


def gather_nd(params: Array, indices: Array, *, skip_bad: bool = False) -> Array:
    """What `GatherNd` gives, for shapes that `gathered_nd_shape` has passed."""
    outer, inner = params.shape[: indices.shape[-1]], params.shape[indices.shape[-1] :]
    count, shape = math.prod(indices.shape[:-1]), indices.shape[:-1] + inner
    if count and not params.size:
        raise InvalidArgumentError(f"params is empty: its shape is {shapes.describe(params.shape)}")
    rows, kept = flat_positions(indices, outer, skip_bad=skip_bad)
    picked = take_rows(params.reshape(math.prod(outer), *inner), rows)
    if kept is None:
        return picked.reshape(shape)
    y = zeros((count, *inner), params.dtype)
    y[kept] = picked
    return y.reshape(shape)


def check_scatter_nd(target: Shape, indices: Shape, updates: Shape) -> None:
    """The shape rule of `scatter_nd`."""
    if indices is not None and len(indices) == 1:
        indices = (*indices, 1)
    wanted = gathered_nd_shape(target, indices)
    sizes = [shapes.size_of(shape) for shape in (target, indices, updates)]
    if 0 in sizes and any(sizes[1:]):
        found = ", ".join(map(shapes.describe, (target, indices, updates)))
        raise InvalidArgumentError(
            f"the tensor, indices and updates have shapes {found}; "
            "if one of them is empty, both indices and updates must be"
        )
    if not shapes.are_compatible(wanted, updates):
        raise InvalidArgumentError(
            f"for indices {shapes.describe(indices)} into shape {shapes.describe(target)}, updates "
            f"must have shape {shapes.describe(wanted)}, but has {shapes.describe(updates)}"
        )


def scatter_nd(
    x: Array,
    indices: Array,
    updates: Array,
    combine: np.ufunc | None = None,
    *,
    skip_bad: bool = False,
    out: Array | None = None,
) -> Array:
    """Like `scatter_rows`, for tuples of coordinates. A vector holds tuples of one."""
    y = x.copy() if out is None else out
    if not updates.size:
        return y
    if indices.ndim == 1:
        indices = indices[:, None]
    outer = x.shape[: indices.shape[-1]]
    rows, kept = flat_positions(indices, outer, skip_bad=skip_bad)
    if kept is not None:
        updates = updates.reshape(len(kept), -1)[kept]
    scatter_in_place(y.reshape(math.prod(outer), -1), rows, updates, combine)
    return y


class CoordinateOp(Op):
    """The base of the ops that can be told to pass over indices that are out of range."""

    bad_indices_policy: bytes

    def __post_init__(self) -> None:
        if self.bad_indices_policy not in (b"", b"DEFAULT", b"ERROR", b"IGNORE"):
            found = self.bad_indices_policy.decode(errors="replace")
            raise InvalidArgumentError(
                f"bad_indices_policy must be DEFAULT, ERROR or IGNORE, not {found!r}"
            )
        self.skip_bad = self.bad_indices_policy == b"IGNORE"
        self.policy = {"bad_indices_policy": self.bad_indices_policy}


@private_op("_Masked", inputs=["x: T", "mask: bool"], outputs=["kept: T"], attrs=["T: type"])
class Masked(Op):
    """`GatherNd(x, Where(mask))`, which a pass puts in their place."""

    def infer(self, x: Spec, mask: Spec) -> Shape:
        return gathered_nd_shape(x.shape, (None, mask.rank))

    def run(self, x: Array, mask: Array) -> Array:
        if x.shape[: mask.ndim] != mask.shape:
            return gather_nd(x, np.argwhere(mask))
        if np.count_nonzero(mask) < mask.size:
            return x[mask]
        return x.reshape(mask.size, *x.shape[mask.ndim :])


@op("GatherNd")
class GatherNd(CoordinateOp):
    def infer(self, params: Spec, indices: Spec) -> Shape:
        return gathered_nd_shape(params.shape, indices.shape)

    def run(self, params: Array, indices: Array) -> Array:
        return gather_nd(params, indices, skip_bad=self.skip_bad)

    def gradient(self, dy: Any, y: Any, params: Any, indices: Any) -> Gradients:
        if indices.dtype is dtypes.int16:
            indices = as_int32(indices)
        if indices.spec.rank == 2 and indices.spec.dim(1) == 1 and not self.skip_bad:
            return sparse_gradient(dy, indices, shape_vector(params)), None

        shape = shape_vector(params, indices.dtype)
        if indices.spec.rank in (1, None):
            indices, dy = raw.ExpandDims(indices, 0), raw.ExpandDims(dy, 0)
        return raw.ScatterNd(indices, dy, shape, **self.policy), None


def _tuples_shape(indices: Spec) -> Shape:
    """Only an empty vector may stand for a matrix of tuples."""
    if indices.shape in ((0,), (None,)):
        return indices.shape
    return indices.require_min_rank(2, "indices")


@op("ScatterNd", traits=Trait.COSTLY)
class ScatterNd(CoordinateOp):
    def infer(self, indices: Spec, updates: Spec, shape: Spec) -> Shape:
        target = shape.as_shape()
        check_scatter_nd(target, _tuples_shape(indices), updates.shape)
        return target

    def run(self, indices: Array, updates: Array, shape: Array) -> Array:
        blank = zeros(shape.tolist(), updates.dtype)
        return scatter_nd(blank, indices, updates, np.add, skip_bad=self.skip_bad)

    def gradient(self, dy: Any, y: Any, indices: Any, updates: Any, shape: Any) -> Gradients:
        return None, raw.GatherNd(dy, indices, **self.policy), None


class _TensorScatter(CoordinateOp):
    combine: ClassVar[np.ufunc | None] = None

    def infer(self, x: Spec, indices: Spec, updates: Spec) -> Shape:
        check_scatter_nd(x.shape, _tuples_shape(indices), updates.shape)
        return x.shape

    def run(self, x: Array, indices: Array, updates: Array) -> Array:
        return scatter_nd(x, indices, updates, self.combine, skip_bad=self.skip_bad)

    def picked(self, x: Any, indices: Any) -> Any:
        if indices.spec.rank in (1, None):
            # A vector holds tuples of one coordinate.
            shape = join(raw.Shape(indices), [1])[: raw.Maximum(raw.Rank(indices), 2)]
            indices = raw.Reshape(indices, shape)
        return raw.GatherNd(x, indices, **self.policy)


@op("TensorScatterUpdate")
class TensorScatterUpdate(_TensorScatter):
    def gradient(self, dy: Any, y: Any, x: Any, indices: Any, updates: Any) -> Gradients:
        return (
            lambda: raw.TensorScatterUpdate(dy, indices, raw.ZerosLike(updates), **self.policy),
            None,
            lambda: self.picked(dy, indices),
        )


@op("TensorScatterAdd")
class TensorScatterAdd(_TensorScatter):
    combine = np.add

    def gradient(self, dy: Any, y: Any, x: Any, indices: Any, updates: Any) -> Gradients:
        return dy, None, lambda: self.picked(dy, indices)


@op("ScatterNdNonAliasingAdd")
class ScatterNdNonAliasingAdd(TensorScatterAdd):
    def infer(self, x: Spec, indices: Spec, updates: Spec) -> Shape:
        check_scatter_nd(x.shape, indices.shape, updates.shape)
        return x.shape


@op("TensorScatterSub")
class TensorScatterSub(_TensorScatter):
    combine = np.subtract

    def gradient(self, dy: Any, y: Any, x: Any, indices: Any, updates: Any) -> Gradients:
        return dy, None, lambda: -self.picked(dy, indices)


class _TensorScatterExtreme(_TensorScatter):
    def gradient(self, dy: Any, y: Any, x: Any, indices: Any, updates: Any) -> Gradients:
        """All that tie for an element share its gradient equally."""
        x_wins = cast(raw.Equal(x, y), dy.dtype)
        update_wins = cast(raw.Equal(updates, self.picked(y, indices)), dy.dtype)
        share = dy / raw.TensorScatterAdd(x_wins, indices, update_wins, **self.policy)
        return lambda: share * x_wins, None, lambda: self.picked(share, indices) * update_wins


@op("TensorScatterMax")
class TensorScatterMax(_TensorScatterExtreme):
    combine = np.maximum


@op("TensorScatterMin")
class TensorScatterMin(_TensorScatterExtreme):
    combine = np.minimum


@op("InplaceUpdate")
class InplaceUpdate(Op):
    """Despite the name, it changes a copy. Rows wrap around."""

    combine: ClassVar[np.ufunc | None] = None

    def infer(self, x: Spec, rows: Spec, updates: Spec) -> Shape:
        count = rows.require_rank(1, "i")
        dims = x.require_min_rank(1, "x")
        if dims is not None:
            shapes.merge(count + dims[1:], updates.shape, "the shapes of the rows and of v")
        return dims

    def run(self, x: Array, rows: Array, updates: Array) -> Array:
        return scatter_rows(x, rows % max(len(x), 1), updates, self.combine)


@op("InplaceAdd")
class InplaceAdd(InplaceUpdate):
    combine = np.add


@op("InplaceSub")
class InplaceSub(InplaceUpdate):
    combine = np.subtract
