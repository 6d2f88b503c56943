"""Works out the values that depend only on a loop's counters, for all trips at once."""

from collections.abc import Mapping

import numpy as np

from tensorlet.core.spec import Array
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Output

MAX_TRIPS = 1 << 20

_ELEMENTWISE = frozenset(
    {"AddV2", "Sub", "Mul", "Neg", "Minimum", "Maximum", "Cast", "Equal", "NotEqual", "Less"}
    | {"LessEqual", "Greater", "GreaterEqual", "LogicalAnd", "LogicalOr", "LogicalNot"}
)


def counter_step(body: Body, index: int) -> int | None:
    """By how much each trip of a linear loop body raises this variable, if that is fixed."""
    before, update = body.inputs[index], body.outputs[index].op
    if update.type not in ("Add", "AddV2") or not before.dtype.is_integer:
        return None
    for own, other in (update.inputs, update.inputs[::-1]):
        if own is before and other.op.type == "Const" and other.op.attrs["value"].shape == ():
            return other.op.attrs["value"].item()
    return None


class Counters:
    def __init__(self, starts_and_steps: Mapping[Output, tuple[int, int]]) -> None:
        self._counters = starts_and_steps

    def values(self, scalar: Output, trips: int) -> Array | None:
        """Its value on each trip; None if it depends on anything but counters and constants."""
        known = {
            counter: (start + step * np.arange(trips)).astype(counter.dtype.dtype)
            for counter, (start, step) in self._counters.items()
        }
        for op in Body(scalar.graph, list(known), [scalar]).needed_nodes():
            if op.type == "Const" and op.outputs[0].spec.size != 1:
                continue  # Only a Reshape can take it and give one element, and it ignores it here.
            if len(op.outputs) != 1 or op.outputs[0].spec.size != 1:
                return None
            if op.type == "Const":
                value = op.attrs["value"].reshape(1)
            elif op.type == "Reshape":
                value = known[op.inputs[0]]
            elif op.type in _ELEMENTWISE and op.rules is not None:
                with np.errstate(all="ignore"):
                    value = op.rules.run(*(known[source] for source in op.inputs))
            else:
                return None
            known[op.outputs[0]] = np.asarray(value, op.outputs[0].dtype.dtype)
        return np.broadcast_to(known[scalar], (trips,))

    def trips(self, condition: Output) -> int | None:
        """How many trips pass before it is first false; None if that is unknown or very many."""
        for horizon in (1 << 10, MAX_TRIPS):
            values = self.values(condition, horizon)
            if values is None:
                return None
            if not values.all():
                return int(np.argmin(values.astype(bool)))
        return None
