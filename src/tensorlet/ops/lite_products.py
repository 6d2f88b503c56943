"""The quantised convolutions and matrix product of .tflite models, and their average pooling.

Each product sums (input - input_zero_point) * (filter - filter_zero_point), adds `bias`, rescales
by `multiplier` (float64, one per output channel), adds `output_zero_point` and clamps. The sums
are made in a float type that holds them exactly, so that BLAS does the work.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.lite_rescale import OUTPUT_ATTRS, QuantizedResult, centred, rescale

_INPUTS = ("input: T", "filter: Tfilter", "bias: Tbias", "multiplier: float64")
_ATTRS = (
    "T: type",
    "Tfilter: type",
    "Tbias: type",
    "input_zero_point: int",
    "filter_zero_point: int",
    "rounding: {'twice', 'short', 'float'}",
    *OUTPUT_ATTRS,
)
WINDOW_ATTRS = ("strides: list(int)", "padding: {'SAME', 'VALID'}")


def window_count(size: Dim, span: Dim, stride: int, padding: str) -> Dim:
    if stride < 1 or (span is not None and span < 1):
        raise InvalidArgumentError(f"a window of {span} cannot move in strides of {stride}")
    if size is None or span is None:
        return None
    if padding == "VALID" and size + stride < span:
        raise InvalidArgumentError(f"a window of {span} does not fit a length of {size}")
    return (size + stride - (1 if padding == "SAME" else span)) // stride


def window_padding(size: int, span: int, stride: int, padding: str) -> tuple[int, int]:
    count = window_count(size, span, stride, padding) or 0
    total = max((count - 1) * stride + span - size, 0)
    return total // 2, total - total // 2


def window_taps(
    images: Array,
    window: Sequence[int],
    strides: Sequence[int],
    padding: str,
    dilations: Sequence[int] = (1, 1),
    fill: Any = 0,
) -> Iterator[Array]:
    """For each place in the window, row by row, the pixel that every window has there."""
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations)]
    axes = list(zip(images.shape[1:3], spans, strides))
    height, width = (window_count(*axis, padding) for axis in axes)
    pads = [window_padding(*axis, padding) for axis in axes]
    if np.any(pads):
        images = np.pad(images, [(0, 0), *pads, (0, 0)], constant_values=fill)
    for row, column in np.ndindex(*window):
        top, left = row * dilations[0], column * dilations[1]
        yield images[:, top :: strides[0], left :: strides[1]][:, :height, :width]


class _Product(QuantizedResult):
    input_zero_point: int
    filter_zero_point: int
    rounding: str

    def centre(self, x: Array, filter: Array, terms: int) -> tuple[Array, Array]:
        """The factors, in the narrowest float type in which a sum of `terms` products is exact."""
        largest = terms * 256 ** (x.itemsize + filter.itemsize)
        exact = np.float32 if largest <= 2**24 else np.float64
        return (
            centred(x, self.input_zero_point, exact),
            centred(filter, self.filter_zero_point, exact),
        )

    def finish(self, sums: Array, bias: Array, multiplier: Array) -> Array:
        return self.to_output(rescale(sums.astype(np.int64) + bias, multiplier, self.rounding))

    @staticmethod
    def output_channels(channels: Dim, bias: Spec, multiplier: Spec) -> Dim:
        for what, vector in (("bias", bias), ("multiplier", multiplier)):
            (length,) = vector.require_rank(1, f"the {what}")
            if length != 1:
                shapes.merge_dims(channels, length, f"the filter's and the {what}'s channels")
        return channels


@private_op(
    "_LiteConv2D",
    inputs=_INPUTS,
    outputs=["output: out_type"],
    attrs=[*_ATTRS, *WINDOW_ATTRS, "dilations: list(int)"],
)
class Conv2D(_Product):
    """NHWC input and HWIO filter. A filter with fewer input channels than the input makes groups,
    so a depthwise filter is [height, width, 1, output channels].
    """

    strides: tuple[int, int]
    dilations: tuple[int, int]
    padding: str

    def infer(self, x: Spec, filter: Spec, bias: Spec, multiplier: Spec) -> Shape:
        batch, *size, channels = x.require_rank(4)
        *window, depth, filters = filter.require_rank(4, "the filter")
        if channels is not None and depth is not None and filters is not None:
            if not depth or not channels or channels % depth or filters % (channels // depth):
                raise InvalidArgumentError(
                    f"an input of {channels} channels does not fit "
                    f"{filters} filters of depth {depth}"
                )
        if min(self.dilations) < 1:
            raise InvalidArgumentError(f"the dilations {list(self.dilations)} must be positive")
        spans = [n and (n - 1) * dilation + 1 for n, dilation in zip(window, self.dilations)]
        size = [window_count(*axis, self.padding) for axis in zip(size, spans, self.strides)]
        return (batch, *size, self.output_channels(filters, bias, multiplier))

    def run(self, x: Array, filter: Array, bias: Array, multiplier: Array) -> Array:
        height, width, depth, filters = filter.shape
        groups = x.shape[3] // depth
        x, filter = self.centre(x, filter, height * width * depth)
        taps = window_taps(x, (height, width), self.strides, self.padding, self.dilations)
        weights = filter.reshape(height * width, depth, groups, filters // groups)
        sums: Any = 0
        for pixels, tap_weights in zip(taps, weights):
            sums += _grouped_product(pixels, tap_weights)
        return self.finish(sums, bias, multiplier)


def _grouped_product(pixels: Array, weights: Array) -> Array:
    """[..., groups * depth] times [depth, groups, n] gives [..., groups * n]."""
    depth, groups, per_group = weights.shape
    if depth == 1:
        products = pixels[..., None] * weights[0]
    else:
        rows = pixels.reshape(-1, groups, depth)
        products = (rows.swapaxes(0, 1) @ weights.swapaxes(0, 1)).swapaxes(0, 1)
    return products.reshape(*pixels.shape[:-1], groups * per_group)


@private_op(
    "_LiteConv2DTranspose",
    inputs=["output_shape: int32", *_INPUTS],
    outputs=["output: out_type"],
    attrs=[*_ATTRS, *WINDOW_ATTRS],
)
class Conv2DTranspose(_Product):
    """NHWC input and HWOI filter, as for Conv2DBackpropInput."""

    strides: tuple[int, int]
    padding: str

    def infer(
        self, output_shape: Spec, x: Spec, filter: Spec, bias: Spec, multiplier: Spec
    ) -> Shape:
        batch, _, _, channels = x.require_rank(4)
        _, _, filters, depth = filter.require_rank(4, "the filter")
        shapes.merge_dims(channels, depth, "the input's channels and the filter's depth")
        known = (batch, None, None, self.output_channels(filters, bias, multiplier))
        return shapes.merge(output_shape.as_shape(), known, "the stated and the found output shape")

    def run(
        self, output_shape: Array, x: Array, filter: Array, bias: Array, multiplier: Array
    ) -> Array:
        batch, height, width, filters = output_shape.tolist()
        window, (row_step, column_step) = filter.shape[:2], self.strides
        axes = zip((height, width), window, self.strides)
        top, left = (window_padding(*axis, self.padding)[0] for axis in axes)
        x, filter = self.centre(x, filter, math.prod(window) * x.shape[3])
        _, rows, columns, _ = x.shape
        full_height = max(rows * row_step + window[0], top + height)
        full_width = max(columns * column_step + window[1], left + width)
        sums = np.zeros((batch, full_height, full_width, filters), x.dtype)
        for row, column in np.ndindex(window):
            reached = sums[:, row::row_step, column::column_step][:, :rows, :columns]
            reached += np.tensordot(x, filter[row, column], (3, 1))
        return self.finish(sums[:, top : top + height, left : left + width], bias, multiplier)


@private_op(
    "_LiteMatMul",
    inputs=_INPUTS,
    outputs=["output: out_type"],
    attrs=[*_ATTRS, "adj_x: bool = False", "adj_y: bool = False"],
)
class MatMul(_Product):
    """Shaped like BatchMatMulV2. A fully connected layer has two matrices, and `adj_y`."""

    adj_x: bool
    adj_y: bool

    def infer(self, x: Spec, filter: Spec, bias: Spec, multiplier: Spec) -> Shape:
        a, b = x.require_min_rank(2), filter.require_min_rank(2, "the filter")
        if a is None or b is None:
            return None
        rows, inner = (a[-1], a[-2]) if self.adj_x else a[-2:]
        depth, columns = (b[-1], b[-2]) if self.adj_y else b[-2:]
        shapes.merge_dims(inner, depth, "the inner dimensions")
        batch = shapes.broadcast(a[:-2], b[:-2]) or ()
        return (*batch, rows, self.output_channels(columns, bias, multiplier))

    def run(self, x: Array, filter: Array, bias: Array, multiplier: Array) -> Array:
        x, filter = x.mT if self.adj_x else x, filter.mT if self.adj_y else filter
        x, filter = self.centre(x, filter, x.shape[-1])
        return self.finish(x @ filter, bias, multiplier)


class Pooling(Op):
    ksize: tuple[int, int]
    strides: tuple[int, int]
    padding: str

    def pooled_shape(self, x: Spec) -> Shape:
        batch, *size, channels = x.require_rank(4)
        axes = zip(size, self.ksize, self.strides)
        return (batch, *(window_count(*axis, self.padding) for axis in axes), channels)

    def taps(self, x: Array, fill: Any = 0) -> Iterator[Array]:
        return window_taps(x, self.ksize, self.strides, self.padding, fill=fill)


@private_op(
    "_LiteAvgPool",
    inputs=["input: T"],
    outputs=["output: T"],
    attrs=["T: type", "ksize: list(int)", *WINDOW_ATTRS],
)
class AvgPool(Pooling):
    """The mean of the stored values, padding left out, with halves away from zero."""

    def infer(self, x: Spec) -> Shape:
        return self.pooled_shape(x)

    def run(self, x: Array) -> Array:
        sums: Any = sum(self.taps(x.astype(np.int64)))
        counts = sum(self.taps(np.ones((1, *x.shape[1:3], 1), np.int64)))
        return np.sign(sums) * ((np.abs(sums) + counts // 2) // counts)
