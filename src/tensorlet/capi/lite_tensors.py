"""Keeps a TfLiteTensor in step with a tensor of the interpreter.

Clients read its fields, and some even free and replace its shape, its quantisation and the data of
a string tensor. So those come from `malloc`, and the struct is the only record of where they are.
"""

import ctypes
import math
import struct
from collections.abc import Sequence

import numpy as np

from tensorlet.capi import values
from tensorlet.capi.lite_types import lite_type
from tensorlet.capi.shim.lite import DYNAMIC, LiteTensor
from tensorlet.capi.shim.memory import Bytes, Ints, Words
from tensorlet.core import dtypes
from tensorlet.core.spec import Array
from tensorlet.executable.layouts import aligned_zeros
from tensorlet.formats.tflite import values as stored
from tensorlet.lite.subgraph import Subgraph
from tensorlet.models.tflite.node import working_dtype

_READ_ONLY, _ARENA, _PERSISTENT = 1, 2, 3
_NO_BUFFER_HANDLE = 0xFFFFFFFF
_IS_VARIABLE = 1 << 40
_AFFINE = 1

_libc = ctypes.CDLL(None)
_malloc = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", _libc))
_free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("free", _libc))


def _allocated(content: bytes) -> int:
    address = _malloc(len(content) or 1)
    if not address:
        raise MemoryError
    Bytes(address).put(content)
    return address


def _counted(form: str, items: Sequence[float]) -> int:
    """A TfLiteIntArray or a TfLiteFloatArray."""
    return _allocated(struct.pack(f"<i{len(items)}{form}", len(items), *items))


class Mirror:
    def __init__(self, subgraph: Subgraph, index: int) -> None:
        self._subgraph, self.index = subgraph, index
        tensor = subgraph.tensors[index]
        self._space = ctypes.create_string_buffer(LiteTensor.SIZE)
        self._name = tensor.name.encode(errors="surrogateescape")
        self._shape: tuple[int, ...] | None = None
        self._array: Array | None = None
        self.is_text = tensor.dtype is dtypes.string
        self.is_constant = tensor.data is not None and not tensor.is_variable
        self.is_variable = tensor.is_variable
        self.struct = record = LiteTensor(ctypes.addressof(self._space))
        record.name = values.address_of(self._name)
        record.handle_and_flags = _NO_BUFFER_HANDLE | _IS_VARIABLE * tensor.is_variable
        record.allocation_type = DYNAMIC if self.is_text else _ARENA
        if tensor.is_variable:
            record.allocation_type = _PERSISTENT
        if -1 in tensor.shape_signature:
            record.dims_signature = _counted("i", tensor.shape_signature)
        if affine := tensor.quantization:
            pair = struct.pack("<fi", tensor.scale, tensor.zero_point)
            record.scale_and_zero_point = int.from_bytes(pair, "little", signed=True)
            scales, zeros = _counted("f", affine.scales.tolist()), affine.zero_points.tolist()
            fields = struct.pack("<qqi4x", scales, _counted("i", zeros), affine.axis)
            record.quantization_type, record.quantization = _AFFINE, _allocated(fields)
        if self.is_constant:
            assert tensor.data is not None
            self._array = np.frombuffer(tensor.data, np.uint8)
            record.type, record.allocation_type = lite_type(tensor.dtype), _READ_ONLY
            record.data, record.size = self._array.ctypes.data, self._array.nbytes
            self._set_shape(tensor.shape)
        else:
            self.describe()

    def describe(self) -> None:
        """Takes on the tensor's shape. Its memory stays where it is until that changes."""
        if self.is_constant:
            return
        record, subgraph = self.struct, self._subgraph
        dtype, shape = working_dtype(subgraph.tensors[self.index]), subgraph.shape(self.index)
        self._set_shape(shape)
        record.type = lite_type(dtype)
        if self.is_text or dtype.kind == "handle":
            return
        if self._array is not None and (self._array.shape, self._array.dtype) != (
            shape,
            dtype.dtype,
        ):
            self._array = None
        if self._array is None and subgraph.is_allocated:
            self._array = aligned_zeros(shape, dtype)
        record.data = 0 if self._array is None else self._array.ctypes.data
        record.size = math.prod(shape) * dtype.size

    def push(self) -> None:
        """Gives the interpreter what the client has written."""
        if self._array is not None:
            self._subgraph.write(self.index, self._array)
        elif self.is_text and (data := Bytes(self.struct.data).take(self.struct.size)):
            shape = tuple(Ints(self.struct.dims + 4).read(self.struct.dims[0]))
            if shape != self._shape:
                self._subgraph.resize(self.index, shape)
                self._subgraph.allocate()
                self._shape = shape
            self._subgraph.write(self.index, stored.decode_strings(data, shape))

    def pull(self) -> None:
        """Shows the client what the interpreter holds."""
        if self.is_constant or self._subgraph.tensors[self.index].dtype.kind == "handle":
            return
        array = self._subgraph.read(self.index)
        if array.shape != self._shape or (self._array is None and not self.is_text):
            self.describe()
        if self._array is not None:
            self._array[...] = array
        elif self.is_text:
            data = stored.encode_strings(array)
            self._free_text()
            self.struct.data, self.struct.size = _allocated(data), len(data)
            self.struct.allocation_type = DYNAMIC

    def close(self) -> None:
        record = self.struct
        self._free_text()
        if record.quantization:
            for address in (*Words(record.quantization).read(2), record.quantization):
                _free(address)
        _free(record.dims)
        _free(record.dims_signature)

    def _free_text(self) -> None:
        if self.struct.allocation_type & 0xFFFFFFFF == DYNAMIC:
            _free(self.struct.data)

    def _set_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self._shape:
            _free(self.struct.dims)
            self.struct.dims, self._shape = Ints(_counted("i", shape)), shape
