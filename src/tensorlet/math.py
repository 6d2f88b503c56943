"""Elementwise functions, reductions and scans, with the names and arguments of `tf.math`."""

from collections.abc import Iterable
from typing import Any, Protocol

from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidTypeError
from tensorlet.everyday import support as _support
from tensorlet.everyday.support import binary as _binary
from tensorlet.everyday.support import unary as _unary
from tensorlet.ops.gradient_support import cast as _cast

negative = _unary("Neg", "-x.")
sign = _unary("Sign", "-1, 0 or 1, by the sign of x.")
square = _unary("Square", "x * x.")
sqrt = _unary("Sqrt", "The square root.")
rsqrt = _unary("Rsqrt", "1 / sqrt(x).")
reciprocal = _unary("Reciprocal", "1 / x.")
exp = _unary("Exp", "e to the power of x.")
expm1 = _unary("Expm1", "exp(x) - 1, exact near zero.")
log = _unary("Log", "The natural logarithm.")
log1p = _unary("Log1p", "log(1 + x), exact near zero.")
sin = _unary("Sin", "The sine of radians.")
cos = _unary("Cos", "The cosine of radians.")
tan = _unary("Tan", "The tangent of radians.")
asin = _unary("Asin", "The inverse sine.")
acos = _unary("Acos", "The inverse cosine.")
atan = _unary("Atan", "The inverse tangent.")
sinh = _unary("Sinh", "The hyperbolic sine.")
cosh = _unary("Cosh", "The hyperbolic cosine.")
tanh = _unary("Tanh", "The hyperbolic tangent.")
asinh = _unary("Asinh", "The inverse hyperbolic sine.")
acosh = _unary("Acosh", "The inverse hyperbolic cosine.")
atanh = _unary("Atanh", "The inverse hyperbolic tangent.")
sigmoid = _unary("Sigmoid", "1 / (1 + exp(-x)).")
erf = _unary("Erf", "The error function.")
erfc = _unary("Erfc", "1 - erf(x).")
lgamma = _unary("Lgamma", "The logarithm of the gamma function's magnitude.")
digamma = _unary("Digamma", "The derivative of lgamma.")
floor = _unary("Floor", "The nearest integer at or below x.")
ceil = _unary("Ceil", "The nearest integer at or above x.")
round = _unary("Round", "The nearest integer; halves go to the even one.")
is_nan = _unary("IsNan", "Whether x is not a number.")
is_inf = _unary("IsInf", "Whether x is infinite.")
is_finite = _unary("IsFinite", "Whether x is neither infinite nor NaN.")
logical_not = _unary("LogicalNot", "Not x.")

subtract = _binary("Sub", "x - y.")
multiply = _binary("Mul", "x * y.")
divide_no_nan = _binary("DivNoNan", "x / y, and 0 where y is 0.")
multiply_no_nan = _binary("MulNoNan", "x * y, and 0 where y is 0.")
floordiv = _binary("FloorDiv", "x // y, rounded down.")
floormod = mod = _binary("FloorMod", "x % y, with the sign of y.")
pow = _binary("Pow", "x ** y.")
maximum = _binary("Maximum", "The larger of x and y.")
minimum = _binary("Minimum", "The smaller of x and y.")
squared_difference = _binary("SquaredDifference", "(x - y) ** 2.")
xlogy = _binary("Xlogy", "x * log(y), and 0 where x is 0.")
equal = _binary("Equal", "x == y.")
not_equal = _binary("NotEqual", "x != y.")
less = _binary("Less", "x < y.")
less_equal = _binary("LessEqual", "x <= y.")
greater = _binary("Greater", "x > y.")
greater_equal = _binary("GreaterEqual", "x >= y.")
logical_and = _binary("LogicalAnd", "x and y.")
logical_or = _binary("LogicalOr", "x or y.")


def logical_xor(x: Any, y: Any, name: str | None = None) -> Any:
    """x or y, but not both."""
    return raw.NotEqual(x, y, T=dtypes.bool, name=name)


def add(x: Any, y: Any, name: str | None = None) -> Any:
    """x + y. Strings are joined."""
    dtype = getattr(x, "dtype", None)
    if not isinstance(dtype, dtypes.DType):
        x, y = _support.operands(x, y)
        dtype = x.dtype
    return (raw.Add if dtype is dtypes.string else raw.AddV2)(x, y, name=name)


def add_n(inputs: Iterable[Any], name: str | None = None) -> Any:
    """The sum of tensors of one shape."""
    return raw.AddN(list(inputs), name=name)


def divide(x: Any, y: Any, name: str | None = None) -> Any:
    """x / y. Integers give floats."""
    x, y = _support.operands(x, y)
    return _support.named(x / y, name) if x.dtype.is_integer else raw.RealDiv(x, y, name=name)


truediv = divide


def abs(x: Any, name: str | None = None) -> Any:
    """The magnitude, which is real for complex numbers too."""
    x = convert(x)
    if x.dtype.is_complex:
        return raw.ComplexAbs(x, Tout=x.dtype.real_dtype, name=name)
    return raw.Abs(x, name=name)


def atan2(y: Any, x: Any, name: str | None = None) -> Any:
    """The angle of the point (x, y), from -pi to pi."""
    return raw.Atan2(y, x, name=name)


def softplus(features: Any, name: str | None = None) -> Any:
    """log(1 + exp(features))."""
    return raw.Softplus(features, name=name)


def log_sigmoid(x: Any, name: str | None = None) -> Any:
    """log(sigmoid(x)), exact for large negative x."""
    return raw.Neg(raw.Softplus(raw.Neg(x)), name=name)


def complex(real: Any, imag: Any, name: str | None = None) -> Any:
    """real + i * imag."""
    real, imag = _support.operands(real, imag)
    dtype = dtypes.complex128 if real.dtype is dtypes.float64 else dtypes.complex64
    return raw.Complex(real, imag, Tout=dtype, name=name)


def real(input: Any, name: str | None = None) -> Any:
    """The real part."""
    x = convert(input)
    return raw.Real(x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else x


def imag(input: Any, name: str | None = None) -> Any:
    """The imaginary part."""
    x = convert(input)
    if x.dtype.is_complex:
        return raw.Imag(x, Tout=x.dtype.real_dtype, name=name)
    return raw.ZerosLike(x, name=name)


def conj(x: Any, name: str | None = None) -> Any:
    """The complex conjugate."""
    x = convert(x)
    return raw.Conj(x, name=name) if x.dtype.is_complex else x


def angle(input: Any, name: str | None = None) -> Any:
    """The phase, from -pi to pi."""
    x = convert(input)
    if x.dtype.is_complex:
        return raw.Angle(x, Tout=x.dtype.real_dtype, name=name)
    return raw.Atan2(raw.ZerosLike(x), x + 0, name=name)  # Adding zero makes -0.0 positive.


class _Reduction(Protocol):
    def __call__(
        self, input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
    ) -> Any: ...


def _reduction(op_type: str, what: str) -> _Reduction:
    def function(
        input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
    ) -> Any:
        x = convert(input_tensor)
        axes = _support.reduced_axes(x, axis)
        return getattr(raw, op_type)(x, axes, keep_dims=bool(keepdims), name=name)

    return _support.described(function, f"{what} over `axis`; by default over all axes.")


reduce_sum = _reduction("Sum", "The sum")
reduce_mean = _reduction("Mean", "The mean")
reduce_prod = _reduction("Prod", "The product")
reduce_max = _reduction("Max", "The largest element")
reduce_min = _reduction("Min", "The smallest element")
reduce_all = _reduction("All", "Whether all elements are true")
reduce_any = _reduction("Any", "Whether any element is true")


def reduce_variance(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Any:
    """The mean squared distance from the mean."""
    x = convert(input_tensor)
    if not (x.dtype.is_floating or x.dtype.is_complex):
        raise InvalidTypeError(f"a variance needs real or complex numbers, not {x.dtype.name}")
    distances = x - reduce_mean(x, axis, keepdims=True)
    return reduce_mean(real(conj(distances) * distances), axis, keepdims, name)


def reduce_std(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Any:
    """The square root of the variance."""
    return raw.Sqrt(reduce_variance(input_tensor, axis, keepdims), name=name)


def reduce_logsumexp(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Any:
    """log(sum(exp(x))), without overflow."""
    x = convert(input_tensor)
    largest = raw.StopGradient(reduce_max(x, axis, keepdims=True))
    shift = raw.SelectV2(raw.IsFinite(largest), largest, 0)
    result = raw.Log(reduce_sum(raw.Exp(x - shift), axis, keepdims))
    return raw.AddV2(result, shift if keepdims else reduce_sum(shift, axis), name=name)


def count_nonzero(
    input: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Any:
    """How many elements are not zero, False or empty."""
    x = convert(input)
    flags = raw.Cast(raw.NotEqual(x, raw.ZerosLike(x)), DstT=dtypes.int64)
    count = reduce_sum(flags, axis, bool(keepdims))
    return _support.named(_cast(count, dtypes.as_dtype(dtype)), name)


def argmax(
    input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None
) -> Any:
    """The first index of the largest element along `axis`, which is 0 by default."""
    return raw.ArgMax(input, 0 if axis is None else axis, output_type=output_type, name=name)


def argmin(
    input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None
) -> Any:
    """The first index of the smallest element along `axis`, which is 0 by default."""
    return raw.ArgMin(input, 0 if axis is None else axis, output_type=output_type, name=name)


def top_k(
    input: Any,
    k: Any = 1,
    sorted: bool = True,
    index_type: Any = dtypes.int32,
    name: str | None = None,
) -> Any:
    """The `values` and `indices` of the `k` largest elements along the last axis."""
    return raw.TopKV2(input, k, sorted=sorted, index_type=index_type, name=name)


def in_top_k(targets: Any, predictions: Any, k: Any, name: str | None = None) -> Any:
    """For each row of `predictions`, whether its target class is among the `k` largest."""
    return raw.InTopKV2(predictions, targets, k, name=name)


def cumsum(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Any:
    """Running sums along an axis."""
    return raw.Cumsum(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def cumprod(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Any:
    """Running products along an axis."""
    return raw.Cumprod(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def segment_sum(data: Any, segment_ids: Any, name: str | None = None) -> Any:
    """The sum of the rows of each id. The ids must be sorted."""
    return raw.SegmentSum(data, segment_ids, name=name)


def segment_mean(data: Any, segment_ids: Any, name: str | None = None) -> Any:
    """The mean of the rows of each id. The ids must be sorted."""
    return raw.SegmentMean(data, segment_ids, name=name)


def unsorted_segment_sum(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Any:
    """The sum of the rows of each id below `num_segments`. A negative id drops its row."""
    return raw.UnsortedSegmentSum(data, segment_ids, num_segments, name=name)


def l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12, name: str | None = None) -> Any:
    """`x` over its Euclidean norm along `axis`, or over `sqrt(epsilon)` if that is larger."""
    x = convert(x)
    squares = reduce_sum(real(conj(x) * x), axis, keepdims=True)
    return raw.Mul(x, _cast(raw.Rsqrt(raw.Maximum(squares, epsilon)), x.dtype), name=name)


_support.name_functions(globals())
