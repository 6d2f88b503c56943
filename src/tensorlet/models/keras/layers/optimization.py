"""The layers that TensorFlow's model optimisation toolkit puts around and between Keras's."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from tensorlet import math
from tensorlet.core.dispatch import raw
from tensorlet.formats.keras.weights import numbered
from tensorlet.graph.operation import Output
from tensorlet.models.keras.layer import Layer, UnsupportedLayerError, layer
from tensorlet.models.keras.layers.wrappers import Wrapper

_COMPRESSED = ("kernel", "pointwise_kernel", "recurrent_kernel", "embeddings")
_QUANTIZE_CONFIG = re.compile(
    r"Default(8|N)Bit(?P<kind>|Activation|Conv|ConvTranspose|Output)QuantizeConfig|NoOpQuantizeConfig"
)
_QUANTIZED_BEFORE = ("gelu", "sigmoid", "softmax", "tanh")
_QUANTIZED_AFTER = ("gelu", "linear", "relu", "relu6", "silu", "swish")
_WITH_RANGES = ("AllValuesQuantizer", "LastValueQuantizer", "MovingAverageQuantizer")


def _fake_quantized(owner: Layer, name: str, x: Any, **attrs: Any) -> Any:
    low, high = owner.weight(f"{name}_min"), owner.weight(f"{name}_max")
    op = raw.FakeQuantWithMinMaxVarsPerChannel if low.rank else raw.FakeQuantWithMinMaxVars
    return op(x, low, high, **attrs)


@layer("QuantizeLayer")
class QuantizeLayer(Layer):
    quantizer: Any

    def prepare(self) -> None:
        self.kind = self.quantizer["class_name"] if self.quantizer else "NoQuantizer"
        self.require_choice("kind", *_WITH_RANGES, "FixedQuantizer", "NoQuantizer")

    def fixed_weights(self) -> list[str]:
        return [*["input_min", "input_max"] * (self.kind in _WITH_RANGES), "optimizer_step"]

    def call(self, x: Any) -> Any:
        self.refuse_training("it changes its ranges")
        if self.kind == "NoQuantizer":
            return x
        settings = self.quantizer["config"]
        narrow = settings["narrow_range"]
        if self.kind == "FixedQuantizer":  # It has 8 bits, whatever its config says.
            low, high = settings["init_min"], settings["init_max"]
            return raw.FakeQuantWithMinMaxArgs(x, min=low, max=high, narrow_range=narrow)
        return _fake_quantized(self, "input", x, num_bits=settings["num_bits"], narrow_range=narrow)


@layer("QuantizeAnnotate")
class ToolkitWrapper(Wrapper):
    """Files hold its own weights last, after those of the inner layer or copies of them."""

    ignored: ClassVar[Any] = ("quantize_config",)
    casts_inputs = True

    def taken_weights(self) -> list[str]:
        """The inner layer's weights that a `.keras` file holds only as the wrapper's first."""
        return []

    def compressed_weights(self) -> list[tuple[Layer, str]]:
        """Those that pruning and clustering work on."""
        return [
            (part, name)
            for part in self.inner.family()
            for name in part.trainable_weights()
            if name in _COMPRESSED and not part.class_name.startswith("Depthwise")
        ]

    def call(self, inputs: Any, *others: Any, **options: Any) -> Any:
        results = self.inner(inputs, *others, **options)
        is_new = isinstance(results, Output) and results is not inputs
        return self.translation.with_mask(results, None) if is_new else results


@layer("PruneLowMagnitude")
class PruneLowMagnitude(ToolkitWrapper):
    ignored = ("pruning_schedule", "block_size", "block_pooling_type", "sparsity_m_by_n")

    def prepare(self) -> None:
        super().prepare()
        for index, (part, name) in enumerate(self.compressed_weights()):
            part.weight_changes[name] = partial(self._masked, numbered("mask", index))

    def fixed_weights(self) -> list[str]:
        indices = range(len(self.compressed_weights()))
        return [*(numbered(x, n) for n in indices for x in ("mask", "threshold")), "pruning_step"]

    def _masked(self, mask: str, weight: Any) -> Any:
        return weight * self.weight(mask, weight.spec.shape, weight.dtype)


@layer("ClusterWeights")
class ClusterWeights(ToolkitWrapper):
    ignored = ("number_of_clusters", "cluster_centroids_init", "cluster_gradient_aggregation")

    def prepare(self) -> None:
        super().prepare()
        if self.inner.children:
            raise UnsupportedLayerError(f"a clustered {self.inner.class_name} is not supported")
        for name in self.taken_weights():
            self.inner.weight_changes[name] = partial(self._clustered, name)

    def taken_weights(self) -> list[str]:
        return [name for _, name in self.compressed_weights()]

    def trainable_weights(self) -> list[str]:
        return [f"cluster_centroids_{name}" for name in self.taken_weights()]

    def fixed_weights(self) -> list[str]:
        return [f"pulling_indices_{name}" for name in self.taken_weights()]

    def _clustered(self, name: str, weight: Any) -> Any:
        """The stored indices may be a step old, and each call finds them anew."""
        centroids = self.weight(f"cluster_centroids_{name}", [None], weight.dtype)
        nearest = math.argmin(abs(raw.ExpandDims(weight, -1) - centroids), -1)
        return raw.GatherV2(centroids, nearest, 0)


@layer("QuantizeWrapper", "QuantizeWrapperV2")
class QuantizeWrapper(ToolkitWrapper):
    quantize_config: Any

    def prepare(self) -> None:
        scheme, settings = self.quantize_config["class_name"], self.quantize_config["config"]
        if scheme == "OutputOnlyConfig":
            scheme = settings["quantize_config"]["class_name"]
            settings = {**settings["quantize_config"]["config"], "weight_attrs": ()}
        if not (found := _QUANTIZE_CONFIG.fullmatch(scheme)):
            raise UnsupportedLayerError(f"its QuantizeConfig is a custom one, {scheme}")
        self.bits = settings.get("num_bits_activation", 8)
        activation = _plain_activation(self.layer["config"].get("activation"))
        if activation is not None:
            plain = "linear" if activation == "NoOpActivation" else activation
            self.layer = {**self.layer, "config": {**self.layer["config"], "activation": plain}}
        super().prepare()

        self.ranges = [
            "kernel" if name == "depthwise_kernel" and name not in self._inner_weights() else name
            for name in settings.get("weight_attrs", ())
        ]
        self.quantized_weights = list(self.ranges)
        for name in self.ranges:
            if name not in self._inner_weights() and not self.inner.unsupported:
                raise UnsupportedLayerError(f"it quantises the {name!r} of {self.inner.class_name}")
            attrs = {"num_bits": settings.get("num_bits_weight", 8), "narrow_range": True}
            self.inner.weight_changes[name] = partial(_fake_quantized, self, name, **attrs)
        if settings.get("activation_attrs"):
            self.ranges += ["pre_activation"] * (activation in _QUANTIZED_BEFORE)
            self.ranges += ["post_activation"] * (activation in _QUANTIZED_AFTER)
            if hasattr(self.inner, "activate"):
                self.inner.activate = partial(self._activate, self.inner.activate)
        has_output = settings.get("quantize_output", found["kind"] is not None)
        if found["kind"] == "Activation":
            has_output = has_output and activation in _QUANTIZED_AFTER and activation != "linear"
        self.ranges += ["output"] * bool(has_output)

    def _inner_weights(self) -> list[str]:
        return list(self.inner.trainable_weights())

    def taken_weights(self) -> list[str]:
        return self.quantized_weights

    def fixed_weights(self) -> list[str]:
        return ["optimizer_step", *(f"{x}_{end}" for x in self.ranges for end in ("min", "max"))]

    def call(self, inputs: Any, *others: Any, **options: Any) -> Any:
        self.refuse_training("it changes its ranges")
        return self._quantized("output", super().call(inputs, *others, **options))

    def _activate(self, function: Callable[[Any], Any], x: Any) -> Any:
        return self._quantized("post_activation", function(self._quantized("pre_activation", x)))

    def _quantized(self, name: str, x: Any) -> Any:
        return _fake_quantized(self, name, x, num_bits=self.bits) if name in self.ranges else x


def _plain_activation(stored: Any) -> Any:
    match stored:
        case {"class_name": "QuantizeAwareActivation", "config": {"activation": inner}}:
            return _plain_activation(inner)
        case {"class_name": "NoOpActivation"}:
            return "NoOpActivation"
        case {"class_name": "function", "config": str(name)}:
            return name
    return stored
