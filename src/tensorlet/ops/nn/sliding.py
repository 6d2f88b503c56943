"""What the ops that slide a window over their input have in common."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, InvalidValueError, UnimplementedError
from tensorlet.core.limits import check_deadline, require_working_memory
from tensorlet.core.registry import Op
from tensorlet.core.shapes import Dim, Dims
from tensorlet.core.spec import Array
from tensorlet.core.windows import Window

Windows = Sequence[Window]
Index = tuple[slice, ...]

_Item = TypeVar("_Item")
MOST_SLICES = 64


class Sliding(Op):
    """The layout, strides and padding of a convolution, a pool or the gradient of either.

    The defaults stand for the attrs that some of these ops lack.
    """

    rank: int = 4
    """Of the input: the batch, the spatial axes and the channels."""
    batch_step_error: ClassVar[type[Exception]] = UnimplementedError
    """What TensorFlow raises for a step along the batch or the channels."""

    strides: tuple[int, ...]
    padding: str
    data_format: str = "NHWC"
    dilations: tuple[int, ...] = ()
    explicit_paddings: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        self.check_layout()
        self.check_steps("strides", self.strides)
        self.dilations = self.dilations or (1,) * self.rank
        self.check_steps("dilations", self.dilations)

    def check_layout(self) -> None:
        if self.data_format == "NCHW_VECT_C":
            raise UnimplementedError("data_format 'NCHW_VECT_C' is a layout for cuDNN only")
        pads = list(self.explicit_paddings)
        count = 2 * self.rank if self.padding == "EXPLICIT" else 0
        if len(pads) != count:
            raise self.length_error(
                f"{self.padding} padding takes {count} explicit_paddings, but they are {pads}"
            )
        if pads:
            batch, _, channels = self.split(self.pad_pairs())
            if min(pads) < 0 or any(batch) or any(channels):
                raise InvalidArgumentError(
                    "explicit_paddings must not be negative, and must be 0 for the batch and the "
                    f"channels, but are {pads}"
                )

    def check_steps(self, name: str, steps: Sequence[int]) -> None:
        self.check_positive(name, steps)
        batch, _, channels = self.split(steps)
        if batch != 1 or channels != 1:
            raise self.batch_step_error(
                f"{name} must be 1 for the batch and the channels, but is {list(steps)}"
            )

    def check_positive(self, name: str, steps: Sequence[int]) -> None:
        if len(steps) != self.rank or min(steps) < 1:
            failure = InvalidArgumentError if len(steps) == self.rank else self.length_error
            raise failure(f"{name} must hold {self.rank} positive numbers, but is {list(steps)}")

    @property
    def length_error(self) -> type[InvalidArgumentError]:
        """TensorFlow builds a gradient, or a `Conv`, without a look at the attrs' lengths."""
        is_late = self.op_type == "Conv" or "Grad" in self.op_type or "Backprop" in self.op_type
        return InvalidArgumentError if is_late else InvalidValueError

    @property
    def channels_first(self) -> bool:
        return self.data_format.startswith(("NC", "CHANNELS_FIRST"))

    def split(self, items: Sequence[_Item]) -> tuple[_Item, tuple[_Item, ...], _Item]:
        """The batch, spatial and channel items, from one item per axis."""
        if self.channels_first:
            return items[0], tuple(items[2:]), items[1]
        return items[0], tuple(items[1:-1]), items[-1]

    def join(self, batch: _Item, spatial: Sequence[_Item], channels: _Item) -> tuple[_Item, ...]:
        return (batch, channels, *spatial) if self.channels_first else (batch, *spatial, channels)

    def window(self, axis: int, length: int, taps: int) -> Window:
        """The windows along the spatial axis with this number."""
        at = axis + (2 if self.channels_first else 1)
        pads = self.pad_pairs()[at] if self.explicit_paddings else (0, 0)
        return Window.of(length, taps, self.strides[at], self.dilations[at], self.padding, pads)

    def windows_for(self, x_shape: Sequence[int], taps: Sequence[int]) -> list[Window]:
        pairs = zip(self.split(x_shape)[1], taps)
        return [self.window(axis, *pair) for axis, pair in enumerate(pairs)]

    def output_dims(self, x_shape: Dims, taps: Dims, channels: Dim) -> Dims:
        batch, lengths, _ = self.split(x_shape)
        if self.padding == "SAME":
            taps = (1,) * len(lengths)  # They have no bearing on the number of windows.
        outputs = [
            None if length is None or count is None else self.window(axis, length, count).output
            for axis, (length, count) in enumerate(zip(lengths, taps))
        ]
        return self.join(batch, outputs, channels)

    def trimmed(self, x: Any, taps: Sequence[int]) -> Any:
        """An array or a tensor, from where its first window starts.

        In three dimensions, TensorFlow's forward ops centre SAME windows that fall short of the
        input. In fewer, and in the gradients, they start at its edge.
        """
        if self.rank != 5 or self.padding != "SAME":
            return x
        windows = self.windows_for(tuple(x.shape), taps)
        starts = [max(w.length - (w.output - 1) * w.stride - w.span, 0) // 2 for w in windows]
        return x[tuple(slice(at, None) for at in self.join(0, starts, 0))] if any(starts) else x

    def channels_last(self, x: Array) -> Array:
        return np.moveaxis(x, 1, -1) if self.channels_first else x

    def own_layout(self, y: Array) -> Array:
        return np.moveaxis(y, -1, 1) if self.channels_first else y

    def to_channels_last(self, x: Any) -> Any:
        """Like `channels_last`, with ops."""
        return raw.Transpose(x, [0, *range(2, self.rank), 1]) if self.channels_first else x

    def to_own_layout(self, y: Any) -> Any:
        """Like `own_layout`, with ops."""
        last = self.rank - 1
        return raw.Transpose(y, [0, last, *range(1, last)]) if self.channels_first else y

    def pad_pairs(self) -> list[tuple[int, int]]:
        return list(zip(self.explicit_paddings[::2], self.explicit_paddings[1::2]))


def padding_attrs(windows: Windows) -> dict[str, Any]:
    """The attrs that give these windows' padding to an op with the channels last."""
    if not any(window.is_padded for window in windows):
        return {"padding": "VALID"}
    pads = [pad for window in windows for pad in (window.before, window.after)]
    return {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *pads, 0, 0]}


def planar_attrs(windows: Windows) -> dict[str, Any]:
    """Those, with the strides and dilations, for a convolution or one of its gradients."""
    return padding_attrs(windows) | {
        "strides": [1, *(window.stride for window in windows), 1],
        "dilations": [1, *(window.dilation for window in windows), 1],
    }


def each_tap(windows: Windows) -> Iterator[tuple[tuple[int, ...], Index, Index]]:
    """Each tap in row-major order, with the outputs and the inputs that it joins.

    The indices are for arrays with the channels last, and leave out what falls on padding.
    """
    batch = slice(None)
    for overlaps in itertools.product(*(window.overlaps() for window in windows)):
        check_deadline()
        tap, outputs, inputs = zip(*overlaps)
        yield tap, (batch, *outputs), (batch, *inputs)


def output_shape(batch: int, windows: Windows, channels: int) -> tuple[int, ...]:
    return (batch, *(window.output for window in windows), channels)


def patches(x: Array, windows: Windows) -> Array:
    """A view [batch, *outputs, *taps, channels] of the input padded with zeros."""
    batch, channels = x.shape[0], x.shape[-1]
    shape = (batch, *(w.output for w in windows), *(w.taps for w in windows), channels)
    if 0 in shape:
        return np.zeros(shape, x.dtype)
    if any(window.is_padded for window in windows):
        lengths = [w.before + w.length + w.after for w in windows]
        require_working_memory(math.prod((batch, *lengths, channels, x.itemsize)))
        padded = np.zeros((batch, *lengths, channels), x.dtype)
        padded[:, *(slice(w.before, w.before + w.length) for w in windows)] = x
        x = padded
    axes = tuple(range(1, x.ndim - 1))
    view = np.lib.stride_tricks.sliding_window_view(x, [w.span for w in windows], axes)
    outputs = (slice(None, None, window.stride) for window in windows)
    taps = (slice(None, None, window.dilation) for window in windows)
    return np.moveaxis(view[:, *outputs, :, *taps], x.ndim - 1, -1)


def lowest(dtype: np.dtype[Any]) -> Any:
    """The least finite value, which is where TensorFlow starts a maximum."""
    return dtypes.of_numpy(dtype).min


def patches_with_ops(x: Any, windows: Windows) -> Any:
    """[batch, *outputs, taps * channels] from primitives; None if it would take too many nodes."""
    batch, channels = x.spec.shape[0], x.spec.shape[-1]
    taps = math.prod(window.taps for window in windows)
    shape = output_shape(batch, windows, taps * channels)
    if 0 in shape or not x.spec.size:
        return None
    if all(window.tiles_input for window in windows):
        split = [length for window in windows for length in (window.output, window.taps)]
        last = len(split) + 1
        order = [0, *range(1, last, 2), *range(2, last, 2), last]
        return raw.Reshape(raw.Transpose(raw.Reshape(x, [batch, *split, channels]), order), shape)
    if taps > MOST_SLICES:
        return None
    pieces = tap_slices(x, windows, 0)
    return pieces[0] if taps == 1 else raw.ConcatV2(pieces, -1)


def tap_slices(x: Any, windows: Windows, filler: float) -> list[Any]:
    """With ops: for each tap in row-major order, what it reads for all the outputs."""
    if any(window.is_padded for window in windows):
        margins = [[0, 0], *([w.before, w.after] for w in windows), [0, 0]]
        x = raw.PadV2(x, margins, filler) if filler else raw.Pad(x, margins)
    slices = [
        [
            slice(start, start + (w.output - 1) * w.stride + 1, w.stride)
            for start in range(0, w.span, w.dilation)
        ]
        for w in windows
    ]
    return [x[:, *index] for index in itertools.product(*slices)]
