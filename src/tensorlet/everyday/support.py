"""What the everyday functions have in common."""

import operator
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import convert, first_symbol, leading_symbol, raw
from tensorlet.core.errors import InvalidValueError, listing
from tensorlet.ops.gradient_support import dim_of


class Unary(Protocol):
    def __call__(self, x: Any, name: str | None = None) -> Any: ...


class Binary(Protocol):
    def __call__(self, x: Any, y: Any, name: str | None = None) -> Any: ...


def unary(op_type: str, doc: str) -> Unary:
    def function(x: Any, name: str | None = None) -> Any:
        return getattr(raw, op_type)(x, name=name)

    return described(function, doc)


def binary(op_type: str, doc: str) -> Binary:
    def function(x: Any, y: Any, name: str | None = None) -> Any:
        return getattr(raw, op_type)(x, y, name=name)

    return described(function, doc)


def described(function: Any, doc: str) -> Any:
    function.__doc__ = doc
    return function


def name_functions(namespace: dict[str, Any]) -> None:
    """Gives the functions that factories made for a module their names, for help and pickle."""
    for name, value in namespace.items():
        if "<locals>" in getattr(value, "__qualname__", ""):
            value.__name__ = value.__qualname__ = name
            value.__module__ = namespace["__name__"]


def named(result: Any, name: str | None) -> Any:
    """The result of several ops, under the name that the caller asked for."""
    return result if name is None or result.graph is None else raw.Identity(result, name=name)


def operands(*values: Any) -> list[Any]:
    """The values as tensors; plain ones take on the dtype of those that are tensors already."""
    symbol = leading_symbol(values)
    dtype = convert(values[0]).dtype if symbol is None else symbol.dtype
    return [convert(value, dtype, beside=values) for value in values]


def known_rank(x: Any, purpose: str) -> int:
    if x.rank is None:
        raise InvalidValueError(f"{purpose} needs a tensor of known rank")
    return x.rank


def lengths(x: Any, purpose: str) -> list[Any]:
    """Each length of `x`: a Python int where it is known, else a tensor."""
    return [dim_of(x, axis) for axis in range(known_rank(x, purpose))]


def product(factors: Sequence[Any]) -> Any:
    result: Any = 1
    for factor in factors:
        result = factor * result
    return result


def as_vector(value: Any) -> Any:
    """A shape or list of axes, which may also be a TensorShape or a single number."""
    if first_symbol(value) is not None:
        is_scalar = getattr(value, "rank", None) == 0
        return raw.Reshape(value, [1]) if is_scalar else value
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "fiu":
        return value
    is_scalar = not hasattr(value, "__len__") or getattr(value, "shape", None) == ()
    items = [value] if is_scalar else list(value)
    if any(item is None for item in items):
        raise InvalidValueError(f"{items} has an unknown length; tl.shape gives all of a tensor's")
    return items or np.zeros(0, np.int32)


def per_axis(value: Any, count: int, what: str) -> list[int]:
    """One integer for each of `count` axes, given one for all or each."""
    items = list(value) if isinstance(value, Sequence) else [value]
    if len(items) not in (1, count):
        raise InvalidValueError(f"{what} needs 1 or {count} numbers, but has {len(items)}")
    return [operator.index(item) for item in items] * (count // len(items))


def require_choice(what: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise InvalidValueError(f"{what} must be one of {listing(choices)}, not {value!r}")


def reduced_axes(x: Any, axis: Any) -> Any:
    """`axis` as a reduction takes it; None stands for all axes of `x`."""
    if axis is not None:
        return axis
    return raw.Range(0, raw.Rank(x), 1) if x.rank is None else list(range(x.rank))


def swapping_with_last(x: Any, axis: int) -> list[int]:
    """The order of axes that brings `axis` of `x` to the end, and back again."""
    order = list(range(known_rank(x, f"axis {axis}")))
    axis = shapes.checked_axis(axis, len(order))
    order[axis], order[-1] = order[-1], order[axis]
    return order
