"""`tensorflow_hub`, for models that are on this machine."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import Any

from tensorlet.compat import _saved_models
from tensorlet.core.errors import NotFoundError
from tensorlet.lite.errors import also


def resolve(handle: Any) -> str:
    """The folder of a model. A URL is looked up in the cache that `tensorflow_hub` fills."""
    text = os.fspath(handle)
    if "://" not in text:
        if not Path(text).exists():
            raise also(OSError, NotFoundError(f"{text} does not exist"))
        return text
    cache = os.environ.get("TFHUB_CACHE_DIR") or Path(tempfile.gettempdir(), "tfhub_modules")
    folder = Path(cache, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest())
    if not folder.is_dir():
        message = f"tensorlet downloads nothing. Unpack {text} into {folder}, or pass its folder."
        raise also(OSError, NotFoundError(message))
    return str(folder)


def load(handle: Any, tags: Any = None, options: Any = None) -> Any:
    folder = resolve(handle)
    if tags is None and Path(folder, "tfhub_module.pb").exists():
        tags = []  # A module of TensorFlow 1 may also hold a graph for training.
    return _saved_models.load(folder, tags)
