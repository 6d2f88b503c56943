"""A graph as flat records, so that pickling it does not recurse along its edges."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorlet.core import registry
from tensorlet.core.collector import bulk_work
from tensorlet.core.shapes import Shape
from tensorlet.core.signature import OpSignature
from tensorlet.core.spec import Spec
from tensorlet.graph.operation import Operation

if TYPE_CHECKING:
    from tensorlet.graph.graph import Graph


class _Node(NamedTuple):
    signature: OpSignature | str
    """The op's name, if the registry has this very signature."""
    attrs: Mapping[str, Any]
    name: str
    device: str
    origin: str
    inputs: list[tuple[int, int]]
    control_inputs: list[int]
    specs: list[tuple[Spec | None, Shape]]


class GraphState(NamedTuple):
    functions: dict[str, Any]
    checks_shapes: bool
    nodes: list[_Node]


@bulk_work()
def graph_state(graph: "Graph") -> GraphState:
    return GraphState(graph.functions, graph.checks_shapes, [_record(op) for op in graph.nodes])


@bulk_work()
def restore_graph(graph: "Graph", state: GraphState) -> None:
    graph.functions, graph.checks_shapes = state.functions, state.checks_shapes
    for node in state.nodes:
        signature = node.signature
        if isinstance(signature, str):
            signature = registry.signature_of(signature)
        for value in node.attrs.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        op = graph.insert(signature, node.attrs, node.name)
        op.device, op.origin = node.device, node.origin
        for output, (spec, asserted) in zip(op.outputs, node.specs):
            output._spec, output._asserted = spec, asserted
            op.is_inferred = spec is not None
    nodes = graph.nodes
    for op, node in zip(nodes, state.nodes):
        inputs = [nodes[source].outputs[index] for source, index in node.inputs]
        op.connect(inputs, [nodes[other] for other in node.control_inputs])


def _record(op: Operation) -> _Node:
    is_registered = op.function is None and registry.find_signature(op.type) is op.signature
    return _Node(
        op.type if is_registered else op.signature,
        op.attrs,
        op.name,
        op.device,
        op.origin,
        [(source.op.index, source.index) for source in op.inputs],
        [other.index for other in op.control_inputs],
        [(output._spec, output._asserted) for output in op.outputs],
    )
