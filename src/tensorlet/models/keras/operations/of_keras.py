"""The calls of `keras.ops` within a model of Keras 3. A config holds a call's fixed arguments."""

from collections.abc import Callable
from typing import Any

from tensorlet.models.keras.building import KERAS_OPERATION, snake_case
from tensorlet.models.keras.layer import UnsupportedLayerError, layer
from tensorlet.models.keras.operations import arithmetic, arrays, neural
from tensorlet.models.keras.operations.of_tensorflow import Operation
from tensorlet.models.keras.upgrade import modern_activation

FUNCTIONS: dict[str, Callable[..., Any]] = {
    name.replace("_", ""): function
    for module in (arithmetic, arrays, neural)
    for name, function in module.FUNCTIONS.items()
}
"""By the class's name in lower case."""


@layer(KERAS_OPERATION)
class KerasOperation(Operation):
    def prepare(self) -> None:
        if self.class_name.lower() not in FUNCTIONS:
            raise UnsupportedLayerError(f"keras.ops.{snake_case(self.class_name)} is not supported")

    def call(self, *arguments: Any, keywords: dict[str, Any]) -> Any:
        settings = {**self.config, **keywords}
        given = {
            key: value
            for key, value in settings.items()
            if key not in ("name", "sparse", "ragged") and not isinstance(value, dict)
        }
        name = modern_activation(self.class_name.lower(), self.writer).replace("_", "")
        return FUNCTIONS[name](*arguments, **given)
