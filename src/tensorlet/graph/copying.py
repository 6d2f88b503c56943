"""Copies part of a graph into a graph of its own."""

from collections.abc import Sequence

from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.core.spec import Spec
from tensorlet.graph.body import Body
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output


def extract_body(graph: Graph, inputs: Sequence[Output], outputs: Sequence[Output]) -> Body:
    """A copy of the nodes between `inputs` and `outputs`, which takes tensors of any shape."""
    for tensor in (*inputs, *outputs):
        if not isinstance(tensor, Output):
            raise InvalidTypeError(f"a function's inputs and outputs are tensors, not {tensor!r}")
        if tensor.graph is not graph:
            raise InvalidValueError(f"{tensor.name!r} belongs to another graph")
        if tensor.is_ref:
            raise InvalidTypeError(
                f"a function cannot take or return the reference {tensor.name!r}"
            )
    if len(set(inputs)) != len(inputs):
        raise InvalidValueError("a tensor appears twice among the function's inputs")

    copy = Graph()
    copy.checks_shapes = False
    tensors = {x: copy.insert_placeholder(Spec(x.dtype), x.op.name) for x in inputs}
    operations: dict[Operation, Operation] = {x.op: new.op for x, new in tensors.items()}
    nodes = Body(graph, inputs, outputs).nodes_in_order()
    for op in nodes:
        if op.type in ("Placeholder", "PlaceholderV2"):
            raise InvalidValueError(f"the outputs need {op.name!r}, which is not among the inputs")
        operations[op] = copy.insert_like(op)
        for output, new in zip(op.outputs, operations[op].outputs):
            tensors.setdefault(output, new)
    for op in nodes:
        controls = [operations[other] for other in op.control_inputs]
        operations[op].connect([tensors[x] for x in op.inputs], controls)
    return Body(copy, [tensors[x] for x in inputs], [tensors[y] for y in outputs])
