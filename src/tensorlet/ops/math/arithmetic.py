"""Arithmetic on pairs of elements."""

from functools import reduce
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_text
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients, conj, where
from tensorlet.ops.math.elementwise import DifferentiableBinary, ShapeArithmetic
from tensorlet.ops.rounding import truncating_divide


def _check_divisor(x: Array, y: Array) -> None:
    if y.dtype.kind in "iu" and x.size and not y.all():
        raise ZeroDivisionError("integer division by zero")


@op("AddV2", traits=Trait.ROUNDS_ONCE)
class AddV2(ShapeArithmetic, DifferentiableBinary):
    def run(self, x: Array, y: Array) -> Array:
        return x + y

    def by_x(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return dz

    by_y = by_x


@op("Add", traits=Trait.ROUNDS_ONCE)
class Add(AddV2):
    def run(self, x: Array, y: Array) -> Array:
        if self.T is dtypes.string:
            require_text([x, y])
        return x + y

    def decompose(self, x: Any, y: Any) -> Any:
        return None if x.dtype is dtypes.string else raw.AddV2(x, y)


@op("AddN", traits=Trait.BULK)
class AddN(Op):
    """Variants, such as lists, are added by their own `+`."""

    widens = True

    def infer(self, terms: list[Spec]) -> Spec:
        shape = None
        for term in terms:
            shape = shapes.merge(shape, term.shape, "the shapes of the terms")
        return Spec(terms[0].dtype, shape, handle=reduce(Spec.relax, terms).handle)

    def run(self, terms: list[Array]) -> Array:
        if len(terms) == 1:
            return terms[0]
        total = np.add(terms[0], terms[1], out=np.empty_like(terms[0]))
        for term in terms[2:]:
            total += term
        return total

    def gradient(self, dy: Any, y: Any, terms: list[Any]) -> Gradients:
        return ([dy] * len(terms),)

    def decompose(self, terms: list[Any]) -> Any:
        return reduce(raw.AddV2, terms) if terms[0].dtype.size >= 4 else None


@op("AccumulateNV2")
class AccumulateNV2(AddN):
    shape: TensorShape

    def infer(self, terms: list[Spec]) -> Spec:
        return super().infer(terms).with_shape(self.shape.dims)


@op("Sub", traits=Trait.ROUNDS_ONCE)
class Sub(ShapeArithmetic, DifferentiableBinary):
    def run(self, x: Array, y: Array) -> Array:
        return x - y

    def by_x(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return dz

    def by_y(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return -dz


@op("Mul", traits=Trait.ROUNDS_ONCE)
class Mul(ShapeArithmetic, DifferentiableBinary):
    def run(self, x: Array, y: Array) -> Array:
        return x * y

    def by_x(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return dz * conj(y)

    def by_y(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return dz * conj(x)


@op("MulNoNan", traits=Trait.TRACEABLE)
class MulNoNan(DifferentiableBinary):
    def run(self, x: Array, y: Array) -> Array:
        return np.where(y == 0, 0, x * y)

    def by_x(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return raw.MulNoNan(dz, conj(y))

    def by_y(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return raw.MulNoNan(conj(x), dz)


@op("RealDiv", traits=Trait.ROUNDS_ONCE)
class RealDiv(ShapeArithmetic, DifferentiableBinary):
    def run(self, x: Array, y: Array) -> Array:
        if x.dtype.kind not in "iu":
            return x / y
        _check_divisor(x, y)
        return truncating_divide(x, y)

    def by_x(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return raw.RealDiv(dz, conj(y))

    def by_y(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return dz * conj(raw.RealDiv(-z, y))


@op("Div", traits=Trait.ROUNDS_ONCE)
class Div(RealDiv):
    def decompose(self, x: Any, y: Any) -> Any:
        return raw.RealDiv(x, y) if x.dtype.is_floating else None


@op("DivNoNan", traits=Trait.COSTLY)
class DivNoNan(DifferentiableBinary):
    def run(self, x: Array, y: Array) -> Array:
        if x.dtype.kind == "c":
            # As in TensorFlow, a divisor whose square underflows counts as zero.
            is_zero = (y * y.conj() == 0) | (x * y.conj() == 0)
            return np.where(is_zero, 0, x / y)
        return np.where(y == 0, 0, x / y)

    def by_x(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return raw.DivNoNan(dz, conj(y))

    def by_y(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return dz * conj(raw.DivNoNan(-z, y))

    def decompose(self, x: Any, y: Any) -> Any:
        return where(raw.NotEqual(y, 0), x / y) if x.dtype.is_floating else None


@op("FloorDiv", traits=Trait.BULK)
class FloorDiv(ShapeArithmetic):
    differentiable = False
    widens = False  # The quotient is rounded to the dtype first.

    def run(self, x: Array, y: Array) -> Array:
        _check_divisor(x, y)
        return x // y if x.dtype.kind in "iu" else np.floor(x / y)

    def decompose(self, x: Any, y: Any) -> Any:
        return raw.Floor(x / y) if x.dtype.is_floating and x.dtype.size > 2 else None


@op("TruncateDiv")
class TruncateDiv(ShapeArithmetic):
    differentiable = False
    widens = False  # The quotient is rounded to the dtype first.

    def run(self, x: Array, y: Array) -> Array:
        _check_divisor(x, y)
        return truncating_divide(x, y) if x.dtype.kind in "iu" else np.trunc(x / y)


@op("FloorMod")
class FloorMod(ShapeArithmetic, DifferentiableBinary):
    def run(self, x: Array, y: Array) -> Array:
        _check_divisor(x, y)
        return np.mod(x, y)

    def by_x(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return dz

    def by_y(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return -dz * raw.FloorDiv(x, y)


@op("Mod", "TruncateMod")
class TruncateMod(ShapeArithmetic):
    def run(self, x: Array, y: Array) -> Array:
        _check_divisor(x, y)
        return np.fmod(x, y)


@op("Pow", traits=Trait.ROUNDS_ONCE | Trait.COSTLY)
class Pow(DifferentiableBinary):
    def run(self, x: Array, y: Array) -> Array:
        if y.dtype.kind == "i" and x.size and (y < 0).any():
            raise InvalidArgumentError(f"integers cannot be raised to the negative power {y.min()}")
        if y.dtype.kind == "f" and y.ndim == 0:
            if y == 3:
                return x * x * x  # GELU's cube; `power` is many times slower.
            if y == 0.5:
                return np.where(x == -np.inf, np.inf, np.sqrt(x + 0))
        return np.power(x, y)

    def by_x(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return dz * conj(y * raw.Pow(x, y - 1))

    def by_y(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        has_log = raw.NotEqual(x, 0) if x.dtype.is_complex else x > 0
        return dz * conj(z * raw.Log(raw.SelectV2(has_log, x, 1)))

    def decompose(self, x: Any, y: Any) -> Any:
        exponent = y.spec.value
        if not x.dtype.is_floating or exponent is None or exponent.size != 1:
            return None
        if exponent.ndim > x.rank or exponent.item() not in (1, 2, 3, 4):
            return None
        return reduce(raw.Mul, [x] * int(exponent.item()))


@op("SquaredDifference", traits=Trait.BULK)
class SquaredDifference(DifferentiableBinary):
    widens = False  # TensorFlow rounds the difference too.

    def run(self, x: Array, y: Array) -> Array:
        difference = x - y
        return difference * (np.conj(difference) if x.dtype.kind == "c" else difference)

    def by_x(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return 2 * dz * (x - y)

    def by_y(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return 2 * dz * (y - x)


@op("Maximum", traits=Trait.SELECTING | Trait.ROUNDS_ONCE)
class Maximum(ShapeArithmetic, DifferentiableBinary):
    def run(self, x: Array, y: Array) -> Array:
        return np.maximum(x, y)

    def takes_x(self, x: Any, y: Any) -> Any:
        return x >= y

    def by_x(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return where(self.takes_x(x, y), dz)

    def by_y(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return raw.SelectV2(self.takes_x(x, y), 0, dz)


@op("Minimum", traits=Trait.SELECTING | Trait.ROUNDS_ONCE)
class Minimum(Maximum):
    def run(self, x: Array, y: Array) -> Array:
        return np.minimum(x, y)

    def takes_x(self, x: Any, y: Any) -> Any:
        return x <= y


@op("Atan2")
class Atan2(DifferentiableBinary):
    def run(self, x: Array, y: Array) -> Array:
        return np.arctan2(x, y)

    def by_x(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return y * (dz / (x * x + y * y))

    def by_y(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return -x * (dz / (x * x + y * y))


class _ZeroWhereXIsZero(DifferentiableBinary):
    """An op that is linear in `x`, and zero with it whatever `y` is."""

    def by_x(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        is_not_zero = raw.Cast(raw.NotEqual(x, 0), DstT=x.dtype)
        return dz * conj(getattr(raw, self.op_type)(is_not_zero, y))


@op("Xdivy", traits=Trait.TRACEABLE)
class Xdivy(_ZeroWhereXIsZero):
    def run(self, x: Array, y: Array) -> Array:
        return np.where(x == 0, 0, x / y)

    def by_y(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return dz * conj(raw.Xdivy(-x, y * y))


@op("Xlogy", traits=Trait.TRACEABLE)
class Xlogy(_ZeroWhereXIsZero):
    def run(self, x: Array, y: Array) -> Array:
        return np.where(x == 0, 0, x * np.log(y))

    def by_y(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return dz * conj(raw.Xdivy(x, y))


@op("Xlog1py", traits=Trait.TRACEABLE)
class Xlog1py(_ZeroWhereXIsZero):
    def run(self, x: Array, y: Array) -> Array:
        return np.where(x == 0, 0, x * np.log1p(y))

    def by_y(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return dz * conj(raw.Xdivy(x, y + 1))


@op("NextAfter")
class NextAfter(DifferentiableBinary):
    def run(self, x: Array, y: Array) -> Array:
        return np.nextafter(x, y)

    def by_x(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return dz

    def by_y(self, dz: Any, z: Any, x: Any, y: Any) -> Any:
        return raw.ZerosLike(dz)
