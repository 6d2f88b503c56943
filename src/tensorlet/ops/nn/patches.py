"""Ops that take windows as they are: patch extraction, and dilation in the morphological sense."""

import itertools
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.registry import op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait, UntraceableError
from tensorlet.ops.gradient_support import Gradients, dim_of, reshape_like
from tensorlet.ops.nn.pooling_gradients import add_at, first_maximum, flat_positions
from tensorlet.ops.nn.sliding import (
    MOST_SLICES,
    Sliding,
    lowest,
    output_shape,
    patches,
    patches_with_ops,
)


@op("ExtractImagePatches")
class ExtractPatches(Sliding):
    ksizes: tuple[int, ...]
    rates: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        self.dilations = self.rates
        super().__post_init__()
        self.check_steps("ksizes", self.ksizes)
        self.taps = self.ksizes[1:-1]

    def infer(self, x: Spec) -> Shape:
        dims = x.require_rank(self.rank)
        return self.output_dims(dims, self.taps, shapes.size_of((*self.taps, dims[-1])))

    def run(self, x: Array) -> Array:
        x = self.trimmed(x, self.taps)
        windows = self.windows_for(x.shape, self.taps)
        depth = x.shape[-1] * int(np.prod(self.taps))
        return patches(x, windows).reshape(output_shape(len(x), windows, depth))

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        """The patches of the pixels' numbers tell where each part of `dy` belongs."""
        batch, *lengths, channels = (dim_of(x, axis) for axis in range(self.rank))
        pixels = raw.Prod(raw.Shape(x)[1:-1], 0)
        numbers = raw.Reshape(raw.Range(1, pixels + 1, 1), [1, *lengths, 1])
        attrs = {"ksizes": self.ksizes, "strides": self.strides, "padding": self.padding}
        if self.rates:
            attrs["rates"] = self.rates
        sources = raw.Reshape(getattr(raw, self.op_type)(numbers, **attrs), [-1]) - 1
        parts = raw.Transpose(raw.Reshape(dy, [batch, raw.Size(sources), channels]), [1, 0, 2])
        sums = raw.UnsortedSegmentSum(parts, sources, pixels)
        return (reshape_like(raw.Transpose(sums, [1, 0, 2]), x),)

    def decompose(self, x: Any) -> Any:
        x = self.trimmed(x, self.taps)
        return patches_with_ops(x, self.windows_for(x.spec.shape, self.taps))


@op("ExtractVolumePatches")
class ExtractVolumePatches(ExtractPatches):
    rank = 5


class Morphology(Sliding):
    """The filter [height, width, channels] is added to each window, whose maximum is the result."""

    rates: tuple[int, ...]

    def __post_init__(self) -> None:
        self.dilations = self.rates
        super().__post_init__()

    def result_shape(self, x: Spec, filter: Spec) -> Shape:
        *taps, depth = filter.require_rank(3, "the filter")
        dims = x.require_rank(4)
        depth = shapes.merge_dims(dims[3], depth, "the input's channels and the filter's depth")
        return self.output_dims(dims, tuple(taps), depth)

    def check_gradient(self, x: Spec, filter: Spec, dy: Spec) -> None:
        what = "the shapes of the dilation's result and of its gradient"
        shapes.merge(self.result_shape(x, filter), dy.shape, what)


@op("Dilation2D", traits=Trait.TRACEABLE)
class Dilation2D(Morphology):
    def infer(self, x: Spec, filter: Spec) -> Shape:
        return self.result_shape(x, filter)

    def run(self, x: Array, filter: Array) -> Array:
        return first_maximum(
            x, self.windows_for(x.shape, filter.shape[:2]), filter, with_taps=False
        )[0]

    def traced(self, x: Any, filter: Any) -> Any:
        """The padding is NaN, which never wins."""
        windows = self.windows_for(x.shape, filter.shape[:2])
        if x.dtype not in (np.float32, np.float64) or filter[..., 0].size > MOST_SLICES:
            raise UntraceableError("its dtype or its window")
        margins = [(0, 0), *((w.before, w.after) for w in windows), (0, 0)]
        x, best = np.pad(x, margins, constant_values=np.nan), lowest(x.dtype)
        for tap in itertools.product(*(range(w.taps) for w in windows)):
            starts = ((at * w.dilation, w) for at, w in zip(tap, windows))
            part = (slice(at, at + (w.output - 1) * w.stride + 1, w.stride) for at, w in starts)
            candidate = x[:, *part] + filter[tap]
            best = np.where(candidate > best, candidate, best)
        return best

    def gradient(self, dy: Any, y: Any, x: Any, filter: Any) -> Gradients:
        attrs = {"strides": self.strides, "rates": self.rates, "padding": self.padding}
        return (
            lambda: raw.Dilation2DBackpropInput(x, filter, dy, **attrs),
            lambda: raw.Dilation2DBackpropFilter(x, filter, dy, **attrs),
        )


@op("Dilation2DBackpropInput")
class Dilation2DBackpropInput(Morphology):
    def infer(self, x: Spec, filter: Spec, dy: Spec) -> Shape:
        self.check_gradient(x, filter, dy)
        return x.require_rank(4)

    def run(self, x: Array, filter: Array, dy: Array) -> Array:
        windows = self.windows_for(x.shape, filter.shape[:2])
        _, taps = first_maximum(x, windows, filter)
        positions = flat_positions(taps, windows)
        if taps.size and taps.min() < 0:  # Those go to the window's corner, within the image.
            rows, columns = (
                (np.arange(w.output) * w.stride - w.before).clip(0, w.length - 1) for w in windows
            )
            corners = np.arange(x.size).reshape(x.shape)[:, rows][:, :, columns] if x.size else 0
            positions = np.where(taps < 0, corners, positions)
        return add_at(x.shape, positions, dy)


@op("Dilation2DBackpropFilter")
class Dilation2DBackpropFilter(Morphology):
    def infer(self, x: Spec, filter: Spec, dy: Spec) -> Shape:
        self.check_gradient(x, filter, dy)
        return filter.require_rank(3)

    def run(self, x: Array, filter: Array, dy: Array) -> Array:
        _, taps = first_maximum(x, self.windows_for(x.shape, filter.shape[:2]), filter)
        channels = x.shape[-1]
        return add_at(filter.shape, np.maximum(taps, 0) * channels + np.arange(channels), dy)
