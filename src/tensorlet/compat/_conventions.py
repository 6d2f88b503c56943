"""What turns one of our op functions into TensorFlow's."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from tensorlet.autodiff import tape
from tensorlet.compat import _default_graph
from tensorlet.core import dispatch
from tensorlet.eager import tensor
from tensorlet.graph.operation import Output
from tensorlet.models.objects.composites import RaggedTensor, SparseTensor
from tensorlet.models.objects.tensors import EagerTensor as EagerTensor
from tensorlet.models.objects.tensors import as_tensorflow, returning_tensorflow

newaxis = None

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


def op_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, taking the old keywords, heeding graph mode, and giving TensorFlow's tensors."""
    parameters = inspect.signature(function).parameters
    renamed = {
        old: new
        for old, new in _OLD_KEYWORDS.items()
        if new in parameters and old not in parameters
    }

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if renamed and kwargs:
            kwargs = {renamed.get(key, key): value for key, value in kwargs.items()}
        if _default_graph.mode.is_eager or dispatch.state.graphs:
            return as_tensorflow(function(*args, **kwargs))
        with _default_graph.get_default_graph().as_default():
            return as_tensorflow(function(*args, **kwargs))

    return wrapper


class Union(type):
    """The type of a class that stands for several of ours in `isinstance`."""

    members: tuple[type, ...]

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls.members)


class Tensor(metaclass=Union):
    """An eager tensor, or one of a graph."""

    members = (tensor.Tensor, Output)


def is_tensor(x: Any) -> bool:
    return isinstance(x, dispatch.Symbol | SparseTensor | RaggedTensor)


class GradientTape(tape.GradientTape):
    gradient = returning_tensorflow(tape.GradientTape.gradient)
    jacobian = returning_tensorflow(tape.GradientTape.jacobian)
