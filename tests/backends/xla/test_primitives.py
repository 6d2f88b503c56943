import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tests.support.devices import assert_same_on_device, on_device
from tests.support.engines import normal

from tensorlet.backends.xla import elementwise  # isort: skip

EDGES = np.array([0, -0.0, 0.5, -0.5, 1, 1.5, 2.5, -3, 20, -30, np.inf, -np.inf, np.nan])


def applied(op_types, x, y):
    inputs = {op.name: len(op.input_arg) for op in tl.op_list().op}
    return [getattr(raw, op_type)(*(x, y)[: inputs[op_type]]) for op_type in op_types]


def test_functions_of_floats():
    only_integers = {"BitwiseAnd", "BitwiseOr", "BitwiseXor", "Invert"}
    op_types = sorted({*elementwise._OF_FLOATS, *elementwise._OF_NUMBERS} - only_integers)
    op_types += ["RealDiv", "Equal", "NotEqual", "LeakyRelu", "Softplus", "Elu", "Ceil"]
    x = EDGES.astype(np.float32)
    assert_same_on_device(lambda x, y: applied(op_types, x, y), x[:, None], x)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_floats_keep_their_precision(dtype):
    x = normal(3, 3).astype(dtype)
    assert_same_on_device(lambda x: tl.nn.elu(tl.nn.bias_add(x @ x, x[0])), x)


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_functions_of_integers(dtype):
    op_types = [*elementwise._OF_NUMBERS, "FloorDiv", "FloorMod", "TruncateDiv", "Div"]
    op_types.remove("SquaredDifference")
    x = np.array([np.iinfo(dtype).min, -7, -1, 2, 3, np.iinfo(dtype).max], dtype)
    assert_same_on_device(lambda x, y: applied(op_types, x, y), x[:, None], x)


def test_division_rounds_once():
    x, y = np.arange(1, 4000, dtype=np.float32) * 41, np.float32(41)
    program = on_device(lambda x, y: [x / y, x / 41.0], x, np.array(y))
    for quotient in program.run([x, np.array(y)]):
        np.testing.assert_array_equal(quotient, x / y)


def test_quotients_and_roots_are_rounded_correctly():
    x, y = np.exp(normal(2, 50_000) * 8)
    found = on_device(lambda x, y: [x / y, raw.Reciprocal(y), tl.sqrt(x)], x, y).run([x, y])
    np.testing.assert_array_equal(found, [x / y, 1 / y, np.sqrt(x)])


def test_sums_are_not_regrouped_and_narrow_floats_round():
    x = np.array([0.3, 1.7, 2049], np.float32)

    def rounded(x):
        return [(x + 2.0**23) + -(2.0**23), tl.cast(tl.cast(x, tl.float16), tl.float32)]

    whole, half = on_device(rounded, x).run([x])
    assert whole.tolist() == [0, 2, 2049]
    np.testing.assert_array_equal(half, x.astype(np.float16))


def test_moving_elements():
    def moved(x, places, start):
        return [
            tl.concat([tl.transpose(x, [0, 2, 1]), tl.reshape(x, [2, 4, 3])], -1),
            tl.pad(x, [[0, 1], [2, 0], [0, 0]], constant_values=3.0),
            tl.tile(x, [1, 2, 1]),
            x[::-1, None, 1, 1::2],
            x[:, start[1] - 2, ..., start[2]],
            raw.Slice(x, start, [1, 2, 2]),
            raw.XlaDynamicSlice(x, start * -3, [1, 2, 2]),
            raw.XlaDynamicUpdateSlice(x, x[:1, :2, :2], start * 5),
            raw.StridedSliceGrad([4, 3, 4], [3], [0], [-2], x),
            raw.GatherV2(x, places, 2),
            raw.GatherV2(x, places, 2, batch_dims=1),
            raw.GatherNd(x, places),
            raw.UnsortedSegmentSum(x, places[:, 1] - 1, 3),
        ]

    places, start = np.array([[1, 2], [0, 0]], np.int64), np.array([1, 1, 2], np.int32)
    assert_same_on_device(moved, normal(2, 3, 4), places, start)


def test_products_and_reductions():
    def reduced(x, labels):
        numbers = tl.cast(x * 9, tl.int32)
        return [
            raw.MatMul(x[0], x[1], transpose_a=True),
            raw.BatchMatMulV2(x, x[0], adj_y=True),
            *(getattr(raw, name)(x, [0, -1]) for name in ("Sum", "Mean", "Max", "Min", "Prod")),
            raw.Mean(numbers, 1, keep_dims=True),
            raw.Any(x > 1, 1),
            raw.All(x > -1, 1),
            raw.ArgMax(x, 1),
            raw.ArgMin(numbers, -1),
            raw.Cumsum(x, 1, exclusive=True, reverse=True),
            raw.Cumprod(x, -1, exclusive=True),
            *raw.TopKV2(tl.round(x), 2),
            raw.Softmax(x),
            *raw.SparseSoftmaxCrossEntropyWithLogits(x[0], labels),
        ]

    assert_same_on_device(reduced, normal(2, 3, 4), np.array([3, 0, 1], np.int32))


def test_windows_and_their_gradients():
    def windows(x, filter):
        steps = {"strides": [1, 2, 2, 1], "padding": "SAME"}
        results = [
            raw.Conv2D(x, filter, dilations=[1, 2, 1, 1], **steps),
            raw.Conv2D(x, filter[:, :, :2], **steps),
            raw.DepthwiseConv2dNative(x, filter, dilations=[1, 2, 2, 1], **steps),
            raw.MaxPool(x, ksize=[1, 3, 3, 1], **steps),
            raw.AvgPool(x, ksize=[1, 3, 2, 1], **steps),
        ]
        return results + tl.gradients([y * y for y in results], [x, filter])

    assert_same_on_device(windows, normal(2, 9, 8, 4), normal(3, 2, 4, 6), tolerance=1e-4)


def test_nan_loses_to_numbers_in_pools_and_positions():
    def maxima(x):
        pooled = raw.MaxPool(x, ksize=[1, 1, 2, 1], strides=[1, 1, 1, 1], padding="VALID")
        return [pooled, raw.ArgMax(x, 2), raw.Max(x, 2)]

    x = np.array([np.nan, 1, -np.inf, np.nan, 2], np.float32).reshape(1, 1, 5, 1)
    assert_same_on_device(maxima, x)


@pytest.mark.parametrize(
    ("function", "good", "bad", "message"),
    [
        (lambda x, i: raw.GatherV2(x, i, 0), 2, 3, r"GatherV2.*3"),
        (lambda x, i: raw.GatherV2(x, i, 0), 0, -1, r"GatherV2.*-1"),
        (lambda x, i: raw.GatherNd(x, [i, i]), 1, 2, "GatherNd"),
        (lambda x, i: x[i], -3, -4, "out of bounds"),
        (lambda x, i: raw.Slice(x, [i, 0], [2, 2]), 1, 2, "do not fit"),
        (lambda x, i: raw.UnsortedSegmentSum(x, [i, i, i], 2), -1, 2, "UnsortedSegmentSum"),
        (lambda x, i: raw.SparseSoftmaxCrossEntropyWithLogits(x, [i, i, i]), 1, 2, "label 2"),
        (lambda x, i: 7 // i, 2, 0, "division by zero"),
        (lambda x, i: raw.CheckNumerics(x / tl.cast(i, x.dtype), message="here"), 1, 0, "here"),
    ],
)
def test_bad_data_raises_and_leaves_the_program_usable(function, good, bad, message):
    x = normal(3, 2)
    program = on_device(function, x, np.array(good, np.int32))
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        program.run([x, np.array(bad, np.int32)])
    assert np.isfinite(program.run([x, np.array(good, np.int32)])[0]).all()


def test_a_cast_that_xla_would_saturate_goes_to_the_reference():
    x = np.array([-1.5, 300, 7.9], np.float32)
    assert_same_on_device(lambda x: tl.cast(x, tl.uint8), x, is_fault=True)
    assert_same_on_device(lambda x: tl.cast(x, tl.int16), x)
