"""Converts between Arrow columns and arrays whose first axis counts rows."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorlet.core import dtypes
from tensorlet.core.errors import UnimplementedError
from tensorlet.core.spec import Array


def to_numpy(column: pa.Array) -> Array | None:
    """None unless every row has the same shape, and no value is missing."""
    shape = [len(column)]
    while not column.null_count and _is_list(column.type):
        least, most = pc.min_max(pc.list_value_length(column)).as_py().values()
        if least != most or least is None:
            return None
        shape.append(least)
        column = column.flatten()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if kind in (pa.string(), pa.large_string()):
        column = column.cast(pa.large_binary())
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()
    if column.null_count or not (is_number or column.type in (pa.binary(), pa.large_binary())):
        return None
    return column.to_numpy(zero_copy_only=False).reshape(shape)


def _is_list(kind: pa.DataType) -> bool:
    types = pa.types
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def from_numpy(name: str, array: Array) -> pa.Array:
    """Nested lists. Strings are text, unless the name ends in `_bytes`."""
    dtype = dtypes.of_numpy(array.dtype)
    if dtype.is_complex:
        array = np.stack([array.real, array.imag], axis=-1)
    elif dtype.is_floating and dtype.size < 4:
        array = array.astype(np.float32)
    if dtype is not dtypes.string:
        column = pa.array(array.ravel())
    elif name.endswith("_bytes"):
        column = pa.array(array.ravel(), pa.binary())
    else:
        try:
            column = pa.array(array.ravel(), pa.binary()).cast(pa.string())
        except pa.ArrowInvalid:
            raise UnimplementedError(
                f"the output {name!r} is not text. To keep its bytes, rename it with"
                f" --output {name}_bytes={name}"
            ) from None
    for axis in reversed(range(1, array.ndim)):
        offsets = np.arange(math.prod(array.shape[:axis]) + 1) * array.shape[axis]
        column = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), column)
    return column
