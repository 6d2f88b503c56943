"""The gradients of pools, and the pools that tell where each maximum was."""

import math
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import op
from tensorlet.core.shapes import Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.combining import combine_at
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.loops import loop, widened
from tensorlet.ops.nn.pooling import Pool, VolumetricPool, window_sizes
from tensorlet.ops.nn.sliding import (
    MOST_SLICES,
    Windows,
    each_tap,
    lowest,
    output_shape,
    tap_slices,
)

_TIE = 1e-5
"""In three dimensions, TensorFlow passes the gradient to every input this near the maximum."""


def first_maximum(
    x: Array, windows: Windows, heights: Array | None = None, *, with_taps: bool = True
) -> tuple[Array, Any]:
    """The greatest of each 2-D window, and the row-major number of the first tap that has it.

    With `heights` to add by tap, it is at least the lowest number, and then has the tap -1.
    """
    shape = output_shape(len(x), windows, x.shape[-1])
    least = lowest(x.dtype)
    if heights is None or not with_taps:  # Else the rounding of the sums decides the taps.
        x, heights = widened(x), heights if heights is None else widened(heights)
    best, taps = np.full(shape, least, x.dtype), np.full(shape, -1) if with_taps else None
    if best.size:
        steps = (n for w in windows for n in (w.taps, w.stride, w.dilation, w.before))
        _first_maximum(x, heights, best, taps, *steps)
    return best, taps


def _taps_inside(start: int, taps: int, dilation: int, length: int) -> tuple[int, int]:
    first = 0 if start >= 0 else -(start // dilation)
    is_whole = start + (taps - 1) * dilation < length
    return first, taps if is_whole else -((start - length) // dilation)


@loop(narrow=("x", "best"))
def _first_maximum(
    x: Array,
    heights: Any,
    best: Array,
    taps: Any,
    rows: int,
    row_stride: int,
    row_dilation: int,
    above: int,
    columns: int,
    stride: int,
    dilation: int,
    before: int,
) -> None:
    for line in range(len(best) * best.shape[1]):
        image, y = divmod(line, best.shape[1])
        top = y * row_stride - above
        first_row, last_row = _taps_inside(top, rows, row_dilation, x.shape[1])
        for row in range(first_row, last_row):
            pixels, found = x[image, top + row * row_dilation], best[image, y]
            for place in range(len(found)):
                left, own = place * stride - before, found[place]
                first, last = _taps_inside(left, columns, dilation, x.shape[2])
                for column in range(first, last):
                    pixel = pixels[left + column * dilation]
                    candidate = pixel if heights is None else pixel + heights[row, column]
                    is_first = heights is None and row == first_row and column == first
                    wins = (candidate > own) | is_first
                    if taps is not None:
                        winners = taps[image, y, place]
                        winners[:] = np.where(wins, row * columns + column, winners)
                    own[:] = np.where(wins, candidate, own)


def flat_positions(taps: Array, windows: Windows, *, with_batch: bool = True) -> Array:
    """Where in the flattened input the tap chosen for each output lands."""
    (down, across), (batch, *_, channels) = windows, taps.shape
    rows, columns = (np.arange(w.output) * w.stride - w.before for w in windows)
    line = across.length * channels
    tap_rows = taps // across.taps
    positions = tap_rows * (down.dilation * line - across.taps * across.dilation * channels)
    positions += taps * (across.dilation * channels)
    positions += (rows * line)[:, None, None]
    positions += columns[:, None] * channels + np.arange(channels)
    if with_batch and batch > 1:
        positions += np.arange(batch)[:, None, None, None] * (down.length * line)
    return positions


def add_at(shape: tuple[int, ...], positions: Array, values: Array) -> Array:
    """Zeros of `shape`, with the values added at flat positions."""
    total = np.zeros(math.prod(shape), values.dtype)
    combine_at(np.add, total, positions.ravel(), values.ravel())
    return total.reshape(shape)


class PoolGradient(Pool):
    def checked_result(self, x_shape: Dims, *results: Spec) -> Shape:
        """The shape of the pool's result, which each of `results` must have too."""
        shape: Shape = self.result_dims(x_shape)
        for result in results:
            shape = shapes.merge(shape, result.shape, "the shapes of the pool's result")
        return shape


@op("MaxPoolGrad", traits=Trait.HEAVY)
class MaxPoolGrad(PoolGradient):
    def infer(self, x: Spec, y: Spec, dy: Spec) -> Shape:
        self.checked_result(x.require_rank(self.rank), y, dy)
        return x.require_rank(self.rank)

    def run(self, x: Array, y: Array, dy: Array) -> Array:
        windows = self.windows(x.shape)
        x = self.channels_last(x)
        positions = flat_positions(first_maximum(x, windows)[1], windows)
        return self.own_layout(add_at(x.shape, positions, self.channels_last(dy)))

    def gradient(self, seed: Any, dx: Any, x: Any, y: Any, dy: Any) -> Gradients:
        return (
            lambda: raw.ZerosLike(x),
            lambda: raw.ZerosLike(y),
            lambda: self.relative("MaxPool{}GradGrad", x, y, seed),
        )


@op("MaxPool3DGrad", traits=Trait.HEAVY)
class MaxPool3DGrad(VolumetricPool, MaxPoolGrad):
    def run(self, x: Array, y: Array, dy: Array) -> Array:
        windows = self.windows(x.shape)
        x, y, dy = map(self.channels_last, (x, y, dy))
        dx = np.zeros(x.shape, dy.dtype)
        for _, at_output, at_input in each_tap(windows):
            dx[at_input] += np.where(np.abs(x[at_input] - y[at_output]) < _TIE, dy[at_output], 0)
        return self.own_layout(dx)


@op("MaxPoolGradGrad", traits=Trait.HEAVY)
class MaxPoolGradGrad(PoolGradient):
    """Picks from `values` at the first input of each window that equals the pool's result."""

    def infer(self, x: Spec, y: Spec, values: Spec) -> Shape:
        shapes.merge(x.shape, values.shape, "the shapes of the input and the gradient")
        return self.checked_result(x.require_rank(self.rank), y)

    def run(self, x: Array, y: Array, values: Array) -> Array:
        windows = self.windows(x.shape)
        x, y, values = map(self.channels_last, (x, y, values))
        picked = np.zeros(y.shape, values.dtype)
        for _, at_output, at_input in reversed(list(each_tap(windows))):
            np.copyto(picked[at_output], values[at_input], where=x[at_input] == y[at_output])
        return self.own_layout(picked)

    def decompose(self, x: Any, y: Any, values: Any) -> Any:
        windows = self.windows(x.spec.shape)
        is_small = math.prod(w.taps for w in windows) <= MOST_SLICES
        if not (is_small and x.dtype.is_floating and x.spec.size and y.spec.size):
            return None
        x, y, values = map(self.to_channels_last, (x, y, values))
        pairs = zip(tap_slices(x, windows, np.nan), tap_slices(values, windows, 0))
        picked: Any = np.zeros((), x.dtype.dtype)
        for candidate, value in reversed(list(pairs)):
            picked = raw.SelectV2(raw.Equal(candidate, y), value, picked)
        return self.to_own_layout(picked)

    def gradient(self, seed: Any, picked: Any, x: Any, y: Any, values: Any) -> Gradients:
        return (
            lambda: raw.ZerosLike(x),
            lambda: raw.ZerosLike(y),
            lambda: self.relative("MaxPool{}Grad", x, y, seed),
        )


@op("MaxPool3DGradGrad", traits=Trait.HEAVY)
class MaxPool3DGradGrad(VolumetricPool, MaxPoolGradGrad):
    def infer(self, x: Spec, y: Spec, values: Spec) -> Shape:
        if x.size == 0 or y.size == 0:
            raise InvalidArgumentError("the pool's input or its result is empty")
        return super().infer(x, y, values)


@op("AvgPoolGrad", traits=Trait.HEAVY)
class AvgPoolGrad(PoolGradient):
    def infer(self, x_shape: Spec, dy: Spec) -> Shape:
        dims = Spec(dy.dtype, x_shape.as_shape("the input's shape")).require_rank(self.rank)
        dy.require_rank(self.rank, "the gradient")
        if 0 not in dims:
            self.checked_result(dims, dy)
        return dims

    def run(self, x_shape: Array, dy: Array) -> Array:
        dx = np.zeros(x_shape.tolist(), dy.dtype)
        if dx.size:
            windows = self.windows(dx.shape)
            shares = self.channels_last(dy) / window_sizes(windows, dy.dtype)
            target = self.channels_last(dx)
            for _, at_output, at_input in each_tap(windows):
                target[at_input] += shares[at_output]
        return dx

    def gradient(self, seed: Any, dx: Any, x_shape: Any, dy: Any) -> Gradients:
        return None, self.relative("AvgPool{}", seed)

    def decompose(self, x_shape: Any, dy: Any) -> Any:
        if x_shape.spec.value is None or not dy.spec.size:
            return None
        shape = x_shape.spec.as_shape()
        windows = self.windows(shape)
        if any(window.taps > 2 * window.length for window in windows):
            return None  # The filter of ones would be mostly padding, and of any size.
        shares = self.own_layout(1 / window_sizes(windows, dy.dtype.dtype))
        ones = np.ones((windows[0].taps, windows[1].taps, self.split(shape)[2], 1), dy.dtype.dtype)
        attrs = {name: value for name, value in self.geometry().items() if name != "ksize"}
        return raw.DepthwiseConv2dNativeBackpropInput(x_shape, ones, dy * shares, **attrs)


@op("AvgPool3DGrad", traits=Trait.HEAVY)
class AvgPool3DGrad(VolumetricPool, AvgPoolGrad):
    def decompose(self, x_shape: Any, dy: Any) -> Any:
        """The gradient of a pool along the first spatial axis, then of one over the others."""
        if x_shape.spec.value is None or not dy.spec.size:
            return None
        batch, (depth, *image), channels = self.split(x_shape.spec.as_shape())
        taps, strides = self.split(self.ksize)[1], self.split(self.strides)[1]
        _, (frames, height, width), _ = self.split(dy.spec.shape)

        def spread(dy: Any, shape: list[int], taps: Any, strides: Any) -> Any:
            attrs = {"ksize": [1, *taps, 1], "strides": [1, *strides, 1], "padding": self.padding}
            return raw.AvgPoolGrad(shape, dy, **attrs)

        dy = raw.Reshape(self.to_channels_last(dy), [batch, frames, height * width, channels])
        dy = spread(dy, [batch, depth, height * width, channels], [taps[0], 1], [strides[0], 1])
        dy = raw.Reshape(dy, [batch * depth, height, width, channels])
        dx = spread(dy, [batch * depth, *image, channels], taps[1:], strides[1:])
        return self.to_own_layout(raw.Reshape(dx, [batch, depth, *image, channels]))


class ArgmaxPool(PoolGradient):
    """An argmax is a position in the flattened input, or in one flattened image of it."""

    include_batch_in_index: bool

    def argmax_attrs(self) -> dict[str, Any]:
        names = ("ksize", "strides", "padding", "include_batch_in_index")
        return {name: getattr(self, name) for name in names}

    def positions(self, x: Array, argmax: Array) -> Array:
        image = math.prod(x.shape[1:])
        starts = np.arange(len(x)).reshape(-1, 1, 1, 1) * image
        positions = argmax if self.include_batch_in_index else argmax + starts
        outside = (positions < 0) | (positions >= x.size)
        if outside.any():
            raise InvalidArgumentError(f"argmax {argmax[outside][0]} is outside the input")
        return positions


@op("MaxPoolWithArgmax", traits=Trait.HEAVY)
class MaxPoolWithArgmax(ArgmaxPool):
    def __post_init__(self) -> None:
        if self.ksize == self.strides and self.ksize[:-1] == (1, 1, 1) and self.ksize[-1] > 1:
            # TensorFlow accepts a window over the channels alone here, and then does not apply it.
            self.ksize = self.strides = (1, 1, 1, 1)
        super().__post_init__()

    def infer(self, x: Spec) -> list[Shape]:
        return [self.result_dims(x.require_rank(4))] * 2

    def run(self, x: Array) -> list[Array]:
        windows = self.windows(x.shape)
        best, taps = first_maximum(x, windows)
        return [best, flat_positions(taps, windows, with_batch=self.include_batch_in_index)]

    def gradient(self, dy: list[Any], y: list[Any], x: Any) -> Gradients:
        return (raw.MaxPoolGradWithArgmax(x, dy[0], y[1], **self.argmax_attrs()),)


@op("MaxPoolGradWithArgmax", traits=Trait.HEAVY)
class MaxPoolGradWithArgmax(ArgmaxPool):
    def infer(self, x: Spec, dy: Spec, argmax: Spec) -> Shape:
        self.checked_result(x.require_rank(4), dy, argmax)
        return x.require_rank(4)

    def run(self, x: Array, dy: Array, argmax: Array) -> Array:
        return add_at(x.shape, self.positions(x, argmax), dy)

    def gradient(self, seed: Any, dx: Any, x: Any, dy: Any, argmax: Any) -> Gradients:
        return None, raw.MaxPoolGradGradWithArgmax(x, seed, argmax, **self.argmax_attrs()), None


@op("MaxPoolGradGradWithArgmax", traits=Trait.HEAVY)
class MaxPoolGradGradWithArgmax(ArgmaxPool):
    def infer(self, x: Spec, values: Spec, argmax: Spec) -> Shape:
        shapes.merge(x.shape, values.shape, "the shapes of the input and the gradient")
        return self.checked_result(x.require_rank(4), argmax)

    def run(self, x: Array, values: Array, argmax: Array) -> Array:
        return values.ravel()[self.positions(x, argmax)]

    def gradient(self, seed: Any, picked: Any, x: Any, values: Any, argmax: Any) -> Gradients:
        return None, raw.MaxPoolGradWithArgmax(x, seed, argmax, **self.argmax_attrs()), None
