"""Images cut into patches or blocks, and put together again."""

from typing import Any

import numpy as np

import tensorlet as tl
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops.tensors import convert_to_tensor, shape
from tensorlet.core.dispatch import raw
from tensorlet.everyday.support import per_axis


def _patch_places(size: Any, kernel_size: Any, dilation: Any, padding: Any, stride: Any) -> Any:
    """The pixel under each tap (rows) of each patch (columns), in the flat padded image."""
    settings = (
        per_axis(value, 2, "a window") for value in (kernel_size, dilation, padding, stride)
    )
    along = []
    for length, taps, rate, pad, step in zip(size, *settings):
        starts = tl.range(0, length + 2 * pad - (taps - 1) * rate, step)
        along.append(starts + rate * np.arange(taps, dtype=np.int32)[:, None])
    rows, columns = along
    width = size[1] + 2 * per_axis(padding, 2, "padding")[1]
    places = rows[:, None, :, None] * width + columns[None, :, None, :]
    return knp.reshape(places, [rows.shape[0] * columns.shape[0], -1])


def unfold(
    input: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Any:
    x = convert_to_tensor(input)
    batch, channels, *size = shape(x)
    places = _patch_places(size, kernel_size, dilation, padding, stride)
    x = raw.Pad(x, [[0, 0], [0, 0], *([pad, pad] for pad in per_axis(padding, 2, "padding"))])
    patches = tl.gather(knp.reshape(x, [batch, channels, -1]), places, axis=2)
    return knp.reshape(patches, [batch, channels * places.shape[0], shape(places)[1]])


def fold(
    x: Any, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Any:
    x, size = convert_to_tensor(x), per_axis(output_size, 2, "output_size")
    places = _patch_places(size, kernel_size, dilation, padding, stride)
    batch, channels = shape(x)[0], shape(x)[1] // places.shape[0]
    taps = knp.transpose(knp.reshape(x, [batch, channels, *shape(places)]), [2, 3, 0, 1])
    top, left = per_axis(padding, 2, "padding")
    height, width = size[0] + 2 * top, size[1] + 2 * left
    pixels = raw.UnsortedSegmentSum(taps, places, height * width)
    image = knp.reshape(knp.moveaxis(pixels, 0, -1), [batch, channels, height, width])
    return image[..., top : height - top, left : width - left]


def depth_to_space(x: Any, block_size: int, data_format: str = "channels_last") -> Any:
    x = convert_to_tensor(x)
    if data_format == "channels_last":
        return tl.nn.depth_to_space(x, block_size)
    batch, depth, height, width = shape(x)
    channels = depth // block_size**2
    x = knp.reshape(x, [batch, channels, block_size, block_size, height, width])
    x = knp.transpose(x, [0, 1, 4, 2, 5, 3])
    return knp.reshape(x, [batch, channels, height * block_size, width * block_size])


def space_to_depth(x: Any, block_size: int, data_format: str = "channels_last") -> Any:
    x = convert_to_tensor(x)
    if data_format == "channels_last":
        return tl.nn.space_to_depth(x, block_size)
    batch, channels, height, width = shape(x)
    rows, columns = height // block_size, width // block_size
    x = knp.reshape(x, [batch, channels, rows, block_size, columns, block_size])
    x = knp.transpose(x, [0, 1, 3, 5, 2, 4])
    return knp.reshape(x, [batch, channels * block_size**2, rows, columns])
