"""Ops that move elements."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tensorlet.backends.xla.primitives import is_number, primitive
from tensorlet.backends.xla.tracing import Trace
from tensorlet.core.spec import Array
from tensorlet.graph.operation import Operation


def result_shape(op: Operation) -> Any:
    return op.outputs[0].spec.shape


@primitive("Reshape", settings=(1,))
@primitive("EnsureShape")
def _reshape(trace: Trace, op: Operation, x: Any, *_: Array) -> Any:
    return x.reshape(result_shape(op))


@primitive("BroadcastTo", settings=(1,))
def _broadcast(trace: Trace, op: Operation, x: Any, shape: Array) -> Any:
    return jnp.broadcast_to(x, result_shape(op))


@primitive("Transpose", settings=(1,))
def _transpose(trace: Trace, op: Operation, x: Any, order: Array) -> Any:
    return jnp.transpose(x, order.tolist())


@primitive("ConcatV2", settings=(-1,))
def _concat(trace: Trace, op: Operation, *inputs: Any) -> Any:
    return jnp.concatenate(inputs[:-1], inputs[-1].item())


@primitive("PadV2", settings=(1,))
def _pad(trace: Trace, op: Operation, x: Any, paddings: Array, fill: Any) -> Any:
    return lax.pad(x, fill.reshape(()), [(low, high, 0) for low, high in paddings.tolist()])


@primitive("Slice", settings=(2,))
def _slice(trace: Trace, op: Operation, x: Any, begin: Any, size: Array) -> Any:
    shape, known = result_shape(op), op.inputs[1].spec.value
    if known is not None:
        return lax.slice(x, known.tolist(), (known + np.array(shape, int)).tolist())
    starts = trace.checked_indices(begin, np.subtract(x.shape, shape) + 1)
    return lax.dynamic_slice(x, list(starts), shape)


def _index(op: Operation, shape: tuple[int, ...], bounds: Any) -> Any:
    rules: Any = op.rules
    return rules.index(shape, *bounds)


@primitive("StridedSlice", settings=(3,))
def _strided_slice(trace: Trace, op: Operation, x: Any, begin: Any, end: Any, _: Array) -> Any:
    """The result's shape is static, so only the indices of single items can come from data."""
    starts, stops, strides = (list(bound.spec.items() or ()) for bound in op.inputs[1:])
    attrs = op.attrs
    single = attrs["shrink_axis_mask"] & ~(attrs["ellipsis_mask"] | attrs["new_axis_mask"])
    places = [place for place in range(len(strides)) if single >> place & 1]
    unknown = {place for place in places if starts[place] is None}
    for place in unknown:
        starts[place] = 0
    index = _index(op, x.shape, (starts, stops, strides))
    by_axis = [entry for entry in index if entry is not None]
    axes = [axis for axis, entry in enumerate(by_axis) if not isinstance(entry, slice)]
    for place, axis in zip(places, axes, strict=True):
        if place in unknown:
            start, length = begin[place], x.shape[axis]
            item = trace.checked_indices(jnp.where(start < 0, start + length, start), length)
            x = lax.dynamic_slice_in_dim(x, item, 1, axis)
    return x[index]


@primitive("StridedSliceGrad", settings=(0, 1, 2, 3))
def _strided_slice_gradient(trace: Trace, op: Operation, *inputs: Any) -> Any:
    _, *bounds, dy = inputs
    shape = result_shape(op)
    return jnp.zeros(shape, dy.dtype).at[_index(op, shape, bounds)].set(dy)


def _clamped(starts: Any) -> list[Any]:
    # XLA clamps as these ops do, but JAX would first count a negative start from the end.
    return list(jnp.maximum(starts, 0))


@primitive("XlaDynamicSlice", settings=(2,))
def _dynamic_slice(trace: Trace, op: Operation, x: Any, starts: Any, sizes: Array) -> Any:
    return lax.dynamic_slice(x, _clamped(starts), sizes.tolist())


@primitive("XlaDynamicUpdateSlice")
def _dynamic_update(trace: Trace, op: Operation, x: Any, update: Any, starts: Any) -> Any:
    return lax.dynamic_update_slice(x, update, _clamped(starts))


@primitive("GatherV2", settings=(2,))
def _gather(trace: Trace, op: Operation, params: Any, indices: Any, axis: Array) -> Any:
    along, batched = axis.item() % params.ndim, op.attrs["batch_dims"]
    batched += indices.ndim if batched < 0 else 0
    indices = trace.checked_indices(indices, params.shape[along])

    def take(block: Any, places: Any) -> Any:
        return jnp.take(block, places, along - batched, mode="clip")

    count = math.prod(params.shape[:batched])
    if count == 1:
        blocks = params.reshape(params.shape[batched:])
        return take(blocks, indices.ravel()).reshape(result_shape(op))
    blocks = params.reshape(count, *params.shape[batched:])
    return jax.vmap(take)(blocks, indices.reshape(count, -1)).reshape(result_shape(op))


@primitive("GatherNd")
def _gather_nd(trace: Trace, op: Operation, params: Any, indices: Any) -> Any:
    indices = trace.checked_indices(indices, np.array(params.shape[: indices.shape[-1]]))
    return params.at[tuple(jnp.moveaxis(indices, -1, 0))].get(mode="clip")


@primitive("UnsortedSegmentSum", accepts=is_number, settings=(2,))
def _segment_sum(trace: Trace, op: Operation, x: Any, segments: Any, count: Array) -> Any:
    """Rows of a negative segment are left out."""
    shape, segments = result_shape(op), segments.astype(jnp.int64).ravel()
    trace.fault_if(segments >= shape[0])
    return jax.ops.segment_sum(x.reshape(-1, *shape[1:]), segments, shape[0], mode="drop")


@primitive("TensorScatterAdd", "TensorScatterSub", accepts=is_number)
def _scatter_sum(trace: Trace, op: Operation, x: Any, indices: Any, updates: Any) -> Any:
    if indices.ndim == 1:  # Each is a row, where other ranks end in an axis of coordinates.
        indices = indices[:, None]
    indices = trace.checked_indices(indices, np.array(x.shape[: indices.shape[-1]]))
    places = x.at[tuple(jnp.moveaxis(indices, -1, 0))]
    return (places.add if op.type.endswith("Add") else places.subtract)(updates, mode="drop")
