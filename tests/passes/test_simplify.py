from collections import Counter

import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tensorlet.passes.rewriter import schedule
from tensorlet.passes.simplify import Simplifier
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import body_of, lowered_body, normal
from tests.support.ops import assert_close

FRAME = [[0, 0], [1, 2], [2, 0], [0, 0]]
ONES = [1, 1, 1, 1]


def simplified(function):
    """The nodes that are left, once it is checked that they compute the same."""
    x, runtime = normal(2, 6, 6, 8), Runtime(engine="reference")
    body = body_of(function, x)
    result = Simplifier().rewrite(lowered_body(body, runtime))
    for got, want in zip(*(runtime.prepare(each).run([x]) for each in (result, body))):
        assert_close(got, want)
    return [op for op in schedule(result) if op.type != "Const"]


def types_after(function):
    return [op.type for op in simplified(function)]


def conv(x, taps=3, filters=4, strides=ONES):
    return raw.Conv2D(x, normal(taps, taps, 8, filters), strides=strides, padding="SAME")


def average(x, taps=3, padding="SAME"):
    return raw.AvgPool(x, ksize=[1, taps, taps, 1], strides=ONES, padding=padding)


def test_zero_padding_moves_into_a_convolution():
    assert types_after(lambda x: conv(raw.Pad(x, FRAME), strides=[1, 2, 2, 1])) == ["Conv2D"]
    assert types_after(lambda x: conv(raw.PadV2(x, FRAME, 1.0))) == ["PadV2", "Conv2D"]
    assert types_after(lambda x: conv(raw.Pad(x, [[1, 0], *FRAME[1:]]))) == ["PadV2", "Conv2D"]


def test_an_average_of_everything_is_a_mean():
    assert types_after(lambda x: average(x, 6, "VALID")) == ["Mean"]
    assert types_after(lambda x: average(x, 5, "VALID")) == ["AvgPool"]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: conv(average(x), taps=1), ["Conv2D", "AvgPool"]),
        (lambda x: conv(average(x), taps=1, filters=9), ["AvgPool", "Conv2D"]),
        (lambda x: conv(average(x), taps=3), ["AvgPool", "Conv2D"]),
        (lambda x: [conv(y := average(x), taps=1), y], ["AvgPool", "Conv2D"]),
    ],
)
def test_narrowing_goes_before_an_average_that_nothing_else_needs(function, expected):
    assert types_after(function) == expected


def test_reshapes_and_transposes_cancel():
    def function(x):
        there = raw.Transpose(raw.Reshape(raw.Reshape(x, [-1]), [2, 6, 6, 8]), [0, 3, 1, 2])
        return raw.Neg(raw.Transpose(there, [0, 2, 3, 1]))

    assert types_after(function) == ["Neg"]


def test_equal_nodes_run_once_but_zeros_keep_their_sign():
    def function(x):
        return [raw.Exp(x) + raw.Exp(x), 1 / (x * 0.0), 1 / (x * np.float32(-0.0))]

    with np.errstate(all="ignore"):
        counts = Counter(types_after(function))
    assert (counts["Exp"], counts["Mul"]) == (1, 2)


@pytest.mark.parametrize("softplus", [raw.Softplus, lambda x: raw.Log(raw.Exp(x) + 1)])
def test_mish_takes_one_exponential(softplus):
    def mish(x):
        return raw.Tanh(softplus(x * np.float32([1, 1, 9, 30, 200, 1e30, np.inf, np.nan])))

    assert {"Exp", "Log", "Log1p", "Tanh"} & set(types_after(mish)) == {"Exp"}


@pytest.mark.parametrize(
    "similar",
    [
        lambda x: raw.Log(raw.Exp(x) + 2),
        lambda x: raw.Log(raw.Exp(x) + np.ones([2, 1, 1, 1, 1], "f")),
        lambda x: raw.Relu(x) + raw.Log1p(raw.Exp(-abs(x + 1))),
    ],
)
def test_what_only_resembles_mish_stays(similar):
    assert "Tanh" in types_after(lambda x: raw.Tanh(similar(x)))


@pytest.mark.parametrize(("top", "left"), [(0, []), (1, []), (2, ["Slice"])])
def test_a_crop_takes_padding_off_its_convolution(top, left):
    def function(x):
        y = raw.Conv2D(x, normal(3, 3, 8, 4), strides=ONES, padding="SAME")
        return raw.Slice(y, [0, top, 1, 0], [2, 5 - top, 5, 4])

    assert types_after(function) == ["Conv2D", *left]


def test_a_sum_over_a_batch_of_matmuls_is_one_matmul():
    types = types_after(lambda x: raw.Sum(raw.BatchMatMulV2(x, x * 2, adj_x=True), [0, 1]))
    assert ("MatMul" in types, "Sum" in types) == (True, False)


@pytest.mark.parametrize(("start", "kind"), [(50, "Slice"), (51, "GatherV2")])
def test_a_gather_of_a_range_is_a_slice_if_it_fits(start, kind):
    body = body_of(lambda x: raw.GatherV2(x, raw.Range(start, start + 150, 1), 0), normal(200, 2))
    result = Simplifier().rewrite(lowered_body(body, Runtime()))
    assert result.outputs[0].op.type == kind


@pytest.mark.parametrize(
    ("images", "filters", "taps", "moves"),
    [(1, 4, 1, True), (2, 4, 1, False), (1, 5, 1, False), (1, 4, 3, False)],
)
def test_the_gate_of_one_large_image_moves_into_the_filter(images, filters, taps, moves):
    def function(x):
        x = x[:images]
        gate = raw.Sigmoid(raw.Mean(x, [1, 2], keep_dims=True))
        return conv(gate * x, taps=taps, filters=filters)

    convolution = simplified(function)[-1]
    assert [x.op.type == "Mul" for x in convolution.inputs] == [not moves, moves]


@pytest.mark.parametrize(("columns", "transposes"), [(1, 0), (2, 1), (24, 0)])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_the_smaller_factor_is_the_one_to_be_transposed(batch, columns, transposes):
    def function(x):
        x = raw.Reshape(x, [*batch, -1, 24])
        y = raw.Tanh(x[..., :columns])
        return raw.BatchMatMulV2(x, y, adj_x=True) if batch else raw.MatMul(x, y, transpose_a=True)

    nodes = simplified(function)
    (matmul,) = (op for op in nodes if "MatMul" in op.type)
    assert matmul.inputs[0].op.type == "Tanh" or columns == 24
    assert [op.type for op in nodes].count("Transpose") == transposes


@pytest.mark.parametrize(("depth", "kind"), [(48, "Sum"), (8, "MatMul")])
@pytest.mark.parametrize("flips", [False, True])
def test_one_long_column_makes_sums(depth, kind, flips):
    column = normal(1, depth) if flips else normal(depth, 1)
    types = types_after(
        lambda x: raw.MatMul(raw.Reshape(x, [-1, depth]), column, transpose_b=flips)
    )
    assert types[-1] == kind
