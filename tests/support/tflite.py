"""Writes small .tflite files for tests, with no TensorFlow."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
from flatbuffers import flexbuffers

from tensorlet.formats.tflite import schema, values

_SCALARS = {
    "?": "Bool",
    "b": "Int8",
    "B": "Uint8",
    "i": "Int32",
    "I": "Uint32",
    "q": "Int64",
    "Q": "Uint64",
    "f": "Float32",
}
_VERSIONS = {"BROADCAST_TO": 2}


def serialize(root, identifier=b"TFL3"):
    """A table is a dict by slot. A field is a table, a list of tables, an array, text, or a
    (`struct` code, number) pair."""
    builder = flatbuffers.Builder()
    builder.Finish(_write(builder, root), identifier)
    return bytes(builder.Output())


def _write(builder, value):
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, bytes):
        builder.Prep(16, len(value))
        return builder.CreateByteVector(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [_write(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    fields = {slot: item for slot, item in value.items() if item is not None}
    offsets = {
        s: _write(builder, item) for s, item in fields.items() if not isinstance(item, tuple)
    }
    builder.StartObject(max(fields, default=0) + 1)
    for slot, item in fields.items():
        if slot in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        else:
            getattr(builder, f"Prepend{_SCALARS[item[0]]}Slot")(slot, item[1], None)
    return builder.EndObject()


def _ints(items):
    return np.array(list(items), np.int32)


@dataclass
class Blocks:
    """Blockwise quantisation. `size` is the block's shape, or its length on the last axis."""

    size: int | tuple
    scales: "Tensor"
    zero_points: "Tensor | None" = None

    def table(self, subgraph):
        scales, zero_points = subgraph.indices([self.scales, self.zero_points]).tolist()
        size = {2: ("i", self.size)} if isinstance(self.size, int) else {3: _ints(self.size)}
        return {4: ("B", 2), 5: {0: ("i", scales), 1: ("i", zero_points)} | size}


@dataclass(eq=False)
class Tensor:
    """`scale` is one number, or one for each index of `axis`. `extra` sets raw slots."""

    dtype: str = "float32"
    shape: tuple = ()
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    name: str | None = None
    data: bytes | None = None
    signature: tuple | None = None
    variable: bool = False
    blocks: Blocks | None = None
    extra: dict = field(default_factory=dict)

    def table(self, index, buffer, subgraph):
        quantization = self.blocks and self.blocks.table(subgraph)
        if self.scale is not None:
            scales = np.array(self.scale, np.float32, ndmin=1)
            zero_points = np.broadcast_to(np.int64(self.zero_point), scales.shape).copy()
            quantization = {2: scales, 3: zero_points, 6: ("i", self.axis)}
        return {
            0: _ints(self.shape),
            1: ("b", schema.TYPES.index(self.dtype)),
            2: ("I", buffer),
            3: f"t{index}" if self.name is None else self.name,
            4: quantization,
            5: ("?", self.variable),
            7: None if self.signature is None else _ints(self.signature),
        } | self.extra


def constant(value, dtype=None, **details):
    """A constant tensor. Python numbers become float32 or int32."""
    array = np.asarray(value)
    if dtype is None and not isinstance(value, np.ndarray | np.generic):
        dtype = {"f": "float32", "i": "int32", "b": "bool"}.get(array.dtype.kind, "string")
    dtype = dtype or ("string" if array.dtype == object else array.dtype.name)
    if dtype == "string":
        data = values.encode_strings(array.astype(object))
    elif bits := schema.PACKED_BITS.get(dtype):
        digits = np.unpackbits(array.astype(np.uint8).reshape(-1, 1), axis=1, bitorder="little")
        data = np.packbits(digits[:, :bits], bitorder="little").tobytes()
    else:
        data = array.astype(dtype).tobytes()
    return Tensor(dtype, array.shape, data=data, **details)


class Subgraph:
    """Operators in order. Tensors are numbered as they are first met."""

    def __init__(self, inputs=(), outputs=()):
        self.inputs, self.outputs = list(inputs), list(outputs)
        self.operators = []
        self.tensors = []
        self.indices(self.inputs + self.outputs)

    def indices(self, tensors):
        for tensor in tensors:
            if tensor is not None and tensor not in self.tensors:
                self.tensors.append(tensor)
                if tensor.blocks:
                    self.indices([tensor.blocks.scales, tensor.blocks.zero_points])
        return _ints(-1 if tensor is None else self.tensors.index(tensor) for tensor in tensors)

    def add(self, name, inputs, outputs, /, *, intermediates=(), custom=None, **options):
        """`custom` holds a custom operator's options: bytes, or what a FlexBuffer can hold."""
        table = {1: self.indices(inputs), 2: self.indices(outputs), 8: self.indices(intermediates)}
        if custom is not None:
            table[5] = custom if isinstance(custom, bytes) else bytes(flexbuffers.Dumps(custom))
        if layout := schema.OPTIONS.get(name):
            slot = 11 if layout.in_second_union else 3
            table |= {slot: ("B", layout.number), slot + 1: _options(layout, options)}
        self.operators.append((name, table))
        return self


def _options(layout, options):
    table = {}
    for slot, option in enumerate(layout.fields):
        value = options.pop(option.name, 1 if option.name.startswith("stride") else None)
        if value is None:
            continue
        if option.type in ("text", "bytes"):
            table[slot] = value
        elif option.type.startswith("["):
            table[slot] = np.array(value, option.type[1])
        else:
            table[slot] = (option.type, option.choices.index(value) if option.choices else value)
    assert not options, f"unknown options: {options}"
    return table


def _operator_code(name):
    is_builtin = name in schema.OPERATORS
    code = schema.OPERATORS.index(name if is_builtin else "CUSTOM")
    return {
        0: ("b", min(code, 127)),
        1: None if is_builtin else name,
        2: ("i", _VERSIONS.get(name, 1)),
        3: ("i", code),
    }


def _signature(key, index, subgraph):
    def ports(tensors):
        return [{0: t.name, 1: ("I", subgraph.tensors.index(t))} for t in tensors]

    return {0: ports(subgraph.inputs), 1: ports(subgraph.outputs), 2: key, 4: ("I", index)}


def model_table(*subgraphs, signatures=None, metadata=None):
    """`signatures` maps keys to subgraph numbers; their ports take the tensors' names."""
    names = sorted({name for subgraph in subgraphs for name, _ in subgraph.operators})
    buffers = [{}]

    def buffer(data):
        if data is None:
            return 0
        buffers.append({0: data})
        return len(buffers) - 1

    tables = [
        {
            0: [x.table(i, buffer(x.data), subgraph) for i, x in enumerate(subgraph.tensors)],
            1: subgraph.indices(subgraph.inputs),
            2: subgraph.indices(subgraph.outputs),
            3: [table | {0: ("I", names.index(name))} for name, table in subgraph.operators],
        }
        for subgraph in subgraphs
    ]
    return {
        0: ("I", 3),
        1: [_operator_code(name) for name in names],
        2: tables,
        4: buffers,
        6: [{0: name, 1: ("I", buffer(data))} for name, data in (metadata or {}).items()],
        7: [_signature(key, i, subgraphs[i]) for key, i in (signatures or {}).items()],
    }


def write(*subgraphs, **details):
    return serialize(model_table(*subgraphs, **details))


def one_operator(name, inputs, outputs, /, **options):
    """A model of one operator. Its inputs are the tensors that are neither constant nor state."""
    fed = [t for t in inputs if t is not None and t.data is None and not t.variable]
    return write(Subgraph(fed, outputs).add(name, inputs, outputs, **options))
