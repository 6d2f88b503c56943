"""A loaded model as the commands see it. Only this module looks behind `tl.Model`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tensorlet.core.errors import DataLossError, InvalidValueError, listing
from tensorlet.core.properties import cached_property
from tensorlet.core.spec import Array
from tensorlet.formats.sniffing import Kind
from tensorlet.formats.tflite.metadata import Metadata, read_metadata
from tensorlet.formats.tflite.model import LiteFile
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation
from tensorlet.inputs.ports import Port, Quantization
from tensorlet.inputs.prints import model_prints_aside
from tensorlet.models.calls import Call
from tensorlet.models.isolation import Isolation
from tensorlet.models.model import load
from tensorlet.models.signatures import DEFAULT_SIGNATURE, TensorSpec

Feed = Mapping[str, Any]


class OpenModel:
    def __init__(self, path: Path, **options: Any) -> None:
        """`options` are those of `tl.load`."""
        with model_prints_aside():
            self.model = load(path, **options)
        self.path = path
        self.loaded = self.model._loaded
        self.origin = self.model._origin
        self.keras = self.loaded.keras

    @cached_property
    def lite_file(self) -> LiteFile | None:
        if self.origin.kind is not Kind.TFLITE:
            return None
        from tensorlet.models.tflite.loader import read_file

        source = self.origin.source
        return read_file(source.data, source.path, source.allow_files)

    @cached_property
    def metadata(self) -> Metadata | None:
        try:
            return read_metadata(self.lite_file) if self.lite_file else None
        except DataLossError as error:
            warnings.warn(f"the model's metadata is left out: {error}", stacklevel=2)
            return None

    @property
    def signature_names(self) -> list[str | None]:
        """None stands for the placeholders and final results of a model without signatures."""
        return [*self.model.signatures] or [None]

    def entry(self, signature: str | None, outputs: Sequence[str] | None = None) -> "Entry":
        """A way into the model: a signature, perhaps with other outputs."""
        signatures = self.model.signatures
        found = self.model._signature(signature)
        if found is None and not outputs:
            raise InvalidValueError(
                f"the model has no default signature. Give --signature: {listing(signatures)}."
            )
        if signature is None and found is not None and signatures:
            signature = DEFAULT_SIGNATURE if len(signatures) > 1 else next(iter(signatures))
        entry = Entry(self, signature if signatures else None, {}, {})
        for key, spec in found.inputs.items() if found else ():
            entry.inputs[key] = self._port(key, spec, signature, "inputs")
        for key, spec in found.outputs.items() if found else ():
            entry.outputs[key] = self._port(key, spec, signature, "outputs")
        if outputs:
            return replace(entry, outputs={key: entry.port(key, "outputs") for key in outputs})
        return entry

    def _port(self, key: str, spec: TensorSpec, signature: str | None, side: str) -> Port:
        tensors = tuple(map(self.model.graph.output, spec.components))
        shape = spec.shape.dims
        if shape is None and side == "inputs" and spec.layout == "dense":
            shape = tensors[0].spec.shape
        port = Port(key, spec.name, spec.dtype, shape, tensors, spec.layout)
        return self.with_file_details(port, signature, side)

    def with_file_details(self, port: Port, signature: str | None, side: str) -> Port:
        """Adds the quantisation and metadata that a .tflite file has for the tensor."""
        file = self.lite_file
        if file is None:
            return port
        in_file = file.signatures.get(signature or "")
        number = in_file.subgraph if in_file else 0
        subgraph = file.subgraphs[number]
        ends = getattr(subgraph, side)
        candidates = (*ends, *range(len(subgraph.tensors)))
        named = (index for index in candidates if subgraph.tensors[index].name == port.name)
        index = getattr(in_file, side, {}).get(port.key, next(named, None))
        if index is None:
            return port
        tensor = subgraph.tensors[index]
        port = replace(port, lite_place=(number, index))
        if tensor.scale and port.dtype.is_integer:
            port = replace(port, quantization=Quantization(float(tensor.scale), tensor.zero_point))
        described = dict(zip(ends, getattr(self.metadata, side, ())))
        if number == 0 and index in described:
            port = replace(port, metadata=described[index])
        return port


@dataclass(frozen=True)
class Entry:
    opened: OpenModel
    signature: str | None
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    isolation: Isolation | None = None
    """If there is one, no run leaves state behind."""

    def isolated(self, fed: Sequence[Port]) -> "Entry":
        return replace(self, isolation=Isolation(self.opened.model, [self.body(fed)]))

    @property
    def is_isolated(self) -> bool:
        """Whether runs write state, which is undone."""
        return self.isolation is not None and self.isolation.has_state

    def port(self, key: str, side: str = "inputs") -> Port:
        """The input or output with this key, or else the tensor of this name."""
        ports: dict[str, Port] = getattr(self, side)
        if key in ports:
            return ports[key]
        tensors = self.opened.model._names(self.signature).port(key, side).tensors
        for port in ports.values():
            if port.tensors == tensors:
                return port if side == "inputs" else replace(port, key=key)
        port = Port(key, key, tensors[0].dtype, tensors[0].spec.shape, tensors)
        return self.opened.with_file_details(port, self.signature, side)

    def body(self, fed: Sequence[Port]) -> Body:
        feeds = [tensor for port in fed for tensor in port.tensors]
        fetches = [tensor for port in self.outputs.values() for tensor in port.tensors]
        return Body(self.opened.model.graph, feeds, fetches)

    def needed_nodes(self, fed: Sequence[Port] = ()) -> list[Operation]:
        return self.body(fed).nodes_in_order()

    def missing_inputs(self, given: Sequence[str] = ()) -> list[Port]:
        """The inputs that the outputs depend on, and that have neither a value nor a default."""
        fed = [self.port(key) for key in given]
        needed = set(self.needed_nodes(fed))
        missing = {
            port.tensors: port
            for port in self.inputs.values()
            if not port.has_default and port.key not in given
            if port.tensors[0].op in needed
        }
        return list(missing.values())

    def run(self, feed: Feed, timeout: float | None = None) -> dict[str, Any]:
        if not self.outputs and self.signature is None:
            raise InvalidValueError(
                "the model has no signature and no final result. Name a tensor with --output."
            )
        with model_prints_aside():
            return (self.isolation or self.opened.model).run(
                feed, signature=self.signature, outputs=list(self.outputs) or None, timeout=timeout
            )

    def caller(self, feed: Feed) -> Callable[[], object]:
        """The run as a user's program would make it, for timing."""
        run = self.opened.model.run
        return partial(run, feed, signature=self.signature, outputs=list(self.outputs))

    def prepared(self, feed: Feed) -> tuple[Call, list[Array]]:
        """What `run` executes, and the arrays that it is given."""
        call = self.opened.model._call(tuple(feed), self.signature, tuple(self.outputs), ())
        arrays = [call._to_array(index, value) for index, value in enumerate(call._flatten(feed))]
        return call, arrays
