"""The one graph type, which every format and every front end builds."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core import catalog, dispatch, registry
from tensorlet.core.binding import bind, natural_dtype
from tensorlet.core.collector import bulk_work
from tensorlet.core.conversion import frozen, to_array
from tensorlet.core.dispatch import Symbol
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    Error,
    InvalidTypeError,
    InvalidValueError,
    NotFoundError,
    suggest,
)
from tensorlet.core.limits import check_building_deadline
from tensorlet.core.resources import Cell
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signature import OpSignature
from tensorlet.core.spec import Array, Spec
from tensorlet.graph import attr_values, custom_ops, exporting
from tensorlet.graph.operation import Input, Operation, Output

if TYPE_CHECKING:
    from tensorlet.graph.function import Function
    from tensorlet.graph.importing import ImportResult
    from tensorlet.graph.pickling import GraphState

_PACKAGE_FOLDER = str(Path(__file__).parents[1])

_NODES_BETWEEN_CHECKS = 32


class Graph:
    """Operations and the functions that they call. Nodes are added, and never changed."""

    is_body = False
    """Whether it is a trace, or a loop or branch body: one takes all ops while it is open."""
    checks_shapes = True
    """If false, a node that fails its shape rule gets unknown shapes, and fails only if it runs."""
    shape_assertions = 0
    """How often `set_shape` has added to what is known of its tensors."""

    def __init__(self) -> None:
        self.nodes: list[Operation] = []
        """The list behind `operations`, for code that only reads it."""
        self.functions: dict[str, Any] = {}
        self.captured_variables: dict[Cell, Operation] = {}
        """The first Const that holds each variable."""
        self.op_types: set[str] = set()
        """The types of all nodes that it has ever held."""
        self.has_index_of_uses = False
        self._uses: dict[Output | Operation, list[Input]] = {}
        self._by_name: dict[str, Operation] = {}
        self._last_suffix: dict[str, int] = {}

    @property
    def operations(self) -> list[Operation]:
        """The nodes, in their order of creation or of the file."""
        return list(self.nodes)

    def operation(self, name: str) -> Operation:
        found = self._by_name.get(name)
        if found is None:
            raise NotFoundError(f"the graph has no node {name!r}.{suggest(name, self._by_name)}")
        return found

    def output(self, name: str) -> Output:
        """The tensor `node:index`; a bare node name means its output 0."""
        if not isinstance(name, str):
            raise InvalidTypeError(f"a tensor's name is a string, not {name!r}")
        node_name, _, index = name.rpartition(":")
        if name in self._by_name or not (index.isascii() and index.isdigit()):
            node_name, index = name, "0"
        op = self.operation(node_name)
        if int(index) >= len(op.outputs):
            raise NotFoundError(
                f"there is no tensor {name!r}: {op.type} {op.name!r} has {len(op.outputs)} outputs"
            )
        return op.outputs[int(index)]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def uses(self) -> dict[Output | Operation, list[Input]]:
        """What reads each tensor, and waits for each node. Most graphs are never asked."""
        if not self.has_index_of_uses:
            with bulk_work():
                uses: dict[Output | Operation, list[Input]] = {}
                for op in self.nodes:
                    _note_uses(uses, op, op.inputs)
                    _note_uses(uses, op, op.control_inputs)
                self._uses, self.has_index_of_uses = uses, True
        return self._uses

    def note_uses(self, op: Operation, sources: Sequence[Any], first: int = 0) -> None:
        _note_uses(self._uses, op, sources, first)

    @contextmanager
    def as_default(self) -> Iterator["Graph"]:
        """Within this block, ops without a graph input become nodes here instead of running."""
        dispatch.state.graphs.append(self)
        try:
            yield self
        finally:
            dispatch.state.graphs.pop()

    def add_operation(
        self,
        type: str,
        inputs: Sequence[Any] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        device: str = "",
        control_inputs: Iterable[Operation | Output] = (),
    ) -> Operation:
        """Adds a node, and checks its dtypes, attrs and shapes. A failure changes nothing.

        `inputs` has one item per argument, a nested list for a list argument. Plain values become
        constants. Type and count attrs are inferred, and `name` is made unique.
        """
        if not isinstance(inputs, list | tuple):
            raise InvalidTypeError(f"{type}: inputs must be a list with one item per argument")
        if isinstance(control_inputs, Operation | Output):
            control_inputs = [control_inputs]
        innermost = dispatch.state.graphs[-1] if dispatch.state.graphs else None
        if innermost is not None and inputs and innermost.stands_in_for(self):
            return innermost.add_operation(
                type, inputs, attrs, name=name, device=device, control_inputs=control_inputs
            )
        signature = self.signature_of(type)
        name = type if name is None else checked_name(name)
        if not isinstance(device, str):
            raise InvalidTypeError(f"a device is given by its name, not as {device!r}")
        with self.transaction():
            try:
                signature = custom_ops.fitted_signature(signature, inputs, attrs)
                sources, bound = bind(signature, inputs, attrs, self.convert)
                self._resolve_functions(signature, bound)
                _check_references(signature, bound, sources)
                controls = [self.own_operation(item) for item in control_inputs]
            except Error as error:
                raise error.at_node(type, name) from None
            op = self.insert(signature, bound, name, sources, controls)
            op.device = device or dispatch.state.device
            op.origin = _user_location()
            op.infer_specs()
        return op

    def stands_in_for(self, graph: "Graph") -> bool:
        """Whether this is a loop body or a branch inside `graph`."""
        return False

    def placeholder(self, dtype: Any, shape: Any = None, *, name: str | None = None) -> Output:
        """A tensor that each run feeds. None stands for an unknown length, or an unknown rank."""
        attrs = {"dtype": dtype, "shape": shape}
        return self.add_operation("Placeholder", (), attrs, name=name).outputs[0]

    def constant(self, value: Any, dtype: Any = None, *, name: str | None = None) -> Output:
        attrs = {"value": value, "dtype": dtype}
        return self.add_operation("Const", (), attrs, name=name).outputs[0]

    def convert(self, value: Any, dtype: DType | None = None) -> Output:
        """`value` as a tensor of this graph. Only plain values take on `dtype`."""
        if isinstance(value, Output) and value.graph is self:
            return value
        if isinstance(value, Symbol):
            with self.as_default():
                resolved = value.resolve(dtype)
            is_own = isinstance(resolved, Output) and resolved.graph is self
            return resolved if is_own else self.capture(resolved)  # type: ignore[return-value]
        if dispatch.first_symbol(value) is not None:
            with self.as_default():
                return dispatch.pack_nested(self, value, dtype)
        dtype = dtype or natural_dtype([value])
        return self.insert_constant(frozen(to_array(value, dtype)), dtype)

    def capture(self, value: Symbol) -> Output:
        """Brings in a tensor from outside. An eager one becomes a constant; a handle, too."""
        if isinstance(value, Output):
            raise InvalidValueError(f"{value.name!r} belongs to another graph")
        array = np.asarray(value)
        if value.dtype.kind != "handle":
            return self.insert_constant(frozen(array), value.dtype)
        held = array.flat[0] if array.size else None
        if not isinstance(held, Cell):
            return self.insert_constant(array, value.dtype)
        if held not in self.captured_variables:
            name = re.sub(r":.*|\^", "", held.name) or "Variable"
            self.insert_constant(array, value.dtype, name)
        return self.captured_variables[held].outputs[0]

    def insert(
        self,
        signature: OpSignature,
        attrs: Mapping[str, Any],
        name: str,
        inputs: Iterable[Output] = (),
        control_inputs: Iterable[Operation] = (),
    ) -> Operation:
        """Adds a node with no check or conversion: `attrs` are whole and in their inner form."""
        if not len(self.nodes) % _NODES_BETWEEN_CHECKS:
            check_building_deadline()
        name = self.unique_name(name)
        op = self._by_name[name] = Operation(self, len(self.nodes), name, signature, attrs)
        op.connect(inputs, control_inputs)
        self.nodes.append(op)
        self.op_types.add(op.type)
        if op.function is not None:
            self.functions.setdefault(op.type, op.function)
        elif op.type == "Const" and (cell := exporting.captured_variable(op)) is not None:
            self.captured_variables.setdefault(cell, op)
        return op

    def insert_like(self, op: Operation) -> Operation:
        """Adds a copy of another graph's node, still without its inputs."""
        copy = self.insert(op.signature, op.attrs, op.name)
        copy.device, copy.origin = op.device, op.origin
        return copy

    def insert_constant(self, array: Array, dtype: DType, name: str = "Const") -> Output:
        """A Const that holds this very array, which must never change."""
        attrs = {"value": array, "dtype": dtype}
        return self.insert(registry.signature_of("Const"), attrs, name).outputs[0]

    def insert_placeholder(self, spec: Spec, name: str) -> Output:
        """A Placeholder of which all that `spec` says is known."""
        attrs = {"dtype": spec.dtype, "shape": TensorShape(spec.shape)}
        output = self.insert(registry.signature_of("Placeholder"), attrs, name).outputs[0]
        output.spec = spec
        return output

    def unique_name(self, name: str) -> str:
        """`name`, or the first of `name_1`, `name_2`, ... that no node has."""
        unique = name
        while unique in self._by_name:
            suffix = self._last_suffix[name] = self._last_suffix.get(name, 0) + 1
            unique = f"{name}_{suffix}"
        return unique

    def move_into_scope(self, ops: Iterable[Operation], scope: str) -> None:
        """Puts `scope/` before the names of new nodes."""
        for op in ops:
            del self._by_name[op.name]
            op.name = self.unique_name(f"{scope}/{op.name}")
            self._by_name[op.name] = op
        self._last_suffix.clear()

    def signature_of(self, type: str) -> OpSignature:
        """The signature of an op, or of a function of this graph."""
        if not isinstance(type, str):
            raise InvalidTypeError(f"an op's type is a string, not {type!r}")
        if type in self.functions:
            return self.functions[type].signature
        return registry.signature_of(type, self.functions)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Takes back the nodes and functions that the block added, if it fails."""
        node_count, function_count = len(self.nodes), len(self.functions)
        try:
            yield
        except BaseException:
            self.truncate(node_count)
            while len(self.functions) > function_count:
                self.functions.popitem()
            raise

    def truncate(self, count: int) -> None:
        """Removes all but the first `count` nodes."""
        while len(self.nodes) > count:
            op = self.nodes.pop()
            op.disconnect()
            del self._by_name[op.name]
        self._last_suffix.clear()
        captured = self.captured_variables.items()
        self.captured_variables = {cell: op for cell, op in captured if op.index < count}

    def as_graph_def(self) -> Any:
        """A new GraphDef with all nodes and functions."""
        return exporting.to_graph_def(self)

    def import_graph_def(
        self,
        graph_def: Any,
        *,
        prefix: str = "",
        input_map: Mapping[str, Any] | None = None,
        control_dependencies: Iterable[Operation | Output] = (),
        return_outputs: Sequence[str] = (),
        return_operations: Sequence[str] = (),
        uniquify_names: bool = False,
        uniquify_prefix: bool = False,
    ) -> "ImportResult":
        """Adds the nodes and functions of a GraphDef. A failure changes nothing.

        `input_map` puts tensors of this graph in place of the file's (`"name:0"`), and operations
        in place of its control inputs (`"^name"`). The new nodes run after `control_dependencies`.
        All names given here are the file's, without `prefix`.
        """
        from tensorlet.graph.importing import import_graph_def

        return import_graph_def(
            self,
            graph_def,
            prefix=prefix,
            input_map=input_map or {},
            control_dependencies=control_dependencies,
            return_outputs=return_outputs,
            return_operations=return_operations,
            uniquify_names=uniquify_names,
            uniquify_prefix=uniquify_prefix,
        )

    def to_function(
        self, name: str, inputs: Sequence[Output], outputs: Sequence[Output]
    ) -> "Function":
        """A function that holds a copy of the nodes which compute `outputs` from `inputs`."""
        from tensorlet.graph.copying import extract_body
        from tensorlet.graph.function import Function

        if isinstance(inputs, Symbol) or isinstance(outputs, Symbol):
            raise InvalidTypeError("a function's inputs and outputs are lists of tensors")
        return Function(name, extract_body(self, list(inputs), list(outputs)))

    def add_function(self, function: "Function") -> None:
        """Makes a function callable by name from this graph."""
        if not hasattr(function, "instantiate"):
            raise InvalidTypeError(f"expected a tl.Function, not {type(function).__name__}")
        if function.name in catalog.names():
            raise InvalidValueError(f"a function cannot have the name of the op {function.name!r}")
        known = self.functions.setdefault(function.name, function)
        if not known.is_same_as(function):
            raise InvalidValueError(f"the graph already has another function {function.name!r}")
        function.use_library(self.functions)

    def __reduce__(self) -> tuple[Any, ...]:
        from tensorlet.graph.pickling import graph_state

        return Graph, (), graph_state(self)

    def __setstate__(self, state: "GraphState") -> None:
        from tensorlet.graph.pickling import restore_graph

        restore_graph(self, state)

    def _resolve_functions(self, signature: OpSignature, attrs: dict[str, Any]) -> None:
        for name in signature.function_attrs:
            for ref in attr_values.function_refs(attrs[name]):
                if ref.function is not None and ref.name not in self.functions:
                    self.add_function(ref.function)
            attrs[name] = attr_values.with_functions(attrs[name], self.functions)

    def own_operation(self, item: Operation | Output) -> Operation:
        op = item.op if isinstance(item, Output) else item
        if not isinstance(op, Operation) or op.graph is not self:
            raise InvalidValueError(f"the control input {item!r} is not a node of this graph")
        return op


def _note_uses(
    uses: dict[Any, list[Input]], op: Operation, sources: Sequence[Any], first: int = 0
) -> None:
    for index, source in enumerate(sources, first):
        uses.setdefault(source, []).append(Input(op, index))


def checked_name(name: str) -> str:
    if not isinstance(name, str) or not name or ":" in name or name.startswith("^"):
        raise InvalidValueError(
            f"{name!r} is not a node name: it must be text without `:` or a leading `^`"
        )
    return name


def _check_references(
    signature: OpSignature, attrs: Mapping[str, Any], sources: Sequence[Output]
) -> None:
    if signature.has_ref:
        for arg, items in zip(signature.inputs, signature.group_inputs(sources, attrs)):
            if arg.is_ref and not all(x.is_ref for x in (items if arg.is_list else [items])):
                raise InvalidTypeError(f"input {arg.name!r} must be a reference variable")


def _user_location() -> str:
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame = frame.f_back
    return "" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"
