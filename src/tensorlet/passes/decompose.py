"""Decomposes each op of static shape into the back ends' primitives."""

from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error
from tensorlet.core.shapes import is_static
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.dilation import as_dilated
from tensorlet.passes.half import Widener, is_half


class Decomposer:
    def __init__(self, lowered: frozenset[DType], max_memory: int) -> None:
        self._lowered, self._max_memory = lowered, max_memory
        self._to_batches: dict[Output, Operation] = {}
        self._widener = None if dtypes.float16 in lowered else Widener(max_memory)

    def rewrite(
        self, op: Operation, must_stay: Callable[[Operation], bool], bypassed: list[Operation]
    ) -> Sequence[Output] | None:
        """What stands for a new node. The nodes that are then no longer read go to `bypassed`."""
        graph: Any = op.graph
        if self._widener and any(is_half(x.dtype) for x in (*op.inputs, *op.outputs)):
            with graph.naming(op.name):
                return self._widener.rewrite(op)
        if not self._can_decompose(op) or must_stay(op):
            return None
        rules = op.rules
        assert rules is not None
        try:
            with graph.naming(op.name):
                found = as_dilated(op, self._to_batches) if op.type == "BatchToSpaceND" else None
                if found is None:
                    found = rules.decompose(*op.signature.group_inputs(op.inputs, op.attrs))
        except Error:
            return None  # Its kernel will say what is wrong, if the run gets there.
        if found is None:
            return None
        if op.type == "SpaceToBatchND":
            self._to_batches[found] = op
        items = [found] if op.signature.has_single_output else found
        news = [graph.convert(new, old.dtype) for new, old in zip(items, op.outputs, strict=True)]
        read = {*news, *(x for new in graph.nodes[op.index + 1 :] for x in new.inputs)}
        bypassed += [x.op for x in op.inputs if x not in read and x.op.type != "Const"]
        return news

    def _can_decompose(self, op: Operation) -> bool:
        if not op.inputs or not op.outputs or not is_static(op.outputs[0].spec.shape):
            return False
        # The scales of quantised ops are float64 constants.
        data = [x for x in op.inputs if (x.op.type, x.dtype.name) != ("Const", "float64")]
        if not all(x.dtype in self._lowered and is_static(x.spec.shape) for x in data or op.inputs):
            return False
        if not hasattr(op.rules, "decompose"):
            return False
        # A decomposition may make tables as long as its result, which the kernel would refuse.
        result = op.outputs[0]
        size = max(result.spec.size or 0, *(x.spec.hollow_size for x in (*op.inputs, result)))
        return size * result.dtype.size <= self._max_memory
