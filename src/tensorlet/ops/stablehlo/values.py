"""A StableHLO tensor while it is translated: a graph tensor, seen through a view.

StableHLO spells out every broadcast, and drops and restores the axes of every reduction. A view
records those steps and transposes without adding a node. Elementwise ops then work on what lies
behind the views, so the graph comes out as it would have been written with NumPy's broadcasting.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorlet.core import dispatch, dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.shapes import MAX_RANK, Shape
from tensorlet.core.spec import SMALL, Array
from tensorlet.ops.stablehlo.dims import (
    Dim,
    NeedsShapesError,
    Symbolic,
    common,
    dim_from,
    known,
    product,
    tensor_of,
    vector_of,
    wrapped,
)

Axes = tuple[int | None, ...]
INDEX_DTYPES = (dtypes.int32, dtypes.int64)


@dataclass(frozen=True, eq=False)
class Value:
    source: Any
    """A graph tensor, a small array, or the items of a scalar or a vector as a tuple of `Dim`."""
    dtype: DType
    dims: tuple[Dim, ...]
    axes: Axes
    """Which of `dims` each axis of the source is; None for one of length 1. The value is the same
    along the dims that are not named."""
    loose: frozenset[int] = frozenset()
    """The dims for which the source may turn out to have length 1."""

    def __post_init__(self) -> None:
        if len(self.dims) > MAX_RANK or any((known(dim) or 0) < 0 for dim in self.dims):
            raise InvalidArgumentError(f"{list(self.dims)} is not a shape")
        if 1 in self.dims:
            axes = tuple(None if a is None or self.dims[a] == 1 else a for a in self.axes)
            object.__setattr__(self, "axes", axes)

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def shape(self) -> tuple[int | None, ...]:
        return tuple(map(known, self.dims))

    @property
    def held(self) -> list[int]:
        """The dims that the source has, in its order."""
        return [axis for axis in self.axes if axis is not None]

    @property
    def is_whole(self) -> bool:
        return not self.loose and len(self.held) == self.rank - self.dims.count(1)

    @property
    def constant(self) -> Array | None:
        """All of it, if it is small and known."""
        if not isinstance(self.source, np.ndarray) or None in self.shape:
            return None
        is_small = product(self.dims) <= SMALL  # type: ignore[operator]
        return np.broadcast_to(self.arranged(range(self.rank)), self.dims) if is_small else None  # type: ignore[arg-type]

    @property
    def number(self) -> Any:
        """What every element is known to be, or None."""
        is_uniform = isinstance(self.source, np.ndarray) and self.source.size == 1
        return self.source.item() if is_uniform else None

    @property
    def made_by(self) -> str:
        """The type of the node that gives the source, if one does."""
        return "" if isinstance(self.source, tuple | np.ndarray) else self.source.op.type

    @property
    def stored(self) -> Any:
        """The source as something that ops take."""
        if not isinstance(self.source, tuple):
            return self.source
        if self.axes:
            return vector_of(self.source, self.dtype)
        return tensor_of(self.source[0], self.dtype)

    @property
    def tensor(self) -> Any:
        """In its own shape, with the view applied."""
        x = dispatch.convert(self.arranged(range(self.rank), keeps_rank=True), self.dtype)
        return x if self.is_whole else raw.BroadcastTo(x, vector_of(self.dims))

    @property
    def items(self) -> tuple[Dim, ...] | None:
        """Of a scalar or a short vector of indices, if they are at hand."""
        if self.dtype not in INDEX_DTYPES or self.rank > 1:
            return None
        count = known(product(self.dims))
        if count is None or count > MAX_RANK:
            return None
        if isinstance(self.source, tuple | np.ndarray):
            found = self.source if isinstance(self.source, tuple) else self.source.ravel().tolist()
            return tuple(found) * (1 if self.held else count)
        return None if self.held else (dim_from(self.arranged(())),) * count

    def as_dims(self) -> tuple[Dim, ...]:
        """The items of a tensor that holds lengths, starts or paddings."""
        count = known(product(self.dims))
        if count is None:
            raise NeedsShapesError
        if not self.dtype.is_integer or count > 2 * MAX_RANK:
            raise InvalidArgumentError(f"{self} cannot hold lengths or indices")
        if (found := self.items) is not None:
            return found
        if (array := self.constant) is not None:
            return tuple(array.ravel().tolist())
        return tuple(map(dim_from, raw.Unpack(raw.Reshape(self.tensor, [count]), num=count)))

    def arranged(self, frame: Iterable[int | None], *, keeps_rank: bool = False) -> Any:
        """The source with these dims as its axes, and length 1 for those that it does not hold.

        Unless it `keeps_rank`, leading axes of length 1 may be left out.
        """
        x, own, held = self.stored, list(self.axes), self.held
        wanted = [axis if axis in held else None for axis in frame]
        order = [axis for axis in wanted if axis is not None]
        assert len(order) == len(held)
        if order != held:
            spare = (place for place, axis in enumerate(own) if axis is None)
            pattern = wanted if len(wanted) == len(own) else order + [None] * own.count(None)
            places = [next(spare) if axis is None else own.index(axis) for axis in pattern]
            x = x.transpose(places) if isinstance(x, np.ndarray) else raw.Transpose(x, places)
            own = list(pattern)
        while not keeps_rank and len(wanted) > len(own) and wanted[0] is None:
            del wanted[0]
        if own == wanted:
            return x
        if isinstance(x, np.ndarray):
            return x.reshape([1 if axis is None else x.shape[own.index(axis)] for axis in wanted])
        lengths = [1 if axis is None else self.shape[axis] for axis in wanted]
        if None not in lengths and not self.loose:
            return raw.Reshape(x, np.array(lengths, np.int32))
        if None in own:
            x = raw.Squeeze(x, squeeze_dims=[i for i, axis in enumerate(own) if axis is None])
        for place in (i for i, axis in enumerate(wanted) if axis is None):
            x = raw.ExpandDims(x, place)
        return x

    def whole(self) -> "Value":
        """The same, with a source that holds every element."""
        return self if self.is_whole else value_of(self.tensor, self.dims)

    def viewed(self, dims: Sequence[Dim], places: Sequence[int | None]) -> "Value":
        """A value of `dims`, in which each of its own goes to one of `places`, or is dropped."""
        named = [place for place in places if place is not None]
        if len(places) != self.rank or len(set(named) & set(range(len(dims)))) != len(named):
            raise InvalidArgumentError(f"{self} cannot go to axes {list(places)} of {list(dims)}")
        axes = tuple(None if axis is None else places[axis] for axis in self.axes)
        loose = frozenset(place for axis in self.loose if (place := places[axis]) is not None)
        return Value(self.source, self.dtype, tuple(dims), axes, loose)

    def broadcast(self, dims: Sequence[Dim], places: Sequence[int] | None = None) -> "Value":
        """By default its dims become the last ones."""
        places = range(len(dims) - self.rank, len(dims)) if places is None else places
        result, lengths, loose = self.viewed(dims, places), list(dims), set()
        for axis in self.held:
            own, place = self.dims[axis], places[axis]
            if not isinstance(own, Symbolic):
                if known(dims[place]) not in (None, own):
                    raise InvalidArgumentError(f"{self} does not broadcast to {list(dims)}")
                lengths[place] = own
            elif own != dims[place]:
                loose.add(place)
        return replace(result, dims=tuple(lengths), loose=result.loose | loose)

    def transposed(self, order: Sequence[int]) -> "Value":
        return self.viewed([self.dims[axis] for axis in order], self._inverse(order))

    def moved(self, places: Sequence[int]) -> "Value":
        """The inverse of `transposed`: each of its dims goes to one of these places."""
        return self.transposed(self._inverse(places))

    def _inverse(self, order: Sequence[int]) -> list[int]:
        if sorted(order) != list(range(self.rank)):
            raise InvalidArgumentError(f"{list(order)} is not an order of the axes of {self}")
        return [order.index(axis) for axis in range(self.rank)]

    def reshaped(self, dims: Sequence[Dim]) -> "Value":
        own, new = ([i for i, dim in enumerate(x) if dim != 1] for x in (self.dims, dims))
        if [self.dims[axis] for axis in own] == [dims[axis] for axis in new]:
            return self.viewed(dims, list(map(dict(zip(own, new)).get, range(self.rank))))
        if not self.held:
            return self.viewed(dims, [None] * self.rank)
        x = self.whole().arranged(range(self.rank))
        return value_of(raw.Reshape(x, vector_of(dims)), dims)

    def __repr__(self) -> str:
        return f"{self.dtype.name}[{','.join(map(str, self.dims))}]"


def value_of(
    x: Any,
    dims: Sequence[Dim],
    axes: Iterable[int | None] | None = None,
    loose: Collection[int] = (),
) -> Value:
    """A graph tensor or an array, which by default has just these dims."""
    axes = tuple(range(len(dims)) if axes is None else axes)
    if isinstance(x, np.ndarray):
        dtype = dtypes.of_numpy(x.dtype)
        if x.size > 1 and not any(x.strides):
            x, axes = np.array(x.flat[0], x.dtype), ()
        if x.size > SMALL:
            x = dispatch.builder_for(()).insert_constant(x, dtype)  # type: ignore[attr-defined]
    else:
        dtype, array = x.dtype, x.spec.value
        x = array if array is not None and array.size <= SMALL else x
    return Value(x, dtype, tuple(dims), axes, frozenset(loose))


def measured(x: Any, shape: Shape) -> Value:
    """A graph tensor of which this shape is known. Nodes measure the lengths that are not."""
    if shape is None:
        raise NeedsShapesError
    lengths = raw.Unpack(raw.Shape(x), num=len(shape)) if None in shape else ()
    dims = [dim_from(lengths[i], is_length=True) if n is None else n for i, n in enumerate(shape)]
    return value_of(x, dims)


def filled(number: Any, dtype: DType, dims: Sequence[Dim] = ()) -> Value:
    return value_of(np.array(number, dtype.dtype), dims, ())


def of_items(
    items: Sequence[Dim], dtype: DType = dtypes.int32, *, is_scalar: bool = False
) -> Value:
    dims = () if is_scalar else (len(items),)
    if any(isinstance(item, Symbolic) for item in items):
        return Value(tuple(items), dtype, dims, tuple(range(len(dims))))
    numbers = np.array([wrapped(item, dtype) for item in items], dtype.dtype)  # type: ignore[arg-type]
    return value_of(numbers.reshape(dims), dims)


def scalar(dim: Dim, dtype: DType = dtypes.int32) -> Value:
    return of_items([dim], dtype, is_scalar=True)


def iota(dims: Sequence[Dim], axis: int, dtype: DType = dtypes.int32) -> Value:
    return value_of(raw.Range(0, tensor_of(dims[axis], dtype), 1, Tidx=dtype), dims, [axis])


def elementwise(apply: Callable[..., Any], *operands: Value) -> Value:
    """Applies a function of tensors that broadcast. The operands are scalars, or of one shape."""
    shaped = [x for x in operands if x.rank] or operands[:1]
    dims = tuple(map(common, zip(*(x.dims for x in shaped))))
    if any(
        x.rank != len(dims) or any(n not in (None, dim) for n, dim in zip(x.shape, dims))
        for x in shaped
    ):
        raise InvalidArgumentError(f"the shapes of {list(operands)} differ")
    # A length that another operand shows to be 1 is not held.
    operands = tuple(replace(x, dims=dims) if x.rank and x.dims != dims else x for x in operands)
    held = {axis for x in operands for axis in x.held}
    frame = max(operands, key=lambda x: (len(x.held), len(x.axes))).axes
    if not held <= set(frame):
        frame = tuple(axis if axis in held else None for axis in range(min(held), len(dims)))
    result = apply(*(dispatch.convert(x.arranged(frame), x.dtype) for x in operands))
    sure = {axis for x in operands for axis in x.held if axis not in x.loose}
    return value_of(result, dims, frame, held - sure)


def select(condition: Value, x: Value, y: Value) -> Value:
    return elementwise(raw.SelectV2, condition, x, y)
