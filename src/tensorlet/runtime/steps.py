"""The steps of a plan that run on the reference kernels."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from tensorlet.core import registry
from tensorlet.core.context import KernelContext
from tensorlet.core.conversion import frozen
from tensorlet.core.errors import Error
from tensorlet.core.kernel import Kernel
from tensorlet.core.resources import Cell
from tensorlet.core.shapes import is_static
from tensorlet.core.spec import Spec
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.fold import known_cell, stored_cell
from tensorlet.passes.guards import MERGES, SWITCHES
from tensorlet.runtime.refusals import unsupported_error

DEAD: Any = object()
"""The value on the side of a Switch that was not taken."""


def make_kernel(op: Operation) -> Kernel:
    try:
        rules = op.rules
    except Error as error:
        raise op.blame(error) from None
    if rules is None or not registry.can_run(op.type):
        raise unsupported_error([op])
    constants = {index for index, source in enumerate(op.inputs) if source.op.type == "Const"}
    return Kernel(rules, op.signature, op.attrs, constants)


class NodeStep:
    """One node that is sure to run."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        self._kernel = make_kernel(op)
        is_fixed = all(is_static(source.spec.shape) for source in op.inputs)
        self._run = self._run_first if is_fixed else self._kernel.__call__

    def _run_first(self, context: KernelContext, inputs: Sequence[Any]) -> list[Any]:
        """The shapes never change, so one check may do for all runs."""
        kernel = self._kernel
        results = kernel(context, inputs)
        self._run = kernel.compute if kernel.checks_only_shapes else kernel.__call__
        return results

    def __call__(self, context: KernelContext, inputs: Sequence[Any]) -> Sequence[Any]:
        try:
            return self._run(context, inputs)
        except Error as error:
            found = [
                Spec(source.dtype, None if source.is_ref else array.shape)
                for source, array in zip(self.op.inputs, inputs)
            ]
            raise self.op.blame(error, found) from error.__cause__


class FetchStep:
    """Brings a value from a device, for the nodes that read it on the host."""

    def __init__(self, fetch: Callable[[Any], Any]) -> None:
        self._fetch = fetch

    def __call__(self, context: KernelContext, inputs: Sequence[Any]) -> Sequence[Any]:
        return [self._fetch(inputs[0])]


class LoadStep:
    """Reads the variables of some `_CellValue` nodes. Their values may stay on a device."""

    def __init__(self, nodes: Sequence[Operation], load: Callable[[Any], Any]) -> None:
        self.op = nodes[0]
        self._load = load
        self._cells = [known_cell(op.outputs[0]) for op in nodes]

    def __call__(self, context: KernelContext, inputs: Sequence[Any]) -> Sequence[Any]:
        return list(map(self._load, self._cells))


class StoreStep:
    """Neighbouring stores to known variables. It takes their values."""

    def __init__(self, nodes: Sequence[Operation], fresh: Container[Output]) -> None:
        """Values that are `fresh` belong to the run, and are stored without a copy."""
        self.op = nodes[0]
        self._cells: list[Any] = list(map(stored_cell, nodes))
        self._shared = [i for i, op in enumerate(nodes) if op.inputs[1] not in fresh]

    def __call__(self, context: KernelContext, inputs: Sequence[Any]) -> Sequence[Any]:
        if self._shared:
            inputs = list(inputs)
            for index in self._shared:
                inputs[index] = frozen(inputs[index])
        Cell.take_over(self._cells, inputs)
        return ()


class GuardedStep:
    """A node that a dead value can enter or leave.

    After its inputs it takes the signals of its control inputs, and after its outputs it gives its
    own signal: DEAD if it did not run.
    """

    def __init__(self, op: Operation) -> None:
        self.op = op
        self._dead = [DEAD] * (len(op.outputs) + 1)
        self._step: NodeStep | None = None

    def __call__(self, context: KernelContext, inputs: Sequence[Any]) -> Sequence[Any]:
        op = self.op
        if op.type in MERGES:
            for index, value in enumerate(inputs):
                if value is not DEAD:
                    return value, np.array(index, np.int32), None
            return self._dead
        if op.type == "_Dead" or any(value is DEAD for value in inputs):
            return self._dead
        if self._step is None:
            self._step = NodeStep(op)  # An op that cannot run is a fault only if it is reached.
        results = self._step(context, inputs[: len(op.inputs)])
        if op.type in SWITCHES:
            return (DEAD, inputs[0], None) if inputs[1] else (inputs[0], DEAD, None)
        return *results, None
