"""Presents a Keras file as a model, under the names of its layers."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tensorlet.core import dtypes, nest
from tensorlet.core.errors import (
    Error,
    InvalidArgumentError,
    InvalidTypeError,
    UnimplementedError,
)
from tensorlet.formats import files
from tensorlet.formats.keras import containers
from tensorlet.formats.keras.containers import KerasFile
from tensorlet.formats.sniffing import Kind
from tensorlet.graph.operation import Output
from tensorlet.models.keras import lambdas, layers, operations  # noqa: F401  (they register themselves)
from tensorlet.models.keras.binding import bind_weights
from tensorlet.models.keras.building import build
from tensorlet.models.keras.layer import Layer
from tensorlet.models.keras.networks import Functional, InputLayer, Network
from tensorlet.models.keras.table import ModelTable, describe_layer
from tensorlet.models.keras.topology import Reference, references, substitute
from tensorlet.models.keras.translation import Translation, node_name, reporting, tensors_in
from tensorlet.models.keras.writer import identify_writer
from tensorlet.models.loaded import LoadedModel, SetupStep, Source
from tensorlet.models.signatures import Signature, TensorSpec

LIKELY_RANKS = (2, 3, 4, 5, 1)
_SHAPE_KEYS = ("batch_shape", "batch_input_shape")
_READERS_OF_STRINGS = ("TextVectorization", "StringLookup")


class CustomLayersError(UnimplementedError):
    """The message lists the layers."""


def load_h5(source: Source) -> LoadedModel:
    return _load(Kind.HDF5, source)


def load_archive(source: Source) -> LoadedModel:
    return _load(Kind.KERAS_ARCHIVE, source)


def load_json(source: Source) -> LoadedModel:
    with loading(source.name):
        parts = source.parts or containers.parts_beside(source.path, source.weights)
    return replace(_load(Kind.KERAS_JSON, replace(source, parts=parts)), parts=parts)


def _load(kind: Kind, source: Source) -> LoadedModel:
    with loading(source.name):
        return translate(read_file(kind, source), source)


def read_file(kind: Kind, source: Source) -> KerasFile:
    if kind is Kind.HDF5:
        return containers.read_h5(source.data)
    if kind is Kind.KERAS_ARCHIVE:
        return containers.read_archive(source.data)
    parts = source.parts or containers.parts_beside(source.path, source.weights)
    file = containers.read_parts(source.data, parts)
    for data in parts.values():
        files.release_pages(data)
    return file


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        with reporting(name):
            yield
    except RecursionError:
        raise InvalidArgumentError(f"{name}: its config is nested too deeply") from None


def translate(file: KerasFile, source: Source) -> LoadedModel:
    files.release_pages(source.data)
    custom_layers = by_names(source.custom_layers or {})
    model = _prepared_model(file, custom_layers)
    if isinstance(model, Functional):
        return _functional(model, file)
    shape = stored_input_shape(model)
    if shape is not None:
        return _sequential(model, file, shape)
    # The file does not say what the model takes, so go by what its layers accept.
    failures = []
    for rank in LIKELY_RANKS:
        try:
            return _sequential(_prepared_model(file, custom_layers), file, [None] * rank)
        except Error as error:
            failures.append(error)
    raise failures[0].within("it stores no input shape, and none that is usual fits")


def by_names(custom_layers: Any) -> dict[str, Callable[..., Any]]:
    if not isinstance(custom_layers, Mapping) or not all(map(callable, custom_layers.values())):
        raise InvalidTypeError(
            "custom_layers must map names to functions (inputs, config, weights)"
        )
    return {str(getattr(key, "__name__", key)): function for key, function in custom_layers.items()}


def network_of(file: KerasFile, custom_layers: Mapping[str, Callable[..., Any]]) -> Network:
    """The model's layers, without their weights."""
    translation = Translation(identify_writer(file), custom_layers)
    model = build(translation, {"config": {}, **file.config}, name="")
    if not isinstance(model, Network):
        raise UnimplementedError(
            f"it is a subclassed model ({model.class_name}): what it computes is in its Python"
            " code, not in the file. Make a SavedModel of it with Keras's `model.export(folder)`."
        )
    return model


def _prepared_model(file: KerasFile, custom_layers: Mapping[str, Callable[..., Any]]) -> Network:
    """The model's layers, each with its variables."""
    model = network_of(file, custom_layers)
    if unsupported_reasons := dict.fromkeys(model.unsupported_reasons()):
        raise CustomLayersError(
            "the file does not say enough about these layers to run them:\n"
            + "".join(f"  {reason}\n" for reason in unsupported_reasons)
            + "Write each with tensorlet's ops as fn(inputs, config, weights), and pass"
            ' custom_layers={"its name or class": fn}.'
        )
    bind_weights(model, file)
    with model.translation.graph.as_default():
        model.add_variables()
    return model


def _placeholder(model: Network, layer: Layer, name: str, shape: Any, dtype: Any) -> Output:
    with reporting(f"the input {name!r}"):
        # As in Keras, a stored batch size binds only a model that keeps a state for each item.
        if shape and not any(part.config.get("stateful") for part in model.family()):
            shape = [None, *shape[1:]]
        x = layer.translation.graph.placeholder(dtype, shape, name=node_name(name))
    if isinstance(layer, InputLayer):
        layer.calls.append((x, x))
    return x


def _functional(model: Functional, file: KerasFile) -> LoadedModel:
    inputs = {
        layer.name: _placeholder(
            model, layer, layer.name, layer.config.get("batch_shape"), layer.dtype
        )
        for layer in model.input_layers
    }
    with model.translation.graph.as_default():
        results = model.run(inputs)
    outputs: dict[str, Output] = {}
    keys: dict[Reference, str] = {}
    topology = model.topology
    for found, tensor in zip(nest.flatten(topology.outputs), nest.flatten(results), strict=True):
        if found not in keys:
            # A layer that is called twice may give two of the outputs.
            name, number = found.layer, 0
            while _result_key(name, found.index) in outputs or (number and name in model.by_name):
                number += 1
                name = f"{found.layer}_{number}"
            keys[found] = _result_key(name, found.index)
            outputs[keys[found]] = tensor
    keys |= {found: found.layer for found in references(topology.inputs) if found not in keys}
    nesting = [substitute(side, keys.get) for side in (topology.inputs, topology.outputs)]
    return _loaded(model, file, inputs, outputs, nesting)


def _sequential(model: Network, file: KerasFile, shape: Any) -> LoadedModel:
    if not model.members:
        raise InvalidArgumentError("the model has no layers")
    first = model.members[0]
    name = first.name if isinstance(first, InputLayer) else "input"
    x = _placeholder(model, first, name, shape, input_dtype(model))
    with model.translation.graph.as_default():
        results = tensors_in(model.call(x))
    outputs = {_result_key(model.members[-1].name, index): y for index, y in enumerate(results)}
    return _loaded(model, file, {name: x}, outputs, [[name], list(outputs)])


def _first_layers(model: Layer) -> list[Layer]:
    """The model, its first layer, and so on while that is a model too."""
    found = [model]
    while isinstance(model, Network) and model.members:
        model = model.input_layers[0] if isinstance(model, Functional) else model.members[0]
        found.append(model)
    return found


def stored_input_shape(model: Network) -> Any:
    first = _first_layers(model)
    declared = [_stored_config(layer).get(key) for layer in first for key in _SHAPE_KEYS]
    built = [(layer.entry.get("build_config") or {}).get("input_shape") for layer in first]
    shapes = [*declared, model.config.get("build_input_shape"), *built]
    return next((shape for shape in shapes if shape is not None), None)


def _stored_config(layer: Layer) -> Mapping[str, Any]:
    config = layer.entry["config"]
    return config if isinstance(config, dict) else {}


def input_dtype(model: Layer) -> Any:
    first = _first_layers(model)[-1]
    if first.class_name in _READERS_OF_STRINGS and not first.config.get("invert"):
        return dtypes.string
    stored = first.config.get("dtype")
    if isinstance(first, InputLayer) or first.dtype is dtypes.float64:
        return first.dtype
    return stored if stored in ("int32", "int64", "float16", "string") else dtypes.float32


def _result_key(name: str, index: int) -> str:
    return f"{name}:{index}" if index else name


def _specs(tensors: Mapping[str, Output]) -> dict[str, TensorSpec]:
    return {
        key: TensorSpec(key, x.dtype, x.shape, components=(x.name,)) for key, x in tensors.items()
    }


def _loaded(
    model: Network,
    file: KerasFile,
    inputs: Mapping[str, Output],
    outputs: Mapping[str, Output],
    nesting: list[Any],
) -> LoadedModel:
    translation = model.translation
    aliases = {
        _result_key(layer.path, index): y.name
        for layer in model.family()
        for _, results in layer.calls[:1]
        for index, y in enumerate(tensors_in(results))
    }
    aliases |= {key: x.name for side in (outputs, inputs) for key, x in side.items()}
    signature = Signature(_specs(inputs), _specs(outputs))
    whole = describe_layer(model)
    input_keys, output_keys = (
        keys[0] if isinstance(keys, list) and len(keys) == 1 else keys for keys in nesting
    )
    table = ModelTable(
        name=model.name,
        class_name=model.class_name,
        keras_version=file.version,
        config=file.config,
        inputs=input_keys,
        outputs=output_keys,
        layers=whole.layers,
        parameter_count=whole.parameter_count,
        trainable_count=whole.trainable_count,
    )
    return LoadedModel(
        "Keras",
        translation.graph,
        implicit_signature=lambda: signature,
        aliases=aliases,
        initial_values=translation.initial_values,
        setup=[SetupStep(translation.setup)] if translation.setup else [],
        trainable=lambda: translation.trainable,
        keras=table,
    )
