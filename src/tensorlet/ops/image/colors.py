"""Colour spaces, and adjustments of hue, saturation and contrast.

Results are often cast back to integers, so the arithmetic is in TensorFlow's order.
"""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients, cast, constant_like
from tensorlet.ops.loops import loop

_IMAGE_AXES = (-3, -2)
_RANKS = np.array([[2, 1, 0], [1, 2, 0], [0, 2, 1], [0, 1, 2], [1, 0, 2], [2, 0, 1]])
"""In each sixth of the hues, where red, green and blue stand from the least to the greatest."""
_UNKNOWN_SECTOR = 4.0
"""For a hue that is NaN."""


def _to_hsv(rgb: Array) -> list[Array]:
    red, green, blue = np.moveaxis(rgb, -1, 0)
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    cases = [red == value, green == value]
    lead = np.select(cases, [green - blue, blue - red], red - green)
    hue = (1 / (6 * chroma) * lead + np.select(cases, [0, 2 / 6], 4 / 6)).astype(rgb.dtype)
    return [np.where(chroma > 0, hue + (hue < 0), 0), np.where(value > 0, chroma / value, 0), value]


def _arranged(sixths: Array, least: Array, middle: Array, greatest: Array) -> Array:
    """The colours with these three levels, at these hues out of six."""
    whole = np.where(np.isfinite(sixths), np.trunc(sixths), _UNKNOWN_SECTOR)
    sector = whole - 6 * np.floor(whole / 6)

    def level(ranks: Array) -> Array:
        (a, b), (c, d) = (np.flatnonzero(ranks == rank).tolist() for rank in (0, 1))
        rest = np.where((sector == c) | (sector == d), middle, greatest)
        return np.where((sector == a) | (sector == b), least, rest)

    return np.stack(list(map(level, _RANKS.T)), axis=-1)


def _colored_shape(images: Spec, least_rank: int) -> Shape:
    shape = images.require_min_rank(least_rank, "the images")
    shapes.merge_dims(images.dim(-1), 3, "the images' channels and those of a colour")
    return None if shape is None else (*shape[:-1], 3)


class ColorSpace(Op):
    widens = True

    def infer(self, images: Spec) -> Shape:
        return _colored_shape(images, 1)


@op("RGBToHSV", traits=Trait.TRACEABLE)
class RGBToHSV(ColorSpace):
    def run(self, images: Array) -> Array:
        return np.stack(_to_hsv(images), axis=-1)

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


@op("HSVToRGB", traits=Trait.TRACEABLE)
class HSVToRGB(ColorSpace):
    differentiable = False

    def run(self, images: Array) -> Array:
        hue, saturation, value = np.moveaxis(images, -1, 0)
        ramps = [np.abs(hue * 6 - 3) - 1, 2 - np.abs(hue * 6 - 2), 2 - np.abs(hue * 6 - 4)]
        levels = [(1 - saturation + saturation * ramp.clip(0, 1)) * value for ramp in ramps]
        return np.stack(levels, axis=-1)


class ColorAdjustment(Op):
    widens = True

    def infer(self, images: Spec, amount: Spec) -> Shape:
        amount.require_rank(0, "the amount")
        return _colored_shape(images, 3)


@op("AdjustHue", traits=Trait.COSTLY)
class AdjustHue(ColorAdjustment):
    def run(self, images: Array, delta: Array) -> Array:
        red, green, blue = np.moveaxis(images, -1, 0)
        least, middle, greatest = np.moveaxis(np.sort(images), -1, 0)
        chroma = greatest - least
        sector = np.where(
            red < green,
            np.select([blue < red, blue > green], [1, 3], 2),
            np.select([blue < green, blue > red], [0, 4], 5),
        ).astype(np.float32)
        # The middle level rises through the even sixths and falls through the odd ones.
        share = np.where(chroma > 0, (middle - least) / chroma, 0)
        sixths = (sector + np.where(sector % 2, 1 - share, share) + delta * 6) % 6
        share = np.where(sixths % 2 >= 1, 1 - sixths % 1, sixths % 1)
        return _arranged(sixths, least, least + share * chroma, greatest)

    def decompose(self, images: Any, delta: Any) -> Any:
        where, (red, green, blue) = (
            raw.SelectV2,
            raw.Unpack(raw.Reshape(images, [-1, 3]), num=3, axis=1),
        )

        def in_order(a: Any, b: Any) -> tuple[Any, Any]:
            is_turned = (b < a) | raw.IsNan(a)
            return where(is_turned, b, a), where(is_turned, a, b)

        low, high = in_order(red, green)
        middle, greatest = in_order(high, blue)
        least, middle = in_order(low, middle)
        chroma = greatest - least
        before = where(blue < red, 1.0, where(blue > green, 3.0, 2.0))
        sector = where(red < green, before, where(blue < green, 0.0, where(blue > red, 4.0, 5.0)))
        share = where(chroma > 0, (middle - least) / chroma, 0.0)
        sixths = sector + where(_remainder(sector, 2) > 0, 1 - share, share) + delta * 6
        sector = where(raw.IsFinite(sixths), _remainder(raw.Floor(sixths), 6), _UNKNOWN_SECTOR)
        share = where(_remainder(sector, 2) > 0, 1 - _remainder(sixths, 1), _remainder(sixths, 1))
        middle = least + share * chroma

        def level(ranks: Array) -> Any:
            def has(rank: int) -> Any:
                first, second = np.flatnonzero(ranks == rank).tolist()
                return raw.Equal(sector, first) | raw.Equal(sector, second)

            return where(has(0), least, where(has(1), middle, greatest))

        return raw.Reshape(raw.Pack(list(map(level, _RANKS.T)), axis=1), images.spec.shape)


def _remainder(x: Any, divisor: int) -> Any:
    return x - divisor * raw.Floor(x / divisor)


@op("AdjustSaturation", traits=Trait.TRACEABLE)
class AdjustSaturation(ColorAdjustment):
    def run(self, images: Array, scale: Array) -> Array:
        hue, saturation, value = _to_hsv(images)
        chroma = (saturation * scale).clip(0, 1) * value
        least, share = value - chroma, 1 - np.abs(hue * 6 - 2 * np.floor(hue * 6 / 2) - 1)
        return _arranged(hue * 6, least, chroma * share + least, chroma + least)


def _with_contrast(images: Array, factor: Array) -> Array:
    if images.size == 0:
        return images
    height, width, channels = images.shape[-3:]
    x = images.astype(np.float32, copy=False).reshape(-1, height * width * channels)
    out = np.empty(x.shape, np.float32)
    _stretch(x, channels, factor[()], np.empty(width * channels, np.float32), out)
    return out.reshape(images.shape)


@loop()
def _stretch(x: Array, channels: int, factor: Any, means: Array, out: Array) -> None:
    """The means are summed by halving, and then repeated for a whole line."""
    for index in range(len(x)):
        image, sums, count = x[index], out[index], x.shape[1] // channels
        share = 1 / np.float32(count)
        sums[:] = image
        while count > 1:
            half = count // 2
            sums[: half * channels] += sums[(count - half) * channels : count * channels]
            count -= half
        for start in range(0, len(means), channels):
            means[start : start + channels] = sums[:channels] * share
        for start in range(0, len(image), len(means)):
            stop = start + len(means)
            sums[start:stop] = (image[start:stop] - means) * factor + means


class Contrast(Op):
    widens = True

    def infer(self, images: Spec, *scalars: Spec) -> Shape:
        for scalar in scalars:
            scalar.require_rank(0, "the factor or a limit")
        return images.require_min_rank(3, "the images")


@op("AdjustContrastv2")
class AdjustContrast(Contrast):
    def run(self, images: Array, factor: Array) -> Array:
        return _with_contrast(images, factor)

    def gradient(self, dy: Any, y: Any, images: Any, factor: Any) -> Gradients:
        def of_factor() -> Any:
            centred = images - raw.Mean(images, _IMAGE_AXES, keep_dims=True)
            return cast(raw.Sum(raw.Reshape(dy * centred, [-1]), 0), factor.dtype)

        return lambda: raw.AdjustContrastv2(dy, factor), of_factor


@op("AdjustContrast")
class AdjustContrastWithin(Contrast):
    def run(self, images: Array, factor: Array, least: Array, greatest: Array) -> Array:
        return np.maximum(np.minimum(_with_contrast(images, factor), greatest), least)
