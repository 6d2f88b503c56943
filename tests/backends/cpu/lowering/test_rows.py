import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorlet import raw_ops as raw
from tests.support.engines import assert_compiles_right, kernels_of, normal, targets


def mean(x):
    return raw.Mean(x, [-1], keep_dims=True)


def by_moments(x, scale):
    centre = mean(x)
    factor = raw.Rsqrt(mean(raw.SquaredDifference(x, centre)) + 1e-3) * scale
    return x * factor + (scale - centre * factor)


def by_squares(x, scale):
    centre = mean(x)
    variance = raw.Maximum(mean(raw.Square(x)) - raw.Square(centre), 0.0)
    return (x - centre) * (raw.Rsqrt(variance + 1e-1) * scale) + scale


def by_root_mean_square(x, scale):
    return x / raw.Sqrt(mean(x * x) + 1e-6) * scale


def log_softmax(x, scale):
    shifted = x - raw.Max(x, [-1], keep_dims=True)
    return shifted - raw.Log(raw.Sum(raw.Exp(shifted), [-1], keep_dims=True))


def to_unit_range(x, scale):
    low = raw.Min(x, [-1], keep_dims=True)
    return (x - low) / (raw.Max(x, [-1], keep_dims=True) - low)


NORMS = [by_moments, by_squares, by_root_mean_square, log_softmax, to_unit_range]


def kinds_in(plan):
    return {type(kernel).__name__ for kernel in kernels_of(plan)}


@pytest.mark.parametrize("norm", NORMS)
@settings(max_examples=5)
@given(targets, st.sampled_from([(5,), (1, 16), (3, 2, 37), (70, 96), (2, 5000)]))
def test_a_norm_is_one_kernel(norm, target, shape):
    scale = normal(shape[-1])
    plan = assert_compiles_right(
        lambda x: norm(x, scale), normal(*shape, seed=1), target=target, threads=(1, 2)
    )
    assert kinds_in(plan) == {"RowFormula"}


@pytest.mark.parametrize("norm", NORMS)
def test_a_value_that_is_not_finite_stays_in_its_row(norm):
    x = normal(4, 21)
    x[0, 20], x[2, 3] = np.nan, np.inf
    assert_compiles_right(lambda x: norm(x, normal(21)), x)


def test_the_sum_before_a_norm_stays_with_its_product():
    weights, scale = normal(24, 24), normal(24)

    def function(x):
        x = by_moments(x, scale)
        return by_moments(raw.MatMul(x, weights) + x, scale)

    plan = assert_compiles_right(function, normal(9, 24))
    row_formula = kernels_of(plan)[-1].formula
    assert [access for _, access in row_formula.operands].count("vector") == 1


def test_means_that_are_wanted_too_or_of_another_axis():
    def function(x):
        centre = mean(x)
        return (
            x - centre,
            raw.Tanh(centre),
            x * raw.Mean(x, [0], keep_dims=True),
            x + mean(x[:, :3]),
        )

    assert_compiles_right(function, normal(6, 19))


def test_operands_that_repeat_along_a_row():
    def function(x, each_row):
        return x * raw.Sum(raw.BroadcastTo(each_row, [6, 19]), [1], keep_dims=True) + each_row

    assert_compiles_right(function, normal(6, 19), normal(6, 1))
