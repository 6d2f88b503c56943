"""Every way to resize a batch of images, with the gradients."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import call
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, listing
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients, cast, shape_of
from tensorlet.ops.image import resampling
from tensorlet.ops.image.resampling import Grid, Resampler, along, axes_in_order
from tensorlet.ops.loops import loop

_LONGEST_KEPT = 2048
_kept = lru_cache(maxsize=16)(call)
"""The tables of a small image take longer to make than to apply."""


def image_size(size: Spec, what: str = "the size") -> Dims:
    """A height and a width, both positive."""
    shapes.merge(size.shape, (2,), f"the shape of {what} and that of a height and a width")
    dims = size.items() or (None, None)
    if any(dim is not None and dim <= 0 for dim in dims):
        raise InvalidArgumentError(f"{what} must be positive, but is {shapes.describe(dims)}")
    return dims


def image_dims(images: Spec) -> Dims:
    """The dimensions of a batch of images that each have a pixel."""
    dims = images.require_rank(4, "the images")
    if 0 in dims[1:3]:
        raise InvalidArgumentError(f"the images have no pixels: {shapes.describe(dims)}")
    return dims


def resized_dims(images: Spec, size: Spec) -> Dims:
    batch, _, _, channels = image_dims(images)
    if channels == 0:
        raise InvalidArgumentError("the images must have at least one channel")
    return (batch, *image_size(size), channels)


def _original_dims(dy: Spec, images: Spec) -> Dims:
    batch, _, _, channels = dy.require_rank(4, "the gradient")
    return (batch, *images.require_rank(4, "the images")[1:3], channels)


def _spread(dy: Array, resamplers: Sequence[Resampler], lengths: Sequence[int]) -> Array:
    for axis in axes_in_order(dy.shape[1:3], lengths):
        dy = resamplers[axis - 1].transpose(dy, axis, lengths[axis - 1])
    return dy


def _resampled(images: Array, resamplers: Sequence[Resampler], size: Sequence[int]) -> Array:
    images = images.astype(np.float32, copy=False)
    for axis in axes_in_order(images.shape[1:3], size):
        images = resamplers[axis - 1].apply(images, axis)
    return images


class Resizing(Op):
    widens = True
    method: Callable[[Grid], Resampler]

    align_corners: bool
    half_pixel_centers: bool = False

    def __post_init__(self) -> None:
        if self.align_corners and self.half_pixel_centers:
            raise InvalidArgumentError("align_corners and half_pixel_centers exclude each other")
        self.flags = {
            "align_corners": self.align_corners,
            "half_pixel_centers": self.half_pixel_centers,
        }

    def resamplers(self, lengths: Sequence[int], size: Sequence[int]) -> list[Resampler]:
        """Those of the rows and of the columns."""
        # These tables are needed even for an image without elements.
        require_memory(sum(map(int, size)) * dtypes.int64.size, "the table of pixels")
        grids = (Grid(length, int(new), **self.flags) for length, new in zip(lengths, size))
        return [
            (_kept if x.size + x.length <= _LONGEST_KEPT else call)(self.method, x) for x in grids
        ]


class Resize(Resizing):
    def infer(self, images: Spec, size: Spec) -> Shape:
        return resized_dims(images, size)

    def run(self, images: Array, size: Array) -> Array:
        return _resampled(images, self.resamplers(images.shape[1:3], size.tolist()), size.tolist())


class ResizeGrad(Resizing):
    def infer(self, dy: Spec, images: Spec) -> Shape:
        return _original_dims(dy, images)

    def run(self, dy: Array, images: Array) -> Array:
        lengths = images.shape[1:3]
        return _spread(dy, self.resamplers(lengths, dy.shape[1:3]), lengths)


def _take_pixels(images: Any, rows: Array, columns: Array) -> Any:
    """The pixels at these rows and columns of each image, with one GatherV2 on axis 0."""
    batch, height, width, channels = images.spec.shape
    indices = ((np.arange(batch)[:, None] * height + rows)[..., None] * width + columns).ravel()
    taken = raw.GatherV2(raw.Reshape(images, [-1, channels]), indices.astype(np.int32), 0)
    return raw.Reshape(taken, [batch, len(rows), len(columns), channels])


def _take_rows(images: Any, rows: Array) -> Any:
    batch, height, width, channels = images.spec.shape
    lines = raw.Reshape(images, [batch, height, 1, width * channels])
    taken = _take_pixels(lines, rows, np.zeros(1, np.intp))
    return raw.Reshape(taken, [batch, len(rows), width, channels])


def _can_gather(images: Any, size: Any) -> bool:
    return size.spec.value is not None and 0 < images.spec.size < 2**31


@op("ResizeBilinear", traits=Trait.ROUNDS_ONCE | Trait.SAMPLING)
class ResizeBilinear(Resize):
    """Interpolates across and then down, in TensorFlow's order, so that results round alike."""

    method = staticmethod(resampling.linear)

    def run(self, images: Array, size: Array) -> Array:
        if images.shape[1:3] == tuple(size):
            return images
        rows, columns = self.resamplers(images.shape[1:3], size.tolist())
        renumbered = rows.indices
        if renumbered.size < 2 * images.shape[1]:
            used, renumbered = np.unique(renumbered, return_inverse=True)
            images = images.take(used, 1)
        lines = _interpolate(images, columns.indices, columns.weights[1], 2)
        return _interpolate(lines, renumbered.reshape(2, -1), rows.weights[1], 1)

    def gradient(self, dy: Any, y: Any, images: Any, size: Any) -> Gradients:
        if not images.dtype.is_floating:
            return None, None
        return raw.ResizeBilinearGrad(dy, images, **self.flags), None

    def decompose(self, images: Any, size: Any) -> Any:
        if not _can_gather(images, size):
            return None
        images = cast(images, dtypes.float32)
        if images.spec.shape[1:3] == size.spec.items():
            return raw.Reshape(images, images.spec.shape)
        rows, columns = self.resamplers(images.spec.shape[1:3], size.spec.items())
        used, renumbered = np.unique(rows.indices, return_inverse=True)
        left, right = (_take_pixels(images, used, indices) for indices in columns.indices)
        lines = left + (right - left) * along(columns.weights[1], 2)
        top, bottom = (_take_rows(lines, indices) for indices in renumbered.reshape(2, -1))
        return top + (bottom - top) * along(rows.weights[1], 1)


@loop(narrow=("x", "out"))
def _interpolate_rows(x: Array, indices: Array, fractions: Array, out: Array) -> None:
    for outer in range(len(x)):
        rows, found = x[outer], out[outer]
        for place in range(len(found)):
            low, high = np.float32(rows[indices[0, place]]), np.float32(rows[indices[1, place]])
            found[place] = (high - low) * fractions[place] + low


def _interpolate(x: Array, indices: Array, fractions: Array, axis: int) -> Array:
    outer, inner = x.shape[:axis], x.shape[axis + 1 :]
    out = np.empty((math.prod(outer), len(fractions), math.prod(inner)), np.float32)
    rows = x.reshape(len(out), x.shape[axis], out.shape[2])
    if _interpolate_rows.natively(rows, indices, fractions, out) is not None:
        return out.reshape(*outer, len(fractions), *inner)
    low, high = (x.take(side, axis).astype(np.float32, copy=False) for side in indices)
    high -= low
    # Spelling the fractions out over the channels gives NumPy long rows to work along.
    high *= np.repeat(along(fractions, axis), x.shape[3] if axis == 2 else 1, axis=-1)
    high += low
    return high


@op("ResizeBilinearGrad", traits=Trait.SAMPLING)
class ResizeBilinearGrad(ResizeGrad):
    differentiable = False
    method = staticmethod(resampling.linear)

    def run(self, dy: Array, images: Array) -> Array:
        if images.dtype != np.float64:
            return super().run(dy, images)
        # TensorFlow finds each corner's share in float32, and only then sums in the result's type.
        height, width = images.shape[1:3]
        rows, columns = self.resamplers((height, width), dy.shape[1:3])
        dx = np.zeros((len(dy), height, width, dy.shape[3]))
        for row, down in zip(*rows):
            for column, across in zip(*columns):
                share = dy * along(down, 1) * along(across, 2)
                np.add.at(dx, np.ix_(range(len(dy)), row, column), share)
        return dx


@op("ResizeBicubic", traits=Trait.SAMPLING)
class ResizeBicubic(Resize):
    method = staticmethod(resampling.cubic)

    def gradient(self, dy: Any, y: Any, images: Any, size: Any) -> Gradients:
        if images.dtype not in (dtypes.float32, dtypes.float64):
            return None, None
        return raw.ResizeBicubicGrad(dy, images, **self.flags), None


@op("ResizeBicubicGrad", traits=Trait.SAMPLING)
class ResizeBicubicGrad(ResizeGrad):
    method = staticmethod(resampling.cubic)


@op("ResizeArea", traits=Trait.SAMPLING)
class ResizeArea(Resize):
    method = staticmethod(resampling.area)

    def normalizer(self, lengths: Sequence[int], size: Sequence[int]) -> np.float32:
        height, width = (Grid(*pair, self.align_corners).step or 1 for pair in zip(lengths, size))
        return np.float32(1 / (height * width))

    def run(self, images: Array, size: Array) -> Array:
        return super().run(images, size) * self.normalizer(images.shape[1:3], size.tolist())


@op("ResizeNearestNeighbor", traits=Trait.SELECTING)
class ResizeNearestNeighbor(Resize):
    widens = False
    method = staticmethod(resampling.nearest)

    def run(self, images: Array, size: Array) -> Array:
        resamplers = self.resamplers(images.shape[1:3], size.tolist())
        for axis in axes_in_order(images.shape[1:3], size.tolist()):
            images = images.take(resamplers[axis - 1].indices[0], axis)
        return images

    def gradient(self, dy: Any, y: Any, images: Any, size: Any) -> Gradients:
        return raw.ResizeNearestNeighborGrad(dy, _size_of(images), **self.flags), None

    def decompose(self, images: Any, size: Any) -> Any:
        if not _can_gather(images, size):
            return None
        batch, height, width, channels = images.spec.shape
        rows, columns = (r.indices[0] for r in self.resamplers((height, width), size.spec.items()))
        down, across = len(rows) // height, len(columns) // width
        if not (_repeats(rows, height, down) and _repeats(columns, width, across)):
            return _take_pixels(images, rows, columns)
        pixels = raw.Reshape(images, [batch * height, 1, width, 1, channels])
        blocks = raw.BroadcastTo(pixels, [batch * height, down, width, across, channels])
        return raw.Reshape(blocks, [batch, len(rows), len(columns), channels])


def _size_of(images: Any) -> Any:
    lengths = (images.spec.dim(1), images.spec.dim(2))
    return shape_of(images)[1:3] if None in lengths else lengths


def _repeats(indices: Array, length: int, times: int) -> bool:
    return np.array_equal(indices, np.arange(length).repeat(times))


@op("ResizeNearestNeighborGrad", traits=Trait.SAMPLING)
class ResizeNearestNeighborGrad(Resizing):
    method = staticmethod(resampling.nearest)

    def infer(self, dy: Spec, size: Spec) -> Shape:
        batch, _, _, channels = dy.require_rank(4, "the gradient")
        return (batch, *image_size(size), channels)

    def run(self, dy: Array, size: Array) -> Array:
        return _spread(dy, self.resamplers(size.tolist(), dy.shape[1:3]), size.tolist())

    def gradient(self, seed: Any, dx: Any, dy: Any, size: Any) -> Gradients:
        return raw.ResizeNearestNeighbor(seed, _size_of(dy), **self.flags), None


class Filtering(Op):
    """Output position = input position * scale + translation."""

    widens = True

    kernel_type: bytes
    antialias: bool

    def __post_init__(self) -> None:
        name = self.kernel_type.decode(errors="replace").lower()
        if name not in resampling.KERNELS:
            known = listing(resampling.KERNELS)
            raise InvalidArgumentError(f"kernel_type cannot be {name!r}; it takes {known}")
        self.kernel = resampling.KERNELS[name]

    def check_motion(self, scale: Spec, translation: Spec) -> None:
        for name, pair in (("scale", scale), ("translation", translation)):
            shapes.merge(pair.shape, (2,), f"the shape of the {name} and that of a pair")
        if scale.value is not None and not (scale.value > 0).all():
            raise InvalidArgumentError(f"the scale must be positive, but is {scale.value}")

    def resamplers(
        self, lengths: Sequence[int], size: Sequence[int], scale: Array, translation: Array
    ) -> list[Resampler]:
        return [
            resampling.filtered(Grid(length, new), self.kernel, factor, shift, self.antialias)
            for length, new, factor, shift in zip(lengths, size, scale, translation)
        ]


@op("ScaleAndTranslate", traits=Trait.SAMPLING)
class ScaleAndTranslate(Filtering):
    def infer(self, images: Spec, size: Spec, scale: Spec, translation: Spec) -> Shape:
        self.check_motion(scale, translation)
        return resized_dims(images, size)

    def run(self, images: Array, size: Array, scale: Array, translation: Array) -> Array:
        resamplers = self.resamplers(images.shape[1:3], size.tolist(), scale, translation)
        return _resampled(images, resamplers, size.tolist())

    def gradient(self, dy: Any, y: Any, images: Any, size: Any, *motion: Any) -> Gradients:
        attrs = {"kernel_type": self.kernel_type, "antialias": self.antialias}
        dx = raw.ScaleAndTranslateGrad(dy, cast(images, dy.dtype), *motion, **attrs)
        return cast(dx, images.dtype), None, None, None


@op("ScaleAndTranslateGrad")
class ScaleAndTranslateGrad(Filtering):
    def infer(self, dy: Spec, images: Spec, scale: Spec, translation: Spec) -> Shape:
        self.check_motion(scale, translation)
        return _original_dims(dy, images)

    def run(self, dy: Array, images: Array, scale: Array, translation: Array) -> Array:
        lengths = images.shape[1:3]
        return _spread(dy, self.resamplers(lengths, dy.shape[1:3], scale, translation), lengths)
