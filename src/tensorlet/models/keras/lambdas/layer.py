"""The Lambda layer."""

from typing import Any

from tensorlet.core import nest
from tensorlet.core.dispatch import convert
from tensorlet.graph.operation import Output
from tensorlet.models.keras.layer import Layer, layer


@layer("Lambda")
class Lambda(Layer):
    function: Any
    arguments: Any = None
    mask: Any = None
    ignored = None

    def prepare(self) -> None:
        from tensorlet.models.keras.lambdas.stored import stored_function

        self.apply = stored_function(self.translation, self.config, "function")
        self.compute_mask = None
        if self.mask is not None:
            self.compute_mask = stored_function(self.translation, self.config, "mask")

    def call(self, inputs: Any, mask: Any = None) -> Any:
        offered = {"mask": mask, "training": self.translation.is_training}
        wanted = {key: value for key, value in offered.items() if key in self.apply.parameters}
        results = self.apply(inputs, **{**(self.arguments or {}), **wanted})
        results = nest.map_leaves(self.translation.graph.convert, results)
        masks = [] if self.compute_mask is None else nest.flatten(self.compute_mask(inputs, mask))
        remaining = iter(masks)

        def masked(y: Output) -> Output:
            new = next(remaining, None)
            # Later releases hang a mask on the tensor, so an input that is returned still has it.
            own = None if self.writer.is_standalone else self.translation.masks.get(y)
            if own is not None:
                return y
            return self.translation.with_mask(y, None if new is None else convert(new))

        return nest.map_leaves(masked, results)
