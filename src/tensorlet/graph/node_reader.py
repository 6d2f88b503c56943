"""Turns NodeDef messages into nodes, for a GraphDef and a function's body alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from tensorlet.core import dtypes, registry
from tensorlet.core.attrs import AttrDef
from tensorlet.core.binding import MOST_OUTPUTS, complete_attrs
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error, InvalidArgumentError, InvalidTypeError
from tensorlet.core.limits import reserve_memory
from tensorlet.core.signature import ArgDef, OpSignature, ref_flags
from tensorlet.core.spec import Array
from tensorlet.graph import attr_values, custom_ops
from tensorlet.graph.exporting import UNREADABLE
from tensorlet.graph.implementations import by_interface
from tensorlet.graph.operation import Operation, Output

if TYPE_CHECKING:
    from tensorlet.graph.graph import Graph

_OUTPUT_BYTES = 200
"""Keeps a damaged count attr from filling the memory."""


@dataclass
class Library:
    """What the types of nodes may name, besides the ops of the registry."""

    functions: dict[str, Any] = field(default_factory=dict)
    op_defs: Mapping[str, Any] = field(default_factory=dict)
    """OpDef messages that came with the file."""
    gradients: Mapping[bytes, Any] | None = None
    """The file's custom gradients, by the names that its nodes know them by."""

    def implementing(self, interface: bytes) -> list[Any]:
        """The functions whose `api_implements` attr names this interface."""
        # A graph's functions are only ever added to.
        count, groups = vars(self).get("_interfaces", (None, {}))
        if count != len(self.functions):
            groups = by_interface(self.functions.values())
            self._interfaces = len(self.functions), groups
        return groups.get(interface, [])

    def signature(self, name: str) -> OpSignature | None:
        if name in self.functions:
            return self.functions[name].signature
        if name in custom_ops.declared_outputs:
            return None
        found = registry.find_signature(name)
        if found is None and name in self.op_defs:
            return OpSignature.from_proto(self.op_defs[name])
        return found


@dataclass
class PendingNode:
    """A node that has been read, but is not in a graph yet."""

    name: str
    type: str
    device: str
    signature: OpSignature | None
    """None for an op that nothing describes."""
    attrs: dict[str, Any]
    inputs: list[str]
    control_inputs: list[str]


class NodeReader:
    """Reads all nodes before it connects any, since files have no order, and may have cycles.

    A subclass says how inputs are spelt.
    """

    def __init__(self, graph: "Graph", library: Library) -> None:
        self.graph = graph
        self.library = library
        self.template: Mapping[str, Any] = {}
        self.pending: dict[str, PendingNode] = {}
        self.operations: dict[str, Operation] = {}
        """The new nodes, by their names in the file."""
        self._signatures: dict[str, OpSignature | None] = {}
        self._known_attrs: dict[object, tuple[Any, AttrDef | None]] = {}

    def split_input(self, text: str) -> tuple[str, str, int]:
        """The node that an input names, the output argument ("" for all), and the index in it."""
        raise NotImplementedError

    def outside_tensor(self, text: str) -> Output | None:
        """The tensor that an input stands for, if no node of the file gives it."""
        raise NotImplementedError

    def control_input(self, name: str) -> Operation:
        if name not in self.operations:
            raise InvalidArgumentError(f"its control input {name!r} is not a node")
        return self.operations[name]

    def read(self, node_defs: Iterable[Any], constants: Mapping[str, Array]) -> None:
        for node_def in node_defs:
            name = node_def.name
            try:
                if not name or name in self.pending:
                    raise InvalidArgumentError("every node needs a name of its own")
                self.pending[name] = self._read_node(node_def, constants.get(name))
            except Error as error:
                raise error.at_node(node_def.op, name) from None

    def build(
        self, names: Mapping[str, str], results: Iterable[tuple[str, DType | None]] = ()
    ) -> None:
        """Adds the nodes under `names`. `results` are uses of tensors other than as inputs."""
        if any(node.signature is None for node in self.pending.values()):
            self._describe_unknown_ops(results)
        graph = self.graph
        for name, node in self.pending.items():
            assert node.signature is not None
            op = graph.insert(node.signature, node.attrs, names.get(name, name))
            op.device = node.device
            self.operations[name] = op
        for name, op in self.operations.items():
            try:
                self._connect(op, self.pending[name])
            except Error as error:
                raise op.blame(error) from None

    def tensor(self, text: str) -> Output:
        outside = self.outside_tensor(text)
        if outside is not None:
            return outside
        name, arg_name, index = self.split_input(text)
        op = self.operations.get(name)
        if op is None:
            raise InvalidArgumentError(f"{text!r} names no node")
        start, length = _argument_range(op, arg_name) if arg_name else (0, len(op.outputs))
        if index >= length:
            raise InvalidArgumentError(f"{text!r} names an output that {op.type} {name!r} lacks")
        return op.outputs[start + index]

    def _read_node(self, node_def: Any, constant: Array | None) -> PendingNode:
        op_type = node_def.op
        signature = self._signatures.get(op_type)
        if signature is None:
            signature = self._signatures[op_type] = self.library.signature(op_type)
        attrs: dict[str, Any] = {} if constant is None else {"value": constant}
        messages = node_def.attr
        for name in messages:
            if name not in attrs:
                definition = signature.attrs.get(name) if signature else None
                attrs[name] = self._read_attr(definition, messages[name])
        inputs, controls = [], []
        for text in node_def.input:
            if text.startswith("^"):
                controls.append(text[1:])
            else:
                inputs.append(text)
        if signature is not None:
            complete_attrs(signature, attrs)
            if signature.has_list_input or not signature.has_single_output:
                tensor_count(signature.inputs + signature.outputs, attrs)
            if attrs.get("_lower_using_switch_merge") is True:
                attrs |= {name: _lowered(attrs[name]) for name in signature.function_attrs}
            signature = _refused_if_unreadable(signature, attrs)
            if signature.name in ("Const", "HostConst"):
                _check_constant(attrs["value"], attrs["dtype"])
        return PendingNode(
            node_def.name, op_type, node_def.device, signature, attrs, inputs, controls
        )

    def _read_attr(self, definition: AttrDef | None, message: Any) -> Any:
        """Most attrs of a file are like many others, so each is decoded once."""
        key = None if message.HasField("tensor") else (id(definition), message.SerializeToString())
        if key in self._known_attrs:
            return self._known_attrs[key][0]
        if definition is None:
            value = attr_values.decode_undeclared(message, self.template)
        else:
            value = attr_values.decode_declared(definition, message, self.template)
        value = attr_values.with_functions(value, self.library.functions)
        if key is not None:
            self._known_attrs[key] = value, definition  # Holding it keeps its id from reuse.
        return value

    def _connect(self, op: Operation, node: PendingNode) -> None:
        sources = list(map(self.tensor, node.inputs))
        op.connect(sources, list(map(self.control_input, node.control_inputs)))
        signature = op.signature
        wanted = signature.input_dtypes(op.attrs)
        if len(sources) != len(wanted):
            raise InvalidArgumentError(f"it takes {len(wanted)} inputs, but has {len(sources)}")
        for source, dtype in zip(sources, wanted):
            if source.dtype is not dtype:
                raise InvalidTypeError(
                    f"input {source.name!r} must be {dtype.name}, but is {source.dtype.name}"
                )
        if signature.has_ref:
            for source, is_ref in zip(sources, ref_flags(signature.inputs, op.attrs)):
                if is_ref and not source.is_ref:
                    raise InvalidTypeError(f"input {source.name!r} must be a reference variable")

    def _describe_unknown_ops(self, results: Iterable[tuple[str, DType | None]]) -> None:
        """Gives each node of an unknown op the signature that its neighbours imply."""
        uses = list(results)
        for node in self.pending.values():
            wanted = node.signature.input_dtypes(node.attrs) if node.signature else []
            uses += zip_longest(node.inputs, wanted[: len(node.inputs)])
        unknown = {name: node for name, node in self.pending.items() if node.signature is None}
        used: dict[str, dict[tuple[str, int], DType | None]] = {name: {} for name in unknown}
        for text, dtype in uses:
            name, arg_name, index = self.split_input(text)
            if name in used and index < MOST_OUTPUTS and self.outside_tensor(text) is None:
                used[name][arg_name, index] = dtype or used[name].get((arg_name, index))
        for name, node in unknown.items():
            outputs = custom_ops.guess_outputs(node.type, node.attrs, used[name])
            node.signature = custom_ops.improvised_signature(node.type, (), outputs, node.attrs)
        for node in unknown.values():
            assert node.signature is not None
            inputs = [self._dtype_of(text) for text in node.inputs]
            outputs = node.signature.outputs
            node.signature = custom_ops.improvised_signature(node.type, inputs, outputs, node.attrs)

    def _dtype_of(self, text: str) -> DType:
        """The dtype of an input. A wrong input gets any, and is reported as it is connected."""
        outside = self.outside_tensor(text)
        if outside is not None:
            return outside.dtype
        name, arg_name, index = self.split_input(text)
        node = self.pending.get(name)
        if node is None or node.signature is None:
            return dtypes.float32
        args = [arg for arg in node.signature.outputs if arg_name in ("", arg.name)]
        found = [dtype for arg in args for dtype in arg.dtypes(node.attrs)]
        return found[index] if index < len(found) else dtypes.float32


def _check_constant(value: Array, dtype: DType) -> None:
    if value.dtype != dtype.dtype or dtype.kind == "handle":
        found = dtypes.of_numpy(value.dtype)
        raise InvalidTypeError(f"its dtype is {dtype}, but its value is {found}")


def _lowered(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_lowered, value))
    function = getattr(value, "function", None)
    return value if function is None else replace(value, function=function.as_lowered)


def _refused_if_unreadable(signature: OpSignature, attrs: dict[str, Any]) -> OpSignature:
    """A node whose op needs an attr that we cannot read becomes one of a type that cannot run."""
    for name in signature.attrs:
        if isinstance(attrs[name], attr_values.OpaqueAttr):
            attrs["_refusal"] = attrs[name].reason.encode()
            return replace(signature, name=UNREADABLE + signature.name)
    return signature


def _argument_range(op: Operation, arg_name: str) -> tuple[int, int]:
    """Where an output argument starts, and its length."""
    start = 0
    for arg in op.signature.outputs:
        if arg.name == arg_name:
            return start, arg.length(op.attrs)
        start += arg.length(op.attrs)
    return 0, 0


def tensor_count(args: Sequence[ArgDef], attrs: Mapping[str, Any]) -> int:
    count = 0
    for arg in args:
        length = arg.length(attrs)
        if not 0 <= length <= MOST_OUTPUTS:
            raise InvalidArgumentError(f"{arg.name!r} cannot be a list of {length} tensors")
        count += length
    if count > 1:
        reserve_memory(count * _OUTPUT_BYTES, f"a list of {count:,} tensors")
    return count
