"""Drawing boxes on images, and sampling a box to crop. A box is [top, left, bottom, right]."""

from collections.abc import Iterator

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.math.random.philox import Philox, to_uniform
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
        table = np.array(list(_COLORS.values())) if channels > 1 else np.ones((1, 1))
        if colors and colors[0].size:
            table = colors[0]
        scale = np.array([height - 1, width - 1] * 2, np.float32)
        corners = (boxes.astype(images.dtype) * scale).astype(np.int64)
        result = images.copy()
        for image, own_corners in zip(result, corners.tolist()):
            for index, box in enumerate(own_corners):
                _draw(image, box, table[index % len(table), :channels])
        return result


def _draw(image: Array, box: list[int], color: Array) -> None:
    top, left, bottom, right = box
    if bottom < max(top, 0) or right < max(left, 0):
        return
    rows = [row for row in (top, bottom) if 0 <= row < image.shape[0]]
    columns = [column for column in (left, right) if 0 <= column < image.shape[1]]
    image[rows, max(left, 0) : right + 1] = color
    image[max(top, 0) : bottom + 1, columns] = color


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

    def sample(self, generator: Philox, size: Array, objects: Array, cover: float) -> list[Array]:
        height, width = size[:2].tolist()
        if height <= 0 or width <= 0 or not cover >= 0:
            raise InvalidArgumentError(
                f"the size {size} must be positive, and min_object_covered {cover} not negative"
            )
        scale = np.array([height, width] * 2, np.float32)
        targets = (self._checked_objects(objects) * scale).astype(np.int64)
        words, box = _words(generator), np.array([0, 0, height, width])
        for _ in range(self.max_attempts):
            candidate = self._try_box(words, height, width)
            if candidate is not None and _covers(candidate, targets, cover):
                box = candidate
                break
        extent = np.append(box[2:] - box[:2], -1)
        return [np.append(box[:2], 0), extent, (box.astype(np.float32) / scale).reshape(1, 1, 4)]

    def _checked_objects(self, objects: Array) -> Array:
        if not ((objects >= 0) & (objects <= 1)).all():
            raise InvalidArgumentError("the corners of the boxes must be in [0, 1]")
        if objects.size:
            return objects.reshape(-1, 4)
        if not self.use_image_if_no_bounding_boxes:
            raise InvalidArgumentError("there is no box, and use_image_if_no_bounding_boxes is off")
        return np.array([[0, 0, 1, 1]], np.float32)

    def _try_box(self, words: Iterator[int], height: int, width: int) -> Array | None:
        low, high = np.array(self.aspect_ratio_range, np.float32)
        aspect = to_uniform(np.array([next(words)], np.uint32), np.float32)[0] * (high - low) + low
        least, most = np.array(self.area_range, np.float32) * width * height
        if least > most:
            return None

        def width_for(rows: int) -> int:
            return round(rows * aspect)

        rows, most_rows = (round(np.sqrt(area / aspect)) for area in (least, most))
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
        return np.array([top, left, top + rows, left + columns])


def _covers(box: Array, objects: Array, cover: float) -> bool:
    areas = (objects[:, 2:] - objects[:, :2]).prod(axis=1)
    sides = np.minimum(objects[:, 2:], box[2:]) - np.maximum(objects[:, :2], box[:2])
    shares = (sides.clip(0).prod(axis=1) / areas).astype(np.float32)
    return bool(((areas >= 1) & (shares >= cover)).any())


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
