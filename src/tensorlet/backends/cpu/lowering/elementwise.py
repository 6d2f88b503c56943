"""Elementwise ops as expressions."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import numpy as np

from tensorlet.backends.cpu.expressions import Expression, literal
from tensorlet.backends.cpu.primitives import (
    ELEMENTWISE,
    any_dtype,
    is_float,
    is_floating,
    primitive,
    value_of,
)
from tensorlet.core import dtypes
from tensorlet.graph.operation import Operation
from tensorlet.passes.half import is_half
from tensorlet.passes.static import shape_of


def _bounded(x: Expression, y: Expression, general: str, one_sided: str) -> Expression:
    """A maximum or minimum. Against a number that is no NaN it is one instruction."""
    for value, bound in ((x, y), (y, x)):
        is_number = bound.function == "constant" and not np.isnan(bound.number)
        if is_number or not value.dtype.is_floating:
            return value.apply(one_sided, bound)
    return x.apply(general, y)


def _square(x: Expression) -> Expression:
    return x * x


def _absolute(x: Expression) -> Expression:
    return x.apply("fabs") if x.dtype.is_floating else x.apply("at_least", x.apply("negate"))


def _sign(x: Expression) -> Expression:
    """A NaN stays, and either zero gives the positive one."""
    zero, one = literal(0, x.dtype), literal(1, x.dtype)
    rest = x.apply("less", 0).apply("select", zero - one, x + zero)
    return zero.apply("less", x).apply("select", one, rest)


def _reciprocal(x: Expression) -> Expression:
    return literal(1, x.dtype) / x


def _calling(function: str) -> Callable[..., Expression]:
    return lambda x, *others: x.apply(function, *others)


_ON_FLOATS: dict[str, Callable[..., Expression]] = {
    "RealDiv": _calling("divide"),
    "Sqrt": _calling("sqrt"),
    "Floor": _calling("floor"),
    "Ceil": _calling("ceil"),
    "Round": _calling("roundeven"),
    "Rint": _calling("roundeven"),
    "Exp": _calling("exp"),
    "Expm1": _calling("expm1"),
    "Log": _calling("log"),
    "Log1p": _calling("log1p"),
    "Sin": _calling("sin"),
    "Cos": _calling("cos"),
    "Tanh": _calling("tanh"),
    "Sigmoid": _calling("sigmoid"),
    "IsNan": lambda x: x.apply("not_equal", x),
    "IsInf": lambda x: x.apply("fabs").apply("equal", np.inf),
    "IsFinite": lambda x: x.apply("fabs").apply("less", np.inf),
    "Reciprocal": _reciprocal,
    "Rsqrt": lambda x: _reciprocal(x.apply("sqrt")),
}
_ON_FLOAT32 = {"Pow": _calling("power"), "Erf": _calling("erf"), "Erfc": _calling("erfc")}
_ON_NUMBERS: dict[str, Callable[..., Expression]] = {
    "AddV2": _calling("add"),
    "Sub": _calling("subtract"),
    "Mul": _calling("multiply"),
    "Neg": _calling("negate"),
    "Square": _square,
    "SquaredDifference": lambda x, y: _square(x - y),
    "Maximum": lambda x, y: _bounded(x, y, "maximum", "at_least"),
    "Minimum": lambda x, y: _bounded(x, y, "minimum", "at_most"),
    "Relu": lambda x: x.apply("at_least", 0),
    "Relu6": lambda x: x.clamp(0, 6),
    "Less": _calling("less"),
    "LessEqual": _calling("less_equal"),
    "Greater": lambda x, y: y.apply("less", x),
    "GreaterEqual": lambda x, y: y.apply("less_equal", x),
}
_ON_ANY: dict[str, Callable[..., Expression]] = {
    "Equal": _calling("equal"),
    "NotEqual": _calling("not_equal"),
    "LogicalAnd": _calling("and"),
    "LogicalOr": _calling("or"),
    "LogicalNot": _calling("not"),
    "SelectV2": _calling("select"),
}
_ON_BITS: dict[str, Callable[..., Expression]] = {
    "BitwiseAnd": _calling("and"),
    "BitwiseOr": _calling("or"),
    "BitwiseXor": _calling("xor"),
    "Invert": _calling("not"),
    "LeftShift": lambda x, y: x.apply("shift_left", y.clamp(0, 8 * x.dtype.size - 1)),
    "RightShift": lambda x, y: x.apply("shift_right", y.clamp(0, 8 * x.dtype.size - 1)),
    "PopulationCount": lambda x: x.apply("ctpop").cast(dtypes.uint8),
}


def _is_number(op: Operation) -> bool:
    return not op.inputs[0].dtype.is_bool


def _broadcasts(op: Operation) -> bool:
    """A comparison may be allowed shapes that do not fit."""
    columns = zip_longest(*(shape_of(x)[::-1] for x in op.inputs), fillvalue=1)
    longer = ([length for length in lengths if length != 1] for lengths in columns)
    return all(length == lengths[0] for lengths in longer for length in lengths)


def _register(functions: dict[str, Callable[..., Expression]], accepts: Any) -> None:
    for op_type, function in functions.items():
        register = primitive(ELEMENTWISE, op_type, accepts=accepts)
        register(lambda _, *inputs, function=function: function(*inputs))


_register(_ON_FLOATS, is_floating)
_register(_ON_FLOAT32, is_float)
_register(_ON_NUMBERS, _is_number)
_register(_ON_ANY, _broadcasts)
_register({"Abs": _absolute, "Sign": _sign}, lambda op: not op.inputs[0].dtype.is_unsigned)
_register(_ON_BITS, any_dtype)


@primitive(ELEMENTWISE, "LeakyRelu", accepts=is_floating)
def _leaky_relu(op: Operation, x: Expression) -> Expression:
    return literal(0, x.dtype).apply("less", x).apply("select", x, x * op.attrs["alpha"])


@primitive(ELEMENTWISE, "_RoundTo", accepts=lambda op: is_half(op.attrs["dtype"]))
def _round_to(op: Operation, x: Expression) -> Expression:
    return x.apply(f"round_to_{op.attrs['dtype'].name}")


def _has_safe_divisor(op: Operation) -> bool:
    divisor = op.inputs[1]
    if divisor.op.type == "_NonZero":
        return True
    is_known = divisor.dtype.is_integer and divisor.op.type == "Const"
    return is_known and bool(value_of(divisor).all())


@primitive(ELEMENTWISE, "FloorDiv", "FloorMod", accepts=_has_safe_divisor)
def _floor_divide(op: Operation, x: Expression, y: Expression) -> Expression:
    """Divides the magnitudes. With opposite signs, x // y = ~((|x| - 1) // |y|)."""
    one = literal(1, x.dtype)
    # The lanes past the end of a row hold zeros.
    quotient = x.apply("unsigned_divide", y.apply("equal", 0).apply("select", one, y))
    if not x.dtype.is_unsigned:
        signs = x.apply("xor", y).apply("shift_right", 8 * x.dtype.size - 1)
        flip = x.apply("equal", 0).apply("select", literal(0, x.dtype), signs)
        size = y.apply("equal", 0).apply("select", one, _absolute(y))
        quotient = (_absolute(x) + flip).apply("unsigned_divide", size).apply("xor", flip)
    return quotient if op.type == "FloorDiv" else x - quotient * y


def _keeps_size(op: Operation) -> bool:
    x, y = op.inputs[0].dtype, op.outputs[0].dtype
    return x.size == y.size and not (x.is_bool or y.is_bool)


@primitive(ELEMENTWISE, "Bitcast", accepts=_keeps_size, only_moves=True)
def _bitcast(op: Operation, x: Expression) -> Expression:
    return Expression("bitcast", op.outputs[0].dtype, (x,))


def _is_plain_cast(op: Operation) -> bool:
    """Not one that truncates a float, or would round twice on its way through float32."""
    x, y = op.inputs[0].dtype, op.outputs[0].dtype
    if x.is_quantized or y.is_quantized or (x.is_floating and y is dtypes.uint64):
        return False
    if op.attrs["Truncate"] and x.is_floating and y.is_floating and y.size <= x.size:
        return False
    return not is_half(y) or x.size <= 2 or x is dtypes.float32


@primitive(ELEMENTWISE, "Cast", accepts=_is_plain_cast, only_moves=True)
def _cast(op: Operation, x: Expression) -> Expression:
    dtype = op.outputs[0].dtype
    x = x.cast(dtypes.float32) if is_half(x.dtype) else x
    if x.dtype.is_floating and dtype.is_integer:
        # What x86 gives, and so TensorFlow, for a float that does not fit.
        wide = dtypes.int64 if dtype in (dtypes.int64, dtypes.uint32) else dtypes.int32
        fits = x.apply("fabs").apply("less", -wide.min)
        return fits.apply("select", x.cast(wide), literal(wide.min, wide)).cast(dtype)
    return x.cast(dtype)
