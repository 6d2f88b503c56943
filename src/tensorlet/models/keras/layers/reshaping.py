"""Layers that move, repeat, pad or cut elements."""

from typing import Any

from tensorlet import image
from tensorlet.core.dispatch import raw
from tensorlet.everyday.support import lengths, product
from tensorlet.models.keras.layer import Layer, layer
from tensorlet.models.keras.layers.spatial import Spatial, channels_last, pad_spatially
from tensorlet.ops.gradient_support import cast, dim_of


def reshape_items(x: Any, shape: list[Any]) -> Any:
    """Gives each item of the batch this shape, in which one length may be -1."""
    size = product(lengths(x, "reshaping")[1:])
    rest = product([length for length in shape if length != -1])
    if isinstance(size, int) and rest and -1 in shape and size % rest == 0:
        shape = [size // rest if length == -1 else length for length in shape]
    if isinstance(size, int) and size and size == product(shape):
        return raw.Reshape(x, [-1, *shape])
    if isinstance(size, int) and size:
        raise ValueError(f"{x.spec} has items of {size} elements, which do not make up {shape}")
    return raw.Reshape(x, [dim_of(x, 0), *shape])


@layer("Reshape")
class Reshape(Layer):
    target_shape: Any

    def call(self, x: Any) -> Any:
        return reshape_items(x, list(self.target_shape))


@layer("Flatten")
class Flatten(Spatial):
    def call(self, x: Any) -> Any:
        if self.data_format == "channels_first" and x.rank > 2:
            x = channels_last(x)
        return reshape_items(x, [-1])


@layer("Permute")
class Permute(Layer):
    dims: Any

    def call(self, x: Any) -> Any:
        return raw.Transpose(x, [0, *self.dims])


@layer("RepeatVector")
class RepeatVector(Layer):
    n: int

    def call(self, x: Any) -> Any:
        return raw.Tile(raw.ExpandDims(x, 1), [1, self.n, 1])


def _sides(amounts: Any, rank: int) -> list[list[int]]:
    """A (before, after) pair for each axis, from one number, one for each axis, or the pairs."""
    if isinstance(amounts, int):
        amounts = [amounts] * rank
    elif rank == 1 and len(amounts) == 2:
        amounts = [amounts]
    pairs = [[item, item] if isinstance(item, int) else list(item) for item in amounts]
    if len(pairs) != rank or any(len(pair) != 2 or min(pair) < 0 for pair in pairs):
        raise ValueError(f"{amounts} are not amounts for {rank} axes")
    return pairs


@layer("ZeroPadding1D", "ZeroPadding2D", "ZeroPadding3D")
class ZeroPadding(Spatial):
    padding: Any = 1

    def transform(self, x: Any) -> Any:
        return pad_spatially(x, _sides(self.padding, self.rank))


@layer("Cropping1D", "Cropping2D", "Cropping3D")
class Cropping(Spatial):
    cropping: Any

    def transform(self, x: Any) -> Any:
        spans = [slice(front, -back or None) for front, back in _sides(self.cropping, self.rank)]
        return x[(slice(None), *spans)]


@layer("UpSampling1D", "UpSampling2D", "UpSampling3D")
class UpSampling(Spatial):
    size: Any = 2
    interpolation: str = "nearest"

    def transform(self, x: Any) -> Any:
        batch, *sizes, channels = lengths(x, "upsampling")
        factors = self.per_axis("size")
        larger = [size * factor for size, factor in zip(sizes, factors)]
        if self.interpolation == "nearest":
            spread = [batch, *(n for size in sizes for n in (size, 1)), channels]
            filled = [batch, *(n for pair in zip(sizes, factors) for n in pair), channels]
            y = raw.BroadcastTo(raw.Reshape(x, spread), filled)
            return raw.Reshape(y, [batch, *larger, channels])
        if self.writer.is_standalone or (self.writer.is_tfjs and self.interpolation == "bilinear"):
            # These align the first pixels' corners, not the pixels' centres.
            return cast(raw.ResizeBilinear(x, larger), x.dtype)
        return cast(image.resize(x, larger, self.interpolation), x.dtype)
