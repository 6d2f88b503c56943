from dataclasses import replace

import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.schedule.steps import counted_iterations
from tests.support.engines import (
    FLOAT_TARGETS,
    assert_compiles_right,
    kernels_of,
    normal,
    regions_of,
    steps_of,
)

TINY_CACHE = replace(FLOAT_TARGETS[0], cache_bytes=2048)
ONES = [1, 1, 1, 1]


def conv(x, filters=8, taps=3):
    filter = normal(taps, taps, x.shape[3], filters) / taps
    return raw.Conv2D(x, filter, strides=ONES, padding="SAME")


def region_of(function, *arrays):
    plan = assert_compiles_right(function, *arrays, target=TINY_CACHE, threads=(2, 1))
    return regions_of(plan)[0]


def iterations_of(region):
    return {counted_iterations(step.loop) for step in steps_of(region)} - {1}


def network(x):
    y = raw.Relu(conv(x, taps=1))
    y = raw.DepthwiseConv2dNative(y, normal(3, 3, 8, 1), strides=ONES, padding="SAME")
    y = raw.ConcatV2([conv(y, taps=1), y * raw.Sigmoid(raw.Mean(y, [1, 2], keep_dims=True))], 3)
    rows = raw.MatMul(raw.Reshape(y, [-1, 16]), normal(16, 4))
    return raw.MatMul(raw.Reshape(rows, [x.shape[0], -1]), normal(576, 3)), y


def test_chunks_choose_no_rounding_of_their_own():
    def attention(q, k):
        return raw.Softmax(raw.BatchMatMulV2(q, k, adj_y=True)) @ normal(2, 7, 6)

    def sparse(x):
        return conv(raw.Relu(x - 1), filters=128)

    region_of(attention, normal(2, 330, 6), normal(2, 7, 6))
    region_of(sparse, normal(2, 12, 15, 128))


def test_memory_does_not_grow_with_the_batch():
    def function(x):
        return raw.Mean(conv(conv(conv(x))), [1, 2])

    small, large = (region_of(function, normal(n, 12, 12, 8)) for n in (3, 12))
    assert (iterations_of(small), iterations_of(large)) == ({3}, {12})
    assert small.table.arena_bytes == large.table.arena_bytes


def test_slices_of_each_example_stay_in_the_loop():
    def function(x):
        y = conv(x)[:, ::2, 1:]
        return conv(raw.Slice(y, [0, 1, 0, 2], [4, 5, 11, 6]), taps=1)

    steps = steps_of(region_of(function, normal(4, 12, 12, 8)))
    assert all(step.loop for step in steps)


def test_heavy_weights_take_the_whole_batch():
    region = region_of(network, normal(6, 12, 12, 8))
    assert iterations_of(region) == {6}
    assert [step for step in steps_of(region) if step.operations][-1].loop is None


MIXING = {
    "mean": lambda y, other: y - raw.Mean(y, [0], keep_dims=True),
    "sum": lambda y, other: raw.Sum(y, [0]),
    "transpose": lambda y, other: raw.Transpose(y, [1, 0, 2, 3]) + y,
    "concat": lambda y, other: raw.ConcatV2([y, y * 2.0], -4),
    "pad": lambda y, other: raw.Pad(y, [[8, 0], [0, 0], [0, 0], [0, 0]]),
    "constant": lambda y, other: y + normal(8, 1, 1, 1),
    "lower rank": lambda y, other: y + other,
    "gather": lambda y, other: raw.GatherV2(y, np.arange(8)[::-1], 0),
    "gather by data": lambda y, other: raw.GatherV2(y, raw.Cast(other > 0, DstT=np.int32), 0),
    "pairs": lambda y, other: raw.MatMul(z := raw.Reshape(y, [8, -1]), z, transpose_b=True),
    "weights": lambda y, other: raw.BatchMatMulV2(y, other),
    "slice": lambda y, other: raw.Slice(y, [0, 0, 0, 0], [4, -1, -1, -1]) + y[4:],
    "pick": lambda y, other: y[3],
    "reverse": lambda y, other: y[::-1] + y,
}


@pytest.mark.parametrize("name", MIXING)
def test_what_mixes_examples_comes_after_the_loop(name):
    arrays = normal(8, 8, 8, 8), normal(8, 8)
    region = region_of(
        lambda x, other: MIXING[name](conv(conv(x, 16, taps=1), taps=1), other), *arrays
    )
    assert iterations_of(region)


def test_a_batch_needs_no_kernel_of_its_own():
    def function(x):
        light = raw.Relu(conv(x, 16, taps=1))
        heavy = conv(light, 32) + conv(light, 32, taps=1) * normal(32)
        return raw.ConcatV2([heavy, conv(x, 16, taps=1)], 3)

    target = replace(TINY_CACHE, cache_bytes=4096)
    one, many = (assert_compiles_right(function, normal(n, 8, 8, 8), target=target) for n in (1, 4))
    assert iterations_of(regions_of(many)[0]) == {4}
    assert set(kernels_of(many)) == set(kernels_of(one))


def test_a_filter_that_is_no_weight_meets_the_whole_batch():
    def layer(x, filter):
        return raw.Relu(raw.Conv2D(x, filter, strides=ONES, padding="SAME"))

    assert not iterations_of(region_of(layer, normal(32, 12, 12, 8), normal(3, 3, 8, 8)))
