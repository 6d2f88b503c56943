"""Restored functions: one trace, or several that are chosen among by the arguments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tensorlet.autodiff.calls import GraphCall
from tensorlet.core import dispatch, nest
from tensorlet.core.errors import (
    DataLossError,
    Error,
    InvalidArgumentError,
    InvalidTypeError,
    InvalidValueError,
    UnimplementedError,
    listing,
)
from tensorlet.core.properties import cached_property
from tensorlet.core.resources import Cell
from tensorlet.eager.tensor import Tensor
from tensorlet.eager.variable import Variable
from tensorlet.graph.body import Body
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Output
from tensorlet.models.objects import arguments
from tensorlet.models.objects.arguments import MismatchError, Parameters, Pattern
from tensorlet.models.objects.composites import CompositeSpec
from tensorlet.models.objects.structures import ForeignSpec, TensorSpec
from tensorlet.models.objects.tensors import as_tensorflow
from tensorlet.runtime.runtime import Runtime


class NoTraceError(InvalidValueError, InvalidTypeError):
    """TensorFlow raises a ValueError for some such calls, and a TypeError for others."""


@dataclass(frozen=True)
class Trace:
    """A body, and the Python structures of its inputs and outputs."""

    body: Body
    runtime: Runtime
    signature: tuple[tuple[Any, ...], dict[str, Any]]
    """The arguments by position, and by keyword."""
    results: Any
    captured: Sequence[Tensor] = ()

    @cached_property
    def _call(self) -> GraphCall:
        return GraphCall(self.body, self.runtime, self.captured)

    @property
    def cells(self) -> list[Cell]:
        held = (x.array.flat[0] for x in self.captured if x.dtype.kind == "handle")
        return [item for item in held if isinstance(item, Cell)]

    def run(self, tensors: Sequence[Any]) -> Any:
        wanted = len(self.body.inputs) - len(self.captured)
        if len(tensors) != wanted:
            raise DataLossError(f"its graph takes {wanted} tensors, not {len(tensors)}")
        return self.structured(self._call(tensors))

    def structured(self, outputs: Sequence[Any]) -> Any:
        """The body's flat results, in the structure that the function returns."""
        if type(self.results) is TensorSpec and len(outputs) == 1:
            return as_tensorflow(outputs[0])
        remaining = iter(outputs)

        def take(count: int) -> list[Any]:
            if len(taken := list(islice(remaining, count))) < count:
                raise DataLossError("its graph has fewer results than it declares")
            return taken

        def rebuild(declared: Any) -> Any:
            if isinstance(declared, ForeignSpec):
                raise UnimplementedError(f"it returns a {declared.kind}, which tensorlet lacks")
            if isinstance(declared, CompositeSpec):
                return declared.assemble(take(declared.component_count))
            return take(1)[0] if isinstance(declared, TensorSpec) else declared

        return as_tensorflow(nest.map_leaves(rebuild, self.results))


class ConcreteFunction:
    """One trace. A signature is one, and also takes each of its tensors by keyword."""

    def __init__(
        self,
        name: str,
        make_trace: Callable[[], Trace],
        parameters: Parameters | None = None,
        keywords: Sequence[str] | None = None,
    ) -> None:
        """The trace is made on first use: a Keras model saves hundreds that nobody calls."""
        self.name = name
        self._make_trace = make_trace
        self.parameters = parameters or Parameters()
        self._keywords = keywords

    @cached_property
    def trace(self) -> Trace:
        return self._make_trace()

    @cached_property
    def _pattern(self) -> Pattern:
        return Pattern(self.parameters, self.trace.signature)

    @property
    def structured_input_signature(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return self.trace.signature

    @property
    def structured_outputs(self) -> Any:
        return self.trace.results

    @property
    def output_dtypes(self) -> Any:
        return nest.map_leaves(lambda spec: getattr(spec, "dtype", None), self.trace.results)

    @property
    def output_shapes(self) -> Any:
        return nest.map_leaves(lambda spec: getattr(spec, "shape", None), self.trace.results)

    @property
    def graph(self) -> Graph:
        return self.trace.body.graph

    @property
    def inputs(self) -> list[Output]:
        """The graph's inputs: the arguments, and then what it captured."""
        return _with_shapes(self.trace.body.inputs, self.trace.signature)

    @property
    def outputs(self) -> list[Output]:
        return _with_shapes(self.trace.body.outputs, self.trace.results)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(map(Variable.of_cell, self.trace.cells))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        results = arguments.describe([self.trace.results], {})[1:-1]
        return f"{self.name}{arguments.describe(*self.trace.signature)} -> {results}"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._call(args, kwargs)
        except Error as error:
            raise error.within(f"function {self.name!r}") from None

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.pretty_printed_signature()}>"

    def _call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if self._keywords is None:
            return self._run_structured(args, kwargs)
        given = [*self._keywords[: len(args)], *kwargs]
        values = [*args, *kwargs.values()]
        if len(given) == len(values) and sorted(given) == sorted(self._keywords):
            are_tensors = all(isinstance(value, dispatch.Symbol) for value in values)
            if are_tensors or self._takes_only_tensors:
                by_keyword = dict(zip(given, values))
                return self._run_flat([by_keyword[key] for key in self._keywords], len(args))
        try:
            return self._run_structured(args, kwargs)
        except InvalidTypeError as error:
            error.message += f"\nIts tensors can be given by keyword: {listing(self._keywords)}."
            raise

    @cached_property
    def _takes_only_tensors(self) -> bool:
        positional, by_keyword = self.trace.signature
        return all(isinstance(item, TensorSpec) for item in (*positional, *by_keyword.values()))

    def _run_flat(self, values: Sequence[Any], positional_count: int) -> Any:
        keywords, (positional, _) = self._keywords or (), self.trace.signature
        if len(keywords) > 1 and positional_count > len(nest.flatten(positional)):
            raise InvalidTypeError(f"give its inputs by keyword: {listing(keywords)}")
        tensors = []
        for key, value, wanted in zip(keywords, values, self.trace.body.inputs):
            try:
                tensors.append(dispatch.convert(value, wanted.dtype))
            except Error as error:
                raise error.within(f"input {key!r}") from None
            if tensors[-1].dtype is not wanted.dtype:
                found = tensors[-1].spec
                raise InvalidTypeError(f"input {key!r} takes {wanted.dtype}, not {found}")
        # As in TensorFlow, shapes other than the declared ones run if the ops accept them.
        try:
            return self.trace.run(tensors)
        except InvalidArgumentError as error:
            given = arguments.describe((), dict(zip(keywords, tensors)))
            declared = arguments.describe(*self.trace.signature)
            error.message += f"\nIt was traced for {declared}, and called with {given}."
            raise

    def _run_structured(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        _, tensors = _choose([self], self.parameters, args, kwargs, is_chosen=True)
        return self.trace.run(tensors)


class RestoredFunction:
    """A saved `tf.function`. It cannot be traced again, so a call must fit one of its traces."""

    def __init__(
        self,
        name: str,
        traces: Sequence[ConcreteFunction],
        parameters: Parameters,
        input_signature: Any,
    ) -> None:
        self.name = name
        self.concrete_functions = list(traces)
        self.input_signature = input_signature
        self.parameters = parameters

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            chosen, tensors = _choose(self.concrete_functions, self.parameters, args, kwargs)
            return chosen.trace.run(tensors)
        except Error as error:
            raise error.within(f"function {self.name!r}") from None

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, which may be TensorSpecs."""
        if not (args or kwargs) and len(self.concrete_functions) == 1:
            return self.concrete_functions[0]
        return _choose(self.concrete_functions, self.parameters, args, kwargs)[0]

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        return "\n".join(trace.pretty_printed_signature() for trace in self.concrete_functions)

    def __repr__(self) -> str:
        return f"<RestoredFunction {self.name!r} with {len(self.concrete_functions)} traces>"


def _with_shapes(tensors: Sequence[Output], declared: Any) -> list[Output]:
    """A saved body takes any shapes, so stand-ins show the declared ones without binding it."""
    shown = list(tensors)
    specs = [
        leaf for leaf in nest.flatten(declared) if isinstance(leaf, TensorSpec | CompositeSpec)
    ]
    for index, (tensor, spec) in enumerate(zip(tensors, specs)):
        if isinstance(spec, CompositeSpec):
            break
        if tensor.dtype is spec.dtype and tensor.shape != spec.shape:
            shown[index] = Graph().placeholder(spec.dtype, spec.shape, name=tensor.op.name)
    return as_tensorflow(shown)


def _choose(
    traces: Sequence[ConcreteFunction],
    parameters: Parameters,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    is_chosen: bool = False,
) -> tuple[ConcreteFunction, list[Any]]:
    """The first trace that fits as it is or, failing that, after conversion; and its tensors."""
    bound = parameters.bind(args, kwargs)
    for converts in False, True:
        for trace in traces:
            try:
                return trace, trace._pattern.match(bound, converts=converts, is_chosen=is_chosen)
            except MismatchError:
                continue
    if not traces:
        raise NoTraceError("it was never called before it was saved, so it has no graph to run")
    saved = (arguments.describe(*trace.structured_input_signature) for trace in traces)
    raise NoTraceError(
        f"it was called with {arguments.describe(args, kwargs)}, but saved only for"
        + "".join(f"\n  {line}" for line in dict.fromkeys(saved))
    )
