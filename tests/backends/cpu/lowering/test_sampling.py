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
    regions_of,
    targets,
)

sides = st.tuples(st.integers(1, 14), st.integers(1, 14))
channel_counts = st.sampled_from([1, 3, 16, 21, 70])
BOXES = np.float32(
    [[0, 0, 1, 1], [0.9, 0.8, 0.1, 0.3], [-0.3, 0.2, 0.7, 1.4], [0.5] * 4, [-3e38, 0, 3e38, 1]]
)
IMAGES = np.int32([0, 1, 1, 0, 1])


@settings(max_examples=15)
@given(targets, sides, sides, channel_counts)
def test_crops_have_the_bits_of_the_reference(target, image, size, channels):
    def function(*inputs):
        return raw.CropAndResize(*inputs, size, extrapolation_value=-7.0)

    inputs = [normal(2, *image, channels), BOXES, IMAGES]
    plan = assert_compiles_right(function, *inputs, target=target)
    (found,) = plan.execute(Runtime().context, inputs, None)
    (expected,) = Runtime(engine="reference").prepare(body_of(function, *inputs)).run(inputs)
    np.testing.assert_array_equal(found, expected)


@settings(max_examples=6)
@given(targets, sides, sides, channel_counts, st.booleans())
def test_enlarged_images_have_the_bits_of_the_reference(target, image, size, channels, flag):
    def function(x):
        return raw.ResizeBilinear(x, [image[0] + size[0], size[1]], half_pixel_centers=flag)

    inputs = [normal(2, *image, channels)]
    plan = assert_compiles_right(function, *inputs, target=target)
    (expected,) = Runtime(engine="reference").prepare(body_of(function, *inputs)).run(inputs)
    np.testing.assert_array_equal(plan.execute(Runtime().context, inputs, None)[0], expected)


@pytest.mark.parametrize("channels", [8, 16, 37])
def test_wide_pixels_are_enlarged_in_one_pass(channels):
    def function(x):
        return raw.ResizeBilinear(x, [41, 50], align_corners=True)

    plan = assert_compiles_right(function, normal(3, 9, 70, channels), threads=(1, 2), tolerance=0)
    assert len(regions_of(plan)[0].table.labels) == 1


def test_a_wrong_box_gets_the_error_of_the_reference():
    x = normal(2, 5, 6, 3)
    runs = [[x, BOXES, IMAGES + shift] for shift in (0, 1, -1, 2**31 - 2)]
    runs += [[x, BOXES + np.float32([0, 0, 0, special]), IMAGES] for special in (np.nan, np.inf)]
    assert_runs_right(lambda *inputs: raw.CropAndResize(*inputs, [4, 4]), *runs)


@settings(max_examples=20)
@given(targets, sides, sides, channel_counts, st.booleans())
def test_resizes_and_gradients(target, image, size, channels, flag):
    scale = np.float32(size) / np.float32(image)

    def function(x, dy):
        return [
            raw.ResizeBicubic(x, size, half_pixel_centers=flag),
            raw.ResizeArea(x, size, align_corners=flag),
            raw.ScaleAndTranslate(x, size, scale, [0.5, -2.0], antialias=flag),
            raw.ResizeBilinearGrad(dy, x, half_pixel_centers=flag),
            raw.ResizeBicubicGrad(dy, x, align_corners=flag),
            raw.ResizeNearestNeighborGrad(dy, image, half_pixel_centers=flag),
        ]

    arrays = normal(2, *image, channels), normal(2, *size, channels, seed=1)
    assert_compiles_right(function, *arrays, target=target)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_large_images_give_the_same_bits_on_any_threads(dtype):
    def function(x):
        crops = raw.CropAndResize(raw.Cast(x, DstT=np.float32), BOXES, IMAGES, [90, 80])
        return raw.ResizeBicubic(x, [301, 177]), raw.ResizeArea(x, [61, 50]), crops

    x = np.random.default_rng(0).integers(0, 256, (2, 200, 150, 3)).astype(dtype)
    assert_compiles_right(function, x, threads=(1, 2, 5))
