"""The operators and functions that a loop may use. Each gives the bits that Python's does."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tensorlet.backends.cpu.codegen.values import Value, select
from tensorlet.backends.cpu.kernels.formula import FUNCTIONS as FORMULAS
from tensorlet.backends.cpu.loops.operands import (
    Block,
    Code,
    Kind,
    Number,
    Row,
    dtype_of,
    kind_of,
    promoted,
)
from tensorlet.core import dtypes
from tensorlet.executable.loops import C_FUNCTIONS
from tensorlet.ops import loops


def _arithmetic(function: Callable[..., Value], code: Code, *operands: Any) -> Any:
    kind = promoted(*operands)
    return code.apply(function, operands, [kind] * len(operands), kind)


def _on_floats(function: Callable[..., Value], code: Code, *operands: Any) -> Any:
    kind = promoted(*operands, 1.0)
    return code.apply(function, operands, [kind] * len(operands), kind)


def _comparison(function: Callable[..., Value], code: Code, *operands: Any) -> Any:
    """NumPy compares a Python integer exactly, though it may not fit a narrow scalar's dtype."""
    kind = promoted(*operands)
    if dtype_of(kind).is_integer and kind is not dtypes.uint64:
        kind = kind if any(isinstance(x, Row | Block) for x in operands) else int
    return code.apply(function, operands, [kind] * len(operands), dtypes.bool)


def _shift(function: Callable[..., Value], code: Code, x: Any, count: Any) -> Any:
    bits = 8 * dtype_of(promoted(x, count)).size
    code.require(code.integer(count).cast(dtypes.uint64) < bits)
    return _arithmetic(function, code, x, count)


def _division(code: Code, x: Any, y: Any) -> tuple[Number, Number]:
    """Of integers, by one above zero."""
    kind, dividend, divisor = promoted(x, y), code.integer(x), code.integer(y)
    code.require(divisor > 0)
    sign = dividend >> 63
    quotient = (dividend ^ sign) // divisor ^ sign
    first, second = (
        part.cast(dtype_of(kind)) for part in (quotient, dividend - quotient * divisor)
    )
    return Number(first, kind), Number(second, kind)


def converted(kind: Kind, code: Code, x: Any) -> Any:
    return code.apply(lambda value: value, [x], [kind], kind)


def _where(code: Code, condition: Any, x: Any, y: Any) -> Any:
    kind = dtype_of(promoted(x, y))
    return code.apply(select, [condition, x, y], [dtypes.bool, kind, kind], kind)


def _absolute(x: Value) -> Value:
    return x.intrinsic("fabs") if x.dtype.is_floating else select(x < 0, -x, x)


def _picked(is_second: Callable[..., Value], code: Code, x: Any, y: Any) -> Any:
    """Python's `min` or `max`, which keeps the type of what it picks."""
    if kind_of(x) is not kind_of(y):
        raise TypeError(f"cannot pick between {kind_of(x)} and {kind_of(y)}")
    return _arithmetic(lambda a, b: select(is_second(b, a), b, a), code, x, y)


def _c_function(name: str, code: Code, x: Any) -> Number:
    result = code.k.call_c(code.k.integer(name), code.scalar(x, float), gives=dtypes.float64)
    return Number(result, dtypes.float64)


def shape_of(block: Block) -> tuple[Any, ...]:
    return tuple(Number(x, int) if isinstance(x, Value) else x for x in block.lengths)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{
        function: partial(_arithmetic, function)
        for function in (operator.add, operator.sub, operator.mul, operator.neg, operator.invert)
    },
    **{x: partial(_arithmetic, x) for x in (operator.and_, operator.or_, operator.xor)},
    **{x: partial(_shift, x) for x in (operator.lshift, operator.rshift)},
    **{x: partial(_comparison, x) for x in (operator.lt, operator.le, operator.gt, operator.ge)},
    operator.eq: partial(_comparison, Value.equals),
    operator.ne: partial(_comparison, Value.differs),
    operator.not_: lambda code, x: Number(~code.scalar(x, dtypes.bool), dtypes.bool),
    operator.truediv: partial(_on_floats, operator.truediv),
    operator.floordiv: lambda code, x, y: _division(code, x, y)[0],
    operator.mod: lambda code, x, y: _division(code, x, y)[1],
    divmod: _division,
    abs: partial(_arithmetic, _absolute),
    min: partial(_picked, operator.lt),
    max: partial(_picked, operator.gt),
    len: lambda _, block: shape_of(block)[0],
    int: partial(converted, int),
    float: partial(converted, float),
    np.where: _where,
    np.maximum: partial(_arithmetic, FORMULAS["maximum"]),
    np.minimum: partial(_arithmetic, FORMULAS["minimum"]),
    np.isfinite: partial(_comparison, lambda x: _absolute(x) < math.inf),
    np.copysign: partial(_on_floats, lambda x, y: x.intrinsic("copysign", y)),
    **{
        getattr(np, name): partial(_on_floats, operator.methodcaller("intrinsic", name))
        for name in ("sqrt", "floor", "ceil", "trunc")
    },
    **{getattr(loops, name): partial(_c_function, name) for name in C_FUNCTIONS},
}
FUNCTIONS |= {
    np.add: FUNCTIONS[operator.add],
    np.subtract: FUNCTIONS[operator.sub],
    np.multiply: FUNCTIONS[operator.mul],
    np.divide: FUNCTIONS[operator.truediv],
}
