"""Write the names in TensorFlow's public modules. Run it with the Python that has TensorFlow.

`tensorlet.compat` uses them to tell a name that it lacks from one that does not exist, to find the
other names of a function, and to offer the functions that are nothing but an op.
"""

import inspect
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import tensorflow as tf

from tensorlet.compat._names import NAMES_FILE, op_parameters
from tensorlet.compat._spellings import V1
from tensorlet.core import catalog

UNLISTED = ("v1", "v2", "keras", "flags", "mock")
"""The first two have rows of their own, and the others are other libraries."""
OPS = {name.replace("_", "").lower(): name for name in catalog.names()}


def modules(module: ModuleType, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    members = {name: getattr(module, name) for name in dir(module) if not name.startswith("_")}
    if path.endswith("raw_ops"):
        members = {}  # The catalogue has them.
    yield path, members
    for name, value in members.items():
        is_own = issubclass(type(value), ModuleType) and "Keras" not in type(value).__name__
        if is_own and name not in UNLISTED and value.__name__.startswith("tensorflow._api"):
            yield from modules(value, f"{path}.{name}".lstrip("."))


def op_of(function: Any) -> str | None:
    """The op that a function was generated from, if it takes the op's arguments as we do."""
    op_type = OPS.get(function.__name__.replace("_", "").lower())
    if op_type is None or ".gen_" not in function.__module__:
        return None
    parameters = list(inspect.signature(function).parameters)
    return op_type if parameters == [*op_parameters(op_type), "name"] else None


def rows() -> Iterator[str]:
    """A module's path and its entries: `name`, `name=path.of.its.first.name` or `name=:Op`."""
    first_names: dict[int, str] = {}
    for path, members in (*modules(tf, ""), *modules(tf.compat.v1, V1)):
        entries = []
        for name, value in members.items():
            meaning = ""
            if issubclass(type(value), FunctionType | type):
                own = f"{path}.{name}".lstrip(".")
                if (first := first_names.setdefault(id(value), own)) != own:
                    meaning = f"={first}"
                elif op_type := op_of(value):
                    meaning = f"=:{op_type}"
            entries.append(name + meaning)
        yield f"{path}\t{' '.join(entries)}\n"


if __name__ == "__main__":
    NAMES_FILE.write_text("".join(rows()), "utf-8")
