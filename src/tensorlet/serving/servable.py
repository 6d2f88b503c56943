"""One loaded version of a model, which clients reach only through its signatures."""

import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tensorlet.core.errors import (
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
    UnimplementedError,
    listing,
)
from tensorlet.core.properties import cached_property
from tensorlet.core.spec import Array
from tensorlet.graph.body import Body
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Output
from tensorlet.models.isolation import Isolation, changes_state
from tensorlet.models.model import Model
from tensorlet.models.signature_defs import write_signature
from tensorlet.models.signatures import DEFAULT_SIGNATURE, Signature, TensorSpec
from tensorlet.runtime import devices
from tensorlet.serving import messages

Arrays = Mapping[str, Array]
QUICK_SECONDS = 250e-6
"""About what a passage to another thread and back costs."""
_MOST_QUICK_KINDS = 64


class Servable:
    def __init__(
        self,
        name: str,
        version: int,
        model: Model,
        inputs: Sequence[str] = (),
        outputs: Sequence[str] = (),
        *,
        keeps_state: bool = False,
    ) -> None:
        """`inputs` and `outputs` name tensors for a signature that replaces the model's own."""
        self.name = name
        self.version = version
        self.model = model
        self.observe_run: Callable[[str, str, float], None] = lambda *_: None
        self.has_own_signatures = bool(model.signatures) and not (inputs or outputs)
        signatures = model.signatures
        if not self.has_own_signatures:
            signatures = {DEFAULT_SIGNATURE: _signature_between(model, inputs, outputs)}
        self.endpoints = {key: Endpoint(self, key, value) for key, value in signatures.items()}
        self.default_name = next(iter(signatures)) if len(signatures) == 1 else DEFAULT_SIGNATURE
        # TensorFlow Serving lets a SavedModel's updates last, and models are written for that.
        keeps_state = keeps_state or model.format == "SavedModel"
        bodies = () if keeps_state else (endpoint.body() for endpoint in self.endpoints.values())
        self.isolation = Isolation(model, bodies)

    def __getstate__(self) -> dict[str, Any]:
        """A copy in another process converts requests and replies, for which it needs no model."""
        kept = "name", "version", "has_own_signatures", "endpoints", "default_name"
        return {name: getattr(self, name) for name in kept}

    def endpoint(self, name: str, if_missing: type[Error] = InvalidArgumentError) -> "Endpoint":
        name = self.default_name if name in ("", DEFAULT_SIGNATURE) else name
        if name not in self.endpoints:
            raise if_missing(
                f'Serving signature name: "{name:.200}" not found in signature def.'
                f" The model has {listing(self.endpoints)}."
            )
        return self.endpoints[name]

    def model_spec(self, signature_name: str = "") -> Any:
        version = {"value": self.version}
        return messages.ModelSpec(name=self.name, version=version, signature_name=signature_name)

    @cached_property
    def signature_defs(self) -> Any:
        """A SignatureDefMap: that in the file or, for a model without one, an equivalent."""
        stored = self.model._loaded.meta_graph
        if stored is not None and self.has_own_signatures:
            return messages.SignatureDefMap(signature_def=stored.header.signature_def)
        described = messages.SignatureDefMap()
        for name, endpoint in self.endpoints.items():
            write_signature(endpoint.signature, described.signature_def[name])
        return described


def _tensors(graph: Graph, specs: Iterable[TensorSpec]) -> list[Output]:
    return list(dict.fromkeys(graph.output(x) for spec in specs for x in spec.components))


def _signature_between(model: Model, inputs: Sequence[str], outputs: Sequence[str]) -> Signature:
    """Beside `inputs`, it has those of the model's own that the outputs still need."""
    names = model._names(None)

    def spec_of(key: str, side: str) -> TensorSpec:
        tensor = names.port(key, side).tensors[0]
        return names.specs(side).get(key) or TensorSpec(tensor.name, tensor.dtype, tensor.shape)

    tensors = partial(_tensors, model.graph)
    fed = {key: spec_of(key, "inputs") for key in inputs}
    results = {key: spec_of(key, "outputs") for key in outputs} or dict(model.outputs)
    if not results:
        raise InvalidArgumentError("the model has no final result; name a tensor with --output")
    if not (inputs or outputs):
        return Signature(dict(model.inputs), results)
    body = Body(model.graph, tensors(fed.values()), tensors(results.values()))
    needed, own = set(body.nodes_in_order()), names.specs("inputs")
    return Signature({k: x for k, x in own.items() if tensors([x])[0].op in needed} | fed, results)


class Endpoint:
    """A signature of a servable."""

    def __init__(self, servable: Servable, name: str, signature: Signature) -> None:
        self.servable = servable
        self.name = name
        self.signature = signature
        self.quick_kinds: set[Hashable] = set()
        nodes = {key: x.components[0].partition(":")[0] for key, x in signature.inputs.items()}
        graph = servable.model.graph
        self.required_inputs = [
            key
            for key, node in nodes.items()
            if node not in graph or graph.operation(node).type != "PlaceholderWithDefault"
        ]

    def body(self) -> Body:
        graph, signature = self.servable.model.graph, self.signature
        inputs = (signature.inputs[key] for key in self.required_inputs)
        return Body(graph, _tensors(graph, inputs), _tensors(graph, signature.outputs.values()))

    @cached_property
    def takes_batches(self) -> bool:
        """Whether every tensor may have any number of rows, and a run leaves no trace."""
        inputs = [self.signature.inputs[key] for key in self.required_inputs]
        outputs = list(self.signature.outputs.values())
        has_rows = bool(inputs) and all(map(_has_open_rows, inputs + outputs))
        return has_rows and not changes_state(self.body())

    def input_spec(self, key: str) -> TensorSpec:
        return self._spec(key, self.signature.inputs, "input")

    def check_outputs(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._spec(key, self.signature.outputs, "output")

    def _spec(self, key: str, specs: Mapping[str, TensorSpec], side: str) -> TensorSpec:
        spec = specs.get(key)
        if spec is None and not self.servable.has_own_signatures:
            # The keys are then tensor names, whose ":0" is optional.
            spec = specs.get(f"{key}:0") or specs.get(key.removesuffix(":0"))
        if spec is None:
            raise InvalidArgumentError(
                f"the signature {self.name!r} has no {side} {key!r:.200}."
                f" Its {side}s are {listing(specs)}."
            )
        if spec.layout != "dense" or spec.dtype.kind == "handle":
            kind = spec.dtype.name if spec.layout == "dense" else spec.layout
            raise UnimplementedError(f"the {side} {key!r} is a {kind} tensor, which cannot be sent")
        return spec


def _has_open_rows(spec: TensorSpec) -> bool:
    dims = spec.shape.dims
    return spec.layout == "dense" and (dims is None or dims[:1] == (None,))


@dataclass
class Job:
    """A decoded request: one run of a model, and the way from its results to the reply.

    It can be pickled, so that other processes can make it and call its `reply`.
    """

    endpoint: Endpoint
    inputs: Arrays
    reply: Callable[[Arrays], Any]
    outputs: tuple[str, ...] = ()
    """By default, all."""
    api: str = "Predict"

    def __post_init__(self) -> None:
        self.endpoint.check_outputs(self.outputs or self.endpoint.signature.outputs)

    def results(self, deadline: float) -> Arrays:
        """`deadline` is on the clock of `time.monotonic`."""
        remaining = deadline - time.monotonic()
        if remaining <= 0:
            raise DeadlineExceededError("the request passed its deadline before it could run")
        endpoint = self.endpoint
        signature = endpoint.name if endpoint.servable.has_own_signatures else None
        outputs = self.outputs or list(endpoint.signature.outputs)
        results = endpoint.servable.isolation.run(
            self.inputs, signature=signature, outputs=outputs, timeout=remaining
        )
        seconds = time.monotonic() - (deadline - remaining)
        endpoint.servable.observe_run(endpoint.servable.name, self.api, seconds)
        if seconds < QUICK_SECONDS and not self.is_quick:
            self._note_quick_run(signature, outputs)
        return results

    @cached_property
    def _kind(self) -> Hashable:
        return self.outputs, *[(key, array.shape) for key, array in self.inputs.items()]

    @property
    def is_quick(self) -> bool:
        """Whether such jobs have proved to be one short native call, which changes nothing."""
        return self._kind in self.endpoint.quick_kinds

    def _note_quick_run(self, signature: str | None, outputs: Sequence[str]) -> None:
        endpoint, arrays = self.endpoint, list(self.inputs.values())
        servable, kinds = endpoint.servable, endpoint.quick_kinds
        if len(kinds) >= _MOST_QUICK_KINDS or servable.isolation.has_state:
            return
        if servable.model.device == devices.CPU and not any(x.dtype.hasobject for x in arrays):
            call = servable.model._call(tuple(self.inputs), signature, tuple(outputs), ())
            plan = call.program.plan_for(arrays)
            if plan.sole_action and not plan.continuation and not call.program.policy.is_irregular:
                kinds.add(self._kind)

    def answer(self, deadline: float) -> Any:
        return self.reply(self.results(deadline))
