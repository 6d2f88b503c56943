"""The TensorArray ops of TensorFlow 1, in their three versions.

A `flow` is a scalar that only puts the ops on one array in order; gradients travel along it.
"""

from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.backward_pass import backward_pass_name
from tensorlet.core.context import KernelContext
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import Op, op, private_op
from tensorlet.core.resources import box
from tensorlet.core.shapes import Dim, Shape, TensorShape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.state import values
from tensorlet.ops.state.handles import reference_handle, resolve, string_handle
from tensorlet.ops.state.tensor_array import TensorArray

_CONTAINER = b"_tensor_arrays"


def _versions(name: str) -> tuple[str, ...]:
    return name, f"{name}V2", f"{name}V3"


def _array(handle: Array, dtype: DType | None = None) -> TensorArray:
    return resolve(handle, TensorArray).require_open(dtype)


def _element_shape(handle: Spec) -> Shape:
    return handle.handle[0].shape if handle.handle else None


class _ArrayOp(Op):
    needs_context = True  # The V2 ops are catalogued as pure, and this keeps them in their places.

    def sibling(self, name: str) -> Any:
        """The TensorArray op of this name and of this op's version."""
        version = self.op_type[-2:] if self.op_type[-1].isdigit() else ""
        return getattr(raw, f"TensorArray{name}{version}")

    def gradient_array(self, handle: Any, flow: Any) -> tuple[Any, Any]:
        """The handle and the flow of the array that holds the elements' gradients."""
        found = self.sibling("Grad")(handle, flow, source=backward_pass_name())
        return tuple(found) if self.op_type.endswith("V3") else (found, flow)


class _Maker(Op):
    """An op that gives a handle: a reference, a string, or a resource and a flow."""

    differentiable = False

    @property
    def gives_resource(self) -> bool:
        return self.op_type.endswith(("V3", "WithShape"))

    def infer_handle(self, held: tuple[Spec, ...] | None) -> Any:
        if self.gives_resource:
            return [Spec(dtypes.resource, (), handle=held), ()]
        return Spec(dtypes.string, (2,), handle=held)

    def make_handle(self, array: TensorArray) -> Any:
        if self.gives_resource:
            return [box(array), 0]
        make = string_handle if self.op_type.endswith("V2") else reference_handle
        return make(_CONTAINER, self.node_name.encode(), array)


@op(*_versions("TensorArray"))
class NewTensorArray(_Maker):
    dtype: DType
    element_shape: TensorShape
    dynamic_size: bool
    clear_after_read: bool
    identical_element_shapes: bool = False
    ignored = ("tensor_array_name",)

    def infer(self, size: Spec) -> Any:
        size.require_rank(0, "the size")
        return self.infer_handle((Spec(self.dtype, self.element_shape.dims),))

    def run(self, size: Array) -> Any:
        if size < 0:
            raise InvalidArgumentError(f"the size must be 0 or more, but is {size}")
        array = TensorArray(
            self.dtype,
            int(size),
            self.element_shape.dims,
            is_dynamic=self.dynamic_size,
            clears_after_read=self.clear_after_read,
            has_identical_shapes=self.identical_element_shapes,
        )
        return self.make_handle(array)


@op(*_versions("TensorArrayGrad"), "TensorArrayGradWithShape")
class TensorArrayGrad(_Maker):
    source: bytes

    def infer(self, handle: Spec, flow: Spec, *leading: Spec) -> Any:
        return self.infer_handle(None if leading else handle.handle)

    def run(self, handle: Array, flow: Array, *leading: Array) -> Any:
        dims = tuple(leading[0].tolist()) if leading else ()
        return self.make_handle(_array(handle).gradient(self.source, dims))


@op(*_versions("TensorArraySize"))
class TensorArraySize(_ArrayOp):
    differentiable = False

    def infer(self, handle: Spec, flow: Spec) -> Shape:
        return ()

    def run(self, _: KernelContext, handle: Array, flow: Array) -> int:
        return _array(handle).size


@op(*_versions("TensorArrayClose"))
class TensorArrayClose(_ArrayOp):
    def infer(self, handle: Spec) -> None:
        return None

    def run(self, _: KernelContext, handle: Array) -> None:
        resolve(handle, TensorArray).close()


@op(*_versions("TensorArrayRead"))
class TensorArrayRead(_ArrayOp):
    dtype: DType

    def infer(self, handle: Spec, index: Spec, flow: Spec) -> Shape:
        index.require_rank(0, "the index")
        return _element_shape(handle)

    def run(self, _: KernelContext, handle: Array, index: Array, flow: Array) -> Array:
        return _array(handle, self.dtype).read(int(index))

    def gradient(self, dy: Any, y: Any, handle: Any, index: Any, flow: Any) -> Gradients:
        gradients, flow = self.gradient_array(handle, flow)
        return None, None, self.sibling("Write")(gradients, index, dy, flow)


class _Writer(_ArrayOp):
    T: DType

    def gradients_after(self, dflow: Any, flow: Any, handle: Any) -> tuple[Any, Any]:
        """The gradient array, once this op has run and all writes to that array are done."""
        return self.gradient_array(handle, raw.AddV2(dflow, flow))


@op(*_versions("TensorArrayWrite"))
class TensorArrayWrite(_Writer):
    def infer(self, handle: Spec, index: Spec, value: Spec, flow: Spec) -> Shape:
        index.require_rank(0, "the index")
        return flow.shape

    def run(
        self, _: KernelContext, handle: Array, index: Array, value: Array, flow: Array
    ) -> Array:
        _array(handle, self.T).write(int(index), value)
        return flow

    def gradient(self, dy: Any, y: Any, handle: Any, index: Any, *_: Any) -> Gradients:
        gradients, flow = self.gradients_after(dy, y, handle)
        return None, None, self.sibling("Read")(gradients, index, flow, dtype=self.T), dy


@op(*_versions("TensorArrayScatter"))
class TensorArrayScatter(_Writer):
    def infer(self, handle: Spec, indices: Spec, value: Spec, flow: Spec) -> Shape:
        value.require_min_rank(1, "the value")
        (count,) = indices.require_rank(1, "the indices")
        shapes.merge_dims(count, value.dim(0), "the numbers of indices and of rows")
        return flow.shape

    def run(
        self, _: KernelContext, handle: Array, indices: Array, value: Array, flow: Array
    ) -> Array:
        _array(handle, self.T).write_many(indices.tolist(), values.rows_of(value))
        return flow

    def gradient(self, dy: Any, y: Any, handle: Any, indices: Any, value: Any, _: Any) -> Gradients:
        gradients, flow = self.gradients_after(dy, y, handle)
        row = None if value.spec.shape is None else value.spec.shape[1:]
        rows = self.sibling("Gather")(gradients, indices, flow, dtype=self.T, element_shape=row)
        return None, None, rows, dy


@private_op(
    "_TensorArrayReplay",
    inputs=["handle: resource", "indices: int32", "items: T", "used: int32", "size: int32"],
    attrs=["T: type"],
)
class TensorArrayReplay(_Writer):
    """Makes the writes that a compiled loop has logged. `size` is only what they will lead to."""

    differentiable = False

    def infer(self, *inputs: Spec) -> None:
        return None

    def run(
        self,
        _: KernelContext,
        handle: Array,
        indices: Array,
        items: Array,
        used: Array,
        size: Array,
    ) -> None:
        _array(handle, self.T).write_many(indices[:used].tolist(), values.rows_of(items[:used]))


def _fill(array: TensorArray, items: list[Array]) -> None:
    if array.is_dynamic:
        array.size = max(array.size, len(items))
    shapes.merge_dims(array.size, len(items), "the TensorArray's size and the number of pieces")
    array.marked_size = len(items)
    array.write_many(range(len(items)), items)


@op("TensorArrayUnpack")
class TensorArrayUnpack(_Writer):
    def infer(self, handle: Spec, value: Spec, flow: Spec) -> Shape:
        value.require_min_rank(1, "the value")
        return flow.shape

    def run(self, _: KernelContext, handle: Array, value: Array, flow: Array) -> Array:
        _fill(_array(handle, self.T), values.rows_of(value))
        return flow

    def gradient(self, dy: Any, y: Any, handle: Any, value: Any, flow: Any) -> Gradients:
        return None, raw.TensorArrayPack(*self.gradients_after(dy, y, handle), dtype=self.T), dy


@op(*_versions("TensorArraySplit"))
class TensorArraySplit(_Writer):
    def infer(self, handle: Spec, value: Spec, lengths: Spec, flow: Spec) -> Shape:
        value.require_min_rank(1, "the value")
        lengths.require_rank(1, "the lengths")
        return flow.shape

    def run(
        self, _: KernelContext, handle: Array, value: Array, lengths: Array, flow: Array
    ) -> Array:
        _fill(_array(handle, self.T), values.split_rows(value, lengths))
        return flow

    def gradient(self, dy: Any, y: Any, handle: Any, *_: Any) -> Gradients:
        joined = self.sibling("Concat")(*self.gradients_after(dy, y, handle), dtype=self.T)
        return None, joined.value, None, dy


def _no_elements(row: Shape, dtype: DType) -> Array:
    if not shapes.is_static(row):
        raise UnimplementedError(
            f"there are no elements, and their shape is only known as {shapes.describe(row)}"
        )
    return values.zeros((0, *row), dtype)


class _Stacker(_ArrayOp):
    dtype: DType
    element_shape: TensorShape

    def stacked_shape(self, handle: Spec, count: Dim) -> Shape:
        row = shapes.merge(_element_shape(handle), self.element_shape.dims, "the elements' shapes")
        return None if row is None else (count, *row)

    def stacked(self, array: TensorArray, indices: Any) -> Array:
        array.refine_shape(self.element_shape.dims)
        items = [array.read(index) for index in indices]
        shape = array.element_shape
        for found in {item.shape for item in items}:
            shape = shapes.merge(shape, found, "the elements' shapes")
        if not items:
            return _no_elements(shape, self.dtype)
        return values.stack(items, items[0].shape, self.dtype)


@op(*_versions("TensorArrayGather"))
class TensorArrayGather(_Stacker):
    def infer(self, handle: Spec, indices: Spec, flow: Spec) -> Shape:
        return self.stacked_shape(handle, indices.require_rank(1, "the indices")[0])

    def run(self, _: KernelContext, handle: Array, indices: Array, flow: Array) -> Array:
        return self.stacked(_array(handle, self.dtype), indices.tolist())

    def gradient(self, dy: Any, y: Any, handle: Any, indices: Any, flow: Any) -> Gradients:
        gradients, flow = self.gradient_array(handle, flow)
        return None, None, self.sibling("Scatter")(gradients, indices, dy, flow)


@op("TensorArrayPack")
class TensorArrayPack(_Stacker):
    def infer(self, handle: Spec, flow: Spec) -> Shape:
        return self.stacked_shape(handle, None)

    def run(self, _: KernelContext, handle: Array, flow: Array) -> Array:
        array = _array(handle, self.dtype)
        return self.stacked(array, range(array.packed_size))

    def gradient(self, dy: Any, y: Any, handle: Any, flow: Any) -> Gradients:
        gradients, flow = self.gradient_array(handle, flow)
        return None, raw.TensorArrayUnpack(gradients, dy, flow)


@op(*_versions("TensorArrayConcat"))
class TensorArrayConcat(_ArrayOp):
    dtype: DType
    element_shape_except0: TensorShape

    def infer(self, handle: Spec, flow: Spec) -> list[Shape]:
        row = self.element_shape_except0.dims
        return [None if row is None else (None, *row), (None,)]

    def run(self, _: KernelContext, handle: Array, flow: Array) -> list[Any]:
        array, row = _array(handle, self.dtype), self.element_shape_except0.dims
        items = [array.read(index) for index in range(array.packed_size)]
        for shape in {item.shape for item in items}:
            if not shape:
                raise InvalidArgumentError("scalars cannot be concatenated; gather them instead")
            row = shapes.merge(row, shape[1:], "the shapes of the elements' rows")
        joined = np.concatenate(items) if items else _no_elements(row, self.dtype)
        return [joined, [len(item) for item in items]]

    def gradient(self, dy: list[Any], y: list[Any], handle: Any, flow: Any) -> Gradients:
        gradients, flow = self.gradient_array(handle, flow)
        return None, self.sibling("Split")(gradients, dy[0], y[1], flow)
