"""The shape rules that elementwise ops share."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import Op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Spec
from tensorlet.ops.gradient_support import Gradients, unbroadcast


class Unary(Op):
    """A function of each element."""

    T: DType
    widens = True

    def infer(self, x: Spec) -> Shape | Spec:
        return x.shape


class Binary(Op):
    """A function of each pair of elements, with broadcasting."""

    T: DType
    widens = True

    def infer(self, x: Spec, y: Spec) -> Shape | Spec:
        return shapes.broadcast(x.shape, y.shape)


class DifferentiableBinary(Binary):
    """`by_x` and `by_y` give the gradients in the shape of the result `z`."""

    def by_x(self, dz: Any, z: Any, x: Any, y: Any, /) -> Any:
        raise NotImplementedError

    def by_y(self, dz: Any, z: Any, x: Any, y: Any, /) -> Any:
        raise NotImplementedError

    def gradient(self, dz: Any, z: Any, x: Any, y: Any, /) -> Gradients:
        return (
            lambda: unbroadcast(self.by_x(dz, z, x, y), x, y),
            lambda: unbroadcast(self.by_y(dz, z, x, y), y, x),
        )


class ShapeArithmetic(Binary):
    """An op that graphs apply to shapes, so it passes on the items that are known."""

    def infer(self, x: Spec, y: Spec) -> Shape | Spec:
        shape = shapes.broadcast(x.shape, y.shape)
        if (x.partial is None and y.partial is None) or shape is None or len(shape) > 1:
            return shape
        operands = x.items(), y.items()
        if None in operands or not x.dtype.is_integer:
            return shape
        left, right = np.broadcast_arrays(*(np.array(items, object) for items in operands))
        known = np.array([None not in pair for pair in zip(left, right)], bool)
        items = np.full(known.shape, None)
        try:
            with np.errstate(all="ignore"):
                items[known] = self.run(left[known].astype(x.dtype), right[known].astype(x.dtype))
        except ZeroDivisionError:
            return shape  # The run that needs this node will raise it.
        return Spec.of_items(x.dtype, items.tolist(), scalar=not shape)


class SameShapeBinary(Op):
    """A function of each pair of elements, without broadcasting."""

    widens = True

    def infer(self, x: Spec, y: Spec) -> Shape:
        return shapes.merge(x.shape, y.shape, "the shapes of the inputs")
