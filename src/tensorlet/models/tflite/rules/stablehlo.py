"""The StableHLO operators, which `ops/stablehlo` translates as it does those of a JAX export."""

import json
from typing import Any

from tensorlet.core.dispatch import raw
from tensorlet.core.errors import UnimplementedError, printable
from tensorlet.models.tflite.node import Node, Value, required, rule, working_dtype

_ELEMENTWISE = """
    ABS ADD AND CBRT COSINE DIVIDE EXPONENTIAL FLOOR LOG LOGISTIC MAXIMUM MINIMUM MULTIPLY NEGATE OR
    POWER REMAINDER RSQRT SHIFT_LEFT SUBTRACT TANH
"""
_MOVING = """
    CONCATENATE DYNAMIC_SLICE DYNAMIC_UPDATE_SLICE GATHER PAD REDUCE_WINDOW SCATTER SLICE SORT
    TRANSPOSE
"""
"""LiteRT applies these to the integers of a quantised tensor as they are."""
_SHAPED_BY_THE_FILE = "BROADCAST_IN_DIM IOTA RESHAPE RNG_BIT_GENERATOR"
_COMPUTING = "CONVOLUTION DOT_GENERAL REDUCE"

_AS_IN_THE_SPECIFICATION = {"clips_windows": True, "pads_with_initial": True}
"""Where XLA's CPU does otherwise."""


def _rule(*groups: str) -> Any:
    return rule(*(f"STABLEHLO_{name}" for group in groups for name in group.split()))


def _op_name(node: Node) -> str:
    return node.name.removeprefix("STABLEHLO_").lower()


def _real(values: Any) -> list[Any]:
    if any(value.is_quantized for value in required(values)):
        raise UnimplementedError("StableHLO's arithmetic on quantised tensors")
    return [value.output for value in values]


@_rule(_ELEMENTWISE)
def elementwise(node: Node, *operands: Value | None) -> Any:
    from tensorlet.ops.stablehlo.arithmetic import function_of

    try:
        return function_of(_op_name(node))(*_real(operands))
    except TypeError as fault:
        raise ValueError(fault) from fault


@_rule("COMPARE")
def compare(node: Node, x: Value, y: Value) -> Any:
    from tensorlet.ops.stablehlo import scalars

    sides = _real([x, y])
    if node.options["compare_type"] == "TOTALORDER" and x.dtype.is_floating:
        sides = list(map(scalars.in_total_order, sides))
    return scalars.compare(node.options["comparison_direction"], *sides)


@_rule("CONVERT")
def convert(node: Node, x: Value) -> Any:
    from tensorlet.ops.stablehlo import scalars

    return scalars.convert(*_real([x]), working_dtype(node.result))  # type: ignore[call-arg]


@_rule("CLAMP")
def clamp(node: Node, low: Value, x: Value, high: Value) -> Any:
    return raw.Minimum(raw.Maximum(x, low), high)


@_rule("SELECT")
def select(node: Node, condition: Value, x: Value, y: Value) -> Any:
    return raw.SelectV2(condition, x, y)


@_rule("CUSTOM_CALL")
def custom_call(node: Node, *operands: Value | None) -> Any:
    raise UnimplementedError(
        f"its target {printable(node.options['call_target_name'])!r} has no kernel here"
    )


@_rule(_MOVING, _SHAPED_BY_THE_FILE, _COMPUTING)
def translated(node: Node, *operands: Value | None) -> Any:
    name, options = _op_name(node), dict(node.options.items())
    if name.upper() in _COMPUTING.split():
        _real(operands)
    regions = [options.pop("body_subgraph")] if "body_subgraph" in options else []
    has_shape = name.upper() in _SHAPED_BY_THE_FILE.split()
    inputs = list(required(operands)) if operands else []
    if name in ("pad", "reduce_window") and len(inputs) == 2:
        inputs[1] = raw.Reshape(inputs[1], [])  # LiteRT takes a vector of one for the scalar.
    return raw._LiteStablehlo(
        inputs,
        Tout=list(map(working_dtype, node.results)),
        operator=name,
        options=json.dumps(options | _AS_IN_THE_SPECIFICATION),
        shapes=[tensor.shape if has_shape else None for tensor in node.results],
        regions=list(map(node.scope.translation.function, regions)),
    )
