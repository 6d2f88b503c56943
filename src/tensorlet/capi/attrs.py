"""Reads a node's attrs into a client's memory."""

from collections.abc import Sequence
from typing import Any

from tensorlet.capi import values
from tensorlet.capi.graphs import Node
from tensorlet.capi.shim.memory import WORD, Bytes, Floats, Ints, Record, Words
from tensorlet.capi.shim.services import native
from tensorlet.capi.shim.status import Buffer
from tensorlet.capi.shim.tensors import Tensor
from tensorlet.core import proto
from tensorlet.core.errors import InvalidArgumentError, OutOfRangeError
from tensorlet.formats import tensor_proto
from tensorlet.graph import attr_values

KINDS = ("string", "int", "float", "bool", "type", "shape", "tensor", "placeholder", "func")
"""In the order of TF_AttrType."""
_FIELDS = ("s", "i", "f", "b", "type", "shape", "tensor", "placeholder", "func")


class _Metadata(Record):
    is_list: int
    list_size: int
    type: int
    total_size: int


def _message(node: Node, name: str) -> Any:
    op = node.op
    if name not in op.attrs:
        raise InvalidArgumentError(f"Operation '{op.name}' has no attr named '{name}'.")
    message = proto.AttrValue()
    is_constant = op.type in ("Const", "HostConst") and name == "value"
    attr_values.encode(op.attrs[name], message, op.attrs["dtype"] if is_constant else None)
    return message


def _single(node: Node, name: str, field: str) -> Any:
    message = _message(node, name)
    if message.WhichOneof("value") != field:
        raise InvalidArgumentError(f"the attr {name!r} is not a {KINDS[_FIELDS.index(field)]}")
    return getattr(message, field)


def _list(node: Node, name: str, field: str, room: int) -> Sequence[Any]:
    message = _message(node, name)
    if message.WhichOneof("value") != "list":
        raise InvalidArgumentError(f"the attr {name!r} is not a list")
    return getattr(message.list, field)[: max(room, 0)]


def _new_tensor(message: Any) -> int:
    array = tensor_proto.decode_tensor(message).copy()
    return values.new_tensor(array, tensor_proto.decode_dtype(message.dtype))


def TF_OperationGetNumAttrs(node: Node) -> int:
    return len(node.op.attrs)


def _name_at(node: Node, index: int) -> bytes:
    if not 0 <= index < len(node.op.attrs):
        raise OutOfRangeError(f"the node {node.op.name!r} has no attr number {index}")
    return sorted(node.op.attrs)[index].encode()


def TF_OperationGetAttrNameLength(node: Node, index: int) -> int:
    return len(_name_at(node, index)) if 0 <= index < len(node.op.attrs) else -1


def TF_OperationGetAttrName(node: Node, index: int, name: Bytes) -> None:
    name.put(_name_at(node, index))


def TF_OperationGetAttrMetadata(node: Node, name: str, result: _Metadata) -> None:
    message = _message(node, name)
    field = message.WhichOneof("value")
    if field == "list":
        declared = node.op.signature.attrs.get(name)
        field = _FIELDS[KINDS.index(declared.kind)] if declared else "s"
        field = next((descriptor.name for descriptor, _ in message.list.ListFields()), field)
        items = getattr(message.list, field)
        result.is_list, result.list_size = 1, len(items)
    else:
        items, result.list_size = [getattr(message, field)], -1
    result.type, result.total_size = _FIELDS.index(field), -1
    if field == "s" and items:
        result.total_size = sum(map(len, items))
    elif field == "shape" and items and (result.is_list or not items[0].unknown_rank):
        result.total_size = sum(len(shape.dim) for shape in items)


def TF_OperationGetAttrValueProto(node: Node, name: str, buffer: Buffer) -> None:
    values.fill(buffer, _message(node, name))


def TF_OperationGetAttrString(node: Node, name: str, value: Bytes, room: int) -> None:
    value.put(_single(node, name, "s")[:room])


def TF_OperationGetAttrInt(node: Node, name: str, value: Words) -> None:
    value.write([_single(node, name, "i")])


def TF_OperationGetAttrFloat(node: Node, name: str, value: Floats) -> None:
    value.write([_single(node, name, "f")])


def TF_OperationGetAttrBool(node: Node, name: str, value: Bytes) -> None:
    value.write([_single(node, name, "b")])


def TF_OperationGetAttrType(node: Node, name: str, value: Ints) -> None:
    value.write([_single(node, name, "type")])


def TF_OperationGetAttrShape(node: Node, name: str, dims: Words, room: int) -> None:
    dims.write(dim.size for dim in _single(node, name, "shape").dim[: max(room, 0)])


def TF_OperationGetAttrTensor(node: Node, name: str, value: Words) -> None:
    value.write([0])
    value[0] = _new_tensor(_single(node, name, "tensor"))


def TF_OperationGetAttrTensorShapeProto(node: Node, name: str, buffer: Buffer) -> None:
    values.fill(buffer, _single(node, name, "shape"))


def TF_OperationGetAttrStringList(
    node: Node, name: str, items: Words, sizes: Words, room: int, storage: Bytes, size: int
) -> None:
    strings = _list(node, name, "s", room)
    if sum(map(len, strings)) > size:
        raise InvalidArgumentError(f"the strings of the attr {name!r} do not fit the storage")
    storage.put(b"".join(strings))
    place = int(storage)
    for index, string in enumerate(strings):
        items[index], sizes[index] = place, len(string)
        place += len(string)


def TF_OperationGetAttrIntList(node: Node, name: str, items: Words, room: int) -> None:
    items.write(_list(node, name, "i", room))


def TF_OperationGetAttrFloatList(node: Node, name: str, items: Floats, room: int) -> None:
    items.write(_list(node, name, "f", room))


def TF_OperationGetAttrBoolList(node: Node, name: str, items: Bytes, room: int) -> None:
    items.write(_list(node, name, "b", room))


def TF_OperationGetAttrTypeList(node: Node, name: str, items: Ints, room: int) -> None:
    items.write(_list(node, name, "type", room))


def TF_OperationGetAttrShapeList(
    node: Node, name: str, dims: Words, ranks: Ints, room: int, storage: Words, storage_room: int
) -> None:
    shapes = _list(node, name, "shape", room)
    lengths = [dim.size for shape in shapes for dim in shape.dim]
    if len(lengths) > max(storage_room, 0):
        raise InvalidArgumentError(f"the shapes of the attr {name!r} do not fit the storage")
    storage.write(lengths)
    place = int(storage)
    for index, shape in enumerate(shapes):
        dims[index], ranks[index] = place, -1 if shape.unknown_rank else len(shape.dim)
        place += WORD * len(shape.dim)


def TF_OperationGetAttrTensorList(node: Node, name: str, tensors: Words, room: int) -> None:
    tensors.write(map(_new_tensor, _list(node, name, "tensor", room)))


def TF_OperationGetAttrTensorShapeProtoList(
    node: Node, name: str, buffers: Words, room: int
) -> None:
    buffers.write(map(values.new_buffer, _list(node, name, "shape", room)))


def TF_TensorFromProto(buffer: Buffer, target: Tensor) -> None:
    if not target:
        raise InvalidArgumentError("the tensor is NULL")
    source = Tensor(_new_tensor(values.parse_buffer(proto.TensorProto, buffer)))
    native.become(target, source, source.dtype, source.dims, source.rank)
    native.TF_DeleteTensor(source)
