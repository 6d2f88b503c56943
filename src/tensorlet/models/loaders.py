"""The loader of each format."""

import importlib

from tensorlet.formats.sniffing import Kind
from tensorlet.models.loaded import LoadedModel, Source

# Each is a module of this package and its function from a Source to a LoadedModel.
_LOADERS = {
    Kind.GRAPH_DEF: ("graph_files", "load_graph_def"),
    Kind.META_GRAPH: ("graph_files", "load_meta_graph"),
    Kind.SAVED_MODEL: ("graph_files", "load_saved_model"),
    Kind.TFLITE: ("tflite", "load_tflite"),
    Kind.HDF5: ("keras.loader", "load_h5"),
    Kind.KERAS_ARCHIVE: ("keras.loader", "load_archive"),
    Kind.KERAS_JSON: ("keras.loader", "load_json"),
    Kind.TFJS: ("tfjs.loader", "load_tfjs"),
}


def read_model(kind: Kind, source: Source) -> LoadedModel:
    module, function = _LOADERS[kind]
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)(source)
