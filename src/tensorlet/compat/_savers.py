"""TensorFlow 1's checkpoints: `import_meta_graph`, `Saver`, and reading them by hand."""

import ntpath
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from tensorlet import train
from tensorlet.compat import _default_graph
from tensorlet.compat._graphs import Graph, GraphKeys
from tensorlet.compat._unavailable import refuse
from tensorlet.compat._variables import GraphVariable, global_variables
from tensorlet.core import proto
from tensorlet.core.errors import InvalidValueError, NotFoundError
from tensorlet.formats import files, meta_graph, text_proto
from tensorlet.formats.checkpoints import finding
from tensorlet.formats.checkpoints.base import Checkpoint
from tensorlet.lite.errors import also
from tensorlet.models import savers, state
from tensorlet.models.graph_files import path_tensor
from tensorlet.models.loaded import LoadedModel, SetupStep
from tensorlet.models.objects.tensors import unwrapped

_VARIABLE_COLLECTIONS = (
    GraphKeys.GLOBAL_VARIABLES,
    GraphKeys.LOCAL_VARIABLES,
    GraphKeys.MODEL_VARIABLES,
    GraphKeys.TRAINABLE_VARIABLES,
    GraphKeys.MOVING_AVERAGE_VARIABLES,
    GraphKeys.GLOBAL_STEP,
    "metric_variables",
)


class Saver:
    """Restores variables by their names, or by the keys of `var_list` if that is a dict."""

    def __init__(self, var_list: Any = None, *, saver_def: Any = None, **options: Any) -> None:
        self.saver_def = saver_def
        if not isinstance(var_list, Mapping):
            variables = global_variables() if var_list is None else var_list
            var_list = {_node_of(variable).name: variable for variable in variables}
        if not var_list and saver_def is None:
            raise InvalidValueError(
                "the default graph has no variables to restore. Call disable_eager_execution()"
                " before creating them, or use import_meta_graph."
            )
        self._assignments = [savers.Assignment(_node_of(v), key) for key, v in var_list.items()]

    def restore(self, sess: Any, save_path: Any) -> None:
        if save_path is None:
            raise InvalidValueError("save_path is None: no checkpoint was found to restore")
        prefix = Path(finding.spelled_out(save_path))
        if not finding.files_of(prefix):
            error = NotFoundError(f"{prefix} is not a checkpoint: there is no {prefix}.index")
            raise also(ValueError, error)
        self.restore_in(sess.graph, sess.runtime, prefix)

    def restore_in(self, graph: Graph, runtime: Any, prefix: Any) -> None:
        if self.saver_def is not None:
            feeds = {self.saver_def.filename_tensor_name: path_tensor(prefix)}
            step = SetupStep([self.saver_def.restore_op_name], feeds)
            state.set_up(LoadedModel("MetaGraph", graph, setup=[step]), runtime)
            return
        checkpoint = finding.open_prefix(prefix)
        model = LoadedModel(
            "MetaGraph", graph, checkpoint=checkpoint, assignments=self._assignments
        )
        state.set_up(model, runtime)
        # A session outlives its checkpoint, so it must not go on reading the file.
        for item in self._assignments:
            cell = state.cell_of(item.variable, runtime)
            cell.write(files.detached(cell.read()), is_fresh=True)

    def save(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse("Saver.save", "tl.train.save_checkpoint writes arrays as a checkpoint.")


def _node_of(variable: Any) -> Any:
    if not hasattr(variable, "op"):
        raise InvalidValueError(f"a Saver takes the variables of a graph, not {variable!r}")
    return variable.op


def import_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    *,
    input_map: Mapping[str, Any] | None = None,
) -> Saver | None:
    """Adds a MetaGraphDef to the default graph. It returns its Saver, if it has variables."""
    if isinstance(meta_graph_or_file, str | os.PathLike):
        try:
            data = files.read(meta_graph_or_file)
        except NotFoundError as error:
            raise also(OSError, error) from None
        with files.parsing(meta_graph_or_file):
            meta = meta_graph.read_meta_graph(data).whole()
    else:
        meta = proto.coerce(proto.MetaGraphDef, meta_graph_or_file)
    return import_meta(meta, import_scope, input_map)[0]


def import_meta(
    meta: Any, import_scope: str | None, input_map: Mapping[str, Any] | None
) -> tuple[Saver | None, str]:
    """The Saver, and the prefix that the names got."""
    graph = _default_graph.get_default_graph()
    with graph.name_scope(import_scope or graph.scope_prefix) as prefix:
        _default_graph.import_under(prefix, meta.graph_def, input_map)
    variables: dict[str, GraphVariable] = {}
    for key, collection in sorted(meta.collection_def.items()):
        graph.get_collection_ref(key).extend(_items(graph, key, collection, prefix, variables))

    if meta.HasField("saver_def"):
        saver_def = proto.SaverDef()
        saver_def.CopyFrom(meta.saver_def)
        for field in "filename_tensor_name", "save_tensor_name", "restore_op_name":
            setattr(saver_def, field, prefix + getattr(saver_def, field))
        return Saver({}, saver_def=saver_def), prefix
    imported = set(variables.values())
    saved = [item for item in global_variables() if item in imported]
    by_key = {variable.op.name.removeprefix(prefix): variable for variable in saved}
    return Saver(by_key) if by_key else None, prefix


def _items(
    graph: Graph, key: str, collection: Any, prefix: str, variables: dict[str, GraphVariable]
) -> list[Any]:
    kind = collection.WhichOneof("kind")
    items = list(getattr(collection, kind).value) if kind else []
    try:
        if kind == "node_list":
            return [graph.as_graph_element(prefix + name) for name in items]
        if kind == "bytes_list" and key in _VARIABLE_COLLECTIONS:
            definitions = [proto.coerce(proto.VariableDef, item) for item in items]
            return [
                variables.setdefault(item.variable_name, _variable(graph, item, prefix))
                for item in definitions
            ]
    except NotFoundError:
        return []  # Tools that prune a graph leave its collections behind.
    return items


def _variable(graph: Graph, definition: Any, prefix: str) -> GraphVariable:
    handle = graph.output(prefix + definition.variable_name)
    snapshot = handle if handle.is_ref else graph.output(prefix + definition.snapshot_name)
    name = prefix + definition.initializer_name
    initializer = graph.operation(name) if name in graph else None
    return GraphVariable(handle, snapshot, initializer, definition.trainable)


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """The folder's `checkpoint` file, with paths that lead from here; None if there is none."""
    folder = files.as_path(checkpoint_dir)
    path = folder / (latest_filename or finding.STATE_FILE)
    if not path.is_file():
        return None
    with files.parsing(path):
        found = text_proto.parse(proto.CheckpointState, files.read(path))

    def located(name: str) -> str:
        # The path is often another machine's; then the files beside the state file are meant.
        named = os.path.join(checkpoint_dir, name)  # noqa: PTH118
        beside = os.path.join(checkpoint_dir, ntpath.basename(name))  # noqa: PTH118
        return beside if not checkpoint_exists(named) and checkpoint_exists(beside) else named

    found.model_checkpoint_path = located(found.model_checkpoint_path)
    found.all_model_checkpoint_paths[:] = map(located, list(found.all_model_checkpoint_paths))
    return found


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    """The prefix of the checkpoint that the folder's `checkpoint` file names, if both exist."""
    found = get_checkpoint_state(checkpoint_dir, latest_filename)
    prefix = found and found.model_checkpoint_path
    return prefix if prefix and checkpoint_exists(prefix) else None


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    return bool(finding.files_of(Path(finding.spelled_out(checkpoint_prefix))))


class CheckpointReader:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self.get_variable_to_shape_map = checkpoint.get_variable_to_shape_map
        self.get_variable_to_dtype_map = checkpoint.get_variable_to_dtype_map

    def has_tensor(self, name: str) -> bool:
        return name in self._checkpoint

    def get_tensor(self, name: str) -> Any:
        return unwrapped(self._checkpoint[name])


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    return CheckpointReader(train.load_checkpoint(ckpt_dir_or_file))


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())
