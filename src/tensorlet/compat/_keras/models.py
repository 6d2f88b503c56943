"""`load_model`, `model_from_json`, `TFSMLayer`, and the Model that they give."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from tensorlet.compat import _config, _saved_models
from tensorlet.compat._keras.networks import (
    FileNetwork,
    KerasTensor,
    Layer,
    Network,
    SavedNetwork,
    bare,
)
from tensorlet.compat._keras.summaries import summary_lines
from tensorlet.compat._unavailable import refuse
from tensorlet.core import dispatch, dtypes, nest
from tensorlet.core.dispatch import Symbol, raw
from tensorlet.core.errors import (
    FailedPreconditionError,
    InvalidValueError,
    NotFoundError,
    listing,
)
from tensorlet.core.spec import Spec
from tensorlet.formats import files
from tensorlet.graph.body import Body
from tensorlet.lite.errors import also
from tensorlet.models import model as models
from tensorlet.models.objects import keras_layers, loading
from tensorlet.models.objects.tensors import as_tensorflow

_DEFAULT_BATCH_SIZE = 32


class MissingFileError(NotFoundError, OSError, ValueError):
    """Keras 2 raises an OSError, and Keras 3 a ValueError."""


class Model(Layer):
    """A loaded model. `Model(m.input, m.get_layer(name).output)` is a part of the model `m`."""

    _network: Network
    _custom_layers: Any = None
    _restored: Any = None
    """The root object of the SavedModel, if that is what it came from."""

    def __init__(
        self, inputs: Any = None, outputs: Any = None, name: str | None = None, **options: Any
    ) -> None:
        places = nest.flatten([inputs, outputs])
        if not places or not all(isinstance(place, KerasTensor) for place in places):
            refuse("building a Keras model, other than by cutting a loaded one")
        network = places[0].network
        if any(place.network is not network for place in places):
            refuse("joining Keras models", "Call one on the results of the other.")
        layers = _layers_between(network.whole.layers, inputs, outputs)
        weights = {id(item): item for layer in layers for item in layer.weights}
        part = Layer(name or "model", "Functional", None, list(weights.values()))
        part.layers, part.ends = layers, {"input": bare(inputs), "output": bare(outputs)}
        self._become(part, network)

    def _become(self, layer: Layer, network: Network) -> "Model":
        vars(self).update(vars(layer), _network=network)
        self.inputs, self.outputs = nest.flatten(self.input), nest.flatten(self.output)
        self.input_names = [place.name for place in self.inputs]
        self.output_names = [place.name for place in self.outputs]
        self._run = network.runner(
            *([x.tensor for x in side] for side in (self.inputs, self.outputs))
        )
        return self

    def __call__(self, inputs: Any, training: bool | None = False, mask: Any = None) -> Any:
        """The results as tensors, through which gradients pass."""
        if training or mask is not None:
            refuse("calling a Keras model with training=True or a mask", "Leave them out.")
        results = self._run(self._fitted(inputs))
        return nest.pack_as(self.output, as_tensorflow(results))

    call = __call__

    def predict(self, x: Any, batch_size: int | None = None, *args: Any, **display: Any) -> Any:
        """The results as arrays. The rows of `x` go through the model `batch_size` at a time."""
        with dispatch.isolated(None):
            arrays = [np.asarray(value) for value in self._fitted(x)]
            lengths = {len(array) if array.ndim else None for array in arrays}
            if len(lengths) != 1 or None in lengths:
                found = listing(array.shape for array in arrays)
                raise InvalidValueError(f"the inputs must have equally many rows, but are {found}")
            step = batch_size or self.inputs[0].shape[0] or _DEFAULT_BATCH_SIZE
            starts = range(0, max(len(arrays[0]), 1), step)
            batches = [self._run([array[at : at + step] for array in arrays]) for at in starts]
        results = [np.concatenate([np.atleast_1d(y) for y in parts]) for parts in zip(*batches)]
        return nest.pack_as(self.output, results)

    def predict_on_batch(self, x: Any) -> Any:
        with dispatch.isolated(None):
            return nest.map_leaves(np.array, self(x))

    def summary(
        self, *args: Any, print_fn: Callable[[str], Any] | None = None, **look: Any
    ) -> None:
        for line in summary_lines(self):
            (print_fn or print)(line)

    def reset_states(self) -> None:
        """Returns stateful recurrent layers to their first state."""
        self._network.reset_states()

    reset_state = reset_states

    def load_weights(self, filepath: Any, by_name: bool = False, **options: Any) -> None:
        """Takes the weights from a Keras weights file, or from a whole model's file."""
        if self._config is None or not isinstance(self._network, FileNetwork):
            refuse("load_weights on a SavedModel or a part of a model", "Load the whole model.")
        if options.get("skip_mismatch"):
            refuse("load_weights with skip_mismatch", "Give a file with all of the weights.")
        architecture = json.dumps(self._network.architecture)
        self.set_weights(
            _from_json(architecture, filepath, self._custom_layers).whole.get_weights()
        )

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing: it concerns only training."""

    make_predict_function = _make_predict_function = compile

    def fit(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse(
            "Keras's training and evaluation", "Use Keras, or tl.GradientTape and tl.optimizers."
        )

    evaluate = fit_generator = test_on_batch = train_on_batch = fit

    def save(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse("saving Keras models", "tl.load(path).save(folder) writes a SavedModel.")

    export = save_weights = save

    def __getattr__(self, name: str) -> Any:
        if self._restored is None or name.startswith("_"):
            raise AttributeError(f"a Keras model in tensorlet has no attribute {name!r}")
        return getattr(self._restored, name)

    def _fitted(self, inputs: Any) -> list[Any]:
        return [_fitted(*pair) for pair in zip(self._in_order(inputs), self.inputs)]

    def _in_order(self, inputs: Any) -> Sequence[Any]:
        """One value for each of the model's inputs."""
        if isinstance(inputs, Mapping):
            is_keyed = isinstance(self.input, dict) and len(self.input) == len(self.inputs)
            names = sorted(self.input) if is_keyed else self.input_names
            if missing := [name for name in names if name not in inputs]:
                raise InvalidValueError(
                    f"the inputs lack {listing(missing)}; they have {listing(inputs)}"
                )
            return [inputs[name] for name in names]
        is_list = isinstance(inputs, list | tuple)
        if len(self.inputs) == 1:
            is_wrapped = is_list and len(inputs) == 1 and getattr(inputs[0], "ndim", 0) > 0
            return inputs if is_wrapped else [inputs]
        values = inputs if is_list and len(inputs) == len(self.inputs) else nest.flatten(inputs)
        if len(values) != len(self.inputs):
            raise InvalidValueError(f"the model takes the inputs {listing(self.input_names)}")
        return values


def _fitted(value: Any, place: KerasTensor) -> Any:
    """As Keras does, this casts numbers, and adds or removes a last axis of length 1."""
    if isinstance(value, Symbol):
        tensor = dispatch.convert(value)
    else:
        value = np.array(value, object) if place.dtype is dtypes.string else np.asarray(value)
        if value.dtype.hasobject and place.dtype is not dtypes.string and value.ndim == 0:
            refuse(f"a {type(value.item()).__name__} as a model's input", "Pass arrays.")
        tensor = dispatch.convert(value)
    if tensor.dtype is not place.dtype and dtypes.string not in (tensor.dtype, place.dtype):
        tensor = raw.Cast(tensor, DstT=place.dtype)
    wanted = place.shape
    if wanted.rank is not None and tensor.rank is not None:
        if tensor.rank == wanted.rank + 1 and tensor.shape[-1] == 1:
            tensor = raw.Squeeze(tensor, squeeze_dims=[-1])
        elif tensor.rank == wanted.rank - 1 and wanted[-1] == 1:
            tensor = raw.ExpandDims(tensor, -1)
    if tensor.dtype is not place.dtype or not wanted[1:].is_compatible_with(tensor.shape[1:]):
        expected = Spec(place.dtype, wanted.dims)
        raise InvalidValueError(f"the input {place.name!r} takes {expected}, not {tensor.spec}")
    return tensor


def _layers_between(layers: Sequence[Layer], inputs: Any, outputs: Any) -> list[Layer]:
    feeds, fetches = ([x.tensor for x in nest.flatten(side)] for side in (inputs, outputs))
    nodes = set(Body(fetches[0].graph, feeds, fetches).nodes_in_order())
    fed = set(feeds)

    def is_used(layer: Layer) -> bool:
        results = [place.tensor for place in nest.flatten(layer.ends.get("output", []))]
        return any(
            y.op in nodes or (y in fed and layer.class_name == "InputLayer") for y in results
        )

    return list(filter(is_used, layers))


class _Architecture(Model):
    """What `model_from_json` gives, until `load_weights` makes it a model."""

    def __init__(self, text: str, custom_layers: Any) -> None:
        self._text, self._custom_layers = text, custom_layers

    def load_weights(self, filepath: Any, by_name: bool = False, **options: Any) -> None:
        network = _from_json(self._text, filepath, self._custom_layers)
        self.__class__ = Model  # type: ignore[assignment]
        self._become(network.whole, network)

    def summary(
        self, *args: Any, print_fn: Callable[[str], Any] | None = None, **look: Any
    ) -> None:
        (print_fn or print)("The model's layers are made when its weights are loaded.")

    def __getattr__(self, name: str) -> Any:
        raise also(AttributeError, FailedPreconditionError("call the model's load_weights first"))


def _from_json(text: str, weights: Any, custom_layers: Any) -> FileNetwork:
    return _from_file(text.encode(), weights=weights, custom_layers=custom_layers)


def _from_file(source: Any, **options: Any) -> FileNetwork:
    try:
        with dispatch.isolated(None):
            loaded = models.load(source, threads=_config.settings.threads, **options)
    except NotFoundError as error:
        raise MissingFileError(error.message) from None
    if loaded.format != "Keras":
        raise InvalidValueError(f"{source} is a {loaded.format} model, not Keras's; use tl.load")
    return FileNetwork(loaded)


def model_from_json(
    json_string: Any, custom_objects: Any = None, *, custom_layers: Any = None
) -> Model:
    """A model's architecture, which works once `load_weights` has been called."""
    text = json_string.decode() if isinstance(json_string, bytes) else json_string
    try:
        json.loads(text)
    except (ValueError, TypeError) as error:
        raise InvalidValueError(f"the architecture is not JSON: {error}") from None
    return _Architecture(text, custom_layers)


def load_model(
    filepath: Any, custom_objects: Any = None, *args: Any, custom_layers: Any = None, **options: Any
) -> Model:
    """Loads a `.keras` or `.h5` file, or a SavedModel folder.

    `custom_objects` would need Keras, and are ignored. `custom_layers` is as in `tl.load`.
    """
    model = Model.__new__(Model)
    if hasattr(filepath, "read"):
        filepath = filepath.read()
    if isinstance(filepath, bytes) or loading.find_file(filepath) is None:
        network = _from_file(filepath, custom_layers=custom_layers)
        model._custom_layers = custom_layers
        return model._become(network.whole, network)

    root, layers = _load_saved(filepath)
    signatures = root.signatures
    default = signatures.get("serving_default") or bare([*signatures.values()])
    for function in vars(root).get("__call__"), vars(root).get("serve"), default:
        if (trace := keras_layers.inference_trace(function)) is not None:
            if function is default and len(trace.results) == 1:
                trace = replace(trace, results=bare([*trace.results.values()]))
            saved = SavedNetwork(trace, files.as_path(filepath).name, layers)
            model._restored = root
            return model._become(saved.whole, saved)
    raise InvalidValueError(
        f"{filepath} has no default function to call; its signatures are {listing(signatures)}."
        " Use tf.saved_model.load."
    )


def _load_saved(folder: Any) -> tuple[Any, list[keras_layers.SavedLayer]]:
    file, meta = _saved_models.open_file(folder, None)
    objects = loading.load_objects(file, meta, threads=_config.settings.threads)
    return objects[0], keras_layers.saved_layers(file, meta, objects)


class TFSMLayer(Model):
    """One function or signature of a SavedModel. A signature's results come as a dict."""

    def __init__(
        self,
        filepath: Any,
        call_endpoint: str = "serve",
        call_training_endpoint: str | None = None,
        trainable: bool = True,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        root = self._restored = _saved_models.load(filepath)
        function = vars(root).get(call_endpoint) or root.signatures.get(call_endpoint)
        trace = keras_layers.inference_trace(function)
        if trace is None:
            raise InvalidValueError(
                f"{filepath} has no function or signature {call_endpoint!r}."
                f" Give call_endpoint= as one of {listing(root.signatures)}."
            )
        network = SavedNetwork(trace, name or "tfsm_layer")
        self._become(network.whole, network)

    def __call__(
        self, inputs: Any = None, training: Any = False, mask: Any = None, **named: Any
    ) -> Any:
        return super().__call__(named if inputs is None else inputs, training, mask)
