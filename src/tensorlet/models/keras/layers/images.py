"""Pre-processing of images. Augmentation does nothing at inference, and refuses to train."""

from typing import Any

import numpy as np

from tensorlet import image, math
from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.everyday.creation import one_hot
from tensorlet.everyday.support import lengths
from tensorlet.graph.control_flow import cond
from tensorlet.models.keras.activations import clip
from tensorlet.models.keras.layer import Layer, layer
from tensorlet.models.keras.layers.spatial import Spatial, pad_spatially
from tensorlet.ops.gradient_support import cast

_RANDOM_CHANGES = """
    Brightness ColorDegeneration ColorJitter Contrast ElasticTransform Erasing Flip GaussianBlur
    Grayscale Height Hue Invert Perspective Posterization Rotation Saturation Sharpness Shear
    Translation Width Zoom
""".split()  # noqa: SIM905
_LEVELS = 256


@layer(*(f"Random{change}" for change in _RANDOM_CHANGES))
@layer("AugMix", "CutMix", "Equalization", "MaxNumBoundingBoxes", "MixUp", "Mosaic")
@layer("RandAugment", "Solarization")
class Augmentation(Layer):
    ignored = None
    trains_by_default = True
    always_stored = ("seed", "factor", "bins", "max_number", "data_format", "value_range")

    def call(self, x: Any) -> Any:
        self.refuse_training("it changes its images")
        if isinstance(x, dict):
            raise InvalidArgumentError("it takes images alone here, without labels or boxes")
        return cast(x, self.dtype)


class ImageLayer(Spatial):
    ignored = ("bounding_box_format", "factor")
    trains_by_default = True

    def call(self, x: Any) -> Any:
        x = cast(x, self.dtype)
        if x.rank == 3:
            return raw.Squeeze(super().call(raw.ExpandDims(x, 0)), squeeze_dims=[0])
        return super().call(x)


def _least(a: Any, b: Any) -> Any:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else raw.Minimum(a, b)


def _greatest(a: Any, b: Any) -> Any:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else raw.Maximum(a, b)


def _middle(x: Any, height: Any, width: Any) -> Any:
    _, old_height, old_width, _ = lengths(x, "cropping")
    corner = [0, (old_height - height) // 2, (old_width - width) // 2, 0]
    return raw.Slice(x, corner, [-1, height, width, -1])


def resized(
    x: Any,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_value: float = 0,
) -> Any:
    _, height, width, _ = lengths(x, "resizing")
    fitting = (width * size[0] // size[1], height * size[1] // size[0])
    if crop_to_aspect_ratio:
        x = _middle(x, *(_greatest(_least(n, m), 1) for n, m in zip((height, width), fitting)))
    elif pad_to_aspect_ratio:
        margins = [(_greatest(n, m) - n) // 2 for n, m in zip((height, width), fitting)]
        x = pad_spatially(x, [(margin, margin) for margin in margins], fill_value)
    return image.resize(x, list(size), interpolation, antialias=antialias)


@layer("Resizing")
class Resizing(ImageLayer):
    height: int
    width: int
    interpolation: str = "bilinear"
    antialias: bool = False
    crop_to_aspect_ratio: bool = False
    pad_to_aspect_ratio: bool = False
    fill_mode: str = "constant"
    fill_value: float = 0.0

    def transform(self, x: Any) -> Any:
        y = resized(
            x,
            (self.height, self.width),
            self.interpolation,
            self.antialias,
            self.crop_to_aspect_ratio,
            self.pad_to_aspect_ratio,
            self.fill_value,
        )
        return cast(y, self.dtype)


@layer("CenterCrop")
class CenterCrop(ImageLayer):
    height: int
    width: int

    def enlarged(self, x: Any) -> Any:
        return cast(resized(x, (self.height, self.width), crop_to_aspect_ratio=True), self.dtype)

    def transform(self, x: Any) -> Any:
        _, height, width, _ = lengths(x, "cropping")
        is_large = _least(height - self.height, width - self.width) >= 0
        if isinstance(is_large, bool):
            return _middle(x, self.height, self.width) if is_large else self.enlarged(x)
        return cond(is_large, lambda: _middle(x, self.height, self.width), lambda: self.enlarged(x))


@layer("RandomCrop")
class RandomCrop(CenterCrop):
    def transform(self, x: Any) -> Any:
        self.refuse_training("it crops at random")
        if self.writer.release >= (3, 8):
            return x  # Though the layer declares the new size.
        if self.writer.release < (3, 6):
            return self.enlarged(x)
        # These two releases begin where a crop of the right proportions would, and take too little.
        _, height, width, _ = lengths(x, "cropping")
        fitting = (width * self.height // self.width, height * self.width // self.height)
        top, left = (
            (n - _greatest(_least(n, m), 1)) // 2 for n, m in zip((height, width), fitting)
        )
        x = x[:, top : top + self.height, left : left + self.width]
        return cast(resized(x, (self.height, self.width)), self.dtype)


class Contrast(ImageLayer):
    value_range: Any = (0, 255)

    def transform(self, x: Any) -> Any:
        low, high = self.value_range
        factor = (_LEVELS - 1) / (high - low)
        return cast(self.spread((cast(x, dtypes.float32) - low) * factor) / factor + low, x.dtype)

    def spread(self, x: Any) -> Any:
        """Takes and gives levels from 0 to 255."""
        raise NotImplementedError


@layer("AutoContrast")
class AutoContrast(Contrast):
    def spread(self, x: Any) -> Any:
        low, high = (reduce(x, [1, 2], keep_dims=True) for reduce in (raw.Min, raw.Max))
        return raw.SelectV2(high > low, math.divide_no_nan(x - low, high - low) * 255, x)


@layer("ContrastLimitedAdaptiveHistogramEqualization")
class AdaptiveEqualization(Contrast):
    """Equalises each tile by itself, and blends the four tiles nearest to each pixel."""

    clip_limit: float = 4.0
    tile_grid_size: Any = (8, 8)

    def spread(self, x: Any) -> Any:
        _, height, width, channels = x.spec.shape
        if None in (height, width, channels):
            raise InvalidArgumentError(f"it needs images of a fixed size, not {x.spec}")
        rows, columns = self.tile_grid_size
        tile_height, tile_width = -(-height // rows), -(-width // columns)
        levels = cast(clip(x, 0, 255), dtypes.int32)
        margins = [[0, 0], [0, rows * tile_height - height], [0, columns * tile_width - width]]
        tiles = raw.MirrorPad(levels, [*margins, [0, 0]], mode="SYMMETRIC")
        tiles = raw.Reshape(tiles, [-1, rows, tile_height, columns, tile_width, channels])
        tables = self._tables(raw.Sum(one_hot(tiles, _LEVELS), [2, 4]), tile_height * tile_width)
        tables = raw.Reshape(tables, [-1, rows * columns * channels * _LEVELS])

        terms = []
        for row, row_share in _nearest_tiles(height, tile_height, rows):
            for column, column_share in _nearest_tiles(width, tile_width, columns):
                tile = row[:, None, None] * columns + column[:, None]
                starts = (tile * channels + np.arange(channels, dtype=np.int32)) * _LEVELS
                values = raw.GatherV2(tables, levels + starts, 1, batch_dims=1)
                terms.append(values * (row_share[:, None, None] * column_share[:, None]))
        return math.add_n(terms)

    def _tables(self, counts: Any, area: int) -> Any:
        if self.clip_limit > 0:
            clipped = raw.Minimum(counts, self.clip_limit * area / _LEVELS)
            counts = clipped + raw.Mean(counts - clipped, -1, keep_dims=True)
        below = math.cumsum(counts, -1)
        darkest = below[..., :1]
        return clip(math.divide_no_nan((below - darkest) * 255, area - darkest), 0, 255)


def _nearest_tiles(length: int, tile: int, count: int) -> list[tuple[Any, Any]]:
    """For each pixel along an axis, the tile before it and the one after, with their shares."""
    position = (np.arange(length, dtype=np.float32) - tile / 2) / tile
    before = np.floor(position).astype(np.int32)
    share = position - np.floor(position)
    return [(before.clip(0, count - 1), 1 - share), ((before + 1).clip(0, count - 1), share)]
