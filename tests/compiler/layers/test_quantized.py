import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorlet import raw_ops as raw
from tests.support.engines import ALL_TARGETS, assert_compiles_right

targets = st.sampled_from(ALL_TARGETS)
narrow_types = st.sampled_from([np.int8, np.uint8])
seeds = st.integers(0, 1000)


def random_values(rng, dtype, *shape):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def output_attrs(rng, dtype):
    limits, zero_point = np.iinfo(dtype), int(random_values(rng, dtype))
    return {
        "out_type": dtype,
        "output_zero_point": zero_point,
        "output_min": zero_point if rng.random() < 0.5 else limits.min,
        "output_max": limits.max,
    }


def product_inputs(rng, dtype, filter_shape, filters):
    """Filter, bias and multiplier, and the attrs; powers of two make exact halves common."""
    is_tied, is_large = rng.random(2) < 0.3
    multiplier = 2.0 ** rng.uniform(-14, 1 if is_large else -8, filters)
    attrs = output_attrs(rng, dtype) | {
        "input_zero_point": int(random_values(rng, dtype)),
        "filter_zero_point": int(random_values(rng, dtype)) if dtype is np.uint8 else 0,
    }
    inputs = (
        random_values(rng, dtype, *filter_shape),
        rng.integers(-5000, 5000, filters, np.int32),
        2.0 ** np.round(np.log2(multiplier)) if is_tied else multiplier,
    )
    return inputs, attrs


@settings(max_examples=30)
@given(targets, narrow_types, seeds, st.sampled_from([1, 1, 2, "depthwise"]))
def test_convolution(target, dtype, seed, groups):
    rng = np.random.default_rng(seed)
    depth, filters = rng.integers(1, 20, 2)
    if groups == "depthwise":
        groups, depth, filters = depth + 1, 1, filters % 2 + 1
    taps, strides = rng.integers(1, 4, 2), rng.integers(1, 3, 2).tolist()
    inputs, attrs = product_inputs(rng, dtype, (*taps, depth, groups * filters), groups * filters)
    attrs |= {"strides": strides, "dilations": [1, 1], "padding": rng.choice(["SAME", "VALID"])}
    x = random_values(rng, dtype, 2, 7, 9, groups * depth)
    assert_compiles_right(
        lambda x: raw._LiteConv2D(x, *inputs, rounding="twice", **attrs), x, target=target
    )


@settings(max_examples=12)
@given(targets, narrow_types, seeds, st.sampled_from(["twice", "float"]))
def test_fully_connected(target, dtype, seed, rounding):
    rng = np.random.default_rng(seed)
    depth, filters = rng.integers(1, 70, 2)
    inputs, attrs = product_inputs(rng, dtype, (filters, depth), filters)
    x = random_values(rng, dtype, seed % 3 + 1, depth)
    assert_compiles_right(
        lambda x: raw._LiteMatMul(x, *inputs, rounding=rounding, adj_y=True, **attrs),
        x,
        target=target,
    )


@settings(max_examples=10)
@given(targets, narrow_types, seeds)
def test_elementwise_ops_pools_and_means(target, dtype, seed):
    rng = np.random.default_rng(seed)
    x, y = (random_values(rng, dtype, 2, 6, 7, 19) for _ in range(2))
    table = random_values(rng, dtype, 256)
    a, b, c = rng.integers(2**30, 2**31, 3).tolist()
    zero_points = {f"{name}_zero_point": int(random_values(rng, dtype)) for name in "xy"}
    result = output_attrs(rng, dtype) | {"multiplier": c}
    inputs = {"left_shift": 20, "x_multiplier": a, "x_shift": -1, "y_multiplier": b, "y_shift": 0}

    def function(x, y):
        return [
            raw._LiteAdd(x, y, combine="subtract", shift=-19, **inputs, **zero_points, **result),
            raw._LiteMul(x, y, shift=-7, **zero_points, **result),
            raw._LiteLookup(x, table),
            raw._LiteAvgPool(x, ksize=[2, 3], strides=[1, 2], padding="SAME"),
            raw.MaxPool(x, ksize=[1, 2, 3, 1], strides=[1, 2, 1, 1], padding="SAME"),
            raw._LiteSum(
                x, [1, 2], mean=True, keep_dims=False, input_zero_point=3, shift=1, **result
            ),
        ]

    assert_compiles_right(function, x, y, target=target)


def test_quantize_rounds_halves_away_from_zero():
    x = np.concatenate([np.arange(-80, 80, 0.25), [np.nan, np.inf, -np.inf, 0.24999999]], dtype="f")
    attrs = {"out_type": np.int8, "output_min": -128, "output_max": 127}
    assert_compiles_right(lambda x: raw._LiteQuantize(x, 0.5, 3, **attrs), x)
