"""From the scales and zero points of a file to the attrs of the quantised ops.

Scales are float32. Whether a multiplier is worked out from them in float32 or in float64 decides
the last bit of some results, so each rule does as LiteRT does.
"""

import math
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.formats.tflite.model import Tensor
from tensorlet.models.tflite.node import Value, checked_scale, working_dtype
from tensorlet.ops.lite.rescale import split_multiplier
from tensorlet.ops.rounding import round_away

ACTIVATION_BOUNDS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0, math.inf),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
    "RELU_0_TO_1": (0, 1),
}


def whole_range(dtype: DType, zero_point: int = 0) -> dict[str, Any]:
    """The output attrs of an op whose result is bounded only by its type."""
    return {
        "out_type": dtype,
        "output_zero_point": zero_point,
        "output_min": int(dtype.min),
        "output_max": int(dtype.max),
    }


def output_attrs(result: Tensor, activation: str = "NONE") -> dict[str, Any]:
    low, high = activation_range(result, activation)
    attrs = whole_range(working_dtype(result), result.zero_point)
    return attrs | {"output_min": low, "output_max": high}


def activation_range(result: Tensor, activation: str) -> tuple[int, int]:
    """The stored values that an activation lets through."""
    if not result.dtype.is_integer:
        raise InvalidArgumentError(f"its inputs are quantised, but its result is {result.dtype}")
    if activation not in ACTIVATION_BOUNDS:
        raise UnimplementedError(f"{activation} fused into a quantised operator")
    limits = int(result.dtype.min), int(result.dtype.max)
    if activation == "NONE":
        return limits
    steps = round_away(np.array(ACTIVATION_BOUNDS[activation], np.float32) / checked_scale(result))
    low, high = np.clip(steps.astype(np.float64) + result.zero_point, *limits)
    return int(low), int(high)


def ratio(result: Tensor, *factors: Any) -> float:
    """The product of the factors over the result's scale, in float64."""
    return math.prod(map(float, factors)) / float(checked_scale(result))


def multiplier_attrs(real: Any, prefix: str = "") -> dict[str, int]:
    multiplier, shift = split_multiplier(real)
    return {f"{prefix}multiplier": int(multiplier), f"{prefix}shift": int(shift)}


def whole_log2(scale: np.float32) -> int | None:
    """The exponent of a scale that is a power of two, or very nearly."""
    if not scale:
        return None
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def every_value(dtype: DType) -> np.ndarray:
    """All that an 8- or 16-bit type can hold, in the order of a lookup table."""
    if not dtype.is_integer or dtype.size > 2:
        raise InvalidArgumentError(f"quantised values have 8 or 16 bits, but these are {dtype}")
    return np.arange(dtype.min, dtype.max + 1)


def lookup(x: Any, table: np.ndarray, dtype: DType) -> Any:
    """Applies a table made from `every_value`, with its entries clamped to `dtype`."""
    entries = np.clip(np.nan_to_num(table), dtype.min, dtype.max).astype(dtype.dtype)
    return raw._LiteLookup(x, entries)


def along_axis(tensor: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The scales and the zero points of a tensor, shaped to broadcast against it."""
    quantization = tensor.quantization
    if quantization is None:
        raise InvalidArgumentError(f"the {tensor.dtype} tensor {tensor.name!r} has no scale")
    shape: list[int] = []
    if quantization.scales.size > 1:
        shape = [-1] + [1] * (len(tensor.shape) - 1 - quantization.axis)
    return quantization.scales.reshape(shape), quantization.zero_points.reshape(shape)


def to_float(x: Any) -> Any:
    return x if x.dtype is dtypes.float32 else raw.Cast(x, DstT=dtypes.float32)


def dequantized(x: Value) -> Any:
    """The real numbers that a tensor stands for, in float32."""
    if x.dtype.is_floating:
        return to_float(x)
    scales, zero_points = along_axis(x.tensor)
    steps = to_float(x) - zero_points.astype(np.float32) if zero_points.any() else to_float(x)
    return steps * scales
