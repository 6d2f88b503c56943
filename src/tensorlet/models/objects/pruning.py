"""Functions that are parts of one graph, as the signatures of TensorFlow 1 are."""

from collections.abc import Mapping, Sequence
from typing import Any

from tensorlet.core import nest
from tensorlet.core.errors import InvalidValueError
from tensorlet.graph.body import Body
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output
from tensorlet.models import signatures
from tensorlet.models.objects.arguments import Parameters
from tensorlet.models.objects.composites import CompositeSpec, RaggedTensor, SparseTensor
from tensorlet.models.objects.functions import ConcreteFunction, Trace
from tensorlet.models.objects.structures import TensorSpec
from tensorlet.runtime.requests import fetched
from tensorlet.runtime.runtime import Runtime

_SPARSE_PARTS = ("indices", "values", "dense_shape")


def prune(
    graph: Graph, runtime: Runtime, feeds: Any, fetches: Any, name: str | None = None
) -> ConcreteFunction:
    """The function from `feeds` to `fetches`, which are nests of tensors or their names."""

    def find(item: Any) -> Output | Operation | None:
        return item if item is None or isinstance(item, Operation) else fetched(graph, item)

    inputs: list[Any] = [find(item) for item in nest.flatten(feeds)]
    if not all(isinstance(item, Output) for item in inputs):
        raise InvalidValueError("only tensors can be fed, not operations")
    found = [find(item) for item in nest.flatten(fetches)]
    outputs = [item for item in found if isinstance(item, Output)]
    body = Body(graph, inputs, outputs, [item for item in found if isinstance(item, Operation)])
    specs = [TensorSpec.from_tensor(item) if isinstance(item, Output) else None for item in found]
    signature = tuple(map(TensorSpec.from_tensor, inputs))
    trace = Trace(body, runtime, (signature, {}), nest.pack_as(fetches, specs))
    keywords = [tensor.op.name for tensor in inputs]
    return ConcreteFunction(name or "pruned", lambda: trace, Parameters(keywords), keywords)


def signature_function(
    graph: Graph, runtime: Runtime, key: str, signature: signatures.Signature
) -> ConcreteFunction:
    feeds = _flat_inputs(signature.inputs)

    def make_trace() -> Trace:
        inputs = [graph.output(name) for name in feeds.values()]
        outputs = [
            graph.output(name)
            for _, spec in sorted(signature.outputs.items())
            for name in spec.components
        ]
        specs = {key: TensorSpec.from_tensor(x, key) for key, x in zip(feeds, inputs)}
        results = {key: _result_spec(spec) for key, spec in signature.outputs.items()}
        return Trace(Body(graph, inputs, outputs), runtime, ((), specs), results)

    parameters = Parameters((), list(feeds), takes_more_args=False, takes_more_kwargs=False)
    return ConcreteFunction(key, make_trace, parameters, list(feeds))


def _flat_inputs(inputs: Mapping[str, signatures.TensorSpec]) -> dict[str, str]:
    """Tensor names by keyword, in sorted order. A composite takes one for each of its parts."""
    feeds: dict[str, str] = {}
    for key, spec in inputs.items():
        keywords: Sequence[str] = [key]
        if spec.layout == "sparse":
            keywords = [f"{key}_{part}" for part in _SPARSE_PARTS]
        elif spec.layout != "dense":
            keywords = [f"{key}_component_{index}" for index in range(len(spec.components))]
        feeds.update(zip(keywords, spec.components))
    return dict(sorted(feeds.items()))


def _result_spec(spec: signatures.TensorSpec) -> Any:
    if spec.layout == "sparse":
        return CompositeSpec(SparseTensor, spec.shape, spec.dtype)
    if spec.layout == "ragged":
        return CompositeSpec(RaggedTensor, spec.shape, spec.dtype, len(spec.components) - 1)
    if spec.layout == "composite":
        return tuple(TensorSpec(None, spec.dtype, name) for name in spec.components)
    return TensorSpec(spec.shape, spec.dtype, spec.name)
