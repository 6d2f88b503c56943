"""What a loop or a branch passes on, as the plain tensors that a back end can carry.

Besides its results, that is what its effects leave behind: the value of a variable, the log of a
TensorArray, a token that has passed its assertions. Each such effect is lowered to pure nodes and
one *mark* among the pass's effects, which holds the outcome so far. So whatever takes back the
effects of a body that was only tried takes those back too, and the last mark does the real work.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.resources import Cell
from tensorlet.core.shapes import is_static
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes import assignments, sequences
from tensorlet.passes.array_logs import REPLAY, Log, empty_log
from tensorlet.passes.constant_folding import stored_cell
from tensorlet.passes.walk import Walk

CHECKS = "_Passed"
"""The type of the mark of assertions, and its subject."""

Marks = dict[Any, Sequence[Output]]
"""The tensors of each subject: a Cell, the handle of an array, or CHECKS."""

_MOST_COPIED_ELEMENTS = 1 << 16
"""A larger list or variable must be written in place, or an iteration would copy it."""


def subject_of(op: Operation) -> Hashable:
    """None if this effect is no mark."""
    if op.type == CHECKS:
        return CHECKS
    return op.inputs[0] if op.type == REPLAY else stored_cell(op)


def marks_since(walk: Walk, first_effect: int | None) -> Marks:
    """The latest of each subject."""
    effects = [] if first_effect is None else walk.effects[first_effect:]
    subjects = zip(map(subject_of, effects), effects)
    return {key: op.inputs[op.type != CHECKS :] for key, op in subjects if key is not None}


def leave(walk: Walk, marks: Marks) -> None:
    for subject, parts in marks.items():
        if isinstance(subject, Cell):
            assignments.store(walk, subject, parts[0], subject.name)
        elif subject is CHECKS:
            raw._Passed(*parts)
        else:
            raw._TensorArrayReplay(subject, *parts)


def present_parts(walk: Walk, subject: Any, like: Sequence[Output] = ()) -> Sequence[Any]:
    """The tensors of a subject as it is now, with None for an unknown value."""
    if isinstance(subject, Cell):
        return [walk.value_at_start(assignments.handle_of(walk, subject), subject.dtype)]
    if (found := marks_since(walk, walk.scope.first_effect).get(subject)) is not None:
        return found
    if subject is CHECKS:
        return [walk.graph.convert(np.int32(0))]
    return empty_log(subject, Log(*like).items.spec)


class Carried(NamedTuple):
    values: Sequence[Output]
    marks: Marks

    def tensors(self) -> list[Output] | None:
        """All of it, if that can be tensors of static shapes."""
        rows = (sequences.rows_of_list(x) if x.dtype is dtypes.variant else x for x in self.values)
        found: list[Any] = [*rows, *(part for parts in self.marks.values() for part in parts)]
        return found if all(x is not None and is_static(x.spec.shape) for x in found) else None

    def holding(self, tensors: Sequence[Output]) -> "Carried":
        """The inverse of `tensors`."""
        rest = iter(tensors)
        values = [sequences.like(x, next(rest)) for x in self.values]
        return Carried(values, {key: [next(rest) for _ in old] for key, old in self.marks.items()})

    def widened_to(self, other: "Carried", walk: Walk) -> "Carried":
        """With rows for each list that has them in `other`, and with the subjects of `other`."""
        values = list(map(sequences.with_rows_like, self.values, other.values))
        marks = {k: self.marks.get(k) or present_parts(walk, k, x) for k, x in other.marks.items()}
        return Carried(values, marks)

    def too_large_to_copy(self) -> list[int]:
        """Which of `tensors`, that the reference kernels would not copy."""
        pairs = enumerate(self.tensors() or ())
        large = (i for i, x in pairs if (x.spec.size or 0) > _MOST_COPIED_ELEMENTS)
        return [i for i in large if i >= len(self.values) or self.values[i].dtype is dtypes.variant]
