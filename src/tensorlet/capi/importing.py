"""Imports a GraphDef into a TF_Graph."""

import struct
from typing import Any

from tensorlet.capi import values
from tensorlet.capi.graphs import CGraph, Node, Port
from tensorlet.capi.handles import Handle
from tensorlet.capi.shim.memory import Bytes, Ints, Words
from tensorlet.capi.shim.status import Buffer
from tensorlet.core import proto
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.graph.importing import ImportResult

_CONTROL = -1
"""The index that stands for a node's control edge."""


class Options(Handle):
    c_name = "TF_ImportGraphDefOptions"

    def __init__(self) -> None:
        self.device = ""
        self.settings: dict[str, Any] = {}
        self.input_map: dict[str, Any] = {}
        self.control_dependencies: list[Any] = []
        self.return_outputs: list[str] = []
        self.return_operations: list[str] = []


class Results(Handle):
    """It owns the arrays that it shows."""

    c_name = "TF_ImportGraphDefResults"

    def __init__(self, graph: CGraph, result: ImportResult) -> None:
        self.result, self._texts = result, values.Texts()
        self.outputs = graph.pairs(result.outputs)
        self.operations = _packed("q", list(map(graph.address_of, result.operations)))
        unused = [_split(key) for key in result.unused_input_map_keys]
        self.unused_names = _packed("q", [self._texts.address(name) for name, _ in unused])
        self.unused_indices = _packed("i", [index for _, index in unused])


def _packed(form: str, items: list[int]) -> bytes:
    return struct.pack(f"<{len(items)}{form}", *items)


def _split(key: str) -> tuple[str, int]:
    name, _, index = key.rpartition(":")
    return (key[1:], _CONTROL) if key.startswith("^") else (name, int(index))


def import_into(graph: CGraph, graph_def: Any, options: Options) -> ImportResult:
    for node in graph_def.node if options.device else ():
        node.device = node.device or options.device
    with graph.lock:
        result = graph.graph.import_graph_def(
            graph_def,
            input_map=options.input_map,
            control_dependencies=options.control_dependencies,
            return_outputs=options.return_outputs,
            return_operations=options.return_operations,
            **options.settings,
        )
        for item in graph_def.library.gradient:
            graph.gradient_functions[item.function_name] = item.gradient_func
    return result


def TF_NewImportGraphDefOptions() -> Options:
    return Options()


def TF_ImportGraphDefOptionsSetPrefix(options: Options, prefix: str) -> None:
    options.settings["prefix"] = prefix


def TF_ImportGraphDefOptionsSetDefaultDevice(options: Options, device: str) -> None:
    options.device = device


def TF_ImportGraphDefOptionsSetUniquifyNames(options: Options, is_on: bool) -> None:
    options.settings["uniquify_names"] = is_on


def TF_ImportGraphDefOptionsSetUniquifyPrefix(options: Options, is_on: bool) -> None:
    options.settings["uniquify_prefix"] = is_on


def TF_ImportGraphDefOptionsAddInputMapping(
    options: Options, name: str, index: int, port: Port
) -> None:
    if index == _CONTROL:
        options.input_map[f"^{name}"] = port.node.op
    else:
        options.input_map[f"{name}:{index}"] = port.output


def TF_ImportGraphDefOptionsRemapControlDependency(options: Options, name: str, node: Node) -> None:
    options.input_map[f"^{name}"] = node.op


def TF_ImportGraphDefOptionsAddControlDependency(options: Options, node: Node) -> None:
    options.control_dependencies.append(node.op)


def TF_ImportGraphDefOptionsAddReturnOutput(options: Options, name: str, index: int) -> None:
    options.return_outputs.append(f"{name}:{index}")


def TF_ImportGraphDefOptionsAddReturnOperation(options: Options, name: str) -> None:
    options.return_operations.append(name)


def TF_ImportGraphDefOptionsNumReturnOutputs(options: Options) -> int:
    return len(options.return_outputs)


def TF_ImportGraphDefOptionsNumReturnOperations(options: Options) -> int:
    return len(options.return_operations)


def TF_GraphImportGraphDef(graph: CGraph, buffer: Buffer, options: Options | None) -> None:
    import_into(graph, values.parse_buffer(proto.GraphDef, buffer), options or Options())


def TF_GraphImportGraphDefWithResults(graph: CGraph, buffer: Buffer, options: Options) -> Results:
    return Results(graph, import_into(graph, values.parse_buffer(proto.GraphDef, buffer), options))


def TF_GraphImportGraphDefWithReturnOutputs(
    graph: CGraph, buffer: Buffer, options: Options, outputs: Bytes, count: int
) -> None:
    if count != len(options.return_outputs) or (count and not outputs):
        wanted = len(options.return_outputs)
        raise InvalidArgumentError(f"the options ask for {wanted} outputs, so give room for those")
    outputs.put(TF_GraphImportGraphDefWithResults(graph, buffer, options).outputs)


def TF_ImportGraphDefResultsReturnOutputs(results: Results, count: Ints, outputs: Words) -> None:
    count[0], outputs[0] = len(results.result.outputs), values.address_of(results.outputs)


def TF_ImportGraphDefResultsReturnOperations(results: Results, count: Ints, nodes: Words) -> None:
    count[0], nodes[0] = len(results.result.operations), values.address_of(results.operations)


def TF_ImportGraphDefResultsMissingUnusedInputMappings(
    results: Results, count: Ints, names: Words, indices: Words
) -> None:
    count[0] = len(results.result.unused_input_map_keys)
    names[0] = values.address_of(results.unused_names)
    indices[0] = values.address_of(results.unused_indices)
