import itertools

import numpy as np
import pytest

from tests.oracle.compare import run_in_tensorflow
from tests.support.ops import run_op

f32 = np.float32


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def geometry(rng, axes, paddings=("SAME", "VALID")):
    """An input shape, the taps, and the attrs of the strides and the padding."""
    shape = [int(rng.integers(1, 3)), *rng.integers(5, 9, axes).tolist(), int(rng.integers(1, 4))]
    taps = rng.integers(1, 4, axes).tolist()
    attrs = {"strides": [1, *rng.integers(1, 4, axes).tolist(), 1], "padding": rng.choice(paddings)}
    if attrs["padding"] == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *rng.integers(0, np.repeat(taps, 2)).tolist(), 0, 0]
    return shape, taps, attrs


@pytest.mark.parametrize(
    ("name", "axes", "suffix"),
    [("Conv2D", 2, ""), ("DepthwiseConv2dNative", 2, ""), ("Conv3D", 3, "V2")],
)
def test_convolutions_and_their_gradients(agrees, rng, name, axes, suffix):
    for dtype in ("float32", "float64") * 6:
        shape, taps, attrs = geometry(rng, axes, ("SAME", "VALID", "EXPLICIT")[: 5 - axes])
        if name != "Conv2D":
            attrs["strides"] = [1, *[attrs["strides"][1]] * axes, 1]
        x = rng.normal(size=shape).astype(dtype)
        w = rng.normal(size=[*taps, shape[-1], 2]).astype(dtype)
        dy = rng.normal(size=run_op(name, x, w, **attrs).shape).astype(dtype)
        agrees(name, x, w, **attrs)
        agrees(f"{name}BackpropInput{suffix}", np.int32(x.shape), w, dy, **attrs)
        agrees(f"{name}BackpropFilter{suffix}", x, np.int32(w.shape), dy, **attrs)


def test_groups_dilations_and_batch_axes(agrees, rng):
    x = rng.normal(size=(2, 8, 7, 6)).astype(f32)
    for depth, padding in itertools.product((1, 2, 6), ("SAME", "VALID")):
        w = rng.normal(size=(3, 2, depth, 12)).astype(f32)
        attrs = {"strides": [1, 2, 1, 1], "dilations": [1, 2, 3, 1], "padding": padding}
        agrees("Conv2D", x, w, **attrs)
    agrees("Conv", np.stack([x, -x]), w, batch_dims=2, **attrs)
    agrees("Conv2D", np.int32(x * 9), np.int32(w * 9), strides=[1] * 4, padding="SAME")


def test_edges_and_errors_of_convolutions(agrees):
    shapes = [(0, 4, 4, 2), (1, 2, 4, 2), (1, 1, 4, 2), (1, 0, 4, 2), (1, 4, 4, 3), (4, 4, 2)]
    for name, padding in itertools.product(("Conv2D", "DepthwiseConv2dNative"), ("SAME", "VALID")):
        w = np.ones((3, 3, 2, 2), f32)
        for shape in shapes:
            agrees(name, np.ones(shape, f32), w, strides=[1] * 4, padding=padding)
        for strides in ([2, 1, 1, 1], [1, 1, 1, 2], [1, 1, 1]):
            agrees(name, np.ones((1, 4, 4, 2), f32), w, strides=strides, padding=padding)
    x, dy = np.ones((1, 3, 3, 4), f32), np.ones((1, 1, 1, 2), f32)
    attrs = {"strides": [1] * 4, "padding": "VALID"}
    for sizes in ([3, 3], [1, 3, 3, 4], [1, 4, 3, 2], [3]):
        agrees("Conv2DBackpropInput", np.int32(sizes), w, dy, **attrs)
    agrees("Conv2DBackpropFilter", x, np.int32(w.shape), dy, **attrs)


@pytest.mark.parametrize("suffix", ["", "3D"])
def test_pools_and_their_gradients(agrees, rng, suffix):
    for _ in range(12):
        shape, taps, attrs = geometry(rng, 3 if suffix else 2)
        attrs["ksize"] = [1, *taps, 1]
        x = rng.integers(-3, 4, shape).astype(f32)  # with many ties
        y = run_op(f"MaxPool{suffix}", x, **attrs)
        dy = rng.normal(size=y.shape).astype(f32)
        agrees(f"MaxPool{suffix}", x, **attrs)
        agrees(f"AvgPool{suffix}", x, **attrs)
        agrees(f"MaxPool{suffix}Grad", x, y, dy, **attrs)
        agrees(f"MaxPool{suffix}GradGrad", x, y, rng.normal(size=shape).astype(f32), **attrs)
        agrees(f"AvgPool{suffix}Grad", np.int32(shape), dy, **attrs)


def test_argmax_pools_and_patches(agrees, rng):
    for dtype in ("float32", "int32", "uint8", "float16") * 3:
        shape, taps, attrs = geometry(rng, 2)
        x = rng.integers(0, 5, shape).astype(dtype)
        window, rates = [1, *taps, 1], [1, *rng.integers(1, 3, 2).tolist(), 1]
        argmax = {"ksize": window, "include_batch_in_index": bool(rng.integers(2)), **attrs}
        agrees("MaxPoolWithArgmax", x, **argmax)
        agrees("MaxPoolGradWithArgmax", x, *run_op("MaxPoolWithArgmax", x, **argmax), **argmax)
        agrees("MaxPoolV2", x, window, attrs["strides"], padding=attrs["padding"])
        agrees("ExtractImagePatches", x, ksizes=window, rates=rates, **attrs)
        heights = rng.integers(0, 3, [*taps, shape[-1]]).astype(dtype)
        dy = run_op("Dilation2D", x, heights, rates=rates, **attrs)
        agrees("Dilation2D", x, heights, rates=rates, **attrs)
        agrees("Dilation2DBackpropInput", x, heights, dy, rates=rates, **attrs)
        agrees("Dilation2DBackpropFilter", x, heights, dy, rates=rates, **attrs)
        shape, taps, attrs = geometry(rng, 3)
        agrees("ExtractVolumePatches", rng.random(shape).astype(f32), ksizes=[1, *taps, 1], **attrs)


def test_strides_longer_than_the_window(agrees, rng):
    x = rng.normal(size=(1, 6, 8, 7, 2)).astype(f32)
    window, attrs = [1, 1, 2, 1, 1], {"strides": [1, 3, 4, 4, 1], "padding": "SAME"}
    agrees("ExtractVolumePatches", x, ksizes=window, **attrs)
    w = rng.normal(size=(1, 2, 1, 2, 2)).astype(f32)
    y = run_op("MaxPool3D", x, ksize=window, **attrs)
    agrees("Conv3D", x, w, **attrs)
    agrees("Conv", x, w, **attrs)
    agrees("Conv3DBackpropInputV2", x.shape, w, y, **attrs)
    agrees("Conv3DBackpropFilterV2", x, w.shape, y, **attrs)
    agrees("AvgPool3DGrad", x.shape, y, ksize=window, **attrs)
    agrees("MaxPool3DGrad", x, y, y, ksize=window, **attrs)
    agrees("AvgPool3D", x, ksize=window, **attrs)
    agrees("MaxPool3D", x, ksize=window, **attrs)
    flat = {"strides": [1, 4, 4, 1], "rates": [1] * 4, "padding": "SAME"}
    agrees("ExtractImagePatches", x[0], ksizes=[1] * 4, **flat)
    agrees("Dilation2D", x[0], x[0, 0, :1, :1], **flat)
    del flat["rates"]
    for name in ("Conv2D", "DepthwiseConv2dNative"):
        agrees(name, x[0], w[0], **flat)


def test_edges_and_errors_of_pools(agrees):
    x = np.arange(32, dtype=f32).reshape(1, 2, 4, 4)
    windows = ([1, 1, 1, 2], [1, 1, 1, 3], [2, 1, 1, 1], [1, 3, 1, 1], [1, 0, 1, 1], [1, 2, 1, 2])
    for name, window in itertools.product(("MaxPool", "AvgPool"), windows):
        agrees(name, x, ksize=window, strides=window, padding="VALID")
    for name, shape in itertools.product(("MaxPool", "AvgPool"), [(0, 4, 4, 1), (1, 1, 4, 1)]):
        agrees(name, np.ones(shape, f32), ksize=[1, 3, 3, 1], strides=[1] * 4, padding="VALID")


@pytest.mark.parametrize("kind", ["Max", "Avg"])
def test_fractional_pools(agrees, rng, kind):
    for pseudo, overlapping, dtype in itertools.product(
        (False, True), (False, True), (f32, np.int32)
    ):
        x = rng.integers(-20, 20, (2, 17, 11, 2)).astype(dtype)
        attrs = {"pooling_ratio": [1, 1.7, 2.3, 1], "deterministic": True, "seed": 3, "seed2": 5}
        attrs |= {"pseudo_random": pseudo, "overlapping": overlapping}
        agrees(f"Fractional{kind}Pool", x, **attrs)
        y, *edges = run_in_tensorflow(f"Fractional{kind}Pool", x, **attrs)
        given = (x, y) if kind == "Max" else (np.int64(x.shape),)
        agrees(f"Fractional{kind}PoolGrad", *given, y * 360, *edges, overlapping=overlapping)


def test_padded_and_resized_convolutions(agrees, rng):
    # One image only: TensorFlow gives the first image's result for each of a batch.
    x, w = rng.normal(size=(1, 5, 6, 2)).astype(f32), rng.normal(size=(3, 3, 2, 4)).astype(f32)
    pads = np.int32([[0, 0], [1, 2], [2, 0], [0, 0]])
    for mode, padding in itertools.product(("REFLECT", "SYMMETRIC"), ("SAME", "VALID")):
        attrs = {"mode": mode, "padding": padding, "strides": [1, 2, 2, 1]}
        agrees("FusedPadConv2D", x, pads, w, **attrs)
        attrs["resize_align_corners"] = mode == "REFLECT"
        agrees("FusedResizeAndPadConv2D", x, np.int32([9, 7]), pads, w, **attrs)
