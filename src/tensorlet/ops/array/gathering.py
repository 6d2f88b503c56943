"""Ops that pick elements or slices by their indices."""

import math
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.support import (
    are_in_range,
    as_int32,
    check_indices,
    join,
    part,
    product,
    shape_vector,
    stack,
    with_known_items,
)
from tensorlet.ops.gradient_support import Gradients, rank_of


def gathered_shape(params: Shape, indices: Shape, axis: int, batch_dims: int = 0) -> Shape:
    """The shape rule of `gather`."""
    if params is None:
        return None
    axis = shapes.checked_axis(axis, len(params))
    if indices is None:
        return None
    if not -len(indices) <= batch_dims <= len(indices):
        raise InvalidArgumentError(
            f"batch_dims {batch_dims} is outside [{-len(indices)}, {len(indices)}]"
        )
    batched = batch_dims + len(indices) if batch_dims < 0 else batch_dims
    if batched > axis:
        raise InvalidArgumentError(f"batch_dims {batched} must not be above axis {axis}")
    batch = shapes.merge(params[:batched], indices[:batched], "the batches of params and indices")
    return (*(batch or ()), *params[batched:axis], *indices[batched:], *params[axis + 1 :])


def gather(params: Array, indices: Array, axis: int = 0, batch_dims: int = 0) -> Array:
    """What `GatherV2` gives, for shapes that `gathered_shape` has passed."""
    axis %= params.ndim
    batched = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    shape = (*params.shape[:axis], *indices.shape[batched:], *params.shape[axis + 1 :])
    if 0 in shape:
        return np.empty(shape, params.dtype)
    check_indices(indices, params.shape[axis])
    if not batched:
        if params.flags.c_contiguous:
            return params.take(indices.ravel(), axis, mode="clip").reshape(shape)
        # `take` would first copy all of a view.
        leading: list[Any] = [slice(None)] * axis
        return params[(*leading, indices.ravel())].reshape(shape)
    count = math.prod(params.shape[:batched])
    blocks = params.reshape(count, math.prod(params.shape[batched:axis]), params.shape[axis], -1)
    picked = blocks[np.arange(count)[:, None], :, indices.reshape(count, -1)]
    return picked.swapaxes(1, 2).reshape(shape)


def _infer_gather(params: Spec, indices: Spec, axis: int, batch_dims: int) -> Shape | Spec:
    shape = gathered_shape(params.shape, indices.shape, axis, batch_dims)
    if params.partial is None or indices.value is None:
        return shape
    positions = indices.value
    if not are_in_range(positions, len(params.partial)):
        return shape
    return with_known_items(shape, [params], lambda items: items[positions])


def sparse_gradient(dy: Any, indices: Any, params_shape: Any) -> IndexedSlices:
    """The gradient of a gather along axis 0, from a tensor whose shape vector is given."""
    flat = raw.Reshape(indices, [-1])
    values = raw.Reshape(dy, join(shape_vector(flat), part(params_shape, 1)))
    return IndexedSlices(values, flat, convert(params_shape, beside=dy))


def dense_gradient(dy: Any, indices: Any, params_shape: Any, axis: Any, batched: Any) -> Any:
    """The gradient of any gather; `axis` and `batched` count from the front."""
    batch = product(part(params_shape, 0, batched))
    outer = product(part(params_shape, batched, axis))
    length = product(part(params_shape, axis, axis + 1))
    inner = product(part(params_shape, axis + 1))
    count = product(part(shape_vector(indices), batched))

    rows = raw.Reshape(as_int32(indices), stack([batch, count]))
    rows = rows + raw.ExpandDims(raw.Range(0, batch, 1), 1) * length
    slices = raw.Transpose(raw.Reshape(dy, stack([batch, outer, count, inner])), [0, 2, 1, 3])
    sums = raw.UnsortedSegmentSum(slices, rows, batch * length)
    sums = raw.Transpose(raw.Reshape(sums, stack([batch, length, outer, inner])), [0, 2, 1, 3])
    return raw.Reshape(sums, params_shape)


@op("Gather")
class Gather(Op):
    ignored = ("validate_indices",)

    def infer(self, params: Spec, indices: Spec) -> Shape | Spec:
        return _infer_gather(params, indices, 0, 0)

    def run(self, params: Array, indices: Array) -> Array:
        return gather(params, indices)

    def gradient(self, dy: Any, y: Any, params: Any, indices: Any) -> Gradients:
        return sparse_gradient(dy, indices, shape_vector(params)), None

    def decompose(self, params: Any, indices: Any) -> Any:
        return raw.GatherV2(params, indices, 0)


@op("GatherV2", traits=Trait.SELECTING)
class GatherV2(Op):
    batch_dims: int

    def infer(self, params: Spec, indices: Spec, axis: Spec) -> Shape | Spec:
        axis.require_rank(0, "axis")
        position = axis.item()
        if position is not None:
            return _infer_gather(params, indices, position, self.batch_dims)
        params.require_min_rank(1, "params")
        if params.rank is None or indices.rank is None or self.batch_dims:
            return None
        return shapes.unknown(params.rank + indices.rank - 1)

    def run(self, params: Array, indices: Array, axis: Array) -> Array:
        return gather(params, indices, axis.item(), self.batch_dims)

    def gradient(self, dy: Any, y: Any, params: Any, indices: Any, axis: Any) -> Gradients:
        position = axis.spec.item()
        if position == 0 and not self.batch_dims:
            if indices.dtype is dtypes.int16:
                indices = as_int32(indices)
            return sparse_gradient(dy, indices, shape_vector(params)), None, None
        if position is None or position < 0:
            position = (as_int32(axis) if position is None else position) % rank_of(params)
        batched = self.batch_dims + rank_of(indices) if self.batch_dims < 0 else self.batch_dims
        return dense_gradient(dy, indices, shape_vector(params), position, batched), None, None

    def decompose(self, params: Any, indices: Any, axis: Any) -> Any:
        position, rank, added = axis.spec.item(), params.spec.rank, indices.spec.rank
        if not position or self.batch_dims:
            return None
        position %= rank
        before, after = range(position), range(position + 1, rank)
        picked = raw.GatherV2(raw.Transpose(params, [position, *before, *after]), indices, 0)
        order = [*(added + i for i in before), *range(added), *(added + i - 1 for i in after)]
        return raw.Transpose(picked, np.array(order, np.int32))
