"""Converts between Arrow columns and arrays whose first axis counts rows."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorlet.core import dtypes
from tensorlet.core.errors import UnimplementedError
from tensorlet.core.spec import Array


def is_list(kind: pa.DataType) -> bool:
    lists = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType
    return isinstance(kind, (*lists, pa.LargeListViewType)) and not pa.types.is_map(kind)


def without_view(kind: pa.DataType) -> pa.DataType:
    """Few of Arrow's kernels take views."""
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def decoded(column: pa.Array) -> pa.Array:
    """The same values, in a type that Arrow's kernels take."""
    if isinstance(column, pa.ExtensionArray) and not isinstance(column.type, pa.UuidType):
        column = column.storage
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    plain = without_view(column.type)
    return column if plain == column.type else column.cast(plain)


def in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    """Arrow would copy even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def taken(column: pa.Array, indices: Array) -> pa.Array:
    """`indices` rise."""
    if len(indices) and indices[-1] - indices[0] == len(indices) - 1:
        return column[indices[0] : indices[-1] + 1]
    return column.cast(without_view(column.type)).take(indices).cast(column.type)


def rows_of(table: pa.Table, indices: Array) -> pa.Table:
    return pa.table([taken(x.chunk(0), indices) for x in table.columns], table.column_names)


def row_lengths(column: pa.Array) -> Array:
    """The length of each list, 0 for a single value, and -1 for none."""
    column = decoded(column)
    if is_list(column.type):
        return pc.list_value_length(column).fill_null(-1).to_numpy()
    return -column.is_null().to_numpy(zero_copy_only=False).astype(np.int8)


def to_numpy(column: pa.Array) -> Array | None:
    """None unless every row has the same shape, and no value is missing."""
    shape = [len(column)]
    while not column.null_count and is_list((column := decoded(column)).type):
        least, most = pc.min_max(pc.list_value_length(column)).as_py().values()
        if least != most or least is None:
            return None
        shape.append(least)
        column = column.flatten()
    kind = column.type
    if kind in (pa.string(), pa.large_string()):
        column = column.cast(pa.large_binary())
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()
    if column.null_count or not (is_number or column.type in (pa.binary(), pa.large_binary())):
        return None
    return column.to_numpy(zero_copy_only=False).reshape(shape)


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
