"""How a .tflite file stores the elements of a tensor."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.errors import DataLossError
from tensorlet.core.limits import reserve_memory
from tensorlet.formats.tflite.model import SparseLevel, Sparsity, Tensor
from tensorlet.formats.tflite.schema import PACKED_BITS

_MOST_ELEMENTS = 2**40


def check_size(tensor: Tensor) -> None:
    """Refuses a tensor that could never be held, or a constant with too few bytes."""
    if math.prod(max(size, 1) for size in tensor.shape) > _MOST_ELEMENTS:
        raise DataLossError(f"tensor {tensor.name!r} has the impossible shape {list(tensor.shape)}")
    if tensor.data is None or tensor.sparsity or not tensor.dtype.size:
        return
    needed = _byte_count(tensor)
    if len(tensor.data) < needed:
        raise DataLossError(
            f"tensor {tensor.name!r} is {tensor.dtype}{list(tensor.shape)}, which takes "
            f"{needed:,} bytes, but the file holds {len(tensor.data):,}"
        )


def _bits(tensor: Tensor) -> int:
    return PACKED_BITS.get(tensor.dtype.name, 8 * tensor.dtype.size)


def _byte_count(tensor: Tensor) -> int:
    return (tensor.size * _bits(tensor) + 7) // 8


def stored_array(tensor: Tensor) -> np.ndarray:
    """A constant's elements as they are stored, and where possible as a view of the file.

    Values narrower than a byte come as their packed bytes, and a sparse tensor as the flat list
    of the values that it keeps.
    """
    data = tensor.data if tensor.data is not None else memoryview(b"")
    if tensor.dtype is dtypes.string:
        reserve_memory(len(data), f"tensor {tensor.name!r}")  # Many tensors may share one buffer.
        return decode_strings(data, tensor.shape)
    if not tensor.dtype.size:
        raise DataLossError(f"tensor {tensor.name!r} is a {tensor.dtype}, yet it has data")
    if tensor.dtype.name in PACKED_BITS:
        return np.frombuffer(data[: _byte_count(tensor)], np.uint8)
    if tensor.sparsity:
        array = np.frombuffer(data, tensor.dtype.dtype, len(data) // tensor.dtype.size)
    else:
        array = np.frombuffer(data, tensor.dtype.dtype, tensor.size).reshape(tensor.shape)
    return np.require(array, requirements="A")


def unpack_bits(packed: np.ndarray, bits: int, signed: bool, count: int) -> np.ndarray:
    """The first `count` values of `bits` bits each, as int8 or uint8."""
    to_top = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    at_top = (packed.reshape(-1, 1) << to_top).view(np.int8 if signed else np.uint8)
    return at_top.reshape(-1)[:count] >> (8 - bits)


def decode_strings(data: memoryview | bytes, shape: Sequence[int]) -> np.ndarray:
    """Strings stored as a count, then count + 1 offsets from the start, then the bytes."""
    count = math.prod(shape)
    if not count:
        return np.empty(shape, object)
    if len(data) < 4 * (count + 2):
        raise DataLossError(f"{len(data)} bytes cannot hold {count} strings")
    stored_count, *offsets = np.frombuffer(data, "<i4", count + 2).tolist()
    if stored_count != count or offsets != sorted(offsets) or not offsets[0] >= 0:
        raise DataLossError(f"the offsets of {count} strings are damaged")
    if offsets[-1] > len(data):
        raise DataLossError(f"the strings end at byte {offsets[-1]} of {len(data)}")
    strings = np.empty(count, object)
    strings[:] = [bytes(data[start:end]) for start, end in pairwise(offsets)]
    return strings.reshape(shape)


def encode_strings(strings: np.ndarray) -> bytes:
    items = strings.ravel().tolist()
    offsets = np.cumsum([4 * (len(items) + 2), *map(len, items)])
    return np.array([len(items), *offsets], "<i4").tobytes() + b"".join(items)


def sparse_positions(tensor: Tensor, sparsity: Sparsity) -> np.ndarray:
    """For each value that a sparse tensor keeps, its position in the flattened dense tensor."""
    sizes, strides = _blocked_axes(sparsity, tensor.shape)
    held = 8 * len(tensor.data or b"") // max(_bits(tensor), 1)
    # A dense level's nodes are either values, or the parents in a compressed level.
    segments = (len(level.segments) for level in sparsity.levels if level.segments is not None)
    most_nodes = max([held, *segments])
    positions = np.zeros(1, np.int64)
    for axis, level in zip(sparsity.traversal_order, sparsity.levels):
        if level.segments is not None:
            counts, indices = _children(level, len(positions), sizes[axis])
            positions = np.repeat(positions, counts) + indices * strides[axis]
        elif len(positions) * sizes[axis] > most_nodes:
            raise DataLossError(f"the sparse tensor {tensor.name!r} lacks values")
        elif len(positions):
            positions = np.add.outer(positions, np.arange(sizes[axis]) * strides[axis]).ravel()
    if len(positions) > held:
        raise DataLossError(f"the sparse tensor {tensor.name!r} lacks values")
    return positions


def _blocked_axes(sparsity: Sparsity, shape: Sequence[int]) -> tuple[list[int], list[int]]:
    """The size and stride of each axis, counted in blocks, and then of each axis of a block."""
    order, rank = sparsity.traversal_order, len(shape)
    axes = list(range(rank + len(sparsity.block_map)))
    if sorted(order) != axes or len(sparsity.levels) != len(axes):
        raise DataLossError(f"a sparse tensor of rank {rank} has the traversal order {list(order)}")
    sizes = list(shape)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for inner, axis in enumerate(sparsity.block_map, start=rank):
        block = sparsity.levels[order.index(inner)].dense_size
        if not 0 <= axis < rank or block < 1 or sizes[axis] % block:
            raise DataLossError(f"blocks of {block} do not fit axis {axis} of {list(shape)}")
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis] //= block
        strides[axis] *= block
    return sizes, strides


def _children(level: SparseLevel, parents: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """How many children each parent has in a compressed level, and their indices."""
    segments, indices = np.asarray(level.segments, np.int64), np.asarray(level.indices, np.int64)
    counts = np.diff(segments)
    if len(counts) != parents or segments[0] or segments[-1] != len(indices) or (counts < 0).any():
        raise DataLossError("the segments of a sparse tensor do not match its indices")
    if ((indices < 0) | (indices >= size)).any():
        raise DataLossError(f"a sparse tensor has an index outside 0 to {size - 1}")
    return counts, indices
