"""Ops of .tflite models that move through an array in windows or strides."""

import math
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_working_memory
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.lite.products import WINDOW_ATTRS, Pooling
from tensorlet.ops.lite.rescale import rounding_shift
from tensorlet.ops.nn.sliding import each_tap, lowest, output_shape
from tensorlet.ops.rounding import truncating_divide

_POOLING_ATTRS = ("ksize: list(int)", *WINDOW_ATTRS)
_FRACTION_BITS = 10
_BYTES_PER_POSITION = 64
"""Of the indices and weights along an axis, and of what they are made of."""


def _positive_items(vector: Spec, count: int, what: str) -> Dims:
    shapes.merge_dims(vector.size, count, f"the number of {what} and of axes")
    items = vector.items() or (None,) * count
    if any(item is not None and item < 1 for item in items):
        raise InvalidArgumentError(f"the {what} must be positive, but are {list(items)}")
    return items


@private_op(
    "_LiteResizeBilinear",
    inputs=["images: T", "size: int32"],
    outputs=["resized: T"],
    attrs=["T: type", "align_corners: bool", "half_pixel_centers: bool"],
)
class ResizeBilinear(Op):
    """Of integers: uint8 is weighted in float32, and the signed types in fixed point."""

    align_corners: bool
    half_pixel_centers: bool

    def infer(self, images: Spec, size: Spec) -> Shape:
        batch, height, width, channels = images.require_rank(4)
        if 0 in (height, width):
            raise InvalidArgumentError("the images have no pixels")
        return (batch, *_positive_items(size, 2, "sizes"), channels)

    def run(self, images: Array, size: Array) -> Array:
        in_float = images.dtype == np.uint8
        neighbours = self._float_neighbours if in_float else self._fixed_neighbours
        rows, columns = map(neighbours, images.shape[1:3], size.ravel().tolist())
        total: Any = 0
        for column, column_weight in columns:
            for row, row_weight in rows:
                corner = images[:, row[:, None], column]
                total = total + corner * row_weight[:, None, None] * column_weight[:, None]
        return total + np.float32(0.5) if in_float else rounding_shift(total, 2 * _FRACTION_BITS)

    def decompose(self, images: Any, size: Any) -> Any:
        dtype, in_float = images.dtype, images.dtype is dtypes.uint8
        if size.spec.value is None or dtype not in (dtypes.int8, dtypes.uint8):
            return None
        neighbours = self._float_neighbours if in_float else self._fixed_neighbours
        rows, columns = map(neighbours, images.spec.shape[1:3], size.spec.value.ravel().tolist())
        # A sum that wraps on the way still ends right, since the weights add up to one.
        wide = dtypes.float32 if in_float else dtypes.int32
        total = None
        for column, column_weight in columns:
            picked = raw.GatherV2(images, column, 2)
            for row, row_weight in rows:
                corner = raw.Cast(raw.GatherV2(picked, row, 1), DstT=wide)
                corner *= row_weight.astype(wide.dtype)[:, None, None]
                corner *= column_weight.astype(wide.dtype)[:, None]
                total = corner if total is None else total + corner
        if in_float:
            return raw.Cast(raw.AddV2(total, 0.5), DstT=dtype)
        return raw._LiteRequantize(
            total,
            input_zero_point=0,
            multiplier=1 << 31,
            shift=-2 * _FRACTION_BITS,
            out_type=dtype,
            output_zero_point=0,
            output_min=int(dtype.min),
            output_max=int(dtype.max),
        )

    def _ratio(self, old: int, new: int) -> tuple[int, int]:
        require_working_memory(_BYTES_PER_POSITION * new)
        return (old - 1, new - 1) if self.align_corners and new > 1 else (old, new)

    def _float_neighbours(self, old: int, new: int) -> list[tuple[Array, Array]]:
        """The index and weight of the pixel before each new one, and of the pixel after."""
        step = np.divide(*self._ratio(old, new), dtype=np.float32)
        offset = 0.5 if self.half_pixel_centers else 0
        position = (np.arange(new, dtype=np.float32) + offset) * step - offset
        before = np.clip(np.floor(position), 0, old - 1)
        after = np.clip(np.ceil(position), 0, old - 1)
        weight = position - before
        return [(before.astype(np.intp), 1 - weight), (after.astype(np.intp), weight)]

    def _fixed_neighbours(self, old: int, new: int) -> list[tuple[Array, Array]]:
        one = 1 << _FRACTION_BITS
        source, target = self._ratio(old, new)
        step = (one * source + target // 2) // target
        position = np.arange(new) * step + (step // 2 - one // 2 if self.half_pixel_centers else 0)
        before = np.clip(truncating_divide(position, one), 0, old - 1)
        after = np.clip(truncating_divide(position + one - 1, one), 0, old - 1)
        weight = position - one * before
        return [(before, one - weight), (after, weight)]


@private_op(
    "_LiteMaxPoolWithArgmax",
    inputs=["input: float32"],
    outputs=["output: float32", "places: float32"],
    attrs=_POOLING_ATTRS,
    traits=Trait.HEAVY,
)
class MaxPoolWithArgmax(Pooling):
    """MediaPipe's form: a place is counted within its window, and has 0.1 added."""

    def infer(self, x: Spec) -> list[Shape]:
        return [self.pooled_shape(x)] * 2

    def run(self, x: Array) -> list[Array]:
        windows = self.windows(x.shape, self.ksize)
        largest = np.full(output_shape(len(x), windows, x.shape[3]), lowest(x.dtype))
        places = np.zeros_like(largest)
        for (row, column), at_output, at_input in each_tap(windows):
            is_larger = x[at_input] > largest[at_output]
            np.copyto(largest[at_output], x[at_input], where=is_larger)
            np.copyto(places[at_output], row * self.ksize[1] + column, where=is_larger)
        return [largest, places + 0.1]


@private_op(
    "_LiteMaxUnpool",
    inputs=["input: float32", "places: float32"],
    outputs=["output: float32"],
    attrs=_POOLING_ATTRS,
)
class MaxUnpool(Pooling):
    """Puts each value back at its place in a window, among zeros."""

    def infer(self, x: Spec, places: Spec) -> Shape:
        batch, *size, channels = x.with_shape(places.shape).require_rank(4)
        if min(*self.ksize, *self.strides) < 1:
            raise InvalidArgumentError("the window and the strides must be positive")
        return (batch, *(n and n * window for n, window in zip(size, self.ksize)), channels)

    def run(self, x: Array, places: Array) -> Array:
        count, height, width, channels = x.shape
        result = np.zeros((count, height * self.ksize[0], width * self.ksize[1], channels), x.dtype)
        image, row, column, channel = list[Any](np.indices(x.shape))
        down, across = np.divmod(places.astype(np.int64), self.ksize[1])
        row, column = self._start(row, height, 0) + down, self._start(column, width, 1) + across
        inside = (row >= 0) & (row < result.shape[1]) & (column >= 0) & (column < result.shape[2])
        result[image[inside], row[inside], column[inside], channel[inside]] = x[inside]
        return result

    def _start(self, index: Array, size: int, axis: int) -> Array:
        padding = max((size - 1) * (self.strides[axis] - self.ksize[axis]), 0)
        return index * self.strides[axis] - padding // 2


@private_op(
    "_LiteDilate",
    inputs=["input: T", "dilations: int32", "fill: T"],
    outputs=["output: T"],
    attrs=["T: type"],
)
class Dilate(Op):
    """Spreads the elements apart, with `fill` between them."""

    def infer(self, x: Spec, dilations: Spec, fill: Spec) -> Shape:
        fill.item("the fill")
        if x.shape is None:
            return None
        steps = _positive_items(dilations, len(x.shape), "dilations")
        return tuple(n and step and (n - 1) * step + 1 for n, step in zip(x.shape, steps))

    def run(self, x: Array, dilations: Array, fill: Array) -> Array:
        steps = dilations.ravel().tolist()
        shape = [n and (n - 1) * step + 1 for n, step in zip(x.shape, steps)]
        result = np.full(shape, fill.item(), x.dtype)
        result[tuple(slice(None, None, step) for step in steps)] = x
        return result


_REDUCERS: dict[str, np.ufunc] = {
    "ADD": np.add,
    "MUL": np.multiply,
    "MINIMUM": np.minimum,
    "MAXIMUM": np.maximum,
    "ALL": np.logical_and,
    "ANY": np.logical_or,
}


@private_op(
    "_LiteReduceWindow",
    inputs=["input: T", "initial: T", "window: int64", "strides: int64", "dilations: int64"],
    outputs=["output: T"],
    attrs=["T: type", "function: {" + ", ".join(map(repr, _REDUCERS)) + "}"],
)
class ReduceWindow(Op):
    function: str

    def infer(self, x: Spec, initial: Spec, window: Spec, strides: Spec, dilations: Spec) -> Shape:
        initial.item("the initial value")
        if x.shape is None:
            return None
        named = {"window sizes": window, "strides": strides, "dilations": dilations}
        geometry = [_positive_items(vector, len(x.shape), what) for what, vector in named.items()]
        return tuple(
            None if None in axis else _window_count(*axis) for axis in zip(x.shape, *geometry)
        )

    def run(
        self, x: Array, initial: Array, window: Array, strides: Array, dilations: Array
    ) -> Array:
        sizes, steps, gaps = (vector.ravel().tolist() for vector in (window, strides, dilations))
        shape = tuple(map(_window_count, x.shape, sizes, steps, gaps))
        if not math.prod(shape):
            return np.empty(shape, x.dtype)
        spans = [(size - 1) * gap + 1 for size, gap in zip(sizes, gaps)]
        windows = np.lib.stride_tricks.sliding_window_view(x, spans)
        windows = windows[tuple(slice(None, None, step) for step in steps + gaps)]
        inner = tuple(range(x.ndim, 2 * x.ndim))
        return _REDUCERS[self.function].reduce(windows, inner, initial=initial.item())


def _window_count(length: Any, size: Any, stride: Any, dilation: Any) -> int:
    return max((length - (size - 1) * dilation - 1) // stride + 1, 0)
