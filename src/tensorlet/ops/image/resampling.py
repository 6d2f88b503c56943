"""Resampling along one axis: each output is a weighted sum of a few inputs.

Positions are worked out in float32, step by step as TensorFlow does, since their rounding decides
which pixels are read.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorlet.core.limits import check_deadline, require_working_memory
from tensorlet.core.spec import Array
from tensorlet.ops.loops import loop
from tensorlet.ops.rounding import round_away

_LEAST_TOTAL = 1000 * np.finfo(np.float32).tiny
_BYTES_PER_TAP = 40
"""Of all the arrays that `filtered` holds at once."""
_CUBIC_STEPS = 1024
"""TensorFlow reads the bicubic weights from a table with this many steps to a pixel."""


class Resampler(NamedTuple):
    """Both arrays are [taps, outputs]. Along the outputs, the indices never fall."""

    indices: Array
    weights: Array

    def apply(self, x: Array, axis: int) -> Array:
        y = np.zeros((*x.shape[:axis], self.indices.shape[1], *x.shape[axis + 1 :]), np.float32)
        if y.size and self._mixes(x, y, axis, is_transposed=False):
            return y
        for indices, weights in zip(self.indices, self.weights):
            check_deadline()
            y += x.take(indices, axis) * along(weights, axis)
        return y

    def transpose(self, dy: Array, axis: int, length: int) -> Array:
        """Hands each output back to the inputs that made it."""
        dx = np.zeros((*dy.shape[:axis], length, *dy.shape[axis + 1 :]), dy.dtype)
        if dx.size == 0 or dy.size == 0 or self._mixes(dy, dx, axis, is_transposed=True):
            return dx
        for indices, weights in zip(self.indices, self.weights):
            check_deadline()
            np.add.at(dx.swapaxes(0, axis), indices, (dy * along(weights, axis)).swapaxes(0, axis))
        return dx

    def _mixes(self, x: Array, y: Array, axis: int, *, is_transposed: bool) -> bool:
        x, y = (z.reshape(math.prod(z.shape[:axis]), z.shape[axis], -1) for z in (x, y))
        return _mix.natively(x, y, *self, is_transposed) is not None


@loop(narrow=("x", "y"))
def _mix(x: Array, y: Array, indices: Array, weights: Array, is_transposed: bool) -> None:
    for outer in range(len(x)):
        sources, targets = x[outer], y[outer]
        for tap in range(len(indices)):
            for place in range(indices.shape[1]):
                if is_transposed:
                    targets[indices[tap, place]] += sources[place] * weights[tap, place]
                else:
                    targets[place] += sources[indices[tap, place]] * weights[tap, place]


def axes_in_order(lengths: Sequence[int], size: Sequence[int]) -> tuple[int, int]:
    """Rows first, unless the image between the two steps would be larger than either end."""
    (height, width), (new_height, new_width) = lengths, size
    return (2, 1) if new_height > height and width > new_width else (1, 2)


def along(vector: Array, axis: int) -> Array:
    """`vector` in a shape that broadcasts along this axis of NHWC data."""
    return vector.reshape(-1, *[1] * (3 - axis))


class Grid(NamedTuple):
    """How the outputs of one axis lie over its inputs."""

    length: int
    size: int
    align_corners: bool = False
    half_pixel_centers: bool = False

    @property
    def step(self) -> np.float32:
        ends = int(self.align_corners and self.size > 1)
        return np.float32(self.length - ends) / np.float32(self.size - ends)

    def positions(self) -> Array:
        outputs = np.arange(self.size, dtype=np.float32)
        return (outputs + 0.5) * self.step - 0.5 if self.half_pixel_centers else outputs * self.step

    def clipped(self, indices: Array) -> Array:
        return indices.astype(np.intp).clip(0, self.length - 1)


def nearest(grid: Grid) -> Resampler:
    positions = (np.arange(grid.size, dtype=np.float32) + 0.5 * grid.half_pixel_centers) * grid.step
    indices = grid.clipped(round_away(positions) if grid.align_corners else positions)
    return Resampler(indices[None], np.ones((1, grid.size), np.bool_))


def linear(grid: Grid) -> Resampler:
    positions = grid.positions()
    fractions = positions - np.floor(positions)
    indices = grid.clipped(np.stack([np.floor(positions), np.ceil(positions)]))
    return Resampler(indices, np.stack([1 - fractions, fractions]))


def _cubic(distance: Array, sharpness: float) -> Array:
    """Keys' family of interpolating cubics."""
    near = ((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * sharpness
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def cubic(grid: Grid) -> Resampler:
    positions = grid.positions()
    offsets = np.arange(-1, 3)[:, None]
    fractions = np.rint((positions - np.floor(positions)) * _CUBIC_STEPS) / _CUBIC_STEPS
    wanted = np.floor(positions).astype(np.intp) + offsets
    indices = grid.clipped(wanted)
    sharpness = -0.5 if grid.half_pixel_centers else -0.75
    weights = _cubic(np.abs(fractions - offsets), sharpness).astype(np.float32)
    if grid.half_pixel_centers:
        weights = _normalized(weights * (indices == wanted))
    return Resampler(indices, weights)


def area(grid: Grid) -> Resampler:
    """The weights are the lengths covered; they add up to the step, not to 1."""
    if grid.step == 0:
        return nearest(grid)
    edges = np.arange(grid.size + 1, dtype=np.float32) * grid.step
    start, stop = edges[:-1], edges[1:]
    count = int((np.ceil(stop) - np.floor(start)).max())
    cells = np.floor(start) + np.arange(count, dtype=np.float32)[:, None]
    covered = np.minimum(cells + 1, stop) - np.maximum(cells, start)
    return Resampler(grid.clipped(cells), covered.clip(0))


def _normalized(weights: Array) -> Array:
    total = weights.sum(axis=0)
    return np.where(np.abs(total) >= _LEAST_TOTAL, weights * (1 / total), 0)


class Kernel(NamedTuple):
    radius: float
    weight: Callable[[Array], Array]
    """Of a distance within the radius."""


def _lanczos(radius: int) -> Kernel:
    return Kernel(radius, lambda x: np.sinc(x) * np.sinc(x / radius))


def _mitchell(x: Array) -> Array:
    far = ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, (7 / 6 * x - 2) * x * x + 8 / 9, far)


KERNELS = {
    "lanczos1": _lanczos(1),
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
    "gaussian": Kernel(1.5, lambda x: np.exp(-2 * x * x)),
    "box": Kernel(1, lambda x: (1 - np.sign(x - 0.5)) / 2),
    "triangle": Kernel(1, lambda x: 1 - x),
    "keyscubic": Kernel(2, lambda x: _cubic(x, -0.5)),
    "mitchellcubic": Kernel(2, _mitchell),
}


def filtered(
    grid: Grid, kernel: Kernel, scale: np.float32, translation: np.float32, antialias: bool
) -> Resampler:
    """Samples through a kernel, which with `antialias` widens as the image shrinks."""
    step = 1 / scale
    centres = (np.arange(grid.size, dtype=np.float32) + 0.5) * step + -step * translation
    widening = max(step, np.float32(1)) if antialias else np.float32(1)
    reach = kernel.radius * widening
    first = np.nan_to_num(np.ceil(centres - reach - 0.5)).clip(0, grid.length - 1)
    last = np.floor(centres + reach - 0.5).clip(0, grid.length - 1)
    count = int(min(2 * np.ceil(reach) + 1, grid.length))
    require_working_memory(_BYTES_PER_TAP * count * grid.size)
    sources = first + np.arange(count, dtype=np.float32)[:, None]
    distances = np.abs((sources + 0.5 - centres) * (1 / widening))
    counts = (sources <= last) & (distances < kernel.radius)
    counts &= (centres >= 0) & (centres <= grid.length)
    weights = np.where(counts, kernel.weight(distances), 0)
    return Resampler(grid.clipped(sources), _normalized(weights))
