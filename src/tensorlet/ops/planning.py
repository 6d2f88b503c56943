"""Ops that only passes make, to stand for what a plan knows about state and control flow."""

from collections.abc import Callable, Sequence

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error
from tensorlet.core.kernel import Kernel
from tensorlet.core.limits import check_deadline, current_run
from tensorlet.core.registry import Op, private_op
from tensorlet.core.resources import Cell, unbox
from tensorlet.core.shapes import Shape, TensorShape
from tensorlet.core.spec import Array, Spec
from tensorlet.graph.body import Body


@private_op("_RefHandle", outputs=["ref: Ref(T)"], attrs=["T: type", "resource: tensor"])
@private_op("_Handle", outputs=["handle: T"], attrs=["T: type", "resource: tensor"])
class Handle(Op):
    """One known resource. It claims nothing about the contents, which a run may change."""

    resource: Array

    def infer(self) -> Shape | Spec:
        if self.op_type == "_RefHandle":
            return None
        return Spec(dtypes.resource, (), handle=getattr(self.resource.flat[0], "entry_specs", None))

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


@private_op("_NonZero", inputs=["x: T"], outputs=["same: T"], attrs=["T: type"])
class NonZero(Op):
    """A divisor. Compiled code checks it once, and then divides with no check."""

    def infer(self, x: Spec) -> Shape:
        return x.shape

    def run(self, x: Array) -> Array:
        return x


@private_op(
    "_Scan",
    inputs=["inputs: Tin", "iterations: int32"],
    outputs=["outputs: Tout"],
    attrs=[
        "Tin: list(type)",
        "Tout: list(type)",
        "body: tensor",
        "carried: int",
        "stacked: int",
    ],
)
class Scan(Op):
    """Runs a pure Body of static shapes `iterations` times.

    The first `carried` inputs start the state, which the first results replace. Of the next
    `stacked` inputs each iteration takes one row; the rest stay. The outputs are the last
    state, and the other results stacked.
    """

    body: Array
    carried: int
    stacked: int

    def infer(self, inputs: list[Spec], iterations: Spec) -> list[Shape]:
        found = [y.spec.shape or () for y in unbox(self.body, Body).outputs]
        return [
            *found[: self.carried],
            *((iterations.item(), *row) for row in found[self.carried :]),
        ]

    def run(self, inputs: list[Array], iterations: Array) -> list[Array]:
        body, first_fixed = _runner(unbox(self.body, Body)), self.carried + self.stacked
        state, rows = inputs[: self.carried], []
        for iteration in range(iterations):
            taken = [x[iteration, ...] for x in inputs[self.carried : first_fixed]]
            results = body([*state, *taken, *inputs[first_fixed:]])
            state = results[: self.carried]
            rows.append(results[self.carried :])
        return [*state, *map(np.stack, zip(*rows))]


@private_op(
    "_Loop",
    inputs=["inputs: Tin"],
    outputs=["outputs: Tout"],
    attrs=["Tin: list(type)", "Tout: list(type)", "cond: tensor", "body: tensor"],
)
class Loop(Op):
    """Runs a pure Body of static shapes for as long as another gives true.

    Both take all the inputs. The first of those start the state, which the body's results replace.
    """

    cond: Array
    body: Array

    def infer(self, inputs: list[Spec]) -> list[Shape]:
        return [y.spec.shape for y in unbox(self.body, Body).outputs]

    def run(self, inputs: list[Array]) -> list[Array]:
        cond, body = (_runner(unbox(item, Body)) for item in (self.cond, self.body))
        carried = len(unbox(self.body, Body).outputs)
        state, fixed = inputs[:carried], inputs[carried:]
        while cond([*state, *fixed])[0]:
            state = body([*state, *fixed])
        return state


@private_op(
    "_Branch",
    inputs=["index: int32", "inputs: Tin"],
    outputs=["outputs: Tout"],
    attrs=["Tin: list(type)", "Tout: list(type)", "bodies: tensor"],
)
class Branch(Op):
    """Runs one of some pure Bodies, which give the same static shapes. The last is the default."""

    bodies: Array

    def infer(self, index: Spec, inputs: list[Spec]) -> list[Shape]:
        return [y.spec.shape for y in unbox(self.bodies, tuple)[0].outputs]

    def run(self, index: Array, inputs: list[Array]) -> list[Array]:
        bodies = unbox(self.bodies, tuple)
        return _runner(bodies[index if 0 <= index < len(bodies) else -1])(inputs)


def _runner(body: Body) -> Callable[[Sequence[Array]], list[Array]]:
    kernels = [
        (node, Kernel(node.rules, node.signature, node.attrs))
        for node in body.needed_nodes()
        if node.rules is not None
    ]
    context = current_run.get()

    def run(inputs: Sequence[Array]) -> list[Array]:
        check_deadline()
        values = dict(zip(body.inputs, inputs, strict=True))
        for node, kernel in kernels:
            arrays = [values[x] for x in node.inputs]
            try:
                results = kernel(context, arrays) if context else kernel.compute(None, arrays)
            except Error as error:
                raise node.blame(error) from None
            values.update(zip(node.outputs, results))
        return [values[y] for y in body.outputs]

    return run
