"""Finds the layers of a Keras model in the SavedModel that Keras 2 wrote for it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tensorlet.core import nest
from tensorlet.core.shapes import TensorShape
from tensorlet.formats import files, wire
from tensorlet.formats.meta_graph import MetaGraph
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Output
from tensorlet.models.objects.functions import ConcreteFunction, RestoredFunction, Trace
from tensorlet.models.objects.loading import SavedModelFile
from tensorlet.models.objects.structures import TensorSpec
from tensorlet.models.savers import origin_of

_METADATA_FILE = "keras_metadata.pb"
_NODES, _NODE_PATH, _METADATA = wire.tag(1), wire.tag(3), wire.tag(5)


@dataclass(frozen=True)
class SavedLayer:
    name: str
    class_name: str
    config: Any
    restored: Any
    """Its object, which has its variables."""


def saved_layers(file: SavedModelFile, meta: MetaGraph, objects: Sequence[Any]) -> list[SavedLayer]:
    """The model and then its layers, in order; nothing if Keras 2 did not write it."""
    nodes = meta.parse_objects().nodes
    if not nodes:
        return []
    members = [child for child in nodes[0].children if child.local_name.startswith("layer-")]
    ids = [0, *(child.node_id for child in sorted(members, key=lambda x: _place(x.local_name)))]
    by_id = {index: nodes[index].user_object.metadata for index in ids}
    path = file.path.with_name(_METADATA_FILE)
    if path.is_file():
        by_path = {f"root.{child.local_name}": child.node_id for child in nodes[0].children}
        with files.parsing(path):
            for node_path, text in _metadata(files.read(path)):
                by_id[0 if node_path == "root" else by_path.get(node_path, -1)] = text
    try:
        described = [(json.loads(by_id[index]), objects[index]) for index in ids]
        return [
            SavedLayer(entry["name"], entry["class_name"], entry.get("config", {}), restored)
            for entry, restored in described
        ]
    except (ValueError, KeyError, TypeError):
        return []


def _place(name: str) -> tuple[int, str]:
    return len(name), name


def _metadata(data: memoryview) -> Iterator[tuple[str, str]]:
    """Each object's path from the root, and its JSON."""
    for tag, _, start, end in wire.fields(data):
        if tag == _NODES:
            node = data[start:end]
            fields = {key: node[begin:stop] for key, _, begin, stop in wire.fields(node)}
            path, text = (bytes(fields.get(key, b"")) for key in (_NODE_PATH, _METADATA))
            yield path.decode(errors="replace"), text.decode(errors="replace")


def inference_trace(function: Any) -> Trace | None:
    """The trace of a saved function in which `training` is off and only the inputs are tensors."""
    if isinstance(function, ConcreteFunction):
        return function.trace
    for concrete in function.concrete_functions if isinstance(function, RestoredFunction) else ():
        args, kwargs = concrete.structured_input_signature
        if not any(nest.flatten([args[1:], kwargs] if args else [])):
            return replace(concrete.trace, body=_without_wrappers(concrete.trace.body))
    return None


def _without_wrappers(body: Body) -> Body:
    """The body of the function that this one only passes its inputs to, and so on inwards."""
    seen = set()
    while body.graph not in seen:
        seen.add(body.graph)
        calls = [op for op in body.graph.nodes if op.callee is not None]
        results = [origin_of(output) for output in body.outputs]
        if len(calls) != 1 or "/" in calls[0].name:
            break
        passes_all = list(map(id, calls[0].inputs)) == list(map(id, body.inputs))
        if not passes_all or any(result.op is not calls[0] for result in results):
            break
        inner = calls[0].callee.body
        body = replace(inner, outputs=[inner.outputs[result.index] for result in results])
    return body


def result_of(layer: SavedLayer, body: Body) -> tuple[Output, TensorShape] | None:
    """The tensor that leaves the layer's name scope and its shape, if there is just one."""
    own = inference_trace(vars(layer.restored).get("__call__"))
    if own is not None and not isinstance(own.results, TensorSpec):
        return None
    scope = f"{layer.name}/"
    leaving = [
        output
        for op in body.graph.nodes
        if op.name.startswith(scope)
        for output in op.outputs
        if any(not use.op.name.startswith(scope) for use in output.consumers)
    ]
    # A mask leaves beside the result.
    results = [output for output in leaving if not output.dtype.is_bool] or leaving
    if len(results) != 1:
        return None
    return results[0], (results[0].shape if own is None else own.results.shape)
