"""Ops that pack sparse tensors into strings, variants or handles, and batch them again."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from tensorlet.core import dtypes, proto, shapes
from tensorlet.core.context import KernelContext
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import Lock
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.formats import wire
from tensorlet.formats.tensor_proto import decode_tensor, encode_shape
from tensorlet.ops.sparse.coordinates import check_canonical, check_parts, part_shapes
from tensorlet.ops.text.binary import parse_message, tensor_message

Parts = Sequence[Array]
"""The indices, values and dense shape of one sparse tensor."""
_CONTENT_TAG = bytes([4 << 3 | 2])
_PARTS_BYTES = 400
"""What Python needs for three empty arrays."""


def _batch_size(indices: Spec, values: Spec, shape: Spec) -> Dim:
    check_parts(indices, values, shape)
    dense = Spec(values.dtype, shape.as_shape())
    dense.require_min_rank(2)
    return dense.dim(0)


def _unbatch(indices: Array, values: Array, shape: Array) -> list[Parts]:
    check_canonical(indices, shape)
    require_memory(_PARTS_BYTES * int(shape[0]), "the list of its rows")
    bounds = np.searchsorted(indices[:, 0], np.arange(shape[0] + 1)).tolist()
    inner, inner_shape = indices[:, 1:].copy(), shape[1:]
    return [(inner[a:b], values[a:b], inner_shape) for a, b in pairwise(bounds)]


def _batch(tensors: Sequence[Parts], outer: tuple[int, ...], dtype: DType) -> Parts:
    """One sparse tensor whose leading axes, `outer`, hold these; it is as large as the largest."""
    if not tensors:
        raise InvalidArgumentError("there must be at least one sparse tensor")
    for parts in tensors:
        found = [part.dtype for part in parts]
        if found != [np.int64, dtype.dtype, np.int64]:
            raise InvalidArgumentError(
                f"the parts of a sparse tensor must be int64, {dtype.name} and int64, but are "
                + ", ".join(dtypes.of_numpy(item).name for item in found)
            )
        count, rank = parts[1].shape, tensors[0][2].shape
        if parts[0].shape != count + rank or parts[2].shape != rank or len(count) * len(rank) != 1:
            indices, values, shape = (Spec(dtype, part.shape) for part in parts)
            _, own_rank = check_parts(indices, values, shape)
            shapes.merge_dims(rank[0], own_rank, "the ranks of the sparse tensors")
    if not outer:
        return tensors[0]
    all_indices, all_values, all_shapes = zip(*tensors)
    owners = np.arange(len(tensors)).repeat([len(values) for values in all_values])
    return (
        np.column_stack([*np.unravel_index(owners, outer), np.concatenate(all_indices)]),
        np.concatenate(all_values),
        np.concatenate([outer, np.max(all_shapes, axis=0)]),
    )


@dataclass(frozen=True, eq=False)
class HeldTensor:
    """A variant that holds one tensor."""

    array: Array


@lru_cache(maxsize=256)
def _head(dtype: DType, shape: tuple[int, ...], content_bytes: int) -> bytes:
    """A TensorProto up to its content, which is the last field and is left out if it is empty."""
    message = tensor_message(np.empty(0, dtype.dtype), dtype)
    encode_shape(shape, message.tensor_shape)
    field = _CONTENT_TAG + wire.varint(content_bytes) if content_bytes else b""
    return message.SerializeToString() + field


def _serialized(array: Array, dtype: DType) -> bytes:
    """A TensorProto with all of its content in one field, even if that is strings."""
    if dtype is dtypes.string:
        items = array.tolist()
        content = b"".join([*(wire.varint(len(item)) for item in items), *items])
    else:
        content = array.tobytes()
    return _head(dtype, array.shape, len(content)) + content


class _Serialize(Op):
    T: DType
    out_type: DType

    def packed(self, tensors: Sequence[Parts]) -> Array:
        table = np.empty((len(tensors), 3), object)
        kinds = dtypes.int64, self.T, dtypes.int64
        for column, parts, dtype in zip(table.T, zip(*tensors), kinds):
            if self.out_type is dtypes.variant:
                column[:] = [HeldTensor(part.copy()) for part in parts]
            else:
                column[:] = [_serialized(part, dtype) for part in parts]
        return table


@op("SerializeSparse")
class SerializeSparse(_Serialize):
    def infer(self, indices: Spec, values: Spec, shape: Spec) -> Shape:
        indices.require_rank(2, "the indices")
        values.require_rank(1, "the values")
        shape.require_rank(1, "the shape")
        return (3,)

    def run(self, indices: Array, values: Array, shape: Array) -> Array:
        return self.packed([(indices, values, shape)])[0]


@op("SerializeManySparse")
class SerializeManySparse(_Serialize):
    def infer(self, indices: Spec, values: Spec, shape: Spec) -> Shape:
        return (_batch_size(indices, values, shape), 3)

    def run(self, indices: Array, values: Array, shape: Array) -> Array:
        return self.packed(_unbatch(indices, values, shape))


def _unpacked(item: Any) -> Array:
    if isinstance(item, HeldTensor):
        return item.array
    if not isinstance(item, bytes):
        raise InvalidArgumentError(f"a variant holds {type(item).__name__}, not a tensor")
    return decode_tensor(parse_message(proto.TensorProto, item))


@op("DeserializeSparse", "DeserializeManySparse")
class DeserializeSparse(Op):
    dtype: DType

    def infer(self, packed: Spec) -> list[Shape]:
        packed.require_min_rank(1)
        shapes.merge_dims(packed.dim(-1), 3, "the last length and the number of parts")
        return part_shapes(None)

    def run(self, packed: Array) -> Parts:
        tensors = [[_unpacked(item) for item in row] for row in packed.reshape(-1, 3)]
        return _batch(tensors, packed.shape[:-1], self.dtype)


class SparseTensorsMap:
    """Sparse tensors that wait, each under a number, to be taken once."""

    def __init__(self) -> None:
        self._waiting: dict[int, Parts] = {}
        self._added = 0
        self._lock = Lock()

    def add(self, parts: Parts) -> int:
        with self._lock:
            self._waiting[self._added] = [part.copy() for part in parts]
            self._added += 1
            return self._added - 1

    def take(self, handle: int) -> Parts:
        with self._lock:
            if handle not in self._waiting:
                raise InvalidArgumentError(f"the map holds no sparse tensor with handle {handle}")
            return self._waiting.pop(handle)


class _MapOp(Op):
    container: bytes
    shared_name: bytes
    needs_context = True

    def map_in(self, context: KernelContext) -> SparseTensorsMap:
        container = self.container.decode(errors="replace")
        name = self.shared_name.decode(errors="replace") or self.node_name
        return context.resources.get(container, name, SparseTensorsMap, SparseTensorsMap)


@op("AddSparseToTensorsMap")
class AddSparseToTensorsMap(_MapOp):
    def infer(self, indices: Spec, values: Spec, shape: Spec) -> Shape:
        check_parts(indices, values, shape)
        shape.as_shape()
        return ()

    def run(self, context: KernelContext, indices: Array, values: Array, shape: Array) -> int:
        return self.map_in(context).add((indices, values, shape))


@op("AddManySparseToTensorsMap")
class AddManySparseToTensorsMap(_MapOp):
    def infer(self, indices: Spec, values: Spec, shape: Spec) -> Shape:
        return (_batch_size(indices, values, shape),)

    def run(self, context: KernelContext, indices: Array, values: Array, shape: Array) -> Array:
        tensors, waiting = _unbatch(indices, values, shape), self.map_in(context)
        handles = np.empty(len(tensors), np.int64)
        # As in TensorFlow, the empty ones get the last handles.
        for i in sorted(range(len(tensors)), key=lambda i: not len(tensors[i][1])):
            handles[i] = waiting.add(tensors[i])
        return handles


@op("TakeManySparseFromTensorsMap")
class TakeManySparseFromTensorsMap(_MapOp):
    dtype: DType

    def infer(self, handles: Spec) -> list[Shape]:
        handles.require_rank(1, "sparse_handles")
        return part_shapes(None)

    def run(self, context: KernelContext, handles: Array) -> Parts:
        waiting = self.map_in(context)
        return _batch([waiting.take(h) for h in handles.tolist()], handles.shape, self.dtype)
