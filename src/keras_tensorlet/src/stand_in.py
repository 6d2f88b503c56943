"""Keras's text layers, dataset readers and old functions call TensorFlow on every back end."""

import sys
from importlib.util import find_spec
from types import ModuleType

from keras.src.utils import module_utils

_BACK_END = "keras.src.backend.tensorflow"


class _OwnBackEnd(ModuleType):
    def __getattr__(self, name: str) -> object:
        return getattr(sys.modules[__package__], name)


def for_tensorflow() -> None:
    """From now on those calls go to `tensorlet.compat`."""
    vars(module_utils.tensorflow).update(name="tensorlet.compat", module=None, _available=True)
    sys.modules[_BACK_END] = _OwnBackEnd(_BACK_END)


def for_missing_tensorflow() -> None:
    """Where it is installed, a program may hand its real datasets and tensors to those layers."""
    if "tensorflow" not in sys.modules and find_spec("tensorflow") is None:
        for_tensorflow()
