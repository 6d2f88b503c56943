"""Arithmetic, comparison and logic, element by element."""

import functools
import math
from collections.abc import Callable
from typing import Any

from keras.src.backend.common.backend_utils import vectorize_impl

import tensorlet as tl
from keras_tensorlet.src.ops.control import vectorized_map, while_loop
from keras_tensorlet.src.ops.tensors import (
    apply,
    as_float,
    as_number,
    cast,
    convert_to_tensor,
    promote,
    widened,
)
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidTypeError


def _on_floats(op_type: str) -> Callable[[Any], Any]:
    return lambda x: apply(op_type, [as_float(x)])


def _promoting(op_type: str, *, floating: bool = False) -> Callable[[Any, Any], Any]:
    return lambda x1, x2: apply(op_type, promote(x1, x2, floating=floating))


def _on_booleans(op_type: str) -> Callable[..., Any]:
    return lambda *xs: getattr(raw, op_type)(*(cast(x, "bool") for x in xs))


arccos = _on_floats("Acos")
arccosh = _on_floats("Acosh")
arcsin = _on_floats("Asin")
arcsinh = _on_floats("Asinh")
arctan = _on_floats("Atan")
arctanh = _on_floats("Atanh")
ceil = _on_floats("Ceil")
cos = _on_floats("Cos")
cosh = _on_floats("Cosh")
exp = _on_floats("Exp")
expm1 = _on_floats("Expm1")
floor = _on_floats("Floor")
i0 = _on_floats("BesselI0")
log = _on_floats("Log")
log1p = _on_floats("Log1p")
reciprocal = _on_floats("Reciprocal")
sin = _on_floats("Sin")
sinh = _on_floats("Sinh")
sqrt = _on_floats("Sqrt")
tan = _on_floats("Tan")
tanh = _on_floats("Tanh")

add = _promoting("AddV2")
subtract = _promoting("Sub")
multiply = _promoting("Mul")
divide = true_divide = _promoting("RealDiv", floating=True)
divide_no_nan = _promoting("DivNoNan", floating=True)
floor_divide = _promoting("FloorDiv")
power = _promoting("Pow")
maximum = _promoting("Maximum")
minimum = _promoting("Minimum")
arctan2 = _promoting("Atan2", floating=True)
equal = _promoting("Equal")
not_equal = _promoting("NotEqual")
greater = _promoting("Greater")
greater_equal = _promoting("GreaterEqual")
less = _promoting("Less")
less_equal = _promoting("LessEqual")
bitwise_and = _promoting("BitwiseAnd")
bitwise_or = _promoting("BitwiseOr")
bitwise_xor = _promoting("BitwiseXor")
left_shift = bitwise_left_shift = _promoting("LeftShift")
right_shift = bitwise_right_shift = _promoting("RightShift")

logical_and = _on_booleans("LogicalAnd")
logical_or = _on_booleans("LogicalOr")
logical_xor = _on_booleans("NotEqual")
logical_not = _on_booleans("LogicalNot")


def absolute(x: Any) -> Any:
    x = convert_to_tensor(x)
    return x if x.dtype.is_bool or x.dtype.is_unsigned else tl.abs(x)


abs = absolute


def negative(x: Any) -> Any:
    return apply("Neg", [convert_to_tensor(x)])


def sign(x: Any) -> Any:
    return apply("Sign", [convert_to_tensor(x)])


def signbit(x: Any) -> Any:
    x = convert_to_tensor(x)
    return tl.bitcast(x, f"int{x.dtype.size * 8}") < 0 if x.dtype.is_floating else less(x, 0)


def square(x: Any) -> Any:
    return apply("Square", [as_number(x)])


def mod(x1: Any, x2: Any) -> Any:
    return apply("FloorMod", [as_number(x) for x in promote(x1, x2)])


def bitwise_invert(x: Any) -> Any:
    return ~convert_to_tensor(x)


bitwise_not = bitwise_invert


def log2(x: Any) -> Any:
    return log(x) / math.log(2)


def log10(x: Any) -> Any:
    return log(x) / math.log(10)


def logaddexp(x1: Any, x2: Any) -> Any:
    x1, x2 = promote(x1, x2, floating=True)
    gap = x1 - x2
    larger = tl.where(gap > 0, x1, x2)
    smooth = larger + log1p(exp(tl.where(gap > 0, -gap, gap)))
    return tl.where(isnan(gap), x1 + x2, smooth)


def logaddexp2(x1: Any, x2: Any) -> Any:
    x1, x2 = promote(x1, x2, floating=True)
    natural = logaddexp(widened(x1) * math.log(2), widened(x2) * math.log(2))
    return cast(natural / math.log(2), x1.dtype)


def sinc(x: Any) -> Any:
    x = as_float(x) * math.pi
    is_zero = tl.equal(x, 0)
    return tl.where(is_zero, 1, sin(x) / tl.where(is_zero, 1, x))


def heaviside(x1: Any, x2: Any) -> Any:
    x1, x2 = promote(x1, x2, floating=True)
    return tl.where(tl.equal(x1, 0), x2, tl.where(isnan(x1), x1, cast(x1 > 0, x1.dtype)))


def ldexp(x1: Any, x2: Any) -> Any:
    x2 = convert_to_tensor(x2)
    if not x2.dtype.is_integer:
        raise InvalidTypeError(f"ldexp exponent must be an integer type, not {x2.dtype}")
    x1, _ = promote(x1, x2, floating=True)
    return cast(cast(x1, "float64") * 2 ** cast(x2, "float64"), x1.dtype)


def nextafter(x1: Any, x2: Any) -> Any:
    x1, x2 = promote(x1, x2, floating=True)
    if x1.dtype.size >= 4:
        return raw.NextAfter(x1, x2)
    # The next 16-bit float has the next bit pattern, away from zero or toward it.
    x1 = tl.where(tl.equal(x1, 0), x2 * 0, x1)
    outward = cast(tl.equal(x1, 0) | tl.equal(x2 > x1, x1 > 0), "int16")
    moved = tl.bitcast(tl.bitcast(x1, tl.int16) + 2 * outward - 1, x1.dtype)
    return tl.where(isnan(x1) | isnan(x2), x1 + x2, tl.where(tl.equal(x1, x2), x2, moved))


def lcm(x1: Any, x2: Any) -> Any:
    x1, x2 = (absolute(x) for x in promote(x1, x2))
    if not x1.dtype.is_integer:
        raise InvalidTypeError(f"Arguments to lcm must be integers, not {x1.dtype}")

    def euclid(a: Any, b: Any) -> Any:
        return tl.where(equal(b, 0), a, b), mod(tl.where(equal(b, 0), b, a), maximum(b, 1))

    start = (x1 + tl.zeros_like(x2), x2 + tl.zeros_like(x1))
    divisor, _ = while_loop(lambda _, b: tl.reduce_any(not_equal(b, 0)), euclid, start)
    return multiply(floor_divide(x1, maximum(divisor, 1)), x2)


def round(x: Any, decimals: int = 0) -> Any:
    x = convert_to_tensor(x)
    if not x.dtype.is_floating and decimals >= 0:
        return x
    if not decimals:
        return raw.Round(x)
    wide, scale = (
        widened(x) if x.dtype.is_floating else cast(x, "float64"),
        10.0 ** math.fabs(decimals),
    )
    rounded = raw.Round(wide * scale) / scale if decimals > 0 else raw.Round(wide / scale) * scale
    return cast(rounded, x.dtype)


def trunc(x: Any) -> Any:
    x = convert_to_tensor(x)
    return tl.where(x < 0, ceil(x), floor(x)) if x.dtype.is_floating else x


def clip(x: Any, x_min: Any, x_max: Any) -> Any:
    x = as_number(x)
    if x_max is not None:
        x = minimum(x, _bound(x_max, x))
    return x if x_min is None else maximum(x, _bound(x_min, x))


def _bound(limit: Any, x: Any) -> Any:
    if x.dtype.is_integer and isinstance(limit, int):
        return min(max(limit, x.dtype.min), x.dtype.max)
    return cast(limit, x.dtype) if x.dtype.is_floating else limit


def _float_test(op_type: str, otherwise: bool) -> Callable[[Any], Any]:
    def test(x: Any) -> Any:
        x = convert_to_tensor(x)
        if x.dtype.is_complex:
            return (logical_and if otherwise else logical_or)(test(real(x)), test(imag(x)))
        return apply(op_type, [x]) if x.dtype.is_floating else tl.fill(tl.shape(x), otherwise)

    return test


isfinite = _float_test("IsFinite", True)
isinf = _float_test("IsInf", False)
isnan = _float_test("IsNan", False)


def isposinf(x: Any) -> Any:
    return isinf(x) & greater(x, 0)


def isneginf(x: Any) -> Any:
    return isinf(x) & less(x, 0)


def isreal(x: Any) -> Any:
    return equal(imag(x), 0)


def isclose(
    x1: Any, x2: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    x1, x2 = promote(x1, x2, floating=True)
    is_near = absolute(x1 - x2) <= atol + rtol * absolute(x2)
    close = (is_near & isfinite(x2)) | tl.equal(x1, x2)
    return close | (isnan(x1) & isnan(x2)) if equal_nan else close


def nan_to_num(x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = convert_to_tensor(x)
    if not x.dtype.is_floating:
        return x
    y = tl.where(isnan(x), cast(nan, x.dtype), x)
    y = tl.where(isposinf(x), cast(x.dtype.max if posinf is None else posinf, x.dtype), y)
    return tl.where(isneginf(x), cast(x.dtype.min if neginf is None else neginf, x.dtype), y)


def real(x: Any) -> Any:
    x = convert_to_tensor(x)
    return tl.math.real(x) if x.dtype.is_complex else x


def imag(x: Any) -> Any:
    x = convert_to_tensor(x)
    return tl.math.imag(x) if x.dtype.is_complex else tl.zeros_like(x)


def conjugate(x: Any) -> Any:
    x = convert_to_tensor(x)
    return raw.Conj(x) if x.dtype.is_complex else x


conj = conjugate


def vectorize(pyfunc: Any, *, excluded: Any = None, signature: str | None = None) -> Any:
    def over_first_axis(function: Any, in_axes: Any = 0) -> Any:
        def mapped(*args: Any) -> Any:
            axes = in_axes if isinstance(in_axes, list | tuple) else [in_axes] * len(args)
            moving = {i: x for i, (x, axis) in enumerate(zip(args, axes)) if axis is not None}
            fixed = dict(enumerate(args))
            return vectorized_map(lambda items: function(*(fixed | items).values()), moving)

        return functools.wraps(function)(mapped)

    return vectorize_impl(pyfunc, over_first_axis, excluded=excluded, signature=signature)
