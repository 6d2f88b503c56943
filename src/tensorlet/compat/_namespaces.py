"""The modules of the TensorFlow API, which find their names in the table of aliases."""

import importlib
import sys
from functools import cache
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

from tensorlet.compat import _names
from tensorlet.compat._aliases import (
    ALIASES,
    NAMESPACES,
    OF_KERAS,
    ONLY_IMPORTED,
    V1,
    Everything,
    Names,
)
from tensorlet.compat._keras import starting
from tensorlet.compat._names import VERSION as VERSION
from tensorlet.compat._unavailable import Unavailable, advice_for, unavailable
from tensorlet.core.errors import suggest

ROOT = "tensorlet.compat"

_ABSENT = object()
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
    names = list(filter(None, path.split(".")))
    for index, name in enumerate(names):
        if found.__name__.partition(".")[0] in ("keras", "tf_keras"):
            return starting.module_at(".".join([*found.__name__.split(".")[1:], *names[index:]]))
        place = f"{getattr(found, '_path', '')}.{name}".lstrip(".")
        if place in ONLY_IMPORTED or _counterpart(place) in ONLY_IMPORTED:
            found = _namespace(place)
            continue
        found = None if name.startswith("_") else getattr(found, name, None)
        if isinstance(found, Unavailable) and not _is_listed(found._path.rpartition(".")[0]):
            found = _namespace(found._path)
        if not isinstance(found, ModuleType):
            return None
    return found


def find(path: str, name: str) -> Any:
    """The value of a name in the namespace at `path`."""
    if name == "__all__":
        return offered_names(path) + list(_names.public_names_of(path))
    full_name = f"{path}.{name}".lstrip(".")
    if (
        of_keras := OF_KERAS.get(_counterpart(full_name) if name == "keras" else full_name)
    ) is not None:
        return starting.module_at(of_keras) if of_keras else starting.as_tf_keras()
    if _may_exist(path, name):
        if (value := _offered(path, name)) is not _ABSENT:
            return value
        if public := _names.public_names_of(path).get(name):
            return find(*public.rpartition(".")[::2])
        if name.endswith("_pb2"):
            return _namespace("core.messages")
        if any(name in _names.names_in(place) for place in _places(path)) or not _is_listed(path):
            is_module = any(map(_names.is_module, _places(full_name)))
            is_module |= bool(_names.public_names_of(full_name))
            return _namespace(full_name) if is_module else unavailable(full_name)
    if name.startswith("_"):
        hint = ""
    elif full_name in ONLY_IMPORTED or name in _names.names_in(_in_v1(path)):
        hint = f" TensorFlow 2 has none either. {advice_for(full_name)}"
    else:
        hint = suggest(name, offered_names(path))
    raise AttributeError(f"module {_namespace(path).__name__!r} has no attribute {name!r}.{hint}")


def _is_listed(path: str) -> bool:
    """Whether we know all its names. Private and retired modules have had too many layouts."""
    return any(map(_names.is_module, _places(path)))


def _may_exist(path: str, name: str) -> bool:
    full_name = f"{path}.{name}".lstrip(".")
    if name.startswith("_"):
        is_private = path.startswith("python.") and path.count(".") > 1 and name[-1] != "_"
        return is_private or full_name in _PARENTS or full_name in NAMESPACES
    if full_name in ALIASES or not _is_listed(path):
        return True
    if _counterpart(path) == "raw_ops":
        return name in _names_in(NAMESPACES["raw_ops"][0])
    return any(name in _names.names_in(place) for place in (_counterpart(path), _in_v1(path)))


def _offered(path: str, name: str) -> Any:
    """What stands for the name itself, or for another name of the same thing in TensorFlow."""
    is_only_in_v1 = name not in _names.names_in(_counterpart(path))
    for place in dict.fromkeys(_places(path) + [_in_v1(path)] * is_only_in_v1):
        child = f"{place}.{name}".lstrip(".")
        if child in ALIASES:
            return module_at(ALIASES[child])
        if child in NAMESPACES or child in _PARENTS:
            # A module keeps to the version that it was reached by.
            return _namespace(f"{path}.{name}".lstrip("."))
        for synonym in (child, *_names.synonyms(place, name)):
            home, _, other = synonym.rpartition(".")
            for source in NAMESPACES.get(home, ()):
                if other in _names_in(source):
                    return _load(source, other)
        if function := _names.generated_function(place, name):
            return _as_op(function)
    return _ABSENT


def offered_names(path: str) -> list[str]:
    places = _counterpart(path), _in_v1(path)
    names = {name for place in places for name in _names.names_in(place)}
    for place in places:
        names.update(*map(_names_in, NAMESPACES.get(place, ())))
        children = (item.rpartition(".") for item in (*NAMESPACES, *ALIASES, *_PARENTS))
        names.update(name for parent, _, name in children if parent == place and name)
    return sorted(
        name
        for name in names
        if name[0] != "_" and _may_exist(path, name) and _offered(path, name) is not _ABSENT
    )


def _counterpart(path: str) -> str:
    """The path without `v1`."""
    return path.removeprefix(V1).lstrip(".") if path.partition(".")[0] == V1 else path


def _in_v1(path: str) -> str:
    return f"{V1}.{_counterpart(path)}".rstrip(".")


def _places(path: str) -> list[str]:
    """A module of `v1` has the names of its usual counterpart, unless it has its own."""
    return [path, _counterpart(path)]


def _module_of(source: Names | Everything) -> ModuleType:
    if source.module.startswith("._keras."):
        starting.start()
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
    return _as_op(value) if source.are_ops and isinstance(value, FunctionType) else value


def _as_op(function: Any) -> Any:
    from tensorlet.compat._conventions import op_function

    return op_function(function)
