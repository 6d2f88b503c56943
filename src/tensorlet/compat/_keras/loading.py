"""`load_model` and `model_from_json`, for the files of every generation."""

import io
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
from keras.src.saving import saving_api, serialization_lib

from tensorlet.compat._keras import saved_models, starting, weight_files
from tensorlet.compat._keras.rebuilding import NeedsWeightsError, Rebuilder, means_the_same_today
from tensorlet.compat._keras.translated import custom_objects_in_scope
from tensorlet.core import dispatch
from tensorlet.core.errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidValueError,
    NotFoundError,
)
from tensorlet.formats import archives
from tensorlet.formats.keras import containers
from tensorlet.formats.keras.containers import KerasFile
from tensorlet.formats.sniffing import Kind
from tensorlet.lite.errors import also
from tensorlet.models.keras import loader
from tensorlet.models.keras.binding import bind_weights
from tensorlet.models.keras.building import build
from tensorlet.models.keras.networks import Network
from tensorlet.models.keras.translation import Translation
from tensorlet.models.keras.writer import identify_writer
from tensorlet.models.loaded import Source
from tensorlet.models.locating import Located, locate

_KINDS = Kind.HDF5, Kind.KERAS_ARCHIVE, Kind.KERAS_JSON


class MissingFileError(NotFoundError, OSError, ValueError):
    """Keras 2 raises an OSError, and Keras 3 a ValueError."""


class Reader:
    """What the caller has said about the custom parts of a file."""

    def __init__(self, custom_objects: Any, custom_layers: Any, safe_mode: bool | None) -> None:
        self.custom_objects = custom_objects_in_scope() | dict(custom_objects or {})
        self.custom_layers = loader.by_names(custom_layers or {})
        self.safe_mode = bool(safe_mode) and serialization_lib.in_safe_mode() is not False

    @contextmanager
    def scope(self) -> Iterator[None]:
        with (
            dispatch.isolated(None),
            keras.saving.custom_object_scope(self.custom_objects),
            serialization_lib.SafeModeScope(self.safe_mode),
        ):
            yield

    def network(self, file: KerasFile) -> Network | None:
        """None for a subclassed model, whose layers only its code knows."""
        translation = Translation(identify_writer(file), self.custom_layers)
        # Keras 2 had no safe mode for `.h5` files, so programs expect their Lambdas to load.
        translation.leaves_code_to_keras = translation.writer.generation >= 3 or not self.safe_mode
        translation.custom_classes = {
            name
            for name, kind in self.custom_objects.items()
            if isinstance(kind, type) and not kind.__module__.startswith("keras.")
            if not (name == "Functional" or name == "Sequential")
        }
        model = build(translation, {"config": {}, **file.config}, name="")
        return model if isinstance(model, Network) else None

    def rebuild(self, model: Network, file: KerasFile, revive: Any = None) -> Any:
        bind_weights(model, file)
        return Rebuilder(model, self.custom_objects, revive).rebuild()


@starting.loading()
def load_model(
    filepath: Any,
    custom_objects: Any = None,
    compile: bool = True,
    safe_mode: bool = True,
    *,
    options: Any = None,
    custom_layers: Any = None,
) -> Any:
    """Loads a `.keras` or `.h5` file of any generation, or a SavedModel folder.

    `custom_objects` and `safe_mode` are as in Keras, and `custom_layers` as in `tl.load`.
    """
    reader = Reader(custom_objects, custom_layers, safe_mode)
    found = _located(filepath)
    with reader.scope():
        if found.kind is Kind.SAVED_MODEL and found.path is not None:
            return saved_models.load(found.path.parent, reader)
        if found.kind not in _KINDS:
            raise InvalidValueError(f"{found.name} is not a Keras model; open it with tl.load")
        if found.kind is not Kind.HDF5 and _suits_keras(found, reader):
            return _compiled_if_possible(lambda compile: _by_keras(found, reader, compile), compile)
        with loader.loading(found.name):
            file = loader.read_file(found.kind, Source(found.data, found.path, name=found.name))
            network = reader.network(file)
        if network is None:
            return _compiled_if_possible(lambda compile: _by_keras(found, reader, compile), compile)
        model = reader.rebuild(network, file)

        def finished(compile: bool) -> Any:
            if compile:
                weight_files.restore_training(model, found, file)
            return model

        return _compiled_if_possible(finished, compile)


def _located(source: Any) -> Located:
    if hasattr(source, "read"):
        source = source.read()
    elif hasattr(source, "id") and hasattr(source, "attrs"):  # An open file of h5py.
        source = source.id.get_file_image()
    try:
        return locate(source)
    except NotFoundError as error:
        raise MissingFileError(error.message) from None


def _suits_keras(found: Located, reader: Reader) -> bool:
    """Whether Keras's own loader gives the archive's meaning. It reads no weights."""
    if found.kind is Kind.KERAS_ARCHIVE:
        members = archives.zip_contents(found.data, found.name)
    elif found.path is not None and found.path.name == containers.CONFIG:
        members = {**containers.rest_of_archive(found.path), containers.CONFIG: found.data}
    else:
        return False
    with loader.loading(found.name):
        file = containers.read_architecture(members[containers.CONFIG], members)
        if reader.custom_layers or identify_writer(file).generation < 3:
            return False
        network = reader.network(file)
    return network is None or means_the_same_today(network, reader.custom_objects)


def _by_keras(found: Located, reader: Reader, compile: bool) -> Any:
    options = {"compile": compile, "safe_mode": reader.safe_mode}
    if found.kind is Kind.HDF5:
        with weight_files.opened(found.data) as file:
            return saving_api.legacy_h5_format.load_model_from_hdf5(file, **options)
    if found.kind is Kind.KERAS_JSON and found.path is not None:
        return saving_api.load_model(found.path.parent, **options)
    return saving_api.load_model(io.BytesIO(found.data), **options)


def _compiled_if_possible(load: Callable[[bool], Any], compile: bool) -> Any:
    """A custom loss or an old optimiser is no reason not to predict."""
    try:
        return load(compile)
    except (KeyError, TypeError, ValueError) as error:
        if not compile:
            raise
        reason = str(error).splitlines()[0][:200]
    model = load(False)
    warnings.warn(
        f"the model is not compiled, so call compile() to train it: {reason}", stacklevel=3
    )
    return model


class _AwaitingWeights(keras.Model):
    """Has no layers until `load_weights` makes it the model that its architecture describes."""

    def call(self, *args: Any, **kwargs: Any) -> Any:
        raise FailedPreconditionError("call the model's load_weights first")


@starting.loading()
def model_from_json(
    json_string: Any, custom_objects: Any = None, *, custom_layers: Any = None
) -> Any:
    """The model that `to_json` of any generation describes, with new weights."""
    text = json_string.encode() if isinstance(json_string, str) else json_string
    try:
        file = containers.read_architecture(memoryview(text), {})
    except DataLossError as error:
        raise also(ValueError, error) from None
    # Keras's own model_from_json has no such argument, and is safe unless told otherwise.
    reader = Reader(custom_objects, custom_layers, safe_mode=True)
    writer = identify_writer(file)
    with reader.scope():
        network = reader.network(file)
        is_today = writer.generation >= 3 and not reader.custom_layers
        if network is None or (is_today and means_the_same_today(network, reader.custom_objects)):
            return keras.saving.deserialize_keras_object(json.loads(text))
        try:
            if writer.generation == 1:  # Only its weights tell which back end it means.
                raise NeedsWeightsError
            model = Rebuilder(network, reader.custom_objects, has_weights=False).rebuild()
        except NeedsWeightsError:
            model = _AwaitingWeights(name=network.name)
    layers = list(model.layers)

    def load_weights(weights: Path) -> bool:
        """By the architecture, which knows the layouts of its time. False if it no longer holds."""
        if model.layers != layers:
            return False
        whole = containers.read_parts(memoryview(text), containers.weight_parts(weights))
        with reader.scope():
            loaded = reader.rebuild(reader.network(whole), whole)  # type: ignore[arg-type]
        if isinstance(model, _AwaitingWeights) or not model.built:
            model.__class__ = type(loaded)
            object.__setattr__(model, "__dict__", vars(loaded))
        else:
            weight_files.copy_weights(loaded, model)
        return True

    vars(model)[weight_files.OWN_LOADER] = load_weights
    return model


@starting.loading()
def model_from_config(config: Mapping[str, Any], custom_objects: Any = None) -> Any:
    return model_from_json(json.dumps(config), custom_objects)
