"""The quantised convolutions and matrix product of .tflite models, and their average pooling.

Each product sums (input - input_zero_point) * (filter - filter_zero_point), adds `bias`, rescales
by `multiplier` (float64, one per output channel), adds `output_zero_point` and clamps. The sums
are made in a float type that holds them exactly, so that BLAS does the work.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Dim, Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.core.windows import Window
from tensorlet.ops.lite.rescale import (
    OUTPUT_ATTRS,
    QuantizedResult,
    centred,
    rescaler,
    split_multiplier,
)
from tensorlet.ops.nn.convolution_gradients import transposed
from tensorlet.ops.nn.convolution_kernels import convolve, input_gradient
from tensorlet.ops.nn.pooling import reduce_windows, window_sizes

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
_ARITHMETIC_ATTRS = [attr.partition(":")[0] for attr in _ATTRS if not attr.startswith("T")]
_EXACT_DEPTH = 256
"""float32 holds the sum of so many products of 8-bit values."""
_MOST_PARTED_DEPTH = 16 * _EXACT_DEPTH
WINDOW_ATTRS = ("strides: list(int)", "padding: {'SAME', 'VALID'}")


class Windowed(Op):
    """An op that slides a window over the height and width of NHWC images."""

    strides: tuple[int, int]
    padding: str

    def windows(
        self, shape: Sequence[Any], taps: Sequence[Any], dilations: Sequence[int] = (1, 1)
    ) -> list[Window]:
        if min(taps) < 1:
            raise InvalidArgumentError(f"the window {list(taps)} is empty")
        axes = zip(shape[1:3], taps, self.strides, dilations, strict=True)
        return [Window.of(*axis, self.padding) for axis in axes]

    def output_size(self, shape: Dims, taps: Dims, dilations: Sequence[int] = (1, 1)) -> Dims:
        if None in (*shape[1:3], *taps):
            return None, None
        return tuple(window.output for window in self.windows(shape, taps, dilations))


@lru_cache(maxsize=512)
def _rescaler(multipliers: bytes, rounding: str) -> Callable[[Array], Array]:
    return rescaler(np.frombuffer(multipliers, np.float64), rounding)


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
        totals = sums.astype(np.int64)
        totals += bias
        return self.to_output(_rescaler(multiplier.tobytes(), self.rounding)(totals))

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
    traits=Trait.HEAVY | Trait.GEMM | Trait.BATCHED,
)
class Conv2D(_Product, Windowed):
    """NHWC input and HWIO filter. A filter with fewer input channels than the input makes groups,
    so a depthwise filter is [height, width, 1, output channels].
    """

    dilations: tuple[int, int]

    def infer(self, x: Spec, filter: Spec, bias: Spec, multiplier: Spec) -> Shape:
        shape, filter_shape = x.require_rank(4), filter.require_rank(4, "the filter")
        _check_groups(shape[3], *filter_shape[2:])
        size = self.output_size(shape, filter_shape[:2], self.dilations)
        return (shape[0], *size, self.output_channels(filter_shape[3], bias, multiplier))

    def run(self, x: Array, filter: Array, bias: Array, multiplier: Array) -> Array:
        windows = self.windows(x.shape, filter.shape[:2], self.dilations)
        x, filter = self.centre(x, filter, math.prod(filter.shape[:3]))
        return self.finish(convolve(x, filter, windows), bias, multiplier)


def _check_groups(channels: Dim, depth: Dim, filters: Dim) -> None:
    if channels is None or depth is None or filters is None:
        return
    if not depth or not channels or channels % depth or filters % (channels // depth):
        raise InvalidArgumentError(
            f"an input of {channels} channels does not fit {filters} filters of depth {depth}"
        )


@private_op(
    "_LiteConv2DTranspose",
    inputs=["output_shape: int32", *_INPUTS],
    outputs=["output: out_type"],
    attrs=[*_ATTRS, *WINDOW_ATTRS],
    traits=Trait.HEAVY,
)
class Conv2DTranspose(_Product, Windowed):
    """NHWC input and HWOI filter, as for Conv2DBackpropInput."""

    def infer(
        self, output_shape: Spec, x: Spec, filter: Spec, bias: Spec, multiplier: Spec
    ) -> Shape:
        *taps, filters, depth = filter.require_rank(4, "the filter")
        known = (None, None, None, self.output_channels(filters, bias, multiplier))
        shape = shapes.merge(output_shape.as_shape(), known, "the stated and the filter's output")
        assert shape is not None
        needed = (shape[0], *self.output_size(shape, tuple(taps)), depth)
        shapes.merge(x.shape, needed, "the input's shape and the one that the output needs")
        return shape

    def run(
        self, output_shape: Array, x: Array, filter: Array, bias: Array, multiplier: Array
    ) -> Array:
        height, width, filters, depth = filter.shape
        windows = self.windows(output_shape.tolist(), (height, width))
        x, filter = self.centre(x, filter, height * width * depth)
        return self.finish(input_gradient(x, filter, windows, filters), bias, multiplier)

    def decompose(self, output_shape: Any, x: Any, filter: Any, bias: Any, multiplier: Any) -> Any:
        sizes, scales = output_shape.spec.value, multiplier.spec.value
        if sizes is None or scales is None or self.filter_zero_point or not x.spec.size:
            return None
        if not sizes.all() or not x.dtype.min <= self.input_zero_point <= x.dtype.max:
            return None
        filters, phases = filter.spec.shape[2], math.prod(self.strides)

        def convolve_phases(_: str, x: Any, weights: Any, windows: Sequence[Window]) -> Any:
            margins = [[0, 0], *([window.before, window.after] for window in windows), [0, 0]]
            return raw._LiteConv2D(
                raw.PadV2(x, margins, self.input_zero_point),
                weights,
                raw.Reshape(raw.BroadcastTo(bias, [phases, filters]), [-1]),
                np.broadcast_to(scales, (phases, filters)).ravel(),
                strides=[1, 1],
                dilations=[1, 1],
                padding="VALID",
                **{name: getattr(self, name) for name in _ARITHMETIC_ATTRS},
            )

        windows = self.windows(sizes.tolist(), filter.spec.shape[:2])
        return transposed(x, filter, windows, False, convolve_phases)


@private_op(
    "_LiteMatMul",
    inputs=_INPUTS,
    outputs=["output: out_type"],
    attrs=[*_ATTRS, "adj_x: bool = False", "adj_y: bool = False"],
    traits=Trait.HEAVY | Trait.GEMM | Trait.BATCHED,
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

    def decompose(self, x: Any, filter: Any, bias: Any, multiplier: Any) -> Any:
        """Stacks of matrices, as in attention, are multiplied as floats, in exact parts."""
        scales, depth = multiplier.spec.value, x.spec.dim(-2 if self.adj_x else -1)
        if filter.spec.rank == 2 and not self.adj_x:
            return None
        if scales is None or scales.size != 1 or self.rounding != "twice":
            return None
        if bias.spec.value is None or bias.spec.value.any() or not 0 < depth <= _MOST_PARTED_DEPTH:
            return None
        pairs = (x, self.input_zero_point), (filter, self.filter_zero_point)
        if any(a.dtype.size > 1 or not a.dtype.min <= zero <= a.dtype.max for a, zero in pairs):
            return None
        x, filter = (raw.Cast(a, DstT=dtypes.float32) - zero for a, zero in pairs)
        sums = []
        for start in range(0, depth, _EXACT_DEPTH):
            part = slice(start, start + _EXACT_DEPTH)
            a = x[..., part, :] if self.adj_x else x[..., part]
            b = filter[..., part] if self.adj_y else filter[..., part, :]
            product = raw.BatchMatMulV2(a, b, adj_x=self.adj_x, adj_y=self.adj_y)
            sums.append(raw.Cast(product, DstT=dtypes.int32))
        scaling = dict(zip(("multiplier", "shift"), map(int, split_multiplier(scales.item()))))
        output = {name: getattr(self, name) for name in _ARITHMETIC_ATTRS if name.startswith("out")}
        return raw._LiteRequantize(raw.AddN(sums), input_zero_point=0, **scaling, **output)


@private_op(
    "_LiteMatMulSteps",
    inputs=["steps: float32", "weights: int8"],
    outputs=["sums: float32"],
    traits=Trait.HEAVY | Trait.GEMM | Trait.BATCHED,
)
class MatMulSteps(Op):
    """The steps of `_LiteDynamicQuantize` times [outputs, inputs] weights, which stay bytes."""

    def infer(self, steps: Spec, weights: Spec) -> Shape:
        rows, depth = steps.require_rank(2)
        outputs, inputs = weights.require_rank(2, "the weights")
        shapes.merge_dims(depth, inputs, "the inner dimensions")
        return rows, outputs

    def run(self, steps: Array, weights: Array) -> Array:
        return steps @ weights.astype(np.float32).T


@private_op(
    "_LiteMatMulBlocks",
    inputs=["steps: float32", "weights: int8", "scales: float32"],
    outputs=["sums: float32"],
    traits=Trait.HEAVY,
)
class MatMulBlocks(Op):
    """Like `_LiteMatMulSteps`, for weights of 4 bits as [outputs, blocks, inputs of a block].

    Each block has a scale. Only the low four bits of a weight count.
    """

    def infer(self, steps: Spec, weights: Spec, scales: Spec) -> Shape:
        rows, depth = steps.require_rank(2)
        outputs, blocks, size = weights.require_rank(3, "the weights")
        shapes.merge(scales.shape, (outputs, blocks), "the scales' and the blocks' shape")
        if blocks is not None and size is not None:
            shapes.merge_dims(depth, blocks * size, "the inner dimensions")
        return rows, outputs

    def run(self, steps: Array, weights: Array, scales: Array) -> Array:
        scaled = (weights << 4 >> 4) * scales[..., None]
        return steps @ scaled.reshape(len(weights), steps.shape[1]).T


class Pooling(Windowed):
    ksize: tuple[int, int]

    def pooled_shape(self, x: Spec) -> Shape:
        shape = x.require_rank(4)
        return (shape[0], *self.output_size(shape, self.ksize), shape[3])


@private_op(
    "_LiteAvgPool",
    inputs=["input: T"],
    outputs=["output: T"],
    attrs=["T: type", "ksize: list(int)", *WINDOW_ATTRS],
    traits=Trait.HEAVY | Trait.BATCHED,
)
class AvgPool(Pooling):
    """The mean of the stored values, padding left out, with halves away from zero."""

    def infer(self, x: Spec) -> Shape:
        return self.pooled_shape(x)

    def run(self, x: Array) -> Array:
        windows = self.windows(x.shape, self.ksize)
        sums = reduce_windows(x.astype(np.int64), windows, np.add, 0)
        counts = window_sizes(windows, sums.dtype)
        return np.sign(sums) * ((np.abs(sums) + counts // 2) // counts)
