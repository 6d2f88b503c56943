"""The steps of a plan that run on the reference kernels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.core import registry
from tensorlet.core.context import KernelContext
from tensorlet.core.conversion import frozen
from tensorlet.core.errors import Error, UnimplementedError, blame
from tensorlet.core.kernel import Kernel
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Spec
from tensorlet.executable.schema import Load, Node, Store
from tensorlet.graph.guards import MERGES, SWITCHES

DEAD: Any = object()
"""The value on the side of a Switch that was not taken."""


def make_kernel(node: Node) -> Kernel:
    rules = registry.find_rules(node.type)
    if node.refusal is not None or rules is None:
        raise UnimplementedError(node.refusal or f"{node.type} cannot run")
    try:
        own_rules = rules(node.signature, node.attrs, node.name)
    except Error as error:
        raise blame(node, error) from None
    constants = {index for index, source in enumerate(node.inputs) if source.is_constant}
    return Kernel(own_rules, node.signature, node.attrs, constants)


class NodeStep:
    """One node that is sure to run."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self._kernel = make_kernel(node)
        self._run = self._run_first if node.has_static_shapes else self._kernel.__call__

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
                for source, array in zip(self.node.inputs, inputs)
            ]
            raise blame(self.node, error, found) from error.__cause__


class FetchStep:
    """Brings a value from a device, for the nodes that read it on the host."""

    def __init__(self, fetch: Callable[[Any], Any]) -> None:
        self._fetch = fetch

    def __call__(self, context: KernelContext, inputs: Sequence[Any]) -> Sequence[Any]:
        return [self._fetch(inputs[0])]


class LoadStep:
    """Reads variables. Their values may stay on a device."""

    def __init__(self, work: Load, load: Callable[[Any], Any]) -> None:
        self.node, self._cells = work
        self._load = load

    def __call__(self, context: KernelContext, inputs: Sequence[Any]) -> Sequence[Any]:
        return list(map(self._load, self._cells))


class StoreStep:
    """Neighbouring stores to known variables. It takes their values."""

    def __init__(self, work: Store) -> None:
        self.node, self._cells, self._shared = work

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

    def __init__(self, node: Node) -> None:
        self.node = node
        self._dead = [DEAD] * (len(node.signature.output_dtypes(node.attrs)) + 1)
        self._step: NodeStep | None = None

    def __call__(self, context: KernelContext, inputs: Sequence[Any]) -> Sequence[Any]:
        node = self.node
        if node.type in MERGES:
            for index, value in enumerate(inputs):
                if value is not DEAD:
                    return value, np.array(index, np.int32), None
            return self._dead
        if node.type == "_Dead" or any(value is DEAD for value in inputs):
            return self._dead
        if self._step is None:
            self._step = NodeStep(node)  # An op that cannot run is a fault only if it is reached.
        results = self._step(context, inputs[: len(node.inputs)])
        if node.type in SWITCHES:
            return (DEAD, inputs[0], None) if inputs[1] else (inputs[0], DEAD, None)
        return *results, None
