"""TensorList ops that turn a tensor into many elements, or many elements into a tensor."""

from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import box
from tensorlet.core.shapes import Dim, Shape, TensorShape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.state import values
from tensorlet.ops.state.lists import blank_like
from tensorlet.ops.state.persistent import PersistentVector
from tensorlet.ops.state.tensor_list import (
    TensorList,
    element_shape_of,
    infer_element_shape,
    list_spec,
    read_element_shape,
    same_list,
    unbox_list,
)


def _with_first(length: Dim, rest: Shape) -> Shape:
    return None if rest is None else (length, *rest)


def _without_first(shape: Shape, what: str) -> Shape:
    if shape == ():
        raise InvalidArgumentError(f"{what} must have rank 1 or more, not 0")
    return None if shape is None else shape[1:]


def _row_shape(tensor: Any) -> Any:
    """The shape of one row of a tensor, as a tensor."""
    shape = tensor.spec.shape
    if shape is not None and shapes.is_static(shape[1:]):
        return np.array(shape[1:], np.int32)
    return raw.Slice(raw.Shape(tensor), [1], [-1])


def _list_of_rows(dtype: DType, tensor: Spec, element_shape: Spec) -> Spec:
    declared = infer_element_shape(element_shape)
    row = _without_first(tensor.shape, "the tensor")
    shapes.merge(row, declared, "the shape of the tensor's rows and the element shape")
    return list_spec(dtype, declared)


def _check_scatter(tensor: Spec, indices: Spec) -> None:
    tensor.require_min_rank(1, "the tensor")
    (count,) = indices.require_rank(1, "the indices")
    shapes.merge_dims(count, tensor.dim(0), "the numbers of indices and of rows")


def _scattered(target: TensorList, tensor: Array, indices: Array) -> Array:
    for index, row in zip(indices.tolist(), values.rows_of(tensor)):
        target = target.set(index, row)
    return box(target)


def _gathered_gradient(dy: Any, tensor: Any, indices: Any) -> Any:
    return raw.TensorListGather(dy, indices, _row_shape(tensor), element_dtype=tensor.dtype)


@op("TensorListFromTensor")
class TensorListFromTensor(Op):
    element_dtype: DType

    def infer(self, tensor: Spec, element_shape: Spec) -> Spec:
        return _list_of_rows(self.element_dtype, tensor, element_shape)

    def run(self, tensor: Array, element_shape: Array) -> Array:
        items = PersistentVector.of(values.rows_of(tensor))
        return box(TensorList(self.element_dtype, read_element_shape(element_shape), items))

    def gradient(self, dy: Any, y: Any, tensor: Any, element_shape: Any) -> tuple[Any, ...]:
        length = tensor.spec.dim(0)
        stacked = raw.TensorListStack(
            dy,
            _row_shape(tensor),
            element_dtype=tensor.dtype,
            num_elements=-1 if length is None else length,
        )
        return stacked, None


@op("TensorListStack")
class TensorListStack(Op):
    element_dtype: DType
    num_elements: int

    @property
    def length(self) -> Dim:
        return None if self.num_elements == -1 else self.num_elements

    def infer(self, handle: Spec, element_shape: Spec) -> Shape:
        return _with_first(self.length, element_shape_of(handle, element_shape))

    def run(self, handle: Array, element_shape: Array) -> Array:
        source = unbox_list(handle, self.element_dtype)
        shapes.merge_dims(len(source.items), self.length, "the list's length and 'num_elements'")
        return source.stacked(source.items.to_list(), read_element_shape(element_shape))

    def gradient(self, dy: Any, y: Any, handle: Any, element_shape: Any) -> tuple[Any, ...]:
        return raw.TensorListFromTensor(dy, _row_shape(dy)), None


@op("TensorListGather")
class TensorListGather(Op):
    element_dtype: DType

    def infer(self, handle: Spec, indices: Spec, element_shape: Spec) -> Shape:
        return _with_first(indices.size, element_shape_of(handle, element_shape))

    def run(self, handle: Array, indices: Array, element_shape: Array) -> Array:
        source = unbox_list(handle, self.element_dtype)
        items = [source.items[source.check_index(index)] for index in indices.ravel().tolist()]
        return source.stacked(items, read_element_shape(element_shape))

    def gradient(self, dy: Any, y: Any, handle: Any, indices: Any, shape: Any) -> tuple[Any, ...]:
        # An element that is gathered twice gets the sum of both gradients.
        distinct, positions = raw.Unique(indices)
        sums = raw.UnsortedSegmentSum(dy, positions, raw.Size(distinct))
        blank = blank_like(handle, dy.dtype)
        return raw.TensorListScatterIntoExistingList(blank, sums, distinct), None, None


@op("TensorListScatter", "TensorListScatterV2")
class TensorListScatter(Op):
    element_dtype: DType

    def infer(self, tensor: Spec, indices: Spec, element_shape: Spec, *length: Spec) -> Spec:
        _check_scatter(tensor, indices)
        return _list_of_rows(self.element_dtype, tensor, element_shape)

    def run(self, tensor: Array, indices: Array, element_shape: Array, *length: Array) -> Array:
        count = length[0].item() if length else -1
        if count < -1 or (count != -1 and (indices >= count).any()):
            raise InvalidArgumentError(f"the indices {indices} do not fit a list of length {count}")
        items = PersistentVector().resized(max(count, 0))
        blank = TensorList(self.element_dtype, read_element_shape(element_shape), items)
        return _scattered(blank, tensor, indices)

    def gradient(self, dy: Any, y: Any, tensor: Any, indices: Any, *sizes: Any) -> tuple[Any, ...]:
        return _gathered_gradient(dy, tensor, indices), None, *[None] * len(sizes)


@op("TensorListScatterIntoExistingList")
class TensorListScatterIntoExistingList(Op):
    element_dtype: DType

    def infer(self, handle: Spec, tensor: Spec, indices: Spec) -> Spec:
        _check_scatter(tensor, indices)
        return same_list(handle)

    def run(self, handle: Array, tensor: Array, indices: Array) -> Array:
        return _scattered(unbox_list(handle, self.element_dtype), tensor, indices)

    def gradient(self, dy: Any, y: Any, handle: Any, tensor: Any, indices: Any) -> tuple[Any, ...]:
        def list_gradient() -> Any:
            cleared = raw.TensorListScatterIntoExistingList(dy, raw.ZerosLike(tensor), indices)
            return raw.TensorListResize(cleared, raw.TensorListLength(handle))

        return list_gradient, lambda: _gathered_gradient(dy, tensor, indices), None


@op("TensorListSplit")
class TensorListSplit(Op):
    element_dtype: DType

    def infer(self, tensor: Spec, element_shape: Spec, lengths: Spec) -> Spec:
        lengths.require_rank(1, "the lengths")
        declared = infer_element_shape(element_shape)
        rows = _without_first(tensor.shape, "the tensor")
        shapes.merge(rows, _without_first(declared, "the elements"), "the shapes of the rows")
        return list_spec(self.element_dtype, declared)

    def run(self, tensor: Array, element_shape: Array, lengths: Array) -> Array:
        items = PersistentVector.of(values.split_rows(tensor, lengths))
        return box(TensorList(self.element_dtype, read_element_shape(element_shape), items))

    def gradient(self, dy: Any, y: Any, tensor: Any, shape: Any, lengths: Any) -> tuple[Any, ...]:
        element_shape = raw.ConcatV2([[-1], _row_shape(tensor)], 0)
        joined = raw.TensorListConcatV2(dy, element_shape, lengths, element_dtype=tensor.dtype)
        return joined.tensor, None, None


def _concatenated(source: TensorList, hint: Shape, known_lengths: list[int]) -> list[Array]:
    """The elements end to end, and their lengths. Unset ones may need `known_lengths`."""
    items = source.items.to_list()
    found = {item.shape for item in items if item is not None}
    declared = shapes.merge(source.element_shape, hint, "the list's and the given element shape")
    row = _without_first(declared, "the elements")
    for shape in found:
        shapes.merge(shape, declared, "an element's real and declared shapes")
        row = shapes.merge(row, _without_first(shape, "the elements"), "the shapes of the rows")
    if not shapes.is_static(row):
        raise InvalidArgumentError(
            f"no element is set, and their rows are only known as {shapes.describe(row)}"
        )
    length = declared[0] if declared else None
    usual = {shape[0] for shape in found} if length is None else {length}
    pieces = []
    for index, item in enumerate(items):
        if item is None:
            options = known_lengths[index : index + 1] or list(usual)
            if len(options) != 1:
                raise InvalidArgumentError(f"element {index} is not set, and its length is unknown")
            item = values.zeros((options[0], *row), source.dtype)
        pieces.append(item)
    joined = np.concatenate(pieces) if pieces else values.zeros((0, *row), source.dtype)
    return [joined, np.array([len(piece) for piece in pieces], np.int64)]


def _infer_concatenated(element_shape: Shape) -> list[Shape]:
    return [_with_first(None, _without_first(element_shape, "the elements")), (None,)]


class _Concat(Op):
    element_dtype: DType

    def gradient(self, dy: list[Any], y: list[Any], handle: Any, *sizes: Any) -> tuple[Any, ...]:
        element_shape = raw.TensorListElementShape(handle, shape_type=dtypes.int32)
        return raw.TensorListSplit(dy[0], element_shape, y[1]), *[None] * len(sizes)


@op("TensorListConcat")
class TensorListConcat(_Concat):
    element_shape: TensorShape

    def infer(self, handle: Spec) -> list[Shape]:
        return _infer_concatenated(element_shape_of(handle) or self.element_shape.dims)

    def run(self, handle: Array) -> list[Array]:
        return _concatenated(unbox_list(handle, self.element_dtype), self.element_shape.dims, [])


@op("TensorListConcatV2")
class TensorListConcatV2(_Concat):
    def infer(self, handle: Spec, element_shape: Spec, lengths: Spec) -> list[Shape]:
        return _infer_concatenated(element_shape_of(handle) or infer_element_shape(element_shape))

    def run(self, handle: Array, element_shape: Array, lengths: Array) -> list[Array]:
        source = unbox_list(handle, self.element_dtype)
        return _concatenated(source, read_element_shape(element_shape), lengths.ravel().tolist())
