"""Prefix beam search over the outputs of a CTC model. All probabilities are logarithms."""

import heapq
import itertools
import math

import numpy as np

from tensorlet.core.spec import Array

_NEVER = -math.inf


def _either(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high if low == _NEVER else high + math.log1p(math.exp(low - high))


class Prefix:
    """Labels, with the probability of the paths that spell them; _NEVER once dropped."""

    __slots__ = ("children", "ends_in_blank", "ends_in_label", "label", "parent", "total")

    def __init__(self, parent: "Prefix | None", label: int) -> None:
        self.parent = parent
        self.label = label
        self.children: dict[int, Prefix] = {}
        self.set(_NEVER, _NEVER)

    def set(self, ends_in_blank: float, ends_in_label: float) -> None:
        self.ends_in_blank = ends_in_blank
        self.ends_in_label = ends_in_label
        self.total = _either(ends_in_blank, ends_in_label)

    def labels(self) -> Array:
        backwards, prefix = [], self
        while prefix.parent is not None:
            backwards.append(prefix.label)
            prefix = prefix.parent
        return np.array(backwards[::-1], np.int64)


class BeamSearch:
    """Prunes in TensorFlow's order, one candidate at a time, since the order affects the result."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.beams = [Prefix(None, -1)]
        """Best first."""
        self.beams[0].set(0.0, _NEVER)
        self._heap: list[tuple[float, int, Prefix]] = []
        self._ages = itertools.count(0, -1)

    def step(self, logs: Array) -> None:
        before = {beam: (beam.total, beam.ends_in_blank) for beam in self.beams}
        by_class = logs.tolist()
        for beam in self.beams:
            on_label = beam.ends_in_label
            if beam.parent in before:
                total, on_blank = before[beam.parent]
                on_label = _either(on_label, on_blank if beam.label == beam.parent.label else total)
            beam.set(before[beam][0] + by_class[-1], on_label + by_class[beam.label])
        self._heap = [(beam.total, next(self._ages), beam) for beam in self.beams]
        heapq.heapify(self._heap)
        for beam in self.beams:
            if beam in before and before[beam][0] > self._bar():
                self._extend(beam, logs, before)
        self.beams = [beam for *_, beam in sorted(self._heap, reverse=True)]

    def _bar(self) -> float:
        """What a newcomer has to beat."""
        return self._heap[0][0] if len(self._heap) == self.width else _NEVER

    def _extend(self, beam: Prefix, logs: Array, before: dict[Prefix, tuple[float, float]]) -> None:
        total, on_blank = before[beam]
        scores = logs[:-1] + total
        if beam.parent is not None:
            scores[beam.label] = logs[beam.label] + on_blank
        hopeful = np.flatnonzero(scores > self._bar()).tolist()
        for label in sorted({*hopeful, *beam.children}):
            child = beam.children.get(label) or Prefix(beam, label)
            if child.total > _NEVER:
                continue
            if not scores[label] > self._bar():
                before.pop(child, None)  # It fell out during this step, and is not extended.
                continue
            beam.children[label] = child
            child.set(_NEVER, float(scores[label]))
            heapq.heappush(self._heap, (child.total, next(self._ages), child))
            if len(self._heap) > self.width:
                heapq.heappop(self._heap)[-1].set(_NEVER, _NEVER)
