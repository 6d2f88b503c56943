"""Layers that apply another layer."""

from collections.abc import Callable
from typing import Any

from tensorlet.core import nest
from tensorlet.core.dispatch import raw
from tensorlet.everyday.support import lengths
from tensorlet.models.keras.building import add_child
from tensorlet.models.keras.layer import Layer, layer


def _merge_steps(x: Any) -> Any:
    batch, steps, *rest = lengths(x, "a layer over steps")
    return raw.Reshape(x, [batch * steps, *rest])


def _split_steps(y: Any, like: Any) -> Any:
    return raw.Reshape(y, [*lengths(like, "a layer over steps")[:2], *lengths(y, "a result")[1:]])


def over_steps(function: Callable[[Any], Any], x: Any) -> Any:
    """Applies a function of a batch with the first two axes taken as one."""
    return _split_steps(function(_merge_steps(x)), x)


class Wrapper(Layer):
    layer: Any
    casts_inputs = False

    def prepare(self) -> None:
        self.inner = add_child(self, "layer", self.layer)


@layer("TimeDistributed")
class TimeDistributed(Wrapper):
    def call(self, inputs: Any, mask: Any = None) -> Any:
        first, step_mask = nest.flatten(inputs)[0], nest.flatten(mask)[0]
        if self.translation.is_training and self._needs_single_steps():
            return self._step_by_step(first, step_mask)
        has_inner_mask = step_mask is not None and (
            step_mask.rank > 2 or self.translation.is_training
        )
        inner_mask = _merge_steps(step_mask) if has_inner_mask else None
        results = self.inner(nest.map_leaves(_merge_steps, inputs), mask=inner_mask)
        while step_mask is not None and step_mask.rank > 2:
            step_mask = raw.Any(step_mask, -1)

        def restored(y: Any) -> Any:
            own = self.translation.masks.get(y)
            new_mask = step_mask if own is None else _split_steps(own, first)
            is_passed_on = self.writer.passes_masks_over_steps
            return self.translation.with_mask(
                _split_steps(y, first), new_mask if is_passed_on else None
            )

        return nest.map_leaves(restored, results)

    def _needs_single_steps(self) -> bool:
        """Keras 3 calls the layer once a step, which shows where it looks across the batch."""
        return self.writer.generation >= 3 and any(
            part.class_name == "BatchNormalization" or part.config.get("noise_shape")
            for part in self.inner.family()
        )

    def _step_by_step(self, x: Any, mask: Any) -> Any:
        if x.spec.dim(1) is None:
            self.refuse_training("each of any number of steps has statistics of its own")
        steps = [
            self.inner(x[:, step], mask=None if mask is None else mask[:, step], training=True)
            for step in range(x.spec.dim(1))
        ]
        is_passed_on = self.writer.passes_masks_over_steps
        return self.translation.with_mask(raw.Pack(steps, axis=1), mask if is_passed_on else None)


@layer("SpectralNormalization")
class SpectralNormalization(Wrapper):
    """The stored kernel is normalised already."""

    ignored = ("power_iterations",)

    def fixed_weights(self) -> list[str]:
        return ["vector_u"]

    def call(self, x: Any) -> Any:
        self.refuse_training("it changes its kernel")
        return self.translation.with_mask(self.inner(x), None)
