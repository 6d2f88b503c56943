"""`tf.TensorArray`."""

import copy
from typing import Any, Self

import numpy as np

import tensorlet as tl
from tensorlet.compat._conventions import op_function
from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.shapes import TensorShape
from tensorlet.models.objects.sparse import Composite

Name = str | None


class TensorArray(Composite):
    """A list of tensors that a loop can carry. A write gives a new array."""

    @op_function
    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: Name = None,
        handle: Any = None,
        flow: Any = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: Name = None,
    ) -> None:
        self.dtype, self.dynamic_size = dtypes.as_dtype(dtype), bool(dynamic_size)
        self.element_shape, self._infers_shape = TensorShape(element_shape), infer_shape
        if flow is None:
            size = tl.cast(size or 0 if isinstance(size, int | None) else size, dtypes.int32)
            flow = raw.TensorListReserve(self._lengths, size, element_dtype=self.dtype)
        self.flow = flow

    @property
    def components(self) -> list[Any]:
        return [self.flow]

    def with_components(self, components: list[Any]) -> Self:
        made = copy.copy(self)
        (made.flow,) = components
        return made

    @property
    def _lengths(self) -> Any:
        dims = self.element_shape.dims
        return np.array(-1 if dims is None else [-1 if n is None else n for n in dims], np.int32)

    def _updated(self, flow: Any, element_shape: shapes.Shape) -> Self:
        """Eagerly the array itself changes too, as TensorFlow's does."""
        made = self.with_components([flow]) if flow.graph is not None else self
        made.flow = flow
        if self._infers_shape:
            made.element_shape = self.element_shape.merge_with(element_shape)
        return made

    def identity(self) -> Self:
        return self

    def mark_used(self) -> None:
        """TensorFlow warns of writes whose result is dropped, unless this is called."""

    close = mark_used

    @op_function
    def size(self, name: Name = None) -> Any:
        return raw.TensorListLength(self.flow)

    @op_function
    def read(self, index: Any, name: Name = None) -> Any:
        index = tl.cast(index, dtypes.int32)
        return raw.TensorListGetItem(self.flow, index, self._lengths, element_dtype=self.dtype)

    @op_function
    def write(self, index: Any, value: Any, name: Name = None) -> Self:
        x, index = tl.convert_to_tensor(value, self.dtype), tl.cast(index, dtypes.int32)
        flow = raw.TensorListSetItem(
            self.flow, index, x, resize_if_index_out_of_bounds=self.dynamic_size
        )
        return self._updated(flow, x.spec.shape)

    @op_function
    def stack(self, name: Name = None) -> Any:
        return raw.TensorListStack(self.flow, self._lengths, element_dtype=self.dtype, name=name)

    @op_function
    def gather(self, indices: Any, name: Name = None) -> Any:
        return raw.TensorListGather(self.flow, indices, self._lengths, element_dtype=self.dtype)

    @op_function
    def concat(self, name: Name = None) -> Any:
        lengths = self._lengths
        lengths.flat[:1] = -1
        none = np.zeros(0, np.int64)
        return raw.TensorListConcatV2(self.flow, lengths, none, element_dtype=self.dtype)[0]

    @op_function
    def unstack(self, value: Any, name: Name = None) -> Self:
        x = convert(value, self.dtype)
        return self._updated(raw.TensorListFromTensor(x, self._lengths), x.shape[1:].dims)

    @op_function
    def scatter(self, indices: Any, value: Any, name: Name = None) -> Self:
        x = convert(value, self.dtype)
        flow = raw.TensorListScatterIntoExistingList(self.flow, x, indices)
        return self._updated(flow, x.shape[1:].dims)

    @op_function
    def split(self, value: Any, lengths: Any, name: Name = None) -> Self:
        x, lengths = convert(value, self.dtype), tl.cast(lengths, dtypes.int64)
        return self._updated(raw.TensorListSplit(x, self._lengths, lengths), None)
