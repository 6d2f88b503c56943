"""What gradient rules have in common. Each helper adds no node where static facts make it idle."""

from typing import Any, TypeAlias

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.dtypes import DType
from tensorlet.core.lengths import array_of
from tensorlet.core.shapes import Dims

Gradients: TypeAlias = tuple[Any, ...]
"""One item per input argument: a tensor, None, or a function that gives the tensor."""


def constant_like(value: Any, x: Any) -> Any:
    """`value` as a tensor of the dtype of `x`, in the same graph."""
    return convert(value, x.dtype, beside=x)


def shape_of(x: Any, dtype: DType = dtypes.int32) -> Any:
    if shapes.is_static(x.spec.shape):
        return convert(array_of(x.spec.shape, dtype.dtype), dtype, beside=x)
    return raw.Shape(x, out_type=dtype)


def rank_of(x: Any) -> Any:
    """A Python int if the rank is known, else an int32 tensor."""
    return raw.Rank(x) if x.spec.rank is None else x.spec.rank


def dim_of(x: Any, axis: int) -> Any:
    """A Python int if the length is known, else an int32 tensor."""
    length = x.spec.dim(axis)
    return raw.Shape(x)[axis] if length is None else length


def size_of(x: Any, dtype: DType = dtypes.int32) -> Any:
    size = x.spec.size
    return raw.Size(x, out_type=dtype) if size is None else convert(size, dtype, beside=x)


def cast(x: Any, dtype: DType) -> Any:
    if not hasattr(x, "spec"):
        return np.asarray(x, dtype.dtype)
    return x if x.dtype is dtype else raw.Cast(x, DstT=dtype)


def conj(x: Any) -> Any:
    return raw.Conj(x) if x.dtype.is_complex else x


def where(condition: Any, x: Any) -> Any:
    """`x` where the condition holds, and zero elsewhere."""
    return raw.SelectV2(condition, x, 0)


def reshape_like(values: Any, x: Any) -> Any:
    return values if _surely_same_shape(values, x) else raw.Reshape(values, shape_of(x))


def broadcast_like(values: Any, x: Any) -> Any:
    return values if _surely_same_shape(values, x) else raw.BroadcastTo(values, shape_of(x))


def unbroadcast(dy: Any, x: Any, other: Any = None) -> Any:
    """Sums `dy` over the axes along which `x` was broadcast, giving the shape of `x`.

    `other`, if `x` was broadcast against that tensor alone, often spares work at run time.
    """
    axes = None
    if dy.spec.shape is not None and x.spec.shape is not None:
        cause = dy if other is None or other.spec.shape is None else other
        axes = broadcast_axes(x.spec.shape, cause.spec.shape, dy.spec.rank)
    if axes is None:
        shape = shape_of(x)
        return raw.Reshape(raw.Sum(dy, raw.BroadcastGradientArgs(shape, shape_of(dy))[0]), shape)
    added = list(range(dy.spec.rank - x.spec.rank))
    stretched = [axis for axis in axes if axis >= len(added)]
    if added and stretched and shapes.is_static(x.spec.shape):
        return reshape_like(raw.Sum(dy, added + stretched), x)
    if stretched:
        dy = raw.Sum(dy, stretched, keep_dims=True)
    return raw.Sum(dy, added) if added else dy


def broadcast_axes(own: Dims, other: Dims, rank: int) -> list[int] | None:
    """The axes, of `rank`, along which `other` may stretch `own`; None if only a run can tell."""
    axes = []
    padded = ((1,) * (rank - len(dims)) + dims for dims in (own, other))
    for axis, (length, other_length) in enumerate(zip(*padded)):
        if other_length == 1:
            continue
        if length is None:
            return None
        if length == 1:
            axes.append(axis)
    return axes


def _surely_same_shape(a: Any, b: Any) -> bool:
    return shapes.is_static(a.spec.shape) and a.spec.shape == b.spec.shape
