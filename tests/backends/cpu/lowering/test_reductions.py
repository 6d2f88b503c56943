import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorlet import raw_ops as raw
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import (
    assert_compiles_right,
    assert_runs_right,
    body_of,
    normal,
    plan_of,
    regions_of,
    steps_of,
    targets,
)

shapes = st.lists(st.sampled_from([1, 2, 3, 7, 16, 37]), min_size=1, max_size=4)


@settings(max_examples=40)
@given(targets, shapes, st.sampled_from(["Sum", "Mean", "Max", "Min"]), st.booleans(), st.data())
def test_reductions(target, shape, op_type, keep_dims, data):
    axes = sorted(data.draw(st.sets(st.integers(-len(shape), -1), min_size=1)))

    def function(x):
        return getattr(raw, op_type)(x, axes, keep_dims=keep_dims) * 2

    assert_compiles_right(function, normal(*shape) + 1, target=target, threads=(1, 2))


def test_a_nan_reaches_the_maximum():
    x = normal(3, 21)
    x[0, 0] = x[1, 20] = np.nan
    assert_compiles_right(lambda x: [raw.Max(x, 1), raw.Min(x, 0)], x)


def test_long_sums_stay_accurate():
    x = np.full(3_000_000, 0.1, np.float32)
    assert_compiles_right(lambda x: raw.Mean(x, 0), x, tolerance=1e-5)


@given(targets, shapes)
def test_softmax(target, shape):
    assert_compiles_right(raw.Softmax, normal(*shape) * 20, target=target, threads=(1, 2))


def test_softmax_of_special_values():
    x = normal(4, 11)
    x[0, 3], x[1, 10], x[2, 0], x[3] = np.nan, np.inf, -np.inf, -np.inf
    assert_compiles_right(raw.Softmax, x)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64])
def test_the_first_of_equal_extremes_is_found(dtype):
    x = (np.round(normal(3, 21, 40)) + 5).astype(dtype)

    def function(x):
        return [raw.ArgMax(x, 1), raw.ArgMax(x, 0), raw.ArgMin(x, -1, output_type=np.int32)]

    assert_compiles_right(function, x)


def test_the_search_for_an_extreme_passes_over_nan():
    x = np.float32([[1, np.nan, 3], [np.nan, -np.inf, -np.inf]])
    program = Runtime(engine="compiled").prepare(body_of(lambda x: raw.ArgMax(x, 1), x))
    assert program.run([x])[0].tolist() == [2, 0]


def test_int32_reductions_wrap():
    x = (normal(5, 19) * 4e8).astype(np.int32)
    assert_compiles_right(lambda x: [raw.Sum(x, 1), raw.Max(x, 0), raw.Min(x, [0, 1])], x)


@given(targets, shapes, st.sampled_from(["All", "Any"]), st.data())
def test_all_and_any(target, shape, op_type, data):
    axes = sorted(data.draw(st.sets(st.integers(-len(shape), -1), min_size=1)))
    x = (normal(*shape) > 1.5) ^ (op_type == "All")
    assert_compiles_right(lambda x: getattr(raw, op_type)(x, axes), x, target=target)


@given(targets, shapes, st.sampled_from(["float32", "uint8", "int8", "int64"]), st.data())
def test_top_k_takes_the_first_of_equals(target, shape, dtype, data):
    x = np.round(normal(*shape) * 3).astype(np.int32).astype(dtype)
    k = data.draw(st.integers(1, shape[-1]))
    assert_compiles_right(lambda x: list(raw.TopKV2(x, k)), x, target=target)


@pytest.mark.parametrize("place", [0, 2, 3, 20, 39])
def test_top_k_ranks_a_nan_as_the_reference_does(place):
    x = normal(40)
    x[place], x[7], x[8] = np.nan, np.inf, -np.inf
    assert_compiles_right(lambda x: list(raw.TopKV2(x, 3)), x)


@pytest.mark.parametrize("op_type", ["All", "Any"])
def test_one_small_reduction_is_left_to_numpy(op_type):
    x = normal(3)
    body = body_of(lambda x: getattr(raw, op_type)(x[None] @ normal(3, 2) > 9, [0, 1]), x)
    assert Runtime().prepare(body).run([x]) == [False]


@given(targets, shapes, st.sampled_from(["Sum", "Max", "Min"]), st.data())
def test_wide_integers_keep_their_bits(target, shape, op_type, data):
    axes = sorted(data.draw(st.sets(st.integers(-len(shape), -1), min_size=1)))
    x = (normal(*shape) * 1e12).astype(np.int64) + 1
    assert_compiles_right(lambda x: getattr(raw, op_type)(x, axes), x, target=target)


@pytest.mark.parametrize("k", [1, 30, 128])
def test_top_k_of_rows_that_are_hard_to_bound(k):
    rows = np.tile(normal(300), (7, 1))
    rows[0].sort()
    rows[1], rows[2, 5], rows[3, :250], rows[4] = -np.inf, np.inf, -np.inf, np.exp(rows[4] * 9)
    rows[5, ::2], rows[5, 1::2] = 0.0, -0.0
    assert_runs_right(lambda x: list(raw.TopKV2(x, k)), [rows[[0, 4, 5, 6]]])
    assert_compiles_right(lambda x: raw.TopKV2(x, k)[1], rows)


@pytest.mark.parametrize("length", [1, 17, 64, 100])
def test_short_rows_are_sorted_whole(length):
    rows = np.round(normal(4, length) * 3)
    rows[1, length // 2], rows[2, ::2], rows[2, 1::2], rows[3, 0] = np.nan, 0.0, -0.0, -np.inf
    assert_compiles_right(lambda x: raw.TopKV2(x, length)[1], rows, threads=(1, 2))


@pytest.mark.parametrize(("radius", "channels"), [(0, 3), (2, 16), (5, 3), (3, 37)])
def test_local_response_keeps_to_its_own_pixel(radius, channels):
    def function(x, dy):
        y = raw.LRN(x, depth_radius=radius, beta=0.75)
        return [y, raw.LRNGrad(dy, x, y, depth_radius=radius, beta=0.75)]

    x, dy = normal(2, 2, 3, 5, channels)
    x[0, 1, 1, 0] = x[1, 1, 1, -1] = np.nan
    assert_compiles_right(function, x, dy, threads=(1, 2))


@pytest.mark.parametrize("shape", [(2051, 37), (35, 1100)])
def test_columns_have_the_same_bits_in_a_wide_matrix_as_alone(shape):
    def sums(x):
        plan = assert_compiles_right(lambda x: raw.Sum(x, 0), x, threads=(1, 2), tolerance=1e-3)
        return plan.sole_action(Runtime().context, [x])[0]

    x = normal(*shape)
    assert sums(x)[-3:].tobytes() == sums(x[:, -3:].copy()).tobytes()
    assert_compiles_right(lambda x: raw.Max(x, 0) + 1, (x * 20).astype(np.int32))


@pytest.mark.parametrize(
    ("axes", "steps"), [((0, 1), 1), ((2,), 1), ((1,), 1), ((0, 1, 2), 2), ((0, 2), 3)]
)
def test_a_large_reduction_computes_its_terms_with_the_same_bits(axes, steps):
    x, mean = normal(5, 203, 37), normal(37, seed=1)

    def terms(x, mean):
        return raw.Square(x - mean) * x

    plan = assert_compiles_right(
        lambda *xs: raw.Mean(terms(*xs), axes) + 1, x, mean, threads=(1, 2), tolerance=1e-4
    )
    apart = plan_of(lambda x: raw.Mean(x, axes) + 1, x)
    context, stored = Runtime().context, (x - mean) ** 2 * x
    assert len(steps_of(*regions_of(plan))) == steps
    np.testing.assert_array_equal(
        plan.execute(context, [x, mean]), apart.execute(context, [stored])
    )
