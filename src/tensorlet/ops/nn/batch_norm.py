"""Batch normalisation, with the statistics of the batch or with stored ones."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.registry import op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients, cast
from tensorlet.ops.nn.bias import PerChannel


class BatchNorm(PerChannel):
    widens = True

    @property
    def rank(self) -> int:
        return len(self.data_format)

    def channels_of(self, x: Spec, **vectors: Spec) -> Dim:
        """The number of channels, which is also the length of each vector."""
        channels = x.require_rank(self.rank)[self.channel_axis]
        for name, vector in vectors.items():
            (length,) = vector.require_rank(1, f"the {name}")
            what = f"the input's channels and the length of the {name}"
            channels = shapes.merge_dims(channels, length, what)
        return channels

    def wide(self, vector: Array) -> Array:
        return self.spread(vector, self.rank)

    def wide_with_ops(self, vector: Any) -> Any:
        return self.spread_with_ops(vector, self.rank)

    def means_with_ops(self, x: Any) -> Any:
        return raw.Mean(x, self.other_axes(self.rank))

    def sums_with_ops(self, x: Any) -> Any:
        return raw.Sum(x, self.other_axes(self.rank))


@op(
    "FusedBatchNorm",
    "FusedBatchNormV2",
    "FusedBatchNormV3",
    traits=Trait.ROUNDS_ONCE | Trait.COSTLY,
)
class FusedBatchNorm(BatchNorm):
    """Gives y, the running mean and variance, and the mean and variance that it used."""

    epsilon: float
    exponential_avg_factor: float
    is_training: bool

    def __post_init__(self) -> None:
        self.has_spare_output = self.op_type not in ("FusedBatchNorm", "FusedBatchNormV2")
        self.reads_statistics = not self.is_training or self.exponential_avg_factor != 1

    def infer(self, x: Spec, scale: Spec, offset: Spec, mean: Spec, variance: Spec) -> list[Shape]:
        mean.require_rank(1, "the mean")
        variance.require_rank(1, "the variance")
        statistics = {"mean": mean, "variance": variance} if self.reads_statistics else {}
        channels = self.channels_of(x, scale=scale, offset=offset, **statistics)
        dims = list(x.require_rank(self.rank))
        dims[self.channel_axis] = channels
        return [tuple(dims), *[(channels,)] * 4, *[()] * self.has_spare_output]

    def run(
        self, x: Array, scale: Array, offset: Array, mean: Array, variance: Array
    ) -> list[Array]:
        running = [mean, variance]
        if self.is_training:
            count = x.size // max(len(scale), 1)
            mean = self.channel_sums(x) / np.float32(count)
            centred = x - self.wide(mean)
            variance = self.channel_sums(np.square(centred)) / np.float32(count)
            running = self._updated(running, mean, variance, count)
        else:
            centred = x - self.wide(mean)
        centred *= self.wide(scale / np.sqrt(variance + self.epsilon))
        centred += self.wide(offset)
        return [centred, *running, mean, variance, *[np.zeros(())] * self.has_spare_output]

    def _updated(self, running: list[Any], mean: Any, variance: Any, count: int) -> list[Any]:
        """The running statistics after a batch; the variance is the unbiased estimate."""
        latest = [mean, variance * (count / max(count - 1, 1))]
        if not self.reads_statistics:
            return latest
        factor = self.exponential_avg_factor
        return [old * (1 - factor) + new * factor for old, new in zip(running, latest)]

    def gradient(
        self, dy: list[Any], y: list[Any], x: Any, scale: Any, offset: Any, mean: Any, variance: Any
    ) -> Gradients:
        statistics = y[3:5] if self.is_training else [mean, variance]
        results = getattr(raw, self.op_type.replace("Norm", "NormGrad"))(
            dy[0],
            x,
            scale,
            *statistics,
            *y[5:],
            epsilon=self.epsilon,
            data_format=self.data_format,
            is_training=self.is_training,
        )
        return *results[:3], None, None

    def decompose(self, x: Any, scale: Any, offset: Any, mean: Any, variance: Any) -> Any:
        if x.dtype is not scale.dtype or not x.spec.size:
            return None
        running = [mean, variance]
        if self.is_training:
            mean = self.means_with_ops(x)
            centred = x - self.wide_with_ops(mean)
            variance = self.means_with_ops(raw.Square(centred))
            running = self._updated(running, mean, variance, x.spec.size // scale.spec.size)
        else:
            # Folding the mean into the offset would cancel the digits of a large mean.
            centred = x - self.wide_with_ops(mean)
        factor = scale * raw.Rsqrt(variance + self.epsilon)
        y = centred * self.wide_with_ops(factor) + self.wide_with_ops(offset)
        spare = [convert(0, scale.dtype, beside=x)] if self.has_spare_output else []
        return [y, *running, mean, variance, *spare]


@op("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3", traits=Trait.COSTLY)
class FusedBatchNormGrad(BatchNorm):
    """Gives the gradients of x, the scale and the offset, and two outputs that hold nothing."""

    epsilon: float
    is_training: bool

    def infer(
        self, dy: Spec, x: Spec, scale: Spec, mean: Spec, variance: Spec, *spare: Spec
    ) -> list[Shape]:
        shape = shapes.merge(dy.shape, x.shape, "the shapes of the gradient and the input")
        x = Spec(x.dtype, shape)
        channels = self.channels_of(x, scale=scale, mean=mean, variance=variance)
        return [x.require_rank(self.rank), (channels,), (channels,), (0,), (0,)]

    def run(
        self, dy: Array, x: Array, scale: Array, mean: Array, variance: Array, *spare: Array
    ) -> list[Array]:
        inverse = 1 / np.sqrt(variance + self.epsilon)
        normal = (x - self.wide(mean)) * self.wide(inverse)
        d_scale, d_offset = self.channel_sums(dy * normal), self.channel_sums(dy)
        if self.is_training and x.size:
            count = x.size // len(scale)
            dy = dy - self.wide(d_offset / count) - normal * self.wide(d_scale / count)
        return [dy * self.wide(scale * inverse), d_scale, d_offset, np.zeros(0), np.zeros(0)]

    def gradient(
        self,
        seeds: list[Any],
        results: list[Any],
        dy: Any,
        x: Any,
        scale: Any,
        mean: Any,
        variance: Any,
        *spare: Any,
    ) -> Gradients:
        """In training the statistics are functions of x, and are differentiated as such."""
        narrow = x.dtype
        seed, dy, x = (cast(tensor, scale.dtype) for tensor in (seeds[0], dy, x))
        wide, means = self.wide_with_ops, self.means_with_ops
        inverse = wide(raw.Rsqrt(variance + self.epsilon))
        normal = (x - wide(mean)) * inverse
        gain = wide(scale) * inverse

        def project(v: Any) -> Any:
            """The derivative of `normal` over `inverse`: a symmetric linear map."""
            if not self.is_training:
                return v
            return v - wide(means(v)) - normal * wide(means(v * normal))

        d_dy = gain * project(seed) + normal * wide(seeds[1]) + wide(seeds[2])
        coupling = seed * project(dy)
        d_scale = self.sums_with_ops(coupling * inverse)
        d_normal = dy * wide(seeds[1])
        if self.is_training:
            d_normal -= gain * (seed * wide(means(dy * normal)) + dy * wide(means(seed * normal)))
            d_x = inverse * (project(d_normal) - gain * normal * wide(means(coupling)))
        else:
            d_x = inverse * d_normal
        return cast(d_dy, narrow), cast(d_x, narrow), d_scale, None, None, *[None] * len(spare)

    def decompose(self, dy: Any, x: Any, scale: Any, mean: Any, variance: Any, *spare: Any) -> Any:
        if x.dtype is not scale.dtype or not x.spec.size:
            return None
        wide = self.wide_with_ops
        inverse = raw.Rsqrt(variance + self.epsilon)
        normal = (x - wide(mean)) * wide(inverse)
        d_scale, d_offset = self.sums_with_ops(dy * normal), self.sums_with_ops(dy)
        if self.is_training:
            share = scale.spec.size / x.spec.size
            dy = dy - wide(d_offset * share) - normal * wide(d_scale * share)
        nothing = convert(np.zeros(0, np.float32), beside=x)
        return [dy * wide(scale * inverse), d_scale, d_offset, nothing, nothing]


class GlobalNormalization(BatchNorm):
    """The form that Inception v3 was published in."""

    variance_epsilon: float
    scale_after_normalization: bool


@op("BatchNormWithGlobalNormalization")
class BatchNormWithGlobalNormalization(GlobalNormalization):
    def infer(self, x: Spec, mean: Spec, variance: Spec, beta: Spec, gamma: Spec) -> Shape:
        channels = self.channels_of(x, mean=mean, variance=variance, beta=beta, gamma=gamma)
        return (*x.require_rank(4)[:3], channels)

    def run(self, x: Array, mean: Array, variance: Array, beta: Array, gamma: Array) -> Array:
        scale = gamma if self.scale_after_normalization else 1
        return (x - mean) * (scale / np.sqrt(variance + self.variance_epsilon)) + beta

    def gradient(
        self, dy: Any, y: Any, x: Any, mean: Any, variance: Any, beta: Any, gamma: Any
    ) -> Gradients:
        return raw.BatchNormWithGlobalNormalizationGrad(
            x,
            mean,
            variance,
            gamma,
            dy,
            variance_epsilon=self.variance_epsilon,
            scale_after_normalization=self.scale_after_normalization,
        )

    def decompose(self, x: Any, mean: Any, variance: Any, beta: Any, gamma: Any) -> Any:
        factor = raw.Rsqrt(variance + self.variance_epsilon)
        if self.scale_after_normalization:
            factor = factor * gamma
        return (x - mean) * factor + beta


@op("BatchNormWithGlobalNormalizationGrad")
class BatchNormWithGlobalNormalizationGrad(GlobalNormalization):
    def infer(self, x: Spec, mean: Spec, variance: Spec, gamma: Spec, dy: Spec) -> list[Shape]:
        shape = shapes.merge(x.shape, dy.shape, "the shapes of the input and the gradient")
        channels = self.channels_of(x, mean=mean, variance=variance, gamma=gamma)
        return [shape, *[(channels,)] * 4]

    def run(self, x: Array, mean: Array, variance: Array, gamma: Array, dy: Array) -> list[Array]:
        inverse = 1 / np.sqrt(variance + self.variance_epsilon)
        factor = inverse * gamma if self.scale_after_normalization else inverse
        d_beta, d_factor = self.channel_sums(dy), self.channel_sums(dy * (x - mean))
        d_variance = -0.5 * d_factor * factor * np.square(inverse)
        d_gamma = d_factor * inverse if self.scale_after_normalization else np.zeros_like(gamma)
        return [dy * factor, -d_beta * factor, d_variance, d_beta, d_gamma]
