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

    body = Body(graph, inputs, outputs)
    for op in body.nodes_in_order():
        if op.type in ("Placeholder", "PlaceholderV2"):
            raise InvalidValueError(f"the outputs need {op.name!r}, which is not among the inputs")
    return pruned_copy(body, keeps_specs=False)


def pruned_copy(body: Body, *, keeps_specs: bool) -> Body:
    """The nodes that a run needs, with placeholders for the inputs."""
    copy = Graph()
    copy.checks_shapes = False
    tensors = {
        x: copy.insert_placeholder(x.spec if keeps_specs else Spec(x.dtype), x.op.name)
        for x in body.inputs
    }
    operations: dict[Operation, Operation] = {x.op: new.op for x, new in tensors.items()}
    nodes = body.nodes_in_order()
    for op in nodes:
        operations[op] = copy.insert_like(op)
        for output, new in zip(op.outputs, operations[op].outputs):
            tensors.setdefault(output, new)
            if keeps_specs:
                new._spec, new._asserted = output._spec, output._asserted
    for op in nodes:
        controls = [operations[other] for other in op.control_inputs]
        operations[op].connect([tensors[x] for x in op.inputs], controls)
    inputs, outputs = ([tensors[x] for x in ends] for ends in (body.inputs, body.outputs))
    return Body(copy, inputs, outputs, [operations[op] for op in body.targets])
