"""Evenly spaced numbers."""

import math

import numpy as np

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec


def _range_length(start: Array, limit: Array, delta: Array) -> int:
    first, last, step = start.item(), limit.item(), delta.item()
    if step == 0:
        raise InvalidArgumentError("the step must not be zero")
    if not (first <= last if step > 0 else first >= last):
        raise InvalidArgumentError(f"steps of {step} do not lead from {first} to {last}")
    if isinstance(step, int):
        length = -((first - last) // step)
    else:
        with np.errstate(all="ignore"):  # Rounding in the dtype itself decides the length.
            length = np.abs((limit - start) / delta).item()
    if not length < 2**63:
        raise InvalidArgumentError(f"there are too many steps of {step} from {first} to {last}")
    return length if isinstance(length, int) else math.ceil(length)


@op("Range")
class Range(Op):
    differentiable = False

    def infer(self, start: Spec, limit: Spec, delta: Spec) -> Shape:
        for what, scalar in (("the start", start), ("the limit", limit), ("the step", delta)):
            scalar.item(what)
        if start.value is None or limit.value is None or delta.value is None:
            return (None,)
        return (_range_length(start.value, limit.value, delta.value),)

    def run(self, start: Array, limit: Array, delta: Array) -> Array:
        steps = np.arange(_range_length(start, limit, delta)).astype(start.dtype, copy=False)
        if delta != 1:
            steps *= delta.reshape(())
        return np.add(steps, start.reshape(()), out=steps)


@op("LinSpace")
class LinSpace(Op):
    differentiable = False
    widens = True

    def infer(self, start: Spec, stop: Spec, count: Spec) -> Shape:
        for what, scalar in (("the start", start), ("the stop", stop), ("the count", count)):
            scalar.require_rank(0, what)
        length = count.item()
        if length is not None and length <= 0:
            raise InvalidArgumentError(f"the count must be positive, but is {length}")
        return (length,)

    def run(self, start: Array, stop: Array, count: Array) -> Array:
        return np.linspace(start, stop, count.item())
