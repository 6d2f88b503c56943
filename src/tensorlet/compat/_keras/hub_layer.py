"""`tensorflow_hub.KerasLayer`."""

import os
from collections.abc import Mapping
from typing import Any

import keras
from keras.src.saving import serialization_lib

from tensorlet.compat import _hub
from tensorlet.compat._keras.op_layers import InferringLayer
from tensorlet.compat._keras.saved_models import as_weight
from tensorlet.core import nest
from tensorlet.core.errors import InvalidValueError, listing


@keras.saving.register_keras_serializable("tensorlet")
class KerasLayer(InferringLayer):
    """A callable SavedModel, or one of a model's signatures, whose variables are the weights."""

    def __init__(
        self,
        handle: Any,
        trainable: bool = False,
        arguments: Mapping[str, Any] | None = None,
        tags: Any = None,
        signature: str | None = None,
        signature_outputs_as_dict: bool | None = None,
        output_key: str | None = None,
        output_shape: Any = None,
        load_options: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._convert_input_args = False
        is_path = isinstance(handle, str | os.PathLike)
        root = _hub.load(handle, tags) if is_path else handle
        if signature is None and not callable(root):
            signature = "default"
        if signature is not None and signature not in getattr(root, "signatures", ()):
            found = listing(getattr(root, "signatures", ()))
            raise InvalidValueError(f"{handle} has no signature {signature!r}; it has {found}")
        if signature == "default" and not signature_outputs_as_dict:
            output_key = output_key or "default"
        settings = {
            "handle": os.fspath(handle) if is_path else None,
            "arguments": dict(arguments or {}),
            "tags": None if tags is None else list(tags),
            "signature": signature,
            "signature_outputs_as_dict": signature_outputs_as_dict,
            "output_key": output_key,
            "output_shape": output_shape,
        }
        function = root.signatures[signature] if signature else root
        # Keras would walk and save the members of plain attributes.
        self._parts = lambda: (root, function, settings)
        trained = set(map(id, getattr(root, "trainable_variables", ())))
        variables = getattr(root, "variables", ())
        self.own_weights = [as_weight(x, trainable and id(x) in trained) for x in variables]
        self._trainable, self.built = trainable, True

    @property
    def resolved_object(self) -> Any:
        return self._parts()[0]

    def call(self, inputs: Any, training: Any = None) -> Any:
        root, function, settings = self._parts()
        arguments = dict(settings["arguments"])
        if _takes_training(function):
            arguments["training"] = bool(self.trainable and training)
        inputs = nest.map_leaves(keras.ops.convert_to_tensor, inputs)
        is_keyed = settings["signature"] and isinstance(inputs, dict)
        result = function(**inputs, **arguments) if is_keyed else function(inputs, **arguments)
        if (key := settings["output_key"]) is not None:
            if not isinstance(result, dict) or key not in result:
                raise InvalidValueError(f"the result of {self.name!r} has no {key!r}")
            result = result[key]
        if settings["output_shape"] is not None:
            result.set_shape([None, *settings["output_shape"]])
        for loss in getattr(root, "regularization_losses", ()) if self.trainable else ():
            self.add_loss(loss())
        return result

    def get_config(self) -> dict[str, Any]:
        settings = self._parts()[2]
        if settings["handle"] is None:
            raise InvalidValueError(f"{self.name!r} can be saved only if its handle is a path")
        return {"name": self.name, "trainable": self.trainable, **settings}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "KerasLayer":
        # Naming the class in `custom_objects` is how Keras 2's programs said that they trust it.
        is_named = _is_in_scope(cls)
        if serialization_lib.in_safe_mode() is not False and not is_named:
            raise InvalidValueError(
                f"the model loads {config.get('handle')}. If you trust both, pass safe_mode=False"
                " or name KerasLayer in custom_objects."
            )
        return cls(**config)


def _is_in_scope(kind: type) -> bool:
    state = keras.src.backend.common.global_state
    return (state.get_global_attribute("custom_objects_scope_dict") or {}).get(
        kind.__name__
    ) is kind


def _takes_training(function: Any) -> bool:
    function = (
        vars(function).get("__call__", function) if hasattr(function, "__dict__") else function
    )
    if (parameters := getattr(function, "parameters", None)) is None:
        return keras.utils.has_arg(function, "training")
    return "training" in (*parameters.positional, *parameters.keyword_only)
