"""`tl.load`, and the Model that it returns."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from types import MappingProxyType, NoneType
from typing import TYPE_CHECKING, Any

from tensorlet.core import dtypes, limits
from tensorlet.core.collector import bulk_work
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import (
    InvalidTypeError,
    InvalidValueError,
    listing,
    suggest,
)
from tensorlet.core.properties import cached_property
from tensorlet.formats import files
from tensorlet.formats.sniffing import Kind
from tensorlet.models import state
from tensorlet.models.calls import Call, Interface, UnknownNameError
from tensorlet.models.instance import Instance
from tensorlet.models.loaded import LoadedModel, Source
from tensorlet.models.locating import locate
from tensorlet.models.origin import Origin
from tensorlet.models.signatures import DEFAULT_SIGNATURE, Signature, TensorSpec
from tensorlet.runtime import devices

if TYPE_CHECKING:
    from tensorlet.graph.graph import Graph
    from tensorlet.models.names import Names
    from tensorlet.runtime.session import Session

_MOST_CACHED_CALLS = 64


@dataclass(frozen=True)
class Options:
    threads: int | None
    engine: str
    max_memory: int | None
    device: str = devices.CPU
    precision: str = "float32"


@bulk_work()
def load(
    source: Any,
    *,
    tags: str | Iterable[str] | None = None,
    threads: int | None = None,
    device: str | None = None,
    engine: str = "auto",
    precision: str = "float32",
    allow_files: bool = False,
    max_memory: int | None = None,
    weights: files.PathLike | None = None,
    custom_layers: Mapping[Any, Callable[..., Any]] | None = None,
    timeout: float | None = None,
) -> "Model":
    """Loads a SavedModel, a GraphDef, a `.meta` or `.tflite` file, or a Keras or TF.js model.

    Args:
        source: A file, folder or archive, or the bytes of a one-file model. The content decides
            the format. A path may go on into an archive, as in `bundle.task/member.tflite`.
        tags: Which of a SavedModel's graphs to load; by default the only one, or `"serve"`.
        threads: How many threads a run may use; by default, the cores that this process has.
        device: Where to run, such as `"GPU:0"`; by default the CPU.
        engine: `"auto"` compiles where that pays, `"compiled"` all it can, `"reference"` nothing.
        precision: `"bfloat16"` or `"int8"` lets compiled convolutions and matmuls on the CPU round
            their factors, where that is quicker.
        allow_files: Whether the model's ops may read and write files other than its own.
        max_memory: The most bytes that one op's results may take. It also bounds all that loading
            or a run holds at once, to 16 times as much or 256 MiB.
        weights: For a `.meta` file, the checkpoint to restore, and for a Keras architecture in
            JSON, the weights file; by default the one beside it.
        custom_layers: For a Keras model, `fn(inputs, config, weights)` by the name or class of
            each layer that it stands in for.
        timeout: The seconds after which loading stops with `DeadlineExceededError`.
    """
    device = devices.CPU if device is None else devices.resolve(device)
    with limits.loading_within(timeout), limits.metered(max_memory):
        found = locate(source)
        if weights is not None and found.kind not in (Kind.META_GRAPH, Kind.KERAS_JSON):
            raise InvalidValueError(f"{found.name} holds its own weights, so it takes no weights=")
        weights_path = found.checkpoint if weights is None else files.as_path(weights)
        read = Source(
            data=found.data,
            path=found.path,
            name=found.name,
            tags=tag_set(tags),
            weights=weights_path,
            custom_layers=custom_layers,
            allow_files=bool(allow_files),
        )
        origin = Origin(found.kind, read, tuple(found.scratch))
        return Model(origin, Options(threads, engine, max_memory, device, precision))


def tag_set(tags: str | Iterable[str] | None) -> frozenset[str] | None:
    if tags is None:
        return None
    items = tags.split(",") if isinstance(tags, str) else tags
    items = list(items) if isinstance(items, Iterable) else [items]
    if not all(isinstance(tag, str) for tag in items):
        raise InvalidTypeError(f"tags must be strings, not {tags!r}")
    return frozenset(tag.strip() for tag in items if tag)


class Model:
    """A loaded model with its state. `tl.load` makes one.

    It is safe to call from many threads, survives `fork`, and pickles with its state.
    """

    def __init__(self, origin: Origin, options: Options) -> None:
        self._options = options
        self._calls: dict[Hashable, Call] = {}
        self._instance = Instance(origin, **vars(options))
        self._runtime, self._origin = self._instance.runtime, self._instance.origin
        self._outline = self._instance.outline
        self._initial_state = state.snapshot(self._runtime.resources)

    @property
    def _loaded(self) -> LoadedModel:
        return self._instance.loaded()

    @property
    def session(self) -> "Session":
        """The Session that holds the model's variables and tables."""
        return self._instance.session()

    @property
    def format(self) -> str:
        """One of SavedModel, GraphDef, MetaGraph, TFLite, Keras and TensorFlow.js, as a string."""
        return self._outline.format

    @property
    def device(self) -> str:
        """The full name of the device that it runs on."""
        return self._runtime.device

    @property
    def graph(self) -> "Graph":
        return self._loaded.graph

    @property
    def signatures(self) -> Mapping[str, Signature]:
        return MappingProxyType(self._outline.signatures)

    @property
    def inputs(self) -> Mapping[str, TensorSpec]:
        """The inputs of the default signature."""
        return MappingProxyType(self._required_signature(None).inputs)

    @property
    def outputs(self) -> Mapping[str, TensorSpec]:
        """The outputs of the default signature."""
        return MappingProxyType(self._required_signature(None).outputs)

    @cached_property
    def meta_graph_def(self) -> Any:
        """The MetaGraphDef in the file or, for a format without one, an equivalent."""
        from tensorlet.models.saving import describe_graph

        if self._loaded.meta_graph is None:
            return describe_graph(self._loaded, self._signatures_to_save())
        return self._loaded.meta_graph.whole()

    @cached_property
    def variables(self) -> Mapping[str, Any]:
        """The model's own Variables, by name: assigning to one changes later runs."""
        from tensorlet.eager.variable import Variable
        from tensorlet.models import savers, setting_up

        loaded = self._loaded
        restored = {item.variable for item in loaded.assignments}
        trainable = loaded.trainable() if loaded.trainable else None
        variables = {}
        for op in savers.variable_nodes(self.graph):
            cell = setting_up.cell_of(op, self._runtime)
            # What a checkpoint leaves out is a spare handle, or holds the path of an asset.
            is_spare = cell.value is None or cell.dtype is dtypes.string
            if op in restored or not (is_spare and loaded.meta_graph):
                is_trainable = cell.dtype.is_floating if trainable is None else op.name in trainable
                variables[op.name] = Variable.of_cell(cell, op.name, is_trainable)
        return MappingProxyType(variables)

    def run(
        self,
        inputs: Mapping[str, Any] = MappingProxyType({}),
        *,
        signature: str | None = None,
        outputs: str | Iterable[str] | None = None,
        targets: str | Iterable[str] = (),
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """Runs the model on arrays, and returns arrays under the names that were asked for.

        Args:
            inputs: Values by signature key, or by the name of any tensor.
            signature: The signature whose keys are meant; by default `serving_default`.
            outputs: Signature keys or tensor names; by default the signature's outputs.
            targets: Nodes to run for their effect.
            timeout: The seconds after which the run fails with DeadlineExceededError.
        """
        if type(inputs) is not dict and not isinstance(inputs, Mapping):
            raise InvalidTypeError(
                f"the inputs must be a dict of names and values, not {type(inputs).__name__}."
                f" The model's inputs are {listing(self._names(signature).specs('inputs'))}."
            )
        if outputs is not None:
            outputs = _as_names(outputs)
        call = self._call(tuple(inputs), signature, outputs, _as_names(targets) if targets else ())
        return call.run(inputs, timeout)

    def __call__(self, /, *arguments: Any, **inputs: Any) -> dict[str, Any]:
        """Runs the default signature on Tensors, as one op that gradients pass through.

        It takes a model's only input, a dict of inputs, or inputs as keywords.
        """
        if len(arguments) == 1 and isinstance(arguments[0], Mapping):
            inputs = {**arguments[0], **inputs}
        elif arguments:
            open_keys = self._inputs_without_default()
            if len(arguments) > 1 or len(open_keys) != 1 or open_keys[0] in inputs:
                raise InvalidTypeError(f"give the model's inputs by name: {listing(self.inputs)}")
            inputs = {open_keys[0]: arguments[0], **inputs}
        return self._call(tuple(inputs), None, None, ()).apply(inputs)

    def reset(self) -> None:
        """Puts the variables and tables back as they were after loading."""
        state.restore(self._runtime.resources, self._initial_state)

    def save(self, folder: files.PathLike) -> None:
        """Writes a SavedModel with the present variables. A failure leaves an earlier one whole."""
        from tensorlet.models.saving import save_model

        save_model(
            files.as_path(folder),
            self._loaded,
            self._origin,
            self._signatures_to_save(),
            self._runtime,
            self._instance.policy,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        changes = state.changed_since(self._runtime.resources, self._initial_state)
        return Model, (self._origin, self._options), {"changes": changes}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        changes = pickled["changes"]
        if self._loaded.keras is not None:
            changes = state.renumbered(changes, self._initial_state)
        state.adopt(self._runtime.resources, changes)

    def __repr__(self) -> str:
        signatures = f", signatures {listing(self.signatures)}" if self.signatures else ""
        return f"<tl.Model {self._origin.source.name!r}: {self.format}{signatures}>"

    def _repr_html_(self) -> str:
        from tensorlet.models.notebook import signatures_as_html

        title = f"{self._origin.source.name} ({self.format})"
        return signatures_as_html(title, self.signatures or {"": self._instance.ends()})

    def _call(
        self,
        inputs: tuple[str, ...],
        signature: str | None,
        outputs: tuple[str, ...] | None,
        targets: tuple[str, ...],
    ) -> Call:
        key = (inputs, signature, outputs, targets)
        try:
            return self._calls[key]
        except (KeyError, TypeError):
            pass
        make = partial(self._interface, *key)
        is_by_name = all(type(x) is str for x in (*inputs, *(outputs or ()), *targets))
        is_remembered = is_by_name and type(signature) in (str, NoneType)
        interface = self._instance.remembered(key, make) if is_remembered else make()
        if len(self._calls) >= _MOST_CACHED_CALLS:
            self._calls = dict(list(self._calls.items())[1:])
        names = partial(_names_in, self._instance, self._signature_getter(signature))
        call = self._calls[key] = Call(self._runtime, interface, names)
        return call

    def _interface(
        self,
        inputs: tuple[str, ...],
        signature: str | None,
        outputs: tuple[str, ...] | None,
        targets: tuple[str, ...],
    ) -> Interface:
        from tensorlet.models.names import interface_of

        names = self._names(signature)
        feeds = [names.port(name, "inputs") for name in inputs]
        if outputs is not None:
            fetches = [names.port(name, "outputs") for name in outputs]
        elif targets and self._signature(signature) is None:
            fetches = []
        else:
            specs = self._required_signature(signature).outputs
            if not (specs or targets or self.signatures):
                raise InvalidValueError(
                    "the model has no signature and no final result. Name tensors with outputs=,"
                    " or export it again with tf.saved_model.save(..., signatures=...)."
                )
            fetches = [names.port_of(name, spec) for name, spec in specs.items()]
        return interface_of(feeds, fetches, [names.node(name) for name in targets])

    def _names(self, signature: str | None) -> "Names":
        return _names_in(self._instance, self._signature_getter(signature))

    def _signature_getter(self, name: str | None) -> Callable[[], Signature | None]:
        if name in (None, DEFAULT_SIGNATURE) and not self._outline.signatures:
            return self._instance.ends
        found = self._signature(name)
        return lambda: found

    def _signature(self, name: str | None) -> Signature | None:
        """The signature of this name or, without a name, the default if there is one."""
        signatures = self._outline.signatures
        if not signatures and name in (None, DEFAULT_SIGNATURE):
            return self._instance.ends()
        if name is None:
            only = next(iter(signatures)) if len(signatures) == 1 else DEFAULT_SIGNATURE
            return signatures.get(only)
        if not isinstance(name, str) or name not in signatures:
            raise UnknownNameError(
                f"the model has no signature {name!r}.{suggest(name, signatures)}"
                f" It has {listing(signatures)}."
            )
        return signatures[name]

    def _required_signature(self, name: str | None) -> Signature:
        signature = self._signature(name)
        if signature is None:
            raise InvalidValueError(
                "the model has no default signature. Give run() tensor names, or signature= as one"
                f" of {listing(self.signatures)}."
            )
        return signature

    def _signatures_to_save(self) -> Mapping[str, Signature]:
        if self._loaded.signatures or not self.outputs:
            return self._loaded.signatures
        # TensorFlow would demand a value for every input, such as `is_training`, that is listed.
        inputs = {key: self.inputs[key] for key in self._inputs_without_default()}
        return {DEFAULT_SIGNATURE: replace(self._instance.ends(), inputs=inputs)}

    def _inputs_without_default(self) -> list[str]:
        def has_default(spec: TensorSpec) -> bool:
            return self.graph.output(spec.components[0]).op.type == "PlaceholderWithDefault"

        return [key for key, spec in self.inputs.items() if not has_default(spec)] or [*self.inputs]


def _names_in(instance: Instance, signature: Callable[[], Signature | None]) -> "Names":
    from tensorlet.models.names import Names

    return Names(instance.loaded(), signature)


def _as_names(names: Any) -> tuple[str, ...]:
    if type(names) is list:
        return tuple(names)
    is_single = isinstance(names, str) or hasattr(names, "op") or not isinstance(names, Iterable)
    return (names,) if is_single else tuple(names)
