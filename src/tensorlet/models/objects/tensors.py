"""Tensors and variables that behave as TensorFlow's do where ours differ.

There, `numpy()` of a scalar gives a NumPy scalar or `bytes`, not an array of rank 0.
"""

import functools
from collections.abc import Callable
from typing import Any

from tensorlet.core.conversion import castable
from tensorlet.core.operand import Operand
from tensorlet.core.shapes import TensorShape
from tensorlet.eager.tensor import Tensor
from tensorlet.eager.variable import Variable
from tensorlet.models.objects.composites import RaggedTensor, SparseTensor

_ARITHMETIC = (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "and",
    "or",
    "xor",
)
_OPERATORS = (
    *_ARITHMETIC,
    *(f"r{name}" for name in _ARITHMETIC),
    *("invert", "neg", "abs", "lt", "le", "gt", "ge", "eq", "ne", "getitem"),
)


def unwrapped(array: Any) -> Any:
    return array if array.ndim else array[()]


class TensorFlowManners:
    __slots__ = ()

    def numpy(self: Any) -> Any:
        """A copy of the value: an array, or for a scalar a NumPy scalar or bytes."""
        return unwrapped(self.array.copy())

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return self.numpy()

    def get_shape(self: Any) -> TensorShape:
        return self.shape

    def set_shape(self: Any, shape: Any) -> None:
        self.spec.with_shape(TensorShape(shape).dims)


class EagerTensor(TensorFlowManners, Tensor):
    __slots__ = ()


class EagerVariable(TensorFlowManners, Variable):
    __slots__ = ()


COUNTERPARTS: dict[type, type] = {Tensor: EagerTensor, Variable: EagerVariable}


def as_tensorflow(value: Any) -> Any:
    """`value`, with each tensor in it given TensorFlow's behaviour.

    This changes their class in place, since gradient tapes know a tensor by its identity.
    """
    if counterpart := COUNTERPARTS.get(type(value)):
        value.__class__ = counterpart
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            as_tensorflow(item)
    elif isinstance(value, SparseTensor | RaggedTensor):
        as_tensorflow(value.components)
    return value


def returning_tensorflow(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return as_tensorflow(function(*map(castable, args), **kwargs))

    return wrapper


def wrap_methods(cls: type[Operand], *others: str) -> None:
    """Makes the operators of a class, and these other methods, return TensorFlow's tensors."""
    for name in (*(f"__{name}__" for name in _OPERATORS), *others):
        setattr(cls, name, returning_tensorflow(getattr(cls, name)))


wrap_methods(EagerTensor)
wrap_methods(EagerVariable, "assign", "assign_add", "assign_sub", "read_value", "value")
