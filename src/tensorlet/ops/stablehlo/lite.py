"""The op that stands for a StableHLO operator of a .tflite file until its shapes are known."""

import json
from collections.abc import Sequence
from typing import Any

from tensorlet.core.attrs import FunctionRef
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import private_op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.traits import Trait
from tensorlet.ops.stablehlo.values import Value
from tensorlet.ops.stablehlo.xla_ops import XlaOp


@private_op(
    "_LiteStablehlo",
    inputs=["operands: Tin"],
    outputs=["results: Tout"],
    attrs=[
        "Tin: list(type)",
        "Tout: list(type)",
        "operator: string",
        "options: string",
        "shapes: list(shape)",
        "regions: list(func)",
    ],
    traits=Trait.HEAVY,
)
class LiteStablehlo(XlaOp):
    """`options` are the attributes of the op, as JSON."""

    operator: bytes
    options: bytes
    shapes: tuple[TensorShape, ...]
    regions: tuple[FunctionRef, ...]
    ignored = ()

    def __post_init__(self) -> None:
        self._options: dict[str, Any] = json.loads(self.options)
        if not isinstance(self._options, dict):
            raise InvalidArgumentError("its options are not a JSON object")

    def result_shapes(self) -> Sequence[Any]:
        return [shape.dims for shape in self.shapes]

    def results(self, *inputs: Value) -> list[Value]:
        return self.as_op(
            self.operator.decode(errors="replace"), inputs, self.regions, self._options
        )
