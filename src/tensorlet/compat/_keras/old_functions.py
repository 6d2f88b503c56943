"""Functions of Keras 2 that today's Keras can express, but does not have."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

import tensorlet.compat
from tensorlet.compat._unavailable import ignored as ignored
from tensorlet.compat._unavailable import refuse
from tensorlet.compat._unavailable import unchanged as unchanged

tf = tensorlet.compat

_ORDERINGS = {"tf": "channels_last", "th": "channels_first"}


def backend() -> str:
    """Packages ask this before they use `tensorflow`, so it follows what that name imports."""
    return "tensorflow" if sys.modules.get("tensorflow") is tf else keras.config.backend()


def get_session() -> Any:
    return tf.get_default_session() or tf.Session()


def image_dim_ordering() -> str:
    return next(old for old, new in _ORDERINGS.items() if new == keras.config.image_data_format())


def set_image_dim_ordering(dim_ordering: str) -> None:
    keras.config.set_image_data_format(_ORDERINGS.get(dim_ordering, dim_ordering))


def learning_phase() -> int:
    return 0


def set_learning_phase(value: Any) -> None:
    if value:
        refuse("a global learning phase", "Call the model with training=True.")


def in_train_phase(x: Any, alt: Any, training: Any = None) -> Any:
    if training is None:
        context = keras.src.backend.common.global_state.get_global_attribute("current_call_ctx")
        training = context and context.get_value("training")
    chosen = x if training else alt
    return chosen() if callable(chosen) else chosen


def in_test_phase(x: Any, alt: Any, training: Any = None) -> Any:
    return in_train_phase(alt, x, training)


def placeholder(
    shape: Any = None,
    ndim: int | None = None,
    dtype: Any = None,
    sparse: bool = False,
    name: str | None = None,
) -> Any:
    shape = (None,) * (ndim or 0) if shape is None else shape
    return keras.Input(batch_shape=shape, dtype=dtype, sparse=sparse, name=name)


def function(inputs: Any, outputs: Any, name: str | None = None) -> Callable[[Any], Any]:
    """The part of a model between these tensors, on arrays. An input may be `learning_phase()`."""
    places = keras.tree.flatten(inputs)
    is_tensor = [isinstance(place, keras.KerasTensor) for place in places]
    tensors = [place for place, keep in zip(places, is_tensor) if keep]
    part = keras.Model(tensors, keras.tree.flatten(outputs), name=name)

    def run(values: Any) -> Any:
        is_one = not isinstance(values, list | tuple | dict) or not keras.tree.is_nested(inputs)
        if is_one and not (isinstance(values, list) and np.ndim(values[0]) == places[0].ndim):
            values = [values]
        given = keras.tree.flatten(values) if isinstance(values, dict) else values
        pairs = list(zip(given, is_tensor, strict=True))
        training = any(value for value, keep in pairs if not keep)
        results = part([np.asarray(value) for value, keep in pairs if keep], training=training)
        arrays = map(keras.ops.convert_to_numpy, keras.tree.flatten(results))
        return keras.tree.pack_sequence_as(outputs, list(arrays))

    return run


def conv_output_length(
    input_length: int | None, filter_size: int, padding: str, stride: int, dilation: int = 1
) -> int | None:
    if input_length is None:
        return None
    reach = (filter_size - 1) * dilation
    gain = {"same": 0, "causal": 0, "valid": -reach, "full": reach}[padding]
    return -(-(input_length + gain) // stride)


def has_arg(fn: Callable[..., Any], name: str, accept_all: bool = False) -> bool:
    found = inspect.getfullargspec(fn)
    return name in (*found.args, *found.kwonlyargs) or (accept_all and found.varkw is not None)
