"""Limits on values and on norms, most often those of gradients."""

from collections.abc import Iterable
from typing import Any

from tensorlet.core.dispatch import convert, raw
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.everyday.support import named, operands
from tensorlet.math import reduce_sum


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """Each element, moved into the range."""
    t, low, high = operands(convert(t), clip_value_min, clip_value_max)
    return raw.Maximum(raw.Minimum(t, high), low, name=name)


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """`t`, scaled down where its Euclidean norm over `axes` is above `clip_norm`."""
    t = convert(t)
    squares = reduce_sum(t * t, axes, keepdims=True)
    # The root has no derivative at zero, so it never sees one.
    norm = raw.SelectV2(squares > 0, raw.Sqrt(raw.SelectV2(squares > 0, squares, 1)), squares)
    return named(t * clip_norm / raw.Maximum(norm, clip_norm), name)


def global_norm(t_list: Iterable[Any], name: str | None = None) -> Any:
    """The Euclidean norm of all the tensors together. None is skipped."""
    squares = [reduce_sum(raw.Square(t)) for t in t_list if t is not None]
    return raw.Sqrt(raw.AddN(squares or [0.0]), name=name)


def clip_by_global_norm(
    t_list: Iterable[Any], clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Any]:
    """The tensors, scaled alike to a global norm of at most `clip_norm`; and their norm before."""
    tensors = list(t_list)
    norm = global_norm(tensors) if use_norm is None else convert(use_norm)
    # `norm - norm` is NaN for an infinite norm, which then shows in every result.
    scale = clip_norm / raw.Maximum(norm, clip_norm) + (norm - norm)

    def scaled(t: Any) -> Any:
        if isinstance(t, IndexedSlices):
            return IndexedSlices(t.values * scale, t.indices, t.dense_shape)
        return None if t is None else raw.Mul(t, scale, name=name)

    return [scaled(t) for t in tensors], norm
