import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core.dispatch import raw
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import (
    FLOAT_TARGETS,
    body_of,
    compiling_for,
    left_to_numpy,
    normal,
    plan_of,
)

HALVES = pytest.mark.parametrize("dtype", [tl.float16, tl.bfloat16], ids=lambda dtype: dtype.name)
STEPS = {"strides": [1, 1, 1, 1], "padding": "SAME"}
POOL = {"ksize": [1, 2, 2, 1], **STEPS}


def weights(like, *shape):
    return raw.Cast(normal(*shape, seed=2) / 4, DstT=like.dtype)


def batch_norm(x):
    vectors = np.abs(normal(4, 8, seed=3)) + 0.5
    return raw.FusedBatchNormV3(x, *vectors, is_training=False)[0]


EXACT = {
    "arithmetic": lambda x: (x * x - x) / (x + 3) + raw.Square(x),
    "difference": lambda x: raw.SquaredDifference(x, x[::-1] * 3),
    "leaky": lambda x: raw.LeakyRelu(x, alpha=0.3),
    "bounds": lambda x: raw.Minimum(raw.Relu6(x * 9), abs(-x)),
    "choice": lambda x: raw.SelectV2(x < x[:, ::-1], x, x * 3),
    "bias": lambda x: raw.BiasAdd(x, weights(x, 8)),
    "views": lambda x: raw.Transpose(raw.Reshape(raw.Tile(x, [1, 2, 1, 1]), [4, -1]), [1, 0])[3:],
    "joins": lambda x: raw.ConcatV2([*raw.Split(3, x, num_split=2)[::-1], x], 3),
    "pad": lambda x: raw.Pad(raw.GatherV2(x, [1, 0], 1), [[0, 0], [1, 2], [0, 1], [0, 0]]),
    "maxima": lambda x: raw.Max(raw.MaxPool(x, **POOL), 1),
    "nothing to pool": lambda x: raw.MaxPool(x - x.dtype.max - x.dtype.max, **POOL),
}
ROUNDED_ONCE = {
    "convolution": lambda x: raw.Conv2D(x, weights(x, 3, 3, 8, 5), **STEPS),
    "depthwise": lambda x: raw.DepthwiseConv2dNative(x, weights(x, 3, 3, 8, 1), **STEPS),
    "product": lambda x: x @ weights(x, 8, 7),
    "einsum": lambda x: raw.Einsum([x, weights(x, 8, 3)], equation="abcd,de->aceb"),
    "batch norm": batch_norm,
    "average": lambda x: raw.AvgPool(x, **POOL),
    "mean": lambda x: raw.Mean(x, [1, 2]),
    "power": lambda x: raw.Pow(abs(x), x),
    **{name: getattr(raw, name) for name in ("Softmax", "Sigmoid", "Tanh", "Erf", "Exp", "Elu")},
    **{name: lambda x, name=name: getattr(raw, name)(abs(x)) for name in ("Rsqrt", "Log")},
}


def on_both_engines(function, dtype, x):
    """The function works in `dtype` and meets float32 at both ends, as in a mixed model."""

    def mixed(x):
        return raw.Cast(function(raw.Cast(x, DstT=dtype)), DstT=tl.float32)

    assert not plan_of(mixed, x).executable.reasons
    body = body_of(mixed, x)
    return [Runtime(engine=name).prepare(body).run([x])[0] for name in ("compiled", "reference")]


@HALVES
@pytest.mark.parametrize("target", FLOAT_TARGETS, ids=lambda target: target.name)
def test_rounding_is_that_of_a_cast(dtype, target):
    with np.errstate(all="ignore"):
        levels = np.arange(1 << 16, dtype=np.uint16).view(dtype.dtype).astype(np.float32)
        ties = (levels[:-1] / 2 + levels[1:] / 2).astype(np.float32)
        near = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
        edges = np.float32([65519.996, 65520, 1e5, 3.4e38, -3.4e38, 1e-30])
    x = np.concatenate([levels, ties, *near, edges])
    x = x[~((x != 0) & (np.abs(x) < 2e-38))]  # Compiled code may take denormals for zero.
    with compiling_for(target):
        found, expected = on_both_engines(lambda x: x, dtype, x)
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(x)].all()


@HALVES
@pytest.mark.parametrize("name", EXACT)
def test_each_step_is_rounded(dtype, name):
    np.testing.assert_array_equal(*on_both_engines(EXACT[name], dtype, normal(2, 6, 5, 8)))


@HALVES
@pytest.mark.parametrize("name", ROUNDED_ONCE)
def test_sums_and_functions_are_within_a_last_place(dtype, name):
    found, expected = on_both_engines(ROUNDED_ONCE[name], dtype, normal(2, 6, 5, 8))
    last_place = 2.0**-10 if dtype is tl.float16 else 2.0**-7
    np.testing.assert_allclose(found, expected, rtol=last_place, atol=1e-6)
    assert (found == expected).mean() > 0.98


@HALVES
def test_the_region_converts_what_comes_in_and_goes_out(dtype):
    x = normal(4, 8).astype(dtype.dtype)

    def function(x):
        return raw.Relu(x @ weights(x, 8, 8) + x), raw.Cumsum(x * x, 0)

    assert not left_to_numpy(plan_of(function, x))
    body = body_of(function, x)
    results = (Runtime(engine=name).prepare(body).run([x]) for name in ("compiled", "reference"))
    for found, expected in zip(*results):
        assert found.dtype == expected.dtype == dtype.dtype
        np.testing.assert_array_equal(found, expected)


def test_what_fits_max_memory_only_in_half_precision_stays_so():
    x = np.ones(3000, np.float16)
    program = Runtime(engine="compiled", max_memory=8000).prepare(body_of(lambda x: x + x, x))
    assert (program.run([x])[0] == 2).all()
