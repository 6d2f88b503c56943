"""Convolutions in one to three dimensions: plain, grouped and depthwise."""

from collections.abc import Sequence
from typing import Any, ClassVar

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import op
from tensorlet.core.shapes import Dim, Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.core.windows import Window
from tensorlet.ops.gradient_support import Gradients, shape_of
from tensorlet.ops.nn.convolution_kernels import convolve
from tensorlet.ops.nn.sliding import Sliding, planar_attrs

_MOST_STACKED_CHANNELS = 16


class Convolution(Sliding):
    """The geometry that a convolution shares with its gradients."""

    ignored = ("use_cudnn_on_gpu",)
    widens = True

    family: ClassVar[tuple[str, str, str]] = (
        "Conv2D",
        "Conv2DBackpropInput",
        "Conv2DBackpropFilter",
    )
    """The op itself, and those that give the gradients of its input and its filter."""

    def windows(self, x_shape: Sequence[int], filter_shape: Sequence[int]) -> list[Window]:
        """One for each spatial axis. `x_shape` is in the op's own layout."""
        return self.windows_for(x_shape, filter_shape[:-2])

    def result_dims(self, x_shape: Dims, filter_shape: Dims) -> Dims:
        if 0 in filter_shape[:-2]:
            raise InvalidArgumentError(f"the filter has no taps: {shapes.describe(filter_shape)}")
        channels = self.result_channels(self.split(x_shape)[2], *filter_shape[-2:])
        return self.output_dims(x_shape, filter_shape[:-2], channels)

    def result_channels(self, channels: Dim, depth: Dim, outputs: Dim) -> Dim:
        if channels is None or depth is None:
            return outputs
        if depth == 0 or channels % depth:
            raise InvalidArgumentError(
                f"the input has {channels} channels, which is not a multiple of the filter's "
                f"input depth, {depth}"
            )
        groups = channels // depth
        if outputs and groups and outputs % groups:
            raise InvalidArgumentError(
                f"the filter's {outputs} output channels do not divide into {groups} groups"
            )
        return outputs

    def grouped_shape(self, filter_shape: Sequence[int]) -> tuple[int, ...]:
        """The shape in which the kernels take the filter."""
        return tuple(filter_shape)

    def geometry(self) -> dict[str, Any]:
        """The attrs that the whole family has."""
        attrs = {
            "strides": self.strides,
            "dilations": self.dilations,
            "padding": self.padding,
            "data_format": self.data_format,
        }
        if self.explicit_paddings:
            attrs["explicit_paddings"] = self.explicit_paddings
        return attrs

    def forward(self, x: Any, filter: Any) -> Any:
        return getattr(raw, self.family[0])(x, filter, **self.geometry())

    def backprop_input(self, x: Any, filter: Any, dy: Any) -> Any:
        if self._has_groups(x, filter):
            return raw.Conv2DBackpropInputV2(x, filter, dy, **self.geometry())
        return getattr(raw, self.family[1])(shape_of(x), filter, dy, **self.geometry())

    def backprop_filter(self, x: Any, filter: Any, dy: Any) -> Any:
        if self._has_groups(x, filter):
            return raw.Conv2DBackpropFilterV2(x, filter, dy, **self.geometry())
        return getattr(raw, self.family[2])(x, shape_of(filter), dy, **self.geometry())

    def _has_groups(self, x: Any, filter: Any) -> bool:
        """Of the 2-D gradient ops, only the V2 forms take groups."""
        depths = {x.spec.dim(1 if self.channels_first else -1), filter.spec.dim(-2)}
        return self.rank == 4 and len(depths - {None}) == 2


class Depthwise(Convolution):
    """A filter [*taps, channels, multiplier] is a grouped one with a group for each channel."""

    batch_step_error = InvalidArgumentError
    family = (
        "DepthwiseConv2dNative",
        "DepthwiseConv2dNativeBackpropInput",
        "DepthwiseConv2dNativeBackpropFilter",
    )

    def result_channels(self, channels: Dim, depth: Dim, outputs: Dim) -> Dim:
        depth = shapes.merge_dims(channels, depth, "the input's channels and the filter's depth")
        return shapes.size_of((depth, outputs))

    def grouped_shape(self, filter_shape: Sequence[int]) -> tuple[int, ...]:
        *taps, depth, multiplier = filter_shape
        return (*taps, 1, depth * multiplier)


class Volumetric(Convolution):
    rank = 5
    data_format = "NDHWC"
    batch_step_error = InvalidArgumentError
    family = ("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2")


def convolve_2d(op_type: str, x: Any, filter: Any, windows: Sequence[Window]) -> Any:
    """Applies Conv2D or DepthwiseConv2dNative with these windows, to NHWC data."""
    return getattr(raw, op_type)(x, filter, **planar_attrs(windows))


@op("Conv2D", traits=Trait.HEAVY | Trait.GEMM | Trait.BATCHED | Trait.ROUNDS_ONCE)
class Conv2D(Convolution):
    def infer(self, x: Spec, filter: Spec) -> Shape:
        filter_shape = filter.require_rank(self.rank, "the filter")
        return self.result_dims(x.require_rank(self.rank), filter_shape)

    def run(self, x: Array, filter: Array) -> Array:
        x = self.trimmed(x, filter.shape[:-2])
        windows = self.windows(x.shape, filter.shape)
        grouped = filter.reshape(self.grouped_shape(filter.shape))
        return self.own_layout(convolve(self.channels_last(x), grouped, windows))

    def gradient(self, dy: Any, y: Any, x: Any, filter: Any) -> Gradients:
        return (
            lambda: self.backprop_input(x, filter, dy),
            lambda: self.backprop_filter(x, filter, dy),
        )

    def decompose(self, x: Any, filter: Any) -> Any:
        if not self.channels_first:
            return None
        windows = self.windows(x.spec.shape, filter.spec.shape)
        y = convolve_2d(self.family[0], self.to_channels_last(x), filter, windows)
        return self.to_own_layout(y)


@op("DepthwiseConv2dNative", traits=Trait.HEAVY | Trait.BATCHED | Trait.ROUNDS_ONCE)
class DepthwiseConv2D(Depthwise, Conv2D):
    pass


@op("Conv3D", traits=Trait.HEAVY | Trait.ROUNDS_ONCE)
class Conv3D(Volumetric, Conv2D):
    def infer(self, x: Spec, filter: Spec) -> Shape:
        if filter.size == 0:
            raise InvalidArgumentError(f"the filter is empty: {shapes.describe(filter.shape)}")
        return super().infer(x, filter)

    def decompose(self, x: Any, filter: Any) -> Any:
        """A sum of one Conv2D for each tap in depth, with the depth as part of the batch.

        With few channels, the taps are stacked into one, whose sums are then long enough to pay.
        """
        x = self.trimmed(x, filter.spec.shape[:-2])
        deep, *flat = self.windows(x.spec.shape, filter.spec.shape)
        if not (x.spec.size and filter.spec.size and all(w.output for w in (deep, *flat))):
            return None
        x = self.to_channels_last(x)
        batch, _, *image = x.spec.shape
        if deep.is_padded:
            x = raw.Pad(x, [[0, 0], [deep.before, deep.after], [0, 0], [0, 0], [0, 0]])
        reach = (deep.output - 1) * deep.stride + 1
        frames = [
            raw.Reshape(x[:, start : start + reach : deep.stride], [-1, *image])
            for start in range(0, deep.span, deep.dilation)
        ]
        filters = [filter[tap] for tap in range(deep.taps)]
        if deep.taps > 1 and image[-1] == filter.spec.shape[-2] <= _MOST_STACKED_CHANNELS:
            frames, filters = [raw.ConcatV2(frames, -1)], [raw.ConcatV2(filters, -2)]
        y = raw.AddN([convolve_2d("Conv2D", *pair, flat) for pair in zip(frames, filters)])
        return self.to_own_layout(raw.Reshape(y, [batch, deep.output, *y.spec.shape[1:]]))


@op("Conv", traits=Trait.HEAVY)
class Conv(Convolution):
    """One to three spatial axes, behind any number of batch axes."""

    batch_dims: int
    groups: int

    def __post_init__(self) -> None:
        self.rank = len(self.strides)
        if not 3 <= self.rank <= 5:
            raise InvalidArgumentError(f"strides must hold 3 to 5 numbers: {list(self.strides)}")
        if self.batch_dims < 0 or self.groups < 1:
            raise InvalidArgumentError(
                f"batch_dims {self.batch_dims} or groups {self.groups} is out of range"
            )
        super().__post_init__()

    def infer(self, x: Spec, filter: Spec) -> Shape:
        dims = x.require_rank(self.batch_dims + self.rank - 1)
        batch, single = dims[: self.batch_dims], (1, *dims[self.batch_dims :])
        filter_shape = filter.require_rank(self.rank, "the filter")
        shapes.merge_dims(
            self.split(single)[2],
            shapes.size_of((self.groups, filter_shape[-2])),
            "the input's channels and the filter's depth times attr 'groups'",
        )
        return (*batch, *self.result_dims(single, filter_shape)[1:])

    def run(self, x: Array, filter: Array) -> Array:
        batch = x.shape[: self.batch_dims]
        x = x.reshape(shapes.size_of(batch) or 0, *x.shape[self.batch_dims :])
        x = self.trimmed(x, filter.shape[:-2])
        y = convolve(self.channels_last(x), filter, self.windows(x.shape, filter.shape))
        y = self.own_layout(y)
        return y.reshape(*batch, *y.shape[1:])

    def decompose(self, x: Any, filter: Any) -> Any:
        if self.rank != 4 or not x.spec.size:
            return None
        batch = x.spec.shape[: self.batch_dims]
        x = raw.Reshape(x, [-1, *x.spec.shape[self.batch_dims :]])
        windows = self.windows(x.spec.shape, filter.spec.shape)
        y = self.to_own_layout(convolve_2d("Conv2D", self.to_channels_last(x), filter, windows))
        return raw.Reshape(y, [*batch, *y.spec.shape[1:]])
