"""The tensors inside a run, among which a difference is traced to its first node."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tensorlet.core.errors import Error
from tensorlet.formats.tflite.model import LiteFile
from tensorlet.graph.body import ENTERS, EXITS, NEXT_ITERATIONS, Body
from tensorlet.graph.guards import MERGES, SWITCHES
from tensorlet.graph.operation import Operation
from tensorlet.inputs.opened import Entry, Feed
from tensorlet.inputs.ports import Port
from tensorlet.inputs.prints import model_prints_aside
from tensorlet.passes.inline import inline


@dataclass(frozen=True)
class InnerTensors:
    ports: dict[str, Port]
    """In the order in which they are computed."""
    op_types: dict[str, str]
    values: dict[str, Any]


def inner_tensors(entry: Entry, feed: Feed) -> InnerTensors:
    """Runs the entry from a fresh state, and keeps what each node of the file gives."""
    opened = entry.opened
    opened.model.reset()
    if opened.lite_file is not None:
        op_types = _lite_tensors(opened.lite_file, entry.signature)
    elif opened.keras is not None:
        layers = opened.keras.layers
        op_types = {x.name: x.class_name for x in layers if len(x.calls) == 1 and x.inbound}
    else:
        return _graph_tensors(entry, feed)
    ports = {}
    for name in op_types:
        with contextlib.suppress(Error):
            ports[name] = entry.port(name, "outputs")
    values = Entry(opened, entry.signature, entry.inputs, ports).run(feed)
    return InnerTensors(ports, op_types, values)


def _graph_tensors(entry: Entry, feed: Feed) -> InnerTensors:
    """Calls are inlined, since all of a TensorFlow 2 model lies within one."""
    runtime = entry.opened.model.session.runtime
    body = inline(entry.body([entry.port(key) for key in feed]), runtime.context)
    nodes = body.nodes_in_order()
    conditional = _conditional(nodes)
    tensors = [
        output
        for op in nodes
        for output in op.outputs[:1]
        if op.inputs and op not in conditional and not op.type.startswith("_")
        if not output.is_ref and output.dtype.kind not in ("handle", "quantized")
    ]
    program = runtime.prepare(Body(body.graph, body.inputs, tensors, body.targets))
    with model_prints_aside():
        values = program.run(entry.prepared(feed)[1])
    return InnerTensors(
        {y.name: Port(y.name, y.name, y.dtype, None, (y,)) for y in tensors},
        {y.name: y.op.type for y in tensors},
        {y.name: value for y, value in zip(tensors, values)},
    )


def _lite_tensors(file: LiteFile, signature: str | None) -> dict[str, str]:
    subgraph = file.subgraphs[file.signatures[signature].subgraph if signature else 0]
    written = ((subgraph.tensors[y], op) for op in subgraph.operators for y in op.outputs[:1])
    return {y.name: op.name for y, op in written if y.name and y.dtype.kind != "handle"}


def _conditional(nodes: Sequence[Operation]) -> set[Operation]:
    """The nodes of TensorFlow 1's branches and loops, which a run cannot return."""
    pending = [op for op in nodes if op.type in SWITCHES or op.type in ENTERS]
    inside = set(pending)
    for op in pending:
        for user in (*(use.op for y in op.outputs for use in y.consumers), *op.control_outputs):
            is_loop_head = any(x.op.type in NEXT_ITERATIONS for x in user.inputs)
            leaves = user.type in EXITS or (user.type in MERGES and not is_loop_head)
            if user not in inside and not leaves:
                inside.add(user)
                pending.append(user)
    return inside
