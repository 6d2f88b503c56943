"""Eager execution: ops that run as they are called."""

import itertools
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, Self

from tensorlet.core import dispatch, registry
from tensorlet.core.attrs import FunctionRef
from tensorlet.core.binding import bind
from tensorlet.core.dispatch import Symbol
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    Error,
    InvalidTypeError,
    InvalidValueError,
    NotFoundError,
    UnimplementedError,
    suggest,
)
from tensorlet.core.kernel import FLOAT_ERRORS, QUIET, Kernel
from tensorlet.core.properties import cached_property
from tensorlet.core.signature import OpSignature
from tensorlet.core.spec import Array
from tensorlet.eager.call_keys import attrs_key, call_key, literal_key
from tensorlet.eager.executor import Executor
from tensorlet.eager.memory import keep_freed_blocks
from tensorlet.eager.operation import EagerOp, at_call
from tensorlet.eager.tensor import Tensor, wrap
from tensorlet.graph.custom_ops import fitted_signature
from tensorlet.runtime import devices

if TYPE_CHECKING:
    from tensorlet.eager.compiling import Compiler
    from tensorlet.eager.placement import DeviceRunner
    from tensorlet.runtime.runtime import Runtime

_MOST_CACHED_KERNELS = 4096

_new = object.__new__
_resource_numbers = itertools.count()


class Context:
    """Where eager ops run, with their functions and named state. `with` makes it the current one.

    With `asynchronous=True`, each thread's ops are queued for a worker and run in order. Reading a
    result waits for it, and leaving the block waits for all.
    """

    def __init__(self, asynchronous: bool = False) -> None:
        self.asynchronous = asynchronous
        self.functions: dict[str, Any] = {}
        self._per_thread = threading.local()
        self._kernels: dict[Hashable, Kernel] = {}
        self._runners: dict[str, DeviceRunner] = {}

    def __enter__(self) -> Self:
        _scopes.contexts.append(self)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        _scopes.contexts.pop()
        self.executor.close(report=failure is None)

    @property
    def executor(self) -> Executor:
        """This thread's queue of ops."""
        if not hasattr(self._per_thread, "executor"):
            self._per_thread.executor = Executor(self.asynchronous)
        return self._per_thread.executor

    @cached_property
    def runtime(self) -> "Runtime":
        from tensorlet.runtime.runtime import Runtime

        keep_freed_blocks()
        return Runtime()

    @cached_property
    def _compiler(self) -> "Compiler":
        from tensorlet.eager.compiling import Compiler

        return Compiler(self.runtime.threads)

    def runner_on(self, device: str) -> "DeviceRunner":
        """What runs ops on the device of this full name, which is not the CPU's."""
        if device not in self._runners:
            from tensorlet.eager.placement import DeviceRunner

            self._runners[device] = DeviceRunner(self.runtime.on(device))
        return self._runners[device]

    def list_devices(self) -> list[devices.Device]:
        return devices.list_devices()

    def add_function(self, function: Any) -> None:
        """Makes a function callable by name, through `op` and from function attrs."""
        if not hasattr(function, "instantiate"):
            raise InvalidTypeError(f"expected a tl.Function, not {type(function).__name__}")
        if not self.functions.setdefault(function.name, function).is_same_as(function):
            raise InvalidValueError(f"the context already has another function {function.name!r}")
        function.use_library(self.functions)

    def op(
        self,
        type: str,
        inputs: Sequence[Any] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        device: str | None = None,
    ) -> EagerOp:
        """An op or function with its inputs (one item per argument), checked and ready to run."""
        if not isinstance(type, str):
            raise InvalidTypeError(f"an op's type is a string, not {type!r}")
        if not isinstance(inputs, list | tuple):
            raise InvalidTypeError(f"{type}: its inputs go in a list, one item for each argument")
        with self._as_builder():
            op = self._prepare(type, inputs, attrs, "")
        if device := device or dispatch.state.device:
            op.placement = devices.resolve(device)
        return op

    def add_operation(
        self,
        type: str,
        inputs: Sequence[Any] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
    ) -> EagerOp:
        """Runs an op: this is what the dispatch point calls."""
        op = self._prepare(type, inputs, attrs, name or "")
        if dispatch.state.device:
            op.placement = devices.resolve(dispatch.state.device)
        op.run()
        return op

    def convert(self, value: Any, dtype: DType | None = None) -> Tensor:
        """`value` as a Tensor. Only plain values take on `dtype`."""
        if isinstance(value, Tensor):
            return value
        if isinstance(value, Symbol):
            resolved = value.resolve(dtype)
            if not isinstance(resolved, Tensor):
                raise InvalidTypeError(f"{value!r} has no value until its graph runs")
            return resolved
        key = literal_key(value)
        if key is not None:
            return wrap(*_literal(key, dtype))
        if dispatch.first_symbol(value) is not None:
            return dispatch.pack_nested(self, value, dtype)
        return Tensor(value, dtype)

    def _prepare(
        self, type: str, inputs: Sequence[Any], attrs: Mapping[str, Any] | None, name: str
    ) -> EagerOp:
        """Binds the inputs, or skips that if a call of the same form has been bound before."""
        key = call_key(type, inputs, attrs)
        kernel = self._kernels.get(key)
        if kernel is not None and self._is_current(kernel):
            signature = kernel.signature
            flat = _flatten(signature, inputs) if signature.has_list_input else inputs
            try:
                tensors = list(map(self.convert, flat, kernel.input_dtypes))
                return EagerOp(self, kernel, tensors, name)
            except Error:
                pass  # Binding finds a wider dtype for these values, or words the error.

        function = self.functions.get(type)
        signature = function.signature if function else registry.signature_of(type, self.functions)
        try:
            signature = fitted_signature(signature, inputs, attrs)
            tensors, bound = bind(signature, inputs, attrs, self.convert)
            self._resolve_functions(signature, bound)
            if function is None:
                kernel = self._kernel(signature, bound)
            else:
                kernel = Kernel(function.call_rules(bound, name), signature, bound)
        except Error as error:
            raise error.at_node(type, name) from None
        self._remember(key, kernel)
        return EagerOp(self, kernel, tensors, name)

    def _kernel(self, signature: OpSignature, attrs: Mapping[str, Any]) -> Kernel:
        key = attrs_key(signature, attrs)
        kernel = self._kernels.get(key)
        if kernel is None or not self._is_current(kernel):
            rules = registry.find_rules(signature.name)
            if rules is None or not hasattr(rules, "run"):
                raise UnimplementedError("tensorlet does not run this op")
            if signature.has_ref:
                raise UnimplementedError("reference variables need a graph; use tl.Variable")
            # A resource without a shared name goes by its node's, so each call makes a new one.
            node_name = f"{signature.name}_{next(_resource_numbers)}" if rules.is_handle else ""
            kernel = Kernel(rules(signature, attrs, node_name), signature, attrs)
            self._compiler.adopt(kernel)
            self._remember(key, kernel)
        return kernel

    def _is_current(self, kernel: Kernel) -> bool:
        """False once `register_op` has replaced the kernel's rules."""
        name = kernel.signature.name
        return name in self.functions or type(kernel.rules) is registry.find_rules(name)

    def _remember(self, key: Hashable, kernel: Kernel) -> None:
        if key is not None and not kernel.rules.is_handle:
            if len(self._kernels) >= _MOST_CACHED_KERNELS:
                self._kernels.clear()
            self._kernels[key] = kernel

    def _resolve_functions(self, signature: OpSignature, attrs: dict[str, Any]) -> None:
        def resolve(ref: FunctionRef) -> FunctionRef:
            if ref.function is not None:
                return ref
            if ref.name not in self.functions:
                hint = suggest(ref.name, self.functions)
                raise NotFoundError(f"the context has no function {ref.name!r}.{hint}")
            return replace(ref, function=self.functions[ref.name])

        for name in signature.function_attrs:
            value = attrs[name]
            attrs[name] = tuple(map(resolve, value)) if isinstance(value, tuple) else resolve(value)

    @contextmanager
    def _as_builder(self) -> Iterator[None]:
        """Sends ops here for a moment, whatever graph or context is current."""
        dispatch.state.graphs.append(None)
        _scopes.contexts.append(self)
        try:
            yield
        finally:
            dispatch.state.graphs.pop()
            _scopes.contexts.pop()


@lru_cache(maxsize=1024, typed=True)
def _literal(value: Any, dtype: DType | None) -> tuple[Array, DType]:
    """Axes, shapes and factors come again and again, and checking them costs as much as an op."""
    tensor = Tensor(value, dtype)
    return tensor.array, tensor.dtype


def _flatten(signature: OpSignature, inputs: Sequence[Any]) -> list[Any]:
    flat: list[Any] = []
    for arg, value in zip(signature.inputs, inputs):
        flat.extend(value if arg.number_attr or arg.type_list_attr else (value,))
    return flat


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.contexts: list[Context] = []


_scopes = _Scopes()


@cache
def default_context() -> Context:
    return Context()


def current_context() -> Context:
    contexts = _scopes.contexts
    return contexts[-1] if contexts else default_context()


def _repeated(op_type: str, inputs: Sequence[Any], attrs: Any, name: str | None) -> Any:
    """Runs an op on the CPU, if a call of the same form has been bound before; else gives None.

    It does what `add_operation` does, and is written flat since it is most of a small op's time.
    """
    state = dispatch.state.__dict__
    graphs, recorders = state["graphs"], state["recorders"]
    if state["device"] or devices.opened or (graphs and graphs[-1] is not None):
        return None
    contexts = _scopes.contexts
    context = contexts[-1] if contexts else default_context()
    kernel = context._kernels.get(call_key(op_type, inputs, attrs))
    if kernel is None or context.asynchronous or op_type in registry.user_ops:
        return None
    if recorders and kernel.is_call:
        return None
    if kernel.has_list_input:
        inputs = _flatten(kernel.signature, inputs)
    arrays: list[Array] = []
    try:
        if recorders:
            inputs = list(map(context.convert, inputs, kernel.input_dtypes))
        for x in inputs:
            if type(x) is Tensor:
                arrays.append(x.array)
            elif (key := literal_key(x)) is not None:
                arrays.append(_literal(key, kernel.input_dtypes[len(arrays)])[0])
            else:
                arrays.append(context.convert(x, kernel.input_dtypes[len(arrays)]).array)
    except Error:
        return None
    token = FLOAT_ERRORS.set(QUIET)
    try:
        results = kernel.run_eagerly(context.runtime.context, arrays)
    except Error as error:
        raise at_call(error, kernel, name or "", arrays) from None
    finally:
        FLOAT_ERRORS.reset(token)
    if kernel.has_single_output and not recorders:
        tensor = _new(Tensor)
        tensor.array, tensor.dtype = results[0], kernel.output_dtypes[0]
        return tensor
    outputs = list(map(wrap, results, kernel.output_dtypes))
    if recorders:
        op = EagerOp(context, kernel, inputs, name or "")  # type: ignore[arg-type]
        op.outputs = outputs
        for recorder in recorders:
            recorder.record(op)
    return dispatch.as_results(kernel.signature, outputs, kernel.attrs)


dispatch.repeated = _repeated


@contextmanager
def device(name: str | devices.Device | None) -> Iterator[None]:
    """Places the ops of this block. An eager op on a device that is not there is an error."""
    name = name.name if isinstance(name, devices.Device) else name or ""
    devices.full_name(name)  # A malformed name fails here.
    with dispatch.placed(name):
        yield
