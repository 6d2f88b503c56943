"""Decodes the types and attributes of a module, each on first use.

Attributes become Python values: numbers, text, lists, dicts, arrays, and names for enums.
"""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import DataLossError, UnimplementedError
from tensorlet.core.shapes import MAX_RANK, is_static
from tensorlet.core.spec import Array
from tensorlet.formats.stablehlo.cursor import Cursor, entry
from tensorlet.formats.stablehlo.program import (
    FOREIGN,
    TOKEN,
    TUPLE,
    Opaque,
    Quantization,
    TensorType,
)

MAX_NESTING = 32
MAX_ELEMENTS = 2**40
_DYNAMIC = -(2**63)

_ELEMENT_TYPES = {
    0: dtypes.bool,
    2: dtypes.bfloat16,
    3: dtypes.float16,
    4: dtypes.float32,
    5: dtypes.float64,
    6: dtypes.float8_e4m3fn,
    7: dtypes.float8_e5m2,
    9: dtypes.int64,  # MLIR's `index`
    10: dtypes.int4,
    11: dtypes.int8,
    12: dtypes.int16,
    13: dtypes.int32,
    14: dtypes.int64,
    15: dtypes.uint4,
    16: dtypes.uint8,
    17: dtypes.uint16,
    18: dtypes.uint32,
    19: dtypes.uint64,
    27: dtypes.float8_e4m3fnuz,
    28: dtypes.float8_e5m2fnuz,
    29: dtypes.float8_e4m3b11fnuz,
    31: dtypes.int2,
    32: dtypes.uint2,
    37: dtypes.float4_e2m1fn,
}
_OPAQUE_TYPES = {
    8: Opaque("function"),
    22: TOKEN,
    23: TUPLE,
    26: Opaque("witness"),
    33: Opaque("none"),
    34: Opaque("tf32"),
    35: Opaque("f8E4M3"),
    36: Opaque("f8E3M4"),
    38: Opaque("f6E2M3FN"),
    39: Opaque("f6E3M2FN"),
    40: Opaque("f8E8M0FNU"),
    41: Opaque("buffer"),
    42: Opaque("future"),
}
_COMPLEX_TYPES = {dtypes.float32: dtypes.complex64, dtypes.float64: dtypes.complex128}
_COMPLEX, _RANKED, _ENCODED, _QUANTIZED, _UNRANKED, _QUANTIZED_BY_AXIS = 1, 20, 21, 24, 25, 30

_ENUMS = {
    2: (False, True),
    3: ("EQ", "NE", "GE", "GT", "LE", "LT"),
    4: ("NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"),
    7: ("FFT", "IFFT", "RFFT", "IRFFT"),
    12: ("DEFAULT", "THREE_FRY", "PHILOX"),
    13: ("INVALID", "UNIFORM", "NORMAL"),
    16: ("INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"),
}
_ARRAY, _DICTIONARY, _FLOAT, _INTEGER, _STRING, _TENSOR = 1, 6, 8, 9, 14, 15
_BUILTIN_DICTIONARY, _BUILTIN_STRING = 1, 2


class Entry(NamedTuple):
    dialect: str
    """Empty if the entry is MLIR's text, and not in an encoding of its dialect's own."""
    content: Cursor


class Attributes:
    def __init__(
        self, strings: Sequence[str], attributes: Sequence[Entry], types: Sequence[Entry]
    ) -> None:
        self._strings, self._attributes, self._types = strings, attributes, types
        self._decoded: dict[int, Any] = {}
        self._depth = 0

    def attribute(self, cursor: Cursor) -> Any:
        return self._once(cursor.choice(self._attributes, "attribute"), self._decode_attribute)

    def type(self, cursor: Cursor) -> Any:
        return self.type_at(cursor.number())

    def type_at(self, index: int) -> Any:
        return self._once(entry(self._types, index, "type"), self._decode_type)

    def _once(self, found: Entry, decode: Callable[[str, int, Cursor], Any]) -> Any:
        if id(found) not in self._decoded:
            if found.dialect not in ("vhlo", "builtin"):
                return FOREIGN
            if self._depth >= MAX_NESTING:
                raise DataLossError(f"its attributes nest more than {MAX_NESTING} deep")
            cursor = Cursor(found.content.data, found.content.position, found.content.end)
            self._depth += 1
            self._decoded[id(found)] = decode(found.dialect, cursor.number(), cursor)
            self._depth -= 1
        return self._decoded[id(found)]

    def _decode_type(self, dialect: str, code: int, cursor: Cursor) -> Any:
        if dialect != "vhlo":
            return FOREIGN
        if code in (_RANKED, _ENCODED, _UNRANKED):
            if code == _ENCODED:
                cursor.number()  # Upper bounds of dynamic lengths.
            shape = None if code == _UNRANKED else _shape(cursor.list_of(cursor.signed))
            element = self.type(cursor)
            if isinstance(element, DType):
                return TensorType(element, shape)
            return element._replace(shape=shape) if isinstance(element, TensorType) else element
        if code == _COMPLEX:
            return _COMPLEX_TYPES.get(self._dtype(cursor), Opaque("complex"))
        if code in (_QUANTIZED, _QUANTIZED_BY_AXIS):
            return self._quantized_type(cursor, is_by_axis=code == _QUANTIZED_BY_AXIS)
        found = _ELEMENT_TYPES.get(code) or _OPAQUE_TYPES.get(code)
        return found or Opaque(f"number {code}")

    def _dtype(self, cursor: Cursor) -> DType:
        found = self.type(cursor)
        if isinstance(found, Opaque):
            raise UnimplementedError(f"it holds numbers of the type {found.name}")
        if not isinstance(found, DType):
            raise DataLossError("it has a tensor type in place of an element type")
        return found

    def _quantized_type(self, cursor: Cursor, *, is_by_axis: bool) -> TensorType:
        def scale() -> float:
            return struct.unpack("<d", struct.pack("<q", cursor.signed()))[0]

        is_signed = cursor.number() & 1
        stored, expressed = self._dtype(cursor), self._dtype(cursor)
        if is_by_axis:
            axis, low, high = cursor.number(), cursor.signed(), cursor.signed()
            scales, zero_points = cursor.list_of(scale), cursor.list_of(cursor.signed)
        else:
            axis, scales, zero_points = None, [scale()], [cursor.signed()]
            low, high = cursor.signed(), cursor.signed()
        if not stored.is_integer or not expressed.is_floating:
            raise DataLossError(f"a quantised type stores {expressed} as {stored}")
        stored = dtypes.as_dtype(("" if is_signed else "u") + stored.name.removeprefix("u"))
        return TensorType(stored, (), Quantization(expressed, scales, zero_points, axis, low, high))

    def _decode_attribute(self, dialect: str, code: int, cursor: Cursor) -> Any:
        if dialect == "builtin":
            code = {_BUILTIN_DICTIONARY: _DICTIONARY, _BUILTIN_STRING: _STRING}.get(code, 0)
        if code == _STRING:
            return cursor.choice(self._strings, "string")
        if code == _DICTIONARY:
            pairs = cursor.list_of(lambda: (self.attribute(cursor), self.attribute(cursor)))
            if not all(isinstance(name, str) for name, _ in pairs):
                raise DataLossError("a key of a dictionary is not a string")
            return dict(pairs)
        if code == _ARRAY:
            return cursor.list_of(lambda: self.attribute(cursor))
        if code in _ENUMS:
            return cursor.choice(_ENUMS[code], "case")
        if code in (_FLOAT, _INTEGER):
            dtype = self._dtype(cursor)
            bits = cursor.byte() if dtype.size == 1 else cursor.signed()
            stored = (bits % 2**64).to_bytes(16, "little")
            return np.frombuffer(stored, dtype.dtype, 1).item()
        if code == _TENSOR:
            return _tensor(self.type(cursor), cursor.take(cursor.number()))
        return FOREIGN


def _shape(lengths: Sequence[int]) -> tuple[int | None, ...]:
    known = [length for length in lengths if length != _DYNAMIC]
    if len(lengths) > MAX_RANK or min(known, default=0) < 0:
        raise DataLossError(f"a shape has a negative length, or more than {MAX_RANK} axes")
    if math.prod(filter(None, known)) > MAX_ELEMENTS:
        raise DataLossError(f"a shape has more than {MAX_ELEMENTS:,} elements")
    return tuple(None if length == _DYNAMIC else length for length in lengths)


def _tensor(type: Any, data: memoryview) -> Array | Opaque:
    """Where one element stands for all, the array repeats it with strides of zero."""
    if isinstance(type, Opaque):
        return type
    if not isinstance(type, TensorType) or not is_static(type.shape):
        raise DataLossError("a constant has no static shape")
    dtype, count = type.dtype, math.prod(type.shape)
    stored = np.frombuffer(data, np.uint8)
    if dtype.is_bool:
        # Writers have stored both a bit and a byte for each.
        if len(stored) == -(-count // 8) != count:
            stored = np.unpackbits(stored, count=count, bitorder="little")
        stored = (stored != 0).view(np.uint8)
    if len(stored) not in (dtype.size, count * dtype.size):
        raise DataLossError(f"a constant of {count:,} {dtype} values has {len(data):,} bytes")
    items = np.require(stored.view(dtype.dtype), requirements="A")
    items.flags.writeable = False
    if len(items) == count:
        return items.reshape(type.shape)
    return np.broadcast_to(items.reshape(()), type.shape)
