from unittest import mock

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.kernels.sparse_gemm import SparseGemm
from tensorlet.backends.cpu.lowering import sparse_gemm
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import (
    FLOAT_TARGETS,
    assert_compiles_right,
    body_of,
    compiling_for,
    kernels_of,
    normal,
    steps_of,
)

pytestmark = pytest.mark.parametrize(
    "target", [x for x in FLOAT_TARGETS if x.lanes > 4], ids=lambda target: target.name
)


def convolution(filter, stride=1):
    def function(x):
        y = raw.Conv2D(tl.nn.relu(x), filter, strides=[1, stride, stride, 1], padding="SAME")
        return tl.math.tanh(y + normal(filter.shape[3])) + y

    return function


def skips_zeros(plan):
    return any(isinstance(kernel, SparseGemm) for kernel in kernels_of(plan))


def results(function, x, target):
    with compiling_for(target):
        return Runtime(engine="compiled", threads=1).prepare(body_of(function, x)).run([x])[0]


@pytest.mark.parametrize(
    ("shape", "function"),
    [
        ((1, 9, 9, 128), convolution(normal(1, 1, 128, 128) / 8)),
        ((2, 19, 17, 100), convolution(normal(1, 1, 100, 333) / 8)),
        ((1, 14, 13, 72), convolution(normal(3, 3, 72, 192) / 16, stride=2)),
        ((1, 2000), lambda x: tl.nn.relu(x) @ (normal(2000, 600) / 32) + normal(600)),
        ((3, 7, 200), lambda x: tl.nn.relu6(x) @ (normal(200, 272) / 8)),
    ],
)
def test_it_gives_the_bits_of_the_dense_kernel(shape, function, target):
    sparse = normal(*shape) - 0.7
    assert skips_zeros(assert_compiles_right(function, sparse, target=target, threads=(1, 3)))
    special = sparse.copy()
    special.flat[[5, -5]] = np.nan, np.inf
    for x in sparse, special, sparse * 0, sparse + 5:
        with mock.patch.object(sparse_gemm, "_FEWEST_WEIGHTS", np.inf):
            expected = results(function, x, target)
        np.testing.assert_array_equal(results(function, x, target), expected)


@pytest.mark.parametrize(("shift", "is_skipping"), [(-0.5, True), (1.5, False)])
def test_the_share_of_zeros_chooses_the_kernel(shift, is_skipping, target):
    x, runtime = normal(1, 9, 9, 128) + shift, Runtime(engine="compiled", threads=1)
    with compiling_for(target):
        program = runtime.prepare(body_of(convolution(normal(1, 1, 128, 128)), x))
        region = program.plan_for([x]).actions[0].region
    steps = []
    region.run(runtime.context, [x], steps.append)
    kernels = (x.kernel for at in steps for part in steps_of(region)[at].groups for x in part.calls)
    assert (SparseGemm in map(type, kernels)) == is_skipping


def test_zero_times_an_infinite_weight_is_still_nan(target):
    filter, x = normal(1, 1, 128, 128), -np.ones((1, 9, 9, 128), np.float32)
    filter[0, 0, 3, 4] = np.inf
    assert np.isnan(results(convolution(filter), x, target)[..., 4]).all()


def test_no_example_chooses_between_winograd_and_direct_sums_for_another(target):
    function = convolution(normal(3, 3, 256, 256) / 32)
    batch = np.concatenate([normal(1, 10, 10, 256) - 2, normal(1, 10, 10, 256, seed=1)])
    denser = np.concatenate([batch[:1], batch[1:] + 4])
    sparser = np.concatenate([batch[:1], batch[1:] - 4])
    first, second = (results(function, x, target)[0] for x in (denser, sparser))
    np.testing.assert_array_equal(first, second)
