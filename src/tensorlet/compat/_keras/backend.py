"""Keras's settings, and its registry of custom objects."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tensorlet.compat._unavailable import unchanged

register_keras_serializable = unchanged

_custom_objects: dict[str, Any] = {}


def get_custom_objects() -> dict[str, Any]:
    """Programs add their losses and metrics here. Loading a model needs neither."""
    return _custom_objects


def custom_object_scope(*custom_objects: Any) -> AbstractContextManager[None]:
    return nullcontext()


def backend() -> str:
    return "tensorflow"


def epsilon() -> float:
    return 1e-7


def floatx() -> str:
    return "float32"


def image_data_format() -> str:
    return "channels_last"


def function(inputs: Any, outputs: Any) -> Callable[[Any], Any]:
    """The part of a loaded model between these tensors, as a function on arrays."""
    from tensorlet.compat._keras.models import Model
    from tensorlet.core import nest

    part = Model(inputs, outputs)
    return lambda values: nest.pack_as(outputs, nest.flatten(part.predict_on_batch(values)))
