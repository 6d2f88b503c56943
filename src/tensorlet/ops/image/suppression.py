"""Non-maximum suppression: of boxes that overlap, only the best is kept."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import check_deadline
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.support import stated_count
from tensorlet.ops.loops import exp, loop, sift_down

Similarity = Callable[[Array | int, Array], Array]
"""How much boxes overlap others, given by indices that broadcast."""

_ANY_SCORE = np.array(np.finfo(np.float32).min)
_BLOCK = 64
"""So many candidates are weighed against each other at once."""
_FIRST_POOL, _LARGEST_POOL = 256, 4096
"""Candidates are taken up in growing pools, since the quota is often met long before the last."""


def intersection_over_union(boxes: Array) -> Similarity:
    """For [count, 4] boxes, each given by any two opposite corners."""
    top, left = np.minimum(boxes[:, :2], boxes[:, 2:]).T
    bottom, right = np.maximum(boxes[:, :2], boxes[:, 2:]).T
    areas = (bottom - top) * (right - left)

    def similarity(one: Array | int, others: Array) -> Array:
        height = np.minimum(bottom[others], bottom[one]) - np.maximum(top[others], top[one])
        width = np.minimum(right[others], right[one]) - np.maximum(left[others], left[one])
        shared = np.maximum(height, 0) * np.maximum(width, 0)
        return np.where(shared > 0, shared / (areas[others] + areas[one] - shared), 0)

    return similarity


def _ranked(scores: Array, least_score: Array) -> Array:
    passing = np.flatnonzero(scores > least_score)
    return passing[np.argsort(-scores[passing], kind="stable")]


def suppress(
    similarity: Similarity, scores: Array, quota: int, most_overlap: Array, least_score: Array
) -> Array:
    """The indices of the boxes that are kept, best first."""
    ranked = _ranked(scores, least_score)
    kept: list[int] = []
    start, size = 0, _FIRST_POOL

    def clashes(better: Array, worse: Array) -> Array:
        return similarity(better[:, None], worse) > most_overlap

    while start < len(ranked) and len(kept) < quota:
        pool, seen = ranked[start : start + size], 0
        while len(pool) and len(kept) < quota:
            check_deadline()
            if seen < len(kept):
                unseen = np.array(kept[seen : seen + _BLOCK])
                pool, seen = pool[~clashes(unseen, pool).any(0)], seen + len(unseen)
            else:
                block, pool = pool[:_BLOCK], pool[_BLOCK:]
                kept += block[_survivors(clashes(block, block))].tolist()
        start, size = start + size, min(size * 4, _LARGEST_POOL)
    return np.array(kept[:quota], np.intp)


def _survivors(clashes: Array) -> list[int]:
    """Those of a block, best first, that clash with no better survivor."""
    found, removed = [], 0
    for place, row in enumerate(np.packbits(clashes, axis=1, bitorder="little")):
        if not removed >> place & 1:
            found.append(place)
            removed |= int.from_bytes(row.tobytes(), "little")
    return found


def suppress_softly(
    boxes: Array, scores: Array, quota: int, sigma: Array, least_score: Array
) -> tuple[Array, Array]:
    """Lowers the scores of overlapping boxes. Gives the kept indices and their final scores."""
    heap, scores = _ranked(scores, least_score), scores.copy()
    kept, seen = np.empty(min(quota, len(heap)), np.intp), np.zeros(len(scores), np.intp)
    corners = boxes[:, :2], boxes[:, 2:]
    boxes = np.concatenate([np.minimum(*corners), np.maximum(*corners)], axis=1)
    kept = kept[: _soften(boxes, scores, heap, seen, kept, -0.5 / sigma, least_score[()])]
    return kept, scores[kept]


def _overlap(a: Array, b: Array) -> Any:
    height, width = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if not (height > 0) & (width > 0) or not height * width > 0:
        return a.dtype.type(0)
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return height * width / (areas - height * width)


def _is_better(scores: Array, a: Any, b: Any) -> Any:
    return scores[a] > scores[b] or (scores[a] == scores[b] and a < b)


@loop(narrow=("boxes",))
def _soften(
    boxes: Array, scores: Array, heap: Array, seen: Array, kept: Array, scale: Any, least: Any
) -> int:
    """`seen` says how many of the kept boxes each score has taken account of."""
    count, size = 0, len(heap)
    while size and count < len(kept):
        box = heap[0]
        score = scores[box]
        for other in range(count - 1, int(seen[box]) - 1, -1):
            overlap = _overlap(boxes[box], boxes[kept[other]])
            if overlap != 0 or not np.isfinite(scale):
                score *= scores.dtype.type(exp(scale * overlap * overlap))
        is_kept = score == scores[box]
        scores[box], seen[box] = score, count
        if is_kept:
            kept[count] = box
            count += 1
        if is_kept or not score > least:
            size -= 1
            box = heap[size]
        sift_down(_is_better, scores, heap, size, box)
    return count


def _check_overlap(threshold: Array | float) -> None:
    if not 0 <= threshold <= 1:
        raise InvalidArgumentError(f"iou_threshold must be in [0, 1], but is {threshold}")


class Suppression(Op):
    widens = True
    differentiable = False

    pad_to_max_output_size: bool = False

    def kept_shape(self, boxes: Spec, scores: Spec, size: Spec, *thresholds: Spec) -> Shape:
        count, columns = boxes.require_rank(2, "the boxes")
        (length,) = scores.require_rank(1, "the scores")
        count = shapes.merge_dims(count, length, "the numbers of boxes and of scores")
        expected = count if self.op_type.endswith("Overlaps") else 4
        shapes.merge_dims(columns, expected, "the length of each row and the one expected")
        for threshold in thresholds:
            threshold.require_rank(0, "a threshold")
        quota = stated_count(size, "max_output_size")
        return (quota if self.pad_to_max_output_size else None,)

    def select(
        self, boxes: Array, scores: Array, size: Array, overlap: Array, least: Array = _ANY_SCORE
    ) -> Array:
        _check_overlap(overlap)
        return suppress(intersection_over_union(boxes), scores, int(size), overlap, least)

    def padded(self, kept: Array, size: Array) -> Array:
        return np.pad(kept, (0, int(size) - len(kept))) if self.pad_to_max_output_size else kept


@op("NonMaxSuppressionV2", "NonMaxSuppressionV3", traits=Trait.IRREGULAR)
class NonMaxSuppression(Suppression):
    def infer(self, *inputs: Spec) -> Shape:
        return self.kept_shape(*inputs)

    def run(self, *inputs: Array) -> Array:
        return self.select(*inputs)


@op("NonMaxSuppression", traits=Trait.IRREGULAR)
class NonMaxSuppressionV1(NonMaxSuppression):
    iou_threshold: float

    def run(self, *inputs: Array) -> Array:
        return super().run(*inputs, np.array(self.iou_threshold, np.float32))


@op("NonMaxSuppressionWithOverlaps", traits=Trait.IRREGULAR)
class NonMaxSuppressionWithOverlaps(NonMaxSuppression):
    def run(self, *inputs: Array) -> Array:
        overlaps, scores, size, *thresholds = inputs
        return suppress(lambda one, others: overlaps[others, one], scores, int(size), *thresholds)


@op("NonMaxSuppressionV4", traits=Trait.IRREGULAR)
class NonMaxSuppressionV4(Suppression):
    def infer(self, *inputs: Spec) -> list[Shape]:
        return [self.kept_shape(*inputs), ()]

    def run(self, boxes: Array, scores: Array, size: Array, *thresholds: Array) -> list[Array]:
        kept = self.select(boxes, scores, size, *thresholds)
        return [self.padded(kept, size), np.array(len(kept))]


@op("NonMaxSuppressionV5", traits=Trait.IRREGULAR)
class NonMaxSuppressionV5(Suppression):
    def infer(self, *inputs: Spec) -> list[Shape]:
        return [*[self.kept_shape(*inputs)] * 2, ()]

    def run(
        self, boxes: Array, scores: Array, size: Array, overlap: Array, least: Array, sigma: Array
    ) -> list[Array]:
        if not sigma >= 0:
            raise InvalidArgumentError(f"soft_nms_sigma must not be negative, but is {sigma}")
        if sigma > 0:
            _check_overlap(overlap)
            kept, kept_scores = suppress_softly(boxes, scores, int(size), sigma, least)
        else:
            kept = self.select(boxes, scores, size, overlap, least)
            kept_scores = scores[kept]
        return [self.padded(kept, size), self.padded(kept_scores, size), np.array(len(kept))]


@op("CombinedNonMaxSuppression", traits=Trait.IRREGULAR)
class CombinedNonMaxSuppression(Op):
    """Suppresses within each class of each image, then keeps the best over all classes."""

    differentiable = False

    pad_per_class: bool
    clip_boxes: bool

    def capacity(self, per_class: Dim, total: Dim, classes: Dim) -> Dim:
        if not self.pad_per_class or total is None:
            return total
        most = shapes.size_of((per_class, classes))
        return None if most is None else min(total, most)

    def infer(
        self, boxes: Spec, scores: Spec, per_class: Spec, total: Spec, *thresholds: Spec
    ) -> list[Shape]:
        *outer, variants, corners = boxes.require_rank(4, "the boxes")
        *scored, classes = scores.require_rank(3, "the scores")
        shapes.merge(tuple(outer), tuple(scored), "the leading dimensions of the boxes and scores")
        shapes.merge_dims(corners, 4, "the length of a box and the one expected")
        if variants != 1:
            shapes.merge_dims(variants, classes, "the numbers of boxes per anchor and of classes")
        for threshold in thresholds:
            threshold.require_rank(0, "a threshold")
        quotas = (
            stated_count(per_class, "max_output_size_per_class"),
            stated_count(total, "max_total_size"),
        )
        if 0 in quotas:
            raise InvalidArgumentError(f"the two greatest sizes must be positive: {quotas}")
        dims = (outer[0], self.capacity(*quotas, classes))
        return [(*dims, 4), dims, dims, dims[:1]]

    def run(
        self, boxes: Array, scores: Array, per_class: Array, total: Array, *thresholds: Array
    ) -> list[Array]:
        _check_overlap(thresholds[0])
        capacity = self.capacity(int(per_class), int(total), scores.shape[2]) or 0
        best_boxes = np.zeros((len(boxes), capacity, 4), np.float32)
        best_scores, best_labels = np.zeros((2, len(boxes), capacity), np.float32)
        counts = np.zeros(len(boxes), np.int32)
        for image, (own_boxes, own_scores) in enumerate(zip(boxes, scores)):
            anchors, labels = _by_class(own_boxes, own_scores, int(per_class), *thresholds)
            best = np.argsort(-own_scores[anchors, labels], kind="stable")[:capacity]
            anchors, labels = anchors[best], labels[best]
            counts[image] = count = len(best)
            best_boxes[image, :count] = own_boxes[anchors, labels * (boxes.shape[2] > 1)]
            best_scores[image, :count] = own_scores[anchors, labels]
            best_labels[image, :count] = labels
        if self.clip_boxes:
            best_boxes = best_boxes.clip(0, 1)
        return [best_boxes, best_scores, best_labels, counts]


def _by_class(boxes: Array, scores: Array, quota: int, *thresholds: Array) -> tuple[Array, Array]:
    """The anchor and the class of each box of one image that survives within its class."""
    similarities = [intersection_over_union(variant) for variant in boxes.transpose(1, 0, 2)]
    kept = [
        suppress(similarities[label % len(similarities)], column, quota, *thresholds)
        for label, column in enumerate(scores.T)
    ]
    labels = np.repeat(np.arange(len(kept)), np.array([len(found) for found in kept], np.intp))
    return np.concatenate([np.zeros(0, np.intp), *kept]), labels
