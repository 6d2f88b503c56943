"""Models: the layers that are made of other layers and the calls between them."""

from typing import Any

from tensorlet.core import dtypes, nest
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, ResourceExhaustedError
from tensorlet.graph.operation import Output
from tensorlet.models.keras.building import add_children
from tensorlet.models.keras.layer import Layer, layer
from tensorlet.models.keras.topology import Reference, Topology, references, substitute
from tensorlet.models.keras.translation import node_name
from tensorlet.ops.gradient_support import cast

MAX_REPEATED_CALLS = 30_000
"""Models that each call the next one twice would unfold without bound."""


@layer("InputLayer")
class InputLayer(Layer):
    """A sparse or ragged input is taken as a dense one."""

    batch_shape: Any = None
    ignored = None
    casts_inputs = False

    def call(self, x: Any) -> Any:
        """Fits a nested model's argument to what it was built for."""
        given = x
        if dtypes.string not in (x.dtype, self.dtype):
            x = cast(x, self.dtype)
        is_lost = x is not given and self.writer.generation >= 3
        mask = None if is_lost else self.translation.masks.get(given)
        if self.batch_shape and x.rank is not None:
            if x.rank == len(self.batch_shape) + 1 and x.spec.dim(-1) == 1:
                x = raw.Squeeze(x, squeeze_dims=[-1])
            elif x.rank == len(self.batch_shape) - 1 and self.batch_shape[-1] == 1:
                x = raw.ExpandDims(x, -1)
        return x if x is given else self.translation.with_mask(x, mask)


class Network(Layer):
    layers: Any
    ignored = None
    casts_inputs = False

    def prepare(self) -> None:
        self.members = add_children(self, "layers", self.layers)

    def call_member(self, member: Layer, /, *arguments: Any, **options: Any) -> Any:
        """Calls a layer, and names its results after it so that they can be fetched and fed."""
        self.translation.repeated_calls += bool(member.calls)
        if self.translation.repeated_calls > MAX_REPEATED_CALLS:
            raise ResourceExhaustedError(
                f"its shared layers are called more than {MAX_REPEATED_CALLS:,} times"
            )
        result = member(*arguments, **options)
        name = node_name(member.path) + (f"/call_{len(member.calls)}" if member.calls else "")
        named = []
        with self.translation.naming(""):
            for index, y in enumerate(nest.flatten(result)):
                if isinstance(y, Output):
                    original, y = y, raw.Identity(y, name=f"{name}/{index}" if index else name)
                    self.translation.masks.add_alias(y, original)
                named.append(y)
        result = nest.pack_as(result, named)
        member.calls.append(([arguments, list(options.values())], result))
        return result


@layer("Sequential", "Pipeline")
class Sequential(Network):
    def call(self, inputs: Any, mask: Any = None) -> Any:
        if isinstance(inputs, Output):
            self.translation.masks.set(inputs, mask)
        for member in self.members:
            # The outermost model's input layer is a placeholder already.
            if self.path or not isinstance(member, InputLayer):
                inputs = self.call_member(member, inputs)
        return inputs


@layer("Functional")
class Functional(Network):
    def prepare(self) -> None:
        # Keras 2 lists an input that no output depends on, but does not store its layer.
        stored = {entry.get("name") for entry in self.layers}
        listed = (x for x in nest.flatten(self.config["input_layers"]) if isinstance(x, str))
        self.layers = self.layers + [
            {"class_name": "InputLayer", "config": {"name": name}}
            for name in listed
            if name not in stored and self.path
        ]
        super().prepare()
        self.by_name = {member.name: member for member in self.members}
        if len(self.by_name) < len(self.members):
            raise InvalidArgumentError("two of its layers have the same name")
        self.topology = Topology(self.config, dict(zip(self.by_name, self.layers)))
        self.order = self.topology.calls_in_order()

    @property
    def input_layers(self) -> list[Layer]:
        return [self.by_name[found.layer] for found in nest.flatten(self.topology.inputs)]

    def unsupported_reasons(self) -> list[str]:
        """Layers that feed only a loss or a metric are never called, so they do not count."""
        needed = dict.fromkeys(name for name, _ in self.order)
        return [found for name in needed for found in self.by_name[name].unsupported_reasons()]

    def call(self, inputs: Any, mask: Any = None) -> Any:
        sources = self.input_layers
        if isinstance(inputs, dict) and not isinstance(self.topology.inputs, dict):
            inputs, mask = [inputs[source.name] for source in sources], None
        given = nest.flatten(inputs)
        if len(given) != len(sources):
            raise InvalidArgumentError(f"it takes {len(sources)} inputs, not {len(given)}")
        if len(masks := nest.flatten(mask)) == len(given):
            for x, found in zip(given, masks):
                if found is not None:
                    self.translation.masks.set(x, found)
        outputs = self.run({x.name: self.call_member(x, value) for x, value in zip(sources, given)})
        return outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs

    def run(self, inputs: dict[str, Output]) -> Any:
        """The outputs, from the results of the input layers."""
        results = {(name, 0): [x] for name, x in inputs.items()}

        def look_up(found: Reference) -> Any:
            values = results[
                (found.layer, 0) if found.layer in inputs else self.topology.key(found)
            ]
            if not 0 <= found.index < len(values):
                raise InvalidArgumentError(f"the layer {found.layer!r} has no result {found.index}")
            return values[found.index]

        # These releases put the model's own `training` in the place of what each call stores.
        overriding = self.translation.is_training if self.writer.stores_default_arguments else None
        for name, number in self.order:
            call = self.topology.calls[name][number]
            arguments, options = substitute([call.arguments, call.options], look_up)
            member = self.by_name[name]
            if overriding is not None and "training" in options:
                options["training"] = overriding
            result = self.call_member(member, *arguments, **options)
            results[name, number] = nest.flatten(result)
        return substitute(self.topology.outputs, look_up)

    def inbound(self, name: str) -> tuple[str, ...]:
        calls = self.topology.calls[name]
        found = references([[call.arguments, call.options] for call in calls])
        return tuple(dict.fromkeys(reference.layer for reference in found))
