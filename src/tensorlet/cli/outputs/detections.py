"""Recognises a detector's outputs, and draws its boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.core.spec import Array
from tensorlet.inputs.ports import Port

_COLOURS = ("#d62728", "#1f77b4", "#2a8c2a", "#9467bd", "#c55a00", "#0e8a96", "#b5338f")


@dataclass(frozen=True)
class Detection:
    label: str
    class_index: int
    score: float
    box: tuple[float, ...]
    """Top, left, bottom and right, as fractions of the image."""


def find_detections(
    results: Mapping[str, Any],
    ports: Mapping[str, Port],
    labels: Sequence[str] | None,
    min_score: float,
) -> list[Detection] | None:
    """The objects in one image; None unless the results are boxes with classes and scores."""
    arrays = {
        key: ports[key].real_values(result)
        for key, result in results.items()
        if isinstance(result, np.ndarray) and result.dtype.kind in "fiu"
    }
    names = {key: f"{key} {ports[key].metadata.name}".lower() for key in arrays}
    for boxes in (array for array in arrays.values() if array.shape[::2] == (1, 4)):
        columns = {key: x[0] for key, x in arrays.items() if x.shape == boxes.shape[:2]}
        whole = [key for key, x in columns.items() if np.array_equal(x, np.rint(x))]
        classes = _choose(whole, names, ("class", "categor"))
        scores = _choose([key for key in columns if key != classes], names, ("score",))
        if boxes.ndim == 3 and classes and scores:
            labels = labels or ports[classes].metadata.labels
            found = _detections(boxes[0], columns[classes], columns[scores], labels)
            return [item for item in found if item.score >= min_score]
    return None


def _choose(keys: list[str], names: Mapping[str, str], words: Sequence[str]) -> str | None:
    named = [key for key in keys if any(word in names[key] for word in words)]
    return next(iter(named or keys), None)


def _detections(
    boxes: Array, classes: Array, scores: Array, labels: Sequence[str]
) -> list[Detection]:
    return [
        Detection(labels[index] if 0 <= index < len(labels) else str(index), index, score, (*box,))
        for box, index, score in zip(boxes.tolist(), classes.astype(int).tolist(), scores.tolist())
        if np.isfinite(box).all()
    ]


def draw(image: Any, detections: Sequence[Detection]) -> Any:
    from PIL import Image, ImageDraw, ImageFont

    from tensorlet.inputs.images import pixels_of

    canvas = Image.fromarray(np.rint(pixels_of(image, 3, [])).astype(np.uint8))
    pen = ImageDraw.Draw(canvas)
    unit = max(1, max(canvas.size) // 300)
    font = ImageFont.load_default(8 + 4 * unit)
    for item in reversed(detections):
        corners = np.clip(item.box, 0, 1).reshape(2, 2) * (canvas.height - 1, canvas.width - 1)
        top, left, bottom, right = np.sort(corners, axis=0).ravel().tolist()
        colour = _COLOURS[item.class_index % len(_COLOURS)]
        pen.rectangle((left, top, right, bottom), outline=colour, width=unit + 1)
        caption = f" {' '.join(item.label.split())} {item.score:.0%} "
        pen.rectangle(pen.textbbox((left, top), caption, font, "lt"), fill=colour)
        pen.text((left, top), caption, "white", font, "lt")
    return canvas
