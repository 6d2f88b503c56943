"""What a NumPy kernel needs in order to serve as its op's decomposition too.

An op with `Trait.TRACEABLE` has `run` called on tracers, which turn NumPy's functions into
primitives; `passes/tracer.py` lists those. Small constants come as arrays. A kernel that asks for
the data of a tracer, or writes into part of one, just stays on NumPy. Where compiled code needs
another algorithm, the op has a method `traced`, which is then called in place of `run`.
"""

from typing import Any

import numpy as np

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import UntraceableError


def is_traced(*arrays: Any) -> bool:
    return any(hasattr(x, "tensor") for x in arrays)


def primitive(op_type: str, *inputs: Any, **attrs: Any) -> Any:
    """In `traced`: applies an op that NumPy has no function for."""
    tracers = [x for x in inputs if is_traced(x)]
    if not tracers:
        raise UntraceableError(op_type)
    return tracers[0].apply(op_type, *inputs, **attrs)


def violated(is_bad: Any, rule: str) -> bool:
    """Whether any item is true. On a tracer the answer is no, and the run checks the `rule`."""
    if not is_traced(is_bad):
        return bool(np.any(is_bad))
    is_bad.apply("_Require", is_bad.any().astype(np.int32), rule=rule)
    return False


def refuse_if(is_bad: Any, rule: str) -> None:
    if violated(is_bad, rule):
        raise InvalidArgumentError(rule)


@private_op("_Require", inputs=["faults: int32"], outputs=["none: int32"], attrs=["rule: string"])
class Require(Op):
    rule: bytes
    differentiable = False

    def infer(self, faults: Spec) -> Shape:
        return faults.shape

    def run(self, faults: Array) -> Array:
        if faults.any():
            raise InvalidArgumentError(self.rule.decode())
        return faults
