"""A Keras layer that runs tensorlet's translation, for what today's Keras cannot express."""

import functools
import itertools
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask

from tensorlet.autodiff import traced
from tensorlet.compat._keras.op_layers import InferringLayer
from tensorlet.core import dispatch, nest
from tensorlet.core.dispatch import raw
from tensorlet.core.spec import Array
from tensorlet.eager.variable import Variable
from tensorlet.graph.tracing import fresh_name
from tensorlet.models.keras.translation import Translation
from tensorlet.models.keras.writer import Writer
from tensorlet.models.objects.tensors import as_tensorflow

if TYPE_CHECKING:
    from tensorlet.models.keras.layer import Layer

INPUT = "input"
"""In the JSON of a call's arguments, `["input", 0, n]` stands for the n-th tensor."""


def as_json(value: Any) -> str:
    """The inverse of how the JSON of a Keras file is parsed."""
    return json.dumps(value, default=keras.saving.serialize_keras_object)


class _Inline(Translation):
    """Adds nodes to the trace in progress. States and tables outlive it, in `kept`."""

    def __init__(self, writer: Writer, custom_layers: Any, kept: dict[int, Any]) -> None:
        super().__init__(writer, custom_layers)
        self.graph = dispatch.builder_for(())  # type: ignore[assignment]
        self.graph.prefix = ""
        self._kept, self._numbers = kept, itertools.count()

    def _keep(self, make: Callable[[], Any]) -> Any:
        if (number := next(self._numbers)) not in self._kept:
            with dispatch.isolated(None):
                self._kept[number] = make()
        return self._kept[number]

    def add_variable(self, name: str, value: Array, *, is_trainable: bool = False) -> Any:
        return self.graph.convert(self._keep(lambda: Variable(value, False, name=name)).handle)

    def add_table(self, keys: Array, values: Array) -> Any:
        def make() -> Any:
            kinds = {"key_dtype": keys.dtype, "value_dtype": values.dtype}
            table = raw.HashTableV2(shared_name=fresh_name("table"), **kinds)
            raw.LookupTableImportV2(table, keys, values)
            return table

        return self._keep(make)


@keras.saving.register_keras_serializable("tensorlet")
class Translated(InferringLayer):
    """A layer with the meaning that it had in the Keras that wrote it.

    Args:
        entry: The JSON that describes the layer in its file.
        writer: The fields of that file's `Writer`.
        parts: For the layer and each within it, its `weights` as name, shape, dtype and whether it
            trains, and its `tables` and `vocabulary`.
    """

    def __init__(self, entry: str, writer: Mapping[str, Any], parts: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._convert_input_args = False
        self._settings = json.dumps({"entry": entry, "writer": writer, "parts": parts})
        # Keras would walk, wrap and save the members of plain containers.
        self._private = private = _Private()
        private.functions = {
            name: lambda x, *_, function=function: function(x)
            for name, function in custom_objects_in_scope().items()
            if not isinstance(function, type)
        }
        self._add_weights(parts)

    def _add_weights(self, parts: Any) -> None:
        self.own_weights = [
            self.add_weight(
                name=name,
                shape=tuple(shape),
                dtype=dtype,
                trainable=trains,
                initializer="zeros",
                autocast=False,
            )
            for part in parts
            for name, shape, dtype, trains in part["weights"]
        ]

    @classmethod
    def of(cls, layer: "Layer") -> "Translated":
        family = list(layer.family())
        entry = {key: item for key, item in layer.entry.items() if key != "inbound_nodes"}
        made = cls(
            as_json(entry), asdict(layer.writer), list(map(_described, family)), name=layer.name
        )
        values = [value for part in family for value in part.values.values()]
        for weight, value in zip(made.own_weights, values, strict=True):
            weight.assign(value)
        made.trainable = layer.is_trainable
        made._private.functions |= layer.translation.custom_layers
        return made

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable, **json.loads(self._settings)}

    @property
    def stateful(self) -> bool:
        return any(isinstance(item, Variable) for item in self._private.kept.values())

    def reset_state(self) -> None:
        for item in self._private.kept.values():
            if isinstance(item, Variable):
                item.assign(np.zeros_like(item))

    reset_states = reset_state

    def call(self, inputs: Any, arguments: str | None = None, training: Any = None) -> Any:
        """`arguments` is the JSON of a call that takes more than just `inputs`."""
        tensors = nest.flatten(inputs)
        masks = list(map(get_keras_mask, tensors))
        apply = self._private.traces.get((arguments, training, self.trainable))
        if apply is None:
            apply = traced.function(functools.partial(self._apply, arguments, training))
            self._private.traces[arguments, training, self.trainable] = apply
        results, new_masks, left = apply(nest.map_leaves(_plain, inputs), masks)
        for x, before, after in zip(tensors, masks, left):
            if before is not None and after is None:
                set_keras_mask(x, None)
        for y, mask in zip(nest.flatten(results), new_masks):
            set_keras_mask(y, mask)
        return as_tensorflow(results)

    def _apply(self, arguments: str | None, training: Any, inputs: Any, masks: Any) -> Any:
        """The results, their masks, and the masks that the inputs are left with."""
        from tensorlet.formats.keras.json_values import parse
        from tensorlet.models.keras.topology import substitute, with_references

        layer = self._translation()
        translation = layer.translation
        tensors = list(map(translation.with_mask, nest.flatten(inputs), masks))
        args, options = [nest.pack_as(inputs, tensors)], {}
        if arguments is not None:
            call = with_references(parse(arguments, "a call"), [INPUT])
            args, options = substitute([call["args"], call["kwargs"]], lambda x: tensors[x.index])
        translation.is_training = training
        results = nest.map_leaves(translation.graph.convert, layer(*args, **options))
        get = translation.masks.get
        return results, list(map(get, nest.flatten(results))), list(map(get, tensors))

    def _translation(self) -> "Layer":
        from tensorlet.formats.keras.json_values import parse
        from tensorlet.models.keras.building import build
        from tensorlet.models.keras.loader import CustomLayersError

        settings = json.loads(self._settings)
        writer = Writer(**{**settings["writer"], "release": tuple(settings["writer"]["release"])})
        translation = _Inline(writer, self._private.functions, self._private.kept)
        layer = build(translation, parse(settings["entry"], "a layer"))
        if unsupported_reasons := layer.unsupported_reasons():
            raise CustomLayersError(
                f"{self.name!r} cannot be translated: {'; '.join(unsupported_reasons)}"
            )
        weights = iter(self.own_weights)
        for part, stored in zip(layer.family(), settings["parts"], strict=True):
            part.is_trainable &= self.trainable
            part.tables = list(map(_table, stored.get("tables", ())))
            part.vocabulary_file = _bytes(stored["vocabulary"]) if "vocabulary" in stored else None
            for (name, *_), weight in zip(stored["weights"], weights):
                part.variables[name] = translation.graph.convert(weight.value)
                part.values[name] = weight.value
        return layer


class _Private:
    def __init__(self) -> None:
        self.functions: dict[str, Callable[..., Any]] = {}
        self.kept: dict[int, Any] = {}
        self.traces: dict[Any, Callable[..., Any]] = {}


def custom_objects_in_scope() -> dict[str, Any]:
    scoped = keras.src.backend.common.global_state.get_global_attribute("custom_objects_scope_dict")
    return keras.saving.get_custom_objects() | (scoped or {})


def _plain(x: Any) -> Any:
    return x if isinstance(x, dispatch.Symbol) else dispatch.convert(x)


def _described(part: "Layer") -> dict[str, Any]:
    fixed = (*(() if part.is_trainable else part.values), *part.fixed_weights())
    found: dict[str, Any] = {
        "weights": [
            [name, x.shape, x.dtype.name, name not in fixed and x.dtype.kind not in "biu"]
            for name, x in part.values.items()
        ]
    }
    if part.tables:
        found["tables"] = [
            [x.dtype.name, [_text(item) for item in x.ravel().tolist()], x.shape]
            for x in part.tables
        ]
    if part.vocabulary_file is not None:
        found["vocabulary"] = _text(part.vocabulary_file)
    return found


def _text(item: Any) -> Any:
    return item.decode(errors="surrogateescape") if isinstance(item, bytes) else item


def _bytes(item: Any) -> Any:
    return item.encode(errors="surrogateescape") if isinstance(item, str) else item


def _table(stored: Any) -> Array:
    dtype, items, shape = stored
    is_text = dtype.startswith(("object", "bytes", "str"))
    return np.array(list(map(_bytes, items)), object if is_text else dtype).reshape(shape)


class _LocallyConnected(Translated):
    """Keras 2's convolution with a kernel of its own for each place."""

    rank: int

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        shared = (filters, kernel_size, strides, padding, data_format)
        twin = getattr(keras.layers, f"Conv{self.rank}D")(
            *shared,
            activation=activation,
            use_bias=use_bias,
            kernel_initializer=kernel_initializer,
            bias_initializer=bias_initializer,
            kernel_regularizer=kernel_regularizer,
            bias_regularizer=bias_regularizer,
        )
        keys = "filters", "kernel_size", "strides", "padding", "data_format", "use_bias"
        config = {key: getattr(twin, key) for key in keys}
        entry = {"class_name": f"LocallyConnected{self.rank}D", "config": config}
        parts = [{"weights": [["kernel"], *[["bias"]] * use_bias]}]
        super().__init__(as_json(entry), {"release": (2, 15)}, parts, **kwargs)
        self._private.twin = twin  # type: ignore[attr-defined]
        self.activation = twin.activation

    def _add_weights(self, parts: Any) -> None:
        self.own_weights = []

    def build(self, input_shape: Any) -> None:
        twin = self._private.twin  # type: ignore[attr-defined]
        sizes = list(twin.compute_output_shape(input_shape)[1:])
        axis = 0 if twin.data_format == "channels_first" else -1
        window = math.prod(twin.kernel_size) * input_shape[1:][axis]
        filters = sizes.pop(axis)
        shapes = {"kernel": (math.prod(sizes), window, filters), "bias": (*sizes, filters)}
        self.own_weights = [
            self.add_weight(
                name=name,
                shape=shapes[name],
                initializer=getattr(twin, f"{name}_initializer"),
                regularizer=getattr(twin, f"{name}_regularizer"),
            )
            for name in ["kernel", *["bias"] * twin.use_bias]
        ]

    def call(self, inputs: Any) -> Any:  # type: ignore[override]
        return self.activation(super().call(keras.ops.cast(inputs, "float32")))

    def get_config(self) -> dict[str, Any]:
        config = self._private.twin.get_config()  # type: ignore[attr-defined]
        keys = _LocallyConnected.__init__.__code__.co_varnames
        own = {"name": self.name, "trainable": self.trainable}
        return {key: item for key, item in config.items() if key in keys} | own


@keras.saving.register_keras_serializable("tensorlet")
class LocallyConnected1D(_LocallyConnected):
    rank = 1


@keras.saving.register_keras_serializable("tensorlet")
class LocallyConnected2D(_LocallyConnected):
    rank = 2
