"""Shape inference through the body of a function, for given arguments."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tensorlet.core.errors import Error
from tensorlet.core.inference import infer
from tensorlet.core.lengths import holds_open, key_of
from tensorlet.core.spec import SMALL, Spec
from tensorlet.graph.operation import Operation, Output

if TYPE_CHECKING:
    from tensorlet.graph.function import Function

_MOST_REMEMBERED = 64
_DEEPEST_CALL = 24
_MOST_NESTED_NODES = 50_000
"""For one outermost call. Nested calls that each pass other values would never be done."""


class _Calls(threading.local):
    def __init__(self) -> None:
        self.open: list[Function] = []
        self.nested_nodes = 0


_calls = _Calls()


class BodyShapes:
    """Never fails: a node with a fault gets unknown shapes, since it may never run."""

    def __init__(self, function: "Function") -> None:
        self._function = function
        self._nodes: list[Operation] | None = None
        self._remembered: dict[Any, list[Spec]] = {}

    def infer(self, inputs: Sequence[Spec]) -> list[Spec]:
        inputs = [_relevant_to_shapes(x) for x in inputs]
        key = tuple(map(spec_key, inputs))
        results = self._remembered.get(key)
        if results is None:
            results = self._walk(inputs) or [Spec(dtype) for dtype in self._function.output_dtypes]
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()
            self._remembered[key] = results
        return list(results)

    def _walk(self, inputs: Sequence[Spec]) -> list[Spec] | None:
        if self._function in _calls.open or len(_calls.open) >= _DEEPEST_CALL:
            return None
        try:
            body = self._function.body
            if self._nodes is None:
                self._nodes = body.needed_nodes()
        except Error:
            return None
        _calls.nested_nodes = _calls.nested_nodes + len(self._nodes) if _calls.open else 0
        if _calls.nested_nodes > _MOST_NESTED_NODES:
            return None
        specs: dict[Output, Spec] = dict(zip(body.inputs, inputs, strict=True))
        _calls.open.append(self._function)
        try:
            for op in self._nodes:
                for output, spec in zip(op.outputs, _infer_node(op, [specs[x] for x in op.inputs])):
                    specs.setdefault(output, spec)
        finally:
            _calls.open.pop()
        return [specs[output] for output in body.outputs]


def _infer_node(op: Operation, inputs: list[Spec]) -> list[Spec]:
    output_dtypes = [output.dtype for output in op.outputs]
    try:
        specs = infer(op.rules, op.signature, op.attrs, inputs, output_dtypes)
    except Error:
        specs = [Spec(dtype) for dtype in output_dtypes]
    return [output.with_asserted_shape(spec) for output, spec in zip(op.outputs, specs)]


def loop_invariants(
    step: Callable[[list[Spec]], Sequence[Spec]], initial: Sequence[Spec]
) -> list[Spec]:
    """What holds of the loop variables in every iteration, given the shape rule of one."""
    specs = [_relevant_to_shapes(x) for x in initial]
    while True:
        updated = [_relevant_to_shapes(y) for y in step(specs)]
        relaxed = [x if spec_key(x) == spec_key(y) else x.relax(y) for x, y in zip(specs, updated)]
        if list(map(spec_key, relaxed)) == list(map(spec_key, specs)):
            return specs
        specs = relaxed


def _relevant_to_shapes(spec: Spec) -> Spec:
    is_small = spec.size is not None and spec.size <= SMALL
    is_relevant = is_small and (spec.dtype.is_integer or spec.dtype.is_bool)
    return spec if is_relevant else spec.without_value()


def spec_key(spec: Spec) -> Any:
    """A hashable value that is equal for specs that say the same. Any value must be small."""
    value: Any = spec.value
    if value is not None:
        value = key_of(value.flat) if holds_open(value) else value.tobytes()
    handle = spec.handle and tuple(map(spec_key, spec.handle))
    shape, partial = (dims and key_of(dims) for dims in (spec.shape, spec.partial))
    return spec.dtype.enum, shape, value, partial, handle
