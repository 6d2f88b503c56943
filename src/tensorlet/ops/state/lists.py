"""TensorList ops that make a list, or deal with one element at a time."""

from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import box
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.state import values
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


def blank_like(handle: Any, dtype: DType) -> Any:
    """A list as long as `handle` in which nothing is set: the start of its gradient."""
    element_shape = raw.TensorListElementShape(handle, shape_type=dtypes.int32)
    return raw.TensorListReserve(element_shape, raw.TensorListLength(handle), element_dtype=dtype)


def _checked_length(length: Array) -> int:
    if length.ndim or length < 0:
        raise InvalidArgumentError(f"a list's length must be a scalar of 0 or more, not {length}")
    return int(length)


@op("EmptyTensorList")
class EmptyTensorList(Op):
    element_dtype: DType
    differentiable = False

    def infer(self, element_shape: Spec, count: Spec) -> Spec:
        count.require_rank(0, "the number of elements")
        return list_spec(self.element_dtype, infer_element_shape(element_shape))

    def run(self, element_shape: Array, capacity: Array) -> Array:
        shape = read_element_shape(element_shape)
        return box(TensorList(self.element_dtype, shape, PersistentVector(), int(capacity)))


@op("TensorListReserve")
class TensorListReserve(EmptyTensorList):
    def run(self, element_shape: Array, length: Array) -> Array:
        items = PersistentVector().resized(_checked_length(length))
        return box(TensorList(self.element_dtype, read_element_shape(element_shape), items))


@op("TensorListLength")
class TensorListLength(Op):
    differentiable = False

    def infer(self, handle: Spec) -> Shape:
        return ()

    def run(self, handle: Array) -> int:
        return len(unbox_list(handle).items)


@op("TensorListElementShape")
class TensorListElementShape(Op):
    shape_type: DType
    differentiable = False

    def infer(self, handle: Spec) -> Shape | Spec:
        shape = element_shape_of(handle)
        if shapes.is_static(shape):
            return Spec.of_items(self.shape_type, shape)
        return None if shape is None else (len(shape),)

    def run(self, handle: Array) -> Any:
        shape = unbox_list(handle).element_shape
        return -1 if shape is None else [-1 if dim is None else dim for dim in shape]


@op("TensorListResize")
class TensorListResize(Op):
    def infer(self, handle: Spec, length: Spec) -> Spec:
        return same_list(handle)

    def run(self, handle: Array, length: Array) -> Array:
        source = unbox_list(handle)
        return box(source.with_items(source.items.resized(_checked_length(length))))

    def gradient(self, dy: Any, y: Any, handle: Any, length: Any) -> tuple[Any, ...]:
        return raw.TensorListResize(dy, raw.TensorListLength(handle)), None


@op("TensorListPushBack")
class TensorListPushBack(Op):
    element_dtype: DType

    def infer(self, handle: Spec, item: Spec) -> Spec:
        return same_list(handle)

    def run(self, handle: Array, item: Array) -> Array:
        return box(unbox_list(handle, self.element_dtype).push(item))

    def gradient(self, dy: Any, y: Any, handle: Any, item: Any) -> tuple[Any, ...]:
        return tuple(raw.TensorListPopBack(dy, raw.Shape(item), element_dtype=item.dtype))


@op("TensorListPushBackBatch")
class TensorListPushBackBatch(Op):
    element_dtype: DType

    def infer(self, handles: Spec, items: Spec) -> Spec:
        (count,) = handles.require_rank(1, "the lists")
        items.require_min_rank(1, "the items")
        count = shapes.merge_dims(count, items.dim(0), "the numbers of lists and of items")
        return Spec(dtypes.variant, (count,), handle=handles.handle)

    def run(self, handles: Array, items: Array) -> Array:
        pairs = zip(values.rows_of(handles), values.rows_of(items))
        lists = (unbox_list(handle, self.element_dtype).push(item) for handle, item in pairs)
        return np.fromiter(lists, object, len(handles))


@op("TensorListPopBack")
class TensorListPopBack(Op):
    element_dtype: DType

    def infer(self, handle: Spec, element_shape: Spec) -> list[Shape | Spec]:
        return [same_list(handle), element_shape_of(handle, element_shape)]

    def run(self, handle: Array, element_shape: Array) -> list[Array]:
        source = unbox_list(handle, self.element_dtype)
        last = len(source.items) - 1
        if last < 0:
            raise InvalidArgumentError("the list is empty, so there is nothing to pop")
        item = source.items[last]
        if item is None:
            shape = source.common_shape(read_element_shape(element_shape), ())
            item = values.zeros(shape, source.dtype)
        return [box(source.with_items(source.items.resized(last))), item]

    def gradient(self, dy: list[Any], y: list[Any], handle: Any, shape: Any) -> tuple[Any, ...]:
        return raw.TensorListPushBack(*dy), None


@op("TensorListGetItem")
class TensorListGetItem(Op):
    element_dtype: DType

    def infer(self, handle: Spec, index: Spec, element_shape: Spec) -> Shape:
        return element_shape_of(handle, element_shape)

    def run(self, handle: Array, index: Array, element_shape: Array) -> Array:
        source = unbox_list(handle, self.element_dtype)
        item = source.items[source.check_index(index.item())]
        if item is not None:
            return item
        shape = shapes.merge(source.element_shape, read_element_shape(element_shape))
        others = () if shapes.is_static(shape) else source.items.to_list()
        return values.zeros(source.common_shape(shape, others), source.dtype)

    def gradient(self, dy: Any, y: Any, handle: Any, index: Any, shape: Any) -> tuple[Any, ...]:
        return raw.TensorListSetItem(blank_like(handle, dy.dtype), index, dy), None, None


@op("TensorListSetItem")
class TensorListSetItem(Op):
    element_dtype: DType
    resize_if_index_out_of_bounds: bool

    def infer(self, handle: Spec, index: Spec, item: Spec) -> Spec:
        return same_list(handle)

    def run(self, handle: Array, index: Array, item: Array) -> Array:
        source, position = unbox_list(handle, self.element_dtype), index.item()
        if not self.resize_if_index_out_of_bounds:
            source.check_index(position)
        return box(source.set(position, item))

    def gradient(self, dy: Any, y: Any, handle: Any, index: Any, item: Any) -> tuple[Any, ...]:
        def list_gradient() -> Any:
            cleared = raw.TensorListSetItem(dy, index, raw.ZerosLike(item))
            if self.resize_if_index_out_of_bounds:
                return raw.TensorListResize(cleared, raw.TensorListLength(handle))
            return cleared

        def item_gradient() -> Any:
            return raw.TensorListGetItem(dy, index, raw.Shape(item), element_dtype=item.dtype)

        return list_gradient, None, item_gradient


@op("TensorListConcatLists")
class TensorListConcatLists(Op):
    element_dtype: DType

    def infer(self, a: Spec, b: Spec) -> Spec:
        shape = shapes.merge(a.shape, b.shape, "the shapes of the two batches of lists")
        return Spec(dtypes.variant, shape, handle=a.handle or b.handle)

    def run(self, a: Array, b: Array) -> Array:
        pairs = zip(values.rows_of(a.ravel()), values.rows_of(b.ravel()))
        return np.fromiter((self._join(x, y) for x, y in pairs), object, a.size).reshape(a.shape)

    def _join(self, a: Array, b: Array) -> TensorList:
        head, tail = unbox_list(a, self.element_dtype), unbox_list(b, self.element_dtype)
        if head.element_shape != tail.element_shape:
            found = " and ".join(shapes.describe(x.element_shape) for x in (head, tail))
            raise InvalidArgumentError(f"the lists' element shapes must be identical, not {found}")
        return head.with_items(PersistentVector.of(head.items.to_list() + tail.items.to_list()))
