"""Matches the arguments of a call with those that a saved function was traced for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from tensorlet.core import dispatch, dtypes, nest
from tensorlet.core.dispatch import Symbol
from tensorlet.core.errors import InvalidArgumentError, InvalidTypeError, listing, suggest
from tensorlet.core.spec import Spec
from tensorlet.eager.variable import Variable
from tensorlet.models.objects import structures
from tensorlet.models.objects.composites import CompositeSpec, RaggedTensor, SparseTensor
from tensorlet.models.objects.structures import ForeignSpec, TensorSpec, VariableSpec

_SPECS = (TensorSpec, CompositeSpec, ForeignSpec)


@dataclass(frozen=True)
class Parameters:
    """Those of the Python function. Unlike `inspect`, this takes names such as `input-1`."""

    positional: Sequence[str] = ()
    keyword_only: Sequence[str] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    takes_more_args: bool = True
    takes_more_kwargs: bool = True

    @classmethod
    def of(cls, function_spec: Any) -> Self:
        """From a FunctionSpec. Without one, arguments go as they were given in the trace."""
        saved = structures.decode(function_spec.fullargspec)
        if not isinstance(saved, tuple) or len(saved) < 6:
            return cls()
        names, varargs, varkw, defaults, keyword_only, keyword_defaults = saved[:6]
        positional = list(names or ())[function_spec.is_method :]
        defaults = dict(zip(reversed(positional), reversed(defaults or ())))
        defaults |= keyword_defaults or {}
        return cls(positional, keyword_only or (), defaults, bool(varargs), bool(varkw))

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str | int, Any]:
        """The arguments by name; those of `*args` by their position."""
        count = len(self.positional)
        if len(args) > count and not self.takes_more_args:
            raise InvalidTypeError(f"it takes {count} arguments by position, not {len(args)}")
        bound: dict[str | int, Any] = dict(zip(self.positional, args))
        bound.update(enumerate(args[count:], count))
        names = [*self.positional, *self.keyword_only]
        for name, value in kwargs.items():
            if name in bound:
                raise InvalidTypeError(f"the argument {name!r} is given twice")
            if name not in names and not self.takes_more_kwargs:
                hint = suggest(name, names) or f" It has {listing(names)}."
                raise InvalidTypeError(f"it has no argument {name!r}.{hint}")
            bound[name] = value
        return bound


class MismatchError(Exception):
    """The arguments are not those of this trace."""


@dataclass(frozen=True)
class _Slot:
    """A leaf of a trace's arguments, and its place among them all."""

    place: int
    declared: Any


class Pattern:
    """The arguments of one trace: specs where it takes tensors, and the values of the rest."""

    def __init__(self, parameters: Parameters, signature: tuple[Any, Any]) -> None:
        slots = (_Slot(*item) for item in enumerate(nest.flatten(signature)))
        self._defaults: dict[Any, Any] = {**parameters.defaults}
        self._slots = self._defaults | parameters.bind(*nest.pack_as(signature, slots))

    def match(self, bound: Mapping[Any, Any], *, converts: bool, is_chosen: bool) -> list[Any]:
        """The tensors to pass. With `converts`, plain values and arrays take the wanted dtype.

        Once the user has chosen this trace, arguments that are not tensors may be left out.
        """
        found: dict[int, list[Any]] = {}
        _require(bound.keys() <= self._slots.keys())
        for name, slots in self._slots.items():
            if name in bound:
                _match(slots, bound[name], converts, found)
            elif not is_chosen or any(map(_is_spec, nest.flatten(slots))):
                _require(name in self._defaults)
                _match(slots, self._defaults[name], converts, found)
        return [tensor for place in sorted(found) for tensor in found[place]]


def _declared(leaf: Any) -> Any:
    return leaf.declared if isinstance(leaf, _Slot) else leaf


def _is_spec(leaf: Any) -> bool:
    return isinstance(_declared(leaf), _SPECS)


def _match(slots: Any, value: Any, converts: bool, found: dict[int, list[Any]]) -> None:
    if isinstance(slots, Mapping):
        _require(isinstance(value, Mapping) and value.keys() == slots.keys())
        for key in slots:
            _match(slots[key], value[key], converts, found)
    elif isinstance(slots, list | tuple):
        _require(isinstance(value, list | tuple) and len(value) == len(slots))
        for slot, item in zip(slots, value):
            _match(slot, item, converts, found)
    elif _is_spec(slots):
        found[slots.place] = _tensors(slots.declared, value, converts)
    elif isinstance(declared := _declared(slots), Symbol | np.ndarray):
        _require(np.array_equal(np.asarray(declared), value))
    else:
        _require(not isinstance(value, Symbol | np.ndarray) and bool(value == declared))


def _tensors(spec: Any, value: Any, converts: bool) -> list[Any]:
    if isinstance(spec, CompositeSpec):
        _require(spec.is_compatible_with(value))
        return value.components
    if isinstance(spec, VariableSpec):
        _require(isinstance(value, Variable) and spec.is_compatible_with(value))
        return [value.access()]
    _require(isinstance(spec, TensorSpec))
    if not isinstance(value, TensorSpec):
        is_tensor = isinstance(value, Symbol | np.ndarray | np.generic)
        _require(converts or is_tensor)
        try:
            is_handle = spec.dtype is dtypes.resource
            value = dispatch.convert(value, spec.dtype if converts or is_handle else None)
        except InvalidArgumentError:
            raise MismatchError from None
    _require(spec.is_compatible_with(value))
    return [value]


def _require(condition: bool) -> None:
    if not condition:
        raise MismatchError


def describe(args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """Arguments as they stand in a call, with the dtype and shape in place of each tensor."""
    items = [_describe(item) for item in args]
    items += [f"{name}={_describe(item)}" for name, item in kwargs.items()]
    return f"({', '.join(items)})"


def _describe(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_describe(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe, value[:8]))}{', ...' * (len(value) > 8)}]"
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, Symbol | TensorSpec | SparseTensor | RaggedTensor):
        spec = Spec(value.dtype, value.shape.dims)  # type: ignore[union-attr]
        is_composite = isinstance(value, SparseTensor | RaggedTensor)
        return f"{type(value).__name__}({spec})" if is_composite else str(spec)
    return repr(value)[:80]
