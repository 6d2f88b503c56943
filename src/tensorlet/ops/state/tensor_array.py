"""The resource behind the TensorArray ops of TensorFlow 1."""

from collections.abc import Iterable
from dataclasses import field

from tensorlet.core import shapes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array
from tensorlet.ops.state import values


@dataclass(eq=False)
class TensorArray:
    """A row of tensors, each written once. It lives for one run, and so on one thread."""

    dtype: DType
    size: int
    element_shape: Shape
    is_dynamic: bool = False
    clears_after_read: bool = True
    has_identical_shapes: bool = False
    is_gradient: bool = False
    """The writes to one element of a gradient add up."""
    marked_size: int = 0
    """How many elements were last unpacked or split into it."""

    _items: dict[int, Array] = field(default_factory=dict)
    _shapes: dict[int, tuple[int, ...]] = field(default_factory=dict)
    _were_read: set[int] = field(default_factory=set)
    _gradients: dict[bytes, "TensorArray"] = field(default_factory=dict)
    _was_summed: bool = False
    _is_closed: bool = False

    def require_open(self, dtype: DType | None = None) -> "TensorArray":
        if self._is_closed:
            raise InvalidArgumentError("the TensorArray has been closed")
        if dtype not in (None, self.dtype):
            raise InvalidArgumentError(f"the TensorArray holds {self.dtype}, not {dtype}")
        return self

    def close(self) -> None:
        self._items.clear()
        self._is_closed = True

    @property
    def packed_size(self) -> int:
        return self.marked_size if self.is_gradient else self.size

    def refine_shape(self, shape: Shape) -> None:
        self.element_shape = shapes.merge(self.element_shape, shape, "the elements' shapes")

    def _check_index(self, index: int) -> None:
        if not 0 <= index < self.size:
            raise InvalidArgumentError(f"index {index} is outside a TensorArray of {self.size}")

    def write(self, index: int, value: Array) -> None:
        if self.is_dynamic:
            self.size = max(self.size, index + 1)
        self._check_index(index)
        merged = shapes.merge(self.element_shape, value.shape, "the elements' and value's shapes")
        if self.has_identical_shapes:
            self.element_shape = merged
        if index in self._were_read:
            raise InvalidArgumentError(f"element {index} cannot be written once it has been read")
        if index in self._shapes:
            if not self.is_gradient:
                raise InvalidArgumentError(f"element {index} has been written already")
            shapes.merge(self._shapes[index], value.shape, "the shapes of the gradients to add")
            if index in self._items:
                value, self._was_summed = values.add(self._items[index], value), True
        self._items[index], self._shapes[index] = value, value.shape

    def write_many(self, indices: Iterable[int], items: Iterable[Array]) -> None:
        for index, item in zip(indices, items, strict=True):
            self.write(index, item)

    def read(self, index: int) -> Array:
        self._check_index(index)
        if self.clears_after_read and index in self._were_read:
            raise InvalidArgumentError(
                f"element {index} was cleared by an earlier read; set clear_after_read to False"
            )
        item = self._items.pop(index, None) if self.clears_after_read else self._items.get(index)
        if item is None:
            shape = self._shapes.get(index, self.element_shape)
            if not shapes.is_static(shape):
                raise InvalidArgumentError(
                    f"element {index} was never written, and its shape is only known as "
                    f"{shapes.describe(shape)}"
                )
            item = values.zeros(shape, self.dtype)
        self._were_read.add(index)
        return item

    def gradient(self, source: bytes, leading: tuple[int, ...] = ()) -> "TensorArray":
        """The array in which one differentiation, `source`, sums the elements' gradients."""
        self.is_dynamic = False
        if self._was_summed:
            raise InvalidArgumentError("a TensorArray that has summed its writes has no gradient")
        if source not in self._gradients:
            shape = None if self.element_shape is None else leading + self.element_shape
            self._gradients[source] = TensorArray(
                self.dtype,
                self.size,
                shape,
                is_gradient=True,
                marked_size=self.marked_size,
                _shapes={index: leading + dims for index, dims in self._shapes.items()},
            )
        return self._gradients[source]
