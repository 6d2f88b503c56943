import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.kernels.winograd import WinogradInput
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import (
    FLOAT_TARGETS,
    assert_compiles_right,
    body_of,
    compiling_for,
    counting_fallbacks,
    kernels_of,
    normal,
    plan_of,
    regions_of,
    steps_of,
    targets,
)

ENDINGS = {
    "plain": lambda y, other: y,
    "bias": lambda y, other: raw.BiasAdd(y, normal(y.shape[-1])),
    "block": lambda y, other: raw.Relu6(y * normal(y.shape[-1]) + normal(y.shape[-1]) + other),
    "swish": lambda y, other: (z := y + normal(y.shape[-1])) * raw.Sigmoid(z),
    "by_pixel": lambda y, other: (
        y * normal(*y.shape[:-1], 1) - normal(y.shape[0], 1, 1, y.shape[3])
    ),
}


@st.composite
def geometries(draw):
    """(height, width), taps, and the attrs of a convolution whose window fits."""
    size, taps = (draw(st.tuples(st.integers(1, n), st.integers(1, n))) for n in (20, 5))
    moves = [1, *draw(st.tuples(st.integers(1, 3), st.integers(1, 3))), 1]
    attrs = {
        "strides": [1, 1, 1, 1],
        "padding": draw(st.sampled_from(["SAME", "VALID", "EXPLICIT"])),
    }
    attrs[draw(st.sampled_from(["strides", "dilations"]))] = moves
    pads = [0] * 4
    if attrs["padding"] == "EXPLICIT":
        pads = draw(st.lists(st.integers(0, 4), min_size=4, max_size=4))
        attrs["explicit_paddings"] = [0, 0, *pads, 0, 0]
    for axis in (0, 1) if attrs["padding"] != "SAME" else ():
        span = (taps[axis] - 1) * attrs.get("dilations", [1] * 4)[axis + 1] + 1
        assume(size[axis] + sum(pads[2 * axis : 2 * axis + 2]) >= span)
    return size, taps, attrs


def ending_in(name, convolve):
    def function(*inputs):
        y = convolve(*inputs)
        return ENDINGS[name](y, normal(*y.shape))

    return function


@settings(max_examples=50)
@given(
    targets,
    geometries(),
    st.integers(1, 3),
    st.sampled_from([1, 1, 1, 2, 3]),
    st.integers(1, 20),
    st.integers(1, 70),
    st.sampled_from(list(ENDINGS)),
    st.booleans(),
)
def test_convolution(target, geometry, batch, groups, depth, filters, ending, is_fed):
    size, taps, attrs = geometry
    x, filter = normal(batch, *size, groups * depth), normal(*taps, depth, groups * filters)
    function = ending_in(ending, lambda x, w: raw.Conv2D(x, w if is_fed else filter, **attrs))
    assert_compiles_right(function, x, filter, target=target, threads=(1, 3))


@settings(max_examples=30)
@given(
    targets,
    geometries(),
    st.integers(1, 3),
    st.integers(1, 40),
    st.integers(1, 2),
    st.sampled_from(list(ENDINGS)),
)
def test_depthwise(target, geometry, batch, channels, multiplier, ending):
    size, taps, attrs = geometry
    assume(attrs["strides"][1] == attrs["strides"][2])
    filter = normal(*taps, channels, multiplier)
    function = ending_in(ending, lambda x: raw.DepthwiseConv2dNative(x, filter, **attrs))
    assert_compiles_right(function, normal(batch, *size, channels), target=target, threads=(1, 3))


@settings(max_examples=30)
@given(targets, geometries(), st.integers(1, 2), st.integers(1, 40), st.booleans())
def test_pools(target, geometry, batch, channels, is_max):
    size, taps, attrs = geometry
    assume(attrs["padding"] != "EXPLICIT" and "dilations" not in attrs)
    pool = raw.MaxPool if is_max else raw.AvgPool
    x = normal(batch, *size, channels)
    x.flat[x.size // 2] = np.nan
    assert_compiles_right(lambda x: pool(x, ksize=[1, *taps, 1], **attrs), x, target=target)


@pytest.mark.parametrize("target", FLOAT_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize(
    ("shape", "taps", "filters", "padding"),
    [
        ((2, 57, 61, 35), (3, 3), 43, "SAME"),
        ((1, 15, 13, 96), (3, 3), 80, "VALID"),
        ((1, 17, 17, 128), (1, 7), 128, "SAME"),
        ((1, 23, 29, 48), (5, 5), 64, "SAME"),
    ],
)
def test_winograd(target, shape, taps, filters, padding):
    filter = normal(*taps, shape[3], filters)
    function = ending_in("bias", lambda x: raw.Conv2D(x, filter, strides=[1] * 4, padding=padding))
    plan = assert_compiles_right(function, normal(*shape), target=target, threads=(1, 2))
    assert any(isinstance(kernel, WinogradInput) for kernel in kernels_of(plan))


@settings(max_examples=8)
@given(targets, st.integers(1, 4), st.integers(2, 5), st.sampled_from(["SAME", "VALID"]))
def test_winograd_with_dilation(target, down, across, padding):
    filter = normal(3, 3, 48, 48)
    attrs = {"strides": [1] * 4, "dilations": [1, down, across, 1], "padding": padding}
    plan = assert_compiles_right(
        lambda x: raw.Conv2D(x, filter, **attrs), normal(2, 37, 43, 48), target=target
    )
    assert any(isinstance(kernel, WinogradInput) for kernel in kernels_of(plan))


@pytest.mark.parametrize("poison", [np.inf, np.nan])
def test_winograd_spreads_no_infinity(poison):
    x, filter = normal(1, 24, 24, 32), np.abs(normal(3, 3, 32, 32))
    x[0, 5, 5, 5] = poison
    plan = assert_compiles_right(
        lambda x: raw.Conv2D(x, filter, strides=[1] * 4, padding="SAME"), x
    )
    assert any(isinstance(kernel, WinogradInput) for kernel in kernels_of(plan))


@pytest.mark.parametrize("target", FLOAT_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize(
    ("taps", "dilation", "filters"), [((3, 3), 1, 43), ((5, 5), 1, 64), ((1, 7), 2, 72)]
)
def test_a_winograd_result_depends_only_on_its_own_window(target, taps, dilation, filters):
    filter = normal(*taps, 37, filters)
    x = normal(2, 33, 41, 37)
    x[0, :, 22:] = 0
    x[0, 20:, :9] *= 1e-6
    x[1, 9, 9], x[1, 25, 30, 3], x[1, 0, 40] = 1e20, -99999, 1e12

    def function(x):
        return tl.nn.conv2d(x, filter, 1, "SAME", dilations=dilation)

    with compiling_for(target), counting_fallbacks() as fallback:
        program = Runtime(engine="compiled").prepare(body_of(function, x))
        (got,) = program.run([x])
        assert any(isinstance(k, WinogradInput) for k in kernels_of(program.plan_for([x])))
    (want,) = Runtime(engine="reference").prepare(body_of(function, x)).run([x])
    assert not fallback.called
    assert (np.abs(got - want) <= 3e-4 * np.abs(want).max(axis=-1, keepdims=True)).all()


def test_branches_write_straight_into_their_concatenation():
    def function(x):
        branches = [
            raw.Conv2D(x, normal(1, 1, 8, n), strides=[1] * 4, padding="SAME") for n in (16, 24)
        ]
        pooled = raw.MaxPool(branches[0], ksize=[1, 3, 3, 1], strides=[1] * 4, padding="SAME")
        return raw.ConcatV2([branches[1], pooled], 3)

    (region,) = regions_of(assert_compiles_right(function, normal(2, 5, 5, 8)))
    assert len(steps_of(region)) == 3


def test_a_max_pool_skips_nan_and_starts_from_the_lowest_finite_number():
    x = np.float32([np.nan, np.nan, 1, np.nan, -np.inf, -np.inf]).reshape(1, 1, 6, 1)
    lowest, moves = np.finfo(np.float32).min, [1, 1, 2, 1]

    def function(x):
        return raw.MaxPool(x, ksize=moves, strides=moves, padding="VALID")

    assert function(x).numpy().ravel().tolist() == [lowest, 1, lowest]
    assert_compiles_right(function, x)


def test_pools_and_their_gradients_agree_with_the_reference_on_special_values():
    nan, inf = np.nan, np.inf
    x = np.float32([[nan, 1, 2, 3], [1, nan, 2, 0], [-inf] * 4, [0, 5, 1, 2]]).reshape(4, 2, 2, 1)
    dy = np.float32([1, 2, 3, inf]).reshape(4, 1, 1, 1)
    attrs = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}

    def function(x, dy):
        deep = raw.MaxPool3D(x[:, None], ksize=[1, 1, 2, 2, 1], strides=[1] * 5, padding="VALID")
        return raw.MaxPoolGrad(x, raw.MaxPool(x, **attrs), dy, **attrs), deep

    for engine in ("compiled", "reference"):
        dx, deep = Runtime(engine=engine).prepare(body_of(function, x, dy)).run([x, dy])
        assert dx.reshape(4, 4).tolist() == [
            [1, 0, 0, 0],
            [0, 0, 2, 0],
            [3, 0, 0, 0],
            [0, inf, 0, 0],
        ]
        assert deep.ravel()[[0, 1, 3]].tolist() == [3, 2, 5]


@pytest.mark.parametrize("name", ["strides", "dilations"])
def test_a_step_too_large_for_an_offset_is_left_to_the_reference(name):
    x, filter = normal(1, 4, 4, 8), normal(1, 3, 8, 8)
    attrs = {"strides": [1] * 4, "padding": "VALID", name: [1, 2**62, 1, 1]}
    plan = plan_of(lambda x: raw.Conv2D(x, filter, **attrs), x)
    assert list(plan.executable.reasons.values()) == [
        "a stride, dilation, window or padding is too large"
    ]


def test_a_nan_in_one_image_does_not_change_how_another_is_rounded():
    def function(x):
        return raw.Conv2D(x, normal(3, 3, 3, 2), strides=[1] * 4, padding="SAME") + normal(2)

    x = normal(2, 8, 16, 3)
    program = Runtime(engine="compiled").prepare(body_of(function, x))
    (clean,) = program.run([x])
    x[1, 0, 0, 0] = np.nan
    np.testing.assert_array_equal(program.run([x])[0][0], clean[0])
