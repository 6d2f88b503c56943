"""TensorFlow 1's control flow.

The executor passes the dead values of Switch and Merge, and a pass turns frames into While nodes,
so the kernels here only hand on what is live. No rule passes on a value: a constant is never dead.
"""

from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec


@op("Switch", "RefSwitch")
class Switch(Op):
    def infer(self, data: Spec, pred: Spec) -> list[Spec]:
        pred.require_rank(0, "the predicate")
        return [data.without_value()] * 2

    def run(self, data: Array, pred: Array) -> list[Array]:
        return [data, data]


@op("Merge", "RefMerge")
class Merge(Op):
    def infer(self, inputs: list[Spec]) -> list[Spec]:
        merged = inputs[0].without_value()
        for other in inputs[1:]:
            merged = merged.relax(other)
        return [merged, Spec(dtypes.int32, ())]

    def run(self, inputs: list[Array]) -> list[Any]:
        return [inputs[0], 0]


@op("Exit", "RefExit", "NextIteration", "RefNextIteration", "RefIdentity")
class Forward(Op):
    def infer(self, data: Spec) -> Spec:
        return data.without_value()

    def run(self, data: Array) -> Array:
        return data


@op("Enter", "RefEnter")
class Enter(Forward):
    frame_name: bytes
    is_constant: bool
    ignored = ("parallel_iterations",)


@op("LoopCond")
class LoopCond(Forward):
    def infer(self, data: Spec) -> Spec:
        data.require_rank(0, "the loop's condition")
        return Spec(dtypes.bool, ())


@op("RefSelect")
class RefSelect(Op):
    def infer(self, index: Spec, refs: list[Spec]) -> Shape:
        index.require_rank(0, "the index")
        return None

    def run(self, index: Array, refs: list[Array]) -> Array:
        if not 0 <= index < len(refs):
            raise InvalidArgumentError(f"the index {index} is outside [0, {len(refs)})")
        return refs[int(index)]


@op("ControlTrigger")
class ControlTrigger(Op):
    """Runs even if its control inputs are dead."""

    def infer(self) -> None:
        return None

    def run(self) -> None:
        return None


@private_op("_RefToHandle", inputs=["ref: Ref(T)"], outputs=["handle: resource"], attrs=["T: type"])
class RefToHandle(Op):
    """Lets a reference variable into a function, whose arguments cannot be references."""

    def infer(self, ref: Spec) -> Shape:
        return ()

    def run(self, ref: Array) -> Array:
        return ref


@private_op(
    "_HandleToRef",
    inputs=["handle: resource"],
    outputs=["ref: Ref(T)"],
    attrs=["T: type"],
    is_stateful=True,
)
class HandleToRef(Op):
    T: DType

    def infer(self, handle: Spec) -> Shape:
        return None

    def run(self, handle: Array) -> Array:
        return handle
