"""Shapes that may be partly known.

Rules work on plain tuples (`Shape`); `TensorShape` is the face that users see.
"""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeGuard, overload

from tensorlet.core.errors import InvalidArgumentError, InvalidValueError
from tensorlet.core.lengths import is_open, larger

Dim: TypeAlias = int | None
"""A length; None if unknown."""
Dims: TypeAlias = tuple[Dim, ...]
Shape: TypeAlias = Dims | None
"""Lengths by axis; None if even the rank is unknown."""

MAX_RANK = 64
"""NumPy's limit, and so ours."""


def is_static(shape: Shape) -> TypeGuard[tuple[int, ...]]:
    return shape is not None and None not in shape


def size_of(shape: Shape) -> Dim:
    """The number of elements."""
    if is_static(shape):
        return math.prod(shape)
    return 0 if shape is not None and 0 in shape else None


def describe(shape: Shape) -> str:
    """The compact form for messages: `[?,224,224,3]`."""
    if shape is None:
        return "[*]"
    return "[" + ",".join("?" if dim is None else str(dim) for dim in shape) + "]"


def unknown(rank: int | None) -> Shape:
    """A shape of which at most the rank is known."""
    if rank is not None and rank > MAX_RANK:
        raise InvalidArgumentError(f"rank {rank} is above the limit of {MAX_RANK}")
    return None if rank is None else (None,) * rank


def are_compatible(a: Shape, b: Shape) -> bool:
    if a is None or b is None or a == b:
        return True
    return len(a) == len(b) and all(x is None or y is None or x == y for x, y in zip(a, b))


def merge_dims(a: Dim, b: Dim, what: str = "the dimensions") -> Dim:
    """What is known of a length that two sources describe."""
    if a is not None and b is not None and a != b:
        raise InvalidArgumentError(f"{what} must be equal, but are {a} and {b}")
    return b if a is None else a


def merge(a: Shape, b: Shape, what: str = "the shapes") -> Shape:
    """What is known of a shape that two sources describe."""
    if a is None or b is None:
        return b if a is None else a
    if not are_compatible(a, b):
        raise InvalidArgumentError(f"{what} must be equal, but are {describe(a)} and {describe(b)}")
    return tuple(y if x is None else x for x, y in zip(a, b))


def relax(a: Shape, b: Shape) -> Shape:
    """What is known of a shape that is either of two."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b))


def broadcast(a: Shape, b: Shape) -> Shape:
    if a is None or b is None:
        return None
    if a is b:
        return a
    dims = []
    for x, y in zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b):
        if x is y or x == 1 or (x is None and y != 1):
            dims.append(y)
        elif y is None or y in (1, x):
            dims.append(x)
        else:
            raise InvalidArgumentError(f"shapes {describe(a)} and {describe(b)} do not broadcast")
    return tuple(dims)


def checked_axis(axis: Any, rank: int, what: str = "axis") -> int:
    """`axis` counted from the front; a negative one counts from the back."""
    index = int(axis)
    if not -rank <= index < rank:
        raise InvalidArgumentError(f"{what} {index} is outside [{-rank}, {rank})")
    return index % rank


def resolve_slice(part: slice, length: int) -> tuple[int, int, int]:
    """The start, the count and the step of what it takes. Unlike `range`, it keeps lengths open."""
    step = 1 if part.step is None else part.step
    first, last = (0, length) if step > 0 else (length - 1, -1)

    def place(bound: int | None, default: int) -> int:
        if bound is None:
            return default
        bound = larger(bound + length * (bound < 0), -(step < 0))
        # A branch, so that the length of x[:n] is still n.
        return min(bound, length - (step < 0))

    start = place(part.start, first)
    return start, larger(-((start - place(part.stop, last)) // step), 0), step


def as_shape(value: Any) -> Shape:
    """Reads None, a TensorShape, one length, or lengths with None or -1 for the unknown."""
    if isinstance(value, TensorShape):
        return value.dims
    if value is None or getattr(value, "rank", 0) is None:
        return None
    try:
        items = value if isinstance(value, Iterable) else [value]
        dims = tuple(x if x is None or is_open(x) else operator.index(x) for x in items)
    except TypeError:
        raise InvalidValueError(f"{value!r} is not a shape: it needs integers or None") from None
    if any(dim is not None and dim < -1 for dim in dims):
        raise InvalidValueError(f"{list(dims)} is not a shape: a length is negative")
    return tuple(None if dim == -1 else dim for dim in dims)


class TensorShape(Sequence[Dim]):
    """An immutable sequence of lengths, with None for an unknown one.

    `TensorShape(None)` has an unknown rank, and so no length and no items.
    """

    __slots__ = ("_dims",)

    def __init__(self, dims: Any) -> None:
        self._dims = as_shape(dims)

    @classmethod
    def _of_lengths(cls, lengths: tuple[int, ...]) -> "TensorShape":
        """Of an array's shape, which needs no check."""
        shape = object.__new__(cls)
        shape._dims = lengths
        return shape

    @property
    def dims(self) -> Shape:
        return self._dims

    @property
    def rank(self) -> int | None:
        return None if self._dims is None else len(self._dims)

    ndims = rank

    def as_list(self) -> list[Dim]:
        return list(self._known())

    def num_elements(self) -> int | None:
        return math.prod(self._dims) if is_static(self._dims) else None

    def is_fully_defined(self) -> bool:
        return is_static(self._dims)

    def is_compatible_with(self, other: Any) -> bool:
        return are_compatible(self._dims, as_shape(other))

    def merge_with(self, other: Any) -> "TensorShape":
        return TensorShape(merge(self._dims, as_shape(other)))

    def concatenate(self, other: Any) -> "TensorShape":
        return self + other

    def with_rank(self, rank: int) -> "TensorShape":
        return self.merge_with([None] * rank)

    def with_rank_at_least(self, rank: int) -> "TensorShape":
        return self if self.rank is None or self.rank >= rank else self.with_rank(rank)

    def with_rank_at_most(self, rank: int) -> "TensorShape":
        return self if self.rank is None or self.rank <= rank else self.with_rank(rank)

    def assert_has_rank(self, rank: int) -> None:
        self.with_rank(rank)

    def assert_is_compatible_with(self, other: Any) -> None:
        self.merge_with(other)

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise InvalidValueError(f"the shape {self} has unknown lengths")

    def _known(self) -> Dims:
        if self._dims is None:
            raise InvalidValueError("the rank of this shape is unknown")
        return self._dims

    def __len__(self) -> int:
        return len(self._known())

    def __iter__(self) -> Iterator[Dim]:
        return iter(self._known())

    def __bool__(self) -> bool:
        return self._dims is not None

    @overload
    def __getitem__(self, index: int) -> Dim: ...
    @overload
    def __getitem__(self, index: slice) -> "TensorShape": ...
    def __getitem__(self, index: int | slice) -> "Dim | TensorShape":
        if isinstance(index, slice):
            return self if self._dims is None else TensorShape(self._dims[index])
        return None if self._dims is None else self._dims[index]

    def __add__(self, other: Any) -> "TensorShape":
        tail = as_shape(other)
        return TensorShape(None if self._dims is None or tail is None else self._dims + tail)

    def __radd__(self, other: Any) -> "TensorShape":
        return TensorShape(other) + self

    def __eq__(self, other: object) -> bool:
        if isinstance(other, TensorShape):
            return self._dims == other._dims
        if isinstance(other, list | tuple):
            return self._dims == tuple(other)
        return self._dims is None if other is None else NotImplemented

    def __hash__(self) -> int:
        return hash(self._dims)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self._dims,)

    def __str__(self) -> str:
        return "<unknown>" if self._dims is None else str(list(self._dims))

    def __repr__(self) -> str:
        return f"TensorShape({None if self._dims is None else list(self._dims)})"
