"""A StableHLO module as plain data."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import Shape


class Quantization(NamedTuple):
    expressed: DType
    scales: Sequence[float]
    zero_points: Sequence[int]
    axis: int | None
    """None where one scale serves the whole tensor."""
    low: int
    high: int


class TensorType(NamedTuple):
    dtype: DType
    """For a quantised tensor, that of its stored integers."""
    shape: Shape
    quantization: Quantization | None = None


class Opaque(NamedTuple):
    """A type or an attribute that nothing computes with here, by its name."""

    name: str


TOKEN = Opaque("token")
TUPLE = Opaque("tuple")
FOREIGN = Opaque("of another dialect")

Type = TensorType | Opaque


class Variable:
    """An SSA value: an argument of a region, or a result of an operation."""

    __slots__ = ("type",)

    def __init__(self, type: Type) -> None:
        self.type = type


class Operation(NamedTuple):
    name: str
    """Such as `dot_general`, with no version. An op of another dialect keeps its prefix."""
    attrs: Mapping[str, Any]
    operands: Sequence[Variable]
    results: Sequence[Variable]
    regions: Sequence["Region"]


class Region(NamedTuple):
    arguments: Sequence[Variable]
    operations: Sequence[Operation]
    """The last is a `return`."""


class Module(NamedTuple):
    functions: Mapping[str, Region]
