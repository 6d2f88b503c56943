"""Reading and writing checkpoints."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorlet.core import dtypes, errors
from tensorlet.formats import files, tensor_proto
from tensorlet.formats.checkpoints import finding, v2
from tensorlet.formats.checkpoints.base import Checkpoint, SavedValue

__all__ = ["load_checkpoint", "save_checkpoint"]


def load_checkpoint(prefix: files.PathLike) -> Checkpoint:
    """A V1 or V2 checkpoint, as a mapping that reads each array when it is asked for.

    Takes the checkpoint's prefix, any of its files, its folder, or a SavedModel's folder.
    """
    return finding.open_prefix(finding.find_prefix(files.as_path(prefix)))


def save_checkpoint(prefix: files.PathLike, arrays: Mapping[str, Any]) -> None:
    """Writes arrays, tensors or variables as a V2 checkpoint, whole or not at all."""
    if not isinstance(arrays, Mapping):
        raise errors.InvalidTypeError(f"the arrays must be a mapping, not {type(arrays).__name__}")
    path = files.as_path(prefix)
    if path.is_dir():
        raise errors.InvalidValueError(f"{path} is a folder; give a prefix such as {path}/model")
    v2.write(path, (_saved_value(name, value) for name, value in arrays.items()))


def _saved_value(name: str, value: Any) -> SavedValue:
    if not isinstance(name, str):
        raise errors.InvalidTypeError(f"a tensor's name must be a str, not {name!r}")
    try:
        array = np.asarray(value)
        dtype = dtypes.as_dtype(getattr(value, "dtype", array.dtype))
        if dtype is dtypes.string:
            items = np.array(value, object).flat
            array = np.fromiter(map(tensor_proto.as_bytes, items), object).reshape(array.shape)
    except (TypeError, ValueError) as error:
        raise errors.InvalidValueError(f"the value of {name!r} is not a tensor: {error}") from None
    if not hasattr(value, "dtype"):
        dtype = _default_dtype(array, dtype)
    return SavedValue(name, dtype, array.astype(dtype.dtype, copy=False))


def _default_dtype(array: tensor_proto.Array, dtype: dtypes.DType) -> dtypes.DType:
    """Python's floats are float32, and its integers int32 where they fit."""
    if dtype is dtypes.int64 and np.array_equal(array, array.astype(np.int32)):
        return dtypes.int32
    return dtypes.float32 if dtype is dtypes.float64 else dtype
