"""The pass that prepares a body for the compiler."""

from collections.abc import Container, Sequence

from tensorlet.backends.cpu import primitives
from tensorlet.core.context import KernelContext
from tensorlet.core.spec import Spec
from tensorlet.graph.body import Body
from tensorlet.graph.calls import with_nested
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.assignments import AssignmentLowerer
from tensorlet.passes.constant_folding import known_cell
from tensorlet.passes.rewriter import Values
from tensorlet.passes.shards import STITCHES, as_selection
from tensorlet.passes.staging import VIEWS

_PREPARING = frozenset({"Cast", "Dequantize", "Range"})
"""These make weights, of dtypes that the compiler may not have."""
_MOVING = VIEWS | {"ConcatV2", "PadV2"}
_LARGE_TENSOR = 1 << 16


class CompilerLowerer(AssignmentLowerer):
    nests_scans = False

    def __init__(self, context: KernelContext) -> None:
        super().__init__(context, lambda op: primitives.unsupported_reason(op, ()) is None)

    def rewrite(self, body: Body, specs: Sequence[Spec] | None = None) -> Body:
        types = {op.type for op in with_nested(body.graph.nodes)}
        self._waits_for_threads = any("PyFunc" in x or "Iterator" in x for x in types)
        return super().rewrite(body, specs)

    def follows(self, op: Operation, variable: Output) -> bool:
        """A run holds the locks of the variables that it updates, so it must not wait for others.

        NumPy adds to a few rows in place, which their decomposition would not.
        """
        is_sparse = "Scatter" in op.type and not op.type.endswith("Update")
        if op.type in ("Assign", "AssignVariableOp") or not (is_sparse or self._waits_for_threads):
            return True
        cell = known_cell(variable)
        return self.is_within_loop and any(x is cell for _, x in self.context.resources)

    def visit_plain(self, op: Operation, inputs: Sequence[Output]) -> Values:
        if op.type in ("FloorDiv", "FloorMod") and self.is_within_loop:
            x, divisor = inputs
            is_data = divisor.dtype.is_integer and divisor.spec.value is None
            if is_data and divisor.spec.size == 1 and divisor.dtype in self.lowered_dtypes:
                inputs = [x, self.emit("_NonZero", op.name, [divisor], T=divisor.dtype)]
        return super().visit_plain(op, inputs)

    def settle(self, op: Operation) -> Values:
        if op.type in STITCHES and op.outputs[0].dtype in self.lowered_dtypes:
            with self.graph.naming(op.name):
                if (found := as_selection(op)) is not None:
                    return [found]
        return super().settle(op)

    def accepts(self, nodes: Sequence[Operation], constant: Container[Operation]) -> bool:
        return all(primitives.unsupported_reason(op, constant) is None for op in nodes)

    def may_run_early(self, op: Operation) -> bool:
        if op.type in ("Slice", "StridedSlice") and op.inputs[1].spec.value is None:
            return False
        if op.type in _PREPARING:
            return all(x.op.type == "Const" for x in op.inputs[1:])
        return self._takes(op) and (op.type in _MOVING or op.type not in primitives.OTHERS)

    def is_worth_branching(self, nodes: Sequence[Operation]) -> bool:
        """Work on large tensors gains more from a plan of its own, where it is simplified."""
        work = (op for op in nodes if op.type in primitives.ANCHORS)
        return all((op.outputs[0].spec.size or 0) < _LARGE_TENSOR for op in work)
