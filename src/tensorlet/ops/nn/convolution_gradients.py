"""The gradients of convolutions. That of the input is also the transposed convolution."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.limits import require_working_memory
from tensorlet.core.registry import op, private_op
from tensorlet.core.shapes import Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.core.windows import Window
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.nn.convolution import Convolution, Depthwise, Volumetric, convolve_2d
from tensorlet.ops.nn.convolution_kernels import convolve_taps, filter_gradient, input_gradient
from tensorlet.ops.nn.sliding import patches_with_ops, planar_attrs

_LONGEST_USUAL_STRIDE = 8


class Backprop(Convolution):
    takes_tensor = False
    """Whether the op is given the tensor whose gradient it finds, and not only its shape."""

    def wanted_dims(self, source: Spec, what: str) -> Dims:
        shape = source.shape if self.takes_tensor else source.as_shape(f"the shape of {what}")
        return Spec(source.dtype, shape).require_rank(self.rank, what)

    def check_result(self, x_shape: Dims, filter_shape: Dims, dy: Spec) -> None:
        if self.op_type in ("Conv2DBackpropInput", "Conv2DBackpropFilter"):
            # As on TensorFlow's CPU, these two take no groups.
            what = "the input's channels and the filter's depth"
            shapes.merge_dims(self.split(x_shape)[2], filter_shape[-2], what)
        what = "the shapes of the convolution's result and of its gradient"
        shapes.merge(self.result_dims(x_shape, filter_shape), dy.shape, what)


@op("Conv2DBackpropInput", traits=Trait.HEAVY | Trait.ROUNDS_ONCE)
class BackpropInput(Backprop):
    def input_dims(self, source: Spec, filter: Spec, dy: Spec) -> Dims:
        if self.op_type == "Conv2DBackpropInput" and source.shape == (2,):
            lengths = source.as_shape("the shape of the input") or ()
            batch = self.split(dy.require_rank(4, "the gradient"))[0]
            return self.join(batch, lengths, filter.require_rank(4, "the filter")[2])
        return self.wanted_dims(source, "the input")

    def infer(self, source: Spec, filter: Spec, dy: Spec) -> Shape:
        dims = self.input_dims(source, filter, dy)
        filter_shape = filter.require_rank(self.rank, "the filter")
        self.check_result(dims, filter_shape, dy)
        return (dy.dim(0) if dims[0] is None else dims[0], *dims[1:])

    def run(self, source: Array, filter: Array, dy: Array) -> Array:
        shape = source.shape if self.takes_tensor else source.tolist()
        if len(shape) == 2:
            shape = self.join(len(dy), shape, filter.shape[2])
        windows = self.windows(shape, filter.shape)
        grouped = filter.reshape(self.grouped_shape(filter.shape))
        dx = input_gradient(self.channels_last(dy), grouped, windows, self.split(shape)[2])
        return self.own_layout(dx)

    def gradient(self, seed: Any, dx: Any, source: Any, filter: Any, dy: Any) -> Gradients:
        return (
            None,
            lambda: self.backprop_filter(seed, filter, dy),
            lambda: self.forward(seed, filter),
        )

    def decompose(self, source: Any, filter: Any, dy: Any) -> Any:
        shape = self.input_dims(source.spec, filter.spec, dy.spec)
        if not shapes.is_static(shape) or 0 in shape or not dy.spec.size:
            return None
        windows = self.windows(shape, filter.spec.shape)
        is_grouped = self.split(shape)[2] != filter.spec.shape[-2]
        if is_grouped or any(w.stride > 1 and w.dilation > 1 for w in windows):
            return None
        dy = self.to_channels_last(dy)
        if self.rank == 5:
            dx = _transposed_in_depth(dy, filter, windows)
        else:
            dx = transposed(dy, filter, windows, isinstance(self, Depthwise))
        return None if dx is None else self.to_own_layout(dx)


def _transposed_in_depth(dy: Any, filter: Any, windows: Sequence[Window]) -> Any:
    """Frames that agree modulo the stride are one 2-D op, on their taps' frames side by side."""
    deep, *flat = windows
    if deep.stride > deep.taps or deep.span > 2 * deep.length + _LONGEST_USUAL_STRIDE:
        return None
    batch, _, height, width, _ = dy.spec.shape
    count = -(-deep.length // deep.stride)
    image = [*(window.length for window in flat), filter.spec.shape[-2]]
    geometry = planar_attrs(flat)
    # Each tap has a shift and a phase: it takes frame j of the gradient to j + shift of that phase.
    places = [divmod(t * deep.dilation - deep.before, deep.stride) for t in range(deep.taps)]
    before, after = max(places[-1][0], 0), max(count - places[0][0] - deep.output, 0)
    if before or after:
        dy = raw.Pad(dy, [[0, 0], [before, after], [0, 0], [0, 0], [0, 0]])
    phases = []
    for phase in range(deep.stride):
        starts = {t: before - shift for t, (shift, own) in enumerate(places) if own == phase}
        frames = _joined([dy[:, start : start + count] for start in starts.values()])
        frames = raw.Reshape(frames, [batch * count, height, width, -1])
        weights = _joined([filter[tap] for tap in starts])
        dx = raw.Conv2DBackpropInput([batch * count, *image], weights, frames, **geometry)
        phases.append(raw.Reshape(dx, [batch, count, *image]))
    dx = raw.Reshape(raw.Pack(phases, axis=2), [batch, count * deep.stride, *image])
    return dx[:, : deep.length]


def _joined(parts: list[Any]) -> Any:
    return raw.ConcatV2(parts, -1) if len(parts) > 1 else parts[0]


def _phase_window(window: Window) -> tuple[Window, int]:
    """The stride-1 window over the gradient that gives one phase of the input's gradient.

    The input positions that agree modulo the stride form a phase; each is reached by its own
    share of the taps. Also returns where the input starts once the phases are interleaved.
    """
    taps = -(-window.taps // window.stride)
    reach = (taps - 1) * window.dilation
    first = min(window.before // window.stride, reach)
    last = (window.before + window.length - 1) // window.stride
    pads = (reach - first, max(last + 1 - window.output, 0))
    phase = Window.of(window.output, taps, 1, window.dilation, "EXPLICIT", pads)
    return phase, window.before - first * window.stride


def transposed(
    dy: Any,
    filter: Any,
    windows: Sequence[Window],
    is_depthwise: bool,
    convolve: Callable[[str, Any, Any, Sequence[Window]], Any] = convolve_2d,
) -> Any:
    """One stride-1 convolution gives every phase as channels, which are then interleaved.

    None if most phases would be empty.
    """
    if any(window.stride > max(window.length, _LONGEST_USUAL_STRIDE) for window in windows):
        return None
    (rows, top), (columns, left) = map(_phase_window, windows)
    down, across = tall, wide = [window.stride for window in windows]
    if convolve is convolve_2d:  # It adds no bias, so the phases that no tap reaches are zero.
        down, across = (min(window.stride, window.taps) for window in windows)
    height, width, channels, outputs = filter.spec.shape
    phased_taps = rows.taps * down * columns.taps * across
    require_working_memory(phased_taps * channels * outputs * filter.dtype.size)
    missing = [[0, rows.taps * down - height], [0, columns.taps * across - width], [0, 0], [0, 0]]
    if any(after for _, after in missing):
        filter = raw.Pad(filter, missing)
    split = raw.Reshape(filter, [rows.taps, down, columns.taps, across, channels, outputs])
    flipped = split[::-1, :, ::-1]
    batch = dy.spec.shape[0]
    grid = [batch, rows.output, columns.output]
    is_own = np.pad(np.ones([height, width], bool), missing[:2])
    is_own = is_own.reshape(rows.taps, down, columns.taps, across)[::-1, :, ::-1]
    is_own = is_own.transpose(0, 2, 1, 3).reshape(rows.taps, columns.taps, -1)

    def mended(phases: Any, weights: Any, kept: Array) -> Any:
        if is_own.all() or not phases.dtype.is_floating:
            return phases
        grouped = raw.Reshape(weights, [rows.taps, columns.taps, -1, kept.shape[-1]])
        return raw._MendConv2D(phases, dy, grouped, kept, **planar_attrs([rows, columns]))

    if is_depthwise:
        weights = raw.Transpose(flipped, [0, 2, 4, 5, 1, 3])
        weights = raw.Reshape(weights, [rows.taps, columns.taps, channels * outputs, -1])
        phases = convolve("DepthwiseConv2dNative", dy, weights, [rows, columns])
        phases = mended(phases, weights, np.tile(is_own, channels * outputs))
        if outputs > 1:
            phases = raw.Sum(raw.Reshape(phases, [*grid, channels, outputs, -1]), 4)
        layout, order = [channels, down, across], [0, 1, 4, 2, 5, 3]
    else:
        weights = raw.Transpose(flipped, [0, 2, 5, 1, 3, 4])
        weights = raw.Reshape(weights, [rows.taps, columns.taps, outputs, -1])
        phases = convolve("Conv2D", dy, weights, [rows, columns])
        phases = mended(phases, weights, np.repeat(is_own, channels, axis=-1))
        layout, order = [down, across, channels], [0, 1, 3, 2, 4, 5]
    if tall * wide > 1:
        phases = raw.Transpose(raw.Reshape(phases, [*grid, *layout]), order)
    if (tall, wide) != (down, across):
        phases = raw.Pad(phases, [[0, gap] for gap in (0, 0, tall - down, 0, wide - across, 0)])
    whole = [batch, rows.output * tall, columns.output * wide, channels]
    wanted = [batch, windows[0].length, windows[1].length, channels]
    dx = raw.Reshape(phases, whole)
    return dx if whole == wanted else raw.Slice(dx, [0, top, left, 0], wanted)


@private_op(
    "_MendConv2D",
    inputs=["result: T", "input: T", "filter: T", "kept: bool"],
    outputs=["output: T"],
    attrs=[
        "T: type",
        "strides: list(int)",
        "dilations: list(int)",
        "padding: {'VALID', 'EXPLICIT'}",
        "explicit_paddings: list(int) = []",
    ],
)
class MendConvolution(Convolution):
    """The result of a convolution whose filter was filled up with zeros, as if it had not been.

    Those zeros turn an infinity into NaN, and pass NaN on. A finite result is right as it is, so a
    back end only checks that. `kept` tells the real taps of each output channel.
    """

    def infer(self, result: Spec, x: Spec, filter: Spec, kept: Spec) -> Shape:
        dims = self.result_dims(x.require_rank(self.rank), filter.require_rank(self.rank))
        return shapes.merge(result.shape, dims)

    def run(self, result: Array, x: Array, filter: Array, kept: Array) -> Array:
        if np.isfinite(result).all():
            return result
        return convolve_taps(x, filter, self.windows(x.shape, filter.shape), kept)


@op("Conv2DBackpropFilter", traits=Trait.HEAVY)
class BackpropFilter(Backprop):
    def infer(self, x: Spec, source: Spec, dy: Spec) -> Shape:
        dims = self.wanted_dims(source, "the filter")
        self.check_result(x.require_rank(self.rank), dims, dy)
        return dims

    def run(self, x: Array, source: Array, dy: Array) -> Array:
        shape = source.shape if self.takes_tensor else source.tolist()
        windows = self.windows(x.shape, shape)
        x, dy = self.channels_last(x), self.channels_last(dy)
        return filter_gradient(x, dy, windows, self.grouped_shape(shape)).reshape(shape)

    def gradient(self, seed: Any, d_filter: Any, x: Any, source: Any, dy: Any) -> Gradients:
        return (
            lambda: self.backprop_input(x, seed, dy),
            None,
            lambda: self.forward(x, seed),
        )

    def decompose(self, x: Any, source: Any, dy: Any) -> Any:
        shape = self.wanted_dims(source.spec, "the filter")
        if not shapes.is_static(shape) or 0 in shape or self.split(x.spec.shape)[2] != shape[-2]:
            return None
        patches = patches_with_ops(self.to_channels_last(x), self.windows(x.spec.shape, shape))
        if patches is None:
            return None
        dy = self.to_channels_last(dy)
        rows = raw.Reshape(patches, [-1, patches.spec.shape[-1]])
        product = raw.MatMul(rows, raw.Reshape(dy, [-1, shape[-1]]), transpose_a=True)
        return raw.Reshape(product, shape)


@op("Conv2DBackpropInputV2", traits=Trait.HEAVY)
class BackpropInputOfTensor(BackpropInput):
    takes_tensor = True


@op("Conv2DBackpropFilterV2", traits=Trait.HEAVY)
class BackpropFilterOfTensor(BackpropFilter):
    takes_tensor = True


@op("DepthwiseConv2dNativeBackpropInput", traits=Trait.HEAVY)
class DepthwiseBackpropInput(Depthwise, BackpropInput):
    pass


@op("DepthwiseConv2dNativeBackpropFilter", traits=Trait.HEAVY)
class DepthwiseBackpropFilter(Depthwise, BackpropFilter):
    def decompose(self, x: Any, source: Any, dy: Any) -> Any:
        shape = self.wanted_dims(source.spec, "the filter")
        if shape[2] == 1:
            return super().decompose(x, source, dy)  # With one channel, it is an ordinary one.
        if self.data_format == "NHWC" or not shapes.is_static(shape) or 0 in shape:
            return None
        windows = self.windows(x.spec.shape, shape)
        x, dy = map(self.to_channels_last, (x, dy))
        return raw.DepthwiseConv2dNativeBackpropFilter(x, shape, dy, **planar_attrs(windows))


@op("Conv3DBackpropInputV2", traits=Trait.HEAVY)
class BackpropInput3D(Volumetric, BackpropInput):
    pass


@op("Conv3DBackpropFilterV2", traits=Trait.HEAVY)
class BackpropFilter3D(Volumetric, BackpropFilter):
    pass


@op("Conv3DBackpropInput", traits=Trait.HEAVY)
class BackpropInput3DOfTensor(BackpropInput3D):
    takes_tensor = True


@op("Conv3DBackpropFilter", traits=Trait.HEAVY)
class BackpropFilter3DOfTensor(BackpropFilter3D):
    takes_tensor = True
