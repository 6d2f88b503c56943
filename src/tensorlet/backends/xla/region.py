"""A run of nodes as one XLA call."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from tensorlet.backends.xla.device import Buffer, XlaDevice
from tensorlet.backends.xla.primitives import data_inputs
from tensorlet.backends.xla.tracing import Trace
from tensorlet.core.context import KernelContext
from tensorlet.core.resources import box
from tensorlet.core.spec import Array
from tensorlet.executable.driver import Fault
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.constant_folding import stored_cell
from tensorlet.passes.precomputed import Weight

_OPTIONS = {"xla_allow_excess_precision": False}
"""Otherwise XLA drops the rounding to a narrow float between two ops."""


@dataclass(frozen=True)
class _Upload:
    device: XlaDevice

    def __call__(self, array: Array) -> Array:
        return box(self.device.put(array))


class Region:
    """Weights are arguments of the call, so an assignment needs no new code.

    So are small constants, which XLA would otherwise regroup, changing how results round.
    """

    def __init__(
        self,
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
        precomputed: Container[Operation],
        device: XlaDevice,
    ) -> None:
        self.nodes = nodes
        self.outputs = outputs
        self.device = device
        self._stores = {cell: op.inputs[-1] for op in nodes if (cell := stored_cell(op))}
        weights = dict.fromkeys(x for op in nodes for x in data_inputs(op) if x.op in precomputed)
        self.needs = [Weight(_Upload(device), (source,)) for source in weights]
        self._arguments = [*inputs, *weights]
        self._weights: list[Buffer] = []
        self._call = jax.jit(
            self._trace,
            in_shardings=device.sharding,
            out_shardings=device.sharding,
            compiler_options=_OPTIONS,
        )

    def set_weights(self, boxes: Sequence[Array]) -> None:
        """Takes the value of each of `needs`."""
        self._weights = [item.item() for item in boxes]

    def run(self, context: KernelContext, inputs: Sequence[Array | Buffer]) -> list[Buffer] | Fault:
        """The results, which may still be under way."""
        with self.device.working():
            results, assigned, fault = self._call(*inputs, *self._weights)
            if fault is not None and fault:
                return Fault()
        for cell, value in zip(self._stores, assigned):
            self.device.store(cell, value)
        return results

    def _trace(self, *arguments: Any) -> tuple[list[Any], list[Any], Any]:
        # Unless told otherwise, a GPU multiplies float32 with ten bits of mantissa.
        precision = jax.config.values["jax_default_matmul_precision"] or "highest"
        trace = Trace()
        trace.values.update(zip(self._arguments, arguments, strict=True))
        with (
            jax.default_matmul_precision(precision),
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
        ):
            trace.add(self.nodes)
        assigned = [trace.values[y] for y in self._stores.values()]
        return [trace.values[y] for y in self.outputs], assigned, trace.fault
