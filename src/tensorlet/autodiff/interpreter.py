"""Runs a graph node by node in view of the open tapes.

The tapes then hold ordinary ops and the values that they really had, random ones included, so
calls, branches and loops need no rule of their own, to any order.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.autodiff.lifting import Lifted, lift
from tensorlet.core import dispatch, dtypes
from tensorlet.core.attrs import FunctionRef
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import (
    Error,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
)
from tensorlet.core.kernel import Kernel
from tensorlet.eager.context import Context, current_context
from tensorlet.eager.operation import EagerOp
from tensorlet.eager.tensor import Tensor, wrap
from tensorlet.graph.function import Call
from tensorlet.graph.guards import MERGES, SWITCHES
from tensorlet.graph.operation import Operation, Output
from tensorlet.graph.support import unsupported_error
from tensorlet.ops.control import functional
from tensorlet.runtime import devices


class Interpreter:
    """Its kernels have the state and the rights of `context`."""

    def __init__(self, context: KernelContext) -> None:
        self._context = context
        self._functions: weakref.WeakKeyDictionary[Any, Lifted] = weakref.WeakKeyDictionary()
        self._kernels: weakref.WeakKeyDictionary[Operation, Kernel] = weakref.WeakKeyDictionary()

    @np.errstate(all="ignore")
    def run(self, lifted: Lifted, inputs: Sequence[Tensor]) -> list[Tensor]:
        body = lifted.body
        handles = [variable.access() for variable in lifted.variables]
        # None stands for a value on a branch of a Switch that is not taken.
        values: dict[Output, Any] = dict(zip(body.inputs, [*inputs, *handles], strict=True))
        dead: set[Operation] = set()
        for op in lifted.nodes:
            arguments = [values[source] for source in op.inputs]
            try:
                is_dead = op.type not in MERGES and not dead.isdisjoint(op.control_inputs)
                results = None if is_dead else self._step(op, arguments)
            except Error as error:
                raise op.blame(error) from None
            if results is None:
                dead.add(op)
            values.update(zip(op.outputs, results or [None] * len(op.outputs)))
        for output in body.outputs:
            if values[output] is None:
                raise InvalidArgumentError(f"{output.name!r} is on a branch not taken")
        return [values[output] for output in body.outputs]

    def expand(self, rules: Any, inputs: Sequence[Tensor]) -> list[Tensor] | None:
        """The results of a call, branch or loop with these rules; None for any other op."""
        if isinstance(rules, Call):
            return self._call(FunctionRef(rules.callee.name, function=rules.callee), inputs)
        if hasattr(rules, "expansion"):
            function = rules.expansion([x.spec for x in inputs])
            return function and self._call(FunctionRef(function.name, function=function), inputs)
        if isinstance(rules, functional.PartitionedCall):
            return self._call(rules.f, inputs)
        if isinstance(rules, functional.If | functional.Case):
            return self._call(rules.choose(inputs[0].array), inputs[1:])
        if not isinstance(rules, functional.While):
            return None
        values = list(inputs)
        while functional.is_true(self._call(rules.cond, values)[0].array):
            values = self._call(rules.body, values)
        return values

    def _call(self, ref: FunctionRef, inputs: Sequence[Tensor]) -> list[Tensor]:
        function = ref.function
        if function is None:
            raise NotFoundError(f"there is no function {ref.name!r}")
        if function not in self._functions:
            self._functions[function] = lift(function.body, self._context)
        try:
            return self.run(self._functions[function], inputs)
        except RecursionError:
            raise ResourceExhaustedError("its calls are nested too deeply") from None

    def _step(self, op: Operation, inputs: list[Any]) -> Sequence[Any] | None:
        """The node's results, or None if it is dead."""
        if op.type in MERGES:
            for index, x in enumerate(inputs):
                if x is not None:
                    return x, wrap(np.array(index, np.int32), dtypes.int32)
        if op.type == "_Dead" or any(x is None for x in inputs):
            return None
        if op.type in SWITCHES:
            return (None, inputs[0]) if inputs[1] else (inputs[0], None)
        if op.type == "Const":
            return [wrap(op.attrs["value"], op.outputs[0].dtype)]
        if op.type in ("_HandleToRef", "_RefToHandle", "RefIdentity"):
            return inputs
        calls = op.signature.function_attrs or op.expands
        expanded = self.expand(op.rules, inputs) if calls else None
        return self._apply(op, inputs) if expanded is None else expanded

    def _apply(self, op: Operation, inputs: list[Tensor]) -> list[Tensor]:
        kernel = self._kernels.get(op)
        if kernel is None:
            if op.rules is None or not hasattr(op.rules, "run"):
                raise unsupported_error([op])
            kernel = self._kernels[op] = Kernel(op.rules, op.signature, op.attrs)
        applied = EagerOp(current_context(), kernel, inputs, op.name)
        if dispatch.state.device:
            applied.placement = devices.resolve(dispatch.state.device)
        if applied.device == devices.CPU or op.signature.has_ref:
            results = kernel(self._context, [x.array for x in inputs])
            applied.outputs = [
                wrap(array, dtypes.resource if y.is_ref else y.dtype)
                for array, y in zip(results, op.outputs)
            ]
        else:
            runner = applied.context.runner_on(applied.device)
            applied.outputs = runner.apply(kernel, self._context, inputs)
        for recorder in dispatch.state.recorders:
            recorder.record(applied)
        return applied.outputs


_interpreters: weakref.WeakKeyDictionary[Context, Interpreter] = weakref.WeakKeyDictionary()


def interpreter_of(context: Context) -> Interpreter:
    if context not in _interpreters:
        _interpreters[context] = Interpreter(context.runtime.context)
    return _interpreters[context]
