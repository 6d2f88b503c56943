"""Ops that find the best structure for given scores: a sequence of states, or a parse tree."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import FailedPreconditionError, InvalidArgumentError
from tensorlet.core.limits import check_deadline, require_memory
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.ragged.partitions import splits_of
from tensorlet.ops.text.arrays import joined_rows
from tensorlet.ops.tokenizers.rows import ANY_LENGTH, SPLITS_TYPE

_NO_STATE = -1
_LOWEST = np.finfo(np.float32).min


def _best(scores: Array, is_allowed: Array) -> tuple[Array, Array]:
    """Along axis 0: the last of the highest allowed scores, and its index or _NO_STATE."""
    usable = is_allowed & (scores >= _LOWEST)
    scores = np.where(usable, scores, -np.inf)
    chosen = len(scores) - 1 - scores[::-1].argmax(0)
    return np.maximum(scores.max(0), _LOWEST), np.where(usable.any(0), chosen, _NO_STATE)


@private_op(
    "ConstrainedSequence",
    inputs=[
        *("scores: float32", "sequence_lengths: Tin"),
        *("allowed_transitions: bool", "transition_weights: float32"),
    ],
    outputs=["states: int32", "states_splits: Tsplits"],
    attrs=[
        *("Tin: {int32, int64}", SPLITS_TYPE),
        *("use_viterbi: bool", "use_log_space: bool", "use_start_and_end_states: bool"),
    ],
)
class ConstrainedSequence(Op):
    """The matrices of transitions get a last row and column for the start and the end."""

    use_viterbi: bool
    use_log_space: bool
    use_start_and_end_states: bool
    differentiable = False

    def infer(self, scores: Spec, lengths: Spec, *transitions: Spec) -> list[Shape]:
        if scores.rank not in (None, 2, 3) or scores.dim(-1) == 0:
            raise InvalidArgumentError("the scores must have rank 2 or 3, and at least one state")
        count = scores.dim(-1)
        for x in transitions if count else ():
            if x.size:
                wanted = (count + self.use_start_and_end_states,) * 2  # type: ignore[operator]
                shapes.merge(wanted, x.shape, "the wanted and real shapes of the transitions")
        return [ANY_LENGTH, (None if lengths.size is None else lengths.size + 1,)]

    def run(self, scores: Array, lengths: Array, allowed: Array, weights: Array) -> list[Array]:
        scores, lengths = scores if scores.ndim == 3 else scores[None], lengths.ravel()
        if len(lengths) != len(scores) or ((lengths < 0) | (lengths > scores.shape[1])).any():
            raise InvalidArgumentError(f"the lengths {lengths} do not fit scores of {scores.shape}")
        if not (self.use_log_space or (weights >= 0).all()):
            raise InvalidArgumentError("the weights of the transitions must not be negative")
        size = (scores.shape[2] + 1,) * 2
        require_memory(8 * size[0] ** 2, "the matrix of transitions")
        full = np.ones(size, bool), np.full(size, not self.use_log_space, np.float32)
        for target, given in zip(full, (allowed, weights)):
            if given.size:
                target[: len(given), : len(given)] = given
        decode = self._viterbi if self.use_viterbi else self._greedy
        rows = [decode(x[:length], *full) if length else [] for x, length in zip(scores, lengths)]
        return [joined_rows(rows, np.int32), splits_of(lengths)]

    def _joined(self, a: Array, b: Array) -> Array:
        return (a + b if self.use_log_space else a * b).astype(np.float32)

    def _greedy(self, scores: Array, allowed: Array, weights: Array) -> list[int]:
        states: list[int] = []
        for step, own in enumerate(scores):
            check_deadline()
            earlier = states[-1] if states else -1
            total, is_allowed = self._joined(own, weights[earlier, :-1]), allowed[earlier, :-1]
            if step == len(scores) - 1:
                total = self._joined(total, weights[:-1, -1])
                is_allowed = is_allowed & allowed[:-1, -1]
            is_stuck = states and earlier == _NO_STATE
            states.append(_NO_STATE if is_stuck else int(_best(total, is_allowed)[1]))
        return states

    def _scaled(self, totals: Array) -> Array:
        totals = totals.astype(np.float64)
        return totals if self.use_log_space or not totals.max() > 0 else totals / totals.max()

    def _viterbi(self, scores: Array, allowed: Array, weights: Array) -> list[int]:
        is_reached, sources = allowed[-1, :-1], []
        totals = np.where(is_reached, self._joined(scores[0], weights[-1, :-1]), _LOWEST)
        for own in scores[1:]:
            check_deadline()
            paths = self._joined(
                self._joined(own, self._scaled(totals)[:, None]), weights[:-1, :-1]
            )
            totals, source = _best(paths, allowed[:-1, :-1] & is_reached[:, None])
            is_reached = source != _NO_STATE
            sources.append(source)
        totals = self._joined(self._scaled(totals).astype(np.float32), weights[:-1, -1])
        states = [int(_best(totals, is_reached & allowed[:-1, -1])[1])]
        for source in reversed(sources):
            states.append(_NO_STATE if states[-1] == _NO_STATE else int(source[states[-1]]))
        return states[::-1]


def _best_arborescence(scores: Array) -> list[int]:
    """The source of each node, by Chu, Liu and Edmonds.

    `scores[target, source]` has one more column, for the root, and is -inf where there is no arc.
    """
    count = len(scores)
    arcs: Array = np.arange(scores.size).reshape(scores.shape)
    # A group is a node, or a cycle of groups. Each has a row of its best arcs from every node.
    rows: list[tuple[Array, Array]] = list(zip(scores, arcs))
    group_of: Array = np.arange(count + 1)
    parents: dict[int, int] = {}
    entering: dict[int, int] = {}
    group_of[-1] = root = -1
    for group, (offers, origins) in enumerate(rows):  # A new cycle joins the end of the list.
        check_deadline()
        source = int(np.where(group_of == group, -np.inf, offers).argmax())
        if offers[source] == -np.inf or group_of[source] == group:
            raise FailedPreconditionError("the arcs with finite scores have no spanning tree")
        entering[group], rows[group] = int(origins[source]), (offers - offers[source], origins)
        cycle = [group]
        while (other := group_of[entering[cycle[-1]] % (count + 1)]) in entering and other != group:
            cycle.append(int(other))
        if other == group != root:
            gains, choices = (np.array([rows[x][i] for x in cycle]) for i in (0, 1))
            parents |= dict.fromkeys(cycle, len(rows))
            group_of[np.isin(group_of, cycle)] = len(rows)
            rows.append((gains.max(0), np.take_along_axis(choices, gains.argmax(0)[None], 0)[0]))
    sources, broken = [0] * count, set()
    for group in reversed(range(len(rows))):
        if group not in broken:
            target, sources[entering[group] // (count + 1)] = divmod(entering[group], count + 1)
            while target != group:
                broken.add(target)
                target = parents[target]
    return sources


@private_op(
    "MaxSpanningTree",
    inputs=["num_nodes: int32", "scores: T"],
    outputs=["max_scores: T", "argmax_sources: int32"],
    attrs=["T: {int32, float32, float64}", "forest: bool = False"],
)
class MaxSpanningTree(Op):
    """`scores[target, source]` is that of an arc, and the diagonal has those of being a root."""

    forest: bool

    def infer(self, counts: Spec, scores: Spec) -> list[Any]:
        batch, *sides = scores.require_rank(3, "the scores")
        rows = shapes.merge((batch,), counts.shape, "the numbers of graphs")
        side = shapes.merge((sides[0],), (sides[1],), "the numbers of targets and sources")
        return [rows, (*rows, *side)]  # type: ignore[misc]

    def run(self, counts: Array, scores: Array) -> list[Array]:
        if ((counts < 1) | (counts > scores.shape[1])).any():
            raise InvalidArgumentError(f"each graph must have 1 to {scores.shape[1]} nodes")
        totals, sources = np.zeros(len(scores), scores.dtype), np.full(scores.shape[:2], -1)
        for index, count in enumerate(counts.tolist()):
            own = scores[index, :count, :count]
            sources[index, :count] = self._sources(own.astype(np.float64))
            totals[index] = own[np.arange(count), sources[index, :count]].sum()
        return [totals, sources]

    def _sources(self, scores: Array) -> Array:
        nodes, is_arc = np.arange(len(scores)), np.isfinite(scores)
        # For one tree, a root costs more than any choice of arcs can gain.
        cost = 0 if self.forest else 1 + 2 * len(scores) * np.abs(scores[is_arc]).max(initial=0)
        scores = np.where(is_arc, scores, -np.inf)
        found = np.array(_best_arborescence(np.column_stack([scores, scores.diagonal() - cost])))
        is_root = found == len(scores)
        if is_root.sum() > 1 and not self.forest:
            raise FailedPreconditionError("the arcs with finite scores have no spanning tree")
        return np.where(is_root, nodes, found)
