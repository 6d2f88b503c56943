"""Ops that only passes make, to stand for what a plan knows about state and dead branches."""

from tensorlet.core.dtypes import DType
from tensorlet.core.registry import Op, private_op
from tensorlet.core.resources import Cell, unbox
from tensorlet.core.shapes import Shape, TensorShape
from tensorlet.core.spec import Array


@private_op("_RefHandle", outputs=["ref: Ref(T)"], attrs=["T: type", "resource: tensor"])
@private_op("_Handle", outputs=["handle: T"], attrs=["T: type", "resource: tensor"])
class Handle(Op):
    """One known resource. It claims nothing about the contents, which a run may change."""

    resource: Array

    def infer(self) -> Shape:
        return None if self.op_type == "_RefHandle" else ()

    def run(self) -> Array:
        return self.resource


@private_op(
    "_CellValue", outputs=["value: T"], attrs=["T: type", "resource: tensor", "shape: shape"]
)
class CellValue(Op):
    """The value that a variable has when the run begins."""

    T: DType
    resource: Array
    shape: TensorShape

    def infer(self) -> Shape:
        return self.shape.dims

    def run(self) -> Array:
        return unbox(self.resource, Cell).read()


@private_op("_Dead", outputs=["value: T"], attrs=["T: type"])
class Dead(Op):
    """A tensor on a branch that is known not to be taken."""

    def infer(self) -> Shape:
        return None
