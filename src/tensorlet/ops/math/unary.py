"""Elementary functions of single elements."""

from typing import Any

import numpy as np

from tensorlet.core import catalog
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import find_rules, op
from tensorlet.core.spec import Array
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients, conj
from tensorlet.ops.math.elementwise import Unary


@op("Neg", traits=Trait.SELECTING)
class Neg(Unary):
    def run(self, x: Array) -> Array:
        return -x

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (-dy,)


@op("Abs", traits=Trait.SELECTING)
class Abs(Unary):
    def run(self, x: Array) -> Array:
        return np.abs(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * raw.Sign(x),)


@op("Square", traits=Trait.ROUNDS_ONCE)
class Square(Unary):
    def run(self, x: Array) -> Array:
        return x * x

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * (2 * conj(x)),)


@op("Sqrt", traits=Trait.ROUNDS_ONCE | Trait.BULK)
class Sqrt(Unary):
    def run(self, x: Array) -> Array:
        return np.sqrt(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.SqrtGrad(y, dy),)


@op("Rsqrt", traits=Trait.ROUNDS_ONCE | Trait.BULK)
class Rsqrt(Unary):
    def run(self, x: Array) -> Array:
        return 1 / np.sqrt(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.RsqrtGrad(y, dy),)


@op("Exp", traits=Trait.ROUNDS_ONCE | Trait.BULK)
class Exp(Unary):
    def run(self, x: Array) -> Array:
        # NumPy's float32 kernel is often a unit further off than TensorFlow's.
        return np.exp(x, dtype=np.float64).astype(x.dtype) if x.dtype == np.float32 else np.exp(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * conj(y),)


@op("Expm1", traits=Trait.BULK)
class Expm1(Unary):
    def run(self, x: Array) -> Array:
        return np.expm1(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * conj(raw.Exp(x)),)


@op("Log", traits=Trait.ROUNDS_ONCE | Trait.BULK)
class Log(Unary):
    def run(self, x: Array) -> Array:
        return np.log(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy / conj(x),)


@op("Log1p", traits=Trait.BULK)
class Log1p(Unary):
    def run(self, x: Array) -> Array:
        if x.dtype.kind != "c":
            return np.log1p(x)
        # NumPy adds the one first, which loses the real part of a small complex number.
        small = np.log1p(2 * x.real + np.abs(x) ** 2) / 2 + 1j * np.angle(1 + x)
        return np.where(np.abs(x) < 0.5, small, np.log1p(x))

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy / conj(1 + x),)


@op("Tanh", traits=Trait.ROUNDS_ONCE | Trait.BULK)
class Tanh(Unary):
    def run(self, x: Array) -> Array:
        return np.tanh(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.TanhGrad(conj(y), dy),)


@op("Sigmoid", traits=Trait.ROUNDS_ONCE | Trait.COSTLY)
class Sigmoid(Unary):
    def run(self, x: Array) -> Array:
        return 1 / (1 + np.exp(-x))

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.SigmoidGrad(conj(y), dy),)


@op("Sin", traits=Trait.BULK)
class Sin(Unary):
    def run(self, x: Array) -> Array:
        return np.sin(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * conj(raw.Cos(x)),)


@op("Cos", traits=Trait.BULK)
class Cos(Unary):
    def run(self, x: Array) -> Array:
        return np.cos(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (-dy * conj(raw.Sin(x)),)


@op("Tan")
class Tan(Unary):
    def run(self, x: Array) -> Array:
        return np.tan(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * conj(1 + y * y),)


@op("Sinh")
class Sinh(Unary):
    def run(self, x: Array) -> Array:
        return np.sinh(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * conj(raw.Cosh(x)),)


@op("Cosh")
class Cosh(Unary):
    def run(self, x: Array) -> Array:
        return np.cosh(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * conj(raw.Sinh(x)),)


@op("Asin")
class Asin(Unary):
    def run(self, x: Array) -> Array:
        return np.arcsin(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * conj(raw.Rsqrt(1 - x * x)),)


@op("Acos")
class Acos(Unary):
    def run(self, x: Array) -> Array:
        return np.arccos(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (-dy * conj(raw.Rsqrt(1 - x * x)),)


@op("Atan")
class Atan(Unary):
    def run(self, x: Array) -> Array:
        return np.arctan(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy / conj(1 + x * x),)


@op("Asinh")
class Asinh(Unary):
    def run(self, x: Array) -> Array:
        return np.arcsinh(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy / conj(raw.Cosh(y)),)


@op("Acosh")
class Acosh(Unary):
    def run(self, x: Array) -> Array:
        return np.arccosh(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy / conj(raw.Sinh(y)),)


@op("Atanh")
class Atanh(Unary):
    def run(self, x: Array) -> Array:
        return np.arctanh(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy / conj(1 - x * x),)


@op("Sign", traits=Trait.BULK)
class Sign(Unary):
    def run(self, x: Array) -> Array:
        return np.sign(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.ZerosLike(x),)


@op("Reciprocal", traits=Trait.BULK)
class Reciprocal(Unary):
    def run(self, x: Array) -> Array:
        if x.dtype.kind in "iu":
            raise UnimplementedError("the reciprocal of integers")
        return np.reciprocal(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.ReciprocalGrad(y, dy),)


@op("Inv", traits=Trait.BULK)
class Inv(Reciprocal):
    def decompose(self, x: Any) -> Any:
        return raw.Reciprocal(x)


@op("Floor")
class Floor(Unary):
    differentiable = False

    def run(self, x: Array) -> Array:
        return np.floor(x)


@op("Ceil")
class Ceil(Unary):
    differentiable = False

    def run(self, x: Array) -> Array:
        return np.ceil(x)

    def decompose(self, x: Any) -> Any:
        return -raw.Floor(-x)


@op("Round", "Rint")
class Round(Unary):
    differentiable = False

    def run(self, x: Array) -> Array:
        return x if x.dtype.kind in "iu" else np.rint(x)


_PREDICATES = {"IsNan": np.isnan, "IsInf": np.isinf, "IsFinite": np.isfinite}


@op(*_PREDICATES)
class Predicate(Unary):
    def run(self, x: Array) -> Array:
        return _PREDICATES[self.op_type](x)


@op("CheckNumerics", "CheckNumericsV2")
class CheckNumerics(Unary):
    message: bytes

    def run(self, x: Array) -> Array:
        if np.isfinite(x).all():
            return x
        if self.op_type == "CheckNumerics":
            faults = {"Inf": np.isinf(x), "NaN": np.isnan(x)}
        else:
            faults = {"-Inf": np.isneginf(x), "+Inf": np.isposinf(x), "NaN": np.isnan(x)}
        found = " and ".join(name for name, places in faults.items() if places.any())
        message = self.message.decode(errors="replace")
        raise InvalidArgumentError(f"{message} : Tensor had {found} values")

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (getattr(raw, self.op_type)(dy, message=b"in the gradient of " + self.message),)


@op("_UnaryOpsComposition")
class Composition(Unary):
    """A chain of ops of one input, as TensorFlow's graph optimiser leaves it."""

    op_names: tuple[bytes, ...]

    def __post_init__(self) -> None:
        self.steps = []
        for name in (name.decode(errors="replace") for name in self.op_names):
            rules, signature = find_rules(name), catalog.find(name)
            is_unary = signature and len(signature.inputs) == len(signature.outputs) == 1
            if not (rules and signature and is_unary and list(signature.attrs) == ["T"]):
                raise InvalidArgumentError(f"{name!r} is not an elementwise op of one input")
            self.steps.append(rules(signature, {"T": self.T}))

    def run(self, x: Array) -> Array:
        for step in self.steps:
            x = np.asarray(step.run(x), x.dtype)
        return x

    def decompose(self, x: Any) -> Any:
        for step in self.steps:
            x = getattr(raw, step.op_type)(x)
        return x
