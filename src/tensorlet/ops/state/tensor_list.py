"""The value that the TensorList ops pass around, and what a graph knows of one."""

from collections.abc import Iterable, Sequence

from tensorlet.core import dtypes, shapes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.resources import unbox
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.state import values
from tensorlet.ops.state.persistent import PersistentVector

UNBOUNDED = -1


@dataclass(frozen=True, slots=True, eq=False)
class TensorList:
    """An immutable list of tensors. An unset item is None, and reads as zeros."""

    dtype: DType
    element_shape: Shape
    items: PersistentVector
    capacity: int = UNBOUNDED

    def with_items(self, items: PersistentVector) -> "TensorList":
        return TensorList(self.dtype, self.element_shape, items, self.capacity)

    def zeros_like(self) -> "TensorList":
        items = (None if x is None else values.zeros_like(x) for x in self.items.to_list())
        return self.with_items(PersistentVector.of(items))

    def __add__(self, other: object) -> "TensorList":
        if not isinstance(other, TensorList) or other.dtype is not self.dtype:
            return NotImplemented
        shape = shapes.merge(self.element_shape, other.element_shape, "the lists' element shapes")
        shapes.merge_dims(len(self.items), len(other.items), "the lengths of the lists to add")
        return TensorList(self.dtype, shape, self.items.merged(other.items, values.add))

    def check_index(self, index: int) -> int:
        if not 0 <= index < len(self.items):
            raise InvalidArgumentError(
                f"index {index} is outside a list of {len(self.items)} elements"
            )
        return index

    def set(self, index: int, item: Array) -> "TensorList":
        """A copy with this item, grown if need be."""
        if index < 0:
            self.check_index(index)
        if not shapes.are_compatible(self.element_shape, item.shape):
            raise InvalidArgumentError(
                f"an item of shape {shapes.describe(item.shape)} does not fit a list of "
                f"{shapes.describe(self.element_shape)} elements"
            )
        return self.with_items(self.items.set(index, item))

    def push(self, item: Array) -> "TensorList":
        if self.capacity != UNBOUNDED and len(self.items) >= self.capacity:
            raise InvalidArgumentError(f"the list is full: it takes {self.capacity} elements")
        return self.set(len(self.items), item)

    def common_shape(self, hint: Shape, items: Iterable[Array | None]) -> tuple[int, ...]:
        """The one shape of these items, set or not."""
        shape = shapes.merge(self.element_shape, hint, "the list's and the given element shape")
        for found in {item.shape for item in items if item is not None}:
            shape = shapes.merge(shape, found, "the shapes of the list's elements")
        if not shapes.is_static(shape):
            raise InvalidArgumentError(
                f"no element is set, and their shape is only known as {shapes.describe(shape)}"
            )
        return shape

    def stacked(self, items: Sequence[Array | None], hint: Shape) -> Array:
        return values.stack(items, self.common_shape(hint, items), self.dtype)


def unbox_list(handle: Array, dtype: DType | None = None) -> TensorList:
    if handle.size != 1:
        raise InvalidArgumentError(f"expected one list, not {shapes.describe(handle.shape)}")
    found = unbox(handle, TensorList)
    if dtype is not None and found.dtype is not dtype:
        raise InvalidArgumentError(f"the list holds {found.dtype.name}, not {dtype.name}")
    return found


def read_element_shape(given: Array) -> Shape:
    """The shape that a vector spells, with -1 for an unknown length; the scalar -1 is any shape."""
    dims = given.tolist()
    if dims == -1:
        return None
    if given.ndim != 1 or min(dims, default=0) < -1:
        raise InvalidArgumentError(f"{given} is not an element shape")
    return tuple(None if dim == -1 else dim for dim in dims)


def infer_element_shape(given: Spec) -> Shape:
    if given.value is not None:
        return read_element_shape(given.value)
    dims = given.items() if given.rank == 1 else None
    return None if dims is None else tuple(None if dim is None or dim < 0 else dim for dim in dims)


def list_spec(dtype: DType, element_shape: Shape) -> Spec:
    return Spec(dtypes.variant, (), handle=(Spec(dtype, element_shape),))


def element_shape_of(handle: Spec, given: Spec | None = None) -> Shape:
    """What is known of the shape of a list's elements."""
    held = handle.handle[0].shape if handle.handle else None
    hint = None if given is None else infer_element_shape(given)
    return shapes.merge(held, hint, "the list's and the given element shape")


def same_list(handle: Spec) -> Spec:
    return Spec(dtypes.variant, (), handle=handle.handle)
