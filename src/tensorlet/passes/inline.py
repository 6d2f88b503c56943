"""The first pass: prunes, inlines calls, resolves handles and reads reference variables."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from tensorlet.core import dtypes, registry
from tensorlet.core.attrs import FunctionRef
from tensorlet.core.binding import complete_attrs
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import DeadlineExceededError, Error
from tensorlet.core.kernel import Kernel
from tensorlet.core.limits import check_deadline
from tensorlet.core.shapes import Shape
from tensorlet.core.signature import ref_flags
from tensorlet.core.spec import Array, Spec
from tensorlet.graph.body import ENTERS, EXITS, NEXT_ITERATIONS, Body
from tensorlet.graph.calls import CASES, IFS, WHILES, with_nested
from tensorlet.graph.implementations import on_cpu
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.rewriter import PlanGraph, Rewriter, Values, has_effect

MAX_INLINE_DEPTH = 64
MAX_REPEATED_NODES = 20_000
"""Functions that each call the next twice would unfold without bound; past this, calls stay."""

_PASS_THROUGH = frozenset(
    {"Identity", "IdentityN", "RefIdentity", "StopGradient", "PreventGradient", "Snapshot"}
)

_is_ref = attrgetter("is_ref")


def inline(body: Body, context: KernelContext) -> Body:
    """A linear body of the needed nodes alone, in which nothing is known of the inputs' shapes."""
    body, specs = _without_frames(body), [Spec(x.dtype) for x in body.inputs]
    inliner = _PairSelector(context)
    result = inliner.rewrite(body, specs)
    if inliner.is_stranded(result):
        result = Inliner(context).rewrite(body, specs)
    return _without_write_backs(result) if "AssignVariableOp" in result.graph.op_types else result


def _without_write_backs(body: Body) -> Body:
    """Drops the assignments of a variable's own value. Keras on JAX writes all its state back,
    which would make runs take turns, and keep weights from being precomputed."""
    kept: list[Operation] = []
    fresh: dict[int, list[Output]] = {}  # By variable, the reads since it last may have changed.
    for op in body.targets:
        handle = op.inputs[0].op if op.type in ("ReadVariableOp", "AssignVariableOp") else None
        if handle is not None and handle.type == "_Handle" and handle.attrs["resource"].size == 1:
            reads = fresh.setdefault(id(handle.attrs["resource"].flat[0]), [])
            if op.type == "ReadVariableOp":
                reads += op.outputs
            elif _unchecked(op.inputs[1]) in reads:
                continue
            else:
                reads.clear()
        elif fresh and _may_assign(op):
            fresh.clear()
        kept.append(op)
    return Body(body.graph, body.inputs, body.outputs, kept)


def _may_assign(op: Operation) -> bool:
    harmless = WHILES | IFS | CASES | {"ReadVariableOp", "DisableCopyOnRead", "Assert"}
    return any(node.type not in harmless and has_effect(node) for node in with_nested([op]))


def _unchecked(x: Output) -> Output:
    while x.op.type == "EnsureShape":
        x = x.op.inputs[0]
    return x


def _without_frames(body: Body) -> Body:
    if body.graph.op_types.isdisjoint(ENTERS | EXITS | NEXT_ITERATIONS):
        return body
    from tensorlet.passes.frames import structure_frames

    return structure_frames(body)


def _has_shape(spec: Spec, shape: Shape) -> bool:
    if shape is None or spec.shape is None or len(shape) != len(spec.shape):
        return shape is None
    return all(wanted is None or wanted == found for wanted, found in zip(shape, spec.shape))


def _expansion(op: Operation, inputs: Sequence[Output]) -> Any:
    try:
        return op.rules.expansion([x.spec for x in inputs])  # type: ignore[union-attr]
    except DeadlineExceededError:
        raise
    except Error:
        return None  # Its kernel will say what is wrong, if the run gets there.


class Inliner(Rewriter):
    def __init__(self, context: KernelContext) -> None:
        super().__init__()
        self.context = context
        self._partly_used: dict[Operation, list[int]] = {}
        self._open_functions: list[Any] = []
        self._inlined: set[Any] = set()
        self._repeated_nodes = 0

    def visit(self, op: Operation, inputs: Sequence[Output]) -> Values:
        inputs = self.read_inputs(op, inputs)
        if op.type in _PASS_THROUGH:
            return inputs
        if op in self._partly_used:
            return self._visit_pruned(op, inputs, self._partly_used[op])
        if op.type == "EnsureShape" and _has_shape(inputs[0].spec, op.attrs["shape"].dims):
            return inputs
        function = _expansion(op, inputs) if op.expands else op.callee
        if function is not None and self.can_inline(function, op, inputs):
            return self.inline(function, op, inputs)
        handles = None if inputs else self._known_handles(op)
        if handles is not None:
            return [self.handle(*pair) for pair in zip(handles, op.outputs)]
        return self.visit_plain(op, inputs)

    def splice(self, body: Body, inputs: Sequence[Output]) -> Values:
        if not isinstance(body.graph, PlanGraph) and body.graph.op_types & {"If", "Case"}:
            from tensorlet.passes.branches import partly_used_branches

            self._partly_used |= partly_used_branches(body)
        return super().splice(body, inputs)

    def _visit_pruned(self, op: Operation, inputs: Sequence[Output], used: list[int]) -> Values:
        from tensorlet.passes.branches import pruned_attrs

        name = self.prefix + op.name
        new = self.adopt(self.graph.insert(op.signature, pruned_attrs(op, used), name, inputs))
        results = dict(zip(used, new.outputs))
        return [results.get(index) for index in range(len(op.outputs))]

    def visit_plain(self, op: Operation, inputs: Sequence[Output]) -> Values:
        """Visits a node that stays, unless a later pass knows better."""
        return self.copy(op, inputs).outputs

    def can_inline(self, function: Any, op: Operation, inputs: Sequence[Output]) -> bool:
        body = function.body
        return (
            len(self._open_functions) < MAX_INLINE_DEPTH
            and (function not in self._inlined or self._repeated_nodes < MAX_REPEATED_NODES)
            and all(function is not other for other in self._open_functions)
            and [x.dtype for x in body.inputs] == [x.dtype for x in inputs]
            and [y.dtype for y in body.outputs] == [y.dtype for y in op.outputs]
        )

    def inline(self, function: Any, op: Operation, inputs: Sequence[Output]) -> Values:
        if function in self._inlined:
            check_deadline()
            self._repeated_nodes += len(function.body.graph.nodes)
        self._inlined.add(function)
        outer_prefix = self.prefix
        self.prefix = f"{outer_prefix}{op.name}/"
        self._open_functions.append(function)
        results = self.splice(_without_frames(function.body), inputs)
        self._open_functions.pop()
        self.prefix = outer_prefix
        return results

    def handle(self, resource: Array, like: Output) -> Output:
        op_type = "_RefHandle" if like.is_ref else "_Handle"
        return self.emit(op_type, self.prefix + like.op.name, T=like.dtype, resource=resource)

    def read_inputs(self, op: Operation, sources: Values) -> Values:
        if not any(map(_is_ref, sources)):
            return sources
        takes_ref = ref_flags(op.signature.inputs, op.attrs)
        return [x if is_kept else self.read(x) for x, is_kept in zip(sources, takes_ref)]

    def copy(
        self, op: Operation, inputs: Sequence[Output], controls: Sequence[Operation] = ()
    ) -> Operation:
        if op.function is None:
            return super().copy(op, inputs, controls)
        # The new graph has no library, so a call by name becomes one that holds its function.
        signature = registry.signature_of("StatefulPartitionedCall")
        attrs = {
            "Tin": tuple(x.dtype for x in inputs),
            "Tout": tuple(y.dtype for y in op.outputs),
            "f": FunctionRef(op.type, function=op.callee),
        }
        complete_attrs(signature, attrs)
        name = self.prefix + op.name
        return self.adopt(self.graph.insert(signature, attrs, name, inputs, controls))

    def _known_handles(self, op: Operation) -> list[Array] | None:
        """The resources that a node without inputs gives in every run, if it is of that kind."""
        if op.type == "Const":
            return [op.attrs["value"]] if op.outputs[0].dtype is dtypes.resource else None
        if not getattr(registry.find_rules(op.type), "is_handle", False):
            return None
        try:
            rules = op.rules
            if rules is None or not rules.is_handle:
                return None
            with np.errstate(all="ignore"):
                return Kernel(rules, op.signature, op.attrs).compute(self.context, [])
        except Error as error:
            raise op.blame(error) from None


class _PairSelector(Inliner):
    """Takes the CPU's implementation of a forward function, and of its backward function.

    Each implementation hands other residuals from the one to the other. So placeholders stand for
    the residuals that the graph expects, and the backward call trades them for the real ones.
    """

    def __init__(self, context: KernelContext) -> None:
        super().__init__(context)
        self._residuals: dict[Output, Values] = {}

    def is_stranded(self, result: Body) -> bool:
        """Whether something other than a backward call needs the residuals that were replaced."""
        if not self._residuals:
            return False
        used = [*result.outputs, *(x for op in result.needed_nodes() for x in op.inputs)]
        return any(x in self._residuals for x in used)

    def inline(self, function: Any, op: Operation, inputs: Sequence[Output]) -> Values:
        part = function.role and function.role.part
        other = on_cpu(function, part) if part in ("forward", "backward") else None
        if other and part == "forward":
            results = self._forward(function, other, op, inputs)
            if results is not None:
                return results
        elif other and inputs and inputs[-1] in self._residuals:
            arguments = [x for x in inputs if x not in self._residuals]
            arguments += self._residuals[inputs[-1]]
            if self.can_inline(other, op, arguments):
                return super().inline(other, op, arguments)
        return super().inline(function, op, inputs)

    def _forward(
        self, function: Any, other: Any, op: Operation, inputs: Sequence[Output]
    ) -> Values | None:
        inference = on_cpu(function, "inference")
        if inference is None or other.input_dtypes != function.input_dtypes:
            return None
        shared, count = inference.output_dtypes, len(inference.output_dtypes)
        if not shared == other.output_dtypes[:count] == function.output_dtypes[:count]:
            return None
        results = super().inline(other, op, inputs)
        expected = [
            self.graph.insert_placeholder(Spec(y.dtype), op.name) for y in op.outputs[count:]
        ]
        self._residuals |= dict.fromkeys(expected, results[count:])
        return [*results[:count], *expected]
