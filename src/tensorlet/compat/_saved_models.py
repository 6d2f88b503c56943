"""`tf.saved_model`: loading a SavedModel as an object, or into a session."""

from collections.abc import Iterable
from typing import Any

from tensorlet.compat import _config, _savers
from tensorlet.compat._default_graph import get_default_graph
from tensorlet.compat._graphs import Graph
from tensorlet.compat._sessions import Session
from tensorlet.core.errors import Error, NotFoundError
from tensorlet.formats import saved_model_names as names
from tensorlet.lite.errors import also
from tensorlet.models import graph_files, setting_up
from tensorlet.models.loaded import LoadedModel, SetupStep
from tensorlet.models.objects import loading
from tensorlet.runtime.runtime import Runtime


class LoadOptions:
    """Accepted and ignored: its settings concern devices and clusters."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        vars(self).update(settings)


def contains_saved_model(export_dir: Any) -> bool:
    return loading.find_file(export_dir) is not None


def load(*args: Any, **kwargs: Any) -> Any:
    """`load(export_dir, tags=None)` gives the saved object, with its signatures and functions.

    `load(sess, tags, export_dir)` is TensorFlow 1's form. With `allow_files=True`, the model may
    read and write files other than its own.
    """
    is_v1 = "sess" in kwargs or (args and isinstance(args[0], Session))
    if is_v1:
        return load_into_session(*args, **kwargs)
    return _load_root(*args, **kwargs)


def _load_root(
    export_dir: Any, tags: Any = None, options: Any = None, *, allow_files: bool = False
) -> Any:
    file, meta = open_file(export_dir, tags)
    threads = _config.settings.threads
    root = loading.load_objects(file, meta, threads=threads, allow_files=allow_files)[0]
    Graph.adopt(vars(root).get("graph"))
    return root


def open_file(export_dir: Any, tags: Any) -> tuple[loading.SavedModelFile, Any]:
    """With the classes of error that callers of TensorFlow catch."""
    try:
        file = loading.read_file(export_dir)
    except Error as error:
        raise also(OSError, error) from None
    try:
        return file, file.choose(tags)
    except Error as error:
        raise also(
            RuntimeError if isinstance(error, NotFoundError) else ValueError, error
        ) from None


def load_into_session(
    sess: Session,
    tags: Iterable[str],
    export_dir: Any,
    import_scope: str | None = None,
    *,
    input_map: Any = None,
    clear_devices: bool = False,
    allow_files: bool = False,
) -> Any:
    """Imports a SavedModel's graph, restores it in the session, and returns its MetaGraphDef."""
    file, meta = open_file(export_dir, tags)
    folder, meta_graph_def = file.path.parent, meta.whole()
    with sess.graph.as_default():
        saver, prefix = _savers.import_meta(meta_graph_def, import_scope, input_map)
    # The file alone chooses what runs here, so it gets a model's rights and not the user's.
    runtime = Runtime(files=file.policy(allow_files), resources=sess.runtime.resources)
    checkpoint = folder / names.VARIABLES_DIRECTORY / names.VARIABLES_FILENAME
    assets = graph_files.asset_paths(meta, folder)
    init = SetupStep(
        [prefix + name for name in graph_files.init_ops(meta)],
        {prefix + name: path for name, path in assets.items()},
    )
    try:
        if saver is not None:
            saver.restore_in(sess.graph, runtime, checkpoint)
        setting_up.set_up(LoadedModel("SavedModel", sess.graph, setup=[init]), runtime)
    except Error as error:
        raise error.within(folder) from None
    return meta_graph_def


def get_tensor_from_tensor_info(
    tensor_info: Any, graph: Any = None, import_scope: str | None = None
) -> Any:
    name = f"{import_scope}/{tensor_info.name}" if import_scope else tensor_info.name
    return (get_default_graph() if graph is None else graph).get_tensor_by_name(name)
