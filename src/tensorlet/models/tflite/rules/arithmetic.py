"""Arithmetic and comparisons of two tensors that broadcast."""

from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.models.tflite.node import Node, Value, checked_scale, required, rule
from tensorlet.models.tflite.quantization import (
    every_value,
    lookup,
    multiplier_attrs,
    output_attrs,
    ratio,
    whole_log2,
)
from tensorlet.models.tflite.rules.activations import activate
from tensorlet.ops.lite.rescale import rescale

Q15_PRODUCT = 1 << 16
"""The multiplier that makes _LiteMul a product of 16-bit fixed-point numbers."""


def _quantized_attrs(node: Node, x: Value, y: Value) -> dict[str, Any]:
    return {
        "x_zero_point": x.zero_point,
        "y_zero_point": y.zero_point,
        **output_attrs(node.result, node.options.get("activation", "NONE")),
    }


def _correct_result_type(node: Node, x: Value) -> None:
    if node.result.dtype.is_floating:
        node.scope.retype(node.operator.outputs[0], x.dtype)


@rule("ADD", "SUB")
def add(node: Node, x: Value, y: Value) -> Any:
    if not x.is_quantized:
        return activate(x + y if node.name == "ADD" else x - y, node.options["activation"])
    _correct_result_type(node, x)
    scaling = _power_of_two_scaling(node, x, y)
    if scaling is None:
        scaling = _common_scaling(node, x, y, left_shift=20 if x.dtype.size == 1 else 15)
    combine = "add" if node.name == "ADD" else "subtract"
    return raw._LiteAdd(x, y, combine=combine, **scaling, **_quantized_attrs(node, x, y))


def _common_scaling(
    node: Node, x: Value, y: Value, left_shift: int, power: int = 1
) -> dict[str, int]:
    """Brings both inputs to twice the larger of their scales."""
    common = 2 * float(max(x.scale, y.scale))
    result_scale = float(checked_scale(node.result))
    return {
        "left_shift": left_shift,
        **multiplier_attrs(float(x.scale) / common, "x_"),
        **multiplier_attrs(float(y.scale) / common, "y_"),
        **multiplier_attrs((common / 2**left_shift) ** power / result_scale),
    }


def _power_of_two_scaling(node: Node, x: Value, y: Value) -> dict[str, int] | None:
    """The older int16 form, which only shifts one input down to the result's scale."""
    if x.dtype is not dtypes.int16 or not node.options["pot_scale_int16"]:
        return None
    of_x, of_y, of_result = map(whole_log2, (x.scale, y.scale, checked_scale(node.result)))
    if of_x is None or of_y is None or of_result is None or max(of_x, of_y) != of_result:
        return None
    half = 1 << 30
    return {
        "left_shift": 1,
        "x_multiplier": half,
        "x_shift": of_x - of_result,
        "y_multiplier": half,
        "y_shift": of_y - of_result,
        **multiplier_attrs(1),
    }


@rule("SQUARED_DIFFERENCE")
def squared_difference(node: Node, x: Value, y: Value) -> Any:
    if not x.is_quantized:
        return raw.SquaredDifference(x, y)
    scaling = _common_scaling(node, x, y, left_shift=7 if x.dtype.size == 1 else 0, power=2)
    attrs = _quantized_attrs(node, x, y)
    return raw._LiteAdd(x, y, combine="squared_difference", **scaling, **attrs)


@rule("MUL")
def multiply(node: Node, x: Value, y: Value) -> Any:
    if not x.is_quantized:
        return activate(x * y, node.options["activation"])
    _correct_result_type(node, x)
    scaling = multiplier_attrs(ratio(node.result, x.scale, y.scale))
    if x.dtype is dtypes.int16 and node.result.dtype.size == 1:
        scaling = {"multiplier": Q15_PRODUCT, "shift": -8}
    return raw._LiteMul(x, y, **scaling, **_quantized_attrs(node, x, y))


@rule("DIV")
def divide(node: Node, x: Value, y: Value) -> Any:
    if not x.is_quantized:
        quotient = raw.Div(x, y) if x.dtype.is_integer else raw.RealDiv(x, y)
        return activate(quotient, node.options["activation"])
    scaling = multiplier_attrs(ratio(node.result, x.scale) / float(y.scale))
    return raw._LiteDiv(x, y, **scaling, **_quantized_attrs(node, x, y))


_COMPARISONS = {
    "EQUAL": "Equal",
    "NOT_EQUAL": "NotEqual",
    "LESS": "Less",
    "LESS_EQUAL": "LessEqual",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterEqual",
}


@rule(*_COMPARISONS)
def compare(node: Node, x: Value, y: Value) -> Any:
    comparison = getattr(raw, _COMPARISONS[node.name])
    # LiteRT orders int16 values as they are stored, whatever their scales.
    if x.is_quantized and (x.dtype.size == 1 or node.name in ("EQUAL", "NOT_EQUAL")):
        return comparison(_in_256ths(x), _in_256ths(y))
    return comparison(x, y)


def _in_256ths(x: Value) -> Any:
    return lookup(x, rescale((every_value(x.dtype) - x.zero_point) << 8, x.scale), dtypes.int32)


@rule("ADD_N")
def add_n(node: Node, *terms: Value | None) -> Any:
    values = required(terms)
    if values[0].is_quantized:
        raise UnimplementedError("quantised inputs")
    return raw.AddN(values)


_UNQUANTIZED = {
    "ATAN2": "Atan2",
    "BITWISE_XOR": "BitwiseXor",
    "CEIL": "Ceil",
    "FLOOR": "Floor",
    "FLOOR_DIV": "FloorDiv",
    "FLOOR_MOD": "FloorMod",
    "LOGICAL_AND": "LogicalAnd",
    "LOGICAL_NOT": "LogicalNot",
    "LOGICAL_OR": "LogicalOr",
    "NEG": "Neg",
    "POW": "Pow",
    "RIGHT_SHIFT": "RightShift",
    "ROUND": "Round",
    "SIGN": "Sign",
    "SQUARE": "Square",
}
"""The operators that are one TensorFlow op, and know nothing of scales."""


@rule(*_UNQUANTIZED)
def unquantized(node: Node, *inputs: Value | None) -> Any:
    values = required(inputs)
    if any(value.is_quantized and (value.scale, value.zero_point) != (1, 0) for value in values):
        raise UnimplementedError("quantised inputs")
    return getattr(raw, _UNQUANTIZED[node.name])(*values)


@rule("REAL", "IMAG", "COMPLEX_ABS")
def complex_part(node: Node, x: Value) -> Any:
    if not x.dtype.is_complex:
        raise InvalidArgumentError(f"its input must be complex, but is {x.dtype}")
    part = {"REAL": raw.Real, "IMAG": raw.Imag, "COMPLEX_ABS": raw.ComplexAbs}[node.name]
    return part(x, Tout=x.dtype.real_dtype)
