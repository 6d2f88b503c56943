"""A quantised tensor is translated as the real numbers that it stands for.

The specification defines an op on such tensors as the op on those numbers, with its result rounded
to the result's type. So that rounding is all that the translation adds.
"""

from collections.abc import Sequence

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.formats.stablehlo.program import Quantization
from tensorlet.ops.stablehlo.arithmetic import apply, convert
from tensorlet.ops.stablehlo.values import Value, elementwise, filled, value_of


def _per_element(numbers: Sequence[float], x: Value, how: Quantization) -> Value:
    array = np.array(numbers, np.float64).astype(how.expressed.dtype)
    if how.axis is None:
        return value_of(array.reshape(()), ())
    return value_of(array, array.shape).broadcast(x.dims, [how.axis])


def dequantized(stored: Value, how: Quantization) -> Value:
    x = apply(
        "subtract", convert(stored, how.expressed), _per_element(how.zero_points, stored, how)
    )
    return apply("multiply", x, _per_element(how.scales, x, how))


def quantized(x: Value, how: Quantization, dtype: DType) -> Value:
    x = convert(x, how.expressed)
    x = elementwise(raw.RealDiv, x, _per_element(how.scales, x, how))
    x = apply("add", x, _per_element(how.zero_points, x, how))
    x = apply("minimum", apply("maximum", x, filled(how.low, x.dtype)), filled(how.high, x.dtype))
    return convert(apply("round_nearest_even", x), dtype)
