"""Applies a whole graph to tensors, as if it were one op."""

import os
from collections.abc import Sequence
from typing import Any

from tensorlet.autodiff.interpreter import Interpreter
from tensorlet.autodiff.lifting import Lifted, lift
from tensorlet.core import dispatch, dtypes, registry
from tensorlet.core.errors import InvalidTypeError, PermissionDeniedError
from tensorlet.core.properties import cached_property
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Spec
from tensorlet.eager.context import Context
from tensorlet.eager.tensor import Tensor, device_among
from tensorlet.eager.variable import Variable
from tensorlet.graph.body import Body
from tensorlet.graph.calls import with_nested
from tensorlet.graph.function import Function
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation
from tensorlet.graph.tracing import fresh_name
from tensorlet.runtime import devices
from tensorlet.runtime.program import Program
from tensorlet.runtime.runtime import Runtime


class GraphCall:
    """A body as a function that is differentiable in its inputs and its variables.

    On eager tensors it runs as a plan of `runtime`, or node by node if a tape follows what it
    reads. In a graph or a trace it is one call node. `captured` holds the values of the body's last
    inputs, which callers leave out.
    """

    def __init__(self, body: Body, runtime: Runtime, captured: Sequence[Tensor] = ()) -> None:
        self._body = body
        self._runtime = runtime
        self._captured = list(captured)
        self._programs: dict[str, Program] = {}
        self._placement = "" if runtime.device == devices.CPU else runtime.device
        self._arguments = body.inputs[: len(body.inputs) - len(captured)]
        self._output_dtypes = [y.dtype for y in body.outputs]
        held = (x.array.flat[0] for x in captured if x.dtype is dtypes.resource and x.array.size)
        self._variables = [Variable.of_cell(item) for item in held if isinstance(item, Cell)]

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        builder = dispatch.builder_for(inputs)
        tensors = []
        for value, argument in zip(inputs, self._arguments, strict=True):
            tensors.append(builder.convert(value, argument.dtype))
            if tensors[-1].dtype is not argument.dtype:
                raise InvalidTypeError(
                    f"{argument.name!r} takes {argument.dtype.name}, not {tensors[-1].spec}"
                )
        placement = dispatch.state.device or self._placement
        if not isinstance(builder, Context):
            with builder.as_default(), dispatch.placed(placement):  # type: ignore[attr-defined]
                return self._add_call(tensors)
        if dispatch.state.recorders and self._is_followed(tensors):
            builder.executor.drain()
            with dispatch.placed(placement):
                return self._interpreter.run(self._lifted, tensors + self._captured)
        device = devices.resolve(placement) if placement else device_among(tensors + self._captured)
        program = self._programs.get(device)
        if program is None:
            program = self._programs[device] = self._prepare(self._runtime.on(device))
        if program.device == devices.CPU:
            return builder.executor.submit(program.run, tensors, self._output_dtypes)
        builder.executor.drain()
        return builder.runner_on(program.device).run(program, tensors, self._output_dtypes)

    def _is_followed(self, inputs: list[Tensor]) -> bool:
        handles = [variable.access() for variable in (*self._variables, *self._lifted.variables)]
        read = inputs + self._captured + handles
        tapes: list[Any] = dispatch.state.recorders
        return any(tape.follows(x) for tape in tapes for x in read)

    def _add_call(self, inputs: list[Any]) -> list[Any]:
        handles = [variable.handle for variable in self._lifted.variables]
        return list(apply_function(self._function, inputs + self._captured + handles).outputs)

    @cached_property
    def _lifted(self) -> Lifted:
        return lift(self._body, self._runtime.context)

    @cached_property
    def _interpreter(self) -> Interpreter:
        return Interpreter(self._runtime.context)

    @cached_property
    def _function(self) -> Function:
        if not _has_all_rights(self._runtime):
            for op in with_nested(self._lifted.nodes):
                if may_touch_files(op):
                    raise op.blame(
                        PermissionDeniedError(
                            "in your graph or trace it would have your rights to files; call the "
                            "model outside, or load it with allow_files=True"
                        )
                    )
        return Function(fresh_name("call"), self._lifted.body)

    def _prepare(self, runtime: Runtime) -> Program:
        if not self._captured:
            return runtime.prepare(self._body)
        # As constants, the captured tensors are folded and packed like any weights.
        graph = Graph()
        graph.checks_shapes = False
        inputs = [
            graph.insert_placeholder(Spec(x.dtype, x.spec.shape), x.op.name)
            for x in self._arguments
        ]
        with dispatch.isolated(graph):
            op = apply_function(Function("trace", self._body), [*inputs, *self._captured])
        return runtime.prepare(Body(graph, inputs, op.outputs, [op] if self._body.targets else []))


def apply_function(function: Function, arguments: Sequence[Any]) -> Any:
    op_type = "StatefulPartitionedCall" if function.signature.is_stateful else "PartitionedCall"
    return dispatch.apply(op_type, [arguments], {"f": function, "Tout": function.output_dtypes})


def _has_all_rights(runtime: Runtime) -> bool:
    try:
        runtime.context.writable(os.devnull)
    except PermissionDeniedError:
        return False
    return True


def may_touch_files(op: Operation) -> bool:
    """Only a kernel with the context reaches files, by a path that is an input or an attr."""
    rules = registry.find_rules(op.type)
    if rules is None or not rules.needs_context or op.signature.function_attrs:
        return False
    return op.type == "ImmutableConst" or any(x.dtype is dtypes.string for x in op.inputs)
