"""Maximum and average pools."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.limits import check_deadline
from tensorlet.core.registry import op
from tensorlet.core.shapes import Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.core.windows import Window
from tensorlet.ops.gradient_support import Gradients, shape_of
from tensorlet.ops.nn.sliding import Sliding, Windows, lowest, output_shape


class Pool(Sliding):
    """The geometry that a pool shares with its gradients."""

    widens = True
    suffix: ClassVar[str] = ""
    """What follows `MaxPool` or `AvgPool` in the names of the family."""

    ksize: tuple[int, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_steps("ksize", self.ksize)
        if any(max(pads) >= taps for pads, taps in zip(self.pad_pairs(), self.ksize)):
            raise InvalidArgumentError(
                f"explicit_paddings {list(self.explicit_paddings)} must each be less than the "
                f"window, {list(self.ksize)}"
            )

    def windows(self, x_shape: Sequence[int]) -> list[Window]:
        """One for each spatial axis. `x_shape` is in the op's own layout."""
        return self.windows_for(x_shape, self.split(self.ksize)[1])

    def result_dims(self, x_shape: Dims) -> Dims:
        return self.output_dims(x_shape, self.split(self.ksize)[1], self.split(x_shape)[2])

    def geometry(self) -> dict[str, Any]:
        """The attrs that the whole family has."""
        attrs = {
            "ksize": self.ksize,
            "strides": self.strides,
            "padding": self.padding,
            "data_format": self.data_format,
        }
        if self.explicit_paddings:
            attrs["explicit_paddings"] = self.explicit_paddings
        return attrs

    def relative(self, name: str, *inputs: Any) -> Any:
        """Applies another op of the family; `name` has `{}` in place of the suffix."""
        return getattr(raw, name.format(self.suffix))(*inputs, **self.geometry())

    def as_planar_pools(self, op_type: str, x: Any) -> Any:
        """The pool as NHWC pools: one over the last two spatial axes, then one over the first."""
        taps, strides = self.split(self.ksize)[1], self.split(self.strides)[1]
        x = self.to_channels_last(self.trimmed(x, taps))
        attrs: dict[str, Any] = {"padding": self.padding}
        if self.explicit_paddings:
            pairs = self.split(self.pad_pairs())[1]
            attrs["explicit_paddings"] = [0, 0, *pairs[0], *pairs[1], 0, 0]

        def pool(planes: Any, taps: Sequence[int], strides: Sequence[int]) -> Any:
            apply = getattr(raw, op_type)
            return apply(planes, ksize=[1, *taps, 1], strides=[1, *strides, 1], **attrs)

        if self.rank == 4:
            return self.to_own_layout(pool(x, taps, strides))
        batch, depth, *image = x.spec.shape
        y = pool(raw.Reshape(x, [batch * depth, *image]), taps[1:], strides[1:])
        _, height, width, channels = y.spec.shape
        y = raw.Reshape(y, [batch, depth, height * width, channels])
        y = pool(y, [taps[0], 1], [strides[0], 1])
        return self.to_own_layout(raw.Reshape(y, [*y.spec.shape[:2], height, width, channels]))


class VolumetricPool(Pool):
    rank = 5
    suffix = "3D"
    batch_step_error = InvalidArgumentError


def reduce_windows(x: Array, windows: Windows, combine: np.ufunc, initial: Any) -> Array:
    """Reduces each window of data with the channels last, one axis at a time."""
    for axis, window in enumerate(windows, 1):
        if window.output == 1 and window.taps - window.before >= window.length > 0:
            x = combine.reduce(x, axis, keepdims=True, initial=initial)
            continue
        y = np.full((*x.shape[:axis], window.output, *x.shape[axis + 1 :]), initial, x.dtype)
        leading = (slice(None),) * axis
        for _, outputs, inputs in window.overlaps():
            check_deadline()
            target = y[*leading, outputs]
            combine(target, x[*leading, inputs], out=target)
        x = y
    return x


def window_sizes(windows: Windows, dtype: np.dtype[Any]) -> Array:
    """How many real inputs each window holds, as [1, *outputs, 1]."""
    if all(w.taps <= w.length and not w.is_padded for w in windows):
        return np.full(output_shape(1, windows, 1), math.prod(w.taps for w in windows), dtype)
    ones = np.ones((1, *(window.length for window in windows), 1), dtype)
    return reduce_windows(ones, windows, np.add, 0)


@op("MaxPool", traits=Trait.HEAVY | Trait.BATCHED | Trait.SELECTING)
class MaxPool(Pool):
    """Pools over the spatial axes, or else over disjoint runs of channels."""

    T: DType

    def __post_init__(self) -> None:
        self.check_positive("ksize", self.ksize)
        self.check_positive("strides", self.strides)
        batch_taps, taps, self.channel_taps = self.split(self.ksize)
        if self.channel_taps == 1:
            super().__post_init__()
            return
        self.check_layout()
        self.dilations = (1,) * self.rank
        batch_stride, strides, channel_stride = self.split(self.strides)
        others = {batch_taps, batch_stride, *taps, *strides}
        if others != {1} or channel_stride != self.channel_taps or self.explicit_paddings:
            raise UnimplementedError(
                "a pool over channels must be over nothing else, with no padding and a stride "
                f"equal to its window, but ksize is {list(self.ksize)} and strides is "
                f"{list(self.strides)}"
            )

    def infer(self, x: Spec) -> Shape:
        batch, lengths, channels = self.split(self.result_dims(x.require_rank(self.rank)))
        if channels is None:
            return self.join(batch, lengths, None)
        if channels % self.channel_taps:
            raise UnimplementedError(
                f"a window of {self.channel_taps} does not divide the {channels} channels evenly"
            )
        return self.join(batch, lengths, channels // self.channel_taps)

    def run(self, x: Array) -> Array:
        x = self.trimmed(x, self.split(self.ksize)[1])
        windows = self.windows(x.shape)
        x = self.channels_last(x)
        if self.channel_taps > 1:
            runs = x.reshape(*x.shape[:-1], x.shape[-1] // self.channel_taps, self.channel_taps)
            return self.own_layout(runs.max(axis=-1))
        if self.T.is_floating:
            # TensorFlow's 2-D kernel starts from the lowest finite number, and skips NaN. What its
            # 3-D kernel makes of NaN depends on the place and the number of channels.
            x = np.fmax(x, x.dtype.type(self.T.min))
        return self.own_layout(reduce_windows(x, windows, np.maximum, lowest(x.dtype)))

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (self.relative("MaxPool{}Grad", x, y, dy),)

    def decompose(self, x: Any) -> Any:
        if self.channel_taps > 1:
            x = self.to_channels_last(x)
            *outer, channels = x.spec.shape
            runs = raw.Reshape(x, [*outer, channels // self.channel_taps, self.channel_taps])
            return self.to_own_layout(raw.Max(runs, -1))
        return None if self.data_format == "NHWC" else self.as_planar_pools("MaxPool", x)


@op("MaxPool3D", traits=Trait.HEAVY)
class MaxPool3D(VolumetricPool, MaxPool):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.channel_taps > 1:
            raise UnimplementedError(f"ksize must be 1 for the channels, but is {list(self.ksize)}")


@op("AvgPool", traits=Trait.HEAVY | Trait.BATCHED | Trait.ROUNDS_ONCE)
class AvgPool(Pool):
    """Padding does not count towards the average."""

    def infer(self, x: Spec) -> Shape:
        return self.result_dims(x.require_rank(self.rank))

    def run(self, x: Array) -> Array:
        x = self.trimmed(x, self.split(self.ksize)[1])
        windows = self.windows(x.shape)
        sums = reduce_windows(self.channels_last(x), windows, np.add, 0)
        return self.own_layout(sums / window_sizes(windows, x.dtype))

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (self.relative("AvgPool{}Grad", shape_of(x), dy),)

    def decompose(self, x: Any) -> Any:
        return None if self.data_format == "NHWC" else self.as_planar_pools("AvgPool", x)


@op("AvgPool3D", traits=Trait.HEAVY)
class AvgPool3D(VolumetricPool, AvgPool):
    pass
