"""`XlaCallModule`, the one op that a JAX export consists of."""

from collections.abc import Iterator, Sequence
from typing import Any

from tensorlet.core import dtypes, shapes
from tensorlet.core.attrs import FunctionRef
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.properties import cached_property
from tensorlet.core.registry import op
from tensorlet.core.shapes import Shape, TensorShape
from tensorlet.core.spec import Spec
from tensorlet.core.traits import Trait
from tensorlet.formats.stablehlo.program import TOKEN, Module, TensorType, Type
from tensorlet.ops.stablehlo.expanding import Expanding

_NEWEST_VERSION = 10


@op("XlaCallModule", traits=Trait.HEAVY)
class XlaCallModule(Expanding):
    """A module that was exported only for other platforms runs too, unless it needs them."""

    version: int
    module: bytes
    Sout: tuple[TensorShape, ...]
    dim_args_spec: tuple[bytes, ...]
    platforms: tuple[bytes, ...]
    function_list: tuple[FunctionRef, ...]
    disabled_checks: tuple[bytes, ...]
    ignored = ("has_token_input_output", "use_shardy_partitioner")

    def infer(self, arguments: list[Spec]) -> list[Shape]:
        return [shape.dims for shape in self.Sout]

    def attempts(self, specs: Sequence[Spec]) -> Iterator[Sequence[Spec]]:
        """The module's own types come first, so that one translation serves all callers."""
        yield [Spec(x.dtype) for x in specs]
        yield from super().attempts(specs)

    def translate(self, inputs: Sequence[Any]) -> list[Any]:
        from tensorlet.ops.stablehlo.translation import Translation, as_stored
        from tensorlet.ops.stablehlo.values import Value, filled

        checks_shapes = b"shape_assertions" not in self.disabled_checks
        translation = Translation(self._module, self.function_list, checks_shapes=checks_shapes)
        main = translation.function("main")
        types = [x.type for x in main.arguments]
        arguments: list[Value | None] = []
        if len(self.platforms) > 1:
            index = self.platforms.index(b"CPU") if b"CPU" in self.platforms else 0
            arguments.append(
                filled(index, getattr(types.pop(0) if types else None, "dtype", dtypes.int32))
            )
        if len(inputs) != (count := sum(kind is not TOKEN for kind in types)):
            raise InvalidArgumentError(f"its module takes {count} arguments, not {len(inputs)}")
        numbered = enumerate(inputs)
        arguments += [None if kind is TOKEN else _argument(*next(numbered), kind) for kind in types]
        results = translation.call("main", arguments)
        if not all(y is None or isinstance(y, Value) for y in results):
            raise InvalidArgumentError("its module gives a tuple")
        declared = (y.type for y in main.operations[-1].operands)
        return [as_stored(y, kind).tensor for y, kind in zip(results, declared) if y is not None]

    @cached_property
    def _module(self) -> Module:
        from tensorlet.formats.stablehlo.bytecode import read_module

        if self.version > _NEWEST_VERSION:
            raise UnimplementedError(
                f"its version is {self.version}; the newest known is {_NEWEST_VERSION}"
            )
        if self.dim_args_spec:
            raise UnimplementedError(
                "it has the attr 'dim_args_spec', which predates StableHLO 0.9"
            )
        return read_module(self.module)


def _argument(index: int, x: Any, declared: Type) -> Any:
    from tensorlet.ops.stablehlo.translation import from_stored
    from tensorlet.ops.stablehlo.values import measured

    if not isinstance(declared, TensorType):
        raise UnimplementedError(f"its module takes a value of the type {declared.name}")
    if x.dtype is not declared.dtype:
        raise InvalidArgumentError(f"its module takes {declared.dtype} in place of {x.dtype}")
    shape = shapes.merge(x.spec.shape, declared.shape, "the shapes of an argument and its type")
    checked = raw.EnsureShape(x, shape=shape, name=f"argument_{index}_of_the_module")
    return from_stored(measured(checked, shape), declared)
