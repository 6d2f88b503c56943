"""What is known of a tensor before it is computed."""

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.lengths import array_of, holds_open, is_open
from tensorlet.core.shapes import Dim, Dims, Shape

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

SMALL = 128
"""Values of up to this many elements are worked out along with the shapes."""


class Spec:
    """A dtype and whatever is known of the shape, the value and, for a handle, what it holds.

    Specs are shared, so treat them as immutable. Shape rules call the `require_*` methods, which
    raise InvalidArgumentError only on what is known to be wrong.
    """

    __slots__ = ("dtype", "handle", "partial", "shape", "value")

    def __init__(
        self,
        dtype: DType,
        shape: Shape = None,
        value: Array | None = None,
        *,
        partial: Dims | None = None,
        handle: tuple["Spec", ...] | None = None,
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.value = value
        self.partial = partial
        """The items of an integer scalar or vector that is only partly known."""
        self.handle = handle
        """The variable behind a resource, or the element of a list."""

    @classmethod
    def of_items(cls, dtype: DType, items: Iterable[Dim], *, scalar: bool = False) -> "Spec":
        """An integer vector (or scalar), with None for each unknown item."""
        known = tuple(items)
        shape = () if scalar else (len(known),)
        if None in known:
            return cls(dtype, shape, partial=known)
        if holds_open(known):
            return cls(dtype, shape, array_of(known, dtype.dtype).reshape(shape))
        return cls(dtype, shape, np.array(known, np.int64).astype(dtype.dtype).reshape(shape))

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def size(self) -> Dim:
        return shapes.size_of(self.shape)

    @property
    def hollow_size(self) -> int:
        """For a tensor without elements, the product of its other lengths; otherwise 0.

        It takes no memory, but kernels make tables and loops as long as those axes.
        """
        return math.prod(filter(None, self.shape or ())) if self.size == 0 else 0

    def dim(self, axis: int) -> Dim:
        if self.shape is None:
            return None
        return self.shape[shapes.checked_axis(axis, len(self.shape))]

    def require_rank(self, rank: int, what: str = "the input") -> Dims:
        """The dimensions, which must number `rank`."""
        if rank > shapes.MAX_RANK:
            raise InvalidArgumentError(f"{what} would have more than {shapes.MAX_RANK} axes")
        if self.shape is None:
            return (None,) * rank
        if len(self.shape) != rank:
            found = shapes.describe(self.shape)
            raise InvalidArgumentError(f"{what} must have rank {rank}, but has shape {found}")
        return self.shape

    def require_min_rank(self, rank: int, what: str = "the input") -> Shape:
        if self.shape is not None and len(self.shape) < rank:
            found = shapes.describe(self.shape)
            raise InvalidArgumentError(
                f"{what} must have rank {rank} or more, but has shape {found}"
            )
        return self.shape

    def item(self, what: str = "the input") -> Any:
        """The one element, as a Python value; None if it is unknown."""
        if self.size not in (1, None):
            found = shapes.describe(self.shape)
            raise InvalidArgumentError(f"{what} must be a scalar, but has shape {found}")
        return None if self.value is None else self.value.item()

    def items(self) -> Dims | None:
        """The elements of a small integer tensor, flat, with None for each unknown one.

        None if their number is unknown, or above SMALL while the value is unknown.
        """
        if self.value is not None:
            return tuple(self.value.ravel().tolist())
        if self.partial is not None:
            return self.partial
        size = self.size
        return None if size is None or is_open(size) or size > SMALL else (None,) * size

    def as_shape(self, what: str = "the shape") -> Shape:
        """The shape that this vector holds."""
        self.require_rank(1, what)
        if (self.size or 0) > shapes.MAX_RANK:
            raise InvalidArgumentError(f"{what} has more than {shapes.MAX_RANK} lengths")
        dims = self.items()
        if dims is not None and any(dim is not None and dim < 0 for dim in dims):
            raise InvalidArgumentError(f"{what} has a negative length: {shapes.describe(dims)}")
        return dims

    def with_shape(self, shape: Shape) -> "Spec":
        """The same tensor, of which `shape` is known too."""
        merged = shapes.merge(self.shape, shape)
        return Spec(self.dtype, merged, self.value, partial=self.partial, handle=self.handle)

    def without_value(self) -> "Spec":
        return Spec(self.dtype, self.shape, handle=self.handle)

    def relax(self, other: "Spec") -> "Spec":
        """What is known of a tensor that is either this or `other`."""
        handle = None
        if self.handle and other.handle and len(self.handle) == len(other.handle):
            handle = tuple(a.relax(b) for a, b in zip(self.handle, other.handle))
        return Spec(self.dtype, shapes.relax(self.shape, other.shape), handle=handle)

    def __repr__(self) -> str:
        return f"{self.dtype.name}{shapes.describe(self.shape)}"
