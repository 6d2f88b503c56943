"""Ops that read or replace a box of elements."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Dims, Shape, resolve_slice
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.support import (
    is_known,
    known,
    shape_vector,
    vector_items,
    with_known_items,
    zeros,
)
from tensorlet.ops.gradient_support import Gradients, reshape_like

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")

_SOME_ITEM: Any = object()
"""In an index: one item, but it is not known which."""
_SOME_RANGE: Any = object()
"""In an index: a range whose bounds are not known."""


def _box(begin: Sequence[Any], size: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(slice(b, None if s == -1 else b + s) for b, s in zip(begin, size))


def _box_length(axis: int, dim: Dim, start: Dim, size: Dim) -> Dim:
    least_start, least_size = start or 0, 0 if size in (None, -1) else size or 0
    if min(least_start, least_size) < 0 or (dim is not None and least_start + least_size > dim):
        raise InvalidArgumentError(
            f"begin {start} and size {size} do not fit axis {axis}, of length {dim}"
        )
    if size != -1:
        return size
    return None if dim is None or start is None else dim - start


@op("Slice", traits=Trait.SELECTING)
class Slice(Op):
    def infer(self, x: Spec, begin: Spec, size: Spec) -> Shape | Spec:
        starts = vector_items(begin, x.rank, "begin")
        sizes = vector_items(size, None if starts is None else len(starts), "size")
        if sizes is None:
            return None
        starts = starts or (None,) * len(sizes)
        dims = x.require_rank(len(sizes))
        shape = tuple(_box_length(i, *axis) for i, axis in enumerate(zip(dims, starts, sizes)))
        if None in starts:
            return shape
        return with_known_items(shape, [x], lambda items: items[_box(starts, sizes)])

    def run(self, x: Array, begin: Array, size: Array) -> Array:
        return x[(*_box(begin.tolist(), size.tolist()), ...)]

    def gradient(self, dy: Any, y: Any, x: Any, begin: Any, size: Any) -> Gradients:
        before = known(begin)
        outer, inner = shape_vector(x, begin.dtype), shape_vector(y, begin.dtype)
        if all(map(is_known, (before, outer, inner))):
            paddings = np.stack([before, outer - inner - before], axis=1)
        else:
            paddings = raw.Pack([begin, raw.Sub(raw.Sub(outer, inner), begin)], axis=1)
        return raw.Pad(dy, paddings), None, None


class StridedOp(Op):
    """The base of the ops that name elements as `StridedSlice` does."""

    begin_mask: int
    end_mask: int
    ellipsis_mask: int
    new_axis_mask: int
    shrink_axis_mask: int

    def __post_init__(self) -> None:
        if self.ellipsis_mask & (self.ellipsis_mask - 1):
            raise InvalidArgumentError("a slice may have only one ellipsis")

    @property
    def masks(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in MASKS}

    def index(self, x_shape: Dims, begin: Any, end: Any, strides: Any) -> tuple[Any, ...]:
        """The NumPy index: a slice or an int from 0 up for every axis, and None for a new one."""
        begin, end, strides = (
            bound.tolist() if isinstance(bound, np.ndarray) else bound
            for bound in (begin, end, strides)
        )
        entries: list[Any] = []
        for axis, place in self.layout(x_shape, len(strides)):
            if axis is None or place is None:
                entries.append(None if axis is None else slice(None))
            else:
                bounds = begin[place], end[place], strides[place]
                entries.append(self._entry(place, axis, x_shape[axis], *bounds))
        return tuple(entries)

    def layout(self, x_shape: Dims, count: int) -> list[tuple[int | None, int | None]]:
        """For each entry of the index: its axis unless that is new, and the place of its bounds."""
        takes_no_axis = self.ellipsis_mask | self.new_axis_mask
        named = sum(not takes_no_axis >> i & 1 for i in range(count))
        if named > len(x_shape):
            raise InvalidArgumentError(
                f"the slice names {named} axes, but the input has shape {shapes.describe(x_shape)}"
            )
        entries: list[tuple[int | None, int | None]] = []
        axes = iter(range(len(x_shape)))
        for place in range(count):
            if self.ellipsis_mask >> place & 1:
                entries += [(axis, None) for axis in islice(axes, len(x_shape) - named)]
            else:
                entries.append((None if self.new_axis_mask >> place & 1 else next(axes), place))
        return entries + [(axis, None) for axis in axes]

    def _entry(self, i: int, axis: int, dim: Dim, start: Dim, stop: Dim, step: Dim) -> Any:
        if step == 0:
            raise InvalidArgumentError(f"strides[{i}] must not be 0")
        if self.shrink_axis_mask >> i & 1:
            if step is not None and step < 0:
                raise InvalidArgumentError(f"strides[{i}] is {step}, but picks a single item")
            if start is None or dim is None:
                return _SOME_ITEM
            if not -dim <= start < dim:
                raise InvalidArgumentError(
                    f"slice index {start} is out of bounds for axis {axis}, of length {dim}"
                )
            return start + dim if start < 0 else start
        from_first, to_last = self.begin_mask >> i & 1, self.end_mask >> i & 1
        if step is None or (start is None and not from_first) or (stop is None and not to_last):
            return _SOME_RANGE
        return slice(None if from_first else start, None if to_last else stop, step)

    def partial_index(self, shape: Shape, begin: Spec, end: Spec, strides: Spec) -> Any:
        """Like `index`, as far as it is known; None if not even its length is."""
        count = None
        for bound, what in ((begin, "begin"), (end, "end"), (strides, "strides")):
            (length,) = bound.require_rank(1, what)
            count = shapes.merge_dims(count, length, "the lengths of begin, end and strides")
        if shape is None or count is None:
            return None
        bounds = (bound.items() or shapes.unknown(count) for bound in (begin, end, strides))
        return self.index(shape, *bounds)

    def sliced_shape(self, shape: Shape, begin: Spec, end: Spec, strides: Spec) -> Shape:
        return _indexed_shape(shape, self.partial_index(shape, begin, end, strides))

    def replace(self, y: Array, begin: Array, end: Array, strides: Array, value: Array) -> Array:
        """Has the slice of `y` hold `value`, broadcast, and returns `y`."""
        target = y[(*self.index(y.shape, begin, end, strides), ...)]
        if target.size:
            try:
                target[...] = value
            except ValueError:
                raise InvalidArgumentError(
                    f"a value of shape {shapes.describe(value.shape)} does not broadcast "
                    f"to the slice's shape, {shapes.describe(target.shape)}"
                ) from None
        return y


def _indexed_shape(shape: Shape, index: tuple[Any, ...] | None) -> Shape:
    if shape is None or index is None:
        return None
    dims: list[Dim] = []
    remaining = iter(shape)
    for entry in index:
        dim = 1 if entry is None else next(remaining)
        if entry is None:
            dims.append(1)
        elif isinstance(entry, slice) and dim is not None:
            dims.append(resolve_slice(entry, dim)[1])
        elif isinstance(entry, slice) or entry is _SOME_RANGE:
            dims.append(None)
    return tuple(dims)


@op("StridedSlice", traits=Trait.SELECTING)
class StridedSlice(StridedOp):
    _latest: tuple[Any, Any] = None, None
    """The arguments of the last call and their index, which takes longer to find than to use."""

    def infer(self, x: Spec, begin: Spec, end: Spec, strides: Spec) -> Shape | Spec:
        index = self.partial_index(x.shape, begin, end, strides)
        shape = _indexed_shape(x.shape, index)
        if index is None or _SOME_ITEM in index:
            return shape
        return with_known_items(shape, [x], lambda items: items[index])

    def run(self, x: Array, begin: Array, end: Array, strides: Array) -> Array:
        key = x.shape, begin.tolist(), end.tolist(), strides.tolist()
        latest_key, index = self._latest
        if key != latest_key:
            index = (*self.index(*key), ...)
            self._latest = key, index
        return x[index]

    def gradient(self, dy: Any, y: Any, x: Any, begin: Any, end: Any, strides: Any) -> Gradients:
        shape = shape_vector(x, begin.dtype)
        return raw.StridedSliceGrad(shape, begin, end, strides, dy, **self.masks), None, None, None


@op("StridedSliceGrad")
class StridedSliceGrad(StridedOp):
    def infer(self, shape: Spec, begin: Spec, end: Spec, strides: Spec, dy: Spec) -> Shape:
        dims = shape.as_shape()
        sliced = self.sliced_shape(dims, begin, end, strides)
        shapes.merge(sliced, dy.shape, "the shapes of the slice and of dy")
        return dims

    def run(self, shape: Array, begin: Array, end: Array, strides: Array, dy: Array) -> Array:
        dx = zeros(shape.tolist(), dy.dtype)
        dx[(*self.index(dx.shape, begin, end, strides), ...)] = dy
        return dx

    def gradient(
        self, ddx: Any, dx: Any, shape: Any, begin: Any, end: Any, strides: Any, dy: Any
    ) -> Gradients:
        return None, None, None, None, raw.StridedSlice(ddx, begin, end, strides, **self.masks)

    def decompose(self, shape: Any, begin: Any, end: Any, strides: Any, dy: Any) -> Any:
        dims = shape.spec.as_shape()
        index = self.partial_index(dims, begin.spec, end.spec, strides.spec)
        if not dims or not dy.spec.size or _SOME_ITEM in index or _SOME_RANGE in index:
            return None
        ranges = [x if isinstance(x, slice) else slice(x, x + 1) for x in index if x is not None]
        if any(x.step not in (None, 1) for x in ranges):
            return None
        boxes = [resolve_slice(x, dim)[:2] for x, dim in zip(ranges, dims)]
        paddings = [[first, dim - first - length] for (first, length), dim in zip(boxes, dims)]
        return raw.Pad(raw.Reshape(dy, [length for _, length in boxes]), paddings)


@op("TensorStridedSliceUpdate")
class TensorStridedSliceUpdate(StridedOp):
    def infer(self, x: Spec, begin: Spec, end: Spec, strides: Spec, value: Spec) -> Shape:
        self.sliced_shape(x.shape, begin, end, strides)
        return x.shape

    def run(self, x: Array, begin: Array, end: Array, strides: Array, value: Array) -> Array:
        return self.replace(x.copy(), begin, end, strides, value)

    def gradient(
        self, dy: Any, y: Any, x: Any, begin: Any, end: Any, strides: Any, value: Any
    ) -> Gradients:
        def of_input() -> Any:
            blank = raw.ZerosLike(value)
            return raw.TensorStridedSliceUpdate(dy, begin, end, strides, blank, **self.masks)

        def of_value() -> Any:
            spread = raw.StridedSlice(dy, begin, end, strides, **self.masks)
            axes = raw.BroadcastGradientArgs(shape_vector(value), shape_vector(spread)).r0
            # The value may have more leading axes of length 1 than the slice has.
            wide = raw.BroadcastTo(spread, raw.BroadcastArgs(*map(shape_vector, (value, spread))))
            return reshape_like(raw.Sum(wide, axes), value)

        return of_input, None, None, None, of_value
