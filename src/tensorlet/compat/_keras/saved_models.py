"""SavedModels in Keras: as the layers that Keras 2 saved, or as one layer around a function."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras.src.saving import serialization_lib

from tensorlet.compat import _config, _saved_models
from tensorlet.compat._keras.rebuilding import bare
from tensorlet.compat._unavailable import refuse
from tensorlet.core import nest
from tensorlet.core.errors import InvalidValueError, listing
from tensorlet.eager.variable import Variable
from tensorlet.formats.keras import json_values
from tensorlet.formats.keras.containers import KerasFile
from tensorlet.formats.keras.weights import ListedWeights, Weight
from tensorlet.models.keras.layer import Layer
from tensorlet.models.objects import keras_layers, loading
from tensorlet.models.objects.functions import Trace
from tensorlet.models.objects.structures import TensorSpec
from tensorlet.models.objects.tensors import as_tensorflow


class _NoFunctionError(Exception):
    """A layer has neither a class nor a saved function."""


class SavedFunction(keras.Model):
    """A saved function, whose variables are the layer's weights."""

    is_revived = True

    def __init__(self, trace: Trace, in_training: Trace | None = None, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        args, keywords = trace.signature
        # The other arguments of a Keras model are `training` and `mask`.
        takes: Any = [arg for arg in args if any(nest.flatten(arg))] or keywords
        takes = bare([*keywords.values()] if takes is keywords and len(keywords) == 1 else takes)
        if not all(isinstance(spec, TensorSpec) for spec in nest.flatten([takes, trace.results])):
            refuse("sparse or ragged tensors in a Keras model", "Use tf.saved_model.load.")
        self.__dict__.update(_trace=trace, _in_training=in_training, _takes=takes)
        self._convert_input_args = False
        self._allow_non_tensor_positional_args = True
        cells = {id(cell): cell for x in (trace, in_training) if x for cell in x.cells}
        self.own_weights = [
            as_weight(x, x.trainable) for x in map(Variable.of_cell, cells.values())
        ]
        self.built = True

    @property
    def input_shape(self) -> Any:
        return nest.map_leaves(lambda spec: spec.shape.dims, self._takes)

    @property
    def output_shape(self) -> Any:
        return nest.map_leaves(lambda spec: spec.shape.dims, self._trace.results)

    def new_inputs(self) -> Any:
        specs = nest.flatten(self._takes)
        is_keyed = isinstance(self._takes, dict) and len(self._takes) == len(specs)
        names = sorted(self._takes) if is_keyed else [spec.name for spec in specs]
        return nest.pack_as(
            self._takes,
            [
                keras.Input(batch_shape=spec.shape.dims, dtype=spec.dtype.name, name=name)
                for spec, name in zip(specs, names)
            ],
        )

    def compute_output_spec(self, inputs: Any = None, training: Any = None, **named: Any) -> Any:
        return nest.map_leaves(
            lambda spec: keras.KerasTensor(spec.shape.dims or (), spec.dtype.name),
            self._trace.results,
        )

    def call(self, inputs: Any = None, training: Any = None, **named: Any) -> Any:
        specs, given = nest.flatten(self._takes), named if inputs is None else inputs
        is_one = len(specs) == 1 and not isinstance(given, dict)
        values = [given] if is_one and not _holds_tensor(given) else nest.flatten(given)
        if len(values) != len(specs):
            raise InvalidValueError(f"{self.name!r} takes {self._takes}, not {len(values)} inputs")
        tensors = [
            keras.ops.convert_to_tensor(x, spec.dtype.name) for x, spec in zip(values, specs)
        ]
        return (self._in_training if training and self._in_training else self._trace).run(tensors)

    def get_config(self) -> dict[str, Any]:
        refuse("saving a SavedModel's function in a Keras file", "Use model.export(folder).")


def _holds_tensor(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 1 and np.ndim(value[0]) > 0


def as_weight(variable: Variable, trainable: bool) -> Any:
    """A Keras variable around this very one, which the saved functions read."""
    name = variable.name.replace("/", "_").partition(":")[0]
    weight = keras.Variable(variable, dtype=variable.dtype.name, name=name)
    weight._value = as_tensorflow(variable)
    weight.trainable = trainable
    return weight


class TFSMLayer(SavedFunction):
    """One function or signature of a SavedModel. A signature's results come as a dict."""

    def __init__(
        self,
        filepath: Any,
        call_endpoint: str = "serve",
        call_training_endpoint: str | None = None,
        trainable: bool = True,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        root = _saved_models.load(filepath)

        def trace_of(endpoint: str) -> Trace:
            function = vars(root).get(endpoint) or root.signatures.get(endpoint)
            if (trace := keras_layers.saved_trace(function)) is None:
                raise InvalidValueError(
                    f"{filepath} has no function or signature {endpoint!r}."
                    f" Give call_endpoint= as one of {listing(root.signatures)}."
                )
            return trace

        in_training = trace_of(call_training_endpoint) if call_training_endpoint else None
        super().__init__(trace_of(call_endpoint), in_training, name=name, dtype=dtype)
        self.filepath, self.call_endpoint = str(filepath), call_endpoint
        self.call_training_endpoint = call_training_endpoint
        if not trainable:
            self.trainable = False

    def get_config(self) -> dict[str, Any]:
        keys = "filepath", "call_endpoint", "call_training_endpoint", "trainable", "name"
        return {key: getattr(self, key) for key in keys}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "TFSMLayer":
        if serialization_lib.in_safe_mode() is not False:
            raise InvalidValueError(
                f"the model loads {config.get('filepath')}; pass safe_mode=False if you trust both"
            )
        return cls(**config)


def load(folder: Path, reader: Any) -> Any:
    file, meta = _saved_models.open_file(folder, None)
    objects = loading.load_objects(file, meta, threads=_config.settings.threads)
    root, layers = objects[0], keras_layers.saved_layers(file, meta, objects)
    try:
        model = _of_layers(layers, reader)
    except _NoFunctionError:
        model = _of_function(root, folder)
    # What was attached to the model for serving comes back with it.
    for name, value in vars(root).items():
        is_attached = name == "signatures" or (callable(value) and not hasattr(model, name))
        if is_attached and name.isidentifier() and not name.startswith("_"):
            vars(model)[name] = _Opaque(value) if name == "signatures" else value
    return model


class _Opaque(dict[str, Any]):
    """Signatures, in a form in which Keras finds nothing to save."""


def _of_function(root: Any, folder: Path) -> Any:
    signatures = root.signatures
    default = signatures.get("serving_default") or bare([*signatures.values()])
    for function in vars(root).get("__call__"), vars(root).get("serve"), default:
        if (trace := keras_layers.saved_trace(function)) is not None:
            if function is default and len(trace.results) == 1:
                trace = replace(trace, results=bare([*trace.results.values()]))
            layer = SavedFunction(trace, keras_layers.saved_trace(function, training=True))
            if any(spec.shape.dims is None for spec in nest.flatten(layer._takes)):
                return layer
            inputs = layer.new_inputs()
            return keras.Model(inputs, layer(inputs), name=folder.name)
    raise InvalidValueError(
        f"{folder} has no default function to call; its signatures are {listing(signatures)}."
        " Use tf.saved_model.load."
    )


def _of_layers(layers: list[keras_layers.SavedLayer], reader: Any) -> Any:
    """Keras's own layers where it has the class, and else the function that each layer saved."""
    if not layers or "layers" not in layers[0].config:
        raise _NoFunctionError
    whole, *members = layers
    entry = json.dumps({"class_name": whole.class_name, "config": whole.config})
    weights = ListedWeights({layer.name: _listed(layer.restored) for layer in members})
    file = KerasFile(json_values.parse(entry, "the model's config"), weights, whole.keras_version)
    if (network := reader.network(file)) is None:
        raise _NoFunctionError
    restored = {layer.name: layer.restored for layer in members}

    def revive(layer: Layer) -> Any:
        function = vars(restored[layer.path]).get("__call__") if layer.path in restored else None
        if (trace := keras_layers.saved_trace(function)) is None:
            raise _NoFunctionError
        return SavedFunction(
            trace, keras_layers.saved_trace(function, training=True), name=layer.name
        )

    return reader.rebuild(network, file, revive)


def _listed(restored: Any) -> list[Weight]:
    """A layer's weights in the order of an `.h5` file, in which those that train come first."""
    variables, trained = (
        [item for item in vars(restored).get(key, ()) if isinstance(item, Variable)]
        for key in ("variables", "trainable_variables")
    )
    ordered = {id(variable): variable for variable in (*trained, *variables)}.values()
    return [Weight(x.name, np.asarray(x)) for x in ordered if "StateVar" not in x.name]
