"""The bridge from a variable's handle to the ops that take a TensorFlow 1 reference."""

from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec


@private_op("_ReferenceTo", inputs=["handle: resource"], outputs=["ref: Ref(T)"], attrs=["T: type"])
class ReferenceTo(Op):
    def infer(self, handle: Spec) -> Shape:
        return None  # An Assign may change the shape.

    def run(self, handle: Array) -> Array:
        return handle
