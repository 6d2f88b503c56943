"""The modules of the TensorFlow API, which find their names in the table of spellings."""

import importlib
import sys
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from tensorlet.compat._spellings import ALIASES, NAMESPACES, V1, Everything, Names
from tensorlet.compat._unavailable import Unavailable, unavailable
from tensorlet.core.errors import suggest

ROOT = "tensorlet.compat"
VERSION = "2.22.0"
"""The release of TensorFlow whose behaviour this follows."""
NAMES_FILE = Path(__file__).with_name("tensorflow_names.tsv")
"""The names in TensorFlow's modules. Those that we lack can be imported, and raise when used."""

_PARENTS = {
    path[:index] for path in (*NAMESPACES, *ALIASES) for index, c in enumerate(path) if c == "."
}


class Namespace(ModuleType):
    """A module such as `tf.image`, known by its path from the root."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{ROOT}.{path}", f"The names of `tf.{path}`.")
        self._path = path
        self.__path__ = []
        self.__spec__ = ModuleSpec(self.__name__, None, is_package=True)
        self.__version__ = VERSION

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, find(self._path, name))
        return vars(self)[name]

    def __dir__(self) -> list[str]:
        return offered_names(self._path)


@cache
def _namespace(path: str) -> ModuleType:
    return Namespace(path) if path else sys.modules[ROOT]


def module_at(path: str) -> ModuleType | None:
    """The module that an import statement means by this path, if there is one."""
    found: Any = _namespace("")
    for name in filter(None, path.split(".")):
        if name.startswith("_"):
            return None
        found = getattr(found, name, None)
        if isinstance(found, Unavailable):
            found = _namespace(found._path)
        if not isinstance(found, ModuleType):
            return None
    return found


def find(path: str, name: str) -> Any:
    """The value of a name in the namespace at `path`."""
    if name == "__all__":
        return offered_names(path)
    if not name.startswith("_"):
        for place in _places(path):
            child = f"{place}.{name}".lstrip(".")
            if child in ALIASES:
                return module_at(ALIASES[child])
            if child in NAMESPACES or child in _PARENTS:
                return _namespace(child)
            for source in NAMESPACES.get(place, ()):
                if name in _names_in(source):
                    return _load(source, name)
        if name.endswith("_pb2"):
            return _namespace("core.messages")
        known = _tensorflow_names().get(_places(path)[-1])
        if known is None or name in known:
            return unavailable(f"{path}.{name}".lstrip("."))
    hint = "" if name.startswith("_") else suggest(name, offered_names(path))
    raise AttributeError(f"module {_namespace(path).__name__!r} has no attribute {name!r}.{hint}")


def offered_names(path: str) -> list[str]:
    names: set[str] = set()
    for place in _places(path):
        names.update(*map(_names_in, NAMESPACES.get(place, ())))
        children = (item.rpartition(".") for item in (*NAMESPACES, *ALIASES, *_PARENTS))
        names.update(name for parent, _, name in children if parent == place and name)
    return sorted(names)


def _places(path: str) -> list[str]:
    """A module of `v1` has the names of its usual counterpart, unless it has its own."""
    is_v1 = path.partition(".")[0] == V1
    return [path, path.removeprefix(V1).lstrip(".")] if is_v1 else [path]


def _module_of(source: Names | Everything) -> ModuleType:
    return importlib.import_module(source.module, ROOT)


@cache
def _names_in(source: Names | Everything) -> dict[str, str]:
    """What each name that the source offers is called in its module."""
    if isinstance(source, Names):
        pairs = (item.partition("=") for item in source.names.split())
        return {name: own or name for name, _, own in pairs}
    return {name: name for name in public_names(_module_of(source)) if name not in source.without}


def public_names(module: ModuleType) -> list[str]:
    """A module's `__all__`, or else its names apart from what it imports for its own use."""
    if hasattr(module, "__all__"):
        return list(module.__all__)
    if "__dir__" in vars(module):
        return dir(module)

    def is_own(name: str) -> bool:
        value = getattr(module, name)
        home = getattr(value, "__module__", None) or ""
        if isinstance(value, FunctionType | type):
            return home.startswith("tensorlet.") and not home.startswith("tensorlet.core.")
        return not isinstance(value, ModuleType) and name[0].isupper() and home != "typing"

    return [name for name in dir(module) if not name.startswith("_") and is_own(name)]


def _load(source: Names | Everything, name: str) -> Any:
    value = getattr(_module_of(source), _names_in(source)[name])
    if source.are_ops and isinstance(value, FunctionType):
        from tensorlet.compat._conventions import op_function

        return op_function(value)
    return value


@cache
def _tensorflow_names() -> dict[str, frozenset[str]]:
    rows = (line.split("\t") for line in NAMES_FILE.read_text("utf-8").splitlines())
    return {path: frozenset(names.split()) for path, names in rows}
