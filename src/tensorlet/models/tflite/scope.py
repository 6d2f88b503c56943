"""Translates the tensors and operators of one subgraph."""

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import frozen
from tensorlet.core.dispatch import Symbol, raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import DataLossError, Error, InvalidArgumentError, UnimplementedError
from tensorlet.core.signature import ArgDef
from tensorlet.formats.tflite import values
from tensorlet.formats.tflite.model import ABSENT, Operator, Tensor
from tensorlet.formats.tflite.schema import PACKED_BITS
from tensorlet.graph.custom_ops import improvised_signature
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output
from tensorlet.models.tflite.effects import Effects
from tensorlet.models.tflite.node import Node, Rule, Value, find_rule, working_dtype

if TYPE_CHECKING:
    from tensorlet.models.tflite.translation import Translation

_MALFORMED = (ValueError, IndexError, ArithmeticError, MemoryError)
"""How NumPy and Python reject a shape or an option that makes no sense."""


class NamingGraph(Graph):
    """Names the nodes that an operator turns into after its result: `conv/Transpose`."""

    prefix = ""

    def unique_name(self, name: str) -> str:
        return super().unique_name(self.prefix + name)


class Scope:
    """Its graph must be the default one while it is used."""

    def __init__(self, translation: "Translation", index: int, graph: NamingGraph) -> None:
        self.translation = translation
        self.index = index
        self.subgraph = translation.file.subgraphs[index]
        self.tensors = list(self.subgraph.tensors)
        """The file's, but for the dtypes that operators correct."""
        self.graph = graph
        self.outputs: dict[int, Output] = {}
        """The graph's tensor for each of the file's; for a variable tensor, its first read."""
        self.resource_names: dict[int, str] = {}
        self.effects = Effects()
        self._values: dict[int, Value] = {}

    @property
    def fed_inputs(self) -> list[int]:
        """The inputs that a run must be given: those that are neither state nor constant."""
        tensors, indices = self.tensors, dict.fromkeys(self.subgraph.inputs)
        return [i for i in indices if tensors[i].data is None and not tensors[i].is_variable]

    def add_input(self, index: int) -> Output:
        """The file's shape is only a default, so the placeholder takes any."""
        dtype = working_dtype(self.tensors[index])
        return self._keep(index, self.graph.placeholder(dtype, name=self._node_name(index))).output

    def add_operators(self) -> None:
        for number, operator in enumerate(self.subgraph.operators):
            try:
                self._add_operator(operator)
            except Error as error:
                place = f"{operator.name!r}, operator {number} of subgraph {self.index}"
                raise error.within(place) from None

    def publish(self, indices: Iterable[int]) -> None:
        """Makes these results wait for every effect, as a whole run in LiteRT would."""
        for index in indices:
            value = self.value(index)
            if self.effects.last and index not in self.subgraph.inputs:
                op = self.graph.add_operation(
                    "Identity",
                    [value],
                    name=self._node_name(index),
                    control_inputs=self.effects.last,
                )
                self.outputs[index] = op.outputs[0]

    def value(self, index: int) -> Value:
        """What a tensor holds at this point of the subgraph."""
        if index not in self._values:
            prefix, self.graph.prefix = self.graph.prefix, ""
            try:
                self._keep(index, self._first_value(index))
            finally:
                self.graph.prefix = prefix
        return self._values[index]

    def retype(self, index: int, dtype: DType) -> None:
        """In LiteRT an operator sets its result's dtype, and some old files count on that."""
        if working_dtype(self.tensors[index]) is not dtype:
            self.tensors[index] = replace(self.tensors[index], dtype=dtype, data=None)

    def assign(self, state: Value, new: Any) -> None:
        """Makes `new` the value of a variable tensor, for this run and later ones."""
        if not state.tensor.is_variable:
            return
        shaped = raw.Reshape(new, np.array(state.tensor.shape, np.int32))
        handle = self.variable_handle(state.tensor, self.index, state.index)
        self.effects.add(raw.AssignVariableOp(handle, shaped), self._state_name(state.index))
        self._values[state.index] = Value(state.index, state.tensor, shaped)

    @staticmethod
    def variable_handle(tensor: Tensor, subgraph: int, index: int) -> Output:
        name = state_name(tensor, subgraph, index)
        return raw.VarHandleOp(shared_name=name, dtype=working_dtype(tensor), shape=tensor.shape)

    def add_unknown(
        self, op_type: str, node: Node, inputs: Sequence[Value | None], attrs: Mapping[str, Any]
    ) -> Operation:
        """A node of an op that nothing describes. It fails only the runs that need it."""
        sources = [value.output for value in inputs if value is not None]
        results = [ArgDef(f"output_{i}", working_dtype(t)) for i, t in enumerate(node.results)]
        signature = improvised_signature(op_type, [x.dtype for x in sources], results, attrs)
        return self.graph.insert(signature, attrs, _plain_name(op_type), sources)

    def _add_operator(self, operator: Operator) -> None:
        node = Node(operator, self)
        inputs = [None if index == ABSENT else self.value(index) for index in operator.inputs]
        self.graph.prefix = f"{self._node_name(operator.outputs[0])}/" if operator.outputs else ""
        try:
            results = _apply(find_rule(operator), node, inputs)
        except UnimplementedError as refusal:
            reason = {"_refusal": refusal.message.encode()}
            op = self.add_unknown(f"TFLite>{operator.name}", node, inputs, reason)
            if not op.outputs:
                self.effects.add(op, None)
            results = op.outputs
        finally:
            self.graph.prefix = ""
        if len(results) != len(operator.outputs):
            raise InvalidArgumentError(
                f"it gives {len(results)} results, but the file lists {len(operator.outputs)}"
            )
        for index, result in zip(operator.outputs, results):
            if index != ABSENT:
                self._define(index, result)

    def _define(self, index: int, result: Any) -> None:
        self.retype(index, result.dtype)
        output = raw.Identity(result, name=self._node_name(index))
        if self.tensors[index].is_variable:
            self.assign(self.value(index), output)
        else:
            self._keep(index, output)

    def _keep(self, index: int, output: Output) -> Value:
        self._values[index] = Value(index, self.tensors[index], output)
        if index not in self.subgraph.inputs or index not in self.outputs:
            self.outputs[index] = output
        return self._values[index]

    def _first_value(self, index: int) -> Output:
        tensor, name = self.tensors[index], self._node_name(index)
        if tensor.is_variable:
            self.translation.add_variable_tensor(self.index, index)
            handle = self.variable_handle(tensor, self.index, index)
            read = raw.ReadVariableOp(handle, dtype=working_dtype(tensor), name=name)
            self.effects.add(read.op, self._state_name(index))
            return read
        if tensor.data is None and tensor.size and not tensor.sparsity:
            raise DataLossError(f"tensor {tensor.name!r} is used before anything computes it")
        return self._constant(tensor, name)

    def _constant(self, tensor: Tensor, name: str) -> Output:
        """Weights stay as the file stores them; nodes unpack and expand them on first use."""
        stored, dtype = values.stored_array(tensor), working_dtype(tensor)
        bits = PACKED_BITS.get(tensor.dtype.name)
        if not bits and not tensor.sparsity:
            return self.graph.insert_constant(frozen(stored), dtype, name)
        positions = values.sparse_positions(tensor, tensor.sparsity) if tensor.sparsity else None
        count = tensor.size if positions is None else len(positions)
        if bits:
            packed = stored[: (count * bits + 7) // 8]
            flat = raw._LiteUnpackBits(packed, out_type=dtype, bits=bits, count=count)
        else:
            flat = self.graph.convert(stored[:count], dtype)
        if positions is not None:
            flat = raw.ScatterNd(positions[:, None], flat, [tensor.size])
        return raw.Reshape(flat, np.array(tensor.shape, np.int32), name=name)

    def _node_name(self, index: int) -> str:
        return _plain_name(self.tensors[index].name) or f"tensor_{index}"

    def _state_name(self, index: int) -> str:
        return state_name(self.tensors[index], self.index, index)


def state_name(tensor: Tensor, subgraph: int, index: int) -> str:
    """The name of the variable that holds a variable tensor."""
    return f"{_plain_name(tensor.name) or 'state'}/{subgraph}.{index}"


def reset_value(tensor: Tensor) -> np.ndarray:
    """What each element of a variable tensor holds after a reset."""
    dtype = working_dtype(tensor)
    if not dtype.size:
        raise DataLossError(f"the variable tensor {tensor.name!r} is a {dtype}")
    return np.array(tensor.zero_point if dtype is dtypes.int8 else 0).astype(dtype.dtype)


def _plain_name(name: str) -> str:
    """A name that a node may have in TensorFlow. Fused operators' names are lists, so it is cut."""
    return re.sub(r"[^\w./-]", "_", name.split(";")[0][:120], flags=re.ASCII).lstrip("_/-")


def _apply(rule: Rule, node: Node, inputs: Sequence[Value | None]) -> Sequence[Any]:
    least, most = _arity(rule)
    while most is not None and len(inputs) > most and inputs[-1] is None:
        inputs = inputs[:-1]
    if len(inputs) < least or (most is not None and len(inputs) > most):
        wanted = least if least == most else f"{least} to {most}" if most else f"{least} or more"
        raise InvalidArgumentError(f"it takes {wanted} inputs, but has {len(inputs)}")
    if any(value is None for value in inputs[:least]):
        raise InvalidArgumentError(f"its first {least} inputs cannot be left out")
    try:
        results = rule(node, *inputs)
    except Error:
        raise
    except _MALFORMED as fault:
        raise InvalidArgumentError(f"its tensors and options do not fit ({fault})") from fault
    return [results] if isinstance(results, Symbol) else results or []


@cache
def _arity(rule: Rule) -> tuple[int, int | None]:
    _, *parameters = inspect.signature(rule).parameters.values()
    named = [item for item in parameters if item.kind is not item.VAR_POSITIONAL]
    least = sum(item.default is item.empty for item in named)
    return least, len(named) if len(named) == len(parameters) else None
