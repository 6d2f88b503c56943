"""Writes nodes and graphs as NodeDef and GraphDef messages."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tensorlet.core import proto
from tensorlet.core.errors import Error, InvalidValueError
from tensorlet.core.resources import Cell
from tensorlet.core.shapes import TensorShape
from tensorlet.graph import attr_values
from tensorlet.graph.operation import Operation

if TYPE_CHECKING:
    from tensorlet.graph.function import Function
    from tensorlet.graph.graph import Graph

PRODUCER_VERSION = 1286
"""The GraphDef version of TensorFlow 2.11. Without one, a reader assumes the oldest rules."""
UNREADABLE = "Unreadable>"
"""Goes before the type of an imported node that has an attr which we cannot read."""
_SHORT_DEVICE = r"[A-Za-z_]+(:\d+)?"
_MIN_CONSUMER_OF_FUNCTIONS = 12


def to_graph_def(graph: "Graph") -> Any:
    graph_def = proto.GraphDef()
    graph_def.versions.producer = PRODUCER_VERSION
    for op in graph.nodes:
        to_node_def(op, graph_def.node.add())
    for cell, op in graph.captured_variables.items():
        _add_initializer(graph_def, cell, op)
    for function in with_callees([*graph.functions.values(), *called_by(graph.nodes)]):
        graph_def.library.function.add().CopyFrom(function.definition)
        graph_def.versions.min_consumer = _MIN_CONSUMER_OF_FUNCTIONS
    return graph_def


def to_node_def(op: Operation, node_def: Any = None) -> Any:
    """Fills `node_def`, or a new NodeDef, and returns it."""
    if node_def is None:
        node_def = proto.NodeDef()
    node_def.name = op.name
    node_def.input.extend(x.name if x.index else x.op.name for x in op.inputs)
    node_def.input.extend(f"^{other.name}" for other in op.control_inputs)
    write_type_and_attrs(op, node_def)
    return node_def


def write_type_and_attrs(op: Operation, node_def: Any) -> None:
    node_def.op, attrs = op.type, op.attrs
    # TensorFlow's parser takes a short name such as `CPU:0` only after `/device:`.
    node_def.device = (
        f"/device:{op.device.upper()}" if re.fullmatch(_SHORT_DEVICE, op.device) else op.device
    )
    if op.type.startswith(UNREADABLE):
        node_def.op = op.type.removeprefix(UNREADABLE)
        attrs = {name: value for name, value in attrs.items() if name != "_refusal"}
    cell = captured_variable(op)
    if cell is not None:
        # A file cannot hold a live variable, only declare one.
        node_def.op = "VarHandleOp"
        attrs = {
            "dtype": cell.dtype,
            "shape": TensorShape(cell.declared_shape),
            "shared_name": _shared_name(op, cell).encode(),
        }
    tensor_dtype = attrs.get("dtype") if op.type in ("Const", "HostConst") else None
    try:
        for name, value in attrs.items():
            attr_values.encode(
                value, node_def.attr[name], tensor_dtype if name == "value" else None
            )
    except Error as error:
        raise op.blame(error) from None


def _add_initializer(graph_def: Any, cell: Cell, handle: Operation) -> None:
    """Adds `<variable>/Assign`, which gives an exported variable the value that it has now."""
    if cell.value is None:
        return
    value = graph_def.node.add(name=handle.graph.unique_name(f"{handle.name}/value"), op="Const")
    attr_values.encode(cell.read(), value.attr["value"], cell.dtype)
    assign = graph_def.node.add(
        name=handle.graph.unique_name(f"{handle.name}/Assign"),
        op="AssignVariableOp",
        input=[handle.name, value.name],
    )
    for node_def in (value, assign):
        attr_values.encode(cell.dtype, node_def.attr["dtype"])


def captured_variable(op: Operation) -> Cell | None:
    """The variable that a node stands for, if it is a Const that holds one."""
    if op.type != "Const" or op.outputs[0].dtype.kind != "handle":
        return None
    held = next(op.attrs["value"].flat, None)
    return held if isinstance(held, Cell) else None


def _shared_name(op: Operation, cell: Cell) -> str:
    """A name that all nodes for this variable have, and no node for another."""
    return op.graph.captured_variables.get(cell, op).name


def called_by(operations: Iterable[Operation]) -> list["Function"]:
    """The functions that these nodes name, as their type or in an attr."""
    found = []
    for op in operations:
        if op.function is not None:
            found.append(op.function)
        for value in op.attrs.values():
            refs = attr_values.function_refs(value)
            found += [ref.function for ref in refs if ref.function is not None]
    return found


def with_callees(functions: Iterable["Function"]) -> list["Function"]:
    """These functions and all that they need, each name once."""
    by_name: dict[str, Function] = {}
    pending = list(functions)
    for function in pending:
        known = by_name.get(function.name)
        if known is None:
            by_name[function.name] = function
            pending += function.callees
        elif not known.is_same_as(function):
            raise InvalidValueError(f"two different functions are named {function.name!r}")
    return list(by_name.values())
