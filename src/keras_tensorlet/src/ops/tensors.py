"""Values made into tensors, and Keras's dtype promotion on top of TensorFlow's strict ops."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from keras.src.backend import config
from keras.src.backend.common import KerasTensor, dtypes
from keras.src.backend.common.backend_utils import canonicalize_axes

import tensorlet as tl
from tensorlet.core import dispatch, registry
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.everyday.support import lengths
from tensorlet.models.objects.composites import RaggedTensor, SparseTensor
from tensorlet.models.objects.tensors import as_tensorflow

_WEAK = (int, float)
"""Python numbers take on the dtype of the tensors beside them."""


def convert_to_tensor(x: Any, dtype: Any = None, sparse: Any = None, ragged: Any = None) -> Any:
    if sparse or ragged:
        raise InvalidValueError(
            f"`{'sparse' if sparse else 'ragged'}=True` is not supported on the tensorlet back end"
        )
    wanted = None if dtype is None else as_dtype(dtype)
    if not isinstance(x, tl.Tensor | tl.Output):
        if isinstance(x, RaggedTensor | SparseTensor):  # Text layers take and give these.
            return x.with_values(convert_to_tensor(x.values, wanted))
        x = _from_plain(x, wanted) if dispatch.first_symbol(x) is None else _from_symbols(x, wanted)
    return as_tensorflow(x if wanted is None or x.dtype is wanted else raw.Cast(x, DstT=wanted))


def _from_plain(x: Any, dtype: tl.DType | None) -> Any:
    if isinstance(x, KerasTensor):
        return x.__array__()  # Raises Keras's advice on symbolic tensors.
    if dtype is tl.string or isinstance(x, str | bytes):
        return dispatch.convert(x, dtype)
    if dtype is None and isinstance(x, float):
        dtype = as_dtype(None)
    if dtype is None:
        return dispatch.convert(x)
    with np.errstate(all="ignore"):
        return dispatch.convert(np.asarray(x).astype(dtype.dtype, copy=False), dtype)


def _from_symbols(x: Any, dtype: tl.DType | None) -> Any:
    if not isinstance(x, list | tuple):
        return dispatch.convert(x)
    return raw.Pack(promote(*x) if dtype is None else [convert_to_tensor(i, dtype) for i in x])


def as_dtype(dtype: Any) -> tl.DType:
    """None stands for Keras's default float."""
    return dtype if type(dtype) is tl.DType else tl.as_dtype(dtypes.standardize_dtype(dtype))


def convert_to_numpy(x: Any) -> Any:
    if dispatch.first_symbol(x) is None:
        return np.array(x)
    with dispatch.isolated(None):
        return np.array(convert_to_tensor(x))


def is_tensor(x: Any) -> bool:
    return isinstance(x, dispatch.Symbol)


def cast(x: Any, dtype: Any) -> Any:
    return convert_to_tensor(x, as_dtype(dtype))


def shape(x: Any) -> tuple[Any, ...]:
    """Each length: a Python int where it is known, and else a tensor."""
    if hasattr(x, "shape") and not is_tensor(x):
        return tuple(x.shape)
    return tuple(lengths(convert_to_tensor(x), "keras.ops.shape"))


def vector(items: Any) -> Any:
    """A shape, or other integers, as one int32 input. Any of them may be a tensor."""
    if isinstance(items, list | tuple | tl.TensorShape):
        listed: list[Any] = list(items)
        mixed = [cast(item, "int32") if is_tensor(item) else int(item) for item in listed]
        return mixed or np.zeros(0, np.int32)
    return raw.Reshape(cast(items, "int32"), [-1])


def axes_of(x: Any, axis: Any) -> list[int]:
    """`axis` as a list of axes of `x` that count from 0. None stands for all."""
    return list(range(x.ndim) if axis is None else canonicalize_axes(axis, x.ndim))


def promote(*values: Any, floating: bool = False) -> list[Any]:
    """The values as tensors of their common dtype, or of the float dtype that it leads to."""
    items = [x if type(x) in _WEAK else convert_to_tensor(x) for x in values]
    kinds = [type(x) if type(x) in _WEAK else x.dtype.name for x in items]
    dtype = _common_dtype(frozenset(kinds), floating, config.floatx(), config.x64_mode())
    return [convert_to_tensor(x, dtype) for x in items]


@cache
def _common_dtype(kinds: frozenset[Any], floating: bool, *settings: str) -> tl.DType:
    """`settings` are what else Keras's answer depends on."""
    first = next(iter(kinds))
    is_settled = len(kinds) == 1 and first not in _WEAK
    name = first if is_settled else dtypes.result_type(*kinds)
    return as_dtype(dtypes.promote_to_float_dtype(name) if floating else name)


def as_float(x: Any) -> Any:
    return promote(x, floating=True)[0]


def as_number(x: Any) -> Any:
    """Booleans count as int32."""
    x = convert_to_tensor(x)
    return cast(x, "int32") if x.dtype.is_bool else x


def widened(x: Any) -> Any:
    """A 16-bit float as float32, for sums and transforms that need the precision."""
    return cast(x, "float32") if x.dtype.is_floating and x.dtype.size < 4 else x


def apply(op_type: str, operands: Sequence[Any], *others: Any, **attrs: Any) -> Any:
    """An op on operands of one dtype. If it lacks that dtype, it works in a wider one."""
    dtype = operands[0].dtype
    working = _working_dtype(op_type, dtype.name)
    if working is dtype:
        return getattr(raw, op_type)(*operands, *others, **attrs)
    result = getattr(raw, op_type)(*(cast(x, working) for x in operands), *others, **attrs)
    return cast(result, dtype) if result.dtype is working else result


@cache
def _working_dtype(op_type: str, name: str) -> tl.DType:
    dtype, attr = tl.as_dtype(name), registry.signature_of(op_type).attrs["T"]
    wider = (tl.int32, tl.int64, tl.float32, tl.float64)
    exact = [other for other in wider if dtype.size < other.size]
    fitting = [other for other in exact if other.is_floating or not dtype.is_floating]
    choices = (dtype, *fitting, *([] if dtype.is_complex else [tl.float64]))
    return next((other for other in choices if other in (attr.allowed or choices)), dtype)
