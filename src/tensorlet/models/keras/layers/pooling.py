"""Pooling over windows, over whole axes, and to a given size."""

from typing import Any

import numpy as np

from tensorlet import math, nn
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.models.keras.layer import layer
from tensorlet.models.keras.layers.spatial import Spatial, pad_spatially
from tensorlet.ops.gradient_support import cast, dim_of


def _names(prefix: str) -> list[str]:
    return [f"{prefix}{kind}Pooling{rank}D" for kind in ("Max", "Average") for rank in (1, 2, 3)]


@layer(*_names(""))
class Pooling(Spatial):
    pool_size: Any = 2
    strides: Any = None
    padding: str = "valid"
    always_stored = ("pool_size",)

    def transform(self, x: Any) -> Any:
        window = self.per_axis("pool_size")
        strides = window if self.strides is None else self.per_axis("strides")
        pool: Any = nn.max_pool if "Max" in self.class_name else nn.avg_pool
        if not (self.padding == "same" and self.writer.is_theano):
            return pool(x, window, strides, self.padding.upper())
        # Theano pads by nearly a whole window in front.
        fronts = [n - 2 if n > 2 and n % 2 else n - 1 for n in window]
        margins = [(front, n - 1 - front) for front, n in zip(fronts, window)]
        if pool is nn.max_pool:
            return pool(pad_spatially(x, margins, -np.inf), window, strides, "VALID")
        total, count = (
            pool(pad_spatially(part, margins), window, strides, "VALID")
            for part in (x, raw.OnesLike(x))
        )
        return total / count


@layer(*_names("Global"))
class GlobalPooling(Spatial):
    keepdims: bool = False

    def call(self, x: Any, mask: Any = None) -> Any:
        x.spec.require_rank(self.rank + 2)
        first = 1 if self.data_format == "channels_last" else 2
        axes = list(range(first, first + self.rank))
        if "Max" in self.class_name:
            return math.reduce_max(x, axes, self.keepdims)
        if mask is None or self.rank > 1:
            return math.reduce_mean(x, axes, self.keepdims)
        weights = raw.ExpandDims(cast(mask, x.dtype), 3 - first)
        return math.reduce_sum(x * weights, axes, self.keepdims) / math.reduce_sum(
            weights, axes, self.keepdims
        )


@layer(*_names("Adaptive"))
class AdaptivePooling(Spatial):
    output_size: Any

    def transform(self, x: Any) -> Any:
        reduce = math.reduce_max if "Max" in self.class_name else math.reduce_mean
        for axis, size in enumerate(self.per_axis("output_size"), 1):
            length = dim_of(x, axis)
            if not isinstance(length, int) or not 0 < size <= 1 << 16:
                raise InvalidArgumentError(
                    f"it cannot pool {x.spec} to the size {self.output_size}"
                )
            spans = [slice(i * length // size, -(-(i + 1) * length // size)) for i in range(size)]
            parts = [reduce(x[(*[slice(None)] * axis, span)], axis) for span in spans]
            x = raw.Pack(parts, axis=axis)
        return x
