"""What the rule of a StableHLO op sees, and how rules are found."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error, InvalidArgumentError, UnimplementedError, printable
from tensorlet.core.registry import NUMPY_FAULTS
from tensorlet.core.shapes import MAX_RANK
from tensorlet.formats.stablehlo.program import TensorType, Type
from tensorlet.ops.stablehlo.dims import NeedsShapesError, Symbolic
from tensorlet.ops.stablehlo.values import Value

Rule = Callable[..., Any]
"""`rule(instruction, *operands)` adds nodes to the default graph, and gives a result or a list.

Tensors are `Value`s, tuples are tuples, and a token is None.
"""
_Rule = TypeVar("_Rule", bound=Rule)

_RULES: dict[str, Rule] = {}
_MALFORMED = (*NUMPY_FAULTS, KeyError, AttributeError, StopIteration, AssertionError)
"""How Python rejects operands and attributes of the wrong number or kind."""


@dataclass(frozen=True)
class Instruction:
    name: str
    attrs: Mapping[str, Any] = field(default_factory=dict)
    types: Sequence[Type] = ()
    """Of the results."""
    regions: Sequence[Any] = ()
    """Each is a `Function`, or is called with a list of values and gives one."""
    program: Any = None
    """The translation of the module that holds it."""

    @property
    def result(self) -> TensorType:
        return self.result_at(0)

    def result_at(self, index: int) -> TensorType:
        """A quantised tensor is translated as the numbers that it stands for."""
        found = self.types[index]
        if not isinstance(found, TensorType):
            raise InvalidArgumentError("its result is not a tensor")
        return (
            TensorType(found.quantization.expressed, found.shape) if found.quantization else found
        )

    @property
    def dtype(self) -> DType:
        return self.result.dtype

    @property
    def dims(self) -> tuple[int, ...]:
        """Of the result, for an op that has them from its type alone."""
        return self.dims_at(0)

    def dims_at(self, index: int) -> tuple[int, ...]:
        shape: Any = self.result_at(index).shape
        if shape is None or None in shape:
            raise NeedsShapesError
        return shape

    def integer(self, name: str) -> int:
        found = self.attrs[name]
        if not isinstance(found, int):
            raise InvalidArgumentError(f"its attribute {name!r} is not an integer")
        return found

    def axis(self, name: str, rank: int) -> int:
        return checked_axes([self.integer(name)], rank, name)[0]

    def integers(self, name: str, default: Sequence[int] = ()) -> list[Any]:
        """A flat list. The dynamic forms of ops put `Dim`s here."""
        found = self.attrs.get(name, ())
        if isinstance(found, np.ndarray) and found.size <= 2 * MAX_RANK:
            found = found.ravel().tolist()
        if not isinstance(found, list | tuple) or not all(
            isinstance(x, int | Symbolic) for x in found
        ):
            raise InvalidArgumentError(f"its attribute {name!r} is not a short list of integers")
        return list(found or default)

    def axes(self, name: str, rank: int) -> list[int]:
        return checked_axes(self.integers(name), rank, name)

    def per_axis(self, name: str, rank: int, default: int | None = None) -> list[Any]:
        found = self.integers(name, () if default is None else [default] * rank)
        if len(found) != rank:
            raise InvalidArgumentError(f"its attribute {name!r} must hold {rank} numbers: {found}")
        return found

    def steps(self, name: str, rank: int) -> list[int]:
        """Strides or dilations."""
        found = self.per_axis(name, rank, 1)
        if any(isinstance(step, Symbolic) for step in found):
            raise NeedsShapesError
        if min(found, default=1) < 1:
            raise InvalidArgumentError(f"its attribute {name!r} must be positive: {found}")
        return found

    def padding(self, rank: int) -> list[tuple[Any, Any]]:
        flat = self.per_axis("padding", 2 * rank, 0)
        return list(zip(flat[::2], flat[1::2]))

    @property
    def backend_config(self) -> Mapping[str, Any]:
        """The settings of a custom call, which older versions keep in another attribute."""
        return self.attrs.get("mhlo.backend_config") or self.attrs["backend_config"]

    def called(self) -> Callable[..., Any]:
        """The one function that a custom call names, as a region."""
        (name,) = self.attrs["called_computations"]
        return partial(self.program.call, name)

    def as_op(self, op_name: str, /, *operands: Any, **attrs: Any) -> Any:
        """Applies the rule of another op, with these attributes besides its own."""
        return find_rule(op_name)(
            replace(self, name=op_name, attrs={**self.attrs, **attrs}), *operands
        )


def rule(*names: str) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(names, function))
        return function

    return register


def find_rule(name: str) -> Rule:
    if name not in _RULES:
        raise UnimplementedError("it is not an op of StableHLO 0.9 to 1.20")
    return _RULES[name]


def has_rule(name: str) -> bool:
    return name in _RULES


def apply_rule(instruction: Instruction, operands: Sequence[Any]) -> list[Any]:
    """The results. An error names the op."""
    try:
        try:
            results = find_rule(instruction.name)(instruction, *operands)
        except Error:
            raise
        except _MALFORMED as fault:
            reason = f"{type(fault).__name__}: {printable(str(fault)[:200])}"
            raise InvalidArgumentError(
                f"its operands and attributes do not fit ({reason})"
            ) from fault
    except Error as error:
        if instruction.name == "call":
            raise
        name = printable(instruction.name)
        raise error.within(name if "." in name else f"stablehlo.{name}") from error.__cause__
    return results if isinstance(results, list) else [results]


def checked_axes(axes: Sequence[int], rank: int, what: str) -> list[int]:
    if len(set(axes) & set(range(rank))) != len(axes):
        raise InvalidArgumentError(f"{what} {list(axes)} must be distinct axes out of {rank}")
    return list(axes)


def other_axes(rank: int, *groups: Sequence[int]) -> list[int]:
    named = checked_axes([axis for group in groups for axis in group], rank, "the dimensions")
    return [axis for axis in range(rank) if axis not in named]


def integer_number(x: Value) -> int:
    """What a scalar operand holds that the translation must know."""
    if x.number is None:
        raise NeedsShapesError
    return int(x.number)
