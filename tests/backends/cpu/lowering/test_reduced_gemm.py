import pickle

import ml_dtypes
import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.kernels.gemm import Gemm
from tensorlet.backends.cpu.kernels.gemm_config import reduced_config
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import (
    ALL_TARGETS,
    assert_compiles_right,
    body_of,
    compiling_for,
    kernels_of,
    normal,
)
from tests.support.model_files import write_graph

ERRORS = {"bfloat16": 0.004, "int8": 0.025}
"""Of one layer, as a share of the root mean square: rounding alone gives a little over half."""
WAYS = [
    pytest.param(target, precision, id=f"{target.name}-{precision}")
    for target in ALL_TARGETS
    for precision in ERRORS
    if reduced_config(target, precision)
]


def convolution(x, *shape, stride=1):
    filter = normal(*shape) * np.float32(np.prod(shape[:3]) ** -0.5)
    return raw.Conv2D(x, filter, strides=[1, stride, stride, 1], padding="SAME")


def deep(layer):
    """Behind the first layers, which are spared."""

    def function(x):
        for _ in range(4):
            ones = np.ones((1, 1, x.shape[-1], 1), np.float32)
            x = raw.DepthwiseConv2dNative(x, ones, strides=[1] * 4, padding="SAME")
            x = x + 0 * convolution(x, 1, 1, x.shape[-1], 1)
        return layer(x)

    return function


def run(function, x, target=None, precision="float32", threads=1):
    """The result, and the dtypes of its GEMMs' inputs."""
    with compiling_for(target):
        runtime = Runtime(engine="compiled", threads=threads, precision=precision)
        program = runtime.prepare(body_of(function, x))
        kernels = kernels_of(program.plan_for([x]))
    return program.run([x])[0], {x.input.name for x in kernels if isinstance(x, Gemm)}


@pytest.mark.parametrize(("target", "precision"), WAYS)
@pytest.mark.parametrize(
    ("shape", "function"),
    [
        ((3, 7, 100), lambda x: x @ normal(100, 77) + normal(77)),
        ((1, 64), lambda x: tl.matmul(tl.nn.relu(x), normal(200, 64), transpose_b=True)),
        ((2, 9, 7, 36), deep(lambda x: convolution(x, 3, 2, 36, 50, stride=2) + normal(50))),
        ((2, 5, 5, 68), deep(lambda x: convolution(tl.nn.relu(x), 1, 1, 68, 63))),
    ],
)
def test_each_example_is_close_whatever_the_others_hold(shape, function, target, precision):
    sizes = np.float32([1, 1e4, 1e-3])[: shape[0]].reshape(-1, *[1] * (len(shape) - 1))
    x = (normal(*shape) + 0.3) * sizes
    found, dtypes = run(function, x, target, precision)
    assert dtypes - {"float32"}
    for got, want in zip(found, run(function, x, target)[0], strict=True):
        assert 0 < np.linalg.norm(got - want) < ERRORS[precision] * np.linalg.norm(want)
    np.testing.assert_array_equal(run(function, x, target, precision, threads=3)[0], found)


@pytest.mark.parametrize(("target", "precision"), WAYS)
def test_rows_of_zeros_and_of_nan_stay_to_themselves(target, precision):
    x = normal(5, 100)
    x[1], x[2, 99], x[3, 0] = 0, np.nan, -np.inf
    y, _ = run(lambda x: x @ normal(100, 64), x, target, precision)
    assert np.isfinite(y).all(1).tolist() == [True, True, False, False, True]
    assert not np.isfinite(y[2:4]).any()
    assert not y[1].any()


@pytest.mark.parametrize(("target", "precision"), WAYS)
def test_the_largest_factors_do_not_saturate(target, precision):
    weights = np.ones((128, 64), np.float32)
    y, _ = run(lambda x: x @ weights, np.ones((2, 128), np.float32), target, precision)
    np.testing.assert_allclose(y, 128, rtol=0.01)


def test_int8_spares_first_convolutions_and_weights_with_outliers():
    first = run(lambda x: convolution(x, 1, 1, 64, 96), normal(1, 8, 8, 64), precision="int8")
    weights = normal(4096, 64)
    weights[0] = 100
    uneven = run(lambda x: x @ weights, normal(2, 4096), precision="int8")
    assert first[1] == uneven[1] == {"float32"}


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
def test_weights_that_fit_in_16_bits_are_held_so(dtype):
    weights = (normal(600, 500) * 1e-3).astype(dtype).astype(np.float32)
    nearly = weights.copy()
    nearly[-1, -1] = 0.1
    for own, narrow in (weights, np.dtype(dtype).name), (nearly, None):
        plan = assert_compiles_right(lambda x, own=own: x @ own, normal(1, 600), tolerance=1e-5)
        assert {x.narrow and x.narrow.name for x in kernels_of(plan)} == {narrow}


def test_the_cache_and_pickles_keep_precisions_apart(tmp_path):
    graph = tl.Graph()
    tl.identity(graph.placeholder(tl.float32, [4, 128], name="x") @ normal(128, 128), name="y")
    path, feeds = write_graph(tmp_path / "m.pb", graph), {"x": normal(4, 128)}
    exact, quick, again = (tl.load(path, precision=x) for x in ("float32", "int8", "float32"))
    models = exact, quick, again, pickle.loads(pickle.dumps(quick))
    results = [next(iter(model.run(feeds).values())).tobytes() for model in models]
    assert results[0] == results[2] != results[1] == results[3]
    with pytest.raises(tl.errors.InvalidArgumentError, match="precision must be one of"):
        tl.load(path, precision="float16")


@pytest.mark.parametrize(("length", "depth"), [(2, 16), (37, 34), (301, 64)])
def test_attention_rounds_its_factors_where_the_cpu_has_bfloat16(length, depth):
    target = next((x for x in ALL_TARGETS if x.has_bfloat16_dot), None)
    if target is None:
        pytest.skip("no target of this architecture has the instruction")
    mask = np.where(np.tri(length), 0, -np.inf).astype(np.float32)

    def function(x):
        scores = raw.BatchMatMulV2(x[0], x[1], adj_y=True) * depth**-0.5 + mask
        return raw.BatchMatMulV2(raw.Softmax(scores), x[2, ..., 1:])

    x = normal(3, 2, length, depth)
    exact, found = (run(function, x, target, name)[0] for name in ("float32", "bfloat16"))
    assert 0 < np.linalg.norm(found - exact) < ERRORS["bfloat16"] * np.linalg.norm(exact)
    np.testing.assert_array_equal(run(function, x, target, "bfloat16", threads=3)[0], found)
    # Hidden values still count as zero times NaN, in either half of a word.
    x[2, 0, -1, 1] = x[2, 0, -2, 2] = np.nan
    exact, found = (run(function, x, target, name)[0] for name in ("float32", "bfloat16"))
    np.testing.assert_array_equal(np.isnan(found), np.isnan(exact))
