"""TensorFlow's own names of the inference idioms: `import tensorlet.compat as tf`.

`install()` makes `tensorflow`, `keras` and the LiteRT packages import as this one.
"""

from typing import Any as _Any

from tensorlet.compat import _importing, _namespaces
from tensorlet.compat._importing import install as install

__version__ = _namespaces.VERSION

_importing.serve_submodules()


def __getattr__(name: str) -> _Any:
    globals()[name] = _namespaces.find("", name)
    return globals()[name]


def __dir__() -> list[str]:
    return ["install", *_namespaces.offered_names("")]
