"""`tl.gradients`: derivatives as more nodes of the same graph."""

from collections.abc import Iterable, Sequence
from typing import Any

from tensorlet.autodiff.backprop import backpropagate, downstream_of
from tensorlet.autodiff.cotangents import carries_gradient, seed_for
from tensorlet.core.collector import bulk_work
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.eager.variable import Variable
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
    if not ys:
        return [None] * len(xs)
    graph = getattr(ys[0], "graph", None)
    if graph is not None:
        xs = [graph.convert(x.handle) if isinstance(x, Variable) else x for x in xs]
    for tensor in (*ys, *xs):
        if not isinstance(tensor, Output):
            raise InvalidTypeError(
                f"tl.gradients takes a graph's Outputs, not a {type(tensor).__name__}; "
                "use tl.GradientTape or tl.grad for eager tensors"
            )
        if tensor.graph is not graph:
            raise InvalidValueError(f"{tensor.name!r} belongs to another graph")
    with ys[0].graph.as_default(), bulk_work():
        return _gradients(ys, xs, grad_ys)


def _gradients(ys: Sequence[Output], xs: Sequence[Output], grad_ys: Sequence[Any]) -> list[Any]:
    nodes = _ancestors(ys)
    exits = [op for op in nodes if op.type in ("Exit", "RefExit")]
    if exits:
        from tensorlet.autodiff.frame_gradients import consumers_of, without_frames

        reached = consumers_of(xs)
        if not reached.isdisjoint(exits):
            if len(xs) > 1 and any(x.op in reached for x in xs):
                return [_gradients(ys, [x], grad_ys)[0] for x in xs]
            ys = without_frames(ys, xs)
            nodes = [ys[0].op]
    path, varying = downstream_of(xs, nodes)
    pairs = [(y, dy) for y, dy in zip(ys, grad_ys) if id(y) in varying and carries_gradient(y)]
    return backpropagate(path, [(y, seed_for(y, dy)) for y, dy in pairs], xs)


def _ancestors(ys: Iterable[Output]) -> list[Operation]:
    """The nodes whose values `ys` need, each after its inputs."""

    def sources(op: Operation) -> list[Operation]:
        # A NextIteration node closes the cycle of a TensorFlow 1 loop.
        return [x.op for x in op.inputs if not x.op.type.endswith("NextIteration")]

    return topological_order((y.op for y in ys), sources)


def _as_list(value: Any) -> Sequence[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
