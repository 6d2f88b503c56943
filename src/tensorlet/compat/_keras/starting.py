"""Imports Keras on tensorlet's back end, and finds its modules under their other names."""

import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from tensorlet.compat._names import VERSION
from tensorlet.core.errors import FailedPreconditionError

BACKEND = "tensorlet"


def require_own_backend() -> None:
    config = sys.modules.get("keras.src.backend.config")
    if config is not None and config.backend() != BACKEND:
        raise FailedPreconditionError(
            f"Keras is imported already, on its {config.backend()} back end, and one process can"
            " have only one. Call tensorlet.compat.install() before anything imports keras, or run"
            " the program with `python -m tensorlet.compat`. tl.load opens Keras files beside any"
            " back end."
        )


@contextmanager
def _choosing_backend() -> Iterator[None]:
    """Keras reads its back end from the environment once, and the permission for it on each use."""
    os.environ["KERAS_ALLOW_UNOFFICIAL_BACKEND"] = "1"
    before, os.environ["KERAS_BACKEND"] = os.environ.get("KERAS_BACKEND"), BACKEND
    try:
        yield
    finally:
        del os.environ["KERAS_BACKEND"]
        os.environ.update({} if before is None else {"KERAS_BACKEND": before})


def start() -> ModuleType:
    """The module `keras`."""
    require_own_backend()
    if "keras" not in sys.modules:
        with _choosing_backend():
            importlib.import_module("keras")
    _adapt()
    return sys.modules["keras"]


@cache
def _adapt() -> None:
    from tensorlet.compat._keras.adapting import adapt

    adapt()


def spec_that_starts() -> ModuleSpec | None:
    """Keras's own spec, with which a plain `import keras` does what `start` does."""
    spec = PathFinder.find_spec("keras")
    if spec is not None:
        loader: Any = spec.loader
        execute: Callable[[ModuleType], None] = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            with _choosing_backend():
                execute(module)
            _adapt()

        loader.exec_module = exec_module
    return spec


_is_for_keras_2 = False
_is_loading = ContextVar("is_loading", default=False)


def note_keras_2() -> None:
    """The program has asked for Keras 2, or has done what works only there."""
    global _is_for_keras_2
    _is_for_keras_2 = True


def is_for_keras_2() -> bool:
    """Whether a layer that is made now should mean what it did there."""
    return _is_for_keras_2 and not _is_loading.get()


@contextmanager
def loading() -> Iterator[None]:
    """A file says for itself what its layers mean."""
    outer = _is_loading.set(True)
    try:
        yield
    finally:
        _is_loading.reset(outer)


class _Keras2(ModuleType):
    """`tf_keras`. Packages that import it check that its version is that of TensorFlow."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "version":
            raise AttributeError(f"module 'tf_keras' has no attribute {name!r}")
        note_keras_2()
        return getattr(start(), name)


keras_2 = _Keras2("tf_keras")
vars(keras_2).update(
    __version__=VERSION, __path__=[], __spec__=ModuleSpec("tf_keras", None, is_package=True)
)


def as_tf_keras() -> ModuleType:
    return keras_2 if os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True") else start()


def module_at(path: str) -> ModuleType | None:
    """`keras.<path>`, if there is such a module."""
    name = f"{start().__name__}.{path}".rstrip(".")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        return None
