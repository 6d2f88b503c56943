"""Ops that run a program's own Python: `py_function` and `from_generator`.

The callable is the value of a variant, which no file can hold. So a loaded model cannot reach it.
"""

from collections.abc import Callable, Iterator
from typing import Any

from tensorlet.core.context import KernelContext
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import Op, private_op
from tensorlet.core.resources import unbox
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.datasets.base import Dataset, DatasetOp, Element, Iteration


@dataclass(frozen=True, eq=False)
class PythonFunction:
    call: Callable[[list[Array]], Any]
    """It takes arrays, and checks the dtypes of what it returns."""


@private_op(
    "_CallPython",
    inputs=["function: variant", "arguments: Tin"],
    outputs=["results: Tout"],
    attrs=["Tin: list(type)", "Tout: list(type)"],
    is_stateful=True,
)
class CallPython(Op):
    Tout: tuple[DType, ...]
    needs_context = True

    def infer(self, function: Spec, arguments: list[Spec]) -> list[Shape]:
        return [None] * len(self.Tout)

    def run(self, context: KernelContext, function: Array, arguments: list[Array]) -> list[Array]:
        return unbox(function, PythonFunction).call(arguments)


@private_op(
    "_GeneratorDataset",
    inputs=["function: variant", "arguments: Tin"],
    outputs=["handle: variant"],
    attrs=["Tin: list(type)", "output_types: list(type)", "output_shapes: list(shape)"],
    is_stateful=True,
)
class GeneratorDataset(DatasetOp):
    def build(self, function: Array, arguments: list[Array]) -> Dataset:
        generate = unbox(function, PythonFunction).call

        def items(iteration: Iteration) -> Iterator[Element]:
            return generate(arguments)

        return Dataset(self.output_types, items)
