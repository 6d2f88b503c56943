"""Runs nodes on JAX's traced values."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp

from tensorlet.backends.xla.primitives import PRIMITIVES, settings_of
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output


class Trace:
    """The values of one region or inner body, and whether its data was at fault."""

    def __init__(self) -> None:
        self.values: dict[Output, Any] = {}
        self.fault: Any = None
        """A traced bool; None while no node has anything to check."""

    def fault_if(self, condition: Any) -> None:
        """XLA cannot raise. Where any of `condition` holds, the reference kernels take over."""
        found = jnp.any(condition)
        self.fault = found if self.fault is None else self.fault | found

    def checked_indices(self, indices: Any, length: Any) -> Any:
        """The indices as int64. It is a fault if one lies outside [0, length)."""
        indices = indices.astype(jnp.int64)
        self.fault_if((indices < 0) | (indices >= length))
        return indices

    def add(self, nodes: Iterable[Operation]) -> None:
        for op in nodes:
            results = [op.attrs["value"]] if op.type == "Const" else self._lower(op)
            for output, result in zip(op.outputs, results, strict=True):
                assert result.shape == output.spec.shape, f"{op.type} gave {result.shape}"
                self.values[output] = jnp.asarray(result).astype(output.dtype.dtype)

    def _lower(self, op: Operation) -> Sequence[Any]:
        assert op.rules is not None
        settings = settings_of(op.type, len(op.inputs))
        inputs = []
        for index, source in enumerate(op.inputs):
            if index in settings:
                inputs.append(source.op.attrs.get("value"))
            elif op.rules.widens and source.dtype.is_floating and source.dtype.size < 4:
                inputs.append(self.values[source].astype(jnp.float32))
            else:
                inputs.append(self.values[source])
        results = PRIMITIVES[op.type].lower(self, op, *inputs)
        return results if isinstance(results, list) else [results]


def trace_body(body: Body, inputs: Sequence[Any]) -> tuple[list[Any], Any]:
    """The results of a loop's or a branch's body, and whether its data was at fault."""
    trace = Trace()
    trace.values.update(zip(body.inputs, inputs, strict=True))
    trace.add(body.needed_nodes())
    fault = jnp.bool_(False) if trace.fault is None else trace.fault
    return [trace.values[y] for y in body.outputs], fault
