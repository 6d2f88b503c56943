"""Changes to nodes that are in a graph already. Its sessions plan anew, and keep their state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tensorlet.capi import values
from tensorlet.capi.building import decode_attrs
from tensorlet.capi.graphs import CGraph, Node, Port
from tensorlet.capi.shim.status import Buffer
from tensorlet.core import proto, shapes
from tensorlet.core.binding import complete_attrs
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.graph import attr_values
from tensorlet.graph.operation import Operation, Output


@contextmanager
def _changing(graph: CGraph, node: Node) -> Iterator[Operation]:
    with graph.lock:
        yield graph.own(node)
        node.op.forget_specs()
        graph.note_change()


def _rewire(op: Operation, inputs: Sequence[Output], controls: Sequence[Operation]) -> None:
    op.disconnect()
    op.connect(inputs, controls)


def TF_UpdateEdge(graph: CGraph, source: Port, target: Port) -> None:
    with _changing(graph, target.node) as op:
        old, new = target.source, graph.output(source)
        if new.dtype is not old.dtype or not shapes.are_compatible(new.spec.shape, old.spec.shape):
            raise InvalidArgumentError(
                f"{new.name!r} is {new.spec}, so it cannot replace an input that is {old.spec}"
            )
        inputs = [new if at == target.position else x for at, x in enumerate(op.inputs)]
        _rewire(op, inputs, op.control_inputs)


def TF_AddOperationControlInput(graph: CGraph, node: Node, earlier: Node) -> None:
    with _changing(graph, node) as op:
        op.connect((), [graph.own(earlier)])


def TF_RemoveAllControlInputs(graph: CGraph, node: Node) -> None:
    with _changing(graph, node) as op:
        _rewire(op, op.inputs, ())


def TF_SetRequestedDevice(graph: CGraph, node: Node, device: str) -> None:
    with _changing(graph, node) as op:
        op.device = device


def TF_SetAttr(graph: CGraph, node: Node, name: str, buffer: Buffer) -> None:
    message = values.parse_buffer(proto.AttrValue, buffer)
    with _changing(graph, node) as op:
        new = decode_attrs(op.signature, {name: message})
        new = {key: attr_values.with_functions(x, op.graph.functions) for key, x in new.items()}
        _replace_attrs(op, {**op.attrs, **new})


def TF_ClearAttr(graph: CGraph, node: Node, name: str) -> None:
    with _changing(graph, node) as op:
        attrs = {key: value for key, value in op.attrs.items() if key != name}
        complete_attrs(op.signature, attrs)
        _replace_attrs(op, attrs)


def _replace_attrs(op: Operation, attrs: dict[str, Any]) -> None:
    found = op.signature.input_dtypes(attrs), op.signature.output_dtypes(attrs)
    if found != ([x.dtype for x in op.inputs], [y.dtype for y in op.outputs]):
        raise op.blame(InvalidArgumentError("a new attr cannot change its inputs or outputs"))
    op.attrs = attrs
    op.forget_rules()
