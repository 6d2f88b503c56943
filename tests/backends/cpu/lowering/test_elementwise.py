import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import (
    FLOAT_TARGETS,
    assert_compiles_right,
    body_of,
    compiling_for,
    normal,
    regions_of,
    steps_of,
    targets,
)

SPECIAL = np.array([0, -0.0, 1, -1, 0.5, 2.5, -3.5, 7, 1e30, -1e30, np.inf, -np.inf, np.nan], "f")
UNARY = (
    "Neg Abs Square Sqrt Rsqrt Reciprocal Floor Ceil Round Exp Log Tanh Sigmoid Erf Erfc Relu "
    "Relu6 LeakyRelu Elu Selu Softplus Sin Cos Sign IsNan IsInf IsFinite Log1p Expm1"
)
BINARY = (
    "AddV2 Sub Mul RealDiv Maximum Minimum SquaredDifference Less LessEqual Greater GreaterEqual "
    "Equal NotEqual"
)


@pytest.mark.parametrize("target", FLOAT_TARGETS, ids=lambda target: target.name)
def test_functions_keep_their_relative_accuracy_everywhere(target):
    magnitudes = np.concatenate([np.geomspace(1e-18, 1e18, 3000), np.linspace(0, 110, 5000)])
    x = np.concatenate([SPECIAL, magnitudes, -magnitudes]).astype(np.float32)
    names = UNARY.split()

    def function(x):
        return [getattr(raw, name)(x) for name in names]

    with compiling_for(target):
        results = Runtime(engine="compiled").prepare(body_of(function, x)).run([x])
    exact = (
        Runtime(engine="reference").prepare(body_of(function, x.astype("d"))).run([x.astype("d")])
    )
    for name, got, want in zip(names, results, exact):
        # Erfc's tail is exp(-x * x), in which the rounding of the square is magnified.
        rtol = 1e-5 if name == "Erfc" else 2e-6
        with np.errstate(over="ignore"):
            np.testing.assert_allclose(got, want.astype("f"), rtol=rtol, atol=1e-37, err_msg=name)


@pytest.mark.parametrize("target", FLOAT_TARGETS, ids=lambda target: target.name)
def test_powers_are_those_of_c(target):
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 200), 1 + np.geomspace(1e-7, 1, 60)])
    x = np.concatenate([SPECIAL, sizes, -sizes, 1 / sizes]).astype("f")[:, None]
    others = [-0.5, 2, -2, 3, -3, 1 / 3, 2**24 - 1, 2**24 + 2, *np.geomspace(1e-3, 1e8, 60)]
    y = np.concatenate([SPECIAL, others]).astype("f")
    with compiling_for(target):
        program = Runtime(engine="compiled").prepare(body_of(raw.Pow, x, y))
        (found,) = program.run([x, y])
        assert regions_of(program.plan_for([x, y]))
    with np.errstate(all="ignore"):
        exact = np.power(x.astype("d"), y.astype("d")).astype("f")
    np.testing.assert_allclose(found, exact, rtol=5e-7, atol=1e-37)
    assert (np.signbit(found) == np.signbit(exact))[~np.isnan(exact)].all()


def test_binary_ops_treat_special_values_as_the_reference_does():
    def function(x, y):
        return [getattr(raw, name)(a, b) for name in BINARY.split() for a, b in ((x, y), (1.0, x))]

    assert_compiles_right(function, SPECIAL[:, None], SPECIAL, tolerance=0)


@pytest.mark.parametrize("source", ["float32", "bool", "int8", "uint8", "int16", "int32", "int64"])
def test_casts(source):
    x = (
        (np.arange(-20, 21) * 5.5)
        .astype(np.int64 if source != "float32" else source)
        .astype(source)
    )
    others = {"float32", "bool", "int8", "uint8", "int16", "int32", "int64"} - {source}
    assert_compiles_right(lambda x: [tl.cast(x, dtype) for dtype in sorted(others)], x)


def test_integers_wrap_and_compare_by_their_sign():
    for dtype in (np.uint8, np.int8, np.int32):
        x = np.arange(-100, 200, 7).astype(dtype)
        assert_compiles_right(lambda x: raw.SelectV2(x > 50, x * x + 100, raw.Maximum(x, 9) - x), x)


@given(targets, mutually_broadcastable_shapes(num_shapes=3, max_dims=5, max_side=9))
def test_broadcasting(target, shapes):
    arrays = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes.input_shapes)]
    assert_compiles_right(lambda a, b, c: raw.Relu(a * b - c) + a, *arrays, target=target)


@given(st.sampled_from([(300_001,), (1001, 3), (3, 50_000), (40, 50, 60)]))
def test_threads_share_out_large_arrays(shape):
    x, y = normal(*shape), normal(shape[-1])
    assert_compiles_right(lambda x, y: raw.Tanh(x) + y, x, y, threads=(1, 2, 3))


def test_a_chain_is_one_step_and_a_very_long_one_is_a_few():
    def chain(length):
        def function(x):
            for index in range(length):
                x = raw.Tanh(x + float(index % 3))
            return x

        (region,) = regions_of(assert_compiles_right(function, normal(33)))
        return len(steps_of(region))

    assert chain(5) == 1
    assert chain(600) <= 50


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_one_hot(axis):
    indices = np.int32([[0, 3, -1], [4, 9, 2]])
    assert_compiles_right(lambda x: raw.OneHot(x, 5, 2.0, -1.0, axis=axis), indices)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64"])
def test_integer_division_by_constants_and_bits(dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.max, *range(-9, 10)]).astype(dtype)[:, None]
    divisors = np.array([1, 2, 3, 7, limits.max], dtype)

    def function(x):
        bits = [getattr(raw, f"Bitwise{name}")(x, divisors) for name in ("And", "Or", "Xor")]
        signed = [] if dtype == "uint8" else [raw.Abs(x), raw.Sign(x)]
        return [raw.FloorDiv(x, divisors), raw.FloorMod(x, divisors), raw.Invert(x), *bits, *signed]

    expected = Runtime(engine="reference").prepare(body_of(function, x)).run([x])
    assert_compiles_right(function, x)
    results = Runtime(engine="compiled").prepare(body_of(function, x)).run([x])
    assert [y.tolist() for y in results] == [y.tolist() for y in expected]


def test_a_comparison_that_allows_any_shapes():
    def function(x, y):
        return raw.Equal(x, y, incompatible_shape_error=False)

    assert_compiles_right(function, normal(2, 3), normal(2, 3)[0])
    program = Runtime(engine="compiled").prepare(body_of(function, normal(2), normal(3)))
    assert program.run([normal(2), normal(3)]) == [False]


def test_a_batch_norm_keeps_the_digits_beside_a_large_mean():
    mean, ones = np.full(8, 1e6, np.float32), np.ones(8, np.float32)

    def function(x):
        return raw.FusedBatchNormV3(x, ones * 1.7, ones / 3, mean, ones, is_training=False)[0]

    assert_compiles_right(function, normal(2, 4, 4, 8) + mean)
