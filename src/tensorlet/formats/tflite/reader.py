"""Reads a .tflite file. A damaged one is a `DataLossError`; weights are not copied."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.errors import DataLossError, PermissionDeniedError, UnimplementedError
from tensorlet.formats.tflite import model, schema
from tensorlet.formats.tflite.flatbuffer import Table, span
from tensorlet.formats.tflite.values import check_size

IDENTIFIER = b"TFL3"
_VERSION = 3
_MOST_AXES = 64
_OPTION_UNIONS = (3, 11)
"""The slots of an operator that say which table of options the next slot holds."""

OpenFile = Callable[[str], Any]
"""Gives the bytes of a file of weights that the model names."""


def is_tflite(data: Any) -> bool:
    return bytes(data[4:8]) == IDENTIFIER


def read(content: Any, open_file: OpenFile | None = None) -> model.LiteFile:
    """Parses anything that has the buffer protocol. The result holds views of it."""
    data = memoryview(content).cast("B").toreadonly()
    if not is_tflite(data):
        raise DataLossError(
            f"not a .tflite model: bytes 4 to 8 are {bytes(data[4:8])!r}, not {IDENTIFIER!r}"
        )
    return _Reader(data, open_file).read()


class _Reader:
    def __init__(self, data: memoryview, open_file: OpenFile | None) -> None:
        self._data = data
        self._open_file = open_file
        self._opened: dict[str, memoryview] = {}
        self._root = root = _known(Table.root(data), "Model")
        self._codes = [_operator_code(table) for table in _tables(root, 1, "OperatorCode")]
        buffers = _tables(root, 4, "Buffer")
        self._buffers = [self._bytes(table, inside=0, outside=1) for table in buffers]
        self._groups = [table.text(0) for table in _tables(root, 8, "ExternalBufferGroup")]
        self._external = {x.scalar(0, "I"): x for x in _tables(root, 9, "ExternalBuffer")}

    def read(self) -> model.LiteFile:
        root = self._root
        version = root.scalar(0, "I")
        if version != _VERSION:
            raise UnimplementedError(f"the .tflite schema version is {version}, not {_VERSION}")
        subgraphs = tuple(self._subgraph(table) for table in _tables(root, 2, "SubGraph"))
        if not subgraphs:
            raise DataLossError("the model has no subgraph")
        signatures = {
            table.text(2): _signature(table, subgraphs)
            for table in _tables(root, 7, "SignatureDef")
        }
        metadata = {
            table.text(0): self._buffers[table.scalar(1, "I")]
            for table in _tables(root, 6, "Metadata")
            if table.scalar(1, "I") < len(self._buffers)
        }
        return model.LiteFile(subgraphs, signatures, metadata, root.text(3), self._data)

    def _bytes(self, table: Table, inside: int, outside: int) -> memoryview:
        """Bytes that are either a vector, or an offset and a size past the flatbuffer."""
        offset = table.scalar(outside, "Q")
        if offset > 1:
            return span(self._data, offset, table.scalar(outside + 1, "Q"))
        return table.view(inside)

    def _subgraph(self, table: Table) -> model.Subgraph:
        tensors = tuple(self._tensor(item) for item in _tables(table, 0, "Tensor"))
        operators = tuple(self._operator(item) for item in _tables(table, 3, "Operator"))
        inputs, outputs = table.integers(1), table.integers(2)
        _check_indices("tensor", inputs + outputs, len(tensors))
        for operator in operators:
            used = operator.inputs + operator.outputs + operator.intermediates
            _check_indices("tensor", (i for i in used if i != model.ABSENT), len(tensors))
        for tensor in tensors:
            if tensor.blocks:
                _check_indices("tensor", [tensor.blocks.scales], len(tensors))
                if tensor.blocks.zero_points != model.ABSENT:
                    _check_indices("tensor", [tensor.blocks.zero_points], len(tensors))
        return model.Subgraph(table.text(4), tensors, inputs, outputs, operators)

    def _tensor(self, table: Table) -> model.Tensor:
        name, shape = table.text(3), table.integers(0)
        number = table.scalar(1, "B")
        if number >= len(schema.TYPES):
            raise UnimplementedError(f"tensor {name!r} has the unknown type number {number}")
        if len(shape) > _MOST_AXES or min(shape, default=0) < -1:
            raise DataLossError(f"tensor {name!r} has the impossible shape {list(shape[:9])}")
        signature = table.integers(7)
        if len(signature) != len(shape):
            signature = shape
        # Some converters write -1 into the shape itself.
        shape = tuple(abs(size) for size in shape)
        parameters, sparsity = table.table(4), table.table(6)
        parameters = parameters and _known(parameters, "QuantizationParameters")
        tensor = model.Tensor(
            name,
            dtypes.as_dtype(schema.TYPES[number]),
            shape,
            signature,
            data=self._tensor_data(table),
            quantization=_quantization(parameters, name, shape) if parameters else None,
            blocks=_blocks(parameters, name, shape) if parameters else None,
            sparsity=_sparsity(_known(sparsity, "SparsityParameters")) if sparsity else None,
            is_variable=table.scalar(5, "?", False),
        )
        check_size(tensor)
        return tensor

    def _tensor_data(self, table: Table) -> memoryview | None:
        if external := table.scalar(10, "I"):
            return self._external_data(external)
        index = table.scalar(2, "I")
        if index == 0:
            return None
        _check_indices("buffer", [index], len(self._buffers))
        return self._buffers[index] or None

    def _external_data(self, number: int) -> memoryview:
        table = self._external.get(number)
        if table is None:
            raise DataLossError(f"a tensor names external buffer {number}, which is not listed")
        if table.text(4) not in ("", "unpacked"):
            raise UnimplementedError(f"external weights packed as {table.text(4)!r} are not read")
        _check_indices("external file", [table.scalar(1, "I")], len(self._groups))
        name = self._groups[table.scalar(1, "I")]
        if name not in self._opened:
            if self._open_file is None:
                raise PermissionDeniedError(
                    f"the model keeps weights in another file, {name!r}; "
                    "load it from its path with allow_files=True"
                )
            self._opened[name] = memoryview(self._open_file(name)).toreadonly()
        return span(self._opened[name], table.scalar(2, "Q"), table.scalar(3, "Q"))

    def _operator(self, table: Table) -> model.Operator:
        index = table.scalar(0, "I")
        _check_indices("operator code", [index], len(self._codes))
        name, is_custom = self._codes[index]
        return model.Operator(
            name,
            inputs=table.integers(1),
            outputs=table.integers(2),
            options={} if is_custom else _options(name, table),
            intermediates=table.integers(8),
            is_custom=is_custom,
            custom_options=bytes(self._bytes(table, inside=5, outside=9)) if is_custom else b"",
            unknown_options=() if is_custom else _unknown_options(table),
        )


def _known(table: Table, kind: str) -> Table:
    if slots := table.slots_from(schema.SLOT_COUNTS[kind]):
        raise UnimplementedError(
            f"the file sets field number {slots[0]} of a {kind}, "
            "which is newer than the .tflite schema that this tensorlet knows"
        )
    return table


def _tables(parent: Table, slot: int, kind: str) -> list[Table]:
    return [_known(table, kind) for table in parent.tables(slot)]


def _check_indices(kind: str, indices: Iterable[int], count: int) -> None:
    for index in indices:
        if not 0 <= index < count:
            raise DataLossError(f"the file is damaged: it refers to {kind} {index} of {count}")


def _operator_code(table: Table) -> tuple[str, bool]:
    """An operator's name, and whether it is a custom one."""
    code = max(table.scalar(0, "b"), table.scalar(3, "i"))
    name = schema.OPERATORS[code] if 0 <= code < len(schema.OPERATORS) else f"BUILTIN_{code}"
    return (table.text(1), True) if name == "CUSTOM" else (name, False)


def _options(name: str, operator: Table) -> dict[str, Any]:
    layout = schema.OPTIONS.get(name)
    if layout is None:
        return {}
    slot = _OPTION_UNIONS[layout.in_second_union]
    table = operator.table(slot + 1) if operator.scalar(slot, "B") == layout.number else None
    options = {}
    for slot, field in enumerate(layout.fields):
        value = field.default if table is None else _option(table, slot, field)
        if field.choices:
            if not 0 <= value < len(field.choices):
                raise UnimplementedError(f"{name} has the unknown {field.name} number {value}")
            value = field.choices[value]
        options[field.name] = value
    return options


def _unknown_options(operator: Table) -> tuple[int, ...]:
    slots: tuple[int, ...] = ()
    for in_second_union, slot in enumerate(_OPTION_UNIONS):
        if (number := operator.scalar(slot, "B")) and (table := operator.table(slot + 1)):
            slots += table.slots_from(schema.OPTION_COUNTS.get((bool(in_second_union), number), 0))
    return slots


def _option(table: Table, slot: int, field: schema.Field) -> Any:
    if field.type == "text":
        return table.text(slot)
    if field.type == "bytes":
        return table.array(slot, "B").tobytes()
    if field.type.startswith("["):
        return tuple(table.array(slot, field.type[1]).tolist())
    return table.scalar(slot, field.type, field.default)


def _quantization(table: Table, name: str, shape: tuple[int, ...]) -> model.Quantization | None:
    scales, zero_points, axis = table.array(2, "f"), table.array(3, "q"), table.scalar(6, "i")
    if not scales.size or table.scalar(4, "B") == _BLOCKWISE:
        return None
    if zero_points.size not in (1, scales.size):
        raise DataLossError(
            f"tensor {name!r} has {scales.size} scales but {zero_points.size} zero points"
        )
    if len(shape) == 1:
        axis = 0  # Old converters gave a bias the axis of its filter.
    if scales.size > 1 and not (0 <= axis < len(shape) and shape[axis] == scales.size):
        raise DataLossError(
            f"tensor {name!r} has {scales.size} scales for axis {axis} of shape {list(shape)}"
        )
    zero_points = np.broadcast_to(zero_points.astype(np.int32), scales.shape)
    return model.Quantization(scales, zero_points, axis)


_BLOCKWISE = 2
_MULTI_AXIS = 3


def _blocks(table: Table, name: str, shape: tuple[int, ...]) -> model.BlockQuantization | None:
    kind, details = table.scalar(4, "B"), table.table(5)
    if kind == _MULTI_AXIS:
        raise UnimplementedError(f"tensor {name!r} has a MultiAxisQuantization")
    if kind > _MULTI_AXIS:
        raise UnimplementedError(f"tensor {name!r} has the unknown quantisation number {kind}")
    if kind != _BLOCKWISE:
        return None
    if details is None:
        raise DataLossError(f"tensor {name!r} is quantised in blocks, but does not say how")
    _known(details, "BlockwiseQuantization")
    size, block_shape = details.scalar(2, "i"), details.integers(3) or None
    if min(block_shape or [size]) < 1 or (block_shape and len(block_shape) != len(shape)):
        raise DataLossError(
            f"tensor {name!r} of shape {list(shape)} has blocks of {list(block_shape or [size])}"
        )
    scales, zero_points = details.scalar(0, "i"), details.scalar(1, "i")
    return model.BlockQuantization(scales, zero_points, size, table.scalar(6, "i"), block_shape)


def _sparsity(table: Table) -> model.Sparsity:
    levels = tuple(
        model.SparseLevel(level.scalar(1, "i"), _index_vector(level, 2), _index_vector(level, 4))
        if _is_compressed(level)
        else model.SparseLevel(level.scalar(1, "i"))
        for level in _tables(table, 2, "DimensionMetadata")
    )
    return model.Sparsity(table.integers(0), table.integers(1), levels)


def _is_compressed(level: Table) -> bool:
    number = level.scalar(0, "B")
    if number > 1:
        raise UnimplementedError(f"a sparse tensor has the unknown format number {number}")
    return number == 1


_INDEX_VECTORS = {1: ("Int32Vector", "i"), 2: ("Uint16Vector", "H"), 3: ("Uint8Vector", "B")}


def _index_vector(level: Table, slot: int) -> np.ndarray:
    kind, code = _INDEX_VECTORS.get(level.scalar(slot, "B"), ("", None))
    vector = level.table(slot + 1)
    if code is None or vector is None:
        raise DataLossError("a sparse tensor lacks its segments or its indices")
    return _known(vector, kind).array(0, code)


def _signature(table: Table, subgraphs: tuple[model.Subgraph, ...]) -> model.Signature:
    index = table.scalar(4, "I")
    _check_indices("subgraph", [index], len(subgraphs))
    inputs = {item.text(0): item.scalar(1, "I") for item in _tables(table, 0, "TensorMap")}
    outputs = {item.text(0): item.scalar(1, "I") for item in _tables(table, 1, "TensorMap")}
    _check_indices("tensor", [*inputs.values(), *outputs.values()], len(subgraphs[index].tensors))
    return model.Signature(index, inputs, outputs)
