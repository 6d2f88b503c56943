"""Derivatives of Python functions: `grad`, `value_and_grad` and `value_with_pullback`."""

import functools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.autodiff.cotangents import carries_gradient
from tensorlet.autodiff.tape import GradientTape
from tensorlet.core import dispatch, nest
from tensorlet.core.dispatch import Symbol, raw
from tensorlet.core.errors import InvalidTypeError
from tensorlet.eager.variable import Variable


def value_with_pullback(f: Callable[..., Any], *args: Any) -> tuple[Any, Callable[[Any], Any]]:
    """`f(*args)`, and a function from its cotangent to a tuple with each argument's.

    The pullback can be called many times. It gives zeros for an argument that the value does not
    depend on, and None for one that has no derivative, such as an integer.
    """
    arguments = tuple(map(_with_tensors, args))
    return _record(f, arguments)


def value_and_grad(f: Callable[..., Any]) -> Callable[..., tuple[Any, Any]]:
    """A function that gives the value of `f`, and the gradient of its sum by the first argument."""

    @functools.wraps(f, updated=())
    def value_and_gradient(first: Any, /, *rest: Any, **keywords: Any) -> tuple[Any, Any]:
        others = [_with_tensors(argument) for argument in rest]
        value, pullback = _record(lambda x: f(x, *others, **keywords), (_with_tensors(first),))
        return value, pullback(None)[0]

    return value_and_gradient


def grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function that gives the gradient of the sum of `f` by its first argument."""
    both = value_and_grad(f)

    @functools.wraps(f, updated=())
    def gradient(*args: Any, **keywords: Any) -> Any:
        return both(*args, **keywords)[1]

    return gradient


def _record(f: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, Callable[[Any], Any]]:
    arguments = nest.map_leaves(_distinct, arguments)
    leaves = nest.flatten(arguments)
    sources = [leaf for leaf in leaves if _is_differentiable(leaf)]
    if not sources:
        found = ", ".join(str(getattr(leaf, "spec", type(leaf).__name__)) for leaf in leaves)
        raise InvalidTypeError(
            f"a derivative needs a floating-point argument, but got {found or 'none'}; "
            "write 3.0 for 3, or use tl.cast"
        )
    with GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch(sources)
        value = nest.map_leaves(_as_result, f(*arguments))
    if not any(map(carries_gradient, nest.flatten(value))):
        found = ", ".join(str(result.spec) for result in nest.flatten(value))
        raise InvalidTypeError(
            f"a derivative needs a floating-point result, but got {found or 'none'}"
        )

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        found = iter(tape.gradient(value, sources, cotangent, unconnected_gradients="zero"))
        return nest.map_leaves(lambda x: next(found) if _is_differentiable(x) else None, arguments)

    return value, pullback


def _is_differentiable(leaf: Any) -> bool:
    return isinstance(leaf, Symbol) and carries_gradient(leaf)


def _distinct(leaf: Any) -> Any:
    """A tensor of its own, so that other uses of the same one count as constants."""
    is_tensor = _is_differentiable(leaf) and not isinstance(leaf, Variable)
    return raw.Identity(leaf) if is_tensor else leaf


def _as_result(leaf: Any) -> Any:
    if leaf is None:
        raise InvalidTypeError("the function returned None, which has no derivative")
    return dispatch.convert(leaf)


def _with_tensors(argument: Any) -> Any:
    """`argument`, with a tensor for each number, list of numbers and array in it."""

    def convert(item: Any) -> Any:
        is_plain = _is_numeric(item) or isinstance(item, np.ndarray)
        return dispatch.convert(item) if is_plain else item

    return nest.map_leaves(convert, argument, is_leaf=_is_numeric)


def _is_numeric(value: Any) -> bool:
    if type(value) in (list, tuple):
        return bool(value) and all(map(_is_numeric, value))
    return isinstance(value, numbers.Number) and not isinstance(value, bool)
