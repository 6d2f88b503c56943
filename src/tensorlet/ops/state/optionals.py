"""Optionals: a few tensors, or nothing. The gradients of conditionals keep their values in them."""

from typing import Any

from tensorlet.core import dtypes, shapes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, listing
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import box, unbox
from tensorlet.core.shapes import Shape, TensorShape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.state import values


@dataclass(frozen=True, eq=False)
class OptionalValue:
    dtypes: tuple[DType, ...] = ()
    components: tuple[Array, ...] = ()
    """Empty if there is no value."""

    def zeros_like(self) -> "OptionalValue":
        return OptionalValue(self.dtypes, tuple(map(values.zeros_like, self.components)))

    def __add__(self, other: object) -> "OptionalValue":
        if not isinstance(other, OptionalValue):
            return NotImplemented
        if self.dtypes != other.dtypes:
            found = " and ".join(f"({listing(x.dtypes)})" for x in (self, other))
            raise InvalidArgumentError(f"optionals that hold {found} cannot be added")
        return OptionalValue(self.dtypes, tuple(map(values.add, self.components, other.components)))


@op("OptionalNone")
class OptionalNone(Op):
    def infer(self) -> Shape:
        return ()

    def run(self) -> Array:
        return box(OptionalValue())


@op("OptionalFromValue")
class OptionalFromValue(Op):
    Toutput_types: tuple[DType, ...]

    def infer(self, components: list[Spec]) -> Spec:
        return Spec(dtypes.variant, (), handle=tuple(x.without_value() for x in components))

    def run(self, components: list[Array]) -> Array:
        return box(OptionalValue(self.Toutput_types, tuple(components)))

    def gradient(self, dy: Any, y: Any, components: list[Any]) -> Gradients:
        dims = [x.spec.shape for x in components]
        return (raw.OptionalGetValue(dy, output_types=self.Toutput_types, output_shapes=dims),)


@op("OptionalHasValue")
class OptionalHasValue(Op):
    differentiable = False

    def infer(self, optional: Spec) -> Shape:
        return optional.require_rank(0, "the optional")

    def run(self, optional: Array) -> bool:
        return bool(unbox(optional, OptionalValue).components)


@op("OptionalGetValue")
class OptionalGetValue(Op):
    output_types: tuple[DType, ...]
    output_shapes: tuple[TensorShape, ...]

    def infer(self, optional: Spec) -> list[Shape]:
        optional.require_rank(0, "the optional")
        return [shape.dims for shape in self.output_shapes]

    def run(self, optional: Array) -> tuple[Array, ...]:
        held = unbox(optional, OptionalValue)
        if not held.components:
            raise InvalidArgumentError("the optional has no value")
        if held.dtypes != self.output_types:
            raise InvalidArgumentError(
                f"the optional holds ({listing(held.dtypes)}), not ({listing(self.output_types)})"
            )
        for component, shape in zip(held.components, self.output_shapes):
            shapes.merge(component.shape, shape.dims, "the held and the expected shape")
        return held.components

    def gradient(self, dy: list[Any], y: list[Any], optional: Any) -> Gradients:
        return (raw.OptionalFromValue(dy),)
