"""The elementwise functions, reductions and products of `keras.ops`, with NumPy's meanings."""

import math as scalar_math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tensorlet import linalg, math
from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.graph.operation import Output
from tensorlet.models.keras.activations import clip
from tensorlet.ops.gradient_support import cast


def alike(*values: Any) -> list[Any]:
    """The values in one dtype. A plain number adapts to the tensors, unless its kind is wider."""

    def precedence(value: Any) -> tuple[int, bool, int]:
        dtype = value.dtype if isinstance(value, Output) else convert(value).dtype
        return 2 * dtype.is_floating + dtype.is_integer, isinstance(value, Output), dtype.size

    dtype = convert(max(values, key=precedence)).dtype
    if not any(isinstance(value, Output) and value.dtype is dtype for value in values):
        dtype = dtypes.float32 if dtype.is_floating else dtype
    return [convert(cast(value, dtype)) for value in values]


def floating(x: Any) -> Any:
    x = convert(x)
    return x if x.dtype.is_floating else cast(x, dtypes.float32)


def flat_unless(axis: int | None, x: Any) -> tuple[Any, int]:
    """Without an axis, NumPy works along the flattened tensor."""
    return (raw.Reshape(x, [-1]), 0) if axis is None else (x, axis)


def _binary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x1, x2: function(*alike(x1, x2))


def _of_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: function(floating(x))


def _of_truths(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*(cast(x, dtypes.bool) for x in values))


def _counted(x: Any) -> Any:
    return cast(x, dtypes.int32) if x.dtype.is_bool else x


def _reduction(function: Any, prepare: Any = _counted) -> Callable[..., Any]:
    def reduce(x: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Any:
        return function(
            prepare(x) if dtype is None else cast(x, dtypes.as_dtype(dtype)), axis, keepdims
        )

    return reduce


def _extreme(
    reduce: Any, pick: Any, x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None
) -> Any:
    y = reduce(x, axis, keepdims)
    return y if initial is None else pick(y, initial)


def _position(function: Any, x: Any, axis: int | None = None, keepdims: bool = False) -> Any:
    y = function(*flat_unless(axis, x), output_type=dtypes.int32)
    if not keepdims:
        return y
    return raw.Reshape(y, [1] * x.rank) if axis is None else raw.ExpandDims(y, axis)


def _running(function: Any, x: Any, axis: int | None = None, dtype: Any = None) -> Any:
    x = _counted(x) if dtype is None else cast(x, dtypes.as_dtype(dtype))
    return function(*flat_unless(axis, x))


def _matmul(x1: Any, x2: Any) -> Any:
    x, y = alike(x1, x2)
    return linalg.matmul(x, y) if min(x.rank, y.rank) > 1 else _dot(x, y)


def _dot(x1: Any, x2: Any) -> Any:
    x, y = alike(x1, x2)
    if 0 in (x.rank, y.rank):
        return x * y
    return linalg.tensordot(x, y, [[x.rank - 1], [max(y.rank - 2, 0)]])


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axis = tuple(axis) if isinstance(axis, list) else axis
    return linalg.norm(floating(x), "euclidean" if ord in (None, "fro") else ord, axis, keepdims)


def _average(x: Any, weights: Any = None, axis: Any = None) -> Any:
    x = floating(x)
    if weights is None:
        return math.reduce_mean(x, axis)
    weights = convert(cast(weights, x.dtype))
    if weights.rank < x.rank:
        weights = raw.Reshape(weights, [-1, *[1] * (x.rank - 1 - axis % x.rank)])
    return math.reduce_sum(x * weights, axis) / math.reduce_sum(weights + raw.ZerosLike(x), axis)


def _nan_to_num(x: Any, nan: float = 0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = float(np.finfo(x.dtype.dtype).max)
    above, below = largest if posinf is None else posinf, -largest if neginf is None else neginf
    finite = raw.SelectV2(raw.IsInf(x), raw.SelectV2(x > 0, cast(above, x.dtype), below), x)
    return raw.SelectV2(raw.IsNan(x), nan, finite)


def _round(x: Any, decimals: int = 0) -> Any:
    return raw.Round(x * 10.0**decimals) / 10.0**decimals if decimals else raw.Round(x)


def _log_add_exp(x: Any, y: Any) -> Any:
    return raw.Maximum(x, y) + raw.Log1p(raw.Exp(-abs(x - y)))


_SAME_NAMES = "ceil cos cosh erf erfc exp expm1 floor lgamma log log1p reciprocal rsqrt sin sinh"
_OF_FLOATS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in f"{_SAME_NAMES} sqrt tan tanh".split()},
    **{
        f"arc{name}": getattr(math, f"a{name}")
        for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")
    },
    "deg2rad": lambda x: x * (scalar_math.pi / 180),
    "erfinv": lambda x: raw.Erfinv(x),
    "exp2": lambda x: raw.Exp(x * scalar_math.log(2)),
    "isfinite": math.is_finite,
    "isinf": math.is_inf,
    "isnan": math.is_nan,
    "log10": lambda x: raw.Log(x) / scalar_math.log(10),
    "log2": lambda x: raw.Log(x) / scalar_math.log(2),
    "rad2deg": lambda x: x * (180 / scalar_math.pi),
    "trunc": lambda x: raw.Sign(x) * raw.Floor(abs(x)),
}
_BINARY: dict[str, Callable[..., Any]] = {
    "add": math.add,
    "arctan2": lambda y, x: math.atan2(floating(y), floating(x)),
    "divide": lambda x, y: floating(x) / floating(y),
    "divide_no_nan": lambda x, y: math.divide_no_nan(floating(x), floating(y)),
    "equal": math.equal,
    "floor_divide": math.floordiv,
    "greater": math.greater,
    "greater_equal": math.greater_equal,
    "hypot": lambda x, y: raw.Sqrt(floating(x * x + y * y)),
    "less": math.less,
    "less_equal": math.less_equal,
    "logaddexp": lambda x, y: _log_add_exp(floating(x), floating(y)),
    "maximum": math.maximum,
    "minimum": math.minimum,
    "mod": math.floormod,
    "multiply": math.multiply,
    "not_equal": math.not_equal,
    "outer": lambda x, y: raw.Reshape(x, [-1, 1]) * raw.Reshape(y, [-1]),
    "power": math.pow,
    "subtract": math.subtract,
    "true_divide": lambda x, y: floating(x) / floating(y),
}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _of_floats(function) for name, function in _OF_FLOATS.items()},
    **{name: _binary(function) for name, function in _BINARY.items()},
    "abs": math.abs,
    "absolute": math.abs,
    "all": _reduction(math.reduce_all, _of_truths(convert)),
    "amax": partial(_extreme, math.reduce_max, math.maximum),
    "amin": partial(_extreme, math.reduce_min, math.minimum),
    "any": _reduction(math.reduce_any, _of_truths(convert)),
    "argmax": partial(_position, math.argmax),
    "argmin": partial(_position, math.argmin),
    "average": _average,
    "clip": lambda x, x_min, x_max: clip(*alike(x, x_min, x_max)),
    "count_nonzero": lambda x, axis=None: math.count_nonzero(x, axis, dtype=dtypes.int32),
    "cumprod": partial(_running, math.cumprod),
    "cumsum": partial(_running, math.cumsum),
    "dot": _dot,
    "einsum": lambda *operands, subscripts: linalg.einsum(subscripts, *alike(*operands)),
    "logical_and": _of_truths(math.logical_and),
    "logical_not": _of_truths(math.logical_not),
    "logical_or": _of_truths(math.logical_or),
    "logical_xor": _of_truths(math.logical_xor),
    "logsumexp": _reduction(math.reduce_logsumexp, floating),
    "matmul": _matmul,
    "max": partial(_extreme, math.reduce_max, math.maximum),
    "mean": _reduction(math.reduce_mean, floating),
    "min": partial(_extreme, math.reduce_min, math.minimum),
    "nan_to_num": _nan_to_num,
    "negative": math.negative,
    "norm": _norm,
    "prod": _reduction(math.reduce_prod),
    "round": _round,
    "sign": math.sign,
    "square": lambda x: math.square(_counted(x)),
    "std": _reduction(math.reduce_std, floating),
    "sum": _reduction(math.reduce_sum),
    "tensordot": lambda x1, x2, axes=2: linalg.tensordot(*alike(x1, x2), axes),  # type: ignore[call-arg]
    "var": _reduction(math.reduce_variance, floating),
}
