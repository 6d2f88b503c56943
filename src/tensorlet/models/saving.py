"""Writes a loaded model, whatever its format was, as a SavedModel."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tensorlet.core import catalog, dtypes, proto
from tensorlet.core.conversion import to_array
from tensorlet.core.errors import UnimplementedError, listing
from tensorlet.formats import folders, wire
from tensorlet.formats import saved_model_names as names
from tensorlet.formats.checkpoints import v2
from tensorlet.formats.checkpoints.base import SavedValue
from tensorlet.graph.body import Body
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation
from tensorlet.models import savers, setting_up
from tensorlet.models.file_policy import FilePolicy
from tensorlet.models.loaded import LoadedModel
from tensorlet.models.new_saver import add_saver
from tensorlet.models.origin import Origin, write_files
from tensorlet.models.signature_defs import INIT_SIGNATURE, write_signature
from tensorlet.models.signatures import Signature
from tensorlet.runtime.runtime import Runtime

_OWNED_ENTRIES = (
    names.SAVED_MODEL_FILENAME_PB,
    names.SAVED_MODEL_FILENAME_PBTXT,
    names.ASSETS_DIRECTORY,
    names.VARIABLES_DIRECTORY,
    "fingerprint.pb",
)
_VALID_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_./>-]*")


def save_model(
    folder: Path,
    model: LoadedModel,
    origin: Origin,
    signatures: Mapping[str, Signature],
    runtime: Runtime,
    policy: FilePolicy,
) -> None:
    meta = _meta_graph_to_save(model, signatures)
    with writing(folder, meta, origin.assets) as prefix:
        if _has_usable_saver(model, meta):
            with policy.granting(prefix.parent):
                _run_saver(model, meta.saver_def, prefix, runtime)
        else:
            _save_with_new_saver(model, meta, prefix, runtime)
        if model.meta_graph is None:
            _make_names_valid(meta)


@contextmanager
def writing(folder: Path, meta: Any, assets: Mapping[str, Any]) -> Iterator[Path]:
    """Gives the prefix for a SavedModel's checkpoint, then writes the rest, whole or not at all.

    `assets` has the contents of other files by their paths in the folder.
    """
    owned = {*_OWNED_ENTRIES, *(name.partition("/")[0] for name in assets)}
    with folders.replacing(folder, owned, names.SAVED_MODEL_FILENAME_PB) as staging:
        prefix = staging / names.VARIABLES_DIRECTORY / names.VARIABLES_FILENAME
        prefix.parent.mkdir()
        yield prefix
        saved = proto.SavedModel(saved_model_schema_version=names.SAVED_MODEL_SCHEMA_VERSION)
        saved.meta_graphs.append(meta)
        write_files(staging, {**assets, names.SAVED_MODEL_FILENAME_PB: _serialize(saved)})


def describe_graph(model: LoadedModel, signatures: Mapping[str, Signature]) -> Any:
    """A MetaGraphDef for a model whose file holds none."""
    meta = proto.MetaGraphDef(graph_def=model.graph.as_graph_def())
    _prepare_for_serving(meta, model, signatures)
    return meta


def _meta_graph_to_save(model: LoadedModel, signatures: Mapping[str, Signature]) -> Any:
    if model.meta_graph is None:
        meta = describe_graph(model, signatures)
        if model.format != "GraphDef":
            require_tensorflow_ops(meta.graph_def)
        return meta
    meta = model.meta_graph.whole()
    if model.format != "SavedModel":
        _prepare_for_serving(meta, model, signatures)
    _return_values_not_references(meta, model.graph)
    return meta


def _return_values_not_references(meta: Any, graph: Graph) -> None:
    """TensorFlow 2 cannot load a signature that gives a reference variable itself."""
    references = {x.name: x for op in graph.nodes for x in op.outputs if x.is_ref}
    readers: dict[str, str] = {}
    for key, signature in meta.signature_def.items():
        for info in signature.outputs.values() if key != INIT_SIGNATURE else ():
            if info.name in references and info.name not in readers:
                tensor = references[info.name]
                name = graph.unique_name(f"{tensor.op.name}/value_{tensor.index}")
                node = meta.graph_def.node.add(name=name, op="Identity", input=[info.name])
                node.attr["T"].type = tensor.dtype.enum
                readers[info.name] = f"{name}:0"
            if info.name in readers:
                info.name = readers[info.name]


def _prepare_for_serving(
    meta: Any, model: LoadedModel, signatures: Mapping[str, Signature]
) -> None:
    meta.meta_info_def.tags[:] = [names.SERVING]
    for node in meta.graph_def.node:
        node.ClearField("device")
    if not meta.signature_def:
        for key, signature in signatures.items():
            write_signature(signature, meta.signature_def[key])
    targets = _initializers(model)
    if targets and INIT_SIGNATURE not in meta.signature_def:
        name = model.graph.unique_name("saved_model_init")
        meta.graph_def.node.add(name=name, op="NoOp", input=[f"^{op.name}" for op in targets])
        meta.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name = name


def _initializers(model: LoadedModel) -> list[Operation]:
    """The setup that is left to do once a checkpoint has given the variables their values."""
    # A step with feeds restores.
    steps = [step for step in model.setup if not step.feeds]
    targets = [savers.node_named(model.graph, name) for step in steps for name in step.targets]
    return [op for op in savers.ungrouped(targets) if op.type not in savers.ASSIGNMENTS]


def require_tensorflow_ops(graph_def: Any) -> None:
    """A translated model may hold ops of our own."""
    functions = graph_def.library.function
    nodes = [*graph_def.node, *(node for function in functions for node in function.node_def)]
    known = {*catalog.names(), *(function.signature.name for function in functions)}
    private = {node.op for node in nodes} - known
    if private:
        raise UnimplementedError(
            f"the model cannot be saved: TensorFlow has no ops for {listing(sorted(private))}"
        )


def _has_usable_saver(model: LoadedModel, meta: Any) -> bool:
    """The file's own saver also knows tables, partitions and TensorFlow 2's objects."""
    saver = meta.saver_def
    return bool(saver.save_tensor_name) and saver.version == saver.V2 and bool(model.checkpoint)


def _run_saver(model: LoadedModel, saver: Any, prefix: Path, runtime: Runtime) -> None:
    graph = model.graph
    feed, result = graph.output(saver.filename_tensor_name), graph.output(saver.save_tensor_name)
    program = setting_up.one_off_runtime(runtime).prepare(Body(graph, [feed], [result]))
    program.run([to_array(os.fsencode(prefix), dtypes.string)])


def _save_with_new_saver(model: LoadedModel, meta: Any, prefix: Path, runtime: Runtime) -> None:
    cells = {op: setting_up.cell_of(op, runtime) for op in savers.variable_nodes(model.graph)}
    values = {op: cell.read_in_place() for op, cell in cells.items() if cell.value is not None}
    v2.write(prefix, (SavedValue(op.name, cells[op].dtype, value) for op, value in values.items()))
    meta.ClearField("saver_def")
    if values:
        add_saver(meta, model.graph, list(values))


def _make_names_valid(meta: Any) -> None:
    """TensorFlow takes fewer characters in a node's name than a `.tflite` file does."""
    taken = {node.name for node in meta.graph_def.node}
    renamed = {}
    for node in meta.graph_def.node:
        if not _VALID_NAME.fullmatch(node.name):
            name = "node_" + re.sub(r"[^A-Za-z0-9_./-]", "_", node.name)
            while name in taken:
                name += "_"
            taken.add(name)
            renamed[node.name] = name

    def updated(reference: str) -> str:
        marker = "^" if reference.startswith("^") else ""
        name, colon, index = reference.removeprefix(marker).partition(":")
        return marker + renamed.get(name, name) + colon + index

    for node in meta.graph_def.node:
        node.name = updated(node.name)
        node.input[:] = map(updated, list(node.input))
    for signature in meta.signature_def.values():
        for info in (*signature.inputs.values(), *signature.outputs.values()):
            info.name = updated(info.name)


def _serialize(message: Any) -> bytes:
    from google.protobuf.message import EncodeError

    try:
        data = message.SerializeToString()
        if len(data) <= wire.LARGEST_MESSAGE:
            return data
    except (EncodeError, ValueError):
        pass
    raise UnimplementedError("the model cannot be saved: its graph is larger than 2 GB")
