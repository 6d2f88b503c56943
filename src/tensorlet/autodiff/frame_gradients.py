"""`tl.gradients` through TensorFlow 1 loops, which only a function's body can hold as While.

The gradient is that of a new call node, which computes the same results from the same sources.
"""

from collections.abc import Sequence

from tensorlet.autodiff.body_derivative import can_run_again
from tensorlet.core import dispatch
from tensorlet.core.errors import UnimplementedError
from tensorlet.graph.body import Body
from tensorlet.graph.function import Function
from tensorlet.graph.operation import Operation, Output
from tensorlet.graph.tracing import fresh_name
from tensorlet.passes.frames import structure_frames


def without_frames(ys: Sequence[Output], xs: Sequence[Output]) -> list[Output]:
    """Tensors equal to `ys` that come from `xs`, none of which depends on another, by a call."""
    graph = ys[0].graph
    nodes = Body(graph, xs, ys).nodes_in_order()
    sources = [op for op in nodes if not op.inputs and op.type != "Const"]
    sources += [op for op in nodes if op.type == "PlaceholderWithDefault"]
    inputs = list(dict.fromkeys([*xs, *(y for op in sources for y in op.outputs)]))
    body = Body(graph, inputs, ys)
    for op in body.nodes_in_order():
        if not (can_run_again(op) or op.type.startswith(("TensorArray", "Stack"))):
            message = "the gradient of a TensorFlow 1 loop would have to run it a second time"
            raise op.blame(UnimplementedError(message))
    function = Function(fresh_name("structured"), structure_frames(body))
    attrs = {"f": function, "Tout": function.output_dtypes}
    return list(dispatch.apply("StatefulPartitionedCall", [inputs], attrs).outputs)


def consumers_of(xs: Sequence[Output]) -> set[Operation]:
    """The nodes that `xs` reach, around loops too."""
    pending = [use.op for x in xs for use in x.consumers]
    reached: set[Operation] = set()
    while pending:
        op = pending.pop()
        if op not in reached:
            reached.add(op)
            pending += [use.op for y in op.outputs for use in y.consumers]
    return reached
