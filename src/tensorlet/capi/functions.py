"""TF_Function, which holds a FunctionDef."""

import base64
import hashlib
import re
from collections.abc import Sequence
from typing import Any

from tensorlet.capi import values
from tensorlet.capi.graphs import CGraph
from tensorlet.capi.handles import Handle
from tensorlet.capi.shim.memory import Bytes, Words
from tensorlet.capi.shim.status import Buffer
from tensorlet.core import proto
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.signature import OpSignature
from tensorlet.graph import function_def
from tensorlet.graph.body import Body
from tensorlet.graph.function import Function
from tensorlet.graph.operation import Operation, Output

_ALL_NODES = -1


class CFunction(Handle):
    c_name = "TF_Function"

    def __init__(self, definition: Any) -> None:
        self.definition, self.texts = definition, values.Texts()


def define(
    graph: CGraph,
    name: str,
    nodes: Sequence[Operation] | None,
    inputs: Sequence[Output],
    outputs: Sequence[Output],
    output_names: Sequence[str] = (),
    controls: Sequence[tuple[Operation, str]] = (),
) -> Any:
    """The FunctionDef of these nodes; by default, of all but those that give the inputs."""
    given = {x.op for x in inputs}
    if len(set(inputs)) != len(inputs):
        raise InvalidArgumentError("a tensor appears twice among the function's inputs")
    if reference := next((x.name for x in (*inputs, *outputs) if x.is_ref), None):
        raise InvalidArgumentError(f"a function cannot take or return the reference {reference!r}")
    if nodes is None:
        if several := next((op.name for op in given if len(op.outputs) > 1), None):
            raise InvalidArgumentError(f"{several!r} has several outputs, so list the nodes")
        nodes = [op for op in graph.graph.nodes if op not in given]
    # Every node is a target here, so that the definition has them all.
    targets = list(dict.fromkeys([*(op for op, _ in controls), *nodes]))
    body, allowed = Body(graph.graph, inputs, outputs, targets), set(nodes)
    if missing := next((op.name for op in body.nodes_in_order() if op not in allowed), None):
        raise InvalidArgumentError(f"the function needs {missing!r}, which is not among its nodes")

    arguments, results = function_def.name_arguments(body, output_names)
    is_stateful = any(op.signature.is_stateful for op in nodes)
    signature = OpSignature(name, arguments, results, {}, is_stateful)
    definition = function_def.write_definition(signature, body)
    node_names = dict(zip(targets, definition.signature.control_output))
    del definition.signature.control_output[:]
    definition.control_ret.clear()
    for op, control_name in controls:
        definition.signature.control_output.append(control_name)
        definition.control_ret[control_name] = node_names[op]
    return definition


def TF_GraphToFunctionWithControlOutputs(
    graph: CGraph,
    name: str,
    appends_hash: bool,
    node_count: int,
    nodes: Words,
    input_count: int,
    inputs: int,
    output_count: int,
    outputs: int,
    output_names: Words,
    control_count: int,
    controls: Words,
    control_names: Words,
    options: int,
    about: str | None,
) -> CFunction:
    names = values.texts_at(output_names, output_count) if output_names else []
    if len(set(names)) != len(names) or not all(re.fullmatch(r"[a-z][a-z0-9_]*", x) for x in names):
        raise InvalidArgumentError(f"the outputs need distinct names in lower case, not {names}")
    ends = graph.operations(controls.read(control_count))
    end_names = values.texts_at(control_names, control_count) if control_names else None
    with graph.lock:
        definition = define(
            graph,
            name,
            None if node_count == _ALL_NODES else graph.operations(nodes.read(node_count)),
            graph.outputs_at(inputs, input_count),
            graph.outputs_at(outputs, output_count),
            names,
            list(zip(ends, end_names or [op.name for op in ends])),
        )
    definition.signature.description = about or ""
    if appends_hash:
        digest = hashlib.sha256(definition.SerializeToString(deterministic=True)).digest()
        definition.signature.name += "_" + base64.b64encode(digest, b"AA")[:11].decode()
    return CFunction(definition)


def TF_GraphToFunction(
    graph: CGraph,
    name: str,
    appends_hash: bool,
    node_count: int,
    nodes: Words,
    input_count: int,
    inputs: int,
    output_count: int,
    outputs: int,
    output_names: Words,
    options: int,
    about: str | None,
) -> CFunction:
    return TF_GraphToFunctionWithControlOutputs(
        graph, name, appends_hash, node_count, nodes, input_count, inputs,
        output_count, outputs, output_names, 0, Words(0), Words(0), options, about,
    )  # fmt: skip


def TF_FunctionImportFunctionDef(data: Bytes, size: int) -> CFunction:
    return CFunction(values.parse(proto.FunctionDef, data, size))


def TF_FunctionName(function: CFunction) -> int:
    return function.texts.address(function.definition.signature.name)


def TF_FunctionToFunctionDef(function: CFunction, buffer: Buffer) -> None:
    values.fill(buffer, function.definition)


def TF_FunctionDebugString(function: CFunction, size: Words) -> int:
    return values.new_text(str(function.definition), size)


def TF_FunctionSetAttrValueProto(function: CFunction, name: str, data: Bytes, size: int) -> None:
    message = values.parse(proto.AttrValue, data, size)
    function.definition.attr[name].CopyFrom(message)


def TF_FunctionGetAttrValueProto(function: CFunction, name: str, buffer: Buffer) -> None:
    definition = function.definition
    if name not in definition.attr:
        raise InvalidArgumentError(f"{definition.signature.name!r} has no attr {name!r}")
    values.fill(buffer, definition.attr[name])


def TF_GraphCopyFunction(graph: CGraph, function: CFunction, gradient: CFunction | None) -> None:
    name = function.definition.signature.name
    with graph.lock, graph.graph.transaction():
        for item in filter(None, (function, gradient)):
            graph.graph.add_function(Function.from_definition(item.definition))
        if gradient is not None:
            gradient_name = gradient.definition.signature.name
            if graph.gradient_functions.setdefault(name, gradient_name) != gradient_name:
                raise InvalidArgumentError(f"the function {name!r} already has another gradient")


def TF_GraphRemoveFunction(graph: CGraph, name: str) -> None:
    with graph.lock:
        if graph.graph.functions.pop(name, None) is None:
            raise InvalidArgumentError(f"the graph has no function {name!r}")
        graph.gradient_functions.pop(name, None)


def TF_GraphNumFunctions(graph: CGraph) -> int:
    return len(graph.graph.functions)


def TF_GraphGetFunctions(graph: CGraph, functions: Words, room: int) -> int:
    with graph.lock:
        found = list(graph.graph.functions.values())[: max(room, 0)]
    functions.write(CFunction(function.definition).keep() for function in found)
    return len(found)
