"""Makes a real Keras model of the layers that tensorlet has read from a file."""

import inspect
import io
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

import h5py
import keras
import numpy as np
from keras.src.saving import saving_lib, serialization_lib
from keras.src.utils import python_utils

import tensorlet.compat
from tensorlet.compat._keras import own_layers
from tensorlet.compat._keras.translated import INPUT, Translated, as_json
from tensorlet.core import nest
from tensorlet.core.errors import InvalidValueError
from tensorlet.lite.errors import also
from tensorlet.models.keras import loader
from tensorlet.models.keras.building import Foreign
from tensorlet.models.keras.layer import Layer
from tensorlet.models.keras.layers.recurrent import RNN, Bidirectional
from tensorlet.models.keras.networks import Functional, InputLayer, Network
from tensorlet.models.keras.operations.of_tensorflow import Operation, find_function
from tensorlet.models.keras.topology import Call, Reference, references, substitute

_ARGUMENTS_BY_CHILD = {"forward_layer": "layer"}


class NeedsWeightsError(Exception):
    """A layer has to be translated, and only its weights tell their own shapes."""


def bare(items: Any) -> Any:
    """Keras gives one item as it is, and only several as a list."""
    return items[0] if isinstance(items, list | tuple) and len(items) == 1 else items


def has_masks(model: Network, custom_objects: Mapping[str, Any]) -> bool:
    def makes_mask(layer: Layer) -> bool:
        kind = custom_objects.get(layer.class_name)
        if isinstance(kind, type) and issubclass(kind, keras.Layer):
            return inspect.getattr_static(kind, "compute_mask") is not keras.Layer.compute_mask
        if isinstance(layer, Functional):
            calls = (call for calls in layer.topology.calls.values() for call in calls)
            return any(
                references(x.options[key]) for x in calls for key in x.options if "mask" in key
            )
        return layer.class_name == "Masking" or bool(layer.config.get("mask_zero"))

    return any(map(makes_mask, model.family()))


def means_the_same_today(model: Network, custom_objects: Mapping[str, Any]) -> bool:
    """Whether Keras's own loader does justice to a file of Keras 3."""
    is_masked = has_masks(model, custom_objects)
    for layer in model.family():
        if isinstance(layer, Foreign | Network | Operation) or not layer.entry:
            continue
        kind = own_layers.own_class(layer, is_masked)
        is_plain = kind is not None and kind.__module__.startswith("keras.")
        is_older = layer.writer.release < (3, 16) and hasattr(keras.layers, layer.class_name)
        if is_older and not isinstance(layer, InputLayer) and not is_plain:
            return False
        if layer.class_name == "Lambda":  # Its bytecode is another Python's.
            return False
        if own_layers.has_old_activation(layer) or own_layers.is_on_text(layer):
            return False
    return True


class Rebuilder:
    """
    Args:
        revive: Gives a layer for one that is custom and not in `custom_objects`.
        has_weights: Whether the layers have been given theirs.
    """

    def __init__(
        self,
        model: Network,
        custom_objects: Mapping[str, Any],
        revive: Callable[[Layer], Any] | None = None,
        *,
        has_weights: bool = True,
    ) -> None:
        self._model, self._custom_objects, self._revive = model, custom_objects, revive
        self._has_weights = has_weights
        self._has_masks = has_masks(model, custom_objects)
        self._made: dict[int, tuple[Layer, Any]] = {}
        self._translates_all = False

    def rebuild(self) -> Any:
        if isinstance(self._model, Functional) or loader.stored_input_shape(self._model):
            return self._attempt(loader.stored_input_shape(self._model))
        if not self._has_weights:
            return self._attempt(None)
        # Keras's layers cannot be built for lengths that the file does not store; ours can.
        self._translates_all = True
        failures = []
        for rank in loader.LIKELY_RANKS:
            try:
                return self._attempt([None] * rank)
            except (ValueError, tensorlet.errors.InvalidArgumentError) as error:
                failures.append(error)
        raise failures[0]

    def _attempt(self, shape: Any) -> Any:
        self._made.clear()
        model = self._network(self._model, shape)
        for layer, made in self._made.values() if self._has_weights else ():
            _assign(layer, made)
        return model

    def _network(self, model: Network, shape: Any = None) -> Any:
        if isinstance(model, Functional):
            made = self._functional(model)
        else:
            first, *_ = members = [self._layer(member) for member in model.members]
            if shape is not None and not isinstance(first, keras.layers.InputLayer):
                dtype = keras.backend.standardize_dtype(loader.input_dtype(model))
                start = keras.Input(batch_shape=shape, dtype=dtype, name=f"{first.name}_input")
                members.insert(0, start)
            if model.class_name == "Pipeline":
                return keras.layers.Pipeline(members, name=model.name)
            made = keras.Sequential(members, name=model.name)
        if not model.is_trainable:
            made.trainable = False
        return made

    def _functional(self, model: Functional) -> Any:
        topology = model.topology
        results = {(x.name, 0): [self._layer(x).output] for x in model.input_layers}

        def look_up(found: Reference) -> Any:
            key = (found.layer, 0) if not topology.calls[found.layer] else topology.key(found)
            return results[key][found.index]

        for name, number in model.order:
            member, call = model.by_name[name], topology.calls[name][number]
            made = self._layer(member, self._needs_translation(member, topology.calls[name]))
            results[name, number] = nest.flatten(self._call(member, made, call, look_up))
        inputs, outputs = (
            bare(substitute(x, look_up)) for x in (topology.inputs, topology.outputs)
        )
        return keras.Model(inputs, outputs, name=model.name)

    def _needs_translation(self, layer: Layer, calls: list[Call]) -> bool:
        """Keras 3 would lose the mask beside an initial state, and spread `training` onwards."""
        if layer.writer.generation >= 3 or any(isinstance(x, Foreign) for x in layer.family()):
            return False
        has_state = isinstance(layer, RNN | Bidirectional) and any(
            len(references([call.arguments, call.options.get("initial_state")])) > 1
            for call in calls
        )
        is_fixed = any(call.options.get("training") is True for call in calls)
        return is_fixed or (has_state and self._has_masks)

    def _call(self, layer: Layer, made: Any, call: Call, look_up: Any) -> Any:
        options = {
            key: item
            for key, item in call.options.items()
            if any(x is not None for x in nest.flatten(item)) or isinstance(layer, Operation)
        }
        is_default = not options.get("training") or layer.trains_by_default
        if layer.writer.stores_default_arguments and is_default:
            options.pop("training", None)
        if isinstance(made, Translated):
            return _call_translated(layer, made, call.arguments, options, look_up)
        arguments, options = substitute([call.arguments, options], look_up)
        if isinstance(made, keras.layers.RNN | keras.layers.Bidirectional):
            # Keras 2 stores the initial states among the inputs.
            x, *states = nest.flatten(arguments)
            arguments, options = [x], options | ({"initial_state": states} if states else {})
        return made(*arguments, **options)

    def _layer(self, layer: Layer, needs_translation: bool = False) -> Any:
        """Layers that share their weights are one layer."""
        if id(layer.values) not in self._made:
            self._made[id(layer.values)] = layer, self._new_layer(layer, needs_translation)
        return self._made[id(layer.values)][1]

    def _new_layer(self, layer: Layer, needs_translation: bool) -> Any:
        if isinstance(layer, InputLayer):
            shape = (None,) if layer.batch_shape is None else layer.batch_shape
            return keras.layers.InputLayer(
                batch_shape=shape, dtype=layer.dtype.name, name=layer.name
            )
        if self._revive and self._is_unknown(layer) and (revived := self._revive(layer)):
            return revived
        if isinstance(layer, Foreign) and layer.function is None:
            return self._custom(layer)
        if unknown := self._unknown_activations(layer):
            raise _missing(unknown[0])
        if isinstance(layer, Network) and not needs_translation:
            return self._network(layer)
        has_custom = any(isinstance(x, Foreign) and not x.function for x in layer.family())
        is_own = has_custom or not (needs_translation or self._translates_all)
        if is_own and self._is_expressible(layer, self._has_masks and not has_custom):
            return self._own(layer)
        if not self._has_weights and any(
            x.has_tables or x.trainable_weights() or x.fixed_weights() for x in layer.family()
        ):
            raise NeedsWeightsError
        return Translated.of(layer)

    def _is_expressible(self, layer: Layer, has_masks: bool) -> bool:
        if isinstance(layer, Foreign | Network):
            return getattr(layer, "function", None) is None
        functions = layer.translation.custom_layers
        if any(
            str(layer.config.get(x)) in functions for x in ("activation", "recurrent_activation")
        ):
            return False
        # A part without an entry, such as an LSTM's cell, has its settings in the whole's config.
        parts = (x for x in layer.children.values() if x.entry)
        is_known = own_layers.own_class(layer, has_masks) is not None
        return is_known and all(self._is_expressible(x, has_masks) for x in parts)

    def _own(self, layer: Layer) -> Any:
        kind = own_layers.own_class(layer, self._has_masks) or own_layers.own_class(layer, False)
        assert kind is not None
        arguments = own_layers.arguments_of(layer, kind, self._custom_objects)
        for key, child in layer.children.items():
            if child.entry and key.startswith("cells/"):
                arguments.setdefault("cells", []).append(self._new_layer(child, False))
            elif child.entry:
                arguments[_ARGUMENTS_BY_CHILD.get(key, key)] = self._new_layer(child, False)
        if isinstance(layer, Bidirectional) and layer.backward_layer is None:
            del arguments["backward_layer"]
        arguments.pop("trainable", None)  # Some constructors lack it.
        made = kind(**arguments)
        if not layer.is_trainable:
            made.trainable = False
        return made

    def _unknown_activations(self, layer: Layer) -> list[str]:
        parts = [layer, *(x for x in layer.children.values() if not x.entry)]
        reasons = (reason for x in parts if not isinstance(x, Foreign) for reason in x.unsupported)
        names = (reason.partition(": ")[0].strip("'") for reason in reasons)
        return [name for name in names if self._find(name) is None]

    def _is_unknown(self, layer: Layer) -> bool:
        return any(
            x.has_tables
            or self._unknown_activations(x)
            or (isinstance(x, Foreign) and not x.function and self._find(x.class_name) is None)
            for x in layer.family()
        )

    def _find(self, name: str) -> Any:
        objects = self._custom_objects
        return objects.get(name) or objects.get(name.rpartition(">")[2])

    def _custom(self, layer: Foreign) -> Any:
        entry = {key: item for key, item in layer.entry.items() if key != "inbound_nodes"}
        kind = self._find(entry.get("registered_name") or "") or self._find(layer.class_name)
        config = entry["config"]
        if layer.writer.generation < 3:
            config = own_layers.modern_helpers(config)
            if layer.class_name == "Lambda" and kind is None:
                return self._old_lambda(config)
        if kind is None and layer.writer.generation >= 3:
            kind = _of_keras(layer.class_name, entry.get("module"))
        if kind is None:
            raise _missing(f"{layer.unsupported[0]}; {layer.class_name}")
        config = {key: x.tolist() if isinstance(x, np.ndarray) else x for key, x in config.items()}
        return kind.from_config(config) if hasattr(kind, "from_config") else kind(**config)

    def _old_lambda(self, config: Mapping[str, Any]) -> Any:
        def function(key: str) -> Any:
            stored: Any = config.get(key)
            kind = config.get(f"{key}_type")
            if kind == "function":
                if (found := self._find(stored) or _of_tensorflow(stored, config)) is None:
                    raise _missing(stored)
                return found
            if kind != "lambda":
                return tuple(stored) if isinstance(stored, list) else stored
            keras.layers.Lambda._raise_for_lambda_deserialization(
                serialization_lib.in_safe_mode() is not False
            )
            home = sys.modules.get(config.get("module") or "")
            names = {"tf": tensorlet.compat, "K": keras.backend, "keras": keras, "np": np}
            names |= {"backend": keras.backend, **(vars(home) if home else {})}
            return python_utils.func_load(stored, globs=names | dict(self._custom_objects))

        settings = {key: function(key) for key in ("function", "output_shape", "mask")}
        return keras.layers.Lambda(
            **settings, arguments=config.get("arguments"), name=config["name"]
        )


def _missing(what: str) -> Exception:
    return also(
        ValueError, loader.CustomLayersError(f"{what} is not known. Pass it in custom_objects.")
    )


def _of_keras(class_name: str, module: str | None) -> Any:
    """A class of Keras 3 that tensorlet does not translate, such as one of an application."""
    if module is None:
        homes = (x for name, x in sys.modules.items() if name.startswith("keras.src.ops."))
        found = (getattr(home, class_name, None) for home in (keras.layers, *homes))
        return next((kind for kind in found if isinstance(kind, type)), None)
    return (
        getattr(sys.modules.get(module), class_name, None) if module.startswith("keras.") else None
    )


def _of_tensorflow(name: str, config: Mapping[str, Any]) -> Any:
    """A function that Keras 2 stored by name, if it is one that a file may safely call."""
    module = config.get("module") or ""
    if re.fullmatch(r"(.*\.)?(tf_)?keras\.(src\.)?backend.*", module) and name[0] != "_":
        return getattr(keras.src.legacy.backend, name, None)
    if module.startswith("tensorflow."):
        return find_function(name.removesuffix("_v2")) or find_function(f"nn.{name}")
    return None


def _call_translated(layer: Layer, made: Any, arguments: Any, options: Any, look_up: Any) -> Any:
    if len(arguments) == 1 and not options and not isinstance(layer, Operation):
        return made(substitute(arguments[0], look_up))
    tensors: list[Any] = []

    def marked(found: Reference) -> list[Any]:
        tensors.append(look_up(found))
        return [INPUT, 0, len(tensors) - 1]

    text = as_json(substitute({"args": arguments, "kwargs": options}, marked))
    return made(bare(tensors), arguments=text)


def _assign(layer: Layer, made: Any) -> None:
    has_them = isinstance(made, Translated) or getattr(made, "is_revived", False)
    if has_them or isinstance(layer, Network) or not (layer.values or layer.children):
        return
    try:
        if isinstance(layer, Foreign):
            _assign_custom(layer, made)
        elif layer.values:
            values = list(layer.values.values())
            if layer.class_name == "SpectralNormalization":
                values.insert(0, made.kernel.numpy())
            made.load_own_variables({str(index): x for index, x in enumerate(values)})
    except ValueError as error:
        raise InvalidValueError(f"the weights of {layer.path!r} do not fit it: {error}") from None
    for key, child in layer.children.items():
        if key.startswith("cells/"):
            _assign(child, made.cells[list(layer.children).index(key)])
        elif not isinstance(child, Network):
            _assign(child, getattr(made, key, None) or getattr(made, f"_{key}"))


def _assign_custom(layer: Foreign, made: Any) -> None:
    """An archive numbers the weights under the attributes that lead to them; `.h5` lists them."""
    if all(name.rpartition("/")[2].isdigit() for name, _ in layer.stored):
        with h5py.File(buffer := io.BytesIO(), "w") as file:
            for name, value in layer.stored:
                path, _, number = name.rpartition("/")
                file[f"{path}/vars/{number}"] = value
        store = saving_lib.H5IOStore(buffer)
        saving_lib._load_state(made, store, None, "", visited_saveables=set())
        return
    weights = made.trainable_weights + made.non_trainable_weights
    wanted, found = [tuple(x.shape) for x in weights], [x.value.shape for x in layer.stored]
    if wanted != found:
        raise ValueError(f"it has the shapes {wanted}, and the file {found}")
    for weight, (_, value) in zip(weights, layer.stored):
        weight.assign(value)
