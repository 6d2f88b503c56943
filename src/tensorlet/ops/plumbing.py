"""Constants, placeholders, and ops that only pass their inputs on."""

from typing import Any

from tensorlet.core import shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, NotFoundError
from tensorlet.core.lengths import holds_open
from tensorlet.core.registry import Op, op, private_op
from tensorlet.core.resources import Cell, unbox
from tensorlet.core.shapes import Shape, TensorShape
from tensorlet.core.spec import Array, Spec

_MOST_REPEATS_SHOWN = 1 << 20


@op("Const", "HostConst")
class Const(Op):
    value: Array
    dtype: DType

    def infer(self) -> Spec:
        is_made_of_lengths = self.dtype.is_integer and holds_open(self.value)
        if self.value.dtype != self.dtype.dtype and not is_made_of_lengths:
            found = self.value.dtype.name
            raise InvalidArgumentError(f"its dtype is {self.dtype.name}, but its value is {found}")
        held = self.value.flat[0] if self.dtype.kind == "handle" and self.value.size else None
        if isinstance(held, Cell):
            return Spec(self.dtype, (), handle=(Spec(held.dtype, held.declared_shape),))
        # One number in a file may stand for billions, which no shape rule should spell out.
        is_hollow = self.value.size > _MOST_REPEATS_SHOWN and 0 in self.value.strides
        return Spec(self.dtype, self.value.shape, None if is_hollow else self.value)

    def run(self) -> Array:
        return self.value


@op("Placeholder", "PlaceholderV2")
class Placeholder(Op):
    dtype: DType
    shape: TensorShape

    def infer(self) -> Shape:
        return self.shape.dims

    def run(self) -> Array:
        raise InvalidArgumentError(f"it must be fed a {Spec(self.dtype, self.shape.dims)} value")


@op("PlaceholderWithDefault")
class PlaceholderWithDefault(Op):
    shape: TensorShape

    def infer(self, default: Spec) -> Shape:
        shapes.merge(default.shape, self.shape.dims, "the default's shape and attr 'shape'")
        return self.shape.dims

    def run(self, default: Array) -> Array:
        return default

    def gradient(self, dy: Any, y: Any, default: Any) -> tuple[Any, ...]:
        return (dy,)


@op("Identity", "Snapshot", "GuaranteeConst", "DeepCopy", "DebugGradientIdentity", "_EagerConst")
class Identity(Op):
    def infer(self, x: Spec) -> Spec:
        return x

    def run(self, x: Array) -> Array:
        return x

    def gradient(self, dy: Any, y: Any, x: Any) -> tuple[Any, ...]:
        return (dy,)


@op("StopGradient")
class StopGradient(Identity):
    differentiable = False


@op("PreventGradient")
class PreventGradient(Identity):
    message: bytes

    def gradient(self, dy: Any, y: Any, x: Any) -> tuple[Any, ...]:
        raise NotFoundError(f"its gradient is disabled: {self.message.decode(errors='replace')}")


@op("IdentityN")
class IdentityN(Op):
    def infer(self, xs: list[Spec]) -> list[Spec]:
        return xs

    def run(self, xs: list[Array]) -> list[Array]:
        return xs

    def gradient(self, dy: list[Any], y: list[Any], xs: list[Any]) -> tuple[Any, ...]:
        return (dy,)


@op("EnsureShape")
class EnsureShape(Identity):
    shape: TensorShape

    def infer(self, x: Spec) -> Spec:
        shapes.merge(x.shape, self.shape.dims, "the input's shape and attr 'shape'")
        return x.with_shape(self.shape.dims)


@op("NoOp")
class NoOp(Op):
    def infer(self) -> list[Shape]:
        return []

    def run(self) -> list[Array]:
        return []


@private_op("_ReadRef", inputs=["ref: Ref(T)"], outputs=["value: T"], attrs=["T: type"])
class ReadRef(Op):
    """The read that a plan puts between a reference variable and a consumer of its value."""

    def infer(self, ref: Spec) -> Shape:
        return None  # An Assign may have changed the shape.

    def run(self, ref: Array) -> Array:
        return unbox(ref, Cell).read()
