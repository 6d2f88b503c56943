"""TensorFlow 1's checkpoints: `import_meta_graph`, `Saver`, and reading them by hand."""

import ntpath
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorlet import train
from tensorlet.compat import _default_graph
from tensorlet.compat._graphs import Graph, GraphKeys
from tensorlet.compat._variables import GraphVariable, global_variables
from tensorlet.core import proto
from tensorlet.core.errors import InvalidValueError, NotFoundError
from tensorlet.formats import files, meta_graph, text_proto
from tensorlet.formats.checkpoints import finding
from tensorlet.formats.checkpoints.base import Checkpoint
from tensorlet.lite.errors import also
from tensorlet.models import savers, setting_up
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
    """Saves and restores variables by their names, or by the keys of a dict in `var_list`."""

    def __init__(
        self,
        var_list: Any = None,
        *,
        max_to_keep: int | None = 5,
        saver_def: Any = None,
        **options: Any,
    ) -> None:
        self.saver_def, self._max_to_keep = saver_def, max_to_keep
        self.last_checkpoints: list[str] = []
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
            setting_up.set_up(LoadedModel("MetaGraph", graph, setup=[step]), runtime)
            return
        checkpoint = finding.open_prefix(prefix)
        model = LoadedModel(
            "MetaGraph", graph, checkpoint=checkpoint, assignments=self._assignments
        )
        setting_up.set_up(model, runtime)
        # A session outlives its checkpoint, so it must not go on reading the file.
        for item in self._assignments:
            cell = setting_up.cell_of(item.variable, runtime)
            cell.write(files.detached(cell.read()), is_fresh=True)

    def save(
        self,
        sess: Any,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
    ) -> str:
        """Writes a V2 checkpoint, and deletes those that it wrote before the last few."""
        if global_step is not None:
            step = sess.run(global_step) if hasattr(global_step, "dtype") else global_step
            save_path = f"{os.fspath(save_path)}-{int(step)}"
        prefix = Path(finding.spelled_out(save_path))
        with files.reporting(prefix):
            prefix.parent.mkdir(parents=True, exist_ok=True)
        if self.saver_def is None:
            cells = {x.key: setting_up.cell_of(x.variable, sess.runtime) for x in self._assignments}
            train.save_checkpoint(prefix, {key: cell.read() for key, cell in cells.items()})
        else:
            name = self.saver_def.filename_tensor_name
            sess.run(self.saver_def.save_tensor_name, {name: path_tensor(prefix)})
        if write_meta_graph:
            with files.write_whole(f"{prefix}.{meta_graph_suffix}") as file:
                file.write(self._meta_graph(sess.graph).SerializeToString())
        path = os.fspath(save_path)
        written = [*(x for x in self.last_checkpoints if x != path), path]
        self.last_checkpoints = written[-(self._max_to_keep or len(written)) :]
        if write_state:
            update_checkpoint_state(prefix.parent, path, self.last_checkpoints, latest_filename)
        for old in written[: -len(self.last_checkpoints)]:
            remove_checkpoint(old, meta_graph_suffix)
        return path

    def _meta_graph(self, graph: Graph) -> Any:
        meta = proto.MetaGraphDef(graph_def=graph.as_graph_def(), saver_def=self.saver_def)
        for key in graph.collections:
            items, collection = graph.get_collection(key), meta.collection_def[key]
            if all(isinstance(item, GraphVariable) for item in items):
                collection.bytes_list.value.extend(map(_definition, items))
            elif all(hasattr(item, "graph") for item in items):
                collection.node_list.value.extend(item.name for item in items)
            else:
                del meta.collection_def[key]
        return meta


def _definition(variable: GraphVariable) -> bytes:
    return proto.VariableDef(
        variable_name=variable.name,
        snapshot_name=variable.snapshot.name,
        initializer_name=variable.initializer and variable.initializer.name,
        is_resource=not variable.handle.is_ref,
        trainable=variable.trainable,
    ).SerializeToString()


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


def update_checkpoint_state(
    save_dir: Any,
    model_checkpoint_path: str,
    all_model_checkpoint_paths: Sequence[str] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Sequence[float] = (),
    last_preserved_timestamp: float | None = None,
) -> None:
    """Writes the folder's `checkpoint` file. Its paths are relative, so the folder may move."""
    paths = all_model_checkpoint_paths or [model_checkpoint_path]
    found = proto.CheckpointState(
        model_checkpoint_path=os.path.relpath(model_checkpoint_path, save_dir),
        all_model_checkpoint_paths=[os.path.relpath(path, save_dir) for path in paths],
        all_model_checkpoint_timestamps=all_model_checkpoint_timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )
    with files.write_whole(Path(save_dir, latest_filename or finding.STATE_FILE)) as file:
        file.write(str(found).encode())


def remove_checkpoint(checkpoint_prefix: Any, meta_graph_suffix: str = "meta") -> None:
    prefix = Path(checkpoint_prefix)
    endings = rf"index|data-\d+-of-\d+|{re.escape(meta_graph_suffix)}"
    with files.reporting(prefix):
        for path in prefix.parent.iterdir():
            if re.fullmatch(rf"{re.escape(prefix.name)}\.({endings})", path.name):
                path.unlink(missing_ok=True)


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
