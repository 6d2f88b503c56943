"""Non-maximum suppression, of float32 boxes that are given by two opposite corners."""

from collections.abc import Callable

from tensorlet.backends.cpu.codegen.values import Pointer, Value, at_least, at_most, clamp, select
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tensor
from tensorlet.core import dtypes

_LAST_NUMBER = 2**32 - 1
_MOST_COMPARISONS = 1 << 27
"""The reference kernel takes on more than this, since it can be interrupted."""


class _Ranking:
    """A heap that gives numbers back by falling score, and the lowest first among equals."""

    def __init__(self, k: Scope, words: Tensor) -> None:
        self._k, self._words = k, words
        self.size = k.variable(0)

    def add(self, score: Value, number: Value) -> None:
        k, words = self._k, self._words
        bits = (score + 0.0).bitcast(dtypes.int32).cast(dtypes.int64)
        key = select(bits < 0, bits ^ (2**31 - 1), bits) << 32 | (_LAST_NUMBER - number)
        at = k.variable(self.size.get())
        self.size.set(at.get() + 1)
        words[at.get()] = key
        with k.while_(lambda: words[at_least(at.get() - 1, 0) >> 1] < key):
            parent = (at.get() - 1) >> 1
            words[at.get()], words[parent] = words[parent], key
            at.set(parent)

    def take(self) -> Value:
        k, words, size = self._k, self._words, self.size.get() - 1
        best, key, at = words[0], words[size], k.variable(0)
        self.size.set(size)
        sinks = k.variable(size > 1)
        with k.while_(sinks.get):
            left = at.get() * 2 + 1
            right = at_most(left + 1, size - 1)
            child = select(words[right] > words[left], right, left)
            sinks.set(words[child] > key)
            with k.when(sinks.get()):
                words[at.get()] = words[child]
                at.set(child)
                sinks.set(child * 2 + 1 < size)
        words[at.get()] = key
        return _LAST_NUMBER - (best & _LAST_NUMBER)


class _Suppressor:
    def __init__(
        self, k: Scope, count: Value, limits: list[Tensor], heap: Tensor, kept: Tensor
    ) -> None:
        """`limits` are the quota, the most overlap and the score that must be passed."""
        self._k, self._count, self._heap, self._kept = k, count, heap, kept
        self.quota, self._overlap, self._least = limits[0].integer(), limits[1][0], limits[2][0]
        k.require((self.quota >= 0) & (self._overlap >= 0) & (self._overlap <= 1))
        heap.allocate(count)
        kept.allocate(at_most(count, self.quota) * 5)
        self._comparisons = k.variable(0)

    def run(
        self,
        score: Callable[[Value], Value],
        box: Callable[[Value], Pointer],
        keep: Callable[[Value], None],
    ) -> None:
        k, ranking, found = self._k, _Ranking(self._k, self._heap), self._k.variable(0)
        with k.loop(self._count) as index, k.when(score(index) > self._least):
            ranking.add(score(index), index)
        with k.while_(lambda: (ranking.size.get() > 0) & (found.get() < self.quota)):
            index = ranking.take()
            y1, x1, y2, x2 = (box(index)[place] for place in range(4))
            k.require(y1.equals(y1) & x1.equals(x1) & y2.equals(y2) & x2.equals(x2))
            sides = [at_most(y1, y2), at_most(x1, x2), at_least(y1, y2), at_least(x1, x2)]
            sides.append((sides[2] - sides[0]) * (sides[3] - sides[1]))
            with k.when(self._is_clear(sides, found.get())):
                for place, side in enumerate(sides):
                    self._kept[found.get() * 5 + place] = side
                found.set(found.get() + 1)
                keep(index)

    def _is_clear(self, sides: list[Value], found: Value) -> Value:
        k, (top, left, bottom, right, area) = self._k, sides
        other, is_clear = k.variable(0), k.variable(found >= 0)
        with k.while_(lambda: is_clear.get() & (other.get() < found)):
            kept = self._kept.at(other.get() * 5)
            height = at_most(bottom, kept[2]) - at_least(top, kept[0])
            width = at_most(right, kept[3]) - at_least(left, kept[1])
            shared = at_least(height, 0) * at_least(width, 0)
            is_clear.set(~((shared > 0) & (shared / (area + kept[4] - shared) > self._overlap)))
            other.set(other.get() + 1)
        self._comparisons.set(self._comparisons.get() + other.get())
        k.count_work(other.get())
        k.require(self._comparisons.get() < _MOST_COMPARISONS)
        return is_clear.get()


def suppress(k: Scope, boxes: Tensor, scores: Tensor, *operands: Tensor, is_padded: bool) -> None:
    *limits, indices, kept_scores, valid, heap, kept = operands
    k.require_same(boxes.dims, [scores.size, 4])
    suppressor, count = _Suppressor(k, scores.size, limits, heap, kept), k.variable(0)
    for out in (indices, kept_scores):
        out.allocate(suppressor.quota if is_padded else at_most(scores.size, suppressor.quota))
        out.fill(0)
    valid.allocate()

    def keep(index: Value) -> None:
        indices[count.get()], kept_scores[count.get()] = index.cast(indices.dtype), scores[index]
        count.set(count.get() + 1)

    suppressor.run(scores.__getitem__, lambda index: boxes.at(index * 4), keep)
    valid[0] = count.get().cast(valid.dtype)
    for out in () if is_padded else (indices, kept_scores):
        out.shorten(count.get())


def suppress_by_class(
    k: Scope,
    boxes: Tensor,
    scores: Tensor,
    total: Tensor,
    *operands: Tensor,
    pads: bool,
    clips: bool,
) -> None:
    *limits, best_boxes, best_scores, labels, valid, heap, kept, survivors, places = operands
    (images, anchors, classes), variants = scores.dims, boxes.dims[2]
    k.require_same(boxes.dims, [images, anchors, select(variants.equals(1), 1, classes), 4])
    suppressor = _Suppressor(k, anchors, limits, heap, kept)
    k.require((suppressor.quota > 0) & (total.integer() > 0))
    capacity = at_most(total.integer(), suppressor.quota * classes) if pads else total.integer()
    best_boxes.allocate(images, capacity, 4)
    for out in (best_scores, labels):
        out.allocate(images, capacity)
    for out in (best_boxes, best_scores, labels):
        out.fill(0)
    valid.allocate(images)
    for out in (survivors, places):
        out.allocate(at_most(anchors, suppressor.quota) * classes)
    with k.loop(images) as image:
        ranking = _Ranking(k, survivors)

        def place_of(anchor: Value, label: Value) -> Value:
            return (image * anchors + anchor) * classes + label

        def box_at(place: Value) -> Pointer:
            return boxes.at(select(variants.equals(1), place // classes, place) * 4)

        with k.loop(classes) as label:

            def keep(anchor: Value) -> None:
                places[ranking.size.get()] = place_of(anchor, label)
                ranking.add(scores[place_of(anchor, label)], ranking.size.get())

            suppressor.run(
                lambda anchor: scores[place_of(anchor, label)],
                lambda anchor: box_at(place_of(anchor, label)),
                keep,
            )
        count = at_most(ranking.size.get(), capacity)
        valid[image] = count.cast(valid.dtype)
        with k.loop(image * capacity + count, start=image * capacity) as row:
            place = places[ranking.take()]
            best_scores[row], labels[row] = scores[place], (place % classes).cast(labels.dtype)
            for side in range(4):
                value = box_at(place)[side]
                best_boxes[row * 4 + side] = clamp(value, 0, 1) if clips else value
