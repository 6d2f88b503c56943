import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core.windows import Window
from tests.support.decomposition import assert_decomposes
from tests.support.numbers import Numbers
from tests.support.ops import assert_close, check_gradient, run_op

UNIT = {"strides": [1, 1, 1, 1], "padding": "VALID"}
GEOMETRIES = [
    {"strides": [1, 2, 3, 1], "padding": "SAME"},
    {"strides": [1, 1, 4, 1], "padding": "VALID", "dilations": [1, 2, 1, 1]},
    {"strides": [1, 2, 1, 1], "padding": "EXPLICIT", "explicit_paddings": [0, 0, 5, 1, 0, 3, 0, 0]},
    {"strides": [1, 1, 2, 2], "padding": "SAME", "data_format": "NCHW"},
]
FAMILIES = ["Conv2D", "DepthwiseConv2dNative"]


def operands(name, attrs, dtype="float64"):
    numbers = Numbers()
    x = numbers(*((2, 3, 6, 7) if "data_format" in attrs else (2, 6, 7, 3)), dtype=dtype)
    w = numbers(3, 2, 3, 2, dtype=dtype)
    return x, w, numbers(*run_op(name, x, w, **attrs).shape, dtype=dtype)


def test_same_padding_puts_the_odd_pixel_after():
    assert Window.of(6, 3, 2, 1, "SAME") == Window(6, 3, 2, 1, before=0, after=1, output=3)


def test_a_window_far_larger_than_the_input_visits_only_the_input():
    assert len(list(Window.of(3, 10**12, padding="SAME").overlaps())) == 5


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_convolution_is_a_sum_over_taps_within_each_group(groups):
    x, w = Numbers()(2, 5, 6, 4), Numbers(1)(2, 3, 4 // groups, 8)
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 3), (1, 2))
    windows = windows.reshape(2, 4, 4, groups, -1, 2, 3)
    expected = np.einsum("nyxgcij,ijcgo->nyxgo", windows, w.reshape(2, 3, -1, groups, 8 // groups))
    expected = expected.reshape(2, 4, 4, 8)
    assert_close(run_op("Conv2D", x, w, **UNIT), expected)
    assert_close(run_op("Conv", x[None], w, batch_dims=2, groups=groups, **UNIT), expected[None])
    assert_close(
        run_op("Conv3D", x[:, None], w[None], strides=[1] * 5, padding="VALID")[:, 0], expected
    )
    for name, operand in (("Conv2DBackpropInputV2", x), ("Conv2DBackpropFilterV2", w)):
        transposed = run_op(name, x, w, expected, **UNIT)
        assert_close(np.vdot(transposed, operand), np.vdot(expected, expected))


def test_depthwise_keeps_each_channels_outputs_together():
    x, w = np.float32([[[[1, 10]]]]), np.float32([[[[1, 2], [3, 4]]]])
    assert_close(run_op("DepthwiseConv2dNative", x, w, **UNIT), [[[[1, 2, 30, 40]]]])


@pytest.mark.parametrize("attrs", GEOMETRIES)
@pytest.mark.parametrize("name", FAMILIES)
def test_gradients_to_the_second_order(name, attrs):
    x, w, dy = operands(name, attrs)
    check_gradient(name, x, w, wrt=(0, 1), **attrs)
    check_gradient(f"{name}BackpropInput", x.shape, w, dy, wrt=(1, 2), **attrs)
    check_gradient(f"{name}BackpropFilter", x, w.shape, dy, wrt=(0, 2), **attrs)


@pytest.mark.parametrize("attrs", GEOMETRIES)
@pytest.mark.parametrize("name", FAMILIES)
def test_gradients_decompose(name, attrs):
    x, w, dy = operands(name, attrs, "float32")
    assert_decomposes(f"{name}BackpropInput", x.shape, w, dy, **attrs)
    if name == "Conv2D" or "data_format" in attrs:
        assert_decomposes(f"{name}BackpropFilter", x, w.shape, dy, **attrs)
    if "data_format" in attrs:
        assert_decomposes(name, x, w, **attrs)


def test_volumes():
    x, w = Numbers()(2, 5, 4, 3, 2), Numbers(1)(3, 2, 2, 2, 3)
    attrs = {"strides": [1, 2, 1, 2, 1], "padding": "SAME"}
    dy = run_op("Conv3D", x, w, **attrs)
    assert_decomposes("Conv3D", x, w, **attrs)
    check_gradient("Conv3D", x, w, wrt=(0, 1), **attrs)
    check_gradient("Conv3DBackpropInputV2", x.shape, w, dy, wrt=(1, 2), **attrs)
    check_gradient("Conv3DBackpropFilterV2", x, w.shape, dy, wrt=(0, 2), **attrs)
    for name, operand in (("Conv3DBackpropInput", x), ("Conv3DBackpropFilter", w)):
        assert_close(np.vdot(run_op(name, x, w, dy, **attrs), operand), np.vdot(dy, dy))


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("channels", [2, 40])
@pytest.mark.parametrize(
    ("taps", "stride", "dilation"), [(1, 1, 1), (2, 2, 1), (3, 1, 2), (3, 2, 1), (4, 3, 1)]
)
def test_volumes_are_spelled_as_images(taps, stride, dilation, channels, padding):
    x, w = Numbers()(2, 8, 4, 3, channels), Numbers(1)(taps, 2, 2, channels, 3)
    attrs = {"strides": [1, stride, 1, 2, 1], "dilations": [1, dilation, 2, 1, 1]}
    assert_decomposes("Conv3D", x, w, padding=padding, **attrs)
    dy = run_op("Conv3D", x, w, padding=padding, **attrs)
    assert_decomposes("Conv3DBackpropInputV2", x.shape, w, dy, padding=padding, **attrs)


@pytest.mark.parametrize(
    ("x_shape", "attrs", "error", "words"),
    [
        ((1, 4, 4, 4), {}, tl.errors.InvalidArgumentError, "4 channels"),
        ((1, 1, 4, 3), {}, tl.errors.InvalidArgumentError, "does not fit"),
        ((1, 4, 4, 3), {"strides": [2, 1, 1, 1]}, tl.errors.UnimplementedError, "batch"),
        (
            (1, 4, 4, 3),
            {"padding": "EXPLICIT"},
            tl.errors.InvalidArgumentError,
            "explicit_paddings",
        ),
    ],
)
def test_bad_geometry_is_explained(x_shape, attrs, error, words):
    with pytest.raises(error, match=words):
        run_op("Conv2D", np.ones(x_shape), np.ones((3, 3, 3, 1)), **UNIT | attrs)
