"""The loader of each format."""

import importlib
import re

from tensorlet.core.errors import Error, InvalidArgumentError
from tensorlet.formats.sniffing import Kind
from tensorlet.models.loaded import LoadedModel, Source
from tensorlet.models.locating import keras_refusal

# Each is a module of this package and its function from a Source to a LoadedModel.
_LOADERS = {
    Kind.GRAPH_DEF: ("graph_files", "load_graph_def"),
    Kind.META_GRAPH: ("graph_files", "load_meta_graph"),
    Kind.SAVED_MODEL: ("graph_files", "load_saved_model"),
    Kind.TFLITE: ("tflite", "load_tflite"),
}


def read_model(kind: Kind, source: Source) -> LoadedModel:
    if kind is Kind.HDF5:
        raise _hdf5_refusal(source)
    module, function = _LOADERS[kind]
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)(source)


def _hdf5_refusal(source: Source) -> Error:
    # Attribute names are stored as plain text, so this needs no HDF5 library.
    if re.search(b"model_config", source.data):
        return keras_refusal(source.name)
    return InvalidArgumentError(
        f"{source.name} is an HDF5 file that holds no Keras model. If it holds only weights, load"
        " them into their model with Keras, and make a SavedModel with `model.export(folder)`."
    )
