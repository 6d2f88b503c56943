"""Python's built-in functions, and those of `math` and NumPy, for constants and shapes."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import first_symbol
from tensorlet.core.errors import ResourceExhaustedError
from tensorlet.everyday.support import product
from tensorlet.graph.operation import Output
from tensorlet.ops.gradient_support import cast, dim_of

MAX_ITEMS = 1_000_000
MAX_UNPACKED = 1000


def require_few(count: int, limit: int = MAX_ITEMS) -> None:
    if count > limit:
        raise ResourceExhaustedError(f"its function makes a value of more than {limit:,} items")


def items_of(value: Any, expected: int | None = None) -> list[Any]:
    """What a loop over the value would give. `expected` stands in for an unknown first length."""
    if not isinstance(value, Output):
        return list(value)
    count = value.spec.dim(0) or expected
    if count is None:
        raise TypeError(f"{value.spec} has no known first length")
    require_few(count, MAX_UNPACKED)
    return [value[index] for index in range(count)]


def array(value: Any, dtype: Any = None) -> Any:
    if first_symbol(value) is not None or (found := np.array(value)).dtype.kind not in "biufc":
        raise TypeError("it takes plain numbers")
    return found if dtype is None else found.astype(dtypes.as_dtype(dtype).dtype)


def _number(kind: type, dtype: Any) -> Callable[[Any], Any]:
    return lambda x: cast(x, dtype) if isinstance(x, Output) else kind(array(x))


def _range(*bounds: int) -> list[int]:
    require_few(len(range(*bounds)))
    return list(range(*bounds))


def _sum(values: Any, start: Any = 0) -> Any:
    terms = [x if isinstance(x, Output | int | float) else array(x) for x in items_of(values)]
    require_few(len(terms), MAX_UNPACKED)
    if len({np.shape(x) for x in (*terms, start) if not isinstance(x, Output)} - {()}) > 1:
        raise TypeError("it takes arrays of one shape")
    return functools.reduce(operator.add, terms, start)


def _product(values: Any) -> Any:
    factors = items_of(values)
    require_few(len(factors), MAX_UNPACKED)
    return product([x if isinstance(x, Output) else array(x).item() for x in factors])


def _of_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: function(array(x))


def _extreme(pick: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: pick(array(values if values[1:] else values[0]).tolist())


_FUNCTIONS = "ceil cos exp floor log log10 log2 sin sqrt tan tanh".split()  # noqa: SIM905
_CONSTANTS = {"e": math.e, "inf": math.inf, "nan": math.nan, "pi": math.pi}
_DTYPES = "float16 float32 float64 int8 int16 int32 int64 uint8".split()  # noqa: SIM905

BUILT_INS: dict[str, Any] = {
    "Ellipsis": ...,
    "abs": abs,
    "float": _number(float, dtypes.float32),
    "int": _number(int, dtypes.int32),
    "len": lambda x: dim_of(x, 0) if isinstance(x, Output) else len(x),
    "list": lambda x=(): items_of(x),
    "max": _extreme(max),
    "min": _extreme(min),
    "range": _range,
    "reversed": lambda x: items_of(x)[::-1],
    "round": lambda x: round(array(x).item()),
    "slice": slice,
    "sum": _sum,
    "tuple": lambda x=(): items_of(x),
}
MATH: dict[str, Any] = {
    **_CONSTANTS,
    **{name: getattr(math, name) for name in (*_FUNCTIONS, "pow")},
    "prod": _product,
}
NUMPY: dict[str, Any] = {
    **_CONSTANTS,
    **{name: _of_numbers(getattr(np, name)) for name in (*_FUNCTIONS, "abs", "square")},
    **{name: dtypes.as_dtype(name) for name in _DTYPES},
    "arange": lambda *bounds, dtype=None: array(_range(*bounds), dtype),
    "array": array,
    "asarray": array,
    "newaxis": None,
    "prod": _product,
    "reshape": lambda a, shape: array(a).reshape(shape),
}
