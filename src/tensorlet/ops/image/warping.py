"""Projective transforms of images, and glimpses of them."""

from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, listing
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, cast, shape_of
from tensorlet.ops.image.resize import image_size
from tensorlet.ops.loops import loop, widened
from tensorlet.ops.rounding import round_away


def _choice(name: str, value: bytes, allowed: tuple[str, ...]) -> str:
    text = value.decode(errors="replace")
    if text not in allowed:
        raise InvalidArgumentError(f"{name} cannot be {text!r}; it takes {listing(allowed)}")
    return text


def _is_inside(image: Array, row: Any, column: Any) -> Any:
    return 0 <= row < len(image) and 0 <= column < image.shape[1]


@loop(narrow=("images", "out"))
def _read_nearest(images: Array, rows: Array, columns: Array, fill: Any, out: Array) -> None:
    for index in range(len(out)):
        image, own = images[index], min(index, len(rows) - 1)
        for place in range(out.shape[1]):
            row, column = rows[own, place], columns[own, place]
            if _is_inside(image, row, column):
                out[index, place] = image[int(row), int(column)]
            else:
                out[index, place] = fill


def _blend(a: Array, b: Array, c: Array, d: Array, row: Any, column: Any) -> Any:
    top, left = np.floor(row), np.floor(column)
    near, far = left + 1 - column, column - left
    upper = near * np.float32(a) + far * np.float32(b)
    lower = near * np.float32(c) + far * np.float32(d)
    return (top + 1 - row) * upper + (row - top) * lower


@loop(narrow=("images", "corners", "out"))
def _read_bilinear(
    images: Array, rows: Array, columns: Array, fill: Any, corners: Array, out: Array
) -> None:
    for index in range(len(out)):
        image, own = images[index], min(index, len(rows) - 1)
        for place in range(out.shape[1]):
            row, column = rows[own, place], columns[own, place]
            if 0 <= row < len(image) - 1 and 0 <= column < image.shape[1] - 1:
                upper, lower, x = image[int(row)], image[int(row) + 1], int(column)
                out[index, place] = _blend(
                    upper[x], upper[x + 1], lower[x], lower[x + 1], row, column
                )
                continue
            for corner in range(4):
                down, across = np.floor(row) + corner // 2, np.floor(column) + corner % 2
                if _is_inside(image, down, across):
                    corners[corner] = image[int(down), int(across)]
                else:
                    corners[corner] = fill
            out[index, place] = _blend(corners[0], corners[1], corners[2], corners[3], row, column)


@op("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
class ProjectiveTransform(Op):
    """A transform is a 3 by 3 matrix, less its last 1, from output to input (x, y)."""

    interpolation: bytes
    fill_mode: bytes

    def __post_init__(self) -> None:
        self.method = _choice("interpolation", self.interpolation, ("NEAREST", "BILINEAR"))
        self.mode = _choice("fill_mode", self.fill_mode, ("CONSTANT", "NEAREST", "REFLECT", "WRAP"))

    def infer(self, images: Spec, transforms: Spec, size: Spec, *fill: Spec) -> Shape:
        batch, _, _, channels = images.require_rank(4, "the images")
        count, length = transforms.require_rank(2, "the transforms")
        shapes.merge_dims(length, 8, "the length of a transform and the one expected")
        if count != 1:
            shapes.merge_dims(count, batch, "the numbers of transforms and of images")
        for value in fill:
            value.require_rank(0, "the fill value")
        return (batch, *image_size(size, "the output shape"), channels)

    def run(self, images: Array, transforms: Array, size: Array, *given_fill: Array) -> Array:
        fill = np.asarray(given_fill[0] if given_fill else 0).astype(images.dtype)
        ys, xs = np.indices(size.tolist(), np.float32, sparse=True)
        a, b, c, d, e, f, g, h = transforms.T[..., None, None]
        depth = g * xs + h * ys + 1
        columns = self._folded((a * xs + b * ys + c) / depth, images.shape[2])
        rows = self._folded((d * xs + e * ys + f) / depth, images.shape[1])
        images, fill = widened(images), widened(fill)[()]
        batch, *_, channels = images.shape
        rows, columns = (x.reshape(len(x), ys.size * xs.size) for x in (rows, columns))
        shape = batch, rows.shape[1], channels
        if self.method == "NEAREST":
            result = np.empty(shape, images.dtype)
            _read_nearest(images, round_away(rows), round_away(columns), fill, result)
        else:
            result, corners = np.empty(shape, np.float32), np.empty((4, channels), images.dtype)
            _read_bilinear(images, rows, columns, fill, corners, result)
        result = result.astype(images.dtype, copy=False).reshape(batch, *size.tolist(), channels)
        return result if depth.all() else np.where(depth[..., None] == 0, fill, result)

    def _folded(self, positions: Array, length: int) -> Array:
        """Brings positions from outside the image into it, as the fill mode says."""
        if self.mode == "CONSTANT":
            return positions
        is_before, is_after = positions < 0, positions > length - 1
        if self.mode == "REFLECT" and length > 1:
            turn = np.fmod(positions, 2 * length)
            before = np.where(turn < -length, turn + 2 * length, -turn - 1)
            after = np.where(turn >= length, 2 * length - turn - 1, turn)
            positions = np.select([is_before, is_after], [before, after], positions)
        elif self.mode == "WRAP" and length > 1:
            laps = np.trunc(positions / (length - 1)) - is_before
            positions = np.where(is_before | is_after, positions - length * laps, positions)
        return positions.clip(0, length - 1)

    def gradient(self, dy: Any, y: Any, images: Any, transforms: Any, *rest: Any) -> Gradients:
        """TensorFlow's approximation: `dy` carried back by the inverse transform."""
        matrices = raw.Reshape(raw.PadV2(transforms, [[0, 0], [0, 1]], 1.0), [-1, 3, 3])
        inverses = raw.Reshape(raw.MatrixInverse(matrices), [-1, 9])
        dx = raw.ImageProjectiveTransformV2(
            dy,
            cast(inverses[:, :8] / inverses[:, 8:], dtypes.float32),
            shape_of(images)[1:3],
            interpolation=self.interpolation,
            fill_mode=self.fill_mode,
        )
        return dx, None, *[None] * len(rest)


@op("ExtractGlimpse", "ExtractGlimpseV2")
class ExtractGlimpse(Op):
    """A window of each image at its own offset; what falls outside is filled with noise."""

    differentiable = False

    centered: bool
    normalized: bool
    uniform_noise: bool
    noise: bytes

    def __post_init__(self) -> None:
        if self.uniform_noise and self.noise not in (b"", b"uniform"):
            raise InvalidArgumentError(f"uniform_noise contradicts noise {self.noise!r}")
        noise = self.noise or (b"uniform" if self.uniform_noise else b"gaussian")
        self.filling = _choice("noise", noise, ("uniform", "gaussian", "zero"))

    def infer(self, images: Spec, size: Spec, offsets: Spec) -> Shape:
        batch, _, _, channels = images.require_rank(4, "the images")
        shapes.merge(size.shape, (2,), "the shape of the size and that of a height and a width")
        shapes.merge(offsets.shape, (batch, 2), "the shape of the offsets and one pair an image")
        return (batch, *(size.as_shape("the size") or (None, None)), channels)

    def run(self, images: Array, size: Array, offsets: Array) -> Array:
        lengths = np.array(images.shape[1:3], np.float32)
        is_first_version = self.op_type == "ExtractGlimpse"
        corners = offsets * lengths if self.normalized else offsets
        if self.centered:
            corners = corners / (2 if self.normalized or is_first_version else 1) + lengths / 2
        if is_first_version or (self.normalized and self.centered):
            corners = corners - size.astype(np.float32) / 2
        corners, shape = np.trunc(corners), (len(images), *size.tolist(), images.shape[3])
        is_inside = (corners >= 0) & (corners + size <= lengths)
        glimpses = np.empty(shape, np.float32)
        if not is_inside.all():
            glimpses[...] = self._noise(images, shape)
        corners = np.maximum(np.fmin(corners, lengths), -size).astype(np.int64)
        for glimpse, image, (top, left) in zip(glimpses, images, corners.tolist()):
            part = image[max(top, 0) : top + shape[1], max(left, 0) : left + shape[2]]
            glimpse[max(-top, 0) :, max(-left, 0) :][: len(part), : part.shape[1]] = part
        return glimpses

    def _noise(self, images: Array, shape: tuple[int, ...]) -> Array:
        """Within the range of each image, or distributed like each of its channels."""
        if self.filling == "zero" or images.size == 0:
            return np.zeros((), np.float32)
        generator = np.random.default_rng()
        axes = (1, 2, 3) if self.filling == "uniform" else (1, 2)
        least, greatest = images.min(axes, keepdims=True), images.max(axes, keepdims=True)
        if self.filling == "uniform":
            return least + generator.random(shape, np.float32) * (greatest - least)
        spread = generator.standard_normal(shape, np.float32) * images.std(axes, keepdims=True)
        return (images.mean(axes, keepdims=True) + spread).clip(least, greatest)
