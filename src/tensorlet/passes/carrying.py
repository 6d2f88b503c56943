"""What a loop or a branch passes on, as the plain tensors that a back end can carry.

Besides its results, that is what its effects leave behind: the value of a variable, the log of a
TensorArray, a token that has passed its assertions. Each such effect is lowered to pure nodes and
one *mark* among the pass's effects, which holds the outcome so far. So whatever takes back the
effects of a body that was only tried takes those back too, and the last mark does the real work.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from tensorlet.core import dtypes
from tensorlet.core.shapes import is_static
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes import sequences
from tensorlet.passes.array_logs import REPLAY
from tensorlet.passes.constant_folding import stored_cell

CHECKS = "_Passed"
"""The type of the mark of assertions, and its subject."""

Marks = dict[Any, Sequence[Output]]
"""The tensors of each subject: a Cell, the handle of an array, or CHECKS."""

_MOST_COPIED_ELEMENTS = 1 << 16
"""A larger list or variable must be written in place, or an iteration would copy it."""


class StaysError(Exception):
    """The node cannot be lowered for the back end, and stays as it is."""


def subject_of(op: Operation) -> Hashable:
    """None if this effect is no mark."""
    if op.type == CHECKS:
        return CHECKS
    return op.inputs[0] if op.type == REPLAY else stored_cell(op)


def marks_among(effects: Sequence[Operation]) -> Marks:
    """The latest of each subject."""
    subjects = zip(map(subject_of, effects), effects)
    return {key: op.inputs[op.type != CHECKS :] for key, op in subjects if key is not None}


class Carried(NamedTuple):
    values: Sequence[Output]
    marks: Marks

    def tensors(self) -> list[Output]:
        """All of it, in tensors of static shapes."""
        rows = (sequences.rows_of_list(x) if x.dtype is dtypes.variant else x for x in self.values)
        found: list[Any] = [*rows, *(part for parts in self.marks.values() for part in parts)]
        if not all(x is not None and is_static(x.spec.shape) for x in found):
            raise StaysError
        return found

    def holding(self, tensors: Sequence[Output]) -> "Carried":
        """The inverse of `tensors`."""
        rest = iter(tensors)
        values = [sequences.like(x, next(rest)) for x in self.values]
        return Carried(values, {key: [next(rest) for _ in old] for key, old in self.marks.items()})

    def widened_to(
        self, other: "Carried", unchanged: Callable[[Any, Sequence[Output]], Sequence[Output]]
    ) -> "Carried":
        """With rows for each list that has them in `other`, and with the subjects of `other`."""
        values = list(map(sequences.with_rows_like, self.values, other.values))
        marks = {key: self.marks.get(key) or unchanged(key, x) for key, x in other.marks.items()}
        return Carried(values, marks)

    def too_large_to_copy(self) -> list[int]:
        """Which of `tensors`, that the reference kernels would not copy."""
        pairs = enumerate(self.tensors())
        large = (i for i, x in pairs if (x.spec.size or 0) > _MOST_COPIED_ELEMENTS)
        return [i for i in large if i >= len(self.values) or self.values[i].dtype is dtypes.variant]
