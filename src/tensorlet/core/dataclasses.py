"""`dataclass` for the modules that every process imports before its first result.

The standard one compiles up to six methods as it defines a class, which adds up to a fifth of a
small model's start. This one compiles only `__init__`, and only for a class that is used often.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, FrozenInstanceError, field, fields
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

_Class = TypeVar("_Class", bound=type)

_FROM_FACTORY = object()
_INSTANCES_BEFORE_COMPILING = 30


@overload
def dataclass(cls: _Class, /) -> _Class: ...
@overload
def dataclass(
    *, frozen: bool = False, eq: bool = True, slots: bool = False
) -> Callable[[_Class], _Class]: ...
@dataclass_transform(field_specifiers=(field,))
def dataclass(
    cls: Any = None, /, *, frozen: bool = False, eq: bool = True, slots: bool = False
) -> Any:
    """Like the standard one, without `InitVar`. `fields` and `replace` work on the result."""

    def decorate(cls: Any) -> Any:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Or a signature is worked out for it.
        cls = dataclasses.dataclass(cls, init=False, repr=False, eq=False, slots=slots)
        methods: dict[str, Any] = {"__init__": _LateInit(cls, frozen), "__repr__": _repr}
        if frozen:
            methods |= {"__setattr__": _refuse_change, "__delattr__": _refuse_change}
        if frozen and slots:
            methods |= {"__getstate__": _values, "__setstate__": _set_values}
        if eq:
            methods |= _comparisons([f.name for f in fields(cls) if f.compare], frozen)
        for name, method in methods.items():
            if vars(cls).get(name) is None:
                setattr(cls, name, method)
        return cls

    return decorate if cls is None else decorate(cls)


class _LateInit:
    """Fills in the first few instances itself, then gives way to a compiled `__init__`."""

    def __init__(self, cls: Any, is_frozen: bool) -> None:
        self._cls = cls
        self._is_frozen = is_frozen
        self._instances = 0

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        self._instances += 1
        if instance is None or self._instances > _INSTANCES_BEFORE_COMPILING:
            return self._compiled().__get__(instance, owner)
        return partial(self._fill, instance)

    def _compiled(self) -> Any:
        init = self._cls.__init__ = _compile_init(self._cls, self._is_frozen)
        return init

    def _fill(self, instance: Any, /, *positional: Any, **named: Any) -> None:
        values = _bound(fields(self._cls), positional, named)
        if values is None:
            self._compiled()(instance, *positional, **named)
            return
        for name, value in values.items():
            object.__setattr__(instance, name, value)
        if hasattr(self._cls, "__post_init__"):
            instance.__post_init__()


def _bound(
    items: Sequence[Field[Any]], positional: Sequence[Any], named: dict[str, Any]
) -> dict[str, Any] | None:
    """The value of each field; None if the arguments are wrong, or a field is unusual."""
    values = {item.name: value for item, value in zip(items, positional)}
    taken = len(values)
    for item in items[taken:]:
        if item.name in named:
            values[item.name] = named[item.name]
            taken += 1
        elif item.default is not MISSING:
            values[item.name] = item.default
        elif item.default_factory is not MISSING:
            values[item.name] = item.default_factory()
    is_whole = taken == len(positional) + len(named) and len(values) == len(items)
    return values if is_whole and all(x.init and not x.kw_only for x in items) else None


def _compile_init(cls: Any, is_frozen: bool) -> Any:
    scope: dict[str, Any] = {"__set": object.__setattr__, "__from_factory": _FROM_FACTORY}
    positional, named, lines = ["self"], ["*"], []
    for item in fields(cls):
        parameter, value = _parameter_and_value(item, scope)
        if item.init:
            (named if item.kw_only else positional).append(parameter)
        if value is not None and is_frozen:
            lines.append(f"__set(self, {item.name!r}, {value})")
        elif value is not None:
            lines.append(f"self.{item.name} = {value}")
    if hasattr(cls, "__post_init__"):
        lines.append("self.__post_init__()")
    parameters = positional + named if len(named) > 1 else positional
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(lines) or 'pass'}", scope)
    init = scope["__init__"]
    init.__qualname__ = f"{cls.__qualname__}.__init__"
    init.__annotations__ = {f.name: f.type for f in fields(cls) if f.init} | {"return": None}
    return init


def _parameter_and_value(item: Field[Any], scope: dict[str, Any]) -> tuple[str, str | None]:
    """The source text of a field's parameter, and of what `__init__` gives the field."""
    name, default = item.name, f"__default_{item.name}"
    if item.default_factory is not MISSING:
        scope[default] = item.default_factory
        if not item.init:
            return "", f"{default}()"
        return f"{name}=__from_factory", f"{default}() if {name} is __from_factory else {name}"
    scope[default] = item.default
    return (name if item.default is MISSING else f"{name}={default}"), name if item.init else None


def _comparisons(names: Sequence[str], is_frozen: bool) -> dict[str, Any]:
    # With the class in it, this is a tuple even for one field.
    values = attrgetter("__class__", *names)

    def equals(self: Any, other: Any) -> Any:
        return values(self) == values(other) if type(other) is type(self) else NotImplemented

    def hashed(self: Any) -> int:
        return hash(values(self))

    return {"__eq__": equals, "__hash__": hashed if is_frozen else None}


def _repr(self: Any) -> str:
    shown = [f"{f.name}={getattr(self, f.name)!r}" for f in fields(self) if f.repr]
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _values(self: Any) -> list[Any]:
    return [getattr(self, item.name) for item in fields(self)]


def _set_values(self: Any, values: Sequence[Any]) -> None:
    for item, value in zip(fields(self), values):
        object.__setattr__(self, item.name, value)


def _refuse_change(self: Any, name: str, value: Any = None) -> None:
    raise FrozenInstanceError(f"cannot change field {name!r}")
