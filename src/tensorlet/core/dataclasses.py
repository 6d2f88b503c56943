"""`dataclass` for the modules that every process imports before its first result.

The standard one compiles up to six methods as it defines a class, which adds up to a fifth of a
small model's start. This one compiles only `__init__`, and only once the class is used.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, FrozenInstanceError, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

_Class = TypeVar("_Class", bound=type)

_FROM_FACTORY = object()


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
    if slots:
        return dataclasses.dataclass(cls, frozen=frozen, eq=eq, slots=True)

    def decorate(cls: Any) -> Any:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Or a signature is worked out for it.
        dataclasses.dataclass(cls, init=False, repr=False, eq=False)
        methods: dict[str, Any] = {"__init__": _LateInit(cls, frozen), "__repr__": _repr}
        if frozen:
            methods |= {"__setattr__": _refuse_change, "__delattr__": _refuse_change}
        if eq:
            methods |= _comparisons([f.name for f in fields(cls) if f.compare], frozen)
        for name, method in methods.items():
            if vars(cls).get(name) is None:
                setattr(cls, name, method)
        return cls

    return decorate if cls is None else decorate(cls)


class _LateInit:
    """Replaces itself by the real `__init__` when that is first looked up."""

    def __init__(self, cls: Any, is_frozen: bool) -> None:
        self._cls = cls
        self._is_frozen = is_frozen

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        init = self._cls.__init__ = _compile_init(self._cls, self._is_frozen)
        return init.__get__(instance, owner)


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


def _refuse_change(self: Any, name: str, value: Any = None) -> None:
    raise FrozenInstanceError(f"cannot change field {name!r}")
