"""What turns one of our op functions into TensorFlow's."""

import enum
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tensorlet.autodiff import tape
from tensorlet.compat import _default_graph
from tensorlet.compat._unavailable import Union
from tensorlet.core import dispatch
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.eager import tensor
from tensorlet.graph.operation import Output
from tensorlet.models.objects.composites import RaggedTensor, SparseTensor
from tensorlet.models.objects.tensors import (
    CONVERSIONS,
    as_operand,
    as_tensorflow,
    returning_tensorflow,
)
from tensorlet.models.objects.tensors import EagerTensor as EagerTensor

newaxis = None

_MOST_SEARCHED = 16
"""A long list of numbers should not be walked in each call."""
_OLD_KEYWORDS = {
    "box_ind": "box_indices",
    "dim": "axis",
    "dimension": "axis",
    "filter": "filters",
    "keep_dims": "keepdims",
    "reduction_indices": "axis",
    "squeeze_dims": "axis",
    "value": "input",
}
"""TensorFlow 1's names for arguments, and today's."""
_HINTS = {"name", "parallel_iterations", "swap_memory", "validate_indices"}
"""Keywords that change no result, so a function that has no use for one need not take it."""


def op_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, taking the old keywords, heeding graph mode, and giving TensorFlow's tensors."""
    parameters = inspect.signature(function).parameters
    renamed: dict[str, str | None] = {
        old: new
        for old, new in _OLD_KEYWORDS.items()
        if new in parameters and old not in parameters
    }
    if not any(item.kind is item.VAR_KEYWORD for item in parameters.values()):
        renamed |= dict.fromkeys(_HINTS - parameters.keys())
    takes_composites = function.__module__.startswith("tensorlet.compat.")

    def call(*args: Any, **kwargs: Any) -> Any:
        for value in _leading_values(args, kwargs):
            if isinstance(value, RaggedTensor | SparseTensor) and not takes_composites:
                from tensorlet.compat._api import composite_forms

                return composite_forms.call(function, args, kwargs)
        return function(*map(as_operand, args), **{k: as_operand(x) for k, x in kwargs.items()})

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not renamed.keys().isdisjoint(kwargs):
            kwargs = _with_new_keywords(kwargs, renamed)
        if _holds_keras_tensor(args, kwargs):
            from tensorlet.compat._keras.op_layers import apply_as_layer

            return apply_as_layer(wrapper, args, kwargs)
        if _default_graph.mode.is_eager or dispatch.state.graphs:
            return as_tensorflow(call(*args, **kwargs))
        with _default_graph.get_default_graph().as_default():
            return as_tensorflow(call(*args, **kwargs))

    return wrapper


def _with_new_keywords(given: dict[str, Any], renamed: dict[str, str | None]) -> dict[str, Any]:
    """As in TensorFlow 1, an argument may come under both names if one of them is None."""
    kept = {key: value for key, value in given.items() if key not in renamed}
    for old, value in given.items():
        if (new := renamed.get(old)) and value is not None:
            if kept.get(new) is not None:
                raise InvalidValueError(f"{old!r} and {new!r} are one argument; give only one")
            kept[new] = value
    return kept


def _leading_values(args: Any, kwargs: Any) -> Iterator[Any]:
    for value in (*args, *kwargs.values()):
        yield from value[:_MOST_SEARCHED] if type(value) in (list, tuple) else (value,)


def _holds_keras_tensor(args: Any, kwargs: Any) -> bool:
    """Whether the call is part of building a functional model of Keras."""
    kind = getattr(sys.modules.get("keras"), "KerasTensor", None)
    return kind is not None and any(isinstance(x, kind) for x in _leading_values(args, kwargs))


class Tensor(metaclass=Union):
    """An eager tensor, or one of a graph."""

    members = (tensor.Tensor, Output)


def is_tensor(x: Any) -> bool:
    return isinstance(x, dispatch.Symbol | SparseTensor | RaggedTensor)


def register_tensor_conversion_function(
    base_type: Any, conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    CONVERSIONS[base_type] = conversion_func


class UnconnectedGradients(enum.StrEnum):
    NONE = "none"
    ZERO = "zero"


class GradientTape(tape.GradientTape):
    gradient = returning_tensorflow(tape.GradientTape.gradient)
    jacobian = returning_tensorflow(tape.GradientTape.jacobian)

    def batch_jacobian(self, target: Any, source: Any) -> Any:
        """For each example, the derivative of its result by its own part of `source`."""
        with self._recording():
            total = raw.Sum(target, 0)
        rank, jacobian = total.rank, self.jacobian(total, source)
        order = [rank, *range(rank), *range(rank + 1, jacobian.rank)]
        return as_tensorflow(raw.Transpose(jacobian, order))

    def _recording(self) -> AbstractContextManager[Any]:
        return nullcontext() if self in dispatch.state.recorders else self
