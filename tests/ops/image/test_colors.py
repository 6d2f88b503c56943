import colorsys

import numpy as np
import pytest

from tests.support.numbers import Numbers
from tests.support.ops import assert_close, check_gradient, run_op

f32 = np.float32
RGB = Numbers()(4, 5, 3, dtype="float32", low=0, high=1)
HSV = np.apply_along_axis(lambda pixel: colorsys.rgb_to_hsv(*pixel), -1, RGB)


def to_rgb(hsv):
    return np.apply_along_axis(lambda pixel: colorsys.hsv_to_rgb(*pixel), -1, hsv)


def test_color_spaces():
    assert_close(run_op("RGBToHSV", RGB), HSV)
    assert_close(run_op("HSVToRGB", HSV), RGB)
    assert_close(run_op("RGBToHSV", f32([0, 0, 0])), [0, 0, 0])
    check_gradient("RGBToHSV", np.float64(RGB))


@pytest.mark.parametrize("amount", [-0.3, 0.6, 1.7])
def test_adjustments(amount):
    hue, saturation, value = np.moveaxis(HSV, -1, 0)
    turned = np.stack([(hue + amount) % 1, saturation, value], axis=-1)
    assert_close(run_op("AdjustHue", RGB, amount), to_rgb(turned))
    deepened = np.stack([hue, (saturation * amount).clip(0, 1), value], axis=-1)
    assert_close(run_op("AdjustSaturation", RGB, amount), to_rgb(deepened))
    stretched = (RGB - RGB.mean((0, 1))) * amount + RGB.mean((0, 1))
    assert_close(run_op("AdjustContrastv2", RGB, amount), stretched)
    assert_close(run_op("AdjustContrast", RGB, amount, 0.2, 0.7), stretched.clip(0.2, 0.7))
    check_gradient("AdjustContrastv2", RGB, amount, wrt=(0, 1))


def test_a_hue_that_is_not_a_number_does_not_hang():
    result = run_op("AdjustHue", np.float32([[[0.2, 0.5, 0.9]]]), np.float32(np.nan))
    assert np.isnan(result).sum() == 1
