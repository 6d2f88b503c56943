"""Makes a click command of a function, whose parameters may be dataclasses of shared options."""

import dataclasses
import enum
import inspect
from collections.abc import Callable
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, get_args, get_origin

import click


class Option:
    """In an annotation, beside the type. Without a name it is a positional argument."""

    def __init__(
        self,
        *names: str,
        help: str,
        metavar: str | None = None,
        min: float | None = None,
        max: float | None = None,
        parser: Callable[[str], Any] | None = None,
    ) -> None:
        self._names, self._parser = names, parser
        self._bounds: tuple[Any, Any] = min, max
        self._texts = {"help": help, "metavar": metavar}

    def parameter(self, name: str, hint: Any, default: Any) -> click.Parameter:
        kind = get_args(hint)[0] if isinstance(hint, UnionType) else hint
        is_list = get_origin(kind) is list
        settings: dict[str, Any] = {"type": self._type(str if is_list else kind), **self._texts}
        if default is not inspect.Parameter.empty:
            settings["default"] = default.value if isinstance(default, enum.Enum) else default
        if not self._names:
            return click.Argument([name], **settings)
        if is_list:
            settings |= {"multiple": True, "callback": lambda _, __, items: list(items) or None}
        elif kind is bool:
            settings["is_flag"] = True
        return click.Option([name, *self._names], show_default=True, **settings)

    def _type(self, kind: type) -> Any:
        if issubclass(kind, enum.Enum):
            return click.Choice(kind, case_sensitive=False)
        if self._bounds != (None, None):
            return (click.IntRange if kind is int else click.FloatRange)(*self._bounds)
        return self._parser or (
            click.Path(path_type=Path, readable=False) if kind is Path else kind
        )


class Without:
    """In a parameter's annotation: the options of its group that this command does not offer."""

    def __init__(self, *names: str) -> None:
        self.names = names


def command(
    name: str, function: Callable[..., None], kind: type[click.Command] = click.Command
) -> click.Command:
    declared: list[tuple[str, Any, Any]] = []
    groups: dict[str, tuple[Any, list[str]]] = {}
    for key, parameter in inspect.signature(function).parameters.items():
        hint = parameter.annotation
        group, *marks = get_args(hint) if get_origin(hint) is Annotated else [hint]
        if not dataclasses.is_dataclass(group):
            declared.append((key, hint, parameter.default))
            continue
        left_out = {option for mark in marks for option in mark.names}
        fields = [field for field in dataclasses.fields(group) if field.name not in left_out]
        groups[key] = group, [field.name for field in fields]
        declared += [(field.name, field.type, field.default) for field in fields]

    def call(**given: Any) -> None:
        for key, (group, options) in groups.items():
            given[key] = group(**{option: given.pop(option) for option in options})
        function(**given)

    parameters = []
    for key, annotation, default in declared:
        hint, option = get_args(annotation)
        parameters.append(option.parameter(key, hint, default))
    return kind(name, callback=call, params=parameters, help=function.__doc__)
