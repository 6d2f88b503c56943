"""Lists and TensorArrays that are known to hold the rows of one tensor."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import Error
from tensorlet.core.lengths import array_of, holds_open
from tensorlet.core.spec import Spec
from tensorlet.graph.body import Body
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.counting import Progression
from tensorlet.passes.rewriter import schedule

MOST_HELD_ELEMENTS = 1 << 24
"""Of a list that is given all its rows at once, though a run may write only a few."""


_MOST_COPIED_ELEMENTS = 1 << 18
_INDEXED = frozenset({"TensorListGetItem", "TensorListSetItem", "TensorArrayReadV3"})


class Write(NamedTuple):
    """Each iteration stores `item` at one of `indices` of a list, TensorArray or tensor."""

    handle: Output | None
    """Of a TensorArray."""
    indices: Progression | None
    """None if it is appended to a list."""
    item: Output


def rows_of_list(items: Output) -> Output | None:
    if items.op.type != "TensorListFromTensor" or items.spec.handle is None:
        return None
    rows = items.op.inputs[0]
    return rows if shapes.is_static(rows.spec.shape) else None


def rows_of_tensor_array(handle: Output, flow: Output) -> Output | None:
    """The tensor that was unstacked into a TensorArray, if that is all that happened to it."""
    scatter = flow.op
    if scatter.type != "TensorArrayScatterV3" or scatter.inputs[0] is not handle:
        return None
    _, indices, rows, earlier = scatter.inputs
    if earlier.op is not handle.op or not rows.spec.rank:
        return None
    return rows if is_range(indices, rows.spec.dim(0)) else None


def is_range(indices: Output, count: int | None) -> bool:
    if count is None:
        return False
    if indices.op.type == "Range":
        return [bound.spec.item() for bound in indices.op.inputs] == [0, count, 1]
    return np.array_equal(indices.spec.value, np.arange(count))  # type: ignore[arg-type]


def _fixed_size(handle: Output) -> int | None:
    array = handle.op
    if array.type != "TensorArrayV3" or array.attrs["dynamic_size"]:
        return None
    return array.inputs[0].spec.item() if array.inputs[0].spec.shape == () else None


def _are_rows_like(rows: Output, dtype: Any, element_shape: Any) -> bool:
    if rows.dtype is not dtype or not shapes.is_static(rows.spec.shape):
        return False
    try:
        shapes.merge(rows.spec.shape[1:], element_shape.dims)
    except Error:
        return False
    return True


def known_result(op: Operation, inputs: Sequence[Output]) -> Any:
    """What stands for a node that stacks, counts or adds known rows; else None."""
    if op.type == "TensorArraySizeV3":
        return _fixed_size(inputs[0])
    if op.type == "TensorListLength":
        rows = rows_of_list(inputs[0])
        return None if rows is None else rows.spec.dim(0)
    if op.type in ("ZerosLike", "AddN") and inputs[0].dtype is dtypes.variant:
        terms: list[Any] = list(map(rows_of_list, inputs))
        if None in terms or any(x.spec.shape != terms[0].spec.shape for x in terms):
            return None
        if not all(x.dtype is terms[0].dtype and x.dtype.is_floating for x in terms):
            return None
        return like(inputs[0], raw.AddN(terms) if op.type == "AddN" else raw.ZerosLike(*terms))
    if op.type == "TensorListStack":
        rows = rows_of_list(inputs[0])
        if rows is not None and op.attrs["num_elements"] in (-1, rows.spec.dim(0)):
            return rows if rows.dtype is op.outputs[0].dtype else None
    if op.type == "TensorArrayGatherV3":
        rows = rows_of_tensor_array(inputs[0], inputs[2])
        if rows is not None and is_range(inputs[1], rows.spec.dim(0)):
            fits = _are_rows_like(rows, op.attrs["dtype"], op.attrs["element_shape"])
            return rows if fits else None
    return None


def on_known_row(op: Operation, inputs: Sequence[Output]) -> Any:
    """Like `on_rows`, for an item of a list that is sure to be there. It copies little."""
    if op.type not in ("TensorListGetItem", "TensorListSetItem") or inputs[1].spec.shape != ():
        return None
    is_write = op.type == "TensorListSetItem"
    rows = rows_of_list(_with_rows(inputs[0], inputs[2].spec) if is_write else inputs[0])
    if rows is None or rows.dtype.dtype.hasobject:
        return None
    if is_write and rows.spec.dim(0) != 1:
        # Unless the list declares one shape, the items that are not set may have another.
        is_uniform = shapes.is_static((inputs[0].spec.handle or ())[0].shape)
        if not is_uniform or (rows.spec.size or 0) > _MOST_COPIED_ELEMENTS:
            return None
    return on_rows(op, inputs) if inputs[1].spec.item() in range(rows.spec.dim(0) or 0) else None


def on_rows(op: Operation, inputs: Sequence[Output]) -> Any:
    """What stands for a node that reads or writes known rows at any index; else None."""
    if op.type == "ConcatV2":
        return _row_between(*inputs) if len(inputs) == 4 else None
    if op.type not in _INDEXED or inputs[1].spec.shape != ():
        return None
    items, index, last = inputs
    if op.type == "TensorListSetItem":
        items = _with_rows(items, last.spec)
        rows = rows_of_list(items)
        if rows is None or op.attrs["resize_if_index_out_of_bounds"] or not _is_row(last, rows):
            return None
        # The scatter would refuse an empty row.
        return like(items, with_row(rows, index, last)) if rows.spec.size else None
    rows = rows_of_tensor_array(items, last) if "Array" in op.type else rows_of_list(items)
    is_known = rows is not None and rows.dtype is op.outputs[0].dtype
    return raw.GatherV2(rows, index, 0) if is_known else None


def _row_between(head: Output, row: Output, tail: Output, axis: Output) -> Output | None:
    """concat(rows[:i], row, rows[i + 1:]), which is how the .tflite converter sets an item."""
    if head.op.type != "Slice" or tail.op.type != "Slice" or not np.array_equal(axis.spec.value, 0):  # type: ignore[arg-type]
        return None
    (rows, head_corner, head_size), (same, tail_corner, tail_size) = head.op.inputs, tail.op.inputs
    shape = rows.spec.shape
    if same is not rows or not shape or not shapes.is_static(shape) or 0 in shape:
        return None
    zero, whole = (0,) * (len(shape) - 1), (-1,) * (len(shape) - 1)
    found = [x.spec.items() for x in (head_corner, head_size, tail_corner, tail_size)]
    if found != [(0, *zero), (None, *whole), (None, *zero), (-1, *whole)]:
        return None
    index, following = _first_item(head_size), _first_item(tail_corner)
    if index is None or following is None or following.op.type != "AddV2":
        return None
    before, step = following.op.inputs
    is_next = _first_item(before) is index and np.array_equal(step.spec.value, 1)  # type: ignore[arg-type]
    return with_row(rows, index, row) if is_next and row.spec.shape == (1, *shape[1:]) else None


def _first_item(vector: Output) -> Output | None:
    while vector.op.type in ("ConcatV2", "Reshape") and (vector.spec.rank or 0) <= 1:
        vector = vector.op.inputs[0]
    return vector if vector.spec.size == 1 else None


def _is_row(item: Output, rows: Output) -> bool:
    return item.dtype is rows.dtype and item.spec.shape == (rows.spec.shape or ())[1:]


def with_row(rows: Output, index: Output, item: Output) -> Output:
    row = raw.Reshape(item, array_of((1, *(rows.spec.shape or ())[1:]), np.int64))
    return raw.TensorScatterUpdate(rows, raw.Reshape(index, [1, 1]), row)


def zeros(graph: Graph, spec: Spec) -> Output:
    if holds_open(spec.shape):
        return raw.Fill(list(spec.shape or ()), np.zeros((), spec.dtype.dtype))
    value = np.broadcast_to(np.zeros((), spec.dtype.dtype), spec.shape)  # type: ignore[arg-type]
    return graph.insert_constant(value, spec.dtype)


def like(value: Output, tensor: Output) -> Output:
    """The tensor; as a list of its rows, if `value` is a list of known rows."""
    if value.dtype is not dtypes.variant:
        return tensor
    return raw.TensorListFromTensor(tensor, value.op.inputs[1])


def with_rows_like(items: Output, other: Output) -> Output:
    """The same value, with known rows if it is a reserved list and `other` has them."""
    rows = rows_of_list(other)
    return items if rows is None else _with_rows(items, Spec(rows.dtype, rows.spec.shape[1:]))  # type: ignore[index]


def _with_rows(items: Output, item: Spec) -> Output:
    """An item that was never set reads as zeros."""
    reserve = items.op
    if reserve.type != "TensorListReserve" or reserve.attrs["element_dtype"] is not item.dtype:
        return items
    declared, length = reserve.inputs
    count = length.spec.item() if length.spec.shape == () else None
    if not count or not shapes.is_static(item.shape) or item.dtype.dtype.hasobject:
        return items
    if not 0 < count * math.prod(item.shape) <= MOST_HELD_ELEMENTS or not items.spec.handle:
        return items
    if not shapes.are_compatible(items.spec.handle[0].shape, item.shape):
        return items
    rows = zeros(items.graph, Spec(item.dtype, (count, *item.shape)))
    return raw.TensorListFromTensor(rows, declared)


def have_same_lists(groups: Sequence[Sequence[Output]]) -> bool:
    """Whether the lists of known rows at each place declare one constant shape for their items."""
    for values in zip(*groups):
        shapes_given = [x.op.inputs[1].spec.value for x in values if x.dtype is dtypes.variant]
        if any(x is None or not np.array_equal(x, shapes_given[0]) for x in shapes_given):
            return False
    return True


def without_unread_arrays(body: Body) -> Body:
    """Drops each TensorArray that is only filled, in a way that cannot fail."""
    scatters = [op for op in body.targets if op.type == "TensorArrayScatterV3"]
    if not scatters:
        return body
    nodes = schedule(body)
    uses = Counter(other for op in nodes for other in set(op.predecessors()))
    uses.update(output.op for output in body.outputs)
    unread: set[Operation] = set()
    for scatter in scatters:
        handle = scatter.inputs[0]
        array, rows = handle.op, rows_of_tensor_array(handle, scatter.outputs[0])
        if rows is None or uses[scatter] or uses[array] > 1:
            continue
        if _fixed_size(handle) == rows.spec.dim(0) and _are_rows_like(
            rows, array.attrs["dtype"], array.attrs["element_shape"]
        ):
            unread |= {scatter, array}
    targets = [op for op in body.targets if op not in unread]
    return Body(body.graph, body.inputs, body.outputs, targets)


def after_writes(before: Output, write: Write, rows: Output) -> Output | None:
    """The list, tensor or flow once every iteration has written its row; None if unclear."""
    indices = write.indices
    if indices is None:
        is_empty = before.op.type == "EmptyTensorList" and before.op.inputs[1].spec.items() == (-1,)
        fits = is_empty and before.op.attrs["element_dtype"] is rows.dtype
        return raw.TensorListFromTensor(rows, before.op.inputs[0]) if fits else None
    if write.handle is not None:
        return raw.TensorArrayScatterV3(
            write.handle, indices.values(rows.spec.dim(0) or 0), rows, before
        )
    if before.dtype is rows.dtype and before.spec.rank:
        return _overwritten(before.spec.dim(0), indices, rows, before)
    if (known := rows_of_list(before)) is not None:
        items = (
            _overwritten(known.spec.dim(0), indices, rows, known)
            if _is_row(write.item, known)
            else None
        )
        return None if items is None else like(before, items)
    reserve = before.op
    if reserve.type != "TensorListReserve" or reserve.attrs["element_dtype"] is not rows.dtype:
        return None
    items = _overwritten(reserve.inputs[1].spec.item(), indices, rows, None)
    return None if items is None else raw.TensorListFromTensor(items, reserve.inputs[0])


def _overwritten(
    length: int | None, indices: Progression, rows: Output, before: Output | None
) -> Output | None:
    """At each place the last row that was written there, or else the one from `before`."""
    iterations = rows.spec.dim(0) or 0
    if length is None or not indices.stays_within(0, length - 1, iterations):
        return None
    if not indices.step:
        rows, iterations = rows[-1:], 1
    if indices.step < 0:
        rows = raw.ReverseV2(rows, [0])
    if length == iterations:
        return rows
    if before is None or abs(indices.step) > 1:
        return None
    first = min(indices.first, indices.at(iterations - 1))
    return raw.ConcatV2([before[:first], rows, before[first + iterations :]], 0)
