"""Activation layers, masking and rescaling."""

from typing import Any

import numpy as np

from tensorlet import math
from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.models.keras import activations
from tensorlet.models.keras.building import add_activation
from tensorlet.models.keras.layer import Layer, layer
from tensorlet.ops.gradient_support import cast


class Elementwise(Layer):
    keeps_mask = True


@layer("ActivityRegularization", "Identity", "Layer")
class Identity(Elementwise):
    ignored = ("l1", "l2")

    def call(self, x: Any) -> Any:
        return x


@layer("Activation")
class Activation(Elementwise):
    activation: Any

    def prepare(self) -> None:
        self.activate = add_activation(self, "activation")

    def call(self, x: Any) -> Any:
        return self.activate(x)


@layer("ReLU")
class ReLU(Elementwise):
    max_value: Any = None
    negative_slope: float = 0.0
    threshold: float = 0.0
    always_stored = ("max_value",)

    def call(self, x: Any) -> Any:
        return activations.relu(x, self.negative_slope, self.max_value, self.threshold)


@layer("LeakyReLU")
class LeakyReLU(Elementwise):
    negative_slope: float = 0.3
    always_stored = ("negative_slope",)

    def call(self, x: Any) -> Any:
        return activations.relu(x, self.negative_slope)


@layer("ELU")
class ELU(Elementwise):
    alpha: float = 1.0
    always_stored = ("alpha",)

    def call(self, x: Any) -> Any:
        return activations.elu(x, self.alpha)


@layer("ThresholdedReLU")
class ThresholdedReLU(Elementwise):
    theta: float = 1.0
    always_stored = ("theta",)

    def call(self, x: Any) -> Any:
        return activations.relu(x, threshold=self.theta)


@layer("PReLU")
class PReLU(Elementwise):
    ignored = ("shared_axes",)  # The weight's shape shows them.
    always_stored = ("shared_axes",)

    def trainable_weights(self) -> list[str]:
        return ["alpha"]

    def call(self, x: Any) -> Any:
        return raw.Relu(x) + self.weight("alpha") * raw.Minimum(x, 0)


@layer("ParametricSoftplus")
class ParametricSoftplus(PReLU):
    def trainable_weights(self) -> list[str]:
        return ["alpha", "beta"]

    def call(self, x: Any) -> Any:
        return self.weight("alpha") * raw.Softplus(self.weight("beta") * x)


@layer("SReLU")
class SReLU(PReLU):
    def trainable_weights(self) -> list[str]:
        return ["t_left", "a_left", "t_right", "a_right"]

    def call(self, x: Any) -> Any:
        low, left_slope, width, right_slope = map(self.weight, self.trainable_weights())
        high = low + abs(width)
        left, right = left_slope * raw.Minimum(x - low, 0), right_slope * raw.Relu(x - high)
        return left + activations.clip(x, low, high) + right


def very_negative(dtype: dtypes.DType) -> float:
    """What Keras puts in place of a masked logit."""
    return -3e4 if dtype is dtypes.float16 else -1e9


def masked_softmax(logits: Any, mask: Any, axis: Any, *, zeroes_masked: bool) -> Any:
    """The two ways differ only where everything is masked: zeros, or equal shares."""
    if mask is None:
        return activations.softmax(logits, axis)
    mask = mask if mask.dtype.is_bool else cast(mask, dtypes.float32) > 0.5
    shares = activations.softmax(raw.SelectV2(mask, logits, very_negative(logits.dtype)), axis)
    return raw.SelectV2(mask, shares, 0) if zeroes_masked else shares


@layer("Softmax")
class Softmax(Elementwise):
    axis: Any = -1
    always_stored = ("axis",)
    ignored = ("robust_masking",)

    def call(self, x: Any, mask: Any = None) -> Any:
        if mask is not None and mask.rank != x.rank and mask is self.translation.masks.get(x):
            mask = None  # It marks steps, not logits.
        return masked_softmax(x, mask, self.axis, zeroes_masked=self.writer.zeroes_masked_shares)


@layer("Masking")
class Masking(Layer):
    mask_value: Any = 0.0
    always_stored = ("mask_value",)

    def call(self, x: Any) -> Any:
        mask = math.reduce_any(raw.NotEqual(x, np.asarray(self.mask_value, x.dtype.dtype)), -1)
        return self.translation.with_mask(raw.SelectV2(raw.ExpandDims(mask, -1), x, 0), mask)


@layer("Rescaling")
class Rescaling(Elementwise):
    scale: Any
    offset: Any = 0.0

    def call(self, x: Any) -> Any:
        x, scale, offset = (cast(item, self.dtype) for item in (x, self.scale, self.offset))
        # With the channels first, Keras lines a vector up with them. The file does not say so.
        if scale.ndim == 1 and x.rank == 4 and x.spec.dim(1) == len(scale) != x.spec.dim(3):
            scale = scale[:, None, None] if x.spec.dim(3) is not None else scale
        return x * scale + offset
