import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorlet import raw_ops as raw
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import (
    ALL_TARGETS,
    assert_compiles_right,
    body_of,
    kernels_of,
    normal,
    regions_of,
)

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


def inverted_residual(rng, channels, expanded):
    """Three int8 convolutions and an addition, with the zero points that converters give."""

    def convolution(x, zero_point, shape, floor):
        scales = 2.0 ** rng.uniform(-9, -7, shape[-1]) / np.sqrt(np.prod(shape[:3]))
        inputs = (
            random_values(rng, np.int8, *shape),
            rng.integers(-999, 999, shape[-1], "i"),
            scales,
        )
        attrs = {"input_zero_point": zero_point, "filter_zero_point": 0, "rounding": "twice"}
        attrs |= {"strides": [1, 1], "dilations": [1, 1], "padding": "SAME", "out_type": np.int8}
        attrs |= {"output_zero_point": floor, "output_min": -128, "output_max": top}
        return raw._LiteConv2D(x, *inputs, **attrs)

    top, middle = int(rng.choice([127, 40])), int(rng.choice([-128, -100]))
    scaling = {"left_shift": 20, "x_shift": 0, "y_shift": -1, "shift": -19, "combine": "add"}
    scaling |= dict.fromkeys(("multiplier", "x_multiplier", "y_multiplier"), 2**30 + 12345)
    scaling |= {"x_zero_point": 5, "y_zero_point": -3} | output_attrs(rng, np.int8)

    def function(x):
        x = convolution(x, 1, (1, 1, channels, channels), 5)
        y = convolution(x, 5, (1, 1, channels, expanded), middle)
        y = convolution(y, middle, (3, 3, 1, expanded), -128)
        return raw._LiteAdd(x, convolution(y, -128, (1, 1, expanded, channels), -3), **scaling)

    return function


@pytest.mark.parametrize("target", [x for x in ALL_TARGETS if x.has_byte_dot][-2:])
@pytest.mark.parametrize(
    ("taps", "dilations"), [((5, 5), [1, 1]), ((11, 1), [1, 1]), ((1, 4), [1, 3]), ((4, 2), [3, 2])]
)
def test_depthwise_takes_rows_of_taps_by_fours(target, taps, dilations):
    rng = np.random.default_rng(taps)
    inputs, attrs = product_inputs(rng, np.int8, (*taps, 1, 37), 37)
    attrs |= {"strides": [1, 1], "dilations": dilations, "padding": "SAME", "rounding": "twice"}
    x = random_values(rng, np.int8, 2, 9, 19, 37)
    assert_compiles_right(
        lambda x: raw._LiteConv2D(x, *inputs, **attrs), x, target=target, threads=(1, 3)
    )


@pytest.mark.parametrize("zero_point", [-128, 3, 127])
def test_rescaling_is_exact_on_either_side_of_every_step(zero_point):
    rng = np.random.default_rng(5)
    scales = 2.0 ** np.concatenate([rng.uniform(-15, 0, 40), -np.arange(1, 16), [-15 + 1e-9]])
    # The weights are 1, so each channel's sums run through 256 numbers around one of its steps.
    steps = rng.integers(-140 - zero_point, 140 - zero_point, (40, 1)) + 0.5
    bias, scales = (steps / scales).astype(np.int32).ravel(), np.tile(scales, len(steps))
    attrs = {"input_zero_point": 0, "filter_zero_point": 0, "output_zero_point": zero_point}
    attrs |= {"out_type": np.int8, "output_min": -128, "output_max": 127, "rounding": "twice"}
    weights, x = np.ones((1, len(bias)), np.int8), np.arange(-128, 128, dtype=np.int8)[:, None]
    assert_compiles_right(lambda x: raw._LiteMatMul(x, weights, bias, scales, **attrs), x)


@settings(max_examples=14)
@given(targets, seeds, st.sampled_from([8, 24, 30]), st.sampled_from([44, 64, 96, 144]))
def test_chained_convolutions(target, seed, channels, expanded):
    rng = np.random.default_rng(seed)
    x = random_values(rng, np.int8, 1, 5, 11, channels)
    assert_compiles_right(inverted_residual(rng, channels, expanded), x, target=target)


def test_byte_products_read_each_other_without_a_copy():
    rng = np.random.default_rng(1)
    target = next(target for target in ALL_TARGETS if target.has_byte_dot)
    x = random_values(rng, np.int8, 1, 5, 11, 16)
    plan = assert_compiles_right(inverted_residual(rng, 16, 32), x, target=target)
    kinds = [type(kernel).__name__ for kernel in kernels_of(plan)]
    assert kinds[-4:] == ["Gemm", "Gemm", "ByteWindows", "Gemm"]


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


WIDE = {"out_type": np.int16, "output_zero_point": 0, "output_min": -32768, "output_max": 32767}
SYMMETRIC = {"input_zero_point": 0, "filter_zero_point": 0}


@pytest.mark.parametrize("target", ALL_TARGETS[::2], ids=lambda target: target.name)
@pytest.mark.parametrize(("depth", "groups"), [(5, 1), (80, 1), (1, 6)])
def test_16_bit_convolution(target, depth, groups):
    rng = np.random.default_rng(depth)
    x = random_values(rng, np.int16, 2, 5, 4, depth * groups)
    filter = random_values(rng, np.int8, 3, 3, depth, 6)
    x[0], filter[..., 0] = -32768, -128  # With a depth of 80, such a sum passes 2**31.
    bias, multiplier = rng.integers(-(2**22), 2**22, 6), 2.0 ** rng.uniform(-19, -17, 6)
    attrs = WIDE | SYMMETRIC | {"strides": [1, 1], "dilations": [1, 1], "padding": "SAME"}
    assert_compiles_right(
        lambda x: raw._LiteConv2D(x, filter, bias, multiplier, rounding="short", **attrs),
        x,
        target=target,
    )


def test_huge_biases_tiny_scales_and_wide_results():
    rng = np.random.default_rng(0)
    x, filter = random_values(rng, np.int8, 3, 20), random_values(rng, np.int8, 20, 4)
    bias, multiplier = np.int32([2**31 - 1, -(2**31), 2**30, 5]), [4e-8, 3e-10, 1e-12, 3.5]
    whole = {"out_type": np.int32, "output_min": -(2**31), "output_max": 2**31 - 1}

    def function(x):
        return [
            raw._LiteMatMul(x, filter, bias, multiplier, rounding=name, **SYMMETRIC, **attrs)
            for name, attrs in (("twice", WIDE), ("twice", WIDE | whole), ("float", WIDE | whole))
        ]

    assert_compiles_right(function, x)


@settings(max_examples=6)
@given(st.sampled_from([np.int8, np.int16]), seeds)
def test_transposed_convolution(dtype, seed):
    rng = np.random.default_rng(seed)
    taps, strides = rng.integers(1, 5, 2), rng.integers(1, 4, 2)
    inputs, attrs = product_inputs(rng, np.int8, (*taps, 3, 5), 3)
    attrs |= {"rounding": "twice", "strides": strides.tolist(), "padding": "SAME"}
    if dtype is np.int16:
        attrs |= WIDE | SYMMETRIC | {"rounding": "short"}
    x, shape = random_values(rng, dtype, 2, 3, 4, 5), np.int32([2, *(strides * [3, 4]), 3])
    assert_compiles_right(lambda x: raw._LiteConv2DTranspose(shape, x, *inputs, **attrs), x)


@settings(max_examples=4)
@given(targets, seeds)
def test_16_bit_elementwise_ops_pools_and_means(target, seed):
    rng = np.random.default_rng(seed)
    x, y = (random_values(rng, np.int16, 2, 6, 7, 9) for _ in range(2))
    x[0, 0] = y[0, 0] = -32768
    a, b, c = rng.integers(2**30, 2**31, 3).tolist()
    binary = WIDE | {"multiplier": c, "x_zero_point": 0, "y_zero_point": 0}
    inputs = {"left_shift": 15, "x_multiplier": a, "x_shift": 0, "y_multiplier": b, "y_shift": -2}
    unary = {"input_zero_point": 0, "multiplier": c}

    def function(x, y):
        return [
            raw._LiteAdd(x, y, combine="add", shift=-15, **inputs, **binary),
            raw._LiteMul(x, y, shift=-14, **binary),
            raw._LiteRequantize(x, shift=-8, **unary, **output_attrs(rng, np.int8)),
            raw._LiteRequantize(raw.Cast(x, DstT=np.int32) * 60000, shift=-16, **unary, **WIDE),
            raw._LiteAvgPool(x, ksize=[2, 3], strides=[1, 2], padding="SAME"),
            raw._LiteSum(x, [1, 2], mean=True, keep_dims=False, shift=1, **unary, **WIDE),
        ]

    assert_compiles_right(function, x, y, target=target)


@pytest.mark.parametrize(
    ("dtype", "out_type"),
    [(np.int8, np.int8), (np.uint8, np.uint8), (np.int8, np.int16), (np.int16, np.int16)],
)
def test_softmax(dtype, out_type):
    rng, count = np.random.default_rng(0), 256 ** np.dtype(dtype).itemsize
    one = 2**31 - 1 if count == 256 else 2**15 - 1
    table = (one * np.exp(-np.linspace(0, 12, count))).astype(np.int32)
    for length in (1, 3, 37, 5000):
        x = random_values(rng, dtype, 20000 // length, length)
        x[0] = 7
        assert_compiles_right(lambda x: raw._LiteSoftmax(x, table, out_type=out_type), x)


@pytest.mark.parametrize(("asymmetric", "portable"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("axes", [[1], [-1], [1, 2]])
def test_dynamic_quantize_has_the_same_bits(asymmetric, portable, axes):
    x = normal(50, 5, 19)
    x[0], x[1], x[2], x[3] = 0, abs(x[1]), -abs(x[2]), np.sign(x[3])

    def function(x):
        return raw._LiteDynamicQuantize(x, asymmetric=asymmetric, axes=axes, portable=portable)

    assert_compiles_right(function, x, tolerance=0)
    x[4:7, 0, 0] = np.nan, np.inf, 3e38
    body = body_of(function, x)
    results = (Runtime(engine=name).prepare(body).run([x]) for name in ("compiled", "reference"))
    for got, want in zip(*results):
        np.testing.assert_array_equal(got, want)


@settings(max_examples=12)
@given(targets, st.sampled_from([(1, 301, 150), (7, 4, 3), (10, 33, 64)]), st.booleans())
def test_dynamic_range_product_keeps_its_weights_as_bytes(target, sizes, asymmetric):
    rows, depth, units = sizes
    weights = random_values(np.random.default_rng(0), np.int8, units, depth)

    def function(x):
        steps, scale = raw._LiteDynamicQuantize(x, asymmetric=asymmetric, axes=[1])
        return raw.Abs(raw.Reshape(raw._LiteMatMulSteps(steps, weights), [-1])), scale

    x = normal(rows, depth) + normal(rows, 1) * 3
    (region,) = regions_of(assert_compiles_right(function, x, tolerance=0, target=target))
    assert sum(nbytes for _, nbytes in region._region.weights) <= (depth + 7) * (units + 15)


@settings(max_examples=16)
@given(targets, seeds, st.booleans(), st.booleans())
def test_dynamic_range_convolution_multiplies_integers(target, seed, asymmetric, shows_steps):
    rng = np.random.default_rng(seed)
    (depth, filters), taps = rng.choice([3, 8, 21], 2), rng.integers(1, 4, 2)
    filter = random_values(rng, np.int8, *taps, depth, filters).astype(np.float32)
    attrs = {"strides": [1, *rng.integers(1, 3, 2), 1], "padding": rng.choice(["SAME", "VALID"])}

    def function(x):
        steps, scale = raw._LiteDynamicQuantize(x, asymmetric=asymmetric, axes=[1, 2, 3])
        return [raw.Conv2D(steps, filter, **attrs) * scale, *[steps] * shows_steps]

    x = normal(3, 7, 9, depth) + normal(3, 1, 1, 1) * 3
    plan = assert_compiles_right(function, x, tolerance=0, target=target)
    assert all(kernel.input.is_integer for kernel in kernels_of(plan) if hasattr(kernel, "input"))


def test_steps_that_come_from_outside():
    weights = random_values(np.random.default_rng(0), np.int8, 9, 21)
    steps = np.round(normal(4, 21) * 60)
    assert_compiles_right(lambda x: raw._LiteMatMulSteps(x, weights), steps, tolerance=0)


@pytest.mark.parametrize(("depth", "adjoint"), [(9, False), (600, True)])
def test_product_of_two_stacks(depth, adjoint):
    rng = np.random.default_rng(depth)
    x, y = (random_values(rng, np.int8, 2, depth, 5) for _ in range(2))
    x[0], y[0, :, 0] = 127, 127
    attrs = output_attrs(rng, np.int8) | {"input_zero_point": -128, "filter_zero_point": -128}
    attrs |= {"rounding": "twice", "adj_x": adjoint, "adj_y": adjoint}
    arrays = (x, y.mT.copy()) if adjoint else (x.mT.copy(), y)
    scale = np.array([1e-3 / depth])
    assert_compiles_right(
        lambda x, y: raw._LiteMatMul(x, y, np.int32([0]), scale, **attrs), *arrays
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_bilinear_resizing(dtype):
    def function(x):
        return [
            raw._LiteResizeBilinear(x, size, align_corners=corners, half_pixel_centers=not corners)
            for size, corners in (([16, 23], False), ([4, 13], True))
        ]

    assert_compiles_right(function, random_values(np.random.default_rng(0), dtype, 2, 8, 7, 17))


@pytest.mark.parametrize("shape", [(6, 4, 8), (3, 64), (192,)])
def test_a_product_keeps_its_channels_apart_through_a_reshape(shape):
    rng = np.random.default_rng(3)
    inputs, attrs = product_inputs(rng, np.int8, (32, 20), 32)

    def function(x):
        y = raw._LiteMatMul(x, *inputs, rounding="twice", adj_y=True, **attrs)
        return raw.Cast(raw.Reshape(y, shape), DstT=np.float32)

    assert_compiles_right(function, random_values(rng, np.int8, 6, 20))


@settings(max_examples=16)
@given(targets, seeds, st.sampled_from([np.int8, np.uint8, np.int16]))
def test_look_up(target, seed, dtype):
    rng = np.random.default_rng(seed)
    table = random_values(rng, [np.int8, np.uint8, np.int16][seed % 3], 256 ** dtype().itemsize)
    x = random_values(rng, dtype, [1, 3, 16, 1001][seed % 4])
    assert_compiles_right(lambda x: raw._LiteLookup(x, table), x, target=target)


@settings(max_examples=10)
@given(narrow_types, seeds, st.sampled_from([20, 20, 10, 7]))
def test_addition_of_every_pair(dtype, seed, left_shift):
    rng = np.random.default_rng(seed)
    values = np.arange(256, dtype=np.uint8).view(dtype)
    attrs = {f"{name}_zero_point": int(rng.integers(-255, 256)) for name in "xy"}
    attrs |= {"x_multiplier": 2**30, "x_shift": 0, "y_shift": -int(rng.integers(4))}
    attrs |= {name: int(rng.integers(2**30, 2**31)) for name in ("multiplier", "y_multiplier")}
    attrs |= {"left_shift": left_shift, "combine": "add"}
    whole = {"out_type": np.int32, "output_min": -(2**30), "output_max": 2**30}

    def function(x, y):
        return [
            raw._LiteAdd(
                x, y, shift=-left_shift, **attrs, **output_attrs(np.random.default_rng(seed), dtype)
            ),
            raw._LiteAdd(x, y, shift=0, output_zero_point=0, **attrs, **whole),
        ]

    assert_compiles_right(function, values[:, None], values)
