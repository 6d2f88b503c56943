"""One eager application of an op: what `Context.op` returns, and what a tape keeps."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tensorlet.core import dispatch
from tensorlet.core.errors import Error
from tensorlet.core.kernel import FLOAT_ERRORS, QUIET, Kernel
from tensorlet.core.registry import Op
from tensorlet.core.signature import OpSignature, argument_length
from tensorlet.core.spec import Array, Spec
from tensorlet.eager.tensor import Tensor, device_among, wrap
from tensorlet.runtime import devices

if TYPE_CHECKING:
    from tensorlet.eager.context import Context


class EagerOp:
    """An op with its inputs and attrs."""

    __slots__ = ("context", "inputs", "kernel", "name", "outputs", "placement", "was_expanded")

    def __init__(self, context: "Context", kernel: Kernel, inputs: list[Tensor], name: str) -> None:
        self.context = context
        self.inputs = inputs
        self.kernel = kernel
        self.name = name
        self.placement = ""
        """The full name of the device that was asked for, if any."""
        self.outputs: list[Tensor] = []
        self.was_expanded = False
        """Whether it is a call, branch or loop whose own ops the tapes have seen in its place."""

    @property
    def device(self) -> str:
        return self.placement or device_among(self.inputs)

    @property
    def signature(self) -> OpSignature:
        return self.kernel.signature

    @property
    def attrs(self) -> Mapping[str, Any]:
        return self.kernel.attrs

    @property
    def type(self) -> str:
        return self.kernel.signature.name

    @property
    def rules(self) -> Op:
        return self.kernel.rules

    def input_length(self, arg_name: str) -> int:
        """How many tensors the input argument of this name holds."""
        return argument_length(self.signature.inputs, arg_name, self.attrs)

    def output_length(self, arg_name: str) -> int:
        """How many tensors the output argument of this name holds."""
        return argument_length(self.signature.outputs, arg_name, self.attrs)

    def execute(self) -> list[Tensor]:
        """Runs the op, or queues it in an asynchronous context. It can run many times."""
        op = EagerOp(self.context, self.kernel, self.inputs, self.name)
        op.placement = self.placement
        op.run()
        for recorder in dispatch.state.recorders:
            recorder.record(op)
        return list(op.outputs)

    def run(self) -> None:
        kernel = self.kernel
        if kernel.rules.needs_context and dispatch.state.recorders and self._expand():
            return
        if (self.placement or devices.opened) and self.device != devices.CPU:
            self._run_on_device()
        elif self.context.asynchronous:
            executor = self.context.executor
            self.outputs = executor.submit(self._compute, self.inputs, kernel.output_dtypes)
        else:
            results = self._compute([x.array for x in self.inputs])
            self.outputs = list(map(wrap, results, kernel.output_dtypes))

    def _expand(self) -> bool:
        if self.signature.function_attrs or hasattr(self.signature, "function"):
            self.context.executor.drain()
            with dispatch.placed(self.placement):
                outputs = dispatch.state.recorders[-1].expand(self)
            if outputs is not None:
                self.outputs, self.was_expanded = outputs, True
        return self.was_expanded

    def _run_on_device(self) -> None:
        """A device has a queue of its own, so the op does not join the context's."""
        context = self.context
        context.executor.drain()
        runner = context.runner_on(self.device)
        try:
            self.outputs = runner.apply(self.kernel, context.runtime.context, self.inputs)
        except Error as error:
            found = [f"input  {x.spec}" for x in self.inputs[:8]]
            raise error.at_node(self.type, self.name, found) from None

    def _compute(self, arrays: list[Array]) -> list[Array]:
        token = FLOAT_ERRORS.set(QUIET)
        try:
            return self.kernel.run_eagerly(self.context.runtime.context, arrays)
        except Error as error:
            raise at_call(error, self.kernel, self.name, arrays) from None
        finally:
            FLOAT_ERRORS.reset(token)

    def __repr__(self) -> str:
        return f"<tl.EagerOp {self.type} on {len(self.inputs)} inputs>"


def at_call(error: Error, kernel: Kernel, name: str, arrays: list[Array]) -> Error:
    found = [f"input  {Spec(dtype, x.shape)}" for dtype, x in zip(kernel.input_dtypes, arrays[:8])]
    return error.at_node(kernel.signature.name, name, found)
