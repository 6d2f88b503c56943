"""The base of all layers' translations, and the table of them by class name."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from tensorlet import nn
from tensorlet.core import dtypes, nest, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError, listing
from tensorlet.core.spec import Array
from tensorlet.graph.operation import Output
from tensorlet.models.keras.translation import Translation, reporting, tensors_in
from tensorlet.ops.gradient_support import cast

_L = TypeVar("_L", bound=type["Layer"])

LAYERS: dict[str, type["Layer"]] = {}

_WITHOUT_EFFECT = re.compile(
    r"""name|trainable|dtype|autocast|dynamic|seed|rng_type|batch_shape|input_(shape|dim|length)
    |\w*(initializer|regularizer|constraint|init)|\w*dropout\w*|lora_(rank|alpha)""",
    re.VERBOSE,
)
_PLAIN_TYPES: dict[Any, Any] = {int: int, float: int | float, bool: int, str: str}
_MASKLESS_IN_KERAS_2 = ("Identity", "Normalization", "Rescaling")
_HEED_PADDING = re.compile(
    "Activation|Bidirectional|Dense|Dropout|Embedding|Functional|GlobalAveragePooling1D|GRU|LSTM"
    "|InputLayer|RNN|Sequential|SimpleRNN"
)
_DRAWS_PER_SEED = 1000
_REQUIRED = object()


class UnsupportedLayerError(UnimplementedError):
    """Only the user can say what the layer does. The message says why."""


def layer(*class_names: str) -> Callable[[_L], _L]:
    def register(cls: _L) -> _L:
        LAYERS.update(dict.fromkeys(class_names, cls))
        return cls

    return register


class Layer:
    """One layer of a model. A subclass's annotations are the keys of its config.

    A key that is neither annotated nor known to have no effect is refused, unless it is off.
    """

    ignored: ClassVar[Any] = ()
    """The class's own keys that have no effect at inference. None stands for all."""
    home: ClassVar[str] = ""
    """What the module in the file must contain, for a name that users' own classes often have."""
    always_stored: ClassVar[Sequence[str]] = ()
    """Keys that every release writes. A class of this name that writes none of them is a user's."""
    keeps_mask: ClassVar[bool] = False
    trains_by_default: ClassVar[bool] = False
    """Whether Keras's `call` has `training=True` as its default."""
    has_tables: ClassVar[bool] = False
    """Whether its stored arrays are tables, of which each version stores other ones."""
    casts_inputs: ClassVar[bool] = True
    """Whether float inputs are cast to the dtype that the layer computes in."""

    _settings: ClassVar[dict[str, tuple[Any, Any]]]
    _takes_mask: ClassVar[bool]

    def __init_subclass__(cls) -> None:
        cls._settings = _settings_of(cls)
        cls._takes_mask = "mask" in inspect.signature(cls.call).parameters

    def __init__(
        self, translation: Translation, class_name: str, config: Mapping[str, Any], path: str
    ) -> None:
        self.translation = translation
        self.writer = translation.writer
        self.class_name = class_name
        self.config = config
        self.path = path
        """Its name, after those of the layers that hold it."""
        self.name = str(config.get("name"))
        self.entry: Mapping[str, Any] = {}
        """What the file says of it, in its own words."""
        self.is_trainable = bool(config.get("trainable", True))
        self.children: dict[str, Layer] = {}
        """The layers within it, by their paths in a `.keras` file, in the order of an `.h5`."""
        self.values: dict[str, Array] = {}
        self.tables: list[Array] = []
        self.vocabulary_file: bytes | None = None
        self.variables: dict[str, Output] = {}
        """The value of each of its own weights, as read from its variable."""
        self.weight_changes: dict[str, Callable[[Any], Any]] = {}
        """What a layer around this one does to its weights before they are used."""
        self.calls: list[tuple[Any, Any]] = []
        """The inputs and results of each call."""
        self.unsupported: list[str] = []
        self._draws = 0
        self.dtype, self.quantization = _read_policy(config.get("dtype"), self.name)
        self._take_settings()
        self.prepare()

    def prepare(self) -> None:
        """Checks the settings, and adds the children."""

    def trainable_weights(self) -> Sequence[str]:
        return ()

    def fixed_weights(self) -> Sequence[str]:
        """The weights that are never trained, which files hold after the others."""
        return ()

    def adapt_to(self, values: Sequence[Array]) -> None:
        """Learns from the stored weights what the config does not say."""

    def call(self, *inputs: Any, **options: Any) -> Any:
        """Adds the nodes. If it has a parameter `mask`, that is the mask of the first input."""
        raise NotImplementedError

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        options = {key: value for key, value in options.items() if value is not None}
        training = options.pop("training", None)
        if training and self.trains_by_default and self.writer.stores_default_arguments:
            training = None
        place = f"layer {self.name!r} ({self.class_name})"
        with reporting(place), self.translation.naming(self.path), self.translation.mode(training):
            if self.casts_inputs:
                arguments, options = nest.map_leaves(self._cast_input, (arguments, options))
            masks = self.translation.masks
            own = masks.get_all(arguments[0]) if arguments else None
            self._refuse_ragged(own)
            mask = options.pop("mask", None)
            if all(item is None for item in nest.flatten(mask)):
                mask = own
            if self._takes_mask:
                options["mask"] = mask
            result = self.call(*arguments, **options)
            if not (self.keeps_mask and isinstance(result, Output)):
                return result
            if self.writer.generation < 3 and self.class_name in _MASKLESS_IN_KERAS_2:
                return self.translation.with_mask(result, None)
            mask = mask if self.writer.hands_on_given_masks else own
            if isinstance(mask, Output) and masks.get(result) is None:
                masks.set(result, mask)
            return result

    def next_seed(self) -> int | None:
        """For one random op. A seed in the file makes runs repeatable, with draws of our own."""
        seed = self.config.get("seed")
        self._draws += 1
        return seed * _DRAWS_PER_SEED + self._draws if isinstance(seed, int) else None

    def dropped(self, x: Any, rate: Any, noise_shape: Any = None) -> Any:
        """`x` after dropout, if this call runs as in training."""
        if not (self.translation.is_training and rate):
            return x
        x = cast(x, self.dtype)
        return raw.ZerosLike(x) if rate == 1 else nn.dropout(x, rate, noise_shape, self.next_seed())

    def refuse_training(self, reason: str) -> None:
        if self.translation.is_training:
            raise UnimplementedError(
                f"the file has it run with training=True, where {reason}. That is not supported;"
                " replace it in custom_layers, or run the model with Keras."
            )

    def _refuse_ragged(self, masks: Any) -> None:
        is_ragged = not self.translation.masks.of_ragged.isdisjoint(tensors_in(masks))
        if is_ragged and not _HEED_PADDING.fullmatch(self.class_name):
            raise UnimplementedError(
                "its input is ragged in Keras, and the padding that it has here would change the"
                " result. Run the model with TensorFlow's Keras, or export it as a SavedModel."
            )

    def weight(
        self, name: str, shape: Sequence[int | None] | None = None, dtype: Any = None
    ) -> Any:
        """A weight in the dtype that the layer computes in, checked against the shape it needs."""
        value = self.variables[name]
        if shape is not None and not shapes.are_compatible(tuple(shape), value.spec.shape):
            raise InvalidArgumentError(
                f"its weight {name!r} has the shape {shapes.describe(value.spec.shape)},"
                f" but its config and input call for {shapes.describe(tuple(shape))}"
            )
        if name in self.weight_changes:
            value = self.weight_changes[name](value)
        return cast(value, dtype or self.dtype)

    def add_variables(self, is_trainable: bool = True) -> None:
        is_trainable = is_trainable and self.is_trainable
        fixed = self.fixed_weights()
        with self.translation.naming(self.path):
            for name, value in self.values.items():
                if name not in self.variables and value.dtype != object:
                    trains = is_trainable and name not in fixed and value.dtype.kind not in "biu"
                    handle = self.translation.add_variable(name, value, is_trainable=trains)
                    self.variables[name] = raw.ReadVariableOp(handle, dtype=value.dtype)
        for child in self.children.values():
            child.add_variables(is_trainable)

    def family(self) -> Iterator["Layer"]:
        """This layer and all within it."""
        yield self
        for child in self.children.values():
            yield from child.family()

    def unsupported_reasons(self) -> list[str]:
        """What stands in the way of translating it."""
        inner = (found for child in self.children.values() for found in child.unsupported_reasons())
        return [*self.unsupported, *inner]

    def require_choice(self, key: str, *choices: Any) -> None:
        value = getattr(self, key)
        if value not in choices:
            raise UnsupportedLayerError(f"its {key} is {value!r}, not one of {listing(choices)}")

    @property
    def wide_dtype(self) -> DType:
        """The dtype for statistics, which 16 bits would spoil."""
        return dtypes.float64 if self.dtype is dtypes.float64 else dtypes.float32

    def _cast_input(self, x: Any) -> Any:
        if not isinstance(x, Output) or x.dtype is self.dtype:
            return x
        if not (x.dtype.is_floating and self.dtype.is_floating):
            return x
        mask = self.translation.masks.get(x) if self.writer.keeps_masks_in_casts else None
        return self.translation.with_mask(cast(x, self.dtype), mask)

    def _take_settings(self) -> None:
        settings = self._settings
        for key, (kind, default) in settings.items():
            value = self.config.get(key, default)
            if value is None and kind in _PLAIN_TYPES:
                value = default
            if kind is int and isinstance(value, float) and value.is_integer():
                value = int(value)
            if value is _REQUIRED:
                raise UnsupportedLayerError(f"its config lacks the {key!r} of Keras's own class")
            if not isinstance(value, _PLAIN_TYPES.get(kind, object)):
                raise InvalidArgumentError(f"its {key} must be of type {kind.__name__}: {value!r}")
            setattr(self, key, value)
        if self.ignored is None:
            return
        for key, value in self.config.items():
            is_known = key in settings or key in self.ignored or _WITHOUT_EFFECT.fullmatch(key)
            if not (is_known or value is None or value is False):
                raise UnsupportedLayerError(f"its setting {key!r} is not supported")


def _settings_of(cls: type[Layer]) -> dict[str, tuple[Any, Any]]:
    """The type and the default of each key."""
    return {
        key: (kind, getattr(cls, key, _REQUIRED))
        for base in reversed(cls.__mro__)
        if base is not Layer
        for key, kind in inspect.get_annotations(base).items()
        if getattr(kind, "__origin__", None) is not ClassVar
    }


def _read_policy(policy: Any, layer_name: str) -> tuple[DType, str | None]:
    """The dtype to compute in, and the mode of quantisation.

    A policy is a name such as `float32`, `mixed_float16` or `int8_from_float32`, or an object.
    """
    match policy:
        case {"config": {"policy_map": dict(by_paths)} as config}:
            dtype, _ = _read_policy(config.get("default_policy"), layer_name)
            own = [x for path, x in by_paths.items() if path.rpartition("/")[2] == layer_name]
            return dtype, _read_policy(own[0], layer_name)[1] if len(own) == 1 else None
        case {"config": {"mode": str(mode)} as config}:
            policy = f"{mode}_from_{config.get('source_name') or 'float32'}"
        case dict():
            policy = (policy.get("config") or {}).get("name")
    if policy in (None, "_infer", "infer"):
        return dtypes.float32, None
    mode, _, source = policy.rpartition("_from_")
    if mode and not re.fullmatch(r"int8|int4(/-?\d+)?", mode):
        raise UnsupportedLayerError(f"it is quantised by {mode}; int8 and int4 are supported")
    return dtypes.as_dtype(source.removeprefix("mixed_")), mode or None
