"""Translates the functions of a module, with every call inlined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tensorlet.core.attrs import FunctionRef
from tensorlet.core.errors import (
    DataLossError,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnimplementedError,
    printable,
)
from tensorlet.core.limits import check_building_deadline
from tensorlet.core.spec import Spec
from tensorlet.formats.stablehlo.program import (
    FOREIGN,
    TOKEN,
    TUPLE,
    Module,
    Opaque,
    Operation,
    Region,
    TensorType,
    Type,
    Variable,
)
from tensorlet.ops.stablehlo import (  # noqa: F401  (registers their rules)
    control,
    custom_calls,
    linalg,
    random,
    sorting,
    windows,
)
from tensorlet.ops.stablehlo.dims import common
from tensorlet.ops.stablehlo.instruction import Instruction, apply_rule
from tensorlet.ops.stablehlo.quantization import dequantized, quantized
from tensorlet.ops.stablehlo.values import Value

MAX_DEPTH = 64
"""Of calls and regions together."""
MAX_INLINED_OPERATIONS = 1_000_000

_TYPES_WITHOUT_NUMBERS = (TOKEN, TUPLE, FOREIGN, Opaque("future"))
_GIVE_STORED_INTEGERS = ("constant", "bitcast_convert")


class Translation:
    """Its methods add nodes to the default graph."""

    def __init__(
        self, module: Module, host_functions: Sequence[FunctionRef], *, checks_shapes: bool
    ) -> None:
        self.module = module
        self.checks_shapes = checks_shapes
        self.host_functions = host_functions
        """The TensorFlow functions that `call_tf` has left calls of."""
        self._sizes: dict[int, tuple[int, int]] = {}

    def function(self, name: str) -> Region:
        found = self.module.functions.get(name)
        if found is None:
            raise DataLossError(f"the module has no function {printable(name)!r}")
        return found

    def call(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        region = self.function(name)
        if self._size(region, 0)[0] > MAX_INLINED_OPERATIONS:
            raise ResourceExhaustedError(
                f"with its calls inlined, the module has over {MAX_INLINED_OPERATIONS:,} operations"
            )
        return Closure(self, region, {})(arguments)

    def _size(self, region: Region, depth: int) -> tuple[int, int]:
        """How many operations it unfolds to, and how deep they nest."""
        if id(region) not in self._sizes and depth <= MAX_DEPTH:
            inner = [
                self._size(x, depth + 1) for op in region.operations for x in self._reached(op)
            ]
            count = len(region.operations) + sum(size for size, _ in inner)
            self._sizes[id(region)] = count, 1 + max((height for _, height in inner), default=0)
        if depth > MAX_DEPTH or depth + self._sizes[id(region)][1] > MAX_DEPTH:
            raise UnimplementedError(f"functions call themselves, or nest over {MAX_DEPTH} deep")
        return self._sizes[id(region)]

    def _reached(self, op: Operation) -> list[Region]:
        listed = op.attrs.get("called_computations")
        names = [op.attrs.get("callee"), op.attrs.get("decomposition")]
        names += listed if isinstance(listed, list) else []
        return [*op.regions, *(self.function(name) for name in names if isinstance(name, str))]


@dataclass(frozen=True)
class Closure:
    """A region, with the values of the function that it is in."""

    translation: Translation
    region: Region
    values: dict[Variable, Any]

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        operations = self.region.operations
        if not operations or operations[-1].name not in ("return", "sdy.return"):
            raise DataLossError("a region does not end in a return")
        self._define(self.region.arguments, arguments)
        for op in operations[:-1]:
            check_building_deadline()
            self._define(op.results, self._results(op))
        return list(map(self.outer, operations[-1].operands))

    def outer(self, variable: Variable) -> Any:
        if variable not in self.values:
            raise DataLossError("a function uses a value from outside")
        return self.values[variable]

    def _results(self, op: Operation) -> list[Any]:
        operands, types = list(map(self.outer, op.operands)), [y.type for y in op.results]
        for type in types:
            if isinstance(type, Opaque) and type not in _TYPES_WITHOUT_NUMBERS:
                raise UnimplementedError(f"the module holds values of the type {type.name}")
        if op.name == "bitcast_convert":
            operands = [as_stored(x, source.type) for x, source in zip(operands, op.operands)]
        regions = [replace(self, region=region) for region in op.regions]
        results = apply_rule(
            Instruction(op.name, op.attrs, types, regions, self.translation), operands
        )
        if len(results) != len(types):
            raise InvalidArgumentError(
                f"{printable(op.name)} has {len(types)} results, not {len(results)}"
            )
        if op.name not in _GIVE_STORED_INTEGERS:
            results = list(map(as_stored, results, types))
        return list(map(from_stored, results, types))

    def _define(self, variables: Sequence[Variable], values: Sequence[Any]) -> None:
        if len(variables) != len(values):
            raise InvalidArgumentError(f"a region takes {len(variables)} values, not {len(values)}")
        for variable, value in zip(variables, values):
            self.values[variable] = _as_typed(value, variable.type)


def as_stored(x: Any, type: Type) -> Any:
    is_quantized = isinstance(type, TensorType) and type.quantization and isinstance(x, Value)
    return quantized(x, type.quantization, type.dtype) if is_quantized else x  # type: ignore[union-attr, arg-type]


def from_stored(x: Any, type: Type) -> Any:
    is_quantized = isinstance(type, TensorType) and type.quantization and isinstance(x, Value)
    return dequantized(x, type.quantization) if is_quantized else x  # type: ignore[union-attr, arg-type]


def _as_typed(x: Any, type: Type) -> Any:
    """Checks a value against its type, and takes over the lengths that only the type knows."""
    if not isinstance(type, TensorType):
        return x
    dtype = type.quantization.expressed if type.quantization else type.dtype
    if isinstance(x, Value) and x.dtype is dtype:
        if type.shape is None or type.shape == x.shape:
            return x
        pairs = list(zip(x.shape, type.shape))
        if x.rank == len(type.shape) and all(None in pair or pair[0] == pair[1] for pair in pairs):
            dims = [dim if n is None else common([dim, n]) for dim, n in zip(x.dims, type.shape)]
            return x.viewed(dims, range(x.rank))
    found = x if isinstance(x, Value) else "a tuple or a token"
    raise InvalidArgumentError(f"the module declares {Spec(dtype, type.shape)}, but has {found}")
