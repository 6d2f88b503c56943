"""Adds the table of aliases to Keras's own modules and classes."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import keras
from keras.src.legacy.saving import legacy_h5_format

from keras_tensorlet.src import stand_in
from tensorlet.compat._keras import aliases, old_methods, weight_files
from tensorlet.compat._unavailable import unavailable
from tensorlet.core import nest
from tensorlet.core.dispatch import unwrapped

_TF_KERAS = "keras._tf_keras.keras"
"""What TensorFlow shows as `tf.keras`: Keras, and the old functions that it still maintains."""
_OLD_BACK_END = "keras.src.legacy.backend"


class _OldModule(ModuleType):
    """Has the names of the modules that took its place."""

    def __init__(self, name: str, homes: list[Any]) -> None:
        super().__init__(name)
        self._homes = homes
        self.__path__ = []
        self.__spec__ = ModuleSpec(name, None, is_package=True)

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return dir(self)
        for home in self._homes if not name.startswith("__") else ():
            if hasattr(home, name):
                return getattr(home, name)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return [name for home in self._homes for name in vars(home) if not name.startswith("_")]


def adapt() -> None:
    stand_in.for_tensorflow()
    _add_names_of_tf_keras(keras, importlib.import_module(_TF_KERAS))
    for name, value in vars(keras.backend).items():
        if getattr(value, "__module__", None) == _OLD_BACK_END:
            vars(keras.backend)[name] = _taking_variables(value)
    for path, names in aliases.NAMES.items():
        vars(_find(path)).update({name: _find(value) for name, value in names.items()})
    for path, gone in aliases.GONE.items():
        vars(_find(path)).update({x: unavailable(f"keras.{path}.{x}") for x in gone.split()})
    homes = {old: new for new, olds in aliases.MODULES.items() for old in olds.split()}
    for old in sorted(homes):
        _publish(old, _OldModule(f"keras.{old}", list(map(_find, homes[old].split()))))
        if old.startswith("engine"):  # Keras 2.13 moved it here.
            _publish(f"src.{old}", sys.modules[f"keras.{old}"])

    for path, attributes in aliases.ATTRIBUTES.items():
        for name, own in attributes.items():
            setattr(_find(path), name, getattr(old_methods, own))
    for path, own in aliases.WRAPPERS.items():
        _wrap(path, getattr(old_methods, own))
    for path in aliases.KEYWORDS.keys() | aliases.DEFAULTS.keys():
        tables = aliases.KEYWORDS.get(path, {}), aliases.DEFAULTS.get(path, {})
        _wrap(path, functools.partial(_with_new_keywords, *tables))
    legacy_h5_format._set_weights = functools.partial(
        weight_files.set_stored_weights, legacy_h5_format._set_weights
    )
    keras.Layer.__init_subclass__ = classmethod(old_methods.init_subclass)


def _taking_variables(function: Callable[..., Any]) -> Callable[..., Any]:
    """The old functions are written for TensorFlow's variables, and not for Keras 3's."""

    @functools.wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return function(*nest.map_leaves(unwrapped, args), **kwargs)

    return wrapped if inspect.isfunction(function) else function


def _find(path: str) -> Any:
    if path.startswith("."):
        module, _, name = path.rpartition(".")
        return getattr(importlib.import_module(module, __package__), name)
    parts = f"keras.{path}".split(".")
    count = next(n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in sys.modules)
    return functools.reduce(getattr, parts[count:], sys.modules[".".join(parts[:count])])


def _publish(path: str, module: ModuleType) -> None:
    sys.modules[f"keras.{path}"] = module
    parent, _, name = f"keras.{path}".rpartition(".")
    setattr(sys.modules[parent], name, module)


def _add_names_of_tf_keras(module: ModuleType, fuller: ModuleType) -> None:
    for name, value in vars(fuller).items():
        is_part = isinstance(value, ModuleType) and value.__name__ == f"{fuller.__name__}.{name}"
        if name.startswith("_") or value is vars(module).get(name):
            continue
        if not is_part:
            vars(module).setdefault(name, value)
        elif name in vars(module):
            _add_names_of_tf_keras(vars(module)[name], value)
        else:
            _publish(f"{module.__name__}.{name}".removeprefix("keras."), value)


def _wrap(path: str, wrapper: Callable[..., Any]) -> None:
    """From now on, a call of the method goes to `wrapper(method, self, ...)`."""
    kind, _, name = path.rpartition(".")
    # Keras takes a method that differs from its base's for the user's own.
    owner = next(base for base in _find(kind).__mro__ if name in vars(base))
    method = vars(owner)[name]

    @functools.wraps(method)
    def wrapped(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return wrapper(method, self, *args, **kwargs)

    # Keras reads the signatures of constructors in a way that does not look through wrappers.
    wrapped.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
    setattr(owner, name, wrapped)


def _with_new_keywords(
    renamed: Mapping[str, str | None],
    defaults: Mapping[str, object],
    method: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    given = {
        new: value
        for key, value in kwargs.items()
        if (new := renamed.get(key, key))
        and not (key in renamed and value is None)
        and not (key in defaults and value == defaults[key])
    }
    return method(*args, **given)
