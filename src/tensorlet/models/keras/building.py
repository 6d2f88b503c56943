"""Makes the Layer that an entry of a config describes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from tensorlet.core import nest
from tensorlet.core.errors import Error, InvalidArgumentError
from tensorlet.formats.keras.weights import Weight, numbered
from tensorlet.models.keras import upgrade
from tensorlet.models.keras.activations import ACTIVATIONS
from tensorlet.models.keras.layer import LAYERS, Layer, UnsupportedLayerError
from tensorlet.models.keras.translation import Translation, reporting, tensors_in

KERAS_OPERATION = "keras.ops"
"""The key in LAYERS of the one class for all operations of Keras 3."""
_OWN_MODULES = re.compile(r"(keras|tf_keras|keras_core|tensorflow(_model_optimization)?)(\.|$)")
_BOTH_LAYER_AND_OPERATION = (
    *("Add", "Average", "Concatenate", "Dot", "Maximum", "Minimum", "Multiply", "ReLU"),
    *("Reshape", "Softmax", "Subtract"),
)
_PYTHON_NAMES = {"GroupQueryAttention": "GroupedQueryAttention"}
"""Where a config has the public name of a class, and the weights have its own."""
_ACTIVATION_LAYERS = ("ReLU", "LeakyReLU", "ELU", "Softmax", "ThresholdedReLU", "PReLU")


class Foreign(Layer):
    """A layer that is not Keras's own, or for which the user has given a function.

    It takes all the weights that the file holds under its name.
    """

    ignored = None

    def __init__(self, *arguments: Any, function: Callable[..., Any] | None = None) -> None:
        super().__init__(*arguments)
        self.function = function
        self.stored: Sequence[Weight] = ()
        """Its weights under the file's own names."""
        self.keeps_mask = getattr(function, "supports_masking", False)  # type: ignore[misc]

    def call(self, *inputs: Any, **options: Any) -> Any:
        assert self.function is not None
        others = tensors_in([inputs[1:], list(options.values())])
        given = [*nest.flatten(inputs[:1]), *others] if others else inputs[0]
        weights = [
            self.weight(name) if value.dtype.is_floating and self.dtype.is_floating else value
            for name, value in self.variables.items()
        ]
        return call_custom(self.translation, self.function, given, self.entry["config"], weights)


def call_custom(translation: Translation, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        result = function(*arguments)
    except Error:
        raise
    except Exception as error:
        message = f"its function in custom_layers raised {type(error).__name__}: {error}"
        raise InvalidArgumentError(message) from error
    if result is None:
        raise InvalidArgumentError("its function in custom_layers returned None")
    return nest.map_leaves(translation.graph.convert, result)


def build(translation: Translation, entry: Any, parent: str = "", name: str | None = None) -> Layer:
    """`name` is for a layer that is part of another, such as a cell; it replaces its own."""
    match entry:
        case {"class_name": str(class_name), "config": dict() | list() as stored}:
            pass
        case _:
            raise InvalidArgumentError(f"{str(entry)[:80]} does not describe a layer")
    with reporting(class_name):
        class_name, config = upgrade.upgraded_model(class_name, stored)
        own_name = str(entry.get("name") or config.get("name") or snake_case(class_name))
    path = "/".join(filter(None, [parent, own_name if name is None else name]))
    with reporting(f"layer {own_name!r} ({class_name})"):
        made = _built(translation, entry, class_name, {**config, "name": own_name}, path)
    made.entry = entry
    return made


def _built(
    translation: Translation, entry: Any, class_name: str, config: dict[str, Any], path: str
) -> Layer:
    short_name = class_name.rpartition(">")[2]
    keys = (path, config["name"], class_name, short_name, entry.get("registered_name"))
    functions = translation.custom_layers
    plain = {key: config[key] for key in ("name", "trainable", "dtype") if key in config}
    for key in keys:
        if path and key in functions:
            return Foreign(translation, class_name, plain, path, function=functions[key])
    try:
        kind, modern_name, config = _resolve(translation, entry, class_name, config)
        return kind(translation, modern_name, config, path)
    except UnsupportedLayerError as reason:
        made = Foreign(translation, class_name, {"name": config["name"]}, path)
        made.unsupported.append(f"{path or made.name!r} ({class_name}): {reason}")
        return made


def _resolve(
    translation: Translation, entry: Any, class_name: str, config: dict[str, Any]
) -> tuple[type[Layer], str, dict[str, Any]]:
    module = entry.get("module")
    if {"layers", "input_layers", "output_layers"} <= config.keys():
        return LAYERS["Functional"], "Functional", config
    if class_name in translation.custom_classes and not module:
        raise UnsupportedLayerError("it is a custom layer")
    is_own = _OWN_MODULES.match(module) if module else not entry.get("registered_name")
    if is_own and _is_operation(translation, module, class_name, config):
        return LAYERS[KERAS_OPERATION], class_name, config
    class_name, config = upgrade.upgraded(class_name, config, translation.writer)
    kind = None if class_name == "Functional" else LAYERS.get(class_name)
    if not is_own or kind is None or kind.home not in (module or ""):
        raise UnsupportedLayerError("it is a custom layer")
    if not module and _is_namesake(translation, kind, class_name, config):
        raise UnsupportedLayerError("it is a custom layer with the name of one of Keras's")
    return kind, class_name, config


def _is_namesake(
    translation: Translation, kind: type[Layer], class_name: str, config: Mapping[str, Any]
) -> bool:
    """An `.h5` file names no modules, but its version and a config's keys can tell."""
    if upgrade.is_later_than(class_name, translation.writer):
        return True
    # A config written by hand may leave out defaults. One with these keys is from `get_config`.
    is_complete = translation.writer.generation > 1 and {"trainable", "dtype"} <= config.keys()
    return is_complete and bool(kind.always_stored) and config.keys().isdisjoint(kind.always_stored)


def _is_operation(
    translation: Translation, module: str | None, class_name: str, config: Mapping[str, Any]
) -> bool:
    if module:
        return re.match(r"\w+(\.src)?\.(ops|activations)\b", module) is not None
    # An .h5 file has no modules. There, only layers say whether they are trainable.
    if translation.writer.generation < 3 or "trainable" in config:
        return False
    return class_name in _BOTH_LAYER_AND_OPERATION or class_name not in LAYERS


def add_child(parent: Layer, key: str, entry: Any) -> Any:
    child = parent.children[key] = build(parent.translation, entry, parent.path, key)
    return child


def add_children(parent: Layer, container: str, entries: Iterable[Any]) -> list[Layer]:
    """In a `.keras` file the members of a list go by their classes, numbered in order."""
    counts: Counter[str] = Counter()
    members = []
    for entry in entries:
        member = build(parent.translation, entry, parent.path)
        is_layer = not isinstance(member, LAYERS[KERAS_OPERATION])
        name = entry["class_name"].rpartition(">")[2]
        stem = snake_case(_PYTHON_NAMES.get(name, name)) if is_layer else "(operation)"
        parent.children[f"{container}/{numbered(stem, counts[stem])}"] = member
        counts[stem] += 1
        members.append(member)
    return members


def add_activation(parent: Layer, key: str) -> Callable[..., Any]:
    """The function that a setting names. It may also be a whole layer."""
    translation, given = parent.translation, getattr(parent, key)
    if given in _ACTIVATION_LAYERS:
        given = {"class_name": given, "config": {}}
    if isinstance(given, dict) and given.get("class_name") not in ("function", "__lambda__"):
        return add_child(parent, key, given)
    module, stored = None, given
    if isinstance(given, dict):
        module = given.get("module") or "__main__"
        given = given["config"] if given["class_name"] == "function" else "<lambda>"
    name = "linear" if given is None else str(given)
    function = translation.custom_layers.get(name) or translation.custom_layers.get(
        name.rpartition(">")[2]
    )
    if function is not None:
        return lambda x: call_custom(translation, function, x, {}, [])
    if name == "<lambda>":
        from tensorlet.models.keras.lambdas.stored import stored_function

        with suppress(UnsupportedLayerError):
            return stored_function(translation, {key: stored}, key)
    modern = upgrade.modern_activation(name, translation.writer)
    # Releases before 3.16 write "builtins" for any function but their own, TensorFlow's too.
    is_own = module in (None, "builtins") or _OWN_MODULES.match(str(module))
    if not is_own or modern not in ACTIVATIONS or upgrade.is_later_than(name, translation.writer):
        parent.unsupported.append(f"{name!r}: it is a custom activation")
    if name == "gelu" and re.match(r"keras(\.src)?\.ops", module or ""):
        return partial(ACTIVATIONS[name], approximate=True)
    return ACTIVATIONS.get(modern, ACTIVATIONS["linear"])


def snake_case(class_name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", class_name).lower()
