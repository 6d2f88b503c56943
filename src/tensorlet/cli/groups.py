"""Lets a command take a dataclass of options as one parameter, which typer cannot."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin


class Without:
    """In a parameter's annotation: the options of its group that this command does not offer."""

    def __init__(self, *names: str) -> None:
        self.names = names


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with the fields of each group in the group's place."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, tuple[Any, list[str]]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        hint = parameter.annotation
        kind, *marks = get_args(hint) if get_origin(hint) is Annotated else [hint]
        if not dataclasses.is_dataclass(kind):
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
            continue
        left_out = {option for mark in marks for option in mark.names}
        fields = [field for field in dataclasses.fields(kind) if field.name not in left_out]
        groups[name] = kind, [field.name for field in fields]
        parameters += [
            inspect.Parameter(x.name, parameter.KEYWORD_ONLY, default=x.default, annotation=x.type)
            for x in fields
        ]

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def expanded(**given: Any) -> None:
        for name, (kind, options) in groups.items():
            given[name] = kind(**{option: given.pop(option) for option in options})
        command(**given)

    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded
