"""Parses a binary GraphDef, leaving the data of its large constants where it lies."""

from dataclasses import field
from typing import Any

from tensorlet.core import proto
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import Error
from tensorlet.formats import tensor_proto, wire
from tensorlet.formats.tensor_proto import Array

_SMALLEST_VIEW = 16 << 10
_NODE = wire.tag(1)
# From a NodeDef down: an attr entry, its value, the tensor, and the tensor's raw content.
_PATH_TO_CONTENT = (5, 2, 8, 4)


@dataclass
class ParsedGraph:
    graph_def: Any
    constants: dict[str, Array] = field(default_factory=dict)
    """The values of Const nodes whose tensors in `graph_def` have been left without data."""


def parse_graph_def(data: memoryview) -> ParsedGraph:
    """Protobuf's parser copies every field, so it gets the graph without its weights."""
    pieces: list[wire.Buffer] = []
    constants = {}
    copied_to = 0
    for tag, start, content_start, end in wire.fields(data) if len(data) > _SMALLEST_VIEW else ():
        if tag != _NODE or end - start < _SMALLEST_VIEW:
            continue
        light_node, content = _take_field(data[content_start:end], _PATH_TO_CONTENT)
        if content is None:
            continue
        node = proto.coerce(proto.NodeDef, light_node)
        if node.op == "Const" and _only_tensor_is_value(node):
            constants[node.name] = _view(node, content)
            pieces += [data[copied_to:start], wire.delimited(1, light_node)]
            copied_to = end
    light = b"".join([*pieces, data[copied_to:]]) if pieces else data
    return ParsedGraph(proto.coerce(proto.GraphDef, light), constants)


def _take_field(message: memoryview, path: tuple[int, ...]) -> tuple[bytes, memoryview | None]:
    """The message without the large field at the end of `path`, and that field's content."""
    large = [
        (start, content_start, end)
        for tag, start, content_start, end in wire.fields(message)
        if tag == wire.tag(path[0]) and (end - start > len(message) // 2 or len(path) == 1)
    ]
    if len(large) != 1:
        return b"", None
    start, content_start, end = large[0]
    content: memoryview | None = message[content_start:end]
    inner = b""
    if len(path) > 1:
        inner, content = _take_field(message[content_start:end], path[1:])
        inner = wire.delimited(path[0], inner)
    return b"".join((message[:start], inner, message[end:])), content


def _only_tensor_is_value(node: Any) -> bool:
    return [name for name, value in node.attr.items() if value.HasField("tensor")] == ["value"]


def _view(node: Any, content: memoryview) -> Array:
    tensor = node.attr["value"].tensor
    try:
        dtype = tensor_proto.decode_dtype(tensor.dtype)
        shape = tensor_proto.decode_static_shape(tensor.tensor_shape)
        return tensor_proto.decode_content(content, dtype, shape)
    except Error as error:
        raise error.at_node(node.op, node.name) from None
