"""Layers that centre and scale, by stored statistics or by those of their input."""

from typing import Any

from tensorlet import math, nn
from tensorlet.core.dispatch import raw
from tensorlet.core.shapes import checked_axis
from tensorlet.everyday.support import lengths
from tensorlet.models.keras.layer import Layer, layer
from tensorlet.ops.gradient_support import cast

_SMALLEST_DEVIATION = 1e-7


def _axes(axis: Any, x: Any) -> list[int]:
    axes = [] if axis is None else [axis] if isinstance(axis, int) else axis
    return sorted(checked_axis(item, x.rank) for item in axes)


def _along(value: Any, axes: list[int], x: Any) -> Any:
    """Gives a value with one element for each place on `axes` the shape to broadcast with `x`."""
    if value.rank == 0 or not axes:
        return value
    sizes = [x.spec.dim(axis) or -1 for axis in axes]
    if value.rank == len(axes):
        value.spec.with_shape(
            tuple(None if n == -1 or m == 1 else n for n, m in zip(sizes, value.shape))
        )
        sizes = list(value.spec.shape)
    if axes == [x.rank - 1] and value.rank == 1:
        return value
    by_axis = dict(zip(axes, sizes))
    return raw.Reshape(value, [by_axis.get(axis, 1) for axis in range(axes[0], x.rank)])


class Scaled(Layer):
    axis: Any = -1
    epsilon: float = 1e-3
    center: bool = True
    scale: bool = True
    always_stored = ("axis",)
    keeps_mask = True

    def trainable_weights(self) -> list[str]:
        return ["gamma"] * self.scale + ["beta"] * self.center

    def parameter(self, name: str, x: Any) -> Any:
        """A weight that broadcasts with `x`, or None if the layer does without it."""
        if name not in self.variables:
            return None
        return _along(self.weight(name, dtype=x.dtype), _axes(self.axis, x), x)

    def scaled(self, x: Any) -> Any:
        gamma, beta = self.parameter("gamma", x), self.parameter("beta", x)
        x = x if gamma is None else x * gamma
        return cast(x if beta is None else x + beta, self.dtype)

    def standardized(self, x: Any, axes: list[int], mask: Any = None) -> Any:
        """`mask`, which broadcasts with `x`, weighs the elements in the statistics."""
        weights = None if mask is None else cast(mask, x.dtype) * raw.OnesLike(x)

        def mean(values: Any) -> Any:
            if weights is None:
                return raw.Mean(values, axes, keep_dims=True)
            total, count = (raw.Sum(z, axes, keep_dims=True) for z in (values * weights, weights))
            return math.divide_no_nan(total, count)

        centred = x - mean(x)
        return centred * raw.Rsqrt(mean(raw.Square(centred)) + self.epsilon)


@layer("BatchNormalization")
class BatchNormalization(Scaled):
    renorm: bool = False
    mode: int = 0
    """In Keras 1, 1 normalises each sample and 2 always uses the batch's own statistics."""
    ignored = (
        *("momentum", "synchronized", "fused", "virtual_batch_size", "adjustment"),
        *("renorm_clipping", "renorm_momentum"),
    )

    def fixed_weights(self) -> list[str]:
        names = ["moving_mean", "moving_variance"]
        return names + ["moving_stddev", "renorm_mean", "renorm_stddev"] * self.renorm

    def call(self, x: Any, mask: Any = None) -> Any:
        self.require_choice("mode", 0, 1, 2)
        x = cast(x, self.wide_dtype)
        if self.mode == 1:
            mean, variance = nn.moments(x, [-1], keepdims=True)
            return self.scaled((x - mean) / (raw.Sqrt(variance + self.epsilon) + self.epsilon))
        if self.mode == 2 or (self.translation.is_training and self.is_trainable):
            others = [axis for axis in range(x.rank) if axis not in _axes(self.axis, x)]
            for key in "renorm", "virtual_batch_size", "adjustment":
                if self.config.get(key):
                    self.refuse_training(f"its {key} takes effect")
            # Keras 2 heeds a mask from 2.12, but not in the fused kernel that it has for images.
            is_heeded = self.writer.generation >= 3 or (
                self.writer.release >= (2, 12) and x.rank < 4
            )
            mask = raw.ExpandDims(mask, -1) if is_heeded and mask is not None else None
            return self.scaled(self.standardized(x, others, mask))
        names = ("moving_mean", "moving_variance", "beta", "gamma")
        mean, variance, beta, gamma = (self.parameter(name, x) for name in names)
        return cast(
            nn.batch_normalization(x, mean, variance, beta, gamma, self.epsilon), self.dtype
        )


@layer("LayerNormalization")
class LayerNormalization(Scaled):
    rms_scaling: bool = False

    def trainable_weights(self) -> list[str]:
        return ["gamma"] if self.rms_scaling else super().trainable_weights()

    def call(self, x: Any) -> Any:
        x, axes = cast(x, self.wide_dtype), _axes(self.axis, x)
        if self.rms_scaling:  # Despite the name, Keras divides by the deviation from the mean.
            return self.scaled(x * raw.Rsqrt(math.reduce_variance(x, axes, True) + self.epsilon))
        return self.scaled(self.standardized(x, axes))


@layer("RMSNormalization")
class RMSNormalization(Scaled):
    epsilon: float = 1e-6
    keeps_mask = False

    def trainable_weights(self) -> list[str]:
        return ["scale"]

    def call(self, x: Any) -> Any:
        x = cast(x, self.wide_dtype)
        power = raw.Mean(raw.Square(x), _axes(self.axis, x), keep_dims=True)
        return cast(x * raw.Rsqrt(power + self.epsilon) * self.parameter("scale", x), self.dtype)


@layer("GroupNormalization")
class GroupNormalization(Scaled):
    groups: int = 32

    def call(self, x: Any, mask: Any = None) -> Any:
        x, (axis,) = cast(x, self.wide_dtype), _axes(self.axis, x)
        shape = lengths(x, "group normalisation")
        groups = shape[axis] if self.groups == -1 else self.groups
        grouped = raw.Reshape(x, [*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :]])
        others = [other for other in range(1, x.rank + 1) if other != axis]
        if mask is not None and (2, 13) <= self.writer.release < (3, 0):
            mask = raw.Reshape(cast(mask, x.dtype) * raw.OnesLike(x), raw.Shape(grouped))
        else:
            mask = None
        return self.scaled(raw.Reshape(self.standardized(grouped, others, mask), shape))


@layer("UnitNormalization")
class UnitNormalization(Layer):
    axis: Any = -1
    always_stored = ("axis",)
    keeps_mask = True

    def call(self, x: Any) -> Any:
        floor = 1e-24 if self.writer.generation >= 3 else 1e-12
        unit = math.l2_normalize(cast(x, self.wide_dtype), _axes(self.axis, x), floor)
        return cast(unit, self.dtype)


@layer("Normalization")
class Normalization(Layer):
    axis: Any = -1
    mean: Any = None
    variance: Any = None
    invert: bool = False
    always_stored = ("axis",)
    keeps_mask = True

    def fixed_weights(self) -> list[str]:
        return ["mean", "variance", "count"] if self.mean is None else []

    def call(self, x: Any) -> Any:
        x = cast(x, self.dtype)
        if self.mean is None:
            statistics = [self.weight("mean"), self.weight("variance")]
        else:
            given = (cast(value, self.dtype) for value in (self.mean, self.variance))
            statistics = [self.translation.graph.convert(value) for value in given]
        axes = _axes(self.axis, x)
        mean, variance = (_along(value, axes[len(axes) - value.rank :], x) for value in statistics)
        deviation = raw.Maximum(raw.Sqrt(variance), _SMALLEST_DEVIATION)
        return mean + x * deviation if self.invert else (x - mean) / deviation
