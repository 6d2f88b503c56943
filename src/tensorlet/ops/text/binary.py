"""Ops that read or write binary data held in strings."""

import base64
import binascii
import re
import zlib
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tensorlet.core import proto, shapes
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    DataLossError,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnimplementedError,
)
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.formats.tensor_proto import decode_dtype, decode_tensor, encode_shape
from tensorlet.ops.text.arrays import Elementwise, flat, map_strings, quoted, strings

_WEB_SAFE_BASE64 = re.compile(rb"[\w-]*")
_WINDOW_BITS = {b"ZLIB": zlib.MAX_WBITS, b"GZIP": zlib.MAX_WBITS + 16}


@op("EncodeBase64")
class EncodeBase64(Elementwise):
    pad: bool

    def run(self, texts: Array) -> Array:
        lines = b"".join(map(binascii.b2a_base64, flat(texts)))
        web_safe = lines.translate(bytes.maketrans(b"+/", b"-_"), b"" if self.pad else b"=")
        return strings(web_safe.split(b"\n")[:-1], texts.shape)


@op("DecodeBase64")
class DecodeBase64(Elementwise):
    def run(self, texts: Array) -> Array:
        return map_strings(_decode_base64, texts)


def _decode_base64(text: bytes) -> bytes:
    bare = text if len(text) % 4 else text.removesuffix(b"=").removesuffix(b"=")
    if len(bare) % 4 == 1 or not _WEB_SAFE_BASE64.fullmatch(bare):
        raise InvalidArgumentError(f"{quoted(text)} is not web-safe base64")
    return base64.urlsafe_b64decode(bare + b"==")


class _RawDecoder(Op):
    out_type: DType
    little_endian: bool

    def count_items(self, length: int) -> int:
        if length % self.out_type.size:
            raise InvalidArgumentError(
                f"{length} bytes do not divide into {self.out_type.name} values"
            )
        return length // self.out_type.size

    def decode(self, rows: list[bytes], shape: tuple[int, ...], length: int) -> Array:
        shape = (*shape, self.count_items(length))
        data = np.frombuffer(b"".join(rows), np.uint8)
        if self.out_type.is_bool:
            return (data != 0).reshape(shape)
        if self.little_endian != np.little_endian:
            data = data.reshape(-1, self.out_type.real_dtype.size)[:, ::-1].flatten()
        return data.view(self.out_type.dtype).reshape(shape)


@op("DecodeRaw")
class DecodeRaw(_RawDecoder):
    def infer(self, texts: Spec) -> Shape:
        return None if texts.shape is None else (*texts.shape, None)

    def run(self, texts: Array) -> Array:
        rows = flat(texts)
        lengths = sorted(set(map(len, rows))) or [0]
        shapes.merge_dims(lengths[0], lengths[-1], "the lengths of the strings")
        return self.decode(rows, texts.shape, lengths[0])


@op("DecodePaddedRaw")
class DecodePaddedRaw(_RawDecoder):
    def infer(self, texts: Spec, fixed_length: Spec) -> Shape:
        fixed_length.require_rank(0, "fixed_length")
        length = fixed_length.item()
        if length is not None and length <= 0:
            raise InvalidArgumentError(f"fixed_length must be positive, but is {length}")
        count = None if length is None else self.count_items(length)
        return None if texts.shape is None else (*texts.shape, count)

    def run(self, texts: Array, fixed_length: Array) -> Array:
        length = int(fixed_length)
        rows = [text[:length].ljust(length, b"\0") for text in flat(texts)]
        return self.decode(rows, texts.shape, length)


@op("DecodeCompressed")
class DecodeCompressed(Elementwise):
    compression_type: bytes
    needs_context = True

    def run(self, context: KernelContext, texts: Array) -> Array:
        if not self.compression_type:
            return texts
        if self.compression_type not in _WINDOW_BITS:
            found = quoted(self.compression_type)
            raise InvalidArgumentError(f"the compression must be '', 'ZLIB' or 'GZIP', not {found}")
        results, room = [], context.max_memory
        for data in flat(texts):
            results.append(self._inflate(data, room))
            room -= len(results[-1])
        return strings(results, texts.shape)

    def _inflate(self, data: bytes, room: int) -> bytes:
        """As in TensorFlow, data that is cut off gives as much as it holds."""
        members = []
        while data:
            stream = zlib.decompressobj(_WINDOW_BITS[self.compression_type])
            try:
                members.append(stream.decompress(data, room + 1))
            except zlib.error as error:
                raise DataLossError(f"the compressed data is damaged: {error}") from None
            room -= len(members[-1])
            if room < 0:
                raise ResourceExhaustedError("the decompressed data is above the memory limit")
            data = stream.unused_data if self.compression_type == b"GZIP" else b""
        return b"".join(members)


@op("SerializeTensor")
class SerializeTensor(Op):
    T: DType

    def infer(self, tensor: Spec) -> Shape:
        return ()

    def run(self, tensor: Array) -> Array:
        return strings([tensor_message(tensor, self.T).SerializeToString()], ())


def tensor_message(tensor: Array, dtype: DType) -> Any:
    """A TensorProto as TensorFlow's kernels write it, with all numbers as raw bytes."""
    if dtype.kind == "handle":
        raise UnimplementedError(f"it cannot serialize {dtype.name} values")
    message = proto.TensorProto(dtype=dtype.enum)
    encode_shape(tensor.shape, message.tensor_shape)
    if tensor.dtype.hasobject:
        message.string_val.extend(flat(tensor))
    else:
        message.tensor_content = tensor.tobytes()
    return message


def parse_message(message_type: Any, data: bytes) -> Any:
    try:
        return message_type.FromString(data)
    except DecodeError:
        kind = message_type.DESCRIPTOR.name
        raise InvalidArgumentError(f"{quoted(data)} is not a serialized {kind}") from None


@op("ParseTensor")
class ParseTensor(Op):
    out_type: DType

    def infer(self, serialized: Spec) -> Shape:
        serialized.require_rank(0, "the serialized tensor")
        return None

    def run(self, serialized: Array) -> Array:
        message = parse_message(proto.TensorProto, serialized.item())
        dtype = decode_dtype(message.dtype)
        if dtype is not self.out_type:
            raise InvalidArgumentError(f"the tensor holds {dtype.name}, not {self.out_type.name}")
        return decode_tensor(message)
