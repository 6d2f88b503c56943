"""Finds the layers of a Keras model in the SavedModel that Keras 2 wrote for it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tensorlet.core import nest
from tensorlet.formats import files, wire
from tensorlet.formats.meta_graph import MetaGraph
from tensorlet.models.objects.functions import ConcreteFunction, RestoredFunction, Trace
from tensorlet.models.objects.loading import SavedModelFile

_METADATA_FILE = "keras_metadata.pb"
_NODES, _NODE_PATH, _METADATA = wire.tag(1), wire.tag(3), wire.tag(5)


@dataclass(frozen=True)
class SavedLayer:
    name: str
    class_name: str
    config: Any
    restored: Any
    """Its object, which has its variables."""
    keras_version: str | None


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
            SavedLayer(
                entry["name"],
                entry["class_name"],
                entry.get("config", {}),
                restored,
                entry.get("keras_version"),
            )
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


def saved_trace(function: Any, *, training: bool = False) -> Trace | None:
    """The trace of a saved function for this mode in which only the inputs are tensors."""
    if isinstance(function, ConcreteFunction):
        return None if training else function.trace
    for concrete in function.concrete_functions if isinstance(function, RestoredFunction) else ():
        args, kwargs = concrete.structured_input_signature
        others = [x for x in nest.flatten([args[1:], kwargs] if args else []) if x]
        if others == [True] * training:
            return concrete.trace
    return None
