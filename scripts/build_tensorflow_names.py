"""Write the names in TensorFlow's public modules. Run it with the Python that has TensorFlow.

`tensorlet.compat` uses them to tell a name that it lacks from one that does not exist, to find the
other names of a function, and to offer the functions that are nothing but an op. A second
table says which public name each function of its private modules has.
"""

import inspect
import re
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import rnn_cell

from tensorlet.compat._aliases import V1
from tensorlet.compat._names import NAMES_FILE, PRIVATE_NAMES_FILE, op_parameters
from tensorlet.core import catalog

UNLISTED = ("v1", "v2", "keras", "flags", "mock")
"""The first two have rows of their own, and the others are other libraries."""
PRIVATE_PACKAGES = "client|eager|framework|lib.io|module|ops|platform|training|util"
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


def rows(first_names: dict[int, str]) -> Iterator[str]:
    """A module's path and its entries: `name`, `name=path.of.its.first.name` or `name=:Op`."""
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


def private_rows(first_names: dict[int, str]) -> Iterator[str]:
    """A module's path and its entries, each `name=path.of.its.public.name`."""
    for path, module in sorted(sys.modules.items()):
        is_private = re.fullmatch(rf"tensorflow\.python\.({PRIVATE_PACKAGES})\.\w+", path)
        if is_private and not path.endswith("standard_ops"):
            members = sorted(item for item in vars(module).items() if id(item[1]) in first_names)
            entries = [f"{name}={first_names[id(x)]}" for name, x in members if name[0] != "_"]
            if module is rnn_cell:  # Their public module belongs to Keras, and so is not listed.
                cells = sorted(name for name in vars(module) if name.endswith("Cell"))
                entries += [f"{name}={V1}.nn.rnn_cell.{name}" for name in cells]
            if entries:
                yield f"{path.removeprefix('tensorflow.')}\t{' '.join(entries)}\n"


if __name__ == "__main__":
    public: dict[int, str] = {}
    NAMES_FILE.write_text("".join(rows(public)), "utf-8")
    PRIVATE_NAMES_FILE.write_text("".join(private_rows(public)), "utf-8")
