"""The one point that every op passes, on its way into a graph or to a kernel.

`raw.MatMul(a, b, transpose_a=True)` applies any op: inputs by position or name, attrs by name.
"""

import importlib
import keyword
import threading
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, Protocol

from tensorlet.core import catalog, registry
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidTypeError, NotFoundError
from tensorlet.core.signature import OpSignature, group

_EAGER_MODULE = "tensorlet.eager.context"
"""Loaded on the first op outside a graph; its `current_context()` gives the Builder."""


class Symbol:
    """What ops take and give: a graph's Output, an eager Tensor, or a Variable."""

    __slots__ = ()

    dtype: DType
    graph: Any = None
    """The Graph of an Output; None for the others."""

    def resolve(self, dtype: DType | None) -> "Symbol":
        """What stands in for this as an input of `dtype`; a Variable gives its value or handle."""
        return self


class Wrapper:
    """Another library's object that ops and tapes take for a Symbol, such as a Keras variable."""

    __slots__ = ()

    def unwrap(self) -> Symbol:
        raise NotImplementedError


def unwrapped(value: Any) -> Any:
    return value.unwrap() if isinstance(value, Wrapper) else value


class Application(Protocol):
    """An op that was applied: a graph's Operation, or the record of an eager call."""

    @property
    def type(self) -> str: ...
    @property
    def signature(self) -> OpSignature: ...
    @property
    def attrs(self) -> Mapping[str, Any]: ...
    @property
    def inputs(self) -> Sequence[Any]: ...
    @property
    def outputs(self) -> Sequence[Any]: ...


class Builder(Protocol):
    """Where ops go: a Graph, or an eager context."""

    def add_operation(
        self,
        type: str,
        inputs: Sequence[Any] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
    ) -> Application: ...

    def convert(self, value: Any, dtype: DType | None = None) -> Any:
        """`value` as an Output or Tensor of this builder. Only plain values take on `dtype`."""


class Recorder(Protocol):
    """A gradient tape."""

    def record(self, application: Application) -> None: ...
    def expand(self, application: Any) -> Any:
        """Runs an eager call, branch or loop op by op. None for any other op."""


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.graphs: list[Any] = []
        """The default graphs, innermost last. None suspends them: ops then run at once."""
        self.recorders: list[Recorder] = []
        self.device = ""


state = _ThreadState()


def _never_repeated(op_type: str, inputs: Sequence[Any], attrs: Any, name: str | None) -> Any:
    return None


repeated = _never_repeated
"""Gives an op's results, or None. The eager module puts its quick way here."""


@contextmanager
def isolated(graph: Any) -> Iterator[None]:
    """Sends ops to `graph` (None: runs them), unseen by the caller's tapes and device scope."""
    saved = state.graphs, state.recorders, state.device
    state.graphs, state.recorders, state.device = [graph], [], ""
    try:
        yield
    finally:
        state.graphs, state.recorders, state.device = saved


@contextmanager
def placed(device: str) -> Iterator[None]:
    """Asks for this device for the ops of the block."""
    outer, state.device = state.device, device
    try:
        yield
    finally:
        state.device = outer


def first_symbol(value: Any) -> Symbol | None:
    """`value` if it is a Symbol, else one inside its nested lists, an Output for choice."""
    if isinstance(value, Symbol):
        return value
    if isinstance(value, Wrapper):
        return value.unwrap()
    found = None
    if isinstance(value, _NESTS):
        for item in value:
            if isinstance(item, _MAY_HOLD_SYMBOLS):
                symbol = item if isinstance(item, Symbol) else first_symbol(item)
                if symbol is not None and symbol.graph is not None:
                    return symbol
                found = symbol if found is None else found
    return found


_NESTS = (list, tuple)
_MAY_HOLD_SYMBOLS = (Symbol, Wrapper, *_NESTS)


@cache
def _current_eager_context() -> Callable[[], Builder]:
    return importlib.import_module(_EAGER_MODULE).current_context


def builder_for(inputs: Sequence[Any]) -> Builder:
    """The body being built, else the inputs' graph, else the default one, else eager execution."""
    graphs = state.graphs
    default = graphs[-1] if graphs else None
    if default is not None and default.is_body:
        return default
    for value in inputs:
        symbol = value if isinstance(value, Symbol) else first_symbol(value)
        if symbol is not None and symbol.graph is not None:
            return symbol.graph
    return _current_eager_context()() if default is None else default


def apply(
    type: str,
    inputs: Sequence[Any] = (),
    attrs: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Application:
    """Applies an op or function to one item per input argument."""
    application = builder_for(inputs).add_operation(type, inputs, attrs, name=name)
    for recorder in state.recorders:
        recorder.record(application)
    return application


def convert(value: Any, dtype: DType | None = None, *, beside: Any = None) -> Any:
    """`value` as an Output or a Tensor, wherever an op on it and `beside` would go."""
    return builder_for((value, beside)).convert(value, dtype)


def leading_symbol(values: Sequence[Any]) -> Symbol | None:
    """The Symbol whose dtype these operands take. One inside a list gives way to a bare one."""
    for value in values:
        if isinstance(value, Symbol | Wrapper):
            return unwrapped(value)
    return first_symbol(values)


def pack_nested(builder: Builder, value: Any, dtype: DType | None) -> Any:
    """One tensor out of nested lists that hold tensors, in a way that gradients pass through.

    As in TensorFlow, they are all cast to `dtype` if the first of them has another.
    """
    if isinstance(value, Wrapper):
        return builder.convert(value.unwrap(), dtype)
    symbol = first_symbol(value)
    assert symbol is not None
    kinds = {symbol.dtype.kind, (dtype or symbol.dtype).kind}
    wanted = symbol.dtype if dtype is None or kinds & {"string", "handle"} else dtype

    def pack(item: Any) -> Any:
        if isinstance(item, _NESTS) and first_symbol(item) is not None:
            return raw.Pack([pack(part) for part in item])
        tensor = builder.convert(item, wanted)
        is_cast = wanted is not symbol.dtype and wanted is not tensor.dtype
        return raw.Cast(tensor, DstT=wanted) if is_cast else tensor

    return pack(value)


_REDUCTIONS = ("All", "Any", "EuclideanNorm", "Max", "Mean", "Min", "Prod", "Sum")
_RENAMED = {
    **{op_type: {"reduction_indices": "axis"} for op_type in _REDUCTIONS},
    "ExpandDims": {"dim": "axis"},
    "Select": {"t": "x", "e": "y"},
    "Split": {"split_dim": "axis"},
    "SplitV": {"split_dim": "axis"},
    "Squeeze": {"squeeze_dims": "axis"},
    "Where": {"input": "condition"},
}
"""Where `tf.raw_ops` does not use the registry's names."""


def python_name(name: str, op_type: str = "") -> str:
    """The keyword by which `tf.raw_ops` knows an argument or attr."""
    return f"{name}_" if keyword.iskeyword(name) else _RENAMED.get(op_type, {}).get(name, name)


def _op_function(signature: OpSignature) -> Callable[..., Any]:
    op_type = signature.name
    input_names = [arg.name for arg in signature.inputs]
    keywords = {python_name(name, op_type): name for name in (*input_names, *signature.attrs)}
    renamed = [(key, name) for key, name in keywords.items() if key != name]

    input_count, has_outputs = len(input_names), bool(signature.outputs)

    def function(*inputs: Any, name: str | None = None, **attrs: Any) -> Any:
        for key, own in renamed:
            if key in attrs:
                attrs[own] = attrs.pop(key)
        given: Any = inputs
        if len(inputs) < input_count:
            given = [*inputs]
            try:
                for own in input_names[len(inputs) :] if inputs else input_names:
                    given.append(attrs.pop(own))
            except KeyError as missing:
                wanted = python_name(missing.args[0], op_type)
                raise InvalidTypeError(f"{op_type}: input {wanted!r} is missing") from None
        results = repeated(op_type, given, attrs, name)
        if results is not None:
            return results if has_outputs else None
        application = apply(op_type, given, attrs, name)
        if not has_outputs:
            return application if hasattr(application, "graph") else None
        return as_results(signature, application.outputs, application.attrs)

    function.__name__ = function.__qualname__ = op_type
    return function


def as_results(signature: OpSignature, outputs: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
    """What an op's function returns: its only output argument, or a named tuple of them."""
    if signature.has_single_output:
        return outputs[0]
    if len(signature.outputs) <= 1:
        return list(outputs)
    items = group(signature.outputs, outputs, attrs) if signature.has_list_output else outputs
    return tuple.__new__(_result_type(signature), items)


@cache
def _result_type(signature: OpSignature) -> Any:
    fields = [python_name(arg.name) for arg in signature.outputs]
    return namedtuple(signature.name, fields, rename=True)


class UnknownOpError(NotFoundError, AttributeError):
    """Raised for `raw.Misspelt`, so that `hasattr` still works."""


class _RawOps:
    """A function for every op. It returns the only output argument, or a named tuple of them."""

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("__"):
            raise AttributeError(op_type)
        try:
            function = _op_function(registry.signature_of(op_type))
        except NotFoundError as error:
            raise UnknownOpError(error.message) from None
        setattr(self, op_type, function)
        return function

    def __dir__(self) -> list[str]:
        return [name for name in catalog.names() if not name.startswith("_")]


raw = _RawOps()
