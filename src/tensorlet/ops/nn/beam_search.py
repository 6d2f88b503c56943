"""Prefix beam search over the outputs of a CTC model. All probabilities are logarithms.

It prunes in TensorFlow's order, one candidate at a time, since the order affects the result.
A prefix is a row of two tables, which hold a tree of all those that have entered the beam.
"""

from typing import Any

import numpy as np

from tensorlet.core.limits import require_working_memory
from tensorlet.core.spec import Array
from tensorlet.ops.loops import log_add, loop, sift_down

_NEVER = np.float64(-np.inf)
_PARENT, _LABEL, _FIRST_CHILD, _SIBLING = range(4)
_TOTAL, _ON_BLANK, _ON_LABEL, _OLD_TOTAL, _OLD_ON_BLANK, _AGE = range(6)
"""The paths that spell the prefix: all, and those that end in a blank or a label. The old ones
are of the step before, for a prefix that this step extends."""
_SIZE, _PREFIXES = range(2)
_FIRST_ROOM = 1 << 12


def search(logs: Array, width: int, count: int) -> list[tuple[Array, float]]:
    """The labels and the probability of the best `count` prefixes, or of as many as there are."""
    steps, classes = logs.shape
    width = min(width, classes ** min(steps, 64))
    links, scores = np.full((1, 4), -1), np.array([[0, 0, _NEVER, _NEVER, _NEVER, 0]])
    require_working_memory(16 * width)
    (beams, heap), counts = np.zeros((2, width), np.int64), np.ones(2, np.int64)
    children, done = np.full(classes, -1), 0
    while done < steps:
        more = max(len(links), _FIRST_ROOM, int(counts[_SIZE]) * classes)
        require_working_memory((len(links) + more) * (links[0].nbytes + scores[0].nbytes))
        links = np.concatenate([links, np.empty((more, 4), np.int64)])
        scores = np.concatenate([scores, np.empty((more, 6))])
        done += _search(logs[done:], links, scores, beams, heap, children, counts)
    labels = np.empty(steps, np.int64)
    return [
        (labels[_spell(links, beam, labels) :].copy(), scores[beam, _TOTAL])
        for beam in beams[: min(count, counts[_SIZE])].tolist()
    ]


@loop()
def _spell(links: Array, prefix: int, labels: Array) -> int:
    start = len(labels)
    while prefix:
        start -= 1
        labels[start], prefix = links[prefix, _LABEL], int(links[prefix, _PARENT])
    return start


def _is_worse(scores: Array, a: Any, b: Any) -> Any:
    first, second = scores[a, _TOTAL], scores[b, _TOTAL]
    return first < second or (first == second and scores[a, _AGE] > scores[b, _AGE])


def _push(scores: Array, heap: Array, size: int, prefix: int) -> None:
    while size and _is_worse(scores, prefix, heap[size - 1 >> 1]):
        heap[size], size = heap[size - 1 >> 1], size - 1 >> 1
    heap[size] = prefix


def _set(own: Array, on_blank: Any, on_label: Any) -> None:
    own[_TOTAL], own[_ON_BLANK], own[_ON_LABEL] = log_add(on_blank, on_label), on_blank, on_label


def _stay(logs: Array, links: Array, scores: Array, beam: int) -> None:
    """The step adds a blank, repeats the last label, or adds that to the parent."""
    own, parent, label = scores[beam], links[beam, _PARENT], links[beam, _LABEL]
    on_label = _NEVER
    if beam:
        is_repeat = label == links[parent, _LABEL]
        arriving = scores[parent, _OLD_ON_BLANK if is_repeat else _OLD_TOTAL]
        on_label = log_add(own[_ON_LABEL], arriving) + logs[label]
    _set(own, own[_OLD_TOTAL] + logs[len(logs) - 1], on_label)


def _note_children(links: Array, beam: int, children: Array, are_present: bool) -> None:
    child = links[beam, _FIRST_CHILD]
    while child >= 0:
        children[links[child, _LABEL]] = int(child) if are_present else -1
        child = links[child, _SIBLING]


def _add_child(links: Array, scores: Array, beam: int, label: int, child: int) -> None:
    links[child, _PARENT], links[child, _LABEL], links[child, _FIRST_CHILD] = beam, label, -1
    links[child, _SIBLING], links[beam, _FIRST_CHILD] = links[beam, _FIRST_CHILD], child
    scores[child] = _NEVER


def _bar(scores: Array, heap: Array, size: int) -> Any:
    """What a newcomer has to beat."""
    return scores[heap[0], _TOTAL] if size == len(heap) else _NEVER


@loop(narrow=("links",))
def _search(
    logs: Array,
    links: Array,
    scores: Array,
    beams: Array,
    heap: Array,
    children: Array,
    counts: Array,
) -> int:
    """Returns how many steps the tables had room for. The beams are kept best first."""
    for step in range(len(logs)):
        before, prefixes = int(counts[_SIZE]), int(counts[_PREFIXES])
        if prefixes + before * logs.shape[1] > len(links):
            return step
        for rank in range(before):
            own = scores[beams[rank]]
            own[_OLD_TOTAL], own[_OLD_ON_BLANK], own[_AGE] = own[_TOTAL], own[_ON_BLANK], rank
        for rank in range(before):
            _stay(logs[step], links, scores, int(beams[rank]))
            _push(scores, heap, rank, int(beams[rank]))
        size = age = before
        bar = _bar(scores, heap, size)
        for rank in range(before):
            beam = int(beams[rank])
            total, on_blank = scores[beam, _OLD_TOTAL], scores[beam, _OLD_ON_BLANK]
            if not total > bar:
                continue
            _note_children(links, beam, children, True)
            for label in range(logs.shape[1] - 1):
                score = logs[step, label] + (on_blank if label == links[beam, _LABEL] else total)
                child = int(children[label])
                if child >= 0 and scores[child, _TOTAL] > _NEVER:
                    continue
                if not score > bar:
                    if child >= 0:  # If it fell out during this step, it is not extended.
                        scores[child, _OLD_TOTAL] = _NEVER
                    continue
                if child < 0:
                    child, prefixes = prefixes, prefixes + 1
                    _add_child(links, scores, beam, label, child)
                _set(scores[child], _NEVER, score)
                scores[child, _AGE], age = age, age + 1
                if size < len(heap):
                    _push(scores, heap, size, child)
                    size += 1
                else:
                    _set(scores[heap[0]], _NEVER, _NEVER)
                    sift_down(_is_worse, scores, heap, size, child)
                bar = _bar(scores, heap, size)
            _note_children(links, beam, children, False)
        for rank in range(before):
            scores[beams[rank], _OLD_TOTAL] = scores[beams[rank], _OLD_ON_BLANK] = _NEVER
        counts[_SIZE], counts[_PREFIXES] = size, prefixes
        for last in range(size - 1, -1, -1):
            beams[last] = heap[0]
            sift_down(_is_worse, scores, heap, last, heap[last])
    return len(logs)
