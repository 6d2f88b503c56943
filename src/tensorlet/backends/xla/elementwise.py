"""Functions of single elements and of pairs."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax

from tensorlet.backends.xla.primitives import any_dtype, is_float, is_number, primitive
from tensorlet.backends.xla.tracing import Trace
from tensorlet.graph.operation import Operation


def _widened(x: Any) -> Any:
    """As float64, in which a quotient or a root has digits enough to round rightly to float32.

    A GPU's own are off by up to two ulps. One float64 ulp more keeps LLVM from going back to them.
    """
    return x.astype(jnp.float64) * (1 + 2.0**-52)


def _is_narrow_float(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating) and x.dtype != jnp.float64


def divide(x: Any, y: Any) -> Any:
    """Rounds once, so that a whole quotient is whole."""
    if _is_narrow_float(x):
        return (x.astype(jnp.float64) / _widened(y)).astype(x.dtype)
    # XLA would multiply by the reciprocal of a broadcast divisor.
    x, y = jnp.broadcast_arrays(x, y)
    return lax.div(x, lax.optimization_barrier(y))


_OF_FLOATS: dict[str, Callable[..., Any]] = {
    "Acos": jnp.arccos,
    "Acosh": jnp.arccosh,
    "Asin": jnp.arcsin,
    "Asinh": jnp.arcsinh,
    "Atan": jnp.arctan,
    "Atan2": jnp.arctan2,
    "Atanh": jnp.arctanh,
    "Cos": jnp.cos,
    "Cosh": jnp.cosh,
    "Erf": lax.erf,
    "Erfc": lax.erfc,
    "Exp": jnp.exp,
    "Expm1": jnp.expm1,
    "Floor": jnp.floor,
    "IsFinite": jnp.isfinite,
    "IsInf": jnp.isinf,
    "IsNan": jnp.isnan,
    "Log": jnp.log,
    "Log1p": jnp.log1p,
    "MulNoNan": lambda x, y: jnp.where(y == 0, 0, x * y),
    "Pow": jnp.power,
    "Reciprocal": lambda x: divide(jnp.ones_like(x), x),
    "Rint": jnp.rint,
    "Round": jnp.rint,
    "Rsqrt": lax.rsqrt,
    "Sigmoid": lax.logistic,
    "Sin": jnp.sin,
    "Sinh": jnp.sinh,
    "Sqrt": lambda x: jnp.sqrt(_widened(x) if _is_narrow_float(x) else x),
    "Tan": jnp.tan,
    "Tanh": jnp.tanh,
    "Xdivy": lambda x, y: jnp.where(x == 0, 0, divide(x, y)),
    "Xlog1py": lambda x, y: jnp.where(x == 0, 0, x * jnp.log1p(y)),
    "Xlogy": lambda x, y: jnp.where(x == 0, 0, x * jnp.log(y)),
}
_OF_NUMBERS: dict[str, Callable[..., Any]] = {
    "Abs": jnp.abs,
    "AddV2": jnp.add,
    "BitwiseAnd": jnp.bitwise_and,
    "BitwiseOr": jnp.bitwise_or,
    "BitwiseXor": jnp.bitwise_xor,
    "Greater": jnp.greater,
    "GreaterEqual": jnp.greater_equal,
    "Invert": jnp.invert,
    "Less": jnp.less,
    "LessEqual": jnp.less_equal,
    "Maximum": jnp.maximum,
    "Minimum": jnp.minimum,
    "Mul": jnp.multiply,
    "Neg": jnp.negative,
    "Relu": lambda x: jnp.maximum(x, 0),
    "Relu6": lambda x: jnp.clip(x, 0, 6),
    "Sign": jnp.sign,
    "Square": jnp.square,
    "SquaredDifference": lambda x, y: jnp.square(x - y),
    "Sub": jnp.subtract,
}
_OF_ANYTHING: dict[str, Callable[..., Any]] = {
    "LogicalAnd": jnp.logical_and,
    "LogicalNot": jnp.logical_not,
    "LogicalOr": jnp.logical_or,
    "SelectV2": jnp.where,
}
_PLAIN = _OF_FLOATS | _OF_NUMBERS | _OF_ANYTHING


@primitive(*_OF_FLOATS, accepts=is_float)
@primitive(*_OF_NUMBERS, accepts=is_number)
@primitive(*_OF_ANYTHING, accepts=any_dtype)
def _plain(trace: Trace, op: Operation, *inputs: Any) -> Any:
    return _PLAIN[op.type](*inputs)


def _broadcasts(op: Operation) -> bool:
    x, y = (reversed(source.spec.shape or ()) for source in op.inputs)
    return all(a == b or 1 in (a, b) for a, b in zip(x, y))


@primitive("Equal", "NotEqual", accepts=_broadcasts)
def _equal(trace: Trace, op: Operation, x: Any, y: Any) -> Any:
    return x == y if op.type == "Equal" else x != y


@primitive("LeakyRelu", accepts=is_float)
def _leaky_relu(trace: Trace, op: Operation, x: Any) -> Any:
    return jnp.where(x > 0, x, x * op.attrs["alpha"])


@primitive("RealDiv", "Div", accepts=is_number)
def _divide(trace: Trace, op: Operation, x: Any, y: Any) -> Any:
    if not is_float(op):
        trace.fault_if(y == 0)
    return divide(x, y)


_OF_INTEGER_DIVISION: dict[str, Callable[..., Any]] = {
    "FloorDiv": jnp.floor_divide,
    "FloorMod": jnp.mod,
    "Mod": jnp.fmod,
    "TruncateDiv": divide,
    "TruncateMod": jnp.fmod,
}


@primitive(*_OF_INTEGER_DIVISION, accepts=lambda op: op.inputs[0].dtype.is_integer)
def _integer_division(trace: Trace, op: Operation, x: Any, y: Any) -> Any:
    trace.fault_if(y == 0)
    return _OF_INTEGER_DIVISION[op.type](x, y)


@primitive("Cast", accepts=lambda op: not op.attrs["Truncate"])
def _cast(trace: Trace, op: Operation, x: Any) -> Any:
    target = op.outputs[0].dtype
    if is_float(op) and target.is_integer:
        # XLA saturates what does not fit, where TensorFlow's CPU kernel does not.
        whole = jnp.trunc(x.astype(jnp.promote_types(x.dtype, jnp.float32)))
        trace.fault_if(~((whole >= float(target.min)) & (whole < float(target.max) + 1)))
    return x.astype(target.dtype)


@primitive("CheckNumerics", "CheckNumericsV2", accepts=is_float)
def _check_numerics(trace: Trace, op: Operation, x: Any) -> Any:
    trace.fault_if(~jnp.isfinite(x))
    return x
