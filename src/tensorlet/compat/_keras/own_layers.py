"""Which of Keras's own classes means what a layer in a file means, and with which arguments."""

import inspect
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import keras

from tensorlet.compat._keras.old_masks import HANDING_ON_MASKS, variants
from tensorlet.models.keras import upgrade
from tensorlet.models.keras.activations import ACTIVATIONS
from tensorlet.models.keras.layer import Layer
from tensorlet.models.keras.operations.of_tensorflow import Operation

_MERGING = "Add|Average|Concatenate|Dot|Maximum|Minimum|Multiply|Subtract"
_ON_TEXT = "HashedCrossing", "Hashing", "IntegerLookup", "StringLookup", "TextVectorization"
_DIFFERS_BEFORE = {
    "UnitNormalization": (3, 0),
    "RandomCrop": (3, 8),
    "CategoryEncoding|Discretization": (3, 4),
}
"""By the pattern of a class's name, the release since which it has meant what it does today."""
_DIFFERS_WITH_MASKS_BEFORE = {
    "GroupNormalization|Identity|Normalization|Rescaling": (3, 0),
    "Bidirectional": (2, 4),
    _MERGING: (3, 4),
    "GroupedQueryAttention|MultiHeadAttention|Softmax": (3, 10),
    "AdditiveAttention|Attention|TimeDistributed": (3, 16),
}
_AUGMENTING = """RandomBrightness RandomContrast RandomFlip RandomHeight RandomRotation
    RandomTranslation RandomWidth RandomZoom"""
_HELPERS = re.compile(r"\w*?_?(initializer|regularizer|constraint)")
_PUBLIC_NAMES = {"GroupedQueryAttention": "GroupQueryAttention"}
_GENERAL_KEYS = {"name", "trainable", "dtype", "autocast", "activity_regularizer"}
_IMPLIED_KEYS = {"layer", "backward_layer", "cell", "cells"}


class _InfersByDefault:
    def call(self, inputs: Any, training: Any = False) -> Any:
        return super().call(inputs, training=training)  # type: ignore[misc]


_INFERRING_BY_DEFAULT = variants(_InfersByDefault, _AUGMENTING)


def _old_activation(name: str) -> Callable[[Any], Any]:
    def activation(x: Any) -> Any:
        return ACTIVATIONS[name](keras.ops.convert_to_tensor(x))

    activation.__name__ = name
    return keras.saving.register_keras_serializable("tensorlet")(activation)


_OLD_ACTIVATIONS = {
    name: _old_activation(name) for name in ("hard_sigmoid_of_keras_2", "sparsemax_before_3_16")
}


def own_class(layer: Layer, has_masks: bool) -> type | None:
    """None if no class of today's Keras has the layer's meaning, whatever is within it."""
    name, writer = layer.class_name, layer.writer
    kind = getattr(keras.layers, _PUBLIC_NAMES.get(name, name), None)
    is_real = isinstance(kind, type) and kind.__module__.startswith("keras.")
    if not is_real or isinstance(layer, Operation) or _has_changed(layer, has_masks):
        return None
    accepted = _parameters(kind) | _IMPLIED_KEYS
    for key, (_, default) in layer._settings.items():
        if key not in accepted and layer.config.get(key) not in (None, default):
            return None
    hands_on = layer.config.get("return_sequences", True) and writer.passes_masks_over_steps
    if has_masks and hands_on and name in HANDING_ON_MASKS:
        return HANDING_ON_MASKS[name]
    return _INFERRING_BY_DEFAULT.get(name, kind) if writer.generation < 3 else kind


def _has_changed(layer: Layer, has_masks: bool) -> bool:
    writer, config = layer.writer, layer.config
    if is_on_text(layer) or layer.class_name == "Lambda":
        return True
    if layer.quantization and writer.release < (3, 16):
        return True
    if writer.is_theano and config.get("padding") == "same":
        return True
    if writer.is_standalone and config.get("interpolation", "nearest") != "nearest":
        return True
    if layer.class_name == "BatchNormalization" and len(keras.tree.flatten(config.get("axis"))) > 1:
        return True
    changes = [*_DIFFERS_BEFORE.items(), *(_DIFFERS_WITH_MASKS_BEFORE.items() if has_masks else ())]
    return any(writer.release < since and re.fullmatch(x, layer.class_name) for x, since in changes)


def is_on_text(layer: Layer) -> bool:
    """Keras runs these within a model only on TensorFlow."""
    return layer.class_name in _ON_TEXT


def has_old_activation(layer: Layer) -> bool:
    names = (layer.config.get(key) for key in ("activation", "recurrent_activation"))
    return any(upgrade.modern_activation(str(x), layer.writer) in _OLD_ACTIVATIONS for x in names)


def _parameters(kind: Any) -> set[str]:
    """With those of its bases, where it passes on keywords that it does not know."""
    names: set[str] = set()
    for base in kind.__mro__:
        if "__init__" in vars(base) and base.__module__.startswith("keras."):
            names |= inspect.signature(base.__init__).parameters.keys()
            if not issubclass(base, keras.layers.RNN) or base is keras.layers.RNN:
                break
    is_built_in_rnn = issubclass(kind, keras.layers.RNN) and "cell" in names and "units" in names
    return (names - {"cell"} if is_built_in_rnn else names) | _GENERAL_KEYS


def arguments_of(layer: Layer, kind: type, custom_objects: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `kind`, but for the layers within it. The translation has vetted the other keys."""
    accepted = _parameters(kind) - _IMPLIED_KEYS
    config = {key: item for key, item in layer.config.items() if key in accepted}
    if layer.writer.generation == 1:
        config = {key: item for key, item in config.items() if not _HELPERS.fullmatch(key)}
    config = modern_helpers(config, is_lenient=True)
    for key in {"activation", "recurrent_activation"} & config.keys():
        config[key] = _activation(config[key], layer, custom_objects)
    if layer.class_name == "BatchNormalization":
        config["axis"] = keras.tree.flatten(config.get("axis", -1))[0]
    if str(config.get("dtype")).startswith("int"):  # It was the dtype of the model's input.
        del config["dtype"]
    if isinstance(policy := config.get("dtype"), dict):
        config["dtype"] = policy["config"].get("name")
    for key in {"noise_shape", "target_shape", "dims"} & config.keys():
        config[key] = config[key] and tuple(config[key])
    return config


def _activation(given: Any, layer: Layer, custom_objects: Mapping[str, Any]) -> Any:
    name = given["config"] if isinstance(given, dict) else given
    if not isinstance(name, str):
        return given
    if function := custom_objects.get(name) or custom_objects.get(name.rpartition(">")[2]):
        return function() if isinstance(function, type) else function
    if isinstance(given, dict) and (given.get("module") or "").startswith("keras"):
        return given
    name = upgrade.modern_activation(name, layer.writer)
    return _OLD_ACTIVATIONS.get(name, name)


def modern_helpers(config: Mapping[str, Any], *, is_lenient: bool = False) -> dict[str, Any]:
    """The config with its initialisers, regularisers and constraints as Keras 3 takes them.

    They have no part in inference, so one that cannot be made is left out with a warning.
    """
    modern = dict(config)
    for key, given in config.items():
        found = _HELPERS.fullmatch(key)
        if not (found and isinstance(given, dict) and isinstance(given.get("config"), dict)):
            continue
        settings = {name: item for name, item in given["config"].items() if name != "dtype"}
        modern[key] = {"class_name": given["class_name"], "config": settings}
        if is_lenient:
            try:
                modern[key] = getattr(keras, f"{found[1]}s").get(modern[key])
            except (TypeError, ValueError):
                del modern[key]
                if found[1] != "initializer":
                    message = (
                        f"{given['class_name']} is unknown, so {config['name']!r} has no {key}"
                    )
                    warnings.warn(f"{message}; pass it in custom_objects to train", stacklevel=2)
    return modern
