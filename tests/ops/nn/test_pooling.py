import numpy as np
import pytest

import tensorlet as tl
from tests.support.decomposition import assert_decomposes
from tests.support.numbers import Numbers
from tests.support.ops import assert_close, check_gradient, run_op

GRID = np.float32([[1, 5, 2], [5, 0, 3], [-4, -2, -6]]).reshape(1, 3, 3, 1)
WINDOW = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
VOLUME = {"ksize": [1, 2, 3, 2, 1], "strides": [1, 1, 2, 2, 1], "padding": "SAME"}
PATCHES = {"strides": [1, 1, 2, 1], "rates": [1, 2, 1, 1], "padding": "SAME"}


def test_padding_takes_no_part_in_a_pool():
    assert_close(run_op("MaxPool", GRID, **WINDOW).ravel(), [5, 3, -2, -6])
    assert_close(run_op("AvgPool", GRID, **WINDOW).ravel(), [2.75, 2.5, -3, -6])
    volume = {"ksize": [1, 1, 2, 2, 1], "strides": [1, 1, 2, 2, 1], "padding": "SAME"}
    assert_close(run_op("MaxPool3D", GRID[None], **volume).ravel(), [5, 3, -2, -6])
    assert_close(run_op("AvgPool3D", GRID[None], **volume).ravel(), [2.75, 2.5, -3, -6])


def test_windows_that_fall_short_are_centred_only_in_three_dimensions():
    x = np.arange(6, dtype=np.float32).reshape(1, 1, 6, 1)
    flat = {"ksize": [1] * 4, "strides": [1, 1, 3, 1], "padding": "SAME"}
    deep = {"ksize": [1] * 5, "strides": [1, 1, 1, 3, 1], "padding": "SAME"}
    assert_close(run_op("MaxPool", x, **flat).ravel(), [0, 3])
    assert_close(run_op("MaxPool3D", x[None], **deep).ravel(), [1, 4])
    assert_decomposes("MaxPool3D", x[None], **deep)


def test_pool_over_channels():
    attrs = {"ksize": [1, 1, 1, 3], "strides": [1, 1, 1, 3], "padding": "VALID"}
    assert_close(run_op("MaxPool", GRID.reshape(1, 1, 1, 9), **attrs).ravel(), [5, 5, -2])
    assert_decomposes("MaxPool", GRID.reshape(1, 1, 1, 9), **attrs)


def test_the_first_of_equal_maxima_gets_the_gradient():
    y, argmax = run_op("MaxPoolWithArgmax", GRID, **WINDOW)
    assert_close(argmax.ravel(), [1, 5, 7, 8])
    expected = [0, 5, 0, 0, 0, 3, 0, -2, -6]
    assert_close(run_op("MaxPoolGrad", GRID, y, y, **WINDOW).ravel(), expected)
    assert_close(run_op("MaxPoolGradWithArgmax", GRID, y, argmax, **WINDOW).ravel(), expected)
    with pytest.raises(tl.errors.InvalidArgumentError, match="argmax 9 is outside"):
        run_op("MaxPoolGradWithArgmax", GRID, y, argmax + 1, **WINDOW)


def test_padding_must_be_smaller_than_the_window():
    attrs = WINDOW | {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 0, 2, 0, 0, 0, 0]}
    with pytest.raises(tl.errors.InvalidArgumentError, match="less than the window"):
        run_op("MaxPool", GRID, **attrs)


@pytest.mark.parametrize(("suffix", "attrs"), [("", WINDOW), ("3D", VOLUME)])
def test_gradients_to_the_second_order(suffix, attrs):
    x = Numbers()(*(2, 3, 5, 4, 2)[: len(attrs["ksize"])], dtype="float32", low=-99, high=99)
    y = run_op(f"MaxPool{suffix}", x, **attrs)
    check_gradient(f"MaxPool{suffix}", x, step=0.01, **attrs)
    check_gradient(f"MaxPool{suffix}Grad", x, y, y, wrt=(2,), step=1, **attrs)
    check_gradient(f"MaxPool{suffix}GradGrad", x, y, x, wrt=(2,), step=1, **attrs)
    check_gradient(f"AvgPool{suffix}", x, step=1, **attrs)
    check_gradient(f"AvgPool{suffix}Grad", x.shape, y, wrt=(1,), step=1, **attrs)


def test_gradients_of_the_other_maximum_pools():
    x, window = Numbers()(2, 3, 5, 2), (WINDOW["ksize"], WINDOW["strides"])
    y, argmax = run_op("MaxPoolWithArgmax", x, **WINDOW)
    assert_close(run_op("MaxPoolV2", x, *window, padding="SAME"), y)
    assert_decomposes("MaxPoolV2", x, *window, padding="SAME")
    check_gradient("MaxPoolV2", x, *window, padding="SAME")
    check_gradient("MaxPoolGradV2", x, y, y, *window, wrt=(2,), padding="SAME")
    check_gradient("MaxPoolGradGradV2", x, y, x, *window, wrt=(2,), padding="SAME")
    check_gradient("MaxPoolWithArgmax", x, **WINDOW)
    check_gradient("MaxPoolGradWithArgmax", x, y, argmax, wrt=(1,), **WINDOW)
    check_gradient("MaxPoolGradGradWithArgmax", x, x, argmax, wrt=(1,), **WINDOW)


def test_decompositions():
    x = np.round(Numbers()(2, 4, 6, 3, dtype="float32"))
    y = run_op("MaxPool", x, **WINDOW)
    assert_decomposes("AvgPoolGrad", [2, 3, 5, 3], y, **WINDOW)
    for name in ("MaxPool", "AvgPool"):
        attrs = {"ksize": [1, 1, 3, 2], "strides": [1, 1, 2, 1], "padding": "SAME"}
        assert_decomposes(name, x, data_format="NCHW", **attrs)
        assert_decomposes(f"{name}3D", Numbers()(2, 3, 5, 4, 2, dtype="float32"), **VOLUME)


@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize(("kind", "reduce"), [("Max", np.max), ("Avg", np.mean)])
def test_fractional_pools_reduce_the_cells_that_they_report(kind, reduce, overlapping):
    x = Numbers()(1, 9, 7, 1)
    attrs = {"pooling_ratio": [1, 1.5, 2.2, 1], "deterministic": True, "seed": 1}
    attrs |= {"overlapping": overlapping, "pseudo_random": overlapping}
    y, rows, columns = run_op(f"Fractional{kind}Pool", x, **attrs)
    assert (y.shape, rows[-1], columns[-1]) == ((1, 6, 3, 1), 9, 7)
    for i, j in np.ndindex(6, 3):
        cell = x[0, rows[i] : rows[i + 1] + overlapping, columns[j] : columns[j + 1] + overlapping]
        assert_close(y[0, i, j, 0], reduce(cell))
    check_gradient(f"Fractional{kind}Pool", x, **attrs)


def test_patches():
    attrs = {"ksizes": [1, 2, 2, 1], **PATCHES}
    assert_close(
        run_op("ExtractImagePatches", GRID, **attrs)[0, 1], [[1, 5, -4, -2], [2, 0, -6, 0]]
    )
    x, volume = Numbers()(2, 4, 6, 3), {"strides": [1, 2, 3, 1, 1], "padding": "VALID"}
    check_gradient("ExtractImagePatches", x, **attrs)
    assert_decomposes("ExtractImagePatches", x, **attrs)
    check_gradient("ExtractVolumePatches", x[..., None], ksizes=[1, 2, 3, 1, 1], **volume)
    assert_decomposes("ExtractVolumePatches", x[..., None], ksizes=[1, 2, 3, 1, 1], **volume)


def test_dilation_adds_the_filter_before_the_maximum():
    attrs = {"strides": [1] * 4, "rates": [1] * 4, "padding": "VALID"}
    heights = np.float32([[0, 0], [0, 10]])[..., None]
    assert_close(run_op("Dilation2D", GRID, heights, **attrs).ravel(), [10, 13, 8, 4])
    check_gradient("Dilation2D", Numbers()(2, 5, 6, 2), Numbers(1)(2, 3, 2), wrt=(0, 1), **PATCHES)


def test_dilations_and_fractional_pools_skip_nan():
    x, taps = np.float32([np.nan, 1, 2, np.nan]).reshape(1, 1, 4, 1), np.zeros((1, 3, 1), "f")
    attrs = {"strides": [1] * 4, "rates": [1] * 4, "padding": "SAME"}
    dy = np.float32([1, 10, 100, 1000]).reshape(x.shape)
    assert run_op("Dilation2D", x, taps, **attrs).ravel().tolist() == [1, 2, 2, 2]
    pooled = run_op("FractionalMaxPool", x, pooling_ratio=[1, 1, 2, 1])[0]
    assert pooled.ravel().tolist() == [1, 2]
    x[:] = np.nan
    assert (run_op("Dilation2D", x, taps, **attrs) == np.finfo("f").min).all()
    by_input = run_op("Dilation2DBackpropInput", x, taps, dy, **attrs)
    assert by_input.ravel().tolist() == [11, 100, 1000, 0]
    assert run_op("Dilation2DBackpropFilter", x, taps, dy, **attrs).ravel().tolist() == [1111, 0, 0]
