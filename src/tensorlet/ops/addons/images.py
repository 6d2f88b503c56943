"""Addons' ops on images. Some were in `tf.contrib` before, under names without the prefix."""

import itertools
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import check_deadline, require_working_memory
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.addons.activations import FLOAT_TYPE
from tensorlet.ops.gradient_support import Gradients, cast, reshape_like, shape_of, where
from tensorlet.ops.image.warping import ProjectiveTransform

_CORNERS = (0, 0), (1, 1), (0, 1), (1, 0)
_TO_YIQ = [[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]]
_FROM_YIQ = [[1, 0.95617069, 0.62143257], [1, -0.2726886, -0.64681324], [1, -1.103744, 1.70062309]]

_RESAMPLING: dict[str, Any] = {
    "inputs": ["data: T", "warp: T"],
    "outputs": ["output: T"],
    "attrs": [FLOAT_TYPE],
}


@private_op("Addons>Resampler", **_RESAMPLING)
@private_op("Resampler", **_RESAMPLING)
class Resampler(Op):
    """Bilinear samples at points (x, y), of images that are zero beyond their edges."""

    widens = True

    def infer(self, images: Spec, points: Spec) -> Shape:
        batch, _, _, channels = images.require_rank(4, "the images")
        dims = points.require_min_rank(2, "the points")
        if dims is None:
            return None
        shapes.merge_dims(dims[-1], 2, "the length of a point and the one expected")
        batch = shapes.merge_dims(batch, dims[0], "the batch sizes of the images and the points")
        return (batch, *dims[1:-1], channels)

    def run(self, images: Array, points: Array) -> Array:
        batch, height, width, channels = images.shape
        result = np.zeros((*points.shape[:-1], channels), images.dtype)
        x, y = points[..., 0], points[..., 1]
        rows = np.arange(batch).reshape(batch, *[1] * (x.ndim - 1))
        for right, down in _CORNERS if images.size else ():
            column, row = np.floor(x) + right, np.floor(y) + down
            is_inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
            is_inside &= (x > -1) & (y > -1)
            at = (np.where(is_inside, place, 0).astype(np.intp) for place in (row, column))
            weight = (1 - np.abs(column - x)) * (1 - np.abs(row - y))
            result += np.where(is_inside[..., None], weight[..., None] * images[rows, *at], 0)
        return result

    def _corners(self, images: Any, points: Any) -> Any:
        """For each: its row among all pixels, whether it is inside, and its two weights."""
        size, pairs = shape_of(images), raw.Reshape(points, [shape_of(images)[0], -1, 2])
        x, y = pairs[:, :, :1], pairs[:, :, 1:]
        height, width = (cast(size[axis], points.dtype) for axis in (1, 2))
        first = raw.Reshape(raw.Range(0, size[0], 1), [-1, 1, 1]) * size[1]
        for right, down in _CORNERS:
            column, row = raw.Floor(x) + right, raw.Floor(y) + down
            is_inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
            is_inside = is_inside & (x > -1) & (y > -1)
            at_row, at_column = (cast(where(is_inside, z), dtypes.int32) for z in (row, column))
            pixel = ((first + at_row) * size[2] + at_column)[:, :, 0]
            yield pixel, is_inside, 1 - abs(column - x), 1 - abs(row - y)

    def decompose(self, images: Any, points: Any) -> Any:
        if not (images.spec.size and points.spec.size) or images.dtype.size < 4:
            return None
        channels = images.spec.shape[3]
        pixels = raw.Reshape(images, [-1, channels])
        first, *rest = (
            where(is_inside, across * down * raw.GatherV2(pixels, pixel, 0))
            for pixel, is_inside, across, down in self._corners(images, points)
        )
        return raw.Reshape(sum(rest, first), [*points.spec.shape[:-1], channels])

    def gradient(self, dy: Any, y: Any, images: Any, points: Any) -> Gradients:
        size = shape_of(images)
        pixels, dy = raw.Reshape(images, [-1, size[3]]), raw.Reshape(dy, [size[0], -1, size[3]])
        to_pixels, to_points = [], []
        for (right, below), corner in zip(_CORNERS, self._corners(images, points)):
            pixel, is_inside, across, down = corner
            share = where(is_inside, across * down * dy)
            to_pixels.append(raw.UnsortedSegmentSum(share, pixel, shape_of(pixels)[0]))
            change = raw.Sum(dy * raw.GatherV2(pixels, pixel, 0), 2, keep_dims=True)
            slopes = raw.ConcatV2([(2 * right - 1) * down, (2 * below - 1) * across], 2)
            to_points.append(where(is_inside, change * slopes))
        return reshape_like(raw.AddN(to_pixels), images), reshape_like(raw.AddN(to_points), points)


@private_op(
    "Addons>ImageProjectiveTransformV2",
    inputs=["images: dtype", "transforms: float32", "output_shape: int32"],
    outputs=["transformed_images: dtype"],
    attrs=["dtype: {uint8, int32, int64, float16, float32, float64}", "interpolation: string"],
)
class OldProjectiveTransform(ProjectiveTransform):
    fill_mode = b"CONSTANT"


@private_op(
    "Addons>AdjustHsvInYiq",
    inputs=["images: T", "delta_h: float32", "scale_s: float32", "scale_v: float32"],
    outputs=["output: T"],
    attrs=["T: {uint8, int8, int16, int32, int64, bfloat16, float16, float32, float64}"],
)
class AdjustHsvInYiq(Op):
    widens = True

    def infer(self, images: Spec, *changes: Spec) -> Shape:
        for x in changes:
            x.require_rank(0, "each change")
        images.require_min_rank(3, "the images")
        shapes.merge_dims(images.dim(-1), 3, "the number of channels and the one expected")
        return images.shape

    def run(self, images: Array, turn: Array, saturation: Array, value: Array) -> Array:
        cos, sin = saturation * np.cos(turn), saturation * np.sin(turn)
        change = value * np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
        return images @ (_FROM_YIQ @ change @ _TO_YIQ).T.astype(np.float32)


def _nearest_squares(squares: Array, axis: int) -> Array:
    """The least, along the axis, of an item plus the square of the distance to it."""
    source = np.moveaxis(squares, axis, 0)
    result = source.copy()
    for step in range(1, len(source)):
        check_deadline()
        if step * step >= result.max(initial=0):
            break
        np.minimum(result[step:], source[:-step] + step * step, out=result[step:])
        np.minimum(result[:-step], source[step:] + step * step, out=result[:-step])
    return np.moveaxis(result, 0, axis)


@private_op(
    "Addons>EuclideanDistanceTransform",
    inputs=["images: uint8"],
    outputs=["transformed_images: dtype"],
    attrs=["dtype: {bfloat16, float16, float32, float64}"],
)
class EuclideanDistanceTransform(Op):
    """Each pixel's distance to the nearest zero."""

    dtype: DType

    def infer(self, images: Spec) -> Shape:
        return images.require_rank(4, "the images")

    def run(self, images: Array) -> Array:
        squares = np.where(images == 0, 0, float(self.dtype.max))
        return np.sqrt(_nearest_squares(_nearest_squares(squares, 2), 1))


@private_op(
    "Addons>ImageConnectedComponents",
    inputs=["image: dtype"],
    outputs=["components: int64"],
    attrs=["dtype: type"],
)
class ConnectedComponents(Op):
    """A component's label is one more than the index of a pixel in it: here, of its first."""

    differentiable = False

    def infer(self, images: Spec) -> Shape:
        return images.require_rank(3, "the images")

    def run(self, images: Array) -> Array:
        is_set = images != (b"" if images.dtype.hasobject else 0)
        indices = np.arange(images.size).reshape(images.shape)
        edges = []
        for before, after in (np.s_[:, :-1], np.s_[:, 1:]), (np.s_[..., :-1], np.s_[..., 1:]):
            is_joined = is_set[before] & (images[before] == images[after])
            edges.append([indices[before][is_joined], indices[after][is_joined]])
        ends, roots = np.hstack(edges), np.arange(images.size)
        while (ends := np.sort(ends[:, ends[0] != ends[1]], axis=0)).size:
            check_deadline()
            np.minimum.at(roots, ends[1], ends[0])
            while (roots[roots] != roots).any():
                roots = roots[roots]
            ends = roots[ends]
        return np.where(is_set, roots.reshape(images.shape) + 1, 0)


@private_op(
    "Addons>CorrelationCost",
    inputs=["input_a: T", "input_b: T"],
    outputs=["output: T"],
    attrs=[
        *("kernel_size: int", "max_displacement: int", "stride_1: int", "stride_2: int"),
        *("pad: int", "data_format: {'NHWC', 'NCHW'} = 'NHWC'", FLOAT_TYPE),
    ],
)
class CorrelationCost(Op):
    """FlowNet's cost volume. The result is NCHW, with a channel for each displacement."""

    kernel_size: int
    max_displacement: int
    stride_1: int
    stride_2: int
    pad: int
    data_format: str
    widens = True

    def __post_init__(self) -> None:
        sizes = self.kernel_size, self.stride_1, self.stride_2, self.max_displacement + 1
        if min(sizes) < 1 or self.kernel_size % 2 == 0:
            raise InvalidArgumentError("the kernel's size must be odd, and the strides positive")
        self.reach = self.max_displacement // self.stride_2
        self.to_nhwc = (0, 2, 3, 1) if self.data_format == "NCHW" else (0, 1, 2, 3)

    def _length(self, length: int) -> int:
        inner = length + 2 * (self.pad - self.max_displacement) - self.kernel_size + 1
        if inner < 1:
            raise InvalidArgumentError("the displacements and the kernel do not fit in the images")
        return -(-inner // self.stride_1)

    def infer(self, a: Spec, b: Spec) -> Shape:
        dims = shapes.merge(a.require_rank(4, "the images"), b.shape, "the shapes of the images")
        batch, *sides, _ = (dims[axis] for axis in self.to_nhwc)  # type: ignore[index]
        lengths = (None if side is None else self._length(side) for side in sides)
        return (batch, (2 * self.reach + 1) ** 2, *lengths)

    def _windows(self, length: int) -> Array:
        """Whether each result (axis 0) sums each place. Addons scales the padding by the stride."""
        require_working_memory(8 * length * self._length(length))
        firsts = (
            np.arange(self._length(length)) - self.pad
        ) * self.stride_1 + self.max_displacement
        steps = np.arange(length) - firsts[:, None]
        return (steps >= 0) & (steps < self.kernel_size)

    def run(self, a: Array, b: Array) -> Array:
        a, b = a.transpose(self.to_nhwc), b.transpose(self.to_nhwc)
        batch, height, width, channels = a.shape
        rows, columns = (self._windows(side).astype(a.dtype) for side in (height, width))
        shifts = [step * self.stride_2 for step in range(-self.reach, self.reach + 1)]
        result = np.zeros((batch, len(shifts) ** 2, len(rows), len(columns)), a.dtype)
        for channel, (down, right) in enumerate(itertools.product(shifts, shifts)):
            check_deadline()
            (ys, moved_ys), (xs, moved_xs) = _overlap(height, down), _overlap(width, right)
            products = np.einsum("nhwc,nhwc->nhw", a[:, ys, xs], b[:, moved_ys, moved_xs])
            result[:, channel] = rows[:, ys] @ products @ columns[:, xs].T
        return result / (self.kernel_size**2 * channels)


def _overlap(length: int, shift: int) -> tuple[slice, slice]:
    """The places that are still inside after the shift, and where they are then."""
    count = max(length - abs(shift), 0)
    start, moved = max(-shift, 0), max(shift, 0)
    return slice(start, start + count), slice(moved, moved + count)
