"""Folds, and decomposes every op of static shape into the back ends' primitives."""

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error
from tensorlet.core.shapes import is_static
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.constant_folding import Folder
from tensorlet.passes.dilation import as_dilated
from tensorlet.passes.half import Widener, is_half
from tensorlet.passes.rewriter import Values

STORED_DTYPES = frozenset(
    {dtypes.float32, dtypes.bool, dtypes.int8, dtypes.uint8, dtypes.int16}
    | {dtypes.int32, dtypes.int64}
)
"""Those that every back end has."""


class Lowerer(Folder):
    lowered_dtypes = STORED_DTYPES

    def __init__(self, context: KernelContext) -> None:
        super().__init__(context)
        self._to_batches: dict[Output, Operation] = {}
        self._widener = (
            None if dtypes.float16 in self.lowered_dtypes else Widener(context.max_memory)
        )

    def settle(self, op: Operation) -> Values:
        results = super().settle(op)
        if results is not op.outputs:
            return results
        if self._widener and any(is_half(x.dtype) for x in (*op.inputs, *op.outputs)):
            with self.graph.naming(op.name):
                return self._widener.rewrite(op) or results
        if not _can_decompose(op, self.lowered_dtypes) or self.must_stay(op):
            return results
        # A decomposition may make tables as long as its result, which the kernel would refuse.
        result = op.outputs[0]
        size = max(result.spec.size or 0, *(x.spec.hollow_size for x in (*op.inputs, result)))
        if size * result.dtype.size > self.context.max_memory:
            return results
        rules = op.rules
        assert rules is not None
        try:
            with self.graph.naming(op.name):
                found = as_dilated(op, self._to_batches) if op.type == "BatchToSpaceND" else None
                if found is None:
                    found = rules.decompose(*op.signature.group_inputs(op.inputs, op.attrs))
        except Error:
            return results  # Its kernel will say what is wrong, if the run gets there.
        if found is None:
            return results
        if op.type == "SpaceToBatchND":
            self._to_batches[found] = op
        items = [found] if op.signature.has_single_output else found
        news = [self.graph.convert(new, old.dtype) for new, old in zip(items, results, strict=True)]
        read = {*news, *(x for new in self.graph.nodes[op.index + 1 :] for x in new.inputs)}
        self.bypassed += [x.op for x in op.inputs if x not in read and x.op.type != "Const"]
        return news


def _can_decompose(op: Operation, lowered: frozenset[DType]) -> bool:
    if not op.inputs or not op.outputs or not is_static(op.outputs[0].spec.shape):
        return False
    # The scales of quantised ops are float64 constants.
    data = [x for x in op.inputs if (x.op.type, x.dtype.name) != ("Const", "float64")] or op.inputs
    is_plain = all(x.dtype in lowered and is_static(x.spec.shape) for x in data)
    return is_plain and hasattr(op.rules, "decompose")
