"""Drawing boxes on images, and sampling a box to crop. A box is [top, left, bottom, right]."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import check_deadline
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.loops import loop
from tensorlet.ops.math.random.philox import Philox
from tensorlet.ops.math.random.sources import SeededOp, check_seed

_COLORS = {
    "yellow": (1, 1, 0, 1),
    "blue": (0, 0, 1, 1),
    "red": (1, 0, 0, 1),
    "lime": (0, 1, 0, 1),
    "purple": (0.5, 0, 0.5, 1),
    "olive": (0.5, 0.5, 0, 1),
    "maroon": (0.5, 0, 0, 1),
    "navy": (0, 0, 0.5, 1),
    "aqua": (0, 1, 1, 1),
    "fuchsia": (1, 0, 1, 1),
}
_DEFAULT_COLORS = np.array(list(_COLORS.values()), np.float32)


@op("DrawBoundingBoxes", "DrawBoundingBoxesV2")
class DrawBoundingBoxes(Op):
    differentiable = False

    def infer(self, images: Spec, boxes: Spec, *colors: Spec) -> Shape:
        dims = images.require_rank(4, "the images")
        if dims[3] not in (None, 1, 3, 4):
            raise InvalidArgumentError(f"the images have {dims[3]} channels, not 1, 3 or 4")
        shapes.merge(boxes.shape, (dims[0], None, 4), "the boxes' shape and the one expected")
        for table in colors:
            _, depth = table.require_rank(2, "the colours")
            if depth is not None and depth < (dims[3] or 0):
                raise InvalidArgumentError(f"the colours have {depth} of the {dims[3]} channels")
        return dims

    def run(self, images: Array, boxes: Array, *colors: Array) -> Array:
        _, height, width, channels = images.shape
        table = _DEFAULT_COLORS if channels > 1 else _DEFAULT_COLORS[:1]
        if colors and colors[0].size:
            table = colors[0]
        scale = np.array([height - 1, width - 1] * 2, np.float32)
        corners = (boxes.astype(images.dtype) * scale).astype(np.int64)
        result, bits = images.copy(), f"u{images.itemsize}"
        _draw(result.view(bits), corners, table[:, :channels].astype(images.dtype).view(bits))
        return result


@loop(narrow=("images", "colors"))
def _draw(images: Array, corners: Array, colors: Array) -> None:
    _, height, width, _ = images.shape
    for number in range(len(images) * corners.shape[1]):
        item, index = divmod(number, corners.shape[1])
        image, box, color = images[item], corners[item, index], colors[index % len(colors)]
        top, left, bottom, right = int(box[0]), int(box[1]), int(box[2]), int(box[3])
        if bottom < max(top, 0) or right < max(left, 0):
            continue
        for side in range(2):
            row, column = bottom if side else top, right if side else left
            if 0 <= row < height:
                for x in range(max(left, 0), min(right, width - 1) + 1):
                    image[row, x] = color
            if 0 <= column < width:
                for y in range(max(top, 0), min(bottom, height - 1) + 1):
                    image[y, column] = color


def _words(generator: Philox) -> Iterator[int]:
    while True:
        yield from generator.words(64).tolist()
        generator = generator.skipped(16)


class BoxSampler(Op):
    """Tries random boxes until one covers enough of an object; else gives the whole image."""

    differentiable = False

    aspect_ratio_range: tuple[float, ...]
    area_range: tuple[float, ...]
    max_attempts: int
    use_image_if_no_bounding_boxes: bool

    def __post_init__(self) -> None:
        for name, most in (("aspect_ratio_range", np.inf), ("area_range", 1)):
            limits = list(getattr(self, name))
            if len(limits) != 2 or not all(0 < limit <= most for limit in limits):
                raise InvalidArgumentError(f"{name} must be two numbers in (0, {most}]: {limits}")
        if self.max_attempts < 1:
            raise InvalidArgumentError(f"max_attempts must be positive, not {self.max_attempts}")

    def infer(self, size: Spec, objects: Spec, *rest: Spec) -> list[Shape]:
        shapes.merge(size.shape, (3,), "the shape of the size and that of [height, width, depth]")
        shapes.merge(objects.shape, (None, None, 4), "the boxes' shape and the one expected")
        if rest:
            rest[0].require_rank(0, "min_object_covered")
        return [(3,), (3,), (1, 1, 4)]

    def sample(self, generator: Philox, size: Array, objects: Array, cover: float) -> list[Any]:
        height, width = size[:2].tolist()
        if height <= 0 or width <= 0 or not cover >= 0:
            raise InvalidArgumentError(
                f"the size {size} must be positive, and min_object_covered {cover} not negative"
            )
        scale = np.array([height, width] * 2, np.float32)
        targets = (self._checked_objects(objects) * scale).astype(np.int64).tolist()
        words, box = _words(generator), [0, 0, height, width]
        for _ in range(self.max_attempts):
            check_deadline()
            candidate = self._try_box(words, height, width)
            if candidate is not None and _covers(candidate, targets, cover):
                box = candidate
                break
        top, left, bottom, right = box
        return [
            [top, left, 0],
            [bottom - top, right - left, -1],
            np.array([[box]], np.float32) / scale,
        ]

    def _checked_objects(self, objects: Array) -> Array:
        if np.count_nonzero((objects >= 0) & (objects <= 1)) < objects.size:
            raise InvalidArgumentError("the corners of the boxes must be in [0, 1]")
        if objects.size:
            return objects.reshape(-1, 4)
        if not self.use_image_if_no_bounding_boxes:
            raise InvalidArgumentError("there is no box, and use_image_if_no_bounding_boxes is off")
        return np.array([[0, 0, 1, 1]], np.float32)

    def _try_box(self, words: Iterator[int], height: int, width: int) -> list[int] | None:
        low, high = map(np.float32, self.aspect_ratio_range)
        aspect = np.float32((next(words) & 2**23 - 1) / 2**23) * (high - low) + low
        least, most = (np.float32(share) * width * height for share in self.area_range)
        if least > most:
            return None

        def width_for(rows: int) -> int:
            return round(float(aspect * rows))

        rows, most_rows = (round(float(np.sqrt(area / aspect))) for area in (least, most))
        if width_for(most_rows) > width:
            most_rows = int((width + 0.5 - 1e-7) / float(aspect))
            most_rows -= width_for(most_rows) > width
        most_rows = min(most_rows, height)
        rows = rows + next(words) % (most_rows - rows + 1) if rows < most_rows else most_rows
        rows += int(rows * width_for(rows) < least)
        rows -= int(rows * width_for(rows) > most)
        columns = width_for(rows)
        if not (least <= rows * columns <= most and 0 < rows <= height and 0 < columns <= width):
            return None
        top, left = (next(words) % room if room else 0 for room in (height - rows, width - columns))
        return [top, left, top + rows, left + columns]


def _covers(box: list[int], objects: list[list[int]], cover: float) -> bool:
    for top, left, bottom, right in objects:
        area = (bottom - top) * (right - left)
        rows = max(min(bottom, box[2]) - max(top, box[0]), 0)
        columns = max(min(right, box[3]) - max(left, box[1]), 0)
        if area >= 1 and np.float32(rows * columns / area) >= cover:
            return True
    return False


@op("SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2")
class SampleDistortedBoundingBox(BoxSampler, SeededOp):
    needs_context = True

    min_object_covered: float

    def run(
        self, context: KernelContext, size: Array, objects: Array, *given: Array
    ) -> list[Array]:
        cover = float(given[0]) if given else self.min_object_covered
        return self.sample(self.reserve(context, self.max_attempts), size, objects, cover)


@op("StatelessSampleDistortedBoundingBox")
class StatelessSampleDistortedBoundingBox(BoxSampler):
    def infer(self, size: Spec, objects: Spec, *rest: Spec) -> list[Shape]:
        check_seed(rest[1])
        return super().infer(size, objects, *rest)

    def run(self, size: Array, objects: Array, cover: Array, seed: Array) -> list[Array]:
        return self.sample(Philox.from_stateless_seed(seed), size, objects, float(cover))
