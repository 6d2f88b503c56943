"""The integer softmax of .tflite models, and the rounding of dynamic-range inputs."""

import math

import numpy as np

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.expressions import literal, load
from tensorlet.backends.cpu.kernels.gemm_config import byte_dot_input
from tensorlet.backends.cpu.kernels.quantized_rows import DynamicQuantize, IntegerSoftmax
from tensorlet.backends.cpu.lowering.reductions import add_rows, moved_last, rows_along
from tensorlet.backends.cpu.primitives import OTHERS, primitive, value_of
from tensorlet.backends.cpu.views import View
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.executable.layouts import round_up
from tensorlet.executable.packing import fits_int8
from tensorlet.graph.operation import Operation, Output
from tensorlet.ops.lite.reductions import reciprocal_knots
from tensorlet.passes.static import shape_of

_QUANTIZE_COST = 16
_MOST_TERMS = 1 << 15
"""Their sum fits in an int32."""
_SOFTMAX_COST_PER_LANE = 20


@primitive(OTHERS, "_LiteDynamicQuantize")
def _dynamic_quantize(builder: Builder, op: Operation) -> list[View]:
    whole = builder.view(op.inputs[0])
    rank = len(whole.shape)
    axes = {axis % rank for axis in op.attrs["axes"]}
    x = rows_along(builder, whole, axes)
    steps, scale = builder.allocate(x.shape), builder.allocate((x.shape[0], 1))
    matrices, dtype, y = {"x": x, "scale": scale}, None, op.outputs[0]
    takers = [takes_factors(builder, use.op) for use in y.consumers]
    if axes == set(range(1, rank)) and (rank == 2 or any(takers)):
        # Its readers are GEMMs, which want integers in whole words.
        target = builder.target
        dtype = byte_dot_input(target.architecture) if target.has_byte_dot else dtypes.int16
        factors, offsets = builder.factors[y] = _room_for_factors(builder, x, dtype)
        matrices |= {"factors": factors, "offsets": offsets}
    writes_floats = dtype is None or not all(takers) or y in builder.destinations
    builder.may_meet_unusual_data = True
    kernel = DynamicQuantize(op.attrs["asymmetric"], dtype, op.attrs["portable"], writes_floats)
    add_rows(builder, kernel, matrices | ({"out": steps} if writes_floats else {}), _QUANTIZE_COST)
    order = moved_last(rank, axes)
    steps = steps.reshape(*whole.transposed(order).shape).transposed(np.argsort(order).tolist())
    return [steps, scale.reshape(*shape_of(op.outputs[1]))]


def takes_factors(builder: Builder, op: Operation) -> bool:
    """Whether it multiplies the steps of a dynamic-range input as integers."""
    if op.type != "Conv2D":
        return op.type == "_LiteMatMulSteps"
    x, filter = builder.wholes.get(op, op).inputs
    if x.op.type != "_LiteDynamicQuantize" or x is not x.op.outputs[0]:
        return False
    if not builder.is_weight(filter):
        return False
    *taps, depth, _ = shape_of(filter)
    is_by_image = sorted(x.op.attrs["axes"]) == [1, 2, 3] and depth == shape_of(x)[3]
    fits = is_by_image and math.prod(taps) * depth <= _MOST_TERMS
    return fits and builder.weight_passes(fits_int8, filter)


def factors_of(builder: Builder, steps: Output) -> tuple[View, View]:
    """Rows of integers in whole words, and what to add to each row to get the steps."""
    if steps in builder.factors:
        return builder.factors[steps]
    x = builder.view(steps)
    x = builder.reshape(x, x.shape[0], math.prod(x.shape[1:]))
    factors, offsets = _room_for_factors(builder, x, dtypes.int16)
    whole_numbers = load(x).cast(dtypes.int32).cast(dtypes.int16)
    zero = literal(0, dtypes.int32)
    builder.assign_all([(factors.narrow(1, 0, x.shape[1]), whole_numbers), (offsets, zero)])
    return factors, offsets


def _room_for_factors(builder: Builder, x: View, dtype: DType) -> tuple[View, View]:
    rows, depth = x.shape
    factors = builder.allocate((rows, round_up(depth, 4 // dtype.size)), dtype)
    return factors, builder.allocate((rows, 1), dtypes.int32)


def _accepts_softmax(op: Operation) -> bool:
    x, y, table = op.inputs[0].dtype, op.outputs[0].dtype, value_of(op.inputs[1])
    if not (x.is_integer and y.is_integer and x.size <= y.size <= 2):
        return False
    # The largest logit alone then gives a total that every shift in the kernel can take.
    least_total = 2**8 if x is dtypes.int16 else 2**24
    return table.shape == (256**x.size,) and table[0] >= least_total and table.min() >= 0


@primitive(OTHERS, "_LiteSoftmax", accepts=_accepts_softmax, constant_inputs=(1,))
def _softmax(builder: Builder, op: Operation) -> View:
    whole = builder.view(op.inputs[0])
    x = rows_along(builder, whole, [len(whole.shape) - 1])
    out = builder.allocate(x.shape, op.outputs[0].dtype)
    add_rows(
        builder,
        IntegerSoftmax(x.dtype, out.dtype),
        {"x": x, "out": out},
        _SOFTMAX_COST_PER_LANE * builder.target.lanes,
        table=builder.view(op.inputs[1]),
        knots=builder.constant(reciprocal_knots()),
    )
    return out.reshape(*whole.shape)
