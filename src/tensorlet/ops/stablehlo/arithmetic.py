"""The rules of the elementwise ops."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.ops.gradient_support import cast
from tensorlet.ops.stablehlo import idioms, scalars
from tensorlet.ops.stablehlo.dims import Dim, clamped, is_at_most, settled
from tensorlet.ops.stablehlo.instruction import Instruction, rule
from tensorlet.ops.stablehlo.scalars import bit_width, extreme, widening
from tensorlet.ops.stablehlo.values import (
    INDEX_DTYPES,
    Value,
    elementwise,
    filled,
    of_items,
    value_of,
)


def _by_kind(on_bools: str, on_integers: str) -> Callable[..., Any]:
    return lambda x, *y: getattr(raw, on_bools if x.dtype.is_bool else on_integers)(x, *y)


def _op(op_type: str) -> Callable[..., Any]:
    return lambda *operands: getattr(raw, op_type)(*operands)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": scalars.absolute,
    "add": scalars.add,
    "and": _by_kind("LogicalAnd", "BitwiseAnd"),
    "atan2": scalars.atan2,
    "cbrt": scalars.cube_root,
    "ceil": _op("Ceil"),
    "cosine": _op("Cos"),
    "divide": idioms.divide,
    "exponential": _op("Exp"),
    "exponential_minus_one": _op("Expm1"),
    "floor": _op("Floor"),
    "imag": scalars.imaginary,
    "is_finite": _op("IsFinite"),
    "log": _op("Log"),
    "log_plus_one": _op("Log1p"),
    "logistic": _op("Sigmoid"),
    "maximum": idioms.maximum,
    "minimum": idioms.minimum,
    "multiply": scalars.multiply,
    "negate": scalars.negate,
    "not": _by_kind("LogicalNot", "Invert"),
    "or": _by_kind("LogicalOr", "BitwiseOr"),
    "power": scalars.power,
    "real": scalars.real,
    "remainder": scalars.remainder,
    "round_nearest_afz": scalars.round_half_away,
    "round_nearest_even": _op("Rint"),
    "rsqrt": _op("Rsqrt"),
    "sign": scalars.sign,
    "sine": _op("Sin"),
    "sqrt": _op("Sqrt"),
    "subtract": _op("Sub"),
    "tan": _op("Tan"),
    "tanh": _op("Tanh"),
    "xor": _by_kind("NotEqual", "BitwiseXor"),
}
_ON_BITS: dict[str, Callable[..., Any]] = {
    "count_leading_zeros": scalars.count_leading_zeros,
    "popcnt": scalars.count_ones,
    "shift_left": scalars.shift_left,
    "shift_right_arithmetic": scalars.shift_right_arithmetic,
    "shift_right_logical": scalars.shift_right_logical,
}
_UNSIGNED = {1: dtypes.bool} | {n: dtypes.as_dtype(f"uint{n}") for n in (2, 4, 8, 16, 32, 64)}
_ON_ITEMS: dict[str, Callable[..., Dim]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
}


def apply(name: str, *operands: Value) -> Value:
    """An elementwise op without attributes."""
    if any(x.dtype is not operands[0].dtype for x in operands):
        raise InvalidArgumentError(f"the dtypes of {list(operands)} differ")
    is_linear = name != "multiply" or any(x.number is not None for x in operands)
    if name in _ON_ITEMS and is_linear and (found := _on_items(_ON_ITEMS[name], *operands)):
        return found
    if len(operands) == 2:
        for x, y in (operands, operands[::-1]):
            if x.rank >= y.rank and y.number is not None and y.number == neutral(name, y.dtype):
                return x
    return elementwise(function_of(name), *operands)


def function_of(name: str) -> Callable[..., Any]:
    """An elementwise op without attributes, on graph tensors."""
    return _ON_BITS.get(name) or widening(_FUNCTIONS[name])


def neutral(name: str, dtype: DType) -> Any:
    """The operand that leaves the other one as it is, even a negative zero or a NaN; or None."""
    if dtype.is_complex:
        return None
    if name in ("maximum", "minimum"):
        return extreme(dtype, is_highest=name == "minimum")
    if name in ("add", "or", "xor"):
        return None if dtype.is_floating else 0
    return 1 if name == "multiply" or (name == "and" and dtype.is_bool) else None


def _on_items(compute: Callable[..., Dim], *operands: Value) -> Value | None:
    """Arithmetic on lengths and indices stays symbolic."""
    dims = max((x.dims for x in operands), key=len)
    if operands[0].dtype not in INDEX_DTYPES or len(dims) > 1:
        return None
    columns: list[Any] = [x.broadcast(dims).items for x in operands]
    if None in columns:
        return None
    return of_items(list(map(compute, *columns)), operands[0].dtype, is_scalar=not dims)


def _is_exact(x: Value) -> bool:
    """Whether its items are what their sums say, with no overflow."""
    found = x.items if isinstance(x.source, tuple | np.ndarray) else None
    return found is not None and all(isinstance(n, int) or n.is_made_of_lengths for n in found)


@rule(*_FUNCTIONS, *_ON_BITS)
def _plain(op: Instruction, *operands: Value) -> Value:
    return apply(op.name, *operands)


@rule("complex")
def _complex(op: Instruction, real: Value, imaginary: Value) -> Value:
    return elementwise(partial(raw.Complex, Tout=op.dtype), real, imaginary)


@rule("clamp")
def _clamp(op: Instruction, low: Value, x: Value, high: Value) -> Value:
    def on_items(first: Dim, item: Dim, last: Dim) -> Dim:
        return clamped(first, settled(item, x.dtype), last)

    found = _on_items(on_items, low, x, high) if _is_exact(low) and _is_exact(high) else None
    return found or apply("minimum", apply("maximum", x, low), high)


def compare(direction: str, x: Value, y: Value) -> Value:
    are_lengths = direction == "LT" and not x.rank and _is_exact(x) and _is_exact(y)
    if are_lengths and is_at_most(y.as_dims()[0], x.as_dims()[0]):
        return filled(False, dtypes.bool)  # JAX asks whether a loop's counter is negative.
    return elementwise(widening(partial(scalars.compare, direction)), x, y)


@rule("compare")
def _compare(op: Instruction, x: Value, y: Value) -> Value:
    if op.attrs.get("compare_type") == "TOTALORDER" and x.dtype.is_floating:
        x, y = (elementwise(scalars.in_total_order, side) for side in (x, y))
    return compare(op.attrs["comparison_direction"], x, y)


@rule("select")
def _select(op: Instruction, condition: Value, x: Value, y: Value) -> Value:
    if condition.number is not None:
        return x if condition.number else y
    return elementwise(idioms.select, condition, x, y)


def convert(x: Value, dtype: DType) -> Value:
    if x.dtype is dtype:
        return x
    if dtype in INDEX_DTYPES and isinstance(x.source, tuple) and _is_exact(x):
        return of_items(x.as_dims(), dtype, is_scalar=not x.rank)
    return elementwise(lambda tensor: scalars.convert(tensor, dtype), x)


@rule("convert", "uniform_quantize", "uniform_dequantize")
def _convert(op: Instruction, x: Value) -> Value:
    return convert(x, op.dtype)


@rule("bitcast_convert")
def _bitcast(op: Instruction, x: Value) -> Value:
    return bitcast(x, op.types[0].dtype)  # type: ignore[union-attr]


def bitcast(x: Value, dtype: DType) -> Value:
    if dtype is x.dtype:
        return x
    old, new = bit_width(x.dtype), bit_width(dtype)
    if old == new:
        return elementwise(lambda tensor: _as_bits_of(tensor, dtype), x)
    dims = (*x.dims, old // new) if old > new else x.dims[:-1]
    if min(old, new) >= 8:
        return value_of(_as_bits_of(x.tensor, dtype), dims)
    # Several values share a byte, the first in the lowest bits.
    wide, narrow = (_UNSIGNED[bits] for bits in (max(old, new), min(old, new)))
    shifts = np.arange(0, max(old, new), min(old, new)).astype(wide.dtype)
    if old > new:
        parts = raw.RightShift(raw.ExpandDims(_as_bits_of(x.tensor, wide), -1), shifts)
        parts = raw.BitwiseAnd(parts, 2**new - 1)
        return value_of(_as_bits_of(cast(parts, narrow), dtype), dims)
    parts = raw.LeftShift(cast(_as_bits_of(x.tensor, narrow), wide), shifts)
    return value_of(_as_bits_of(raw.Sum(parts, -1), dtype), dims)


def _as_bits_of(x: Any, dtype: DType) -> Any:
    are_whole = all(kind.is_integer or kind.is_bool for kind in (x.dtype, dtype))
    if are_whole and bit_width(x.dtype) == bit_width(dtype):
        return cast(x, dtype)
    is_narrow = any(scalars.working_dtype(kind) is not kind for kind in (x.dtype, dtype))
    return raw._BitcastNarrow(x, type=dtype) if is_narrow else raw.Bitcast(x, type=dtype)


@rule("reduce_precision")
def _reduce_precision(op: Instruction, x: Value) -> Value:
    bits = op.integer("exponent_bits"), op.integer("mantissa_bits")
    return elementwise(widening(lambda tensor: scalars.reduce_precision(tensor, *bits)), x)
