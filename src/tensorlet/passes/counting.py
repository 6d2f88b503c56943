"""Works out the values that depend only on a loop's counters, for all iterations at once."""

from collections.abc import Mapping, Sequence

import numpy as np

from tensorlet.core.spec import Array, Spec
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Output

MAX_TRIPS = 1 << 20
_LONGEST = 8

_ELEMENTWISE = frozenset(
    {"AddV2", "Sub", "Mul", "Neg", "Minimum", "Maximum", "Cast", "Equal", "NotEqual", "Less"}
    | {"LessEqual", "Greater", "GreaterEqual", "LogicalAnd", "LogicalOr", "LogicalNot"}
)


def _counter_step(body: Body, index: int) -> int | None:
    """By how much each iteration of a linear loop body raises this variable, if that is fixed."""
    before, update = body.inputs[index], body.outputs[index].op
    if update.type not in ("Add", "AddV2") or not before.dtype.is_integer:
        return None
    for own, other in (update.inputs, update.inputs[::-1]):
        if own is before and other.op.type == "Const" and other.op.attrs["value"].shape == ():
            return other.op.attrs["value"].item()
    return None


def counters_of(
    body: Body, starts: Sequence[Output], current: Sequence[Output]
) -> dict[Output, tuple[int, int]]:
    """The start and the step of each counter, by what stands for it in `current`."""
    known = [i for i, x in enumerate(starts) if x.spec.size == 1 and x.spec.value is not None]
    steps = {i: _counter_step(body, i) for i in known}
    return {current[i]: (starts[i].spec.item(), x) for i, x in steps.items() if x is not None}


def _is_short(spec: Spec) -> bool:
    return spec.size == 1 or (spec.rank == 1 and spec.size is not None and spec.size <= _LONGEST)


class Counters:
    def __init__(self, starts_and_steps: Mapping[Output, tuple[int, int]]) -> None:
        self._counters = starts_and_steps

    def values(self, scalar: Output, iterations: int) -> Array | None:
        """Its value on each iteration; None unless it follows from counters and constants."""
        found = self.vectors(scalar, iterations) if scalar.spec.size == 1 else None
        return None if found is None else found[:, 0]

    def vectors(self, vector: Output, iterations: int) -> Array | None:
        """The same of a short vector, as [iterations, its length]."""
        known = {
            counter: (start + step * np.arange(iterations)[:, None]).astype(counter.dtype.dtype)
            for counter, (start, step) in self._counters.items()
        }
        for op in Body(vector.graph, list(known), [vector]).needed_nodes():
            if len(op.outputs) != 1 or not _is_short(op.outputs[0].spec):
                return None
            inputs = [known[source] for source in op.inputs]
            if op.type == "Const":
                value = np.broadcast_to(
                    op.attrs["value"].ravel(), (iterations, op.attrs["value"].size)
                )
            elif op.type == "Reshape":
                value = inputs[0]
            elif op.type == "ConcatV2":
                value = np.concatenate(inputs[:-1], axis=1)
            elif op.type in _ELEMENTWISE and op.rules is not None:
                with np.errstate(all="ignore"):
                    value = op.rules.run(*inputs)
            else:
                return None
            known[op.outputs[0]] = np.asarray(value, op.outputs[0].dtype.dtype)
        return known[vector]

    def most_trips(self, condition: Output) -> int | None:
        """Like `iterations`, by those parts of a conjunction that can be counted."""
        parts = [condition]
        for part in parts:
            if part.op.type == "LogicalAnd" and len(parts) < _LONGEST:
                parts += part.op.inputs
        return min((x for x in map(self.iterations, parts) if x is not None), default=None)

    def iterations(self, condition: Output) -> int | None:
        """How many iterations pass before it is first false; None if unknown or very many."""
        for horizon in (1 << 10, MAX_TRIPS):
            values = self.values(condition, horizon)
            if values is None:
                return None
            if not values.all():
                return int(np.argmin(values.astype(bool)))
        return None
