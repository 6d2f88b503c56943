"""Ops that give the same elements another shape, order of axes or type."""

import math
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.lengths import array_of
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.support import (
    FEW,
    check_indices,
    is_known,
    known,
    vector_items,
    with_known_items,
)
from tensorlet.ops.gradient_support import Gradients, rank_of, reshape_like
from tensorlet.ops.loops import loop


def _reshaped(x: Spec, shape: Shape) -> Shape | Spec:
    if x.handle is not None:
        return Spec(x.dtype, shape, handle=x.handle)
    return with_known_items(shape, [x], np.ravel)


def resolve_shape(source: Shape, wanted: Dims) -> Dims:
    """`wanted`, with its -1 worked out from the number of elements."""
    if wanted.count(-1) > 1 or any(dim is not None and dim < -1 for dim in wanted):
        raise InvalidArgumentError(
            f"the shape may hold one -1 and no other negative, but is {shapes.describe(wanted)}"
        )
    size = shapes.size_of(source)
    given = [dim for dim in wanted if dim is not None and dim != -1]
    missing: Dim = None
    if size is not None and len(given) == len(wanted) - 1:
        if 0 not in given:
            missing = size // math.prod(given)
        elif -1 in wanted and shapes.is_static(source):
            # Beside an empty axis, the -1 makes the axes that are not empty agree.
            missing = math.prod(filter(None, source)) // math.prod(filter(None, given))
    result = tuple(missing if dim in (None, -1) else dim for dim in wanted)
    if size is not None and shapes.size_of(result) not in (None, size):
        raise InvalidArgumentError(
            f"the input's shape {shapes.describe(source)} has {size} elements, "
            f"which do not fit shape {shapes.describe(wanted)}"
        )
    return result


@op("Reshape", traits=Trait.BATCHED | Trait.SELECTING)
class Reshape(Op):
    def infer(self, x: Spec, shape: Spec) -> Shape | Spec:
        if shape.rank != 0:
            shape.require_rank(1, "the shape")
        wanted = shape.items()
        result = None if wanted is None else resolve_shape(x.shape, wanted)
        # With its value passed on, a node whose shape comes from data would be folded unchecked.
        return _reshaped(x.without_value() if shape.value is None else x, result)

    def run(self, x: Array, shape: Array) -> Array:
        wanted = shape.ravel().tolist()
        return x.reshape(wanted if x.size else resolve_shape(x.shape, tuple(wanted)))

    def gradient(self, dy: Any, y: Any, x: Any, shape: Any) -> Gradients:
        return reshape_like(dy, x), None


@op("Squeeze", traits=Trait.SELECTING)
class Squeeze(Op):
    squeeze_dims: tuple[int, ...]

    def infer(self, x: Spec) -> Shape | Spec:
        return _reshaped(x, self._squeezed(x.shape))

    def _squeezed(self, shape: Shape) -> Any:
        if shape is None:
            return None
        if not self.squeeze_dims:
            return None if None in shape else tuple(dim for dim in shape if dim != 1)
        axes = {shapes.checked_axis(axis, len(shape)) for axis in self.squeeze_dims}
        for axis in axes:
            if shape[axis] not in (1, None):
                raise InvalidArgumentError(
                    f"axis {axis} of shape {shapes.describe(shape)} must have length 1"
                )
        return tuple(dim for axis, dim in enumerate(shape) if axis not in axes)

    def run(self, x: Array) -> Array:
        return x.reshape(self._squeezed(x.shape))

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (reshape_like(dy, x),)

    def decompose(self, x: Any) -> Any:
        return raw.Reshape(x, array_of(self._squeezed(x.spec.shape), np.int64))


def _expanded(dims: Dims, axis: int) -> Any:
    axis = shapes.checked_axis(axis, len(dims) + 1)
    return (*dims[:axis], 1, *dims[axis:])


@op("ExpandDims", traits=Trait.SELECTING)
class ExpandDims(Op):
    def infer(self, x: Spec, axis: Spec) -> Shape | Spec:
        position = axis.item("dim")
        if x.shape is None:
            return None
        if position is None:
            return shapes.unknown(len(x.shape) + 1)
        return _reshaped(x, _expanded(x.shape, position))

    def run(self, x: Array, axis: Array) -> Array:
        return x.reshape(_expanded(x.shape, axis.item()))

    def gradient(self, dy: Any, y: Any, x: Any, axis: Any) -> Gradients:
        return reshape_like(dy, x), None

    def decompose(self, x: Any, axis: Any) -> Any:
        position = axis.spec.item()
        return None if position is None else raw.Reshape(x, _expanded(x.spec.shape, position))


def _inverse_order(x: Any, perm: Any) -> Any:
    order = known(perm)
    if is_known(order):
        return np.argsort(order % max(len(order), 1))
    rank = rank_of(x)
    return raw.InvertPermutation(
        perm % (rank if is_known(rank) else raw.Cast(rank, DstT=perm.dtype))
    )


@op("Transpose", traits=Trait.BATCHED | Trait.SELECTING | Trait.BULK)
class Transpose(Op):
    def infer(self, x: Spec, perm: Spec) -> Shape:
        order = vector_items(perm, x.rank, "perm")
        if order is None:
            return None
        rank = len(order)
        axes = [a if a is None else shapes.checked_axis(a, rank, "perm's item") for a in order]
        given = [axis for axis in axes if axis is not None]
        if len(set(given)) < len(given):
            raise InvalidArgumentError(f"perm names an axis twice: {shapes.describe(order)}")
        return tuple(None if axis is None else x.dim(axis) for axis in axes)

    def run(self, x: Array, perm: Array) -> Array:
        return x.transpose(perm.tolist())

    def gradient(self, dy: Any, y: Any, x: Any, perm: Any) -> Gradients:
        return getattr(raw, self.op_type)(dy, _inverse_order(x, perm)), None


@op("ConjugateTranspose", traits=Trait.BULK)
class ConjugateTranspose(Transpose):
    def run(self, x: Array, perm: Array) -> Array:
        y = super().run(x, perm)
        return y.conj() if x.dtype.kind == "c" else y

    def decompose(self, x: Any, perm: Any) -> Any:
        return None if x.dtype.is_complex else raw.Transpose(x, perm)


@loop()
def _invert(x: Array, inverse: Array) -> int:
    """0 if it is no permutation."""
    for i in range(len(x)):
        if not 0 <= x[i] < len(x) or inverse[x[i]] >= 0:
            return 0
        inverse[x[i]] = i
    return 1


@op("InvertPermutation")
class InvertPermutation(Op):
    differentiable = False

    def infer(self, x: Spec) -> Shape:
        return x.require_rank(1)

    def run(self, x: Array) -> Array:
        inverse = np.full_like(x, -1)
        if len(x) > FEW and _invert.natively(x, inverse):
            return inverse
        check_indices(x, len(x), "x")
        inverse[x] = np.arange(len(x))
        if np.count_nonzero(inverse < 0):
            raise InvalidArgumentError(f"{np.bincount(x).argmax()} is in the input twice")
        return inverse


@op("Bitcast")
class Bitcast(Op):
    T: DType
    type: DType
    differentiable = False

    def infer(self, x: Spec) -> Shape:
        if x.shape is None or self.T.size == self.type.size:
            return x.shape
        if self.T.size > self.type.size:
            return (*x.shape, self.T.size // self.type.size)
        count = self.type.size // self.T.size
        if not x.shape or x.shape[-1] not in (count, None):
            raise InvalidArgumentError(
                f"one {self.type.name} takes a last axis of {count} {self.T.name}, "
                f"but the input has shape {shapes.describe(x.shape)}"
            )
        return x.shape[:-1]

    def run(self, x: Array) -> Array:
        shape: Any = self.infer(Spec(self.T, x.shape))
        return x.ravel().view(self.type.dtype).reshape(shape)
