"""The layers that `keras.applications` defines for ConvNeXt and Inception-ResNet."""

from typing import Any

from tensorlet.models.keras.layer import Layer, layer


class OfApplication(Layer):
    home = ".applications."


@layer("LayerScale")
class LayerScale(OfApplication):
    projection_dim: int
    ignored = ("init_values",)

    def trainable_weights(self) -> list[str]:
        return ["gamma"]

    def call(self, x: Any) -> Any:
        return x * self.weight("gamma", [self.projection_dim])


@layer("StochasticDepth")
class StochasticDepth(OfApplication):
    drop_path_rate: float = 0.0

    def call(self, x: Any) -> Any:
        return self.dropped(x, self.drop_path_rate, [None, *[1] * (x.rank - 1)])


@layer("CustomScaleLayer")
class ScaledResidual(OfApplication):
    scale: float

    def call(self, inputs: Any) -> Any:
        x, residual = inputs
        return x + residual * self.scale
