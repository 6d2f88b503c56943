"""Induction variables: integers that change by a fixed step from one iteration to the next."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.lengths import holds_open
from tensorlet.core.spec import Spec
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Output

MAX_ITERATIONS = 1 << 20
_LONGEST = 8
_AS_LESS = {"Less": (1, 0), "LessEqual": (1, 1), "Greater": (-1, 0), "GreaterEqual": (-1, 1)}
"""A comparison of a and b holds while sign * (b - a) + slack is positive."""


class Progression(NamedTuple):
    first: int
    step: int = 0

    def at(self, iteration: int) -> int:
        return self.first + self.step * iteration

    def stays_within(self, low: int, high: int, iterations: int) -> bool:
        return all(low <= value <= high for value in (self.first, self.at(iterations - 1)))

    def values(self, iterations: int, dtype: Any = np.int32) -> Any:
        """A vector, for the graph that is being built."""
        if not holds_open([self.first, iterations]):
            return (self.first + self.step * np.arange(iterations)).astype(dtype)
        if not self.step:
            return raw.Fill([iterations], self.first, T=dtype)
        bounds = self.first, self.at(iterations), self.step
        return raw.Range(*bounds, Tidx=dtype)


def counter_step(body: Body, index: int) -> int | None:
    """By how much each iteration of a loop's body raises this variable, if that is fixed."""
    before, update = body.inputs[index], behind_identities(body.outputs[index]).op
    if update.type not in ("Add", "AddV2", "Sub") or not before.dtype.is_integer:
        return None
    sign, orders = (-1, (1,)) if update.type == "Sub" else (1, (1, -1))
    for order in orders:
        own, other = map(behind_identities, update.inputs[::order])
        if own is before and other.op.type == "Const" and other.op.attrs["value"].shape == ():
            return sign * other.op.attrs["value"].item()
    return None


def behind_identities(x: Output) -> Output:
    while x.op.type == "Identity":
        x = x.op.inputs[0]
    return x


def counters_of(
    body: Body, starts: Sequence[Output], current: Sequence[Output]
) -> dict[Output, Progression]:
    """The counters, by what stands for each in `current`."""
    known = [i for i, x in enumerate(starts) if x.spec.size == 1 and x.spec.value is not None]
    steps = {i: counter_step(body, i) for i in known}
    return {
        current[i]: Progression(starts[i].spec.item(), x) for i, x in steps.items() if x is not None
    }


def _is_short(spec: Spec) -> bool:
    is_short = spec.size == 1 or (spec.rank == 1 and 0 < (spec.size or 0) <= _LONGEST)
    return is_short and spec.dtype.is_integer


class Counters:
    def __init__(self, counters: Mapping[Output, Progression]) -> None:
        self._counters = counters

    def scalar(self, scalar: Output, iterations: int) -> Progression | None:
        """None unless it follows from counters and constants, with no overflow in so many."""
        found = self.vector(scalar, iterations) if scalar.spec.size == 1 else None
        return None if found is None else found[0]

    def vector(self, vector: Output, iterations: int) -> list[Progression] | None:
        """The same for each item of a short vector."""
        known = {counter: [progression] for counter, progression in self._counters.items()}
        for op in Body(vector.graph, list(known), [vector]).needed_nodes():
            if len(op.outputs) != 1 or not _is_short(op.outputs[0].spec):
                return None
            if op.type == "Const":
                items: Any = list(map(Progression, op.attrs["value"].ravel().tolist()))
            else:
                items = _applied(op.type, [known[source] for source in op.inputs])
            if items is None:
                return None
            known[op.outputs[0]] = items
        fits = all(_fits(x, y.dtype, iterations) for y, items in known.items() for x in items)
        return known[vector] if fits else None

    def most_iterations(self, condition: Output) -> int | None:
        """Like `iterations`, by those parts of a conjunction that can be counted."""
        counts = [x for x in map(self._count, _conjuncts(condition)) if x is not None]
        most = min(counts, default=MAX_ITERATIONS)
        return most if most < MAX_ITERATIONS else None

    def iterations(self, condition: Output) -> int | None:
        """How many iterations pass before it is first false; None if unknown or very many."""
        is_known = all(self._count(part) is not None for part in _conjuncts(condition))
        return self.most_iterations(condition) if is_known else None

    def _count(self, test: Output) -> int | None:
        if test.op.type == "Const" and test.spec.size == 1:
            return MAX_ITERATIONS if test.spec.item() else 0
        if test.op.type not in (*_AS_LESS, "NotEqual"):
            return None
        a, b = (self.scalar(x, 1) for x in test.op.inputs)
        if a is None or b is None:
            return None
        sign, slack = _AS_LESS.get(test.op.type) or (1 if a.step > b.step else -1, 0)
        gap, closing = sign * (b.first - a.first) + slack, sign * (a.step - b.step)
        if closing <= 0 or (test.op.type == "NotEqual" and (gap < 0 or gap % closing)):
            return None
        count = min(max(-(-gap // closing), 0), MAX_ITERATIONS)
        return count if all(self.scalar(x, count + 1) for x in test.op.inputs) else None


def _conjuncts(condition: Output) -> list[Output]:
    if condition.op.type != "LogicalAnd":
        return [condition]
    parts = list(condition.op.inputs)
    for part in parts:
        if part.op.type == "LogicalAnd" and len(parts) < _LONGEST:
            parts += part.op.inputs
    return [x for x in parts if x.op.type != "LogicalAnd" or not set(x.op.inputs) <= set(parts)]


def _applied(op_type: str, inputs: Sequence[list[Progression]]) -> list[Progression] | None:
    if op_type in ("Reshape", "Cast"):
        return inputs[0]
    if op_type == "ConcatV2":
        return [item for part in inputs[:-1] for item in part]
    if op_type == "Neg":
        op_type, inputs = "Sub", [[Progression(0)], *inputs]
    if op_type not in ("AddV2", "Sub", "Mul"):
        return None
    pairs = list(zip(*(x * (max(map(len, inputs)) // len(x)) for x in inputs)))
    if op_type != "Mul":
        sign = 1 if op_type == "AddV2" else -1
        return [Progression(a.first + sign * b.first, a.step + sign * b.step) for a, b in pairs]
    if any(a.step and b.step for a, b in pairs):
        return None
    return [
        Progression(a.first * b.first, int(a.first * b.step + a.step * b.first)) for a, b in pairs
    ]


def _fits(progression: Progression, dtype: DType, iterations: int) -> bool:
    return progression.stays_within(int(dtype.min), int(dtype.max), iterations)
