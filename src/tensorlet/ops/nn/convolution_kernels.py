"""Grouped convolution over any number of axes, and its two transposes.

Data is [batch, *lengths, channels] and a filter is [*taps, channels per group, outputs].
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tensorlet.core.limits import check_deadline
from tensorlet.core.spec import Array
from tensorlet.ops.nn.sliding import Index, Windows, each_tap, output_shape, patches

_BLOCK = 1 << 20
"""How many elements of patches are copied out for one product, so that they stay in the cache."""


def convolve(x: Array, filter: Array, windows: Windows) -> Array:
    depth, outputs = filter.shape[-2:]
    y = np.zeros(output_shape(len(x), windows, outputs), x.dtype)
    if y.size == 0 or x.size == 0 or filter.size == 0:
        return y
    groups = x.shape[-1] // depth
    if depth == 1 and groups > 1:
        for tap, at_output, at_input in each_tap(windows):
            y[at_output] += _repeat_channels(x[at_input], outputs) * filter[tap][0]
        return y
    view = patches(x, windows)
    matrices = _by_group(filter, groups)
    for block in _blocks(view):
        product = _patch_rows(view[block], groups, matrices.shape[1]) @ matrices
        y[block] = product.transpose(1, 0, 2).reshape(y[block].shape)
    return y


def convolve_taps(x: Array, filter: Array, windows: Windows, kept: Array) -> Array:
    """A convolution whose outputs each have only the taps marked in `kept`, [*taps, outputs]."""
    y = np.zeros(output_shape(len(x), windows, filter.shape[-1]), x.dtype)
    groups = x.shape[-1] // filter.shape[-2]
    for tap, at_output, at_input in each_tap(windows):
        product = _by_group(x[at_input], groups) @ _by_group(filter[tap], groups)
        y[at_output] += np.where(
            kept[tap], product.transpose(1, 0, 2).reshape(y[at_output].shape), 0
        )
    return y


def input_gradient(dy: Array, filter: Array, windows: Windows, channels: int) -> Array:
    depth, outputs = filter.shape[-2:]
    dx = np.zeros((len(dy), *(window.length for window in windows), channels), dy.dtype)
    if dx.size == 0 or dy.size == 0 or filter.size == 0:
        return dx
    groups = channels // depth
    rows = _by_group(dy, groups)
    for tap, at_output, at_input in each_tap(windows):
        if outputs == groups and depth == 1:
            dx[at_input] += dy[at_output] * filter[tap][0]
        else:
            product = rows @ _by_group(filter[tap], groups).transpose(0, 2, 1)
            dx[at_input] += product.transpose(1, 0, 2).reshape(*dy.shape[:-1], -1)[at_output]
    return dx


def filter_gradient(x: Array, dy: Array, windows: Windows, shape: Sequence[int]) -> Array:
    depth, outputs = shape[-2:]
    if x.size == 0 or dy.size == 0 or 0 in shape:
        return np.zeros(shape, x.dtype)
    groups = x.shape[-1] // depth
    if depth == 1 and groups > 1:
        result = np.zeros(shape, x.dtype)
        for tap, at_output, at_input in each_tap(windows):
            products = _repeat_channels(x[at_input], outputs) * dy[at_output]
            result[tap] = products.reshape(-1, outputs).sum(axis=0)
        return result
    view = patches(x, windows)
    width = math.prod(shape[:-1])
    total = np.zeros((groups, width, outputs // groups), x.dtype)
    for block in _blocks(view):
        rows = _patch_rows(view[block], groups, width)
        total += rows.transpose(0, 2, 1) @ _by_group(dy[block], groups)
    return total.transpose(1, 0, 2).reshape(shape)


def _repeat_channels(x: Array, channels: int) -> Array:
    return x if x.shape[-1] == channels else np.repeat(x, channels // x.shape[-1], axis=-1)


def _by_group(array: Array, groups: int) -> Array:
    """[..., groups * n] as [groups, rows, n]."""
    return array.reshape(-1, groups, array.shape[-1] // groups).transpose(1, 0, 2)


def _patch_rows(view: Array, groups: int, width: int) -> Array:
    """Patches as one matrix per group, with a row for each output position."""
    split = view.reshape(*view.shape[:-1], groups, -1)
    return np.moveaxis(split, -2, 0).reshape(groups, -1, width)


def _blocks(view: Array) -> Iterator[Index]:
    """Cuts patches into runs of whole images or, where one is too large, of rows or pixels."""
    positions = view.shape[: view.ndim // 2]
    axis, size = 0, view.size // positions[0]
    while size > _BLOCK and axis + 1 < len(positions):
        axis += 1
        size //= positions[axis]
    at_once = max(_BLOCK // size, 1)
    for outer in np.ndindex(positions[:axis]):
        for start in range(0, positions[axis], at_once):
            check_deadline()
            yield *(slice(index, index + 1) for index in outer), slice(start, start + at_once)
