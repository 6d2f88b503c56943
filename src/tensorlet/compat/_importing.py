"""Makes the namespaces importable: under `tensorlet.compat`, and on request as TensorFlow's."""

import math
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from tensorlet.compat import _namespaces
from tensorlet.compat._keras import starting
from tensorlet.core.errors import FailedPreconditionError

_STAND_INS = {
    "tensorflow": "",
    "tensorflow_hub": "hub",
    "tf_keras": "keras",
    "tflite_runtime": "lite.python",
    "ai_edge_litert": "lite.python",
}
"""Each package, and the namespace that takes its place."""


class _Finder:
    """Both the finder and the loader. A namespace is one module, under however many names."""

    def __init__(self) -> None:
        self.packages = {_namespaces.ROOT: ""}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "keras" and "tensorflow" in self.packages:
            return starting.spec_that_starts()
        for package, namespace in self.packages.items():
            if name != _namespaces.ROOT and f"{name}.".startswith(f"{package}."):
                is_keras_2 = name == "tf_keras"
                if package == "tf_keras" and not is_keras_2:
                    starting.note_keras_2()
                rest = name.removeprefix(package)
                module = starting.keras_2 if is_keras_2 else _namespaces.module_at(namespace + rest)
                if module is not None:
                    return ModuleSpec(name, self, loader_state=module, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = module.__spec__.loader_state


_finder = _Finder()


def serve_submodules() -> None:
    """Lets `import tensorlet.compat.v1` and the like work. No other import is affected."""
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def install() -> None:
    """Makes `tensorflow`, `tensorflow_hub`, `tflite_runtime` and `ai_edge_litert` import as
    tensorlet in this process, even where the real ones are installed, and `keras` and `tf_keras`
    run on it.

    Call it before anything imports them.
    """
    starting.require_own_backend()
    for package, namespace in _STAND_INS.items():
        own = starting.keras_2 if package == "tf_keras" else _namespaces.module_at(namespace)
        if sys.modules.get(package) not in (None, own):
            raise FailedPreconditionError(
                f"the real {package} is imported already; call install() before that import"
            )
    _finder.packages |= _STAND_INS
    # tensorlet needs NumPy 2, which dropped this alias that such packages still use.
    vars(np).setdefault("math", math)
    serve_submodules()
    if "keras" in sys.modules:
        starting.start()
