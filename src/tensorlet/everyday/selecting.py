"""Picking, placing and ordering the elements of tensors."""

import builtins
from typing import Any

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.eager.variable import Variable
from tensorlet.everyday.support import (
    as_vector,
    known_rank,
    lengths,
    named,
    operands,
    product,
    require_choice,
    swapping_with_last,
)
from tensorlet.ops.gradient_support import dim_of


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Any:
    """The block of lengths `size` from `begin`. A length of -1 reaches to the end."""
    return raw.Slice(input_, as_vector(begin), as_vector(size), name=name)


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    *,
    name: str | None = None,
) -> Any:
    """The op behind indexing; `x[1:, ::2]` is easier to read."""
    return raw.StridedSlice(
        input_,
        begin,
        end,
        raw.OnesLike(begin) if strides is None else strides,
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
        name=name,
    )


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Any:
    """The slices of `params` at `indices` along `axis`. Along axis 0, the gradient is sparse.

    Indices are always checked, whatever `validate_indices` says.
    """
    if batch_dims < 0:
        indices = convert(indices)
        batch_dims += known_rank(indices, "a negative batch_dims")
    axis = batch_dims if axis is None else axis
    if isinstance(params, Variable) and isinstance(axis, int) and axis == 0:
        return raw.ResourceGather(params, indices, dtype=params.dtype, name=name)
    return raw.GatherV2(params, indices, axis, batch_dims=batch_dims, name=name)


def gather_nd(params: Any, indices: Any, batch_dims: int = 0, name: str | None = None) -> Any:
    """The elements or slices whose coordinates lie along the last axis of `indices`."""
    if batch_dims:
        indices = convert(indices, beside=params)
        outer = lengths(indices, "batch_dims")[:-1]
        if not 0 < batch_dims <= len(outer):
            raise InvalidValueError(f"batch_dims {batch_dims} does not fit indices {indices.spec}")
        coordinates = []
        for axis in range(batch_dims):
            along_axis = [-1 if other == axis else 1 for other in range(len(outer) + 1)]
            places = raw.Cast(raw.Range(0, outer[axis], 1), DstT=indices.dtype)
            coordinates.append(raw.BroadcastTo(raw.Reshape(places, along_axis), [*outer, 1]))
        indices = raw.ConcatV2([*coordinates, indices], -1)
    return raw.GatherNd(params, indices, name=name)


def boolean_mask(tensor: Any, mask: Any, axis: int | None = None, name: str | None = None) -> Any:
    """The slices where `mask` is true. Its axes are those of `tensor` from `axis` on."""
    tensor, mask = convert(tensor, beside=mask), convert(mask, dtypes.bool, beside=tensor)
    if not mask.dtype.is_bool or mask.rank == 0:
        raise InvalidTypeError(f"a mask is a bool tensor with axes, not {mask.spec}")
    axis = shapes.checked_axis(axis, known_rank(tensor, "a mask's axis")) if axis else 0
    whole_axes = [builtins.slice(None)] * axis
    return named(tensor[(*whole_axes, mask)], name)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    """`x` where the condition holds, else `y`. Without them, the coordinates where it holds."""
    if x is None and y is None:
        return raw.Where(condition, name=name)
    if x is None or y is None:
        raise InvalidValueError("pass both x and y, or neither")
    return raw.SelectV2(condition, x, y, name=name)


def scatter_nd(indices: Any, updates: Any, shape: Any, name: str | None = None) -> Any:
    """Zeros of `shape`, with `updates` added at `indices`: the inverse of `gather_nd`."""
    return raw.ScatterNd(indices, updates, as_vector(shape), name=name)


def tensor_scatter_nd_update(
    tensor: Any, indices: Any, updates: Any, name: str | None = None
) -> Any:
    """A copy of `tensor` with `updates` at `indices`."""
    return raw.TensorScatterUpdate(tensor, indices, updates, name=name)


def tensor_scatter_nd_add(tensor: Any, indices: Any, updates: Any, name: str | None = None) -> Any:
    """A copy of `tensor` with `updates` added at `indices`."""
    return raw.TensorScatterAdd(tensor, indices, updates, name=name)


def unique(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Any:
    """`y`, a vector's distinct values in order of appearance, and `idx`, where each is in `y`."""
    return raw.Unique(x, out_idx=out_idx, name=name)


def sort(values: Any, axis: int = -1, direction: str = "ASCENDING", name: str | None = None) -> Any:
    """The values in ASCENDING or DESCENDING order along an axis."""
    return named(_sorted(convert(values), axis, direction, want_indices=False), name)


def argsort(
    values: Any,
    axis: int = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Any:
    """The int32 indices that would sort along an axis. Equal values always keep their order."""
    return named(_sorted(convert(values), axis, direction, want_indices=True), name)


def _sorted(x: Any, axis: int, direction: str, *, want_indices: bool) -> Any:
    require_choice("direction", direction, ("ASCENDING", "DESCENDING"))
    if axis != -1:
        order = swapping_with_last(x, axis)
        result = _sorted(raw.Transpose(x, order), -1, direction, want_indices=want_indices)
        return raw.Transpose(result, order)

    def keyed(items: Any) -> Any:
        """Its own inverse. `~` reverses the order of integers without overflow."""
        if direction == "DESCENDING":
            return items
        return ~items if items.dtype.is_integer else -items

    values, indices = raw.TopKV2(keyed(x), dim_of(x, -1))
    return indices if want_indices else keyed(values)


def searchsorted(
    sorted_sequence: Any,
    values: Any,
    side: str = "left",
    out_type: Any = dtypes.int32,
    name: str | None = None,
) -> Any:
    """Where each value would go in the sorted last axis, to the left or right of its equals."""
    require_choice("side", side, ("left", "right"))
    sequence, values = operands(sorted_sequence, values)
    search = raw.LowerBound if side == "left" else raw.UpperBound
    found = search(_as_rows(sequence), _as_rows(values), out_type=out_type)
    return raw.Reshape(found, raw.Shape(values), name=name)


def _as_rows(x: Any) -> Any:
    *outer, last = lengths(x, "searchsorted") or [1]
    return raw.Reshape(x, [product(outer), last])
