"""Comparisons, Boolean and bitwise logic, and choices between elements."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients, unbroadcast, where
from tensorlet.ops.math.elementwise import Binary, SameShapeBinary, Unary


@op("Equal", traits=Trait.SELECTING | Trait.ROUNDS_ONCE)
class Equal(Op):
    incompatible_shape_error: bool

    def infer(self, x: Spec, y: Spec) -> Shape:
        if self.incompatible_shape_error:
            return shapes.broadcast(x.shape, y.shape)
        try:
            shape = shapes.broadcast(x.shape, y.shape)
        except InvalidArgumentError:
            return ()
        is_certain = shapes.is_static(x.shape) and shapes.is_static(y.shape)
        return shape if is_certain or () in (x.shape, y.shape) else None

    def run(self, x: Array, y: Array) -> Array:
        if not self.incompatible_shape_error:
            try:
                np.broadcast_shapes(x.shape, y.shape)
            except ValueError:
                return np.array(False)
        return np.equal(x, y)


@op("NotEqual", traits=Trait.SELECTING | Trait.ROUNDS_ONCE)
class NotEqual(Equal):
    def run(self, x: Array, y: Array) -> Array:
        return np.logical_not(super().run(x, y))


@op("ApproximateEqual", traits=Trait.TRACEABLE)
class ApproximateEqual(SameShapeBinary):
    tolerance: float

    def run(self, x: Array, y: Array) -> Array:
        return np.abs(x - y) <= self.tolerance


_ORDERINGS = {
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
}
_UFUNCS = _ORDERINGS | {
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
}


@op(*_ORDERINGS, traits=Trait.SELECTING | Trait.ROUNDS_ONCE)
@op(*_UFUNCS.keys() - _ORDERINGS)
class BinaryLogic(Binary):
    def run(self, x: Array, y: Array) -> Array:
        return _UFUNCS[self.op_type](x, y)


@op("LogicalNot", "Invert")
class Invert(Unary):
    def run(self, x: Array) -> Array:
        return np.invert(x)


@op("LeftShift", "RightShift", traits=Trait.BULK)
class Shift(Binary):
    def run(self, x: Array, y: Array) -> Array:
        count = np.clip(y, 0, 8 * x.itemsize - 1)
        return x << count if self.op_type == "LeftShift" else x >> count


@op("PopulationCount", traits=Trait.BULK)
class PopulationCount(Unary):
    def run(self, x: Array) -> Array:
        return np.bitwise_count(x.view(f"u{x.itemsize}"))


@op("SelectV2", traits=Trait.SELECTING | Trait.COSTLY)
class SelectV2(Op):
    def infer(self, condition: Spec, x: Spec, y: Spec) -> Shape:
        return shapes.broadcast(condition.shape, shapes.broadcast(x.shape, y.shape))

    def run(self, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition, x, y)

    def gradient(self, dz: Any, z: Any, condition: Any, x: Any, y: Any) -> Gradients:
        return (
            None,
            lambda: unbroadcast(where(condition, dz), x),
            lambda: unbroadcast(raw.SelectV2(condition, 0, dz), y),
        )


@op("Select", traits=Trait.SELECTING | Trait.COSTLY)
class Select(Op):
    """The condition is a scalar, a vector that picks whole rows, or has the shape of the rest."""

    def infer(self, condition: Spec, x: Spec, y: Spec) -> Shape:
        shape = shapes.merge(x.shape, y.shape, "the shapes of the two choices")
        if not condition.shape or (shape is None and condition.rank == 1):
            return shape
        if shape and condition.rank == 1:
            what = "the length of the condition and the number of rows"
            return (shapes.merge_dims(condition.shape[0], shape[0], what), *shape[1:])
        return shapes.merge(condition.shape, shape, "the shapes of the condition and the choices")

    def run(self, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)

    def gradient(self, dz: Any, z: Any, condition: Any, x: Any, y: Any) -> Gradients:
        zeros = raw.ZerosLike(dz)
        return (
            None,
            lambda: raw.Select(condition, dz, zeros),
            lambda: raw.Select(condition, zeros, dz),
        )

    def decompose(self, condition: Any, x: Any, y: Any) -> Any:
        if condition.rank == 1 and x.rank > 1:
            condition = raw.Reshape(condition, condition.spec.shape + (1,) * (x.rank - 1))
        return raw.SelectV2(condition, x, y)


@op("ClipByValue", traits=Trait.COSTLY)
class ClipByValue(Op):
    widens = True

    def infer(self, x: Spec, low: Spec, high: Spec) -> Shape:
        for bound in (low, high):
            if bound.rank:
                shapes.merge(x.shape, bound.shape, "the shapes of the input and a bound")
        return x.shape

    def run(self, x: Array, low: Array, high: Array) -> Array:
        return np.maximum(np.minimum(x, high), low)

    def gradient(self, dy: Any, y: Any, x: Any, low: Any, high: Any) -> Gradients:
        is_below, is_above = x < low, x > high
        return (
            lambda: raw.SelectV2(is_below | is_above, 0, dy),
            lambda: unbroadcast(where(is_below, dy), low),
            lambda: unbroadcast(where(is_above, dy), high),
        )

    def decompose(self, x: Any, low: Any, high: Any) -> Any:
        return raw.Maximum(raw.Minimum(x, high), low) if x.dtype.is_floating else None
