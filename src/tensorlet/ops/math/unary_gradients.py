"""The ops by which graphs differentiate an elementary function, given its result `y`."""

from typing import Any

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.registry import op
from tensorlet.core.spec import Array
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients, conj, where
from tensorlet.ops.math.elementwise import SameShapeBinary


class _FromResult(SameShapeBinary):
    """`dy * slope(y)`. A slope uses only operators, so it serves arrays and tensors."""

    conjugates = True
    """Whether the op conjugates a complex `y` itself; if not, its caller does."""
    has_pole = True
    """Whether the slope can be infinite; a zero `dy` then still gives zero."""

    def slope(self, y: Any) -> Any:
        raise NotImplementedError

    def slope_by_y(self, y: Any) -> Any:
        raise NotImplementedError

    def run(self, y: Array, dy: Array) -> Array:
        dx = dy * self.slope(y.conj() if self.conjugates else y)
        return np.where(dy == 0, 0, dx) if self.has_pole else dx

    def gradient(self, dz: Any, z: Any, y: Any, dy: Any) -> Gradients:
        return (
            lambda: (
                (conj(dz) * dy if self.conjugates else dz * conj(dy)) * conj(self.slope_by_y(y))
            ),
            lambda: getattr(raw, self.op_type)(conj(y), dz),
        )

    def decompose(self, y: Any, dy: Any) -> Any:
        if not y.dtype.is_floating:
            return None
        dx = dy * self.slope(y)
        return where(raw.NotEqual(dy, 0), dx) if self.has_pole else dx


@op("TanhGrad", traits=Trait.BULK)
class TanhGrad(_FromResult):
    conjugates = has_pole = False

    def slope(self, y: Any) -> Any:
        return 1 - y * y

    def slope_by_y(self, y: Any) -> Any:
        return -2 * y


@op("SigmoidGrad", traits=Trait.BULK)
class SigmoidGrad(_FromResult):
    conjugates = has_pole = False

    def slope(self, y: Any) -> Any:
        return y * (1 - y)

    def slope_by_y(self, y: Any) -> Any:
        return 1 - 2 * y


@op("SqrtGrad", traits=Trait.COSTLY)
class SqrtGrad(_FromResult):
    def slope(self, y: Any) -> Any:
        return 0.5 / y

    def slope_by_y(self, y: Any) -> Any:
        return -0.5 / (y * y)


@op("RsqrtGrad", traits=Trait.COSTLY)
class RsqrtGrad(_FromResult):
    def slope(self, y: Any) -> Any:
        return -0.5 * y * y * y

    def slope_by_y(self, y: Any) -> Any:
        return -1.5 * y * y


@op("ReciprocalGrad", "InvGrad", traits=Trait.COSTLY)
class ReciprocalGrad(_FromResult):
    def slope(self, y: Any) -> Any:
        return -(y * y)

    def slope_by_y(self, y: Any) -> Any:
        return -2 * y
