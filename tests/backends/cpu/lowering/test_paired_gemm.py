from dataclasses import replace

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.kernels.paired_gemm import PairedGemm
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import (
    ALL_TARGETS,
    assert_compiles_right,
    body_of,
    compiling_for,
    kernels_of,
    normal,
    plan_of,
)

TARGET = replace(ALL_TARGETS[0], has_spare_adders=True)
PLAIN = replace(TARGET, has_spare_adders=False)


def is_paired(plan):
    return any(isinstance(kernel, PairedGemm) for kernel in kernels_of(plan))


def results(function, x, target=TARGET):
    with compiling_for(target):
        return Runtime(engine="compiled", threads=1).prepare(body_of(function, x)).run([x])[0]


def convolution(x, filter, stride=1):
    return raw.Conv2D(x, filter, strides=[1, stride, stride, 1], padding="SAME")


def separable(x):
    y = raw.DepthwiseConv2dNative(x, normal(3, 3, 160, 1) / 3, strides=[1] * 4, padding="SAME")
    return convolution(y, normal(1, 1, 160, 176) / 12)


def uneven(depth, columns):
    """With rows and columns of very different sizes, and some that are all zero."""
    weights = normal(depth, columns) * np.exp(4 * normal(depth, 1)) * np.exp(6 * normal(columns))
    weights[7], weights[:, 9] = 0, 0
    return weights


@pytest.mark.parametrize(
    ("shape", "function"),
    [
        ((2, 384), lambda x: x @ (normal(384, 96) / 16) + normal(96)),
        ((3, 11, 197), lambda x: tl.math.tanh(x @ (normal(197, 333) / 16))),
        ((300, 256), lambda x: raw.MatMul(x, normal(256, 256) / 16, transpose_b=True) + x),
        ((200, 29), lambda x: raw.MatMul(x, normal(200, 150) / 16, transpose_a=True)),
        ((9, 600), lambda x: x @ (normal(600, 512) / 32).astype(np.float16).astype(np.float32)),
        ((1, 40, 256), lambda x: tl.nn.relu(x + 2) @ (normal(256, 256) / 32)),
        ((2, 9, 7, 130), lambda x: convolution(x, normal(1, 1, 130, 200) / 12)),
        ((1, 14, 13, 23), lambda x: convolution(x, normal(3, 3, 23, 170) / 16, stride=2)),
        ((1, 45, 44, 160), separable),
    ],
)
def test_it_agrees_with_the_reference_on_any_number_of_threads(shape, function):
    assert is_paired(assert_compiles_right(function, normal(*shape), target=TARGET, threads=(1, 3)))


@pytest.mark.parametrize("weights", [normal(1024, 160), normal(1024, 160) + 3, uneven(1024, 160)])
def test_each_result_is_about_as_accurate_as_a_plain_sum(weights):
    sizes = np.abs(weights).mean(1)
    rows = [normal(1024), np.abs(normal(1024)), np.ones(1024), np.eye(1024)[5] + normal(1024) / 1e3]
    rows += [normal(1024) / np.where(sizes, sizes, 1e-9)]
    x = np.float32([row * scale for row in rows for scale in (1e-9, 1, 1e5)])
    assert is_paired(plan_of(lambda x: x @ weights, x, target=TARGET))
    exact = x.astype(float) @ weights
    paired, plain = (results(lambda x: x @ weights, x, y) - exact for y in (TARGET, PLAIN))
    assert not paired[:, ~weights.any(0)].any()
    columns = np.abs(weights / np.where(sizes, sizes, 1)[:, None]).mean(0) + 1e-30
    paired, plain = (np.abs(errors / columns).max(1) for errors in (paired, plain))
    assert (paired < 8 * plain).all()


@pytest.mark.parametrize("weights", [normal(200, 170), uneven(200, 170)])
def test_unusual_rows_get_plain_sums_and_reach_no_other(weights):
    def function(x):
        return x @ weights + normal(170)

    usual = normal(23, 200)
    x, unusual = usual.copy(), [0, 3, 4, 9, 10, 17, 22]
    x[0, 7], x[3, 1], x[4, 199], x[9, 20] = np.inf, np.nan, -np.inf, 1e25
    x[10], x[17], x[22] = 0, x[17] * 1e-25, x[22] * 1e20
    expected = results(function, usual)
    assert not np.array_equal(expected, results(function, usual, PLAIN))
    expected[unusual] = results(function, x, PLAIN)[unusual]
    np.testing.assert_array_equal(results(function, x), expected)


@pytest.mark.parametrize("size", [1e4, 1e9])
def test_a_few_large_inputs_do_not_reach_the_results_that_ignore_them(size):
    weights, x = normal(600, 200), normal(12, 600)
    weights[6:9, ::50] = 0
    x[:8, 6:9], x[8:] = size, np.eye(600)[4:8]
    assert is_paired(plan_of(lambda x: x @ weights, x, target=TARGET))
    paired, plain = (results(lambda x: x @ weights, x, target) for target in (TARGET, PLAIN))
    np.testing.assert_array_equal(paired, plain)


def test_a_row_has_the_same_bits_among_any_others():
    weights, x = normal(256, 256), normal(50, 256)
    with compiling_for(TARGET):
        graph = tl.Graph()
        source = graph.placeholder(tl.float32, [None, 256])
        session, y = tl.Session(graph, engine="compiled"), source @ weights
        whole = session.run(y, {source: x})
        for rows in 2, 3, 13, 33:
            np.testing.assert_array_equal(session.run(y, {source: x[-rows:]}), whole[-rows:])


def with_value(value):
    weights = normal(256, 256)
    weights[100, 101] = value
    return weights


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ np.sign(normal(256, 256)),
        lambda x: x @ np.round(normal(256, 256) * 20),
        lambda x: x @ np.triu(normal(256, 256)),
        lambda x: x @ np.zeros((256, 256), np.float32),
        lambda x: x @ with_value(np.inf),
        lambda x: x @ with_value(np.nan),
        lambda x: x @ with_value(1e12),
        lambda x: raw.Floor(x @ normal(256, 256)),
        lambda x: tl.nn.relu(x) @ normal(256, 256),
        lambda x: convolution(tl.nn.relu(raw.Reshape(x, [2, 4, 5, 256])), normal(1, 1, 256, 256)),
        lambda x: x[:1] @ normal(256, 256),
    ],
)
def test_exact_sums_masks_outliers_sparse_batches_and_single_rows_stay_plain(function):
    assert not is_paired(plan_of(function, normal(40, 256), target=TARGET))
