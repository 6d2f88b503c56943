"""Loads a SavedModel of either generation as its root object."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tensorlet.core import dispatch, dtypes
from tensorlet.core.collector import bulk_work
from tensorlet.core.errors import Error, NotFoundError
from tensorlet.eager.tensor import Tensor
from tensorlet.eager.variable import Variable
from tensorlet.formats import files, meta_graph
from tensorlet.formats import saved_model_names as names
from tensorlet.formats.meta_graph import MetaGraph
from tensorlet.models import graph_files, model
from tensorlet.models.file_policy import FilePolicy
from tensorlet.models.objects import kinds, pruning
from tensorlet.models.objects.object_graph import ObjectGraph
from tensorlet.models.objects.tensors import as_tensorflow
from tensorlet.runtime.runtime import Runtime


@dataclass(frozen=True)
class SavedModelFile:
    path: Path
    graphs: list[MetaGraph]

    def policy(self, allow_files: bool) -> FilePolicy:
        own = names.ASSETS_DIRECTORY, names.VARIABLES_DIRECTORY
        return FilePolicy(
            self.path, [self.path.parent / name for name in own], allow_all=allow_files
        )

    def choose(self, tags: str | Iterable[str] | None) -> MetaGraph:
        try:
            return meta_graph.choose(self.graphs, model.tag_set(tags))
        except Error as error:
            raise error.within(self.path.parent) from None


def find_file(folder: files.PathLike) -> Path | None:
    choices = names.SAVED_MODEL_FILENAME_PB, names.SAVED_MODEL_FILENAME_PBTXT
    paths = [files.as_path(folder).absolute() / name for name in choices]
    with files.reporting(folder):
        return next((path for path in paths if path.is_file()), None)


def read_file(folder: files.PathLike) -> SavedModelFile:
    path = find_file(folder)
    if path is None:
        place, wanted = files.as_path(folder), names.SAVED_MODEL_FILENAME_PB
        raise NotFoundError(f"{place} is not a SavedModel, which is a folder with a {wanted}")
    with files.parsing(path):
        return SavedModelFile(path, meta_graph.read_saved_model(files.read(path)))


@bulk_work()
def load_objects(
    file: SavedModelFile, meta: MetaGraph, *, threads: int | None = None, allow_files: bool = False
) -> list[Any]:
    """The saved objects by their node numbers; the first is the root, and leads to the rest."""
    with dispatch.isolated(None):
        if meta.has_object_graph:
            runtime = Runtime(threads=threads, files=file.policy(allow_files))
            try:
                objects = ObjectGraph(meta, file.path.parent, runtime).objects
            except Error as error:
                raise error.within(file.path.parent) from None
        else:
            loaded = model.load(file.path, tags=meta.tags, threads=threads, allow_files=allow_files)
            objects = [_root_of_graph(loaded, meta, file.path.parent)]
    for item in objects:
        if isinstance(item, Tensor | Variable):
            as_tensorflow(item)
    info = meta.header.meta_info_def
    vars(objects[0]).setdefault("signatures", kinds.Signatures({}))
    objects[0].tensorflow_version = info.tensorflow_version
    objects[0].tensorflow_git_version = info.tensorflow_git_version
    return objects


def _root_of_graph(loaded: model.Model, meta: MetaGraph, folder: Path) -> kinds.RestoredObject:
    """What stands for a TensorFlow 1 model, which has a graph and no objects."""
    graph, runtime = loaded.graph, loaded.session.runtime
    for name, variable in loaded.variables.items():
        as_tensorflow(variable).name = f"{name}:0"
    signatures = {
        key: pruning.signature_function(graph, runtime, key, signature)
        for key, signature in loaded.signatures.items()
    }
    paths = graph_files.asset_paths(meta, folder).values()
    root = kinds.RestoredObject()
    vars(root).update(
        graph=graph,
        signatures=kinds.Signatures(signatures),
        variables=list(loaded.variables.values()),
        asset_paths=[kinds.Asset(Tensor(path, dtypes.string)) for path in paths],
        prune=partial(pruning.prune, graph, runtime),
    )
    return root
