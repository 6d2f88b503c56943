"""Attributes and arguments that Keras 2's classes had. The table of aliases says whose."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from tensorlet.compat._keras import old_masks, starting, weight_files
from tensorlet.core.conversion import to_array
from tensorlet.core.shapes import TensorShape

Method = Callable[..., Any]

_ONLY_OF_TENSOR_SHAPE = frozenset(("as_list", "dims", "ndims", "with_rank", "with_rank_at_least"))


class _Fallback:
    """A property that gives way to an instance's own attribute, which Keras 3 lets a layer set."""

    def __init__(self, get: Callable[[Any], Any]) -> None:
        self._get = get

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self._get(instance)


class _Shape(tuple[Any, ...]):
    """Keras 3's tuple, which also answers as Keras 2's TensorShape did."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(TensorShape(tuple(self)), name)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return _Shape(found) if isinstance(index, slice) else found

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)


def _shapes(tensors: Any) -> Any:
    return keras.tree.map_structure(lambda x: x.shape, tensors)


def get_shape(tensor: Any) -> TensorShape:
    return TensorShape(tensor.shape)


def get_input_at(layer: Any, node_index: int) -> Any:
    return layer._get_node_attribute_at_index(node_index, "input_tensors", "input")


def get_output_at(layer: Any, node_index: int) -> Any:
    return layer._get_node_attribute_at_index(node_index, "output_tensors", "output")


def get_input_shape_at(layer: Any, node_index: int) -> Any:
    return _shapes(get_input_at(layer, node_index))


def get_output_shape_at(layer: Any, node_index: int) -> Any:
    return _shapes(get_output_at(layer, node_index))


def _input_shape(layer: Any) -> Any:
    return (
        [layer.batch_shape] if isinstance(layer, keras.layers.InputLayer) else _shapes(layer.input)
    )


shape = property(lambda tensor: _Shape(tensor._shape))
shape_of_tensor = _Fallback(lambda tensor: tensor.shape)
inbound_nodes = _Fallback(lambda layer: layer._inbound_nodes)
outbound_nodes = _Fallback(lambda layer: layer._outbound_nodes)
input_shape = _Fallback(_input_shape)
output_shape = _Fallback(lambda layer: _shapes(layer.output))
input_names = _Fallback(lambda model: [x._keras_history[0].name for x in model.inputs])
first_input = property(lambda model: _whole(model).input)
last_output = property(lambda model: _whole(model).output)
lr = property(
    lambda optimizer: optimizer.learning_rate,
    lambda optimizer, value: setattr(optimizer, "learning_rate", value),
)


def _whole(sequential: Any) -> Any:
    """Keras 3 has the ends of a Sequential only once another model has called it."""
    if sequential._inbound_nodes or sequential._functional is None:
        return super(keras.Sequential, sequential)
    return sequential._functional


def make_predict_function(model: Any) -> None:
    model.make_predict_function()


def fit_generator(
    model: Any, generator: Any, steps_per_epoch: Any = None, *args: Any, **kwargs: Any
) -> Any:
    kwargs |= zip(("epochs", "verbose", "callbacks", "validation_data", "validation_steps"), args)
    return model.fit(generator, steps_per_epoch=steps_per_epoch, **kwargs)


def evaluate_generator(model: Any, generator: Any, steps: Any = None, **kwargs: Any) -> Any:
    return model.evaluate(generator, steps=steps, **{"verbose": 0, **kwargs})


def predict_generator(model: Any, generator: Any, steps: Any = None, **kwargs: Any) -> Any:
    return model.predict(generator, steps=steps, **{"verbose": 0, **kwargs})


def predict_proba(model: Any, x: Any, batch_size: int = 32, verbose: Any = 0) -> Any:
    return model.predict(x, batch_size, verbose)


def predict_classes(model: Any, x: Any, batch_size: int = 32, verbose: Any = 0) -> Any:
    scores = model.predict(x, batch_size, verbose)
    return scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype("int32")


def reset_states(model: Any) -> None:
    for layer in model._flatten_layers(include_self=False):
        if getattr(layer, "stateful", False) and hasattr(layer, "reset_state"):
            layer.reset_state()


def init_layer(
    method: Method,
    layer: Any,
    *,
    name: Any = None,
    batch_input_shape: Any = None,
    batch_size: Any = None,
    weights: Any = None,
    **kwargs: Any,
) -> None:
    """A name may hold slashes, and the first layer of a Sequential may give the batch size."""
    has_slash = isinstance(name, str) and "/" in name
    method(layer, name=name.replace("/", "_") if has_slash else name, **kwargs)
    old_masks.note_generation(layer)
    if has_slash:
        layer.name = name
    if batch_size is not None and "input_shape" in kwargs:
        batch_input_shape = (batch_size, *kwargs["input_shape"])
    # As plain attributes, since Keras would save lists as parts of the layer.
    if batch_input_shape is not None:
        vars(layer)["_batch_input_shape"] = tuple(batch_input_shape)
    if weights is not None:
        vars(layer)["_first_weights"] = weights


def init_name_scope(method: Method, scope: Any, name: Any, *args: Any, **kwargs: Any) -> None:
    method(scope, name.replace("/", "_") if isinstance(name, str) else name, *args, **kwargs)


def standardize_tensors(method: Method, layer: Any, inputs: Any) -> Any:
    """As on TensorFlow, a program's own `standardize` gets tensors and not arrays."""
    return layer._standardize(keras.ops.convert_to_tensor(inputs, "string"))


def post_build(method: Method, layer: Any) -> None:
    method(layer)
    if "_first_weights" in vars(layer) and layer.weights:
        layer.set_weights(vars(layer).pop("_first_weights"))


def add_weight(method: Method, layer: Any, *args: Any, **kwargs: Any) -> Any:
    """The name may come first."""
    if args and isinstance(args[0], str):
        kwargs |= zip(("name", "shape", "dtype", "initializer", "regularizer", "trainable"), args)
        args = ()
    if kwargs.get("name"):
        kwargs["name"] = kwargs["name"].replace("/", "_")
    return method(layer, *args, **kwargs)


def add_to_sequential(method: Method, model: Any, layer: Any, rebuild: bool = True) -> None:
    if not model._layers and (lengths := getattr(layer, "_batch_input_shape", None)):
        method(model, keras.layers.InputLayer(batch_shape=lengths), rebuild)
    method(model, layer, rebuild)


def maybe_rebuild(method: Method, model: Any) -> None:
    """Keras would take the `input_shape` that a plain layer has here for that of the model."""
    if not model._layers or isinstance(model._layers[0], keras.Model | keras.layers.InputLayer):
        method(model)
    else:
        model.built, model._functional = False, None


def taking_lists(method: Method, model: Any, *args: Any, **kwargs: Any) -> Any:
    """Nested lists of numbers or strings are one array."""

    def as_array(data: Any) -> Any:
        leaf = data
        while isinstance(leaf, list) and leaf:
            leaf = leaf[0]
        is_plain = leaf is not data and isinstance(leaf, int | float | np.number | str | bytes)
        return to_array(data) if is_plain else data

    kwargs |= {key: as_array(kwargs[key]) for key in kwargs.keys() & {"x", "y"}}
    return method(model, *map(as_array, args[:2]), *args[2:], **kwargs)


def load_weights(method: Method, model: Any, filepath: Any, *args: Any, **kwargs: Any) -> Any:
    """The file may have any name, or be a checkpoint."""
    options = dict(zip(["skip_mismatch"], args)) | kwargs
    if not options.get("by_name"):
        options.pop("by_name", None)
    status = weight_files.load(model, filepath, **options)
    return method(model, filepath, **options) if status is None else status


def save_weights(method: Method, model: Any, filepath: Any, *args: Any, **kwargs: Any) -> None:
    """A name that ends in just `.h5` asks for Keras 2's layout."""
    name = os.fspath(filepath) if isinstance(filepath, str | os.PathLike) else ""
    is_hdf5 = kwargs.pop("save_format", None) == "h5" or name.endswith((".h5", ".hdf5"))
    if not is_hdf5 or name.endswith(".weights.h5"):
        method(model, filepath, *args, **kwargs)
    else:
        weight_files.save_listed(model, name, *args, **kwargs)


def _is_the_programs(cls: type) -> bool:
    return cls.__module__.partition(".")[0] not in ("keras", "keras_tensorlet", "tensorlet")


def call_with_old_masks(method: Method, layer: Any, *args: Any, **kwargs: Any) -> Any:
    """If none of its inputs has a mask, a program's layer gets None and not a list of those."""
    old_masks.settle_class(layer, args)
    masks = kwargs.get("mask")
    if isinstance(masks, list | tuple) and all(mask is None for mask in masks):
        owner = next(cls for cls in type(layer).__mro__ if "call" in vars(cls))
        kwargs["mask"] = None if _is_the_programs(owner) else masks
    return method(layer, *args, **kwargs)


def init_subclass(cls: type, **kwargs: Any) -> None:
    """Keras 3 passes shapes as tuples. A method that uses more than a tuple has gets more."""
    super(keras.Layer, cls).__init_subclass__(**kwargs)
    if inspect.isfunction(init := vars(cls).get("__init__")) and hasattr(init, "__wrapped__"):
        # Keras 3 reads a constructor's signature in a way that does not look through decorators.
        init.__signature__ = inspect.signature(init)  # type: ignore[attr-defined]
    for name in "build", "compute_output_shape":
        method = vars(cls).get(name)
        if inspect.isfunction(method) and _ONLY_OF_TENSOR_SHAPE & {*method.__code__.co_names}:
            setattr(cls, name, _taking_tensor_shapes(method))
    if "call" in vars(cls) and _is_the_programs(cls) and _inherits_its_shapes(cls):
        cls.compute_output_spec = _spec_of_call(cls.compute_output_spec)  # type: ignore[attr-defined]


def _inherits_its_shapes(cls: type) -> bool:
    """From a built-in layer, whose `call` may give other results."""
    names = {"compute_output_shape", "compute_output_spec"}
    owner = next(base for base in cls.__mro__ if names & vars(base).keys())
    return not (_is_the_programs(owner) or owner is keras.Layer or issubclass(cls, keras.Model))


def _spec_of_call(inherited: Method) -> Method:
    """Keras 2 always learnt a layer's results by tracing it."""

    def compute_output_spec(layer: Any, *args: Any, **kwargs: Any) -> Any:
        # Keras 3 does not trace such a layer, so a program for it may hold one that cannot be.
        try:
            traced = keras.Operation.compute_output_spec(layer, *args, **kwargs)
        except Exception:
            return inherited(layer, *args, **kwargs)
        with contextlib.suppress(Exception):
            if keras.tree.is_nested(traced) != keras.tree.is_nested(
                inherited(layer, *args, **kwargs)
            ):
                starting.note_keras_2()
        return traced

    return compute_output_spec


def _taking_tensor_shapes(method: Method) -> Method:
    @functools.wraps(method)
    def wrapper(layer: Any, *args: Any, **kwargs: Any) -> Any:
        def convert(shapes: Any) -> Any:
            return shapes and keras.tree.map_shape_structure(TensorShape, shapes)

        result = method(layer, *map(convert, args), **{k: convert(v) for k, v in kwargs.items()})
        return tuple(result) if isinstance(result, TensorShape) else result

    return wrapper
