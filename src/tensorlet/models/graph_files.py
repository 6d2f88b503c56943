"""Loads TensorFlow's graph formats: GraphDef, `.meta` with a checkpoint, and SavedModel."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tensorlet.core import proto
from tensorlet.core.errors import Error, InvalidArgumentError, NotFoundError
from tensorlet.formats import files, meta_graph
from tensorlet.formats import saved_model_names as names
from tensorlet.formats.checkpoints import finding
from tensorlet.formats.checkpoints.base import Checkpoint
from tensorlet.formats.checkpoints.v2 import NAMELESS, index_path
from tensorlet.formats.meta_graph import MetaGraph
from tensorlet.graph.importing import load_graph
from tensorlet.models import savers
from tensorlet.models.loaded import LoadedModel, SetupStep, Source
from tensorlet.models.signature_defs import INIT_SIGNATURE, read_signatures
from tensorlet.models.signatures import Signature

INIT_ALL_TABLES = "init_all_tables"
OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"

_TABLE_INITIALIZERS = "table_initializer"
_VARIABLES = "variables"
_TRAINABLE = "trainable_variables"


@contextmanager
def _within(source: Source) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise error.within(source.name) from None


def load_graph_def(source: Source) -> LoadedModel:
    with files.parsing(source.name):
        parsed = meta_graph.read_graph_def(source.data)
    with _within(source):
        graph = load_graph(parsed.graph_def, constants=parsed.constants)
    setup = [SetupStep([INIT_ALL_TABLES])] if INIT_ALL_TABLES in graph else []
    return LoadedModel("GraphDef", graph, setup=setup)


def load_meta_graph(source: Source) -> LoadedModel:
    with files.parsing(source.name):
        meta = meta_graph.read_meta_graph(source.data)
    model = _load("MetaGraph", source, meta, {})
    with _within(source):
        _restore_from(_checkpoint_beside(source), model, meta)
    if model.checkpoint is not None:
        model.own_paths = [model.checkpoint.prefix, *model.checkpoint.paths()]
    # Vocabulary files seldom travel with a checkpoint, and a run may well feed what they give.
    if tables := _node_names(meta, _TABLE_INITIALIZERS):
        model.setup = [*model.setup, SetupStep(tables, is_optional=True)]
    return model


def load_saved_model(source: Source) -> LoadedModel:
    with files.parsing(source.name):
        graphs = meta_graph.read_saved_model(source.data)
    folder = source.path.parent if source.path else None
    with _within(source):
        meta = meta_graph.choose(graphs, source.tags)
        assets = asset_paths(meta, folder)
    model = _load("SavedModel", source, meta, assets)
    prefix = None
    if folder is not None:
        model.own_paths = [folder / names.ASSETS_DIRECTORY, folder / names.VARIABLES_DIRECTORY]
        prefix = folder / names.VARIABLES_DIRECTORY / names.VARIABLES_FILENAME
    with _within(source):
        if meta.header.HasField("saver_def") or (prefix and finding.files_of(prefix)):
            _restore_from(prefix, model, meta, source.checkpoint)
    if targets := init_ops(meta):
        model.setup = [*model.setup, SetupStep(targets, assets)]
    elif tables := _node_names(meta, _TABLE_INITIALIZERS):
        model.setup = [*model.setup, SetupStep(tables, assets, is_optional=True)]
    if meta.has_object_graph:
        # Apart from signatures, the graph of such a model only saves and restores.
        model.implicit_signature = partial(Signature, {}, {})
    return model


def _load(format: str, source: Source, meta: MetaGraph, assets: dict[str, Any]) -> LoadedModel:
    with files.parsing(source.name):
        parsed = meta.parse_graph()
    if assets:
        # A constant holds the path that the asset had when the model was exported.
        for node in parsed.graph_def.node:
            if node.op == "Const" and f"{node.name}:0" in assets:
                parsed.constants[node.name] = assets[f"{node.name}:0"]
    with _within(source):
        op_list = meta.header.meta_info_def.stripped_op_list
        graph = load_graph(
            parsed.graph_def,
            constants=parsed.constants,
            op_list=op_list,
            parse_objects=meta.parse_objects,
        )
        signatures = read_signatures(meta.header.signature_def, graph)
    model = LoadedModel(format, graph, signatures, meta_graph=meta)
    model.asset_paths = [path.item() for path in assets.values()]
    model.trainable = partial(_trainable_variables, model, meta)
    return model


def _checkpoint_beside(source: Source) -> Path | None:
    if source.weights is not None:
        return finding.find_prefix(source.weights)
    if source.path is None:
        return None
    is_meta = source.path.name.endswith(".meta")
    prefix = finding.without_suffix(source.path) if is_meta else source.path.with_suffix("")
    if prefix == source.path:
        return None
    if not finding.files_of(prefix):
        # A training run may write its graph once, and then only numbered checkpoints.
        numbered = [
            other
            for other in finding.prefixes_in(prefix.parent)
            if other != prefix and finding.run_name(other) == prefix.name.removesuffix(NAMELESS)
        ]
        return max(numbered, key=finding.step_of, default=prefix)
    return prefix


def _restore_from(
    prefix: Path | None, model: LoadedModel, meta: MetaGraph, opened: Checkpoint | None = None
) -> None:
    graph, saver = model.graph, meta.header.saver_def
    if saver.restore_op_name:
        plan = savers.plan_restore(savers.node_named(graph, saver.restore_op_name))
    else:
        plan = savers.plan_by_name(graph, _variable_defs(meta, _VARIABLES))
    if not plan.assignments and not plan.targets:
        return
    if prefix is None:
        raise InvalidArgumentError(
            "it has variables, so load it by its path, beside its checkpoint"
        )
    if opened is None and not finding.files_of(prefix):
        raise NotFoundError(
            f"its variables are missing: there is no checkpoint {index_path(prefix)}"
        )
    checkpoint = model.checkpoint = finding.open_prefix(prefix) if opened is None else opened
    model.assignments = [
        item for item in plan.assignments if saver.restore_op_name or item.key in checkpoint
    ]
    if plan.targets:
        feeds = {saver.filename_tensor_name: path_tensor(checkpoint.prefix)}
        model.setup = [SetupStep([op.name for op in plan.targets], feeds)]


def path_tensor(path: Path) -> Any:
    tensor = np.array(os.fsencode(path), object)
    tensor.flags.writeable = False
    return tensor


def _collection(meta: MetaGraph, key: str) -> Any:
    """Indexing a message's map would add the key."""
    return meta.header.collection_def.get(key) or proto.CollectionDef()


def _node_names(meta: MetaGraph, key: str) -> list[str]:
    return list(_collection(meta, key).node_list.value)


def _variable_defs(meta: MetaGraph, key: str) -> list[Any]:
    items = _collection(meta, key).bytes_list.value
    return [proto.coerce(proto.VariableDef, item) for item in items]


def init_ops(meta: MetaGraph) -> list[str]:
    signature = meta.header.signature_def.get(INIT_SIGNATURE)
    if signature is not None and INIT_SIGNATURE in signature.outputs:
        return [signature.outputs[INIT_SIGNATURE].name]
    return _node_names(meta, names.MAIN_OP_KEY) or _node_names(meta, names.LEGACY_INIT_OP_KEY)


def asset_paths(meta: MetaGraph, folder: Path | None) -> dict[str, Any]:
    """What to feed for each asset, by tensor name."""
    assets = meta.header.asset_file_def or [
        proto.coerce(proto.AssetFileDef, item.value)
        for item in _collection(meta, names.ASSETS_KEY).any_list.value
    ]
    base = (folder or Path()) / names.ASSETS_DIRECTORY
    return {asset.tensor_info.name: path_tensor(base / asset.filename) for asset in assets}


def _trainable_variables(model: LoadedModel, meta: MetaGraph) -> set[str] | None:
    checkpoint = model.checkpoint
    if checkpoint is not None and OBJECT_GRAPH_KEY in checkpoint:
        # The checkpoint and the SavedModel number their objects alike.
        stored = checkpoint.view(OBJECT_GRAPH_KEY).item()
        tracked = proto.coerce(proto.TrackableObjectGraph, stored).nodes
        objects = meta.parse_objects().nodes
        keys = {
            attribute.checkpoint_key
            for node, saved in zip(tracked, objects)
            for attribute in node.attributes
            if saved.variable.trainable
        }
        if objects:
            return {item.variable.name for item in model.assignments if item.key in keys}
    if not any(key in meta.header.collection_def for key in (_VARIABLES, _TRAINABLE)):
        return None
    tensors = [variable.variable_name for variable in _variable_defs(meta, _TRAINABLE)]
    return {name.removesuffix(":0") for name in (*tensors, *_node_names(meta, _TRAINABLE))}
