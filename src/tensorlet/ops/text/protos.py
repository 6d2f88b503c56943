"""Ops that read and write the fields of any protocol buffer."""

import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, text_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from tensorlet.core import dtypes, proto, shapes
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import DataLossError, InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.formats import wire
from tensorlet.ops.state.files import read_file
from tensorlet.ops.text.arrays import flat, quoted, strings
from tensorlet.ops.text.binary import parse_message

_SIGNED, _UNSIGNED = (dtypes.int32, dtypes.int64), (dtypes.uint32, dtypes.uint64)

# For each type of field: how it is stored (a `struct` code for a fixed size), and its dtypes.
_ENCODINGS: dict[int, tuple[str, tuple[DType, ...]]] = {
    FieldDescriptor.TYPE_DOUBLE: ("<d", (dtypes.float64,)),
    FieldDescriptor.TYPE_FLOAT: ("<f", (dtypes.float32, dtypes.float64)),
    FieldDescriptor.TYPE_FIXED32: ("<I", _UNSIGNED),
    FieldDescriptor.TYPE_FIXED64: ("<Q", _UNSIGNED[1:]),
    FieldDescriptor.TYPE_SFIXED32: ("<i", _SIGNED),
    FieldDescriptor.TYPE_SFIXED64: ("<q", _SIGNED[1:]),
    FieldDescriptor.TYPE_INT32: ("varint", _SIGNED),
    FieldDescriptor.TYPE_INT64: ("varint", _SIGNED[1:]),
    FieldDescriptor.TYPE_UINT32: ("varint", _UNSIGNED),
    FieldDescriptor.TYPE_UINT64: ("varint", _UNSIGNED[1:]),
    FieldDescriptor.TYPE_ENUM: ("varint", _SIGNED[:1]),
    FieldDescriptor.TYPE_BOOL: ("varint", (dtypes.bool,)),
    FieldDescriptor.TYPE_SINT32: ("zigzag", _SIGNED),
    FieldDescriptor.TYPE_SINT64: ("zigzag", _SIGNED[1:]),
    FieldDescriptor.TYPE_STRING: ("bytes", (dtypes.string,)),
    FieldDescriptor.TYPE_BYTES: ("bytes", (dtypes.string,)),
    FieldDescriptor.TYPE_MESSAGE: ("bytes", (dtypes.string,)),
}
_WIRE_TYPES = {"varint": wire.VARINT, "zigzag": wire.VARINT, "bytes": wire.DELIMITED}


class _Field:
    """One field of a message, as values of one dtype."""

    def __init__(self, message: Any, name: bytes, dtype: DType) -> None:
        field = _find_field(message, name)
        if field.type not in _ENCODINGS:
            raise UnimplementedError(f"the field {quoted(name)} is a group")
        self.encoding, allowed = _ENCODINGS[field.type]
        if dtype not in allowed:
            raise InvalidArgumentError(f"the field {quoted(name)} cannot be read as {dtype}")
        self.dtype, self.own_dtype = dtype, allowed[0]
        self.number, self.is_packed = field.number, field.is_packed
        self.is_repeated = isinstance(field.default_value, list)
        default = (None if self.is_repeated else field.default_value) or 0
        if self.encoding == "bytes":
            default = default.encode() if isinstance(default, str) else default or b""
        self.default = default
        if self.encoding in _WIRE_TYPES:
            self.wire_type = _WIRE_TYPES[self.encoding]
        else:
            self.wire_type = wire.FIXED32 if self.own_dtype.size == 4 else wire.FIXED64

    def decode(self, wire_type: int, content: bytes) -> Sequence[Any]:
        """The values in one occurrence of the field; several if it is packed."""
        if wire_type not in (self.wire_type, wire.DELIMITED):
            return ()
        if self.encoding == "bytes":
            return (content,)
        if self.wire_type != wire.VARINT:
            return np.frombuffer(content, self.encoding).tolist()
        numbers: Array = np.array([number % 2**64 for number in _varints(content)], np.uint64)
        if self.encoding == "zigzag":
            numbers = (numbers >> 1) ^ -(numbers & 1)
        return numbers.astype(self.own_dtype.dtype).tolist()

    def encode(self, values: Array) -> bytes:
        items = [self._item(value) for value in flat(values.astype(self.own_dtype.dtype))]
        if items and self.is_packed:
            return wire.delimited(self.number, b"".join(items))
        tag = wire.varint(wire.tag(self.number, self.wire_type))
        return b"".join(tag + item for item in items)

    def _item(self, value: Any) -> bytes:
        match self.encoding:
            case "bytes":
                return wire.varint(len(value)) + value
            case "varint":
                return wire.varint(value % 2**64)
            case "zigzag":
                return wire.varint(value << 1 ^ value >> 63)
        return struct.pack(self.encoding, value)


def _varints(content: bytes) -> Iterator[int]:
    position = 0
    while position < len(content):
        number, position = wire.read_varint(content, position)
        yield number


def _find_field(message: Any, name: bytes) -> Any:
    text = name.decode(errors="replace")
    if text in message.fields_by_name:
        return message.fields_by_name[text]
    for extension in message.file.pool.FindAllExtensions(message):
        if extension.full_name == text:
            return extension
    raise InvalidArgumentError(f"{message.full_name} has no field {quoted(name)}")


class _ProtoOp(Op):
    message_type: bytes
    field_names: tuple[bytes, ...]
    descriptor_source: bytes
    needs_context = True

    _descriptor: Any = None

    def descriptor(self, context: KernelContext) -> Any:
        if self._descriptor is None:
            self._descriptor = self._load_descriptor(context)
        return self._descriptor

    def _load_descriptor(self, context: KernelContext) -> Any:
        name, source = self.message_type.decode(errors="replace"), self.descriptor_source
        if source in (b"", b"local://"):
            package, *path = name.split(".")
            if package == "tensorflow" and path and path[0] in proto.message_names():
                pool = getattr(proto, path[0]).DESCRIPTOR.file.pool
            else:
                pool = descriptor_pool.Default()
        elif source.startswith(b"bytes://"):
            pool = _pool_of(source.removeprefix(b"bytes://"))
        else:
            pool = _pool_of(read_file(context, source))
        try:
            return pool.FindMessageTypeByName(name)
        except KeyError:
            raise InvalidArgumentError(f"there is no descriptor of the message {name!r}") from None

    def fields(self, context: KernelContext, types: Sequence[DType]) -> list[_Field]:
        shapes.merge_dims(len(self.field_names), len(types), "the numbers of fields and dtypes")
        descriptor = self.descriptor(context)
        return [_Field(descriptor, name, dtype) for name, dtype in zip(self.field_names, types)]


def _pool_of(descriptor_set: bytes) -> Any:
    pool = descriptor_pool.DescriptorPool()
    for file in parse_message(descriptor_pb2.FileDescriptorSet, descriptor_set).file:
        pool.Add(file)
    return pool


@op("DecodeProtoV2")
class DecodeProto(_ProtoOp):
    output_types: tuple[DType, ...]
    message_format: bytes
    sanitize: bool

    def infer(self, messages: Spec) -> list[Shape]:
        if self.message_format not in (b"binary", b"text"):
            found = quoted(self.message_format)
            raise InvalidArgumentError(f"the format must be 'binary' or 'text', not {found}")
        widths = [len(self.output_types), *[None] * len(self.output_types)]
        return [None if messages.shape is None else (*messages.shape, width) for width in widths]

    def run(self, context: KernelContext, messages: Array) -> list[Array]:
        fields = self.fields(context, self.output_types)
        try:
            rows = [_read_fields(self._binary(context, data), fields) for data in flat(messages)]
        except (InvalidArgumentError, ValueError, text_format.ParseError) as error:
            raise DataLossError(f"a message cannot be parsed: {error!a}") from None
        sizes = np.array([list(map(len, row)) for row in rows], np.int32)
        results = [sizes.reshape(*messages.shape, len(fields))]
        for index, field in enumerate(fields):
            width = max(int(results[0][..., index].max(initial=0)), 1)
            padded = [[*row[index], *[field.default] * (width - len(row[index]))] for row in rows]
            results.append(np.array(padded, field.dtype.dtype).reshape(*messages.shape, width))
        return results

    def _binary(self, context: KernelContext, data: bytes) -> bytes:
        if self.message_format == b"binary" and not self.sanitize:
            return data
        message_class = GetMessageClass(self.descriptor(context))
        if self.message_format == b"text":
            return text_format.Parse(data, message_class()).SerializePartialToString()
        return parse_message(message_class, data).SerializePartialToString()


def _read_fields(data: bytes, fields: Sequence[_Field]) -> list[list[Any]]:
    found: list[list[Any]] = [[] for _ in fields]
    for tag, _, start, end in wire.fields(data):
        for field, values in zip(fields, found):
            if field.number == tag >> 3:
                values.extend(field.decode(tag & 7, data[start:end]))
    return [values if field.is_repeated else values[-1:] for field, values in zip(fields, found)]


@op("EncodeProto")
class EncodeProto(_ProtoOp):
    Tinput_types: tuple[DType, ...]

    def infer(self, sizes: Spec, values: list[Spec]) -> Shape:
        batch: Shape = None
        for tensor in (sizes, *values):
            shape = tensor.require_min_rank(1, "the sizes and the values")
            batch = shapes.merge(batch, shape and shape[:-1], "the batch shapes")
        shapes.merge_dims(sizes.dim(-1), len(values), "the numbers of sizes and of fields")
        return batch

    def run(self, context: KernelContext, sizes: Array, values: list[Array]) -> Array:
        batch = sizes.shape[:-1]
        parts: list[list[bytes]] = [[] for _ in range(math.prod(batch))]
        fields = self.fields(context, self.Tinput_types)
        for index, field in sorted(enumerate(fields), key=lambda item: item[1].number):
            rows = values[index].reshape(len(parts), values[index].shape[-1])
            for message, row, count in zip(parts, rows, flat(sizes[..., index])):
                if not 0 <= count <= len(row):
                    raise InvalidArgumentError(f"field {index} has {len(row)} values, not {count}")
                message.append(field.encode(row[:count]))
        return strings(list(map(b"".join, parts)), batch)
