"""Makes the namespaces importable: under `tensorlet.compat`, and on request as TensorFlow's."""

import math
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from tensorlet.compat import _namespaces
from tensorlet.core.errors import FailedPreconditionError

_STAND_INS = {
    "tensorflow": "",
    "keras": "keras",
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
        for package, namespace in self.packages.items():
            if name != _namespaces.ROOT and f"{name}.".startswith(f"{package}."):
                module = _namespaces.module_at(namespace + name.removeprefix(package))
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
    """Makes `tensorflow`, `keras`, `tf_keras`, `tflite_runtime` and `ai_edge_litert` import as
    tensorlet in this process, even where the real ones are installed.

    Call it before anything imports them.
    """
    for package, namespace in _STAND_INS.items():
        if sys.modules.get(package) not in (None, _namespaces.module_at(namespace)):
            raise FailedPreconditionError(
                f"the real {package} is imported already; call install() before that import"
            )
    _finder.packages |= _STAND_INS
    # tensorlet needs NumPy 2, which dropped this alias that such packages still use.
    vars(np).setdefault("math", math)
    serve_submodules()
