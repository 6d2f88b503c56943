"""Running sums and products along an axis."""

from typing import Any, ClassVar

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients, conj


class Scan(Op):
    T: DType
    exclusive: bool
    reverse: bool
    ufunc: ClassVar[np.ufunc]
    widens = True

    def infer(self, x: Spec, axis: Spec) -> Shape:
        axis.require_rank(0, "the axis")
        if x.shape is not None and axis.value is not None:
            shapes.checked_axis(axis.value, len(x.shape))
        return x.shape

    def identity(self) -> Any:
        return self.ufunc.identity

    def run(self, x: Array, axis: Array) -> Array:
        y = np.empty_like(x)
        source, target = np.moveaxis(x, axis.item(), 0), np.moveaxis(y, axis.item(), 0)
        if self.reverse:
            source, target = source[::-1], target[::-1]
        if self.exclusive:
            target[:1] = self.identity()
            source, target = source[:-1], target[1:]
        self.ufunc.accumulate(source, 0, x.dtype, target)
        return y

    def backwards(self, scan: Any, x: Any, axis: Any) -> Any:
        """Scans over the results that each element had a part in."""
        return scan(x, axis, exclusive=self.exclusive, reverse=not self.reverse)


@op("Cumsum", traits=Trait.COSTLY)
class Cumsum(Scan):
    ufunc = np.add

    def gradient(self, dy: Any, y: Any, x: Any, axis: Any) -> Gradients:
        return self.backwards(raw.Cumsum, dy, axis), None


@op("Cumprod", traits=Trait.COSTLY)
class Cumprod(Scan):
    ufunc = np.multiply

    def gradient(self, dy: Any, y: Any, x: Any, axis: Any) -> Gradients:
        # Like TensorFlow's, this gives zero where `x` is zero.
        return raw.DivNoNan(self.backwards(raw.Cumsum, dy * conj(y), axis), conj(x)), None


@op("CumulativeLogsumexp", traits=Trait.COSTLY)
class CumulativeLogsumexp(Scan):
    ufunc = np.logaddexp

    def gradient(self, dy: Any, y: Any, x: Any, axis: Any) -> Gradients:
        def positive_part(dy: Any) -> Any:
            is_used = (dy > 0) & (y > -np.inf)
            log = raw.SelectV2(is_used, raw.Log(dy) - y, self.T.min)
            return raw.Exp(self.backwards(raw.CumulativeLogsumexp, log, axis) + x)

        return positive_part(dy) - positive_part(-dy), None
