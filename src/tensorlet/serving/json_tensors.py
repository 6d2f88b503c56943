"""Tensors in TensorFlow Serving's JSON, which has NaN, Infinity and {"b64": ...}."""

import json
import reprlib
import struct
from collections.abc import Callable
from functools import lru_cache
from itertools import chain, starmap
from typing import Any

import numpy as np
import orjson

from tensorlet.core import dtypes, shapes
from tensorlet.core.conversion import to_array
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.spec import Array
from tensorlet.formats import json_bytes

_BINARY_SUFFIX = "_bytes"
_FEW_ITEMS = 256
_ZERO, _ONE = struct.pack("=f", 0), struct.pack("=f", 1)


def parse_object(body: bytes) -> dict[str, Any]:
    try:
        document = _parse(body)
    except ValueError as error:
        cause = error if body.strip() else "The document is empty"
        raise InvalidArgumentError(f"JSON Parse error: {cause}") from None
    except RecursionError:
        raise InvalidArgumentError("JSON Parse error: it is nested too deeply") from None
    if not isinstance(document, dict):
        raise InvalidArgumentError(f"the body must be a JSON object, not {show(document)}")
    return document


def _parse(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return json.loads(body)  # It is slower, but it takes NaN and Infinity.


def serialize(document: Any) -> bytes:
    try:
        text = orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
        if b"null" not in text:
            return text
    except orjson.JSONEncodeError:
        pass
    # It is slower, but it writes NaN, Infinity and lone surrogates.
    return json.dumps(document, default=_as_lists, separators=(",", ":")).encode()


def show(value: Any) -> str:
    return json.dumps(value) if value is None or isinstance(value, bool) else reprlib.repr(value)


def is_named(value: Any) -> bool:
    """Whether this is an object of named values, and not one that stands for bytes."""
    return isinstance(value, dict) and not json_bytes.holds_bytes(value)


def decode(value: Any, dtype: DType) -> Array:
    if dtype is dtypes.float32 and (floats := _packed_floats(value)) is not None:
        return floats
    shape, items = _flatten(value)
    if dtype is dtypes.string:
        return to_array(np.array([decode_string(x) for x in items], object), dtype).reshape(shape)
    if dtype.is_complex:
        raise UnimplementedError(f"JSON cannot hold {dtype} values; use gRPC")
    allowed = {bool} if dtype.is_bool else {int, float} if dtype.is_floating else {int}
    if not set(map(type, items)) <= allowed:
        raise _wrong_type(next(item for item in items if type(item) not in allowed), dtype)
    try:
        with np.errstate(over="raise"):
            return np.fromiter(items, dtype.dtype, len(items)).reshape(shape)
    except (OverflowError, FloatingPointError):
        misfit = next(
            (x for x in items if not float(dtype.min) <= x <= float(dtype.max)), max(items)
        )
        raise InvalidArgumentError(f"{show(misfit)} does not fit in {dtype}") from None


@lru_cache(maxsize=64)
def _row_packer(length: int) -> Callable[..., bytes]:
    return struct.Struct(f"={length}f").pack


def _packed_floats(value: Any) -> Array | None:
    """A row at a time, which is several times quicker. None if any fault has to be named."""
    shape, rows = _flatten(value, to_rows=True)
    try:
        packed = bytearray().join(starmap(_row_packer(len(rows[0])), rows))
    except (struct.error, TypeError, OverflowError):
        return None
    if not packed:
        return None
    floats = np.ndarray((*shape, len(rows[0])), np.float32, packed)
    if floats.size <= _FEW_ITEMS:
        may_hold_bools = _ZERO in packed or _ONE in packed
    else:
        may_hold_bools = (floats == floats.astype(bool)).any()
    return None if may_hold_bools and bool in map(type, chain.from_iterable(rows)) else floats


def _flatten(value: Any, *, to_rows: bool = False) -> tuple[list[int], list[Any]]:
    """With `to_rows`, the innermost lists stay, and are not checked."""
    shape: list[int] = []
    items = [value]
    while items and type(items[0]) is list:
        if to_rows and not (items[0] and type(items[0][0]) is list):
            break
        if len(items) == 1 and len(shape) < shapes.MAX_RANK:
            items = items[0]
            shape.append(len(items))
            continue
        if set(map(type, items)) != {list}:
            raise InvalidArgumentError(f"lists and values are mixed at depth {len(shape)}")
        lengths = sorted(set(map(len, items)))
        if len(lengths) > 1:
            raise InvalidArgumentError(
                f"the lists at depth {len(shape)} differ in length: {lengths[0]} and {lengths[-1]}"
            )
        shape += lengths
        if len(shape) > shapes.MAX_RANK:
            raise InvalidArgumentError("the lists are nested too deeply for a tensor")
        items = list(chain.from_iterable(items))
    return shape, items


def decode_string(value: Any) -> str | bytes:
    if isinstance(value, str):
        return value
    if not json_bytes.holds_bytes(value):
        raise _wrong_type(value, dtypes.string)
    return json_bytes.to_bytes(value)


def _wrong_type(value: Any, dtype: DType) -> InvalidArgumentError:
    return InvalidArgumentError(f"JSON Value: {show(value)} is not of expected type: {dtype}")


def encode(array: Array, name: str = "") -> Any:
    """For `serialize`. Strings are base64 if they are not text, or if the name ends in `_bytes`."""
    dtype = dtypes.of_numpy(array.dtype)
    if dtype is dtypes.string:
        is_binary = name.endswith(_BINARY_SUFFIX)
        convert = json_bytes.as_base64 if is_binary else json_bytes.as_text_if_possible
        return np.array(list(map(convert, array.flat)), object).reshape(array.shape).tolist()
    if dtype.is_complex:
        raise UnimplementedError(f"JSON cannot hold the {dtype} output {name!r}; use gRPC")
    if not dtype.is_floating or dtype is dtypes.float64:
        return array.tolist()
    array = np.asarray(array, np.float32, order="C")
    return array if array.size and array.ndim else _as_lists(array)


def _as_lists(array: Array) -> Any:
    """By way of its shortest spelling, 0.2 stays 0.2 and not 0.20000000298023224."""
    return np.asarray(array).astype(bytes).astype(np.float64).tolist()
