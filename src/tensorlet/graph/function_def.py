"""Converts between a FunctionDef message and a Body."""

import re
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from tensorlet.core import proto
from tensorlet.core.errors import InvalidArgumentError, InvalidTypeError
from tensorlet.core.signature import ArgDef, OpSignature
from tensorlet.core.spec import Spec
from tensorlet.graph.body import Body
from tensorlet.graph.exporting import captured_variable, write_type_and_attrs
from tensorlet.graph.graph import Graph
from tensorlet.graph.node_reader import Library, NodeReader, tensor_count
from tensorlet.graph.operation import Operation, Output


def read_body(
    definition: Any, signature: OpSignature, library: Library, template: Mapping[str, Any]
) -> Body:
    """The body of a function. The shapes that it was traced with do not bind its callers."""
    graph = Graph()
    graph.checks_shapes = False
    reader = _BodyReader(graph, library, signature, template)
    reader.read(definition.node_def, {})
    for arg in signature.outputs:
        if arg.name not in definition.ret:
            raise InvalidArgumentError(f"nothing gives its result {arg.name!r}")
    returned = [
        (text, dtype)
        for arg in signature.outputs
        for text, dtype in _returned(definition.ret[arg.name], arg, template)
    ]
    reader.expand_lists()
    reader.build({}, returned)
    outputs = [reader.tensor(text) for text, _ in returned]
    for output, (text, dtype) in zip(outputs, returned):
        if output.dtype is not dtype:
            raise InvalidTypeError(f"its result {text!r} must be {dtype}, but is {output.dtype}")
    if definition.control_ret:
        names = sorted(definition.control_ret.values())
        targets = [reader.control_input(name) for name in names]
    else:
        targets = [op for op in reader.operations.values() if op.signature.is_stateful]
    inputs = [x for tensors in reader.arguments.values() for x in tensors]
    return Body(graph, inputs, outputs, targets)


def _returned(text: str, arg: ArgDef, template: Mapping[str, Any]) -> list[tuple[str, Any]]:
    found = arg.dtypes(template)
    if not arg.is_list or text.count(":") == 2:
        return [(text, dtype) for dtype in found]
    return [(f"{text}:{index}", dtype) for index, dtype in enumerate(found)]


class _BodyReader(NodeReader):
    """Inputs are `argument`, `argument:i`, `node:output:i`, or `node:output` for a whole list."""

    def __init__(
        self, graph: Graph, library: Library, signature: OpSignature, template: Mapping[str, Any]
    ) -> None:
        super().__init__(graph, library)
        self.template = template
        tensor_count(signature.inputs + signature.outputs, template)
        self.arguments = {
            arg.name: [graph.insert_placeholder(Spec(d), arg.name) for d in arg.dtypes(template)]
            for arg in signature.inputs
        }
        if len(self.arguments) != len(signature.inputs):
            raise InvalidArgumentError("two of its arguments have the same name")

    def split_input(self, text: str) -> tuple[str, str, int]:
        front, colon, index = text.rpartition(":")
        if not (colon and index.isdigit() and index.isascii() and len(index) < 10):
            front, index = text, "0"
        name, _, arg_name = front.partition(":")
        return name, arg_name, int(index)

    def outside_tensor(self, text: str) -> Output | None:
        tensors = self.arguments.get(text.partition(":")[0])
        if not tensors:
            return None
        _, arg_name, index = self.split_input(text)
        return tensors[index] if index < len(tensors) and not arg_name else None

    def control_input(self, name: str) -> Operation:
        if name not in self.operations and self.arguments.get(name):
            return self.arguments[name][0].op
        return super().control_input(name)

    def expand_lists(self) -> None:
        for node in self.pending.values():
            node.inputs = [item for text in node.inputs for item in self._expanded(text)]

    def _expanded(self, text: str) -> list[str]:
        if text in self.arguments:
            return [f"{text}:{index}" for index in range(len(self.arguments[text]))]
        name, _, arg_name = text.partition(":")
        node = self.pending.get(name) if ":" not in arg_name else None
        for arg in node.signature.outputs if node and node.signature else ():
            if node and arg.name == arg_name:
                return [f"{text}:{index}" for index in range(arg.length(node.attrs))]
        return [text]


class _Names:
    """Gives out TensorFlow's names: `x`, then `x_0`, `x_1` and so on."""

    def __init__(self, taken: Sequence[str] = ()) -> None:
        self._taken = set(taken)
        self._suffixes: dict[str, count[int]] = {}

    def unique(self, name: str) -> str:
        unique = name
        while unique in self._taken:
            unique = f"{name}_{next(self._suffixes.setdefault(name, count()))}"
        self._taken.add(unique)
        return unique

    def argument(self, tensor: Output) -> ArgDef:
        lowered = re.sub(r"[^a-zA-Z0-9]", "_", tensor.op.name).lower()
        return ArgDef(self.unique(re.sub(r"^[^a-z]+", "", lowered) or "unknown"), tensor.dtype)


def name_arguments(
    body: Body, output_names: Sequence[str] = ()
) -> tuple[tuple[ArgDef, ...], tuple[ArgDef, ...]]:
    """The input and the output arguments of a function with this body."""
    names = _Names(output_names)
    outputs = tuple(ArgDef(name, y.dtype) for name, y in zip(output_names, body.outputs))
    outputs = outputs or tuple(map(names.argument, body.outputs))
    return tuple(map(names.argument, body.inputs)), outputs


def write_definition(signature: OpSignature, body: Body) -> Any:
    definition = proto.FunctionDef()
    definition.signature.name = signature.name
    definition.signature.is_stateful = signature.is_stateful
    for args, messages in (
        (signature.inputs, definition.signature.input_arg),
        (signature.outputs, definition.signature.output_arg),
    ):
        for arg in args:
            messages.add(name=arg.name, type=arg.dtypes({})[0].enum)

    names = _Names([arg.name for arg in signature.inputs + signature.outputs])
    nodes = body.nodes_in_order()
    node_names = {x.op: arg.name for x, arg in zip(body.inputs, signature.inputs)}
    node_names |= {op: names.unique(op.name) for op in nodes}
    tensor_names: dict[Output, str] = {}
    for op in nodes:
        spellings = (
            f"{node_names[op]}:{arg_name}:{index}"
            for arg_name, length in _output_arguments(op)
            for index in range(length)
        )
        tensor_names.update(zip(op.outputs, spellings))
    tensor_names |= {x: arg.name for x, arg in zip(body.inputs, signature.inputs)}

    for op in nodes:
        node_def = definition.node_def.add(name=node_names[op])
        node_def.input.extend(tensor_names[x] for x in op.inputs)
        node_def.input.extend(f"^{node_names[other]}" for other in op.control_inputs)
        write_type_and_attrs(op, node_def)
    for arg, output in zip(signature.outputs, body.outputs):
        definition.ret[arg.name] = tensor_names[output]
    for op in dict.fromkeys(body.targets):
        definition.signature.control_output.append(node_names[op])
        definition.control_ret[node_names[op]] = node_names[op]
    return definition


def _output_arguments(op: Operation) -> list[tuple[str, int]]:
    if captured_variable(op) is not None:
        return [("resource", 1)]
    return [(arg.name, arg.length(op.attrs)) for arg in op.signature.outputs]
