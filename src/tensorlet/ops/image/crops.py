"""Cutting boxes out of images and resizing them, with the gradients."""

from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, OutOfRangeError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients, shape_of
from tensorlet.ops.image.resize import image_dims, image_size
from tensorlet.ops.loops import loop
from tensorlet.ops.rounding import round_away


class Samples(NamedTuple):
    """Where the crops fall along one axis; all broadcast to [boxes, height, width]."""

    low: Array
    high: Array
    fraction: Array
    """The share of `high`, with one more axis for the channels."""
    is_inside: Array


class Cropping(Op):
    """A box is [top, left, bottom, right], where 0 and 1 are the centres of the outer pixels."""

    widens = True

    method: str

    def box_count(self, boxes: Spec, box_indices: Spec) -> Dim:
        if boxes.size == 0 and box_indices.size == 0:
            return 0
        count, corners = boxes.require_rank(2, "the boxes")
        shapes.merge_dims(corners, 4, "the length of a box and the one expected")
        (length,) = box_indices.require_rank(1, "the box indices")
        return shapes.merge_dims(count, length, "the numbers of boxes and of box indices")

    def samples(
        self, shape: tuple[int, ...], boxes: Array, box_indices: Array, size: tuple[int, ...]
    ) -> tuple[Array, Samples, Samples]:
        """The image, rows and columns that each crop reads."""
        outside = (box_indices < 0) | (box_indices >= shape[0])
        if np.count_nonzero(outside):
            raise OutOfRangeError(f"box index {box_indices[outside][0]} is outside [0, {shape[0]})")
        top, left, bottom, right = boxes.reshape(-1, 4).T[..., None]
        rows = self._along(_positions(top, bottom, shape[1], size[0])[:, :, None], shape[1])
        columns = self._along(_positions(left, right, shape[2], size[1])[:, None, :], shape[2])
        return box_indices.reshape(-1, 1, 1), rows, columns

    def _along(self, positions: Array, length: int) -> Samples:
        is_inside = (positions >= 0) & (positions <= length - 1)
        positions = np.where(is_inside, positions, 0)
        if self.method == "nearest":
            positions = round_away(positions)
        low, high = np.floor(positions), np.ceil(positions)
        fraction = (positions - low)[..., None]
        return Samples(low.astype(np.intp), high.astype(np.intp), fraction, is_inside)


def _positions(start: Array, stop: Array, length: int, size: int) -> Array:
    if size == 1:
        return 0.5 * (start + stop) * (length - 1)
    step = (stop - start) * (length - 1) / (size - 1)
    return start * (length - 1) + np.arange(size, dtype=np.float32) * step


def _corners(images: Array, box_indices: Array, rows: Samples, columns: Samples) -> list[Array]:
    """The pixels to the top left, top right, bottom left and bottom right of each sample."""
    batch, height, width, channels = images.shape
    pixels = images.reshape(batch * height * width, channels)
    return [
        pixels.take((box_indices * height + row) * width + column, 0).astype(np.float32, copy=False)
        for row in (rows.low, rows.high)
        for column in (columns.low, columns.high)
    ]


def _mix(low: Array, high: Array, fraction: Array) -> Array:
    return low + (high - low) * fraction


def _tables(box_indices: Array, rows: Samples, columns: Samples) -> list[Array]:
    """For a loop: the images; for each axis, its [low, high, is_inside] and its fractions."""
    tables: list[Array] = [box_indices.ravel()]
    for axis in (rows, columns):
        shape = len(box_indices), axis.low.shape[1] * axis.low.shape[2]
        places = np.array([axis.low, axis.high, axis.is_inside])
        tables += places.reshape(3, *shape), axis.fraction.reshape(shape)
    return tables


@loop(narrow=("images", "crops"))
def _each_sample(
    step: Any,
    images: Array,
    crops: Array,
    sums: Any,
    owners: Array,
    rows: Array,
    downs: Array,
    columns: Array,
    acrosses: Array,
) -> None:
    """Takes the step on the four pixels of each sample that lies inside its image."""
    for line in range(len(crops) * crops.shape[1]):
        box, y = divmod(line, crops.shape[1])
        if rows[2, box, y]:
            upper, lower = (
                images[owners[box], rows[0, box, y]],
                images[owners[box], rows[1, box, y]],
            )
            for x in range(crops.shape[2]):
                if columns[2, box, x]:
                    left, right = columns[0, box, x], columns[1, box, x]
                    a, b, c, d = upper[left], upper[right], lower[left], lower[right]
                    sample, down, across = crops[box, y, x], downs[box, y], acrosses[box, x]
                    if sums is None:
                        step(a, b, c, d, sample, down, across)
                    else:
                        sums[0, box, y] += sample * _mix(c - a, d - b, across)
                        sums[1, box, x] += sample * _mix(b - a, d - c, down)


def _blend(a: Array, b: Array, c: Array, d: Array, out: Array, down: Any, across: Any) -> None:
    out[:] = _mix(_mix(a, b, across), _mix(c, d, across), down)


def _share_out(a: Array, b: Array, c: Array, d: Array, dy: Array, down: Any, across: Any) -> None:
    a[:] += dy * (1 - down) * (1 - across)
    b[:] += dy * (1 - down) * across
    c[:] += dy * down * (1 - across)
    d[:] += dy * down * across


def _mixed_natively(
    images: Array, box_indices: Array, rows: Samples, columns: Samples
) -> Array | None:
    if images.dtype != np.float32:
        return None
    shape = len(box_indices), rows.low.shape[1], columns.low.shape[2], images.shape[3]
    crops, tables = np.empty(shape, np.float32), _tables(box_indices, rows, columns)
    return None if _each_sample.natively(_blend, images, crops, None, *tables) is None else crops


@op("CropAndResize", traits=Trait.SAMPLING)
class CropAndResize(Cropping):
    extrapolation_value: float

    def infer(self, images: Spec, boxes: Spec, box_indices: Spec, size: Spec) -> Shape:
        count = self.box_count(boxes, box_indices)
        return (count, *image_size(size, "the crop size"), image_dims(images)[3])

    def run(self, images: Array, boxes: Array, box_indices: Array, size: Array) -> Array:
        if not np.isfinite(boxes).all():
            raise InvalidArgumentError("a box has a corner that is not finite")
        box_indices, rows, columns = self.samples(images.shape, boxes, box_indices, size.tolist())
        if self.method == "nearest":
            crops: Any = images[box_indices, rows.low, columns.low].astype(np.float32)
        elif (crops := _mixed_natively(images, box_indices, rows, columns)) is None:
            a, b, c, d = _corners(images, box_indices, rows, columns)
            # Spelt out for each channel, so that NumPy's inner loop is a whole row.
            across = columns.fraction.repeat(images.shape[3], -1)
            crops = _mix(_mix(a, b, across), _mix(c, d, across), rows.fraction)
        crops[~(rows.is_inside & columns.is_inside)] = self.extrapolation_value
        return crops

    def gradient(
        self, dy: Any, y: Any, images: Any, boxes: Any, box_indices: Any, size: Any
    ) -> Gradients:
        def of_images() -> Any:
            attrs = {"T": images.dtype, "method": self.method}
            return raw.CropAndResizeGradImage(dy, boxes, box_indices, shape_of(images), **attrs)

        has_gradient = images.dtype in (dtypes.float16, dtypes.float32, dtypes.float64)
        return (
            of_images if has_gradient else None,
            lambda: raw.CropAndResizeGradBoxes(dy, images, boxes, box_indices),
            None,
            None,
        )


class CropGradient(Cropping):
    def check(self, dy: Spec, images: Spec, boxes: Spec, box_indices: Spec) -> Dim:
        """Returns the number of boxes."""
        count = self.box_count(boxes, box_indices)
        expected = (count, None, None, image_dims(images)[3])
        shapes.merge(image_dims(dy), expected, "the shapes of the gradient and of the crops")
        return count


@op("CropAndResizeGradImage")
class CropAndResizeGradImage(CropGradient):
    def infer(self, dy: Spec, boxes: Spec, box_indices: Spec, shape: Spec) -> Shape:
        images = Spec(dy.dtype, shape.as_shape("the shape of the images"))
        self.check(dy, images, boxes, box_indices)
        return images.require_rank(4)

    def run(self, dy: Array, boxes: Array, box_indices: Array, shape: Array) -> Array:
        dx = np.zeros(shape.tolist(), np.float32)
        box_indices, rows, columns = self.samples(dx.shape, boxes, box_indices, dy.shape[1:3])
        _each_sample(_share_out, dx, dy, None, *_tables(box_indices, rows, columns))
        return dx


@op("CropAndResizeGradBoxes")
class CropAndResizeGradBoxes(CropGradient):
    def infer(self, dy: Spec, images: Spec, boxes: Spec, box_indices: Spec) -> Shape:
        return (self.check(dy, images, boxes, box_indices), 4)

    def run(self, dy: Array, images: Array, boxes: Array, box_indices: Array) -> Array:
        box_indices, rows, columns = self.samples(images.shape, boxes, box_indices, dy.shape[1:3])
        count, height, width, channels = dy.shape
        sums = np.zeros((2, count, max(height, width), channels), np.float32)
        images = images.astype(np.float32, copy=False)
        _each_sample(None, images, dy, sums, *_tables(box_indices, rows, columns))
        by_row, by_column = sums[0, :, :height].sum(2), sums[1, :, :width].sum(2)
        top, bottom = _to_ends(by_row, images.shape[1])
        left, right = _to_ends(by_column, images.shape[2])
        return np.stack([top, left, bottom, right], axis=1)


def _to_ends(d_positions: Array, length: int) -> tuple[Array, Array]:
    """From the gradients of the samples' positions to those of the two edges of their box."""
    size = d_positions.shape[1]
    shares = np.arange(size) / (size - 1) if size > 1 else np.array([0.5])
    return d_positions @ (1 - shares) * (length - 1), d_positions @ shares * (length - 1)
