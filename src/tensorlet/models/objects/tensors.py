"""Tensors and variables that behave as TensorFlow's do where ours differ.

There, `numpy()` of a scalar gives a NumPy scalar or `bytes`, not an array of rank 0.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

from tensorlet.core.conversion import castable
from tensorlet.core.dispatch import raw
from tensorlet.core.operand import Operand
from tensorlet.core.resources import Cell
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


class Reference:
    """Stands for a tensor or a variable as a key."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def deref(self) -> Any:
        return self._target

    def __hash__(self) -> int:
        return id(self._target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and other._target is self._target


class Referable:
    __slots__ = ()

    def ref(self) -> Reference:
        return Reference(self)

    experimental_ref = ref


class TensorFlowManners(Referable):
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


CONSTRAINTS: "weakref.WeakKeyDictionary[Cell, Any]" = weakref.WeakKeyDictionary()
"""What an optimiser applies to a variable after each step."""


class EagerVariable(TensorFlowManners, Variable):
    __slots__ = ()

    initializer = None

    @property
    def constraint(self) -> Any:
        return CONSTRAINTS.get(self.cell)

    def sparse_read(self, indices: Any, name: str | None = None) -> Any:
        return as_tensorflow(raw.ResourceGather(self.access(), indices, dtype=self.dtype))


def _update(method: Callable[..., Any]) -> Callable[..., Any]:
    def update(
        self: Variable,
        value: Any,
        use_locking: Any = None,
        name: Any = None,
        read_value: bool = True,
    ) -> Any:
        method(self, as_operand(value))
        return self if read_value else None

    return update


def _scatter_nd(op_type: str) -> Callable[..., Any]:
    def scatter(self: Variable, indices: Any, updates: Any, name: str | None = None) -> Any:
        getattr(raw, op_type)(self.handle, indices, self._operand(as_operand(updates)))
        return self

    return scatter


for _name in "assign", "assign_add", "assign_sub":
    setattr(EagerVariable, _name, _update(getattr(Variable, _name)))
for _name in "add", "max", "min", "sub", "update":
    setattr(EagerVariable, f"scatter_nd_{_name}", _scatter_nd(f"ResourceScatterNd{_name.title()}"))

CONVERSIONS: dict[Any, Callable[..., Any]] = {}
"""By a program's own class, the function that makes a tensor of an instance."""


def as_operand(value: Any) -> Any:
    """An argument, in a form that our ops take as TensorFlow's take the original."""
    for kind, conversion in CONVERSIONS.items():
        if isinstance(value, kind):
            return conversion(value, dtype=None, name=None, as_ref=False)
    return castable(value)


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
        return as_tensorflow(function(*map(as_operand, args), **kwargs))

    return wrapper


def wrap_methods(cls: type[Operand], *others: str) -> None:
    """Makes the operators of a class, and these other methods, return TensorFlow's tensors."""
    for name in (*(f"__{name}__" for name in _OPERATORS), *others):
        setattr(cls, name, returning_tensorflow(getattr(cls, name)))


wrap_methods(EagerTensor)
wrap_methods(EagerVariable, "read_value", "value")
