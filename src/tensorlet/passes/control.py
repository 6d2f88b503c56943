"""Turns pure loops and branches of static shapes into `_Loop` and `_Branch`.

As for `_Scan`, their functions are spliced into the outer graph, so variables and constants are
read outside. But a body may never run, so only work that cannot fail moves out of it. Within one,
a list is a tensor of its rows, and effects are carried as `carrying.py` tells.
"""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes, registry
from tensorlet.core.context import KernelContext
from tensorlet.core.dispatch import raw
from tensorlet.core.resources import box
from tensorlet.core.shapes import is_static
from tensorlet.graph.body import Body, topological_order
from tensorlet.graph.calls import CASES, IFS, WHILES, functions_of, with_nested
from tensorlet.graph.function import Function
from tensorlet.graph.guards import MERGES
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes import array_logs, sequences
from tensorlet.passes.array_logs import Log
from tensorlet.passes.carrying import CHECKS, Carried, Marks, StaysError, marks_among, subject_of
from tensorlet.passes.conds import UNSTRUCTURED, with_structured_conds
from tensorlet.passes.constant_folding import READS
from tensorlet.passes.counting import Counters, counters_of
from tensorlet.passes.inline import inline
from tensorlet.passes.loops import LoopLowerer, is_setting
from tensorlet.passes.rewriter import PlanGraph, Values

_OUTSIDE = frozenset({"Const", "_CellValue"})
_DEEPEST_LOOPS = 4
_LEAVING_TRACES = frozenset({"TensorListSetItem", "TensorArrayWriteV3", "Assert"})


class ControlLowerer(LoopLowerer):
    """For a back end that has loops and branches of its own."""

    nests_scans = True

    def __init__(self, context: KernelContext, takes: Callable[[Operation], bool]) -> None:
        super().__init__(context, self.accepts)
        self._takes = takes
        self._linear = cache(lambda f: Function(f.name, inline(f.body, context)))
        self._structured = cache(partial(with_structured_conds, make_linear=self._linear_body))
        self._fixed: set[Operation] = set()
        """The nodes that depend only on constants and variables."""
        self._first_inner_effect: int | None = None
        """Set while a body is being spliced."""
        self._most_iterations: list[Callable[[], int | None]] = []
        """For each loop around it."""

    @property
    def is_within_loop(self) -> bool:
        """Whether the body of a `_Loop` is being spliced."""
        return bool(self._most_iterations)

    def accepts(self, nodes: Sequence[Operation], constant: Container[Operation]) -> bool:
        return all(map(self._takes, nodes))

    def may_run_early(self, op: Operation) -> bool:
        """Whether this node, of static shapes, cannot fail and is best run outside a body."""
        return False

    def may_fail(self, op: Operation) -> bool:
        is_known = all(is_static(x.spec.shape) for x in (*op.inputs, *op.outputs))
        return super().may_fail(op) and not (is_known and self.may_run_early(op))

    def is_worth_branching(self, nodes: Sequence[Operation]) -> bool:
        """Asked of a branch that is in no loop."""
        return True

    def adopt(self, op: Operation) -> Operation:
        sources = [x.op for x in op.inputs]
        if sources and all(x.type in _OUTSIDE or x in self._fixed for x in sources):
            self._fixed.add(op)
        return super().adopt(op)

    def splice(self, body: Body, inputs: Sequence[Output]) -> Values:
        if any(op.type in MERGES for op in body.graph.nodes):
            are_known = tuple(x.spec.value is not None for x in inputs)
            body = self._structured(self._linear_body(body), are_known)
        return super().splice(body, inputs)

    def _linear_body(self, body: Body) -> Body:
        is_whole = all(x.op.type == "Placeholder" for x in body.inputs)
        return (
            body if isinstance(body.graph, PlanGraph) and is_whole else inline(body, self.context)
        )

    def leaves_trace(self, op: Operation) -> bool:
        """Whether this node may change the rows of a list, or leave a mark."""
        return op.type in _LEAVING_TRACES

    def mark(self, subject: Any, parts: Sequence[Output]) -> None:
        if subject is CHECKS:
            raw._Passed(*parts)
        else:
            raw._TensorArrayReplay(subject, *parts)

    def unchanged(self, subject: Any, like: Sequence[Output]) -> Sequence[Output]:
        """The tensors of a subject as it is now."""
        found = self._marks().get(subject)
        if found is not None:
            return found
        if subject is CHECKS:
            return [self.graph.convert(np.int32(0))]
        return array_logs.empty_log(subject, Log(*like).items.spec)

    def _marks(self) -> Marks:
        start = self._first_inner_effect
        return {} if start is None else marks_among(self.effects[start:])

    def visit_plain(self, op: Operation, inputs: Sequence[Output]) -> Values:
        if self._loop is None and op.type.startswith(("TensorL", "TensorA", "ConcatV2")):
            with self.graph.naming(self.prefix + op.name):
                found = self._on_sequence(op, inputs)
            if found is not None:
                return [self.graph.convert(found, op.outputs[0].dtype)]
        if op.type == "Assert" and self.is_within_loop and inputs[0].spec.shape == ():
            if not np.array_equal(inputs[0].spec.value, True):  # type: ignore[arg-type]
                self._check(op, *inputs)
            return []
        return super().visit_plain(op, inputs)

    def _check(self, op: Operation, condition: Output, *data: Output) -> None:
        known = tuple(x.spec.value for x in data)
        computed = [x for x in data if x.spec.value is None]
        attrs = {"summarize": op.attrs["summarize"], "known": box(known)}
        attrs["T"] = tuple(x.dtype for x in computed)
        sources = [*self.unchanged(CHECKS, ()), condition, *computed]
        self.mark(CHECKS, [self.emit("_Checked", self.prefix + op.name, sources, **attrs)])

    def _on_sequence(self, op: Operation, inputs: Sequence[Output]) -> Any:
        if self._first_inner_effect is None:
            return sequences.on_known_row(op, inputs)
        if op.type not in ("TensorArrayWriteV3", "TensorArraySizeV3"):
            return sequences.on_rows(op, inputs)
        handle, parts = inputs[0], self._marks().get(inputs[0])
        log = None if parts is None else Log(*parts)
        size = array_logs.size_if_untouched(handle, self.effects[: self._first_inner_effect])
        if size is None:
            return None
        can_grow = handle.op.attrs["dynamic_size"]
        if op.type == "TensorArraySizeV3":
            return log.size if log and can_grow else size
        _, index, item, flow = inputs
        if can_grow:
            # There is room for one write on each iteration.
            bounds = [most_iterations() for most_iterations in self._most_iterations]
            is_first = log is None or log.used.op.type == "Placeholder"
            size = math.prod(x or 0 for x in bounds) if is_first else 0
        log = log or array_logs.first_log(handle, size, item.spec)
        log = log.after(index, item) if log and size and index.spec.shape == () else None
        if log is None:
            return None
        self.mark(handle, log)
        return flow

    def visit_control(self, op: Operation, inputs: Sequence[Output]) -> Values | None:
        if op.type in WHILES:
            return self._visit_while(op, inputs)
        if op.type not in IFS and op.type not in CASES:
            return None
        if inputs[0].spec.shape == () and inputs[0].spec.value is not None:
            return None
        results = self._attempt(self._as_branch, op, inputs)
        if results is None and UNSTRUCTURED in op.attrs:
            nodes = op.attrs[UNSTRUCTURED]
            return super().splice(nodes, inputs[1 : 1 + len(nodes.inputs)])
        return results

    def as_open_loop(self, op: Operation, inputs: Sequence[Output]) -> Values | None:
        if self._nests_too_deeply(op):
            return None
        return self._attempt(self._as_loop, op, inputs)

    def _nests_too_deeply(self, loop: Operation) -> bool:
        """Each body is spliced a few times, so the work multiplies from one level to the next."""
        loops = [loop]
        for _ in range(_DEEPEST_LOOPS):
            functions = {function for op in loops for function in functions_of(op)}
            nodes = (op for function in functions for op in function.body.graph.nodes)
            loops = [op for op in with_nested(nodes, skipped=WHILES) if op.type in WHILES]
        return bool(loops)

    def _attempt(
        self, lower: Callable[..., Carried], op: Operation, inputs: Sequence[Output]
    ) -> Values | None:
        try:
            results = lower(op, inputs)
        except StaysError:
            return None
        with self.graph.naming(self.prefix + op.name):
            for subject, parts in results.marks.items():
                self.mark(subject, parts)
        return results.values

    @contextmanager
    def _inside(self) -> Iterator[None]:
        """Within this, a body is spliced; it may have no effects other than marks."""
        first_effect = len(self.effects)
        outer = self._loop, self.may_scan, self._first_inner_effect
        self.may_scan &= self.nests_scans or self._loop is None
        self._loop = None
        if self._first_inner_effect is None:
            self._first_inner_effect = first_effect
        try:
            yield
        finally:
            del self.effects[first_effect:]
            self._loop, self.may_scan, self._first_inner_effect = outer

    def _called(self, function: Function, op: Operation, inputs: Sequence[Output]) -> Carried:
        """Its results, and the marks that it leaves. Its other effects are left to be judged."""
        first_effect = len(self.effects)
        values = self.inline(self._linear(function), op, inputs)
        if not all(map(self._is_sure, values)):
            raise StaysError
        return Carried(values, marks_among(self.effects[first_effect:]))

    def _require_pure(self, first_effect: int) -> None:
        if any(
            subject_of(op) is None or self._is_guarded(op) for op in self.effects[first_effect:]
        ):
            raise StaysError

    def _as_loop(self, op: Operation, inputs: Sequence[Output]) -> Carried:
        cond, body = (op.attrs[name].function for name in ("cond", "body"))
        if cond is None or body is None or not self.can_inline(self._linear(body), op, inputs):
            raise StaysError
        if [x.dtype for x in cond.body.inputs] != [x.dtype for x in inputs]:
            raise StaysError
        plain = self._linear(body).body
        varying = [i for i, y in enumerate(plain.outputs) if y is not plain.inputs[i]]

        def whole(state: Carried) -> list[Output]:
            by_place = dict(zip(varying, state.values))
            return [by_place.get(i, x) for i, x in enumerate(inputs)]

        def iteration(state: Carried) -> tuple[Carried, Carried]:
            for subject, parts in state.marks.items():
                self.mark(subject, parts)
            test = self._called(cond, op, whole(state))
            if test.marks or [(y.dtype, y.spec.shape) for y in test.values] != [(dtypes.bool, ())]:
                raise StaysError
            counters = Counters(counters_of(plain, inputs, whole(state)))
            self._most_iterations.append(partial(counters.most_iterations, test.values[0]))
            try:
                after = self._called(body, op, whole(state))
            finally:
                self._most_iterations.pop()
            return test, Carried([after.values[i] for i in varying], after.marks)

        start = Carried([inputs[i] for i in varying], {})
        if any(map(self.leaves_trace, with_nested(plain.graph.nodes))):
            # A first iteration tells what it changes, and the shapes of the items of its lists.
            with self._inside():
                unknown = [x if x.dtype is dtypes.variant else self._any(x) for x in start.values]
                after = iteration(Carried(unknown, {}))[1]
            start = start.widened_to(after, self.unchanged)

        if not start.marks and any(x.type in READS for x in with_nested(cond.body.graph.nodes)):
            raise StaysError  # It may be waiting for another thread to set that variable.

        starts, first_node, first_effect = start.tensors(), len(self.graph.nodes), len(self.effects)
        with self._inside():
            state = list(map(self._any, starts))
            test, after = iteration(start.holding(state))
            self._require_pure(first_effect)
        following = after.tensors()
        if not state or list(after.marks) != list(start.marks):
            raise StaysError
        if _kinds(following) != _kinds(state):
            raise StaysError
        if any(state[i] not in following[i].op.inputs[:1] for i in after.too_large_to_copy()):
            raise StaysError
        bodies, captured = self._bodies([test.values, following], state, first_node)
        attrs = {"cond": box(bodies[0]), "body": box(bodies[1])}
        final = start.holding(self._add("_Loop", op, [*starts, *captured], state, **attrs))
        return Carried(whole(final), final.marks)

    def _any(self, like: Output) -> Output:
        return self.graph.insert_placeholder(like.spec.without_value(), like.op.name)

    def _as_branch(self, op: Operation, inputs: Sequence[Output]) -> Carried:
        selector, *arguments = inputs
        if op.type in CASES:
            functions = [ref.function for ref in op.attrs["branches"]]
        else:
            functions = [op.attrs[name].function for name in ("else_branch", "then_branch")]
        wanted = dtypes.int32 if op.type in CASES else dtypes.bool
        if (selector.dtype, selector.spec.shape) != (wanted, ()) or None in functions:
            raise StaysError
        if not all(self.can_inline(self._linear(f), op, arguments) for f in functions):
            raise StaysError
        first_node, first_effect = len(self.graph.nodes), len(self.effects)
        sides = []
        for function in functions:
            with self._inside():
                sides.append(self._called(function, op, arguments))
                self._require_pure(first_effect)

        widest = Carried(sides[0].values, {k: x for side in sides for k, x in side.marks.items()})
        for side in sides:
            widest = widest.widened_to(Carried(side.values, widest.marks), self.unchanged)
        sides = [side.widened_to(widest, self.unchanged) for side in sides]
        groups = [side.tensors() for side in sides]
        like = groups[0]
        if not like or widest.too_large_to_copy() or any(_kinds(x) != _kinds(like) for x in groups):
            raise StaysError
        if not sequences.have_same_lists([side.values for side in sides]):
            raise StaysError
        bodies, captured = self._bodies(groups, [], first_node)
        is_outermost = self._loop is None and self._first_inner_effect is None
        if is_outermost and not self.is_worth_branching(self.graph.nodes[first_node:]):
            raise StaysError
        if selector.dtype is dtypes.bool:
            selector = raw.SelectV2(selector, np.int32(1), np.int32(0))
        sources = [selector, *captured]
        return sides[0].holding(self._add("_Branch", op, sources, like, bodies=box(tuple(bodies))))

    def _bodies(
        self, groups: Sequence[Sequence[Output]], state: Sequence[Output], first_node: int
    ) -> tuple[list[Body], list[Output]]:
        """A Body for each list of results, and what they read from outside."""
        results = [y for group in groups for y in group]
        inside = {x.op for x in state}
        needed = topological_order(
            [y.op for y in results], lambda op: op.predecessors() if op.index >= first_node else ()
        )
        for op in needed:
            if op.index < first_node or op.type in _OUTSIDE:
                continue
            if not (
                (state or op in self._fixed)
                and not any(x.op in inside for x in op.inputs)
                and all(is_static(x.spec.shape) for x in (*op.inputs, *op.outputs))
                and not self._is_guarded(op)
                and self.may_run_early(op)
            ):
                inside.add(op)
            elif self._loop is not None and any(x.op in self._loop.inner for x in op.inputs):
                self._loop.inner.add(op)
        nodes = [op for op in needed if op in inside and op.type != "Placeholder"]
        constant = {op for op in needed if self._is_constant(op) and op not in inside}
        if any(map(self._is_guarded, nodes)) or not self.accepts(nodes, constant):
            raise StaysError
        read = dict.fromkeys([*(x for op in nodes for x in op.inputs), *results])
        captured = [x for x in read if x.op not in inside and (x in results or not is_setting(x))]
        return [Body(self.graph, [*state, *captured], group) for group in groups], captured

    def _add(
        self,
        op_type: str,
        replaced: Operation,
        sources: Sequence[Output],
        like: Sequence[Output],
        **attrs: Any,
    ) -> Sequence[Output]:
        attrs["Tin"] = tuple(x.dtype for x in sources[op_type == "_Branch" :])
        attrs["Tout"] = tuple(y.dtype for y in like)
        name = self.prefix + replaced.name
        op = self.graph.insert(registry.signature_of(op_type), attrs, name, sources)
        if not self._takes(op):
            raise StaysError
        return self.adopt(op).outputs


def _kinds(tensors: Sequence[Output]) -> list[Any]:
    return [(tensor.dtype, tensor.spec.shape) for tensor in tensors]
