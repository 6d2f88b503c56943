"""The layers of a loaded Keras model, with the tensors and variables that stand for them."""

from collections.abc import Mapping
from typing import Any

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.shapes import Shape
from tensorlet.graph.operation import Output
from tensorlet.models.keras.layer import Layer
from tensorlet.models.keras.networks import Functional, Network
from tensorlet.models.keras.translation import tensors_in


@dataclass(frozen=True)
class LayerCall:
    inputs: tuple[Output, ...]
    outputs: tuple[Output, ...]


@dataclass(frozen=True)
class LayerRow:
    name: str
    class_name: str
    config: Any
    trainable: bool
    calls: tuple[LayerCall, ...]
    """Empty for a layer that no output depends on."""
    variables: tuple[str, ...]
    """Keys of `Model.variables`."""
    parameter_count: int
    trainable_count: int
    inbound: tuple[str, ...]
    """The names of the layers that feed it."""
    layers: tuple["LayerRow", ...]
    """Those of a nested model."""

    @property
    def output_shapes(self) -> tuple[Shape, ...]:
        """The shapes of the first call's results."""
        return tuple(y.spec.shape for call in self.calls[:1] for y in call.outputs)


@dataclass(frozen=True)
class ModelTable:
    name: str
    class_name: str
    keras_version: str | None
    config: Mapping[str, Any]
    inputs: Any
    outputs: Any
    """Keys of `Model.inputs` and `Model.outputs`, in the model's own lists and dicts."""
    layers: tuple[LayerRow, ...]
    parameter_count: int
    trainable_count: int


def describe_layer(layer: Layer, inbound: tuple[str, ...] = ()) -> LayerRow:
    translation = layer.translation
    reads = (read for part in layer.family() for read in part.variables.values())
    names = tuple(dict.fromkeys(read.op.inputs[0].op.name for read in reads))
    sizes = {name: translation.initial_values[name].size for name in names}
    return LayerRow(
        name=layer.name,
        class_name=layer.entry.get("class_name", layer.class_name),
        config=layer.entry.get("config", {}),
        trainable=layer.is_trainable,
        calls=tuple(LayerCall(*(tuple(tensors_in(side)) for side in call)) for call in layer.calls),
        variables=names,
        parameter_count=sum(sizes.values()),
        trainable_count=sum(size for name, size in sizes.items() if name in translation.trainable),
        inbound=inbound,
        layers=_member_rows(layer) if isinstance(layer, Network) else (),
    )


def _member_rows(model: Network) -> tuple[LayerRow, ...]:
    if isinstance(model, Functional):
        return tuple(describe_layer(member, model.inbound(member.name)) for member in model.members)
    before = [(), *((member.name,) for member in model.members)]
    return tuple(map(describe_layer, model.members, before))
