"""What the rule of an operator sees: its inputs as graph tensors, with the file's facts on them."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.operand import Operand
from tensorlet.core.spec import Spec
from tensorlet.formats.tflite.model import Operator, Tensor
from tensorlet.formats.tflite.schema import PACKED_BITS
from tensorlet.graph.operation import Output

if TYPE_CHECKING:
    from tensorlet.models.tflite.scope import Scope

Rule = Callable[..., Any]
"""`rule(node, *inputs)` adds ops to the default graph, and returns the operator's results.

An absent input is None; the inputs that may be absent are those with a default. A rule refuses a
variant that it cannot run with an UnimplementedError, which fails only the runs that need it.
"""

ANY_OTHER = ""
"""The name under which the rule for all remaining custom operators is registered."""

_BUILTIN_RULES: dict[str, Rule] = {}
_CUSTOM_RULES: dict[str, Rule] = {}

_Rule = TypeVar("_Rule", bound=Rule)


def rule(*names: str, custom: bool = False) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        (_CUSTOM_RULES if custom else _BUILTIN_RULES).update(dict.fromkeys(names, function))
        return function

    return register


def find_rule(operator: Operator) -> Rule:
    if operator.is_custom:
        return _CUSTOM_RULES.get(operator.name) or _CUSTOM_RULES[ANY_OTHER]
    if operator.name not in _BUILTIN_RULES:
        raise UnimplementedError("this builtin operator has no kernel here")
    if operator.unknown_options:
        raise UnimplementedError(f"its option number {operator.unknown_options[0]} is not known")
    return _BUILTIN_RULES[operator.name]


def variable_name(operator: Operator) -> str:
    """The name of the resource variable that a VAR_HANDLE stands for."""
    return "/".join(filter(None, operator.options.values())) or "variable"


def working_dtype(tensor: Tensor) -> DType:
    """The dtype that a tensor has in the graph, where packed values take a byte each."""
    if tensor.dtype.name in PACKED_BITS:
        return dtypes.uint8 if tensor.dtype.is_unsigned else dtypes.int8
    return tensor.dtype


def is_quantized(tensor: Tensor) -> bool:
    return tensor.quantization is not None and tensor.dtype.is_integer and tensor.dtype.size <= 2


class Value(Operand):
    """A tensor of the file. Ops take it as they take its Output.

    The file's shape for it is only a default, so a rule may rely on it for weights alone.
    """

    def __init__(self, index: int, tensor: Tensor, output: Output) -> None:
        self.index = index
        self.tensor = tensor
        self.output = output
        self.dtype = output.dtype
        self.is_quantized = is_quantized(tensor)

    @property
    def spec(self) -> Spec:
        return self.output.spec

    def resolve(self, dtype: DType | None) -> Output:
        return self.output

    @property
    def scale(self) -> np.float32:
        """The converter gives a constant of zeros the scale 0, which only a result cannot have."""
        quantization = self.tensor.quantization
        if quantization is not None and quantization.scales.tolist() == [0]:
            return self.tensor.scale
        return checked_scale(self.tensor)

    @property
    def zero_point(self) -> int:
        return self.tensor.zero_point

    def dims(self, rank: int) -> tuple[int, ...]:
        """The shape that the file gives, which must have this rank."""
        if len(self.tensor.shape) != rank:
            raise InvalidArgumentError(
                f"{self.tensor.name!r} must have rank {rank}, "
                f"but has shape {list(self.tensor.shape)}"
            )
        return self.tensor.shape

    def channel_scales(self, axis: int) -> np.ndarray:
        """The scales of weights: one for all, or one for each index of `axis`."""
        quantization = self.tensor.quantization
        if self.tensor.blocks:
            raise UnimplementedError("weights that are quantised in blocks")
        if quantization is None or not np.isfinite(quantization.scales).all():
            raise InvalidArgumentError(f"the integer weights {self.tensor.name!r} have no scale")
        if quantization.scales.size > 1 and quantization.axis != axis % len(self.tensor.shape):
            raise InvalidArgumentError(
                f"{self.tensor.name!r} has scales along axis {quantization.axis}, not {axis}"
            )
        return quantization.scales

    def scalar(self) -> Any:
        """Files often hold a vector of one item where TensorFlow wants a scalar."""
        return self.output if self.spec.shape == () else raw.Reshape(self, np.zeros(0, np.int32))


def checked_scale(tensor: Tensor) -> np.float32:
    if not 0 < tensor.scale < np.inf:
        raise InvalidArgumentError(
            f"the {tensor.dtype} tensor {tensor.name!r} needs one positive scale"
        )
    return tensor.scale


@dataclass(frozen=True)
class Node:
    """An operator, in the subgraph that is being translated."""

    operator: Operator
    scope: "Scope"

    @property
    def name(self) -> str:
        return self.operator.name

    @property
    def options(self) -> dict[str, Any]:
        return self.operator.options

    @property
    def result(self) -> Tensor:
        """The file's tensor for the first output."""
        if not self.operator.outputs:
            raise InvalidArgumentError("it has no output")
        return self.scope.tensors[self.operator.outputs[0]]

    @property
    def results(self) -> list[Tensor]:
        return [self.scope.tensors[index] for index in self.operator.outputs]

    def attrs(self, *names: str) -> dict[str, Any]:
        """Options that an op takes under the same names."""
        return {name: self.options[name] for name in names}

    def by_axis(self, option: str, axes: str = "hw") -> list[int]:
        """An option that has a value for each spatial axis, such as "stride"."""
        return [self.options[f"{option}_{axis}"] for axis in axes]


def required(values: Sequence[Value | None], what: str = "an input") -> list[Value]:
    """`values`, of which none may be absent."""
    present = [value for value in values if value is not None]
    if len(present) != len(values) or not present:
        raise InvalidArgumentError(f"{what} is missing")
    return present
