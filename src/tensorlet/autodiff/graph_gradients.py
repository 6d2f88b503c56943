"""`tl.gradients`: derivatives as more nodes of the same graph."""

from collections.abc import Iterable, Sequence
from typing import Any

from tensorlet.autodiff.backprop import backpropagate, downstream_of
from tensorlet.autodiff.cotangents import seed_for
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.graph.body import topological_order
from tensorlet.graph.operation import Operation, Output


def gradients(ys: Any, xs: Any, grad_ys: Any = None) -> list[Any]:
    """Adds the nodes for the derivative of the sum of `ys` by each of `xs`.

    `grad_ys` weights each of `ys`; the default is ones. The result has an Output for each of `xs`,
    IndexedSlices where the gradient is sparse, and None where `ys` do not depend on it.
    """
    if isinstance(ys, list | tuple):
        grad_ys = [None] * len(ys) if grad_ys is None else _as_list(grad_ys)
    elif not (isinstance(grad_ys, list | tuple) and len(grad_ys) == 1):
        grad_ys = [grad_ys]
    ys, xs = _as_list(ys), _as_list(xs)
    if len(grad_ys) != len(ys):
        raise InvalidValueError(f"there are {len(ys)} ys, but {len(grad_ys)} grad_ys")
    for tensor in (*ys, *xs):
        if not isinstance(tensor, Output):
            raise InvalidTypeError(
                f"tl.gradients takes a graph's Outputs, not a {type(tensor).__name__}; "
                "use tl.GradientTape or tl.grad for eager tensors"
            )
        if ys and tensor.graph is not ys[0].graph:
            raise InvalidValueError(f"{tensor.name!r} belongs to another graph")
    if not ys:
        return [None] * len(xs)

    with ys[0].graph.as_default():
        path, varying = downstream_of(xs, ancestors(ys))
        seeds = [(y, seed_for(y, dy)) for y, dy in zip(ys, grad_ys) if id(y) in varying]
        return backpropagate(path, seeds, xs)


def ancestors(ys: Iterable[Output]) -> list[Operation]:
    """The nodes whose values `ys` need, each after its inputs."""

    def sources(op: Operation) -> list[Operation]:
        # A NextIteration node closes the cycle of a TensorFlow 1 loop.
        return [x.op for x in op.inputs if not x.op.type.endswith("NextIteration")]

    return topological_order((y.op for y in ys), sources)


def _as_list(value: Any) -> Sequence[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
