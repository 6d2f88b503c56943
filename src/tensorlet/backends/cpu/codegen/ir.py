"""`llvmlite.ir`, imported on first use: a process that finds its code in the cache builds no IR."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    found = globals()[name] = getattr(importlib.import_module("llvmlite.ir"), name)
    return found
