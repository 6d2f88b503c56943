"""TensorFlow's functions on the symbolic tensors of a Keras model, as Keras 2 allowed them."""

import importlib
from collections.abc import Callable
from typing import Any

import keras
from keras.src.saving import serialization_lib

from tensorlet.core import dtypes, nest
from tensorlet.core.errors import InvalidValueError
from tensorlet.core.spec import Spec
from tensorlet.graph.tracing import BodyGraph

_INPUT = "keras_input"


class InferringLayer(keras.Layer):
    """Passes on what is known of an integer's value, so a reshape by `tf.shape` has a shape."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.supports_masking = True

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        return None

    def compute_output_spec(self, inputs: Any, **options: Any) -> Any:
        graph = BodyGraph()

        def placeholder(x: Any) -> Any:
            plain = Spec(dtypes.as_dtype(x.dtype), x.shape)
            return graph.add_argument(getattr(x, "_known", plain))

        def symbol(y: Any) -> Any:
            spec = graph.convert(y).spec
            if spec.shape is None:
                raise InvalidValueError(f"the rank of the result of {self.name!r} is not known")
            result = keras.KerasTensor(spec.shape, spec.dtype.name)
            if spec.dtype.is_integer and len(spec.shape) < 2:
                result._known = spec
            return result

        with graph.recording():
            results = self.call(keras.tree.map_structure(placeholder, inputs), **options)
            return keras.tree.map_structure(symbol, results)


@keras.saving.register_keras_serializable("tensorlet")
class TFOpLambda(InferringLayer):
    """One call of a function. In `arguments`, a dict with one key stands for each input."""

    def __init__(self, function: Callable[..., Any], arguments: Any, **kwargs: Any) -> None:
        kwargs.setdefault("name", keras.src.utils.naming.auto_name(f"tf_{function.__name__}"))
        super().__init__(**kwargs)
        self.function = function
        self._arguments = lambda: arguments  # Keras would put its own classes in place of lists.
        self.read_weights = [x for x in nest.flatten(arguments) if isinstance(x, keras.Variable)]

    def call(self, inputs: Any) -> Any:
        tensors = keras.tree.flatten(inputs)

        def filled(item: Any) -> Any:
            if isinstance(item, dict):
                return (
                    tensors[item[_INPUT]] if _INPUT in item else {k: filled(item[k]) for k in item}
                )
            return type(item)(map(filled, item)) if type(item) in (list, tuple) else item

        args, kwargs = filled(self._arguments())
        return self.function(*args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "function": [self.function.__module__, self.function.__name__],
            "arguments": self._arguments(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "TFOpLambda":
        from tensorlet.models.keras.operations.of_tensorflow import SEARCHED_MODULES

        module, name = config["function"]
        is_harmless = module in SEARCHED_MODULES and not name.startswith("_")
        if not is_harmless and serialization_lib.in_safe_mode() is not False:
            raise InvalidValueError(
                f"the model calls {module}.{name}; pass safe_mode=False if you trust the file"
            )
        function = getattr(importlib.import_module(module), name)
        arguments = serialization_lib.deserialize_keras_object(config["arguments"])
        return cls(function, arguments, name=config["name"])


def apply_as_layer(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    tensors: list[Any] = []

    def marked(leaf: Any) -> Any:
        if not isinstance(leaf, keras.KerasTensor):
            return leaf
        tensors.append(leaf)
        return {_INPUT: len(tensors) - 1}

    layer = TFOpLambda(function, nest.map_leaves(marked, [args, kwargs]))
    return layer(tensors if len(tensors) > 1 else tensors[0])
