"""Non-maximum suppression as .tflite models do it, and the last op of an SSD detector."""

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec


def _overlaps(box: Array, others: Array) -> Array:
    """Intersection over union, for boxes given as their low corner and their high corner."""
    area, areas = (np.prod(b[..., 2:] - b[..., :2], axis=-1) for b in (box, others))
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = np.prod(np.maximum(sides, 0), axis=-1)
    return np.where((area > 0) & (areas > 0), shared / (area + areas - shared), 0)


@private_op(
    "_LiteNonMaxSuppression",
    inputs=[
        "boxes: float32",
        "scores: float32",
        "limit: int32",
        "iou_threshold: float32",
        "score_threshold: float32",
        "sigma: float32",
    ],
    outputs=["indices: int32", "selected_scores: float32", "count: int32"],
)
class NonMaxSuppression(Op):
    """Unlike TensorFlow's, it always pads its results, and an overlap that reaches the threshold
    removes a box even when `sigma` softens the rest.
    """

    def infer(self, boxes: Spec, scores: Spec, limit: Spec, *settings: Spec) -> list[Shape]:
        (count,) = scores.require_rank(1, "the scores")
        shapes.merge(boxes.shape, (count, 4), "the boxes' and the needed shape")
        _, _, sigma = (setting.item("a threshold") for setting in settings)
        size = limit.item("the limit")
        if (size or 0) < 0 or (sigma or 0) < 0:
            raise InvalidArgumentError("the limit and sigma cannot be negative")
        return [(size,), (size,), ()]

    def run(
        self,
        boxes: Array,
        scores: Array,
        limit: Array,
        iou_threshold: Array,
        score_threshold: Array,
        sigma: Array,
    ) -> list[Array]:
        boxes = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
        indices, selected = np.zeros(limit.item(), np.int32), np.zeros(limit.item(), np.float32)
        live = np.flatnonzero(scores > score_threshold.item())
        scores, count = scores[live], 0
        while count < len(indices) and live.size:
            best = scores.argmax()
            indices[count], selected[count] = live[best], scores[best]
            count += 1
            overlaps = _overlaps(boxes[live[best]], boxes[live])
            if sigma > 0:
                scores = scores * np.exp(-0.5 / sigma.item() * overlaps * overlaps)
            stays = (overlaps < iou_threshold.item()) & (scores > score_threshold.item())
            stays[best] = False
            live, scores = live[stays], scores[stays]
        return [indices, selected, np.array(count)]


@private_op(
    "_LiteDetectionPostProcess",
    inputs=["encodings: float32", "predictions: float32", "anchors: float32"],
    outputs=["boxes: float32", "classes: float32", "scores: float32", "count: float32"],
    attrs=[
        "num_classes: int",
        "max_detections: int",
        "max_classes_per_detection: int",
        "detections_per_class: int",
        "use_regular_nms: bool",
        "nms_score_threshold: float",
        "nms_iou_threshold: float",
        "box_scales: list(float)",
    ],
)
class DetectionPostProcess(Op):
    """Decodes boxes from their anchors, and keeps the best that do not overlap.

    Regular suppression treats each class apart; the fast kind goes by each box's best class.
    """

    num_classes: int
    max_detections: int
    max_classes_per_detection: int
    detections_per_class: int
    use_regular_nms: bool
    nms_score_threshold: float
    nms_iou_threshold: float
    box_scales: tuple[float, ...]

    def __post_init__(self) -> None:
        if min(self.num_classes, self.max_classes_per_detection) < 1 or self.max_detections < 0:
            raise InvalidArgumentError("the numbers of classes and detections must be positive")
        self.slots = self.max_detections * self.max_classes_per_detection

    def infer(self, encodings: Spec, predictions: Spec, anchors: Spec) -> list[Shape]:
        batch, count, _ = encodings.require_rank(3, "the boxes")
        shapes.merge_dims(batch, 1, "the batch size and 1")
        shapes.merge(anchors.shape, (count, 4), "the anchors' and the needed shape")
        shapes.merge(predictions.shape, (1, count, None), "the scores' and the needed shape")
        if predictions.dim(-1) not in (None, self.num_classes, self.num_classes + 1):
            raise InvalidArgumentError(
                f"there are {predictions.dim(-1)} scores a box for {self.num_classes} classes"
            )
        return [(1, self.slots, 4), (1, self.slots), (1, self.slots), (1,)]

    def run(self, encodings: Array, predictions: Array, anchors: Array) -> list[Array]:
        boxes = self._decode(encodings[0, :, :4], anchors)
        scores = predictions[0, :, -self.num_classes :]
        select = self._select_by_class if self.use_regular_nms else self._select_by_box
        slots, chosen, classes, count = select(boxes, scores)
        found = [boxes[chosen], classes, scores[chosen, classes]]
        results = [np.zeros((1, self.slots, *item.shape[1:]), np.float32) for item in found]
        for result, item in zip(results, found):
            result[0, slots] = item
        return [*results, np.array([count])]

    def _decode(self, encodings: Array, anchors: Array) -> Array:
        offsets = encodings / np.array(self.box_scales, np.float64)
        centres = (offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
        half_sizes = (0.5 * np.exp(offsets[:, 2:]) * anchors[:, 2:]).astype(np.float32)
        return np.concatenate([centres - half_sizes, centres + half_sizes], axis=1)

    def _suppress(self, boxes: Array, scores: Array, limit: int) -> Array:
        live = np.flatnonzero(scores >= self.nms_score_threshold)
        live = live[np.argsort(-scores[live], kind="stable")]
        kept: list[int] = []
        while len(kept) < limit and live.size:
            kept.append(live[0])
            overlaps = _overlaps(boxes[live[0]], boxes[live[1:]])
            live = live[1:][~(overlaps > self.nms_iou_threshold)]
        return np.array(kept, np.intp)

    def _select_by_class(self, boxes: Array, scores: Array) -> tuple[Array, Array, Array, int]:
        """The output slot, box and class of each detection, and their number."""
        limit = min(self.detections_per_class, self.max_detections)
        kept = [self._suppress(boxes, column, limit) for column in scores.T]
        chosen = np.concatenate(kept)
        classes = np.repeat(np.arange(len(kept)), [len(item) for item in kept])
        best = np.argsort(-scores[chosen, classes], kind="stable")[: self.max_detections]
        return np.arange(len(best)), chosen[best], classes[best], len(best)

    def _select_by_box(self, boxes: Array, scores: Array) -> tuple[Array, Array, Array, int]:
        kept = self._suppress(boxes, scores.max(axis=1), self.max_detections)
        classes = np.argsort(-scores[kept], kind="stable")[:, : self.max_classes_per_detection]
        detection, rank = np.indices(classes.shape).reshape(2, -1)
        slots = detection * self.max_classes_per_detection + rank
        return slots, kept[detection], classes.ravel(), len(kept)
