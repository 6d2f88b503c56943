"""Colour spaces, and adjustments of hue, saturation and contrast."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, cast, constant_like

_PICTURE_AXES = (-3, -2)


def _hue(rgb: Array) -> tuple[Array, Array, Array]:
    """The hue in [0, 1], the greatest channel and its lead over the least; each [..., 1]."""
    red, green, blue = np.split(rgb, 3, axis=-1)
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    unit = 1 / chroma / 6
    choices = [0, unit * (green - blue), unit * (blue - red) + 2 / 6]
    hue = np.select(
        [chroma == 0, red == value, green == value], choices, unit * (red - green) + 4 / 6
    )
    return hue + (hue < 0), value, chroma


def _pure_color(hue: Array) -> Array:
    sixths = hue * 6
    channels = [np.abs(sixths - 3) - 1, 2 - np.abs(sixths - 2), 2 - np.abs(sixths - 4)]
    return np.concatenate(channels, axis=-1).clip(0, 1)


def _to_hsv(rgb: Array) -> list[Array]:
    hue, value, chroma = _hue(rgb)
    return [hue, np.where(value > 0, chroma / value, 0), value]


def _to_rgb(hue: Array, saturation: Array, value: Array) -> Array:
    return (1 - saturation + saturation * _pure_color(hue)) * value


def _colored_shape(images: Spec, least_rank: int) -> Shape:
    shape = images.require_min_rank(least_rank, "the pictures")
    shapes.merge_dims(images.dim(-1), 3, "the pictures' channels and those of a colour")
    return None if shape is None else (*shape[:-1], 3)


class ColorSpace(Op):
    widens = True

    def infer(self, images: Spec) -> Shape:
        return _colored_shape(images, 1)


@op("RGBToHSV")
class RGBToHSV(ColorSpace):
    def run(self, images: Array) -> Array:
        return np.concatenate(_to_hsv(images), axis=-1)

    def gradient(self, dy: Any, y: Any, rgb: Any) -> Gradients:
        d_hue, d_saturation, d_value = raw.Split(-1, dy, num_split=3)
        one, zero = constant_like(1, rgb), constant_like(0, rgb)
        top, bottom = (raw.OneHot(find(rgb, -1), 3, one, zero) for find in (raw.ArgMax, raw.ArgMin))
        # The hue turns with the channel after the greatest, and against the one before it.
        turn = raw.Roll(top, 1, -1) - raw.Roll(top, -1, -1)
        value, chroma, lead = (
            raw.Sum(rgb * weights, -1, keep_dims=True) for weights in (top, top - bottom, turn)
        )
        by_hue = raw.DivNoNan(turn - raw.DivNoNan(lead, chroma) * (top - bottom), chroma * 6)
        by_saturation = raw.DivNoNan(top - bottom - top * y[..., 1:2], raw.Relu(value))
        return (d_hue * by_hue + d_saturation * by_saturation + d_value * top,)


@op("HSVToRGB")
class HSVToRGB(ColorSpace):
    differentiable = False

    def run(self, images: Array) -> Array:
        return _to_rgb(*np.split(images, 3, axis=-1))


class ColorAdjustment(Op):
    widens = True

    def infer(self, images: Spec, amount: Spec) -> Shape:
        amount.require_rank(0, "the amount")
        return _colored_shape(images, 3)


@op("AdjustHue")
class AdjustHue(ColorAdjustment):
    def run(self, images: Array, delta: Array) -> Array:
        hue, value, chroma = _hue(images)
        return value - chroma * (1 - _pure_color((hue + delta) % 1))


@op("AdjustSaturation")
class AdjustSaturation(ColorAdjustment):
    def run(self, images: Array, scale: Array) -> Array:
        hue, saturation, value = _to_hsv(images)
        return _to_rgb(hue, (saturation * scale).clip(0, 1), value)


def _with_contrast(images: Array, factor: Array) -> Array:
    if images.size == 0:
        return images
    means = images.mean(_PICTURE_AXES, np.float64, keepdims=True).astype(np.float32)
    return (images.astype(np.float32, copy=False) - means) * factor + means


class Contrast(Op):
    widens = True

    def infer(self, images: Spec, *scalars: Spec) -> Shape:
        for scalar in scalars:
            scalar.require_rank(0, "the factor or a limit")
        return images.require_min_rank(3, "the pictures")


@op("AdjustContrastv2")
class AdjustContrast(Contrast):
    def run(self, images: Array, factor: Array) -> Array:
        return _with_contrast(images, factor)

    def gradient(self, dy: Any, y: Any, images: Any, factor: Any) -> Gradients:
        def of_factor() -> Any:
            centred = images - raw.Mean(images, _PICTURE_AXES, keep_dims=True)
            return cast(raw.Sum(raw.Reshape(dy * centred, [-1]), 0), factor.dtype)

        return lambda: raw.AdjustContrastv2(dy, factor), of_factor


@op("AdjustContrast")
class AdjustContrastWithin(Contrast):
    def run(self, images: Array, factor: Array, least: Array, greatest: Array) -> Array:
        return np.maximum(np.minimum(_with_contrast(images, factor), greatest), least)
