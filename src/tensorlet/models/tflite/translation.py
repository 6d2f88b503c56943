"""A whole .tflite file as one graph.

The first subgraph and those of the signatures become parts of the graph itself. The subgraphs that
operators call become its functions.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tensorlet.core import dispatch
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import DataLossError, UnimplementedError
from tensorlet.formats.tflite.model import ABSENT, LiteFile, Operator
from tensorlet.graph.body import Body
from tensorlet.graph.function import Function
from tensorlet.graph.operation import Operation
from tensorlet.graph.tracing import fresh_name
from tensorlet.models.tflite import rules  # noqa: F401  (registers them)
from tensorlet.models.tflite.node import variable_name, working_dtype
from tensorlet.models.tflite.scope import NamingGraph, Scope, reset_value

_DEEPEST_CALL = 32


class Translation:
    def __init__(self, file: LiteFile) -> None:
        self.file = file
        self.graph = NamingGraph()
        self.resets: list[Operation] = []
        """The nodes that give the variable tensors their first values."""
        self.initializers: dict[int, Operation] = {}
        """The calls of the subgraphs that run once, before all else."""
        self.variable_dtypes = dict(_variable_dtypes(file))
        self._functions: dict[tuple[int, bool], Function] = {}
        self._open: list[int] = []
        entries = sorted({0, *(item.subgraph for item in file.signatures.values())})
        with np.errstate(all="ignore"):
            self.entry_points = {index: self._entry_point(index) for index in entries}

    @property
    def setup(self) -> list[list[Operation]]:
        """What to run after loading, in steps."""
        return [self.resets, *([op] for op in self.initializers.values())]

    def function(self, index: int, *, is_condition: bool = False) -> Function:
        """A subgraph as a function. A condition gives its one truth value as a scalar."""
        key = index, is_condition
        if key not in self._functions:
            graph = NamingGraph()
            with self._translating(index, graph) as scope:
                inputs = [scope.add_input(tensor) for tensor in scope.subgraph.inputs]
                scope.add_operators()
                outputs = [scope.value(tensor) for tensor in scope.subgraph.outputs]
                results = [value.scalar() if is_condition else value.output for value in outputs]
            body = Body(graph, inputs, results, scope.effects.last)
            self._functions[key] = Function(fresh_name(f"subgraph_{index}"), body)
        return self._functions[key]

    def run_once(self, index: int) -> None:
        if index not in self.initializers:
            function = self.function(index)
            attrs = {"f": function, "Tout": function.output_dtypes}
            call = self.graph.add_operation("StatefulPartitionedCall", [[]], attrs, name="init")
            self.initializers[index] = call

    def add_variable_tensor(self, subgraph: int, index: int) -> None:
        tensor = self.file.subgraphs[subgraph].tensors[index]
        with dispatch.isolated(self.graph):
            handle = Scope.variable_handle(tensor, subgraph, index)
            filled = raw.Fill(np.array(tensor.shape, np.int32), reset_value(tensor))
            self.resets.append(raw.AssignVariableOp(handle, filled))

    def _entry_point(self, index: int) -> Scope:
        with self._translating(index, self.graph) as scope:
            for tensor in scope.fed_inputs:
                scope.add_input(tensor)
            scope.add_operators()
            for signature in self.file.signatures.values():
                if signature.subgraph == index:
                    for tensor in signature.inputs.values():
                        scope.value(tensor)
                    scope.publish(signature.outputs.values())
            for tensor in scope.subgraph.inputs:
                scope.value(tensor)
            scope.publish(scope.subgraph.outputs)
        return scope

    @contextmanager
    def _translating(self, index: int, graph: NamingGraph) -> Iterator[Scope]:
        if not 0 <= index < len(self.file.subgraphs):
            raise DataLossError(f"it calls subgraph {index} of {len(self.file.subgraphs)}")
        if index in self._open or len(self._open) > _DEEPEST_CALL:
            raise UnimplementedError("subgraphs that call themselves, or nest too deeply")
        self._open.append(index)
        try:
            with dispatch.isolated(graph):
                yield Scope(self, index, graph)
        finally:
            self._open.pop()


def _variable_dtypes(file: LiteFile) -> Iterator[tuple[str, DType]]:
    """The file gives a resource variable no dtype, so it is taken from what is read or written."""
    for subgraph in file.subgraphs:
        names: dict[int, str] = {}
        for operator in subgraph.operators:
            if operator.name == "VAR_HANDLE" and not operator.is_custom:
                names |= dict.fromkeys(operator.outputs, variable_name(operator))
            elif (content := _content(operator)) != ABSENT and operator.inputs[0] in names:
                yield names[operator.inputs[0]], working_dtype(subgraph.tensors[content])


def _content(operator: Operator) -> int:
    tensors = operator.inputs + operator.outputs
    is_access = operator.name in ("READ_VARIABLE", "ASSIGN_VARIABLE")
    return tensors[1] if is_access and operator.inputs and len(tensors) == 2 else ABSENT
