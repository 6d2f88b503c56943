"""One view of a loaded network, whether it came from a Keras file or from a SavedModel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tensorlet.compat._unavailable import refuse
from tensorlet.core import nest
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidValueError, UnimplementedError, listing, suggest
from tensorlet.core.shapes import TensorShape
from tensorlet.eager.variable import Variable
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Output
from tensorlet.models.model import Model
from tensorlet.models.objects import keras_layers
from tensorlet.models.objects.functions import Trace
from tensorlet.models.objects.keras_layers import SavedLayer
from tensorlet.models.objects.structures import TensorSpec
from tensorlet.models.objects.tensors import as_tensorflow

Runner = Callable[[Sequence[Any]], Sequence[Any]]


@dataclass(frozen=True, eq=False)
class KerasTensor:
    """A place in a network, from or to which a model can be cut."""

    network: "Network" = field(repr=False)
    tensor: Output = field(repr=False)
    name: str
    shape: TensorShape
    dtype: DType

    def get_shape(self) -> TensorShape:
        return self.shape

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        refuse("new layers or ops on the tensors of a Keras model", "Apply them to its results.")


def shapes_of(tensors: Any) -> Any:
    return nest.map_leaves(lambda tensor: tensor.shape.dims, tensors)


def bare(items: Any) -> Any:
    """Keras gives one item as it is, and only several as a list."""
    return items[0] if isinstance(items, list | tuple) and len(items) == 1 else items


class Layer:
    """What a model and its layers have in common."""

    def __init__(self, name: str, class_name: str, config: Any, weights: Sequence[Any]) -> None:
        self.name = name
        self.class_name = class_name
        self.trainable = True
        self.weights = self.variables = as_tensorflow(list(weights))
        self.layers: list[Layer] = []
        self.ends: dict[str, Any] = {}
        """The tensors of its "input" and of its "output", where they are known."""
        self._config = config

    @property
    def input(self) -> Any:
        return self._end("input")

    @property
    def output(self) -> Any:
        return self._end("output")

    @property
    def input_shape(self) -> Any:
        return shapes_of(self.input)

    @property
    def output_shape(self) -> Any:
        return shapes_of(self.output)

    @property
    def trainable_weights(self) -> list[Variable]:
        return [variable for variable in self.weights if variable.trainable]

    trainable_variables = trainable_weights

    def get_config(self) -> Any:
        return self._config

    def get_weights(self) -> list[Any]:
        return [np.array(variable) for variable in self.weights]

    def set_weights(self, weights: Sequence[Any]) -> None:
        if [np.shape(value) for value in weights] != [item.shape.dims for item in self.weights]:
            wanted = listing(variable.shape.dims for variable in self.weights)
            raise InvalidValueError(f"{self.name!r} takes weights of the shapes {wanted}")
        for variable, value in zip(self.weights, weights):
            variable.assign(np.asarray(value))

    def count_params(self) -> int:
        return sum(variable.shape.num_elements() or 0 for variable in self.weights)

    def get_layer(self, name: str | None = None, index: int | None = None) -> "Layer":
        if (name is None) == (index is None):
            raise InvalidValueError("give either a layer's name or its index")
        if index is not None and -len(self.layers) <= index < len(self.layers):
            return self.layers[index]
        by_name = {layer.name: layer for layer in self.layers}
        if name not in by_name:
            hint = suggest(name or "", by_name) or f" It has {listing(by_name)}."
            raise InvalidValueError(f"{self.name!r} has no layer {name or index!r}.{hint}")
        return by_name[name]

    def _end(self, side: str) -> Any:
        if side not in self.ends:
            raise UnimplementedError(
                f"the file does not tell which tensor is the {side} of the layer {self.name!r}."
                " A .keras or .h5 file of the model does."
            )
        return self.ends[side]

    def __repr__(self) -> str:
        return f"<{self.class_name} {self.name!r}>"


class Network:
    """The whole model as a layer, and a way to run any part of it."""

    whole: Layer

    def runner(self, inputs: Sequence[Output], outputs: Sequence[Output]) -> Runner:
        raise NotImplementedError

    def reset_states(self) -> None:
        raise NotImplementedError

    def _place(self, tensor: Output, name: str, like: Any = None) -> KerasTensor:
        return KerasTensor(
            self, tensor, name, (tensor if like is None else like).shape, tensor.dtype
        )


class FileNetwork(Network):
    def __init__(self, model: Model) -> None:
        table: Any = model._loaded.keras
        self._model = model
        self.architecture = table.config
        layers = list(map(self._layer, table.layers))
        weights = {id(item): item for layer in layers for item in layer.weights}.values()
        self.whole = Layer(table.name, table.class_name, table.config.get("config"), [*weights])
        is_sequential = table.class_name == "Sequential"
        self.whole.layers = [x for x in layers if not is_sequential or x.class_name != "InputLayer"]
        self.whole.ends = {
            "input": nest.map_leaves(lambda key: self._named(model.inputs[key]), table.inputs),
            "output": nest.map_leaves(lambda key: self._named(model.outputs[key]), table.outputs),
        }
        own = set(map(id, weights))
        self._states = [(x, np.array(x)) for x in model.variables.values() if id(x) not in own]

    def runner(self, inputs: Sequence[Output], outputs: Sequence[Output]) -> Runner:
        feeds, fetches = (tuple(tensor.name for tensor in side) for side in (inputs, outputs))

        def run(values: Sequence[Any]) -> list[Any]:
            results = self._model._call(feeds, None, fetches, ()).apply(dict(zip(feeds, values)))
            return [results[name] for name in fetches]

        return run

    def reset_states(self) -> None:
        for variable, initial in self._states:
            variable.assign(initial)

    def _named(self, spec: Any) -> KerasTensor:
        return self._place(self._model.graph.output(spec.components[0]), spec.name)

    def _layer(self, row: Any) -> Layer:
        variables = [self._model.variables[name] for name in row.variables]
        layer = Layer(row.name, row.class_name, row.config, variables)
        layer.layers = list(map(self._layer, row.layers))
        for call in row.calls[:1]:
            for side, tensors in ("input", call.inputs), ("output", call.outputs):
                layer.ends[side] = bare([self._place(tensor, row.name) for tensor in tensors])
        return layer


class SavedNetwork(Network):
    def __init__(self, trace: Trace, name: str, saved: Sequence[SavedLayer] = ()) -> None:
        """`saved` is the model and then its layers, if Keras 2 described them."""
        self._trace = trace
        args, kwargs = trace.signature
        # The other arguments of a Keras model are `training` and `mask`.
        takes: Any = [arg for arg in args if any(nest.flatten(arg))] or kwargs
        takes = bare([*kwargs.values()] if takes is kwargs and len(kwargs) == 1 else takes)
        if not all(isinstance(spec, TensorSpec) for spec in nest.flatten([takes, trace.results])):
            refuse("sparse or ragged tensors in a Keras model", "Use tf.saved_model.load.")
        weights = map(Variable.of_cell, trace.cells)
        self.whole = _saved_layer(saved[0]) if saved else Layer(name, "Model", {}, list(weights))
        self.whole.ends = {
            "input": self._places(takes, trace.body.inputs, "input"),
            "output": self._places(trace.results, trace.body.outputs, "output"),
        }
        inputs = nest.flatten(self.whole.input)
        for item in saved[1:]:
            layer = _saved_layer(item)
            self.whole.layers.append(layer)
            if item.class_name == "InputLayer":
                for found in [x for x in inputs if x.name == item.name or len(inputs) == 1][:1]:
                    layer.ends = {"input": found, "output": found}
            elif (result := keras_layers.result_of(item, trace.body)) is not None:
                tensor, shape = result
                layer.ends["output"] = KerasTensor(self, tensor, item.name, shape, tensor.dtype)

    def runner(self, inputs: Sequence[Output], outputs: Sequence[Output]) -> Runner:
        whole = self._trace.body
        captured = whole.inputs[len(whole.inputs) - len(self._trace.captured) :]
        is_whole = {*inputs, *captured} == set(whole.inputs) and set(outputs) >= set(whole.outputs)
        body = Body(whole.graph, [*inputs, *captured], outputs, whole.targets if is_whole else ())
        results = [TensorSpec(None, output.dtype) for output in outputs]
        return replace(self._trace, body=body, results=results).run

    def reset_states(self) -> None:
        refuse("reset_states on a SavedModel", "Load it again, or use a .keras or .h5 file.")

    def _places(self, specs: Any, tensors: Sequence[Output], stem: str) -> Any:
        leaves = nest.flatten(specs)
        is_keyed = isinstance(specs, dict) and len(specs) == len(leaves)
        names = sorted(specs) if is_keyed else [spec.name or stem for spec in leaves]
        return nest.pack_as(specs, map(self._place, tensors, names, leaves))


def _saved_layer(saved: SavedLayer) -> Layer:
    variables = vars(saved.restored).get("variables", ())
    weights = [item for item in variables if isinstance(item, Variable)]
    return Layer(saved.name, saved.class_name, saved.config, weights)
