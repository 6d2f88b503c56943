"""What names the real TensorFlow has, from a table that a script wrote by asking it."""

import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from tensorlet.core import dispatch, registry

VERSION = "2.22.0"
"""The release of TensorFlow whose names and behaviour this follows."""
NAMES_FILE = Path(__file__).with_name("tensorflow_names.tsv")
PRIVATE_NAMES_FILE = Path(__file__).with_name("tensorflow_private_names.tsv")


@cache
def _rows(file: Path) -> dict[str, str]:
    rows = (line.split("\t") for line in file.read_text("utf-8").splitlines())
    return {path: entries for path, entries in rows}  # noqa: C416


def is_module(path: str) -> bool:
    return path in _rows(NAMES_FILE)


@cache
def names_in(path: str, file: Path = NAMES_FILE) -> dict[str, str]:
    """Each name of a module, with the first name of the same object, or `:Op`, or nothing."""
    entries = (entry.partition("=") for entry in _rows(file).get(path, "").split())
    return {name: meaning for name, _, meaning in entries}


def public_names_of(path: str) -> dict[str, str]:
    """For the functions and classes of a private module, such as `python.ops.math_ops`."""
    return names_in(path, PRIVATE_NAMES_FILE) if path.startswith("python.") else {}


@cache
def _later_names() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for path in _rows(NAMES_FILE):
        for name, first in names_in(path).items():
            found.setdefault(first, []).append(f"{path}.{name}".lstrip("."))
    return found


def _first_name(path: str, name: str) -> str:
    meaning = names_in(path).get(name, "")
    return meaning if meaning and meaning[0] != ":" else f"{path}.{name}".lstrip(".")


def synonyms(path: str, name: str) -> list[str]:
    """All the full names of one function or class, such as `linalg.inv` and `v1.matrix_inverse`."""
    first = _first_name(path, name)
    return [first, *_later_names().get(first, ())]


def op_parameters(op_type: str) -> list[str]:
    """An op's arguments in the order of TensorFlow's generated functions."""
    signature = registry.signature_of(op_type)
    attrs = [name for name in signature.attrs if name not in signature.inferred_attrs]
    attrs.sort(key=lambda name: name in signature.defaults)
    names = [*(arg.name for arg in signature.inputs), *attrs]
    return [dispatch.python_name(name, op_type) for name in names]


def generated_function(path: str, name: str) -> Callable[..., Any] | None:
    """The function of this name, if TensorFlow's does nothing but apply an op."""
    home, _, first = _first_name(path, name).rpartition(".")
    meaning = names_in(home).get(first, "")
    if not meaning.startswith(":"):
        return None
    parameters = [*op_parameters(meaning[1:]), "name"]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(item, kind) for item in parameters])

    def function(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind_partial(*args, **kwargs).arguments
        return getattr(dispatch.raw, meaning[1:])(**arguments)

    function.__name__ = function.__qualname__ = first
    function.__module__ = "tensorlet.raw_ops"
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function
