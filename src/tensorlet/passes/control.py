"""Turns pure loops and branches of static shapes into `_Loop` and `_Branch`.

As for `_Scan`, their functions are spliced into the outer graph, so variables and constants are
read outside. But a body may never run, so only work that cannot fail moves out of it. Within one,
a list is a tensor of its rows, and the writes to a TensorArray go to a log.
"""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes, registry
from tensorlet.core.context import KernelContext
from tensorlet.core.dispatch import raw
from tensorlet.core.resources import box
from tensorlet.core.shapes import is_static
from tensorlet.graph.body import Body
from tensorlet.graph.function import Function
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes import array_logs, sequences
from tensorlet.passes.array_logs import REPLAY, Log, logs_among
from tensorlet.passes.calls import CASES, IFS, WHILES, with_nested
from tensorlet.passes.conds import UNSTRUCTURED, with_structured_conds
from tensorlet.passes.counting import Counters, counters_of
from tensorlet.passes.guards import MERGES
from tensorlet.passes.inline import inline
from tensorlet.passes.loops import LoopLowerer, is_setting
from tensorlet.passes.rewriter import PlanGraph, Values

_OUTSIDE = frozenset({"Const", "_CellValue"})
_MOST_COPIED_ELEMENTS = 1 << 16
"""A longer list must be written in place, or each trip would cost more than it saves."""


class _StaysError(Exception):
    pass


class _Results(NamedTuple):
    """What a body leaves behind."""

    values: Sequence[Output]
    logs: dict[Output, Log]

    def tensors(self) -> list[Output]:
        """The same in plain tensors of static shapes."""
        rows = (sequences.rows_of_list(x) if x.dtype is dtypes.variant else x for x in self.values)
        found: list[Any] = [*rows, *(part for log in self.logs.values() for part in log)]
        if not all(x is not None and is_static(x.spec.shape) for x in found):
            raise _StaysError
        return found

    def holding(self, tensors: Sequence[Output]) -> "_Results":
        """The inverse of `tensors`."""
        parts = iter(tensors)
        values = [sequences.like(x, next(parts)) for x in self.values]
        return _Results(
            values, {key: Log(*(next(parts) for _ in Log._fields)) for key in self.logs}
        )

    def widened_to(self, other: "_Results") -> "_Results":
        """With rows for each list, and a log for each array, that has them in `other`."""
        values = list(map(sequences.with_rows_like, self.values, other.values))
        logs = {key: self.logs.get(key) or log.emptied(key) for key, log in other.logs.items()}
        return _Results(values, logs)

    def long_sequences(self) -> list[int]:
        """Which of `tensors` stand for one."""
        pairs = enumerate(self.tensors())
        held = (i for i, x in pairs if (x.spec.size or 0) > _MOST_COPIED_ELEMENTS)
        return [i for i in held if i >= len(self.values) or self.values[i].dtype is dtypes.variant]


class ControlLowerer(LoopLowerer):
    """For a back end that has loops and branches of its own."""

    nests_scans = True

    def __init__(self, context: KernelContext, takes: Callable[[Operation], bool]) -> None:
        super().__init__(context, self.accepts)
        self._takes = takes
        self._linear = cache(lambda f: Function(f.name, inline(f.body, context)))
        self._structured = cache(partial(with_structured_conds, make_linear=self._linear_body))
        self._first_inner_effect: int | None = None
        """Set while a body is being spliced."""
        self._most_trips: list[Callable[[], int | None]] = []
        """For each loop around it."""

    def accepts(self, nodes: Sequence[Operation], constant: Container[Operation]) -> bool:
        return all(map(self._takes, nodes))

    def may_run_early(self, op: Operation) -> bool:
        """Whether this node, of static shapes, cannot fail and is best run outside a body."""
        return False

    def is_worth_branching(self, nodes: Sequence[Operation]) -> bool:
        """Asked of a branch that is in no loop."""
        return True

    def splice(self, body: Body, inputs: Sequence[Output]) -> Values:
        if any(op.type in MERGES for op in body.graph.nodes):
            body = self._structured(self._linear_body(body))
        return super().splice(body, inputs)

    def _linear_body(self, body: Body) -> Body:
        is_whole = all(x.op.type == "Placeholder" for x in body.inputs)
        return (
            body if isinstance(body.graph, PlanGraph) and is_whole else inline(body, self.context)
        )

    def visit_plain(self, op: Operation, inputs: Sequence[Output]) -> Values:
        if self._first_inner_effect is not None and op.type.startswith(("TensorL", "TensorA")):
            with self.graph.naming(self.prefix + op.name):
                found = self._on_sequence(op, inputs)
            if found is not None:
                return [self.graph.convert(found, op.outputs[0].dtype)]
        return super().visit_plain(op, inputs)

    def _on_sequence(self, op: Operation, inputs: Sequence[Output]) -> Any:
        if self._loop is not None:
            return None  # A scan does better.
        if op.type not in ("TensorArrayWriteV3", "TensorArraySizeV3"):
            return sequences.on_rows(op, inputs)
        handle, log = inputs[0], self._logs().get(inputs[0])
        size = array_logs.size_if_untouched(handle, self.effects[: self._first_inner_effect])
        if size is None:
            return None
        can_grow = handle.op.attrs["dynamic_size"]
        if op.type == "TensorArraySizeV3":
            return log.size if log and can_grow else size
        _, index, item, flow = inputs
        if can_grow:
            # There is room for one write on each trip.
            bounds = [most_trips() for most_trips in self._most_trips]
            is_first = log is None or log.used.op.type == "Placeholder"
            size = math.prod(x or 0 for x in bounds) if is_first else 0
        log = log or array_logs.first_log(handle, size, item.spec)
        log = log.after(index, item) if log and size and index.spec.shape == () else None
        if log is None:
            return None
        log.record(handle)
        return flow

    def _logs(self) -> dict[Output, Log]:
        start = self._first_inner_effect
        return {} if start is None else logs_among(self.effects[start:])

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
        return self._attempt(self._as_loop, op, inputs)

    def _attempt(
        self, lower: Callable[..., _Results], op: Operation, inputs: Sequence[Output]
    ) -> Values | None:
        try:
            results = lower(op, inputs)
        except _StaysError:
            return None
        for handle, log in results.logs.items():
            log.record(handle)
        return results.values

    @contextmanager
    def _inside(self) -> Iterator[None]:
        """Within this, a body is spliced; it may have no effects other than on logs."""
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

    def _called(self, function: Function, op: Operation, inputs: Sequence[Output]) -> _Results:
        """Its results, and the logs that it changes. Its other effects are left to be judged."""
        first_effect = len(self.effects)
        values = self.inline(self._linear(function), op, inputs)
        if not all(map(self._is_sure, values)):
            raise _StaysError
        return _Results(values, logs_among(self.effects[first_effect:]))

    def _require_pure(self, first_effect: int) -> None:
        if any(op.type != REPLAY for op in self.effects[first_effect:]):
            raise _StaysError

    def _as_loop(self, op: Operation, inputs: Sequence[Output]) -> _Results:
        cond, body = (op.attrs[name].function for name in ("cond", "body"))
        if cond is None or body is None or not self.can_inline(self._linear(body), op, inputs):
            raise _StaysError
        if [x.dtype for x in cond.body.inputs] != [x.dtype for x in inputs]:
            raise _StaysError
        plain = self._linear(body).body
        varying = [i for i, y in enumerate(plain.outputs) if y is not plain.inputs[i]]

        def whole(state: _Results) -> list[Output]:
            by_place = dict(zip(varying, state.values))
            return [by_place.get(i, x) for i, x in enumerate(inputs)]

        def trip(state: _Results) -> tuple[_Results, _Results]:
            for handle, log in state.logs.items():
                log.record(handle)
            test = self._called(cond, op, whole(state))
            if test.logs or [(y.dtype, y.spec.shape) for y in test.values] != [(dtypes.bool, ())]:
                raise _StaysError
            counters = Counters(counters_of(plain, inputs, whole(state)))
            self._most_trips.append(partial(counters.most_trips, test.values[0]))
            try:
                after = self._called(body, op, whole(state))
            finally:
                self._most_trips.pop()
            return test, _Results([after.values[i] for i in varying], after.logs)

        start = _Results([inputs[i] for i in varying], {})
        if any(map(_is_on_sequence, with_nested(plain.graph.nodes))):
            # A first trip tells which arrays it writes, and the shapes of their items.
            earlier = _Results(start.values, self._logs())
            with self._inside():
                unknown = [x if x.dtype is dtypes.variant else self._any(x) for x in start.values]
                start = earlier.widened_to(trip(_Results(unknown, {}))[1])

        starts, first_node, first_effect = start.tensors(), len(self.graph.nodes), len(self.effects)
        with self._inside():
            state = list(map(self._any, starts))
            test, after = trip(start.holding(state))
            self._require_pure(first_effect)
        following = after.tensors()
        if not state or list(after.logs) != list(start.logs):
            raise _StaysError
        if _kinds(following) != _kinds(state):
            raise _StaysError
        if any(state[i] not in following[i].op.inputs[:1] for i in after.long_sequences()):
            raise _StaysError
        bodies, captured = self._bodies([test.values, following], state, first_node)
        attrs = {"cond": box(bodies[0]), "body": box(bodies[1])}
        final = start.holding(self._add("_Loop", op, [*starts, *captured], state, **attrs))
        return _Results(whole(final), final.logs)

    def _any(self, like: Output) -> Output:
        return self.graph.insert_placeholder(like.spec.without_value(), like.op.name)

    def _as_branch(self, op: Operation, inputs: Sequence[Output]) -> _Results:
        selector, *arguments = inputs
        if op.type in CASES:
            functions = [ref.function for ref in op.attrs["branches"]]
        else:
            functions = [op.attrs[name].function for name in ("else_branch", "then_branch")]
        wanted = dtypes.int32 if op.type in CASES else dtypes.bool
        if (selector.dtype, selector.spec.shape) != (wanted, ()) or None in functions:
            raise _StaysError
        if not all(self.can_inline(self._linear(f), op, arguments) for f in functions):
            raise _StaysError
        first_node, first_effect, earlier = len(self.graph.nodes), len(self.effects), self._logs()
        sides = []
        for function in functions:
            with self._inside():
                sides.append(self._called(function, op, arguments))
                self._require_pure(first_effect)

        widest = sides[0]._replace(logs={k: log for side in sides for k, log in side.logs.items()})
        for side in sides:
            widest = widest.widened_to(side._replace(logs=widest.logs))
        sides = [side._replace(logs=earlier | side.logs).widened_to(widest) for side in sides]
        groups = [side.tensors() for side in sides]
        like = groups[0]
        if not like or widest.long_sequences() or any(_kinds(x) != _kinds(like) for x in groups):
            raise _StaysError
        if not sequences.have_same_lists([side.values for side in sides]):
            raise _StaysError
        bodies, captured = self._bodies(groups, [], first_node)
        is_outermost = self._loop is None and self._first_inner_effect is None
        if is_outermost and not self.is_worth_branching(self.graph.nodes[first_node:]):
            raise _StaysError
        if selector.dtype is dtypes.bool:
            selector = raw.SelectV2(selector, np.int32(1), np.int32(0))
        sources = [selector, *captured]
        return sides[0].holding(self._add("_Branch", op, sources, like, bodies=box(tuple(bodies))))

    def _bodies(
        self, groups: Sequence[Sequence[Output]], state: Sequence[Output], first_node: int
    ) -> tuple[list[Body], list[Output]]:
        """A Body for each list of results, and what they read from outside."""
        results = [y for group in groups for y in group]
        needed = Body(self.graph, state, results).needed_nodes()
        inside = {x.op for x in state}
        fixed = {op for op in needed if op.type in _OUTSIDE or self._is_constant(op)}
        for op in needed:
            is_fixed = bool(op.inputs) and all(x.op in fixed for x in op.inputs)
            if op.index < first_node or op.type in _OUTSIDE:
                fixed.update([op] if is_fixed else [])
            elif (
                (state or is_fixed)
                and not any(x.op in inside for x in op.inputs)
                and all(is_static(x.spec.shape) for x in (*op.inputs, *op.outputs))
                and not self._is_guarded(op)
                and self.may_run_early(op)
            ):
                fixed.update([op] if is_fixed else [])
                if self._loop is not None and any(x.op in self._loop.inner for x in op.inputs):
                    self._loop.inner.add(op)
            else:
                inside.add(op)
        nodes = [op for op in needed if op in inside]
        constant = {op for op in needed if self._is_constant(op) and op not in inside}
        if any(map(self._is_guarded, nodes)) or not self.accepts(nodes, constant):
            raise _StaysError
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
            raise _StaysError
        return self.adopt(op).outputs


def _is_on_sequence(op: Operation) -> bool:
    return op.type in ("TensorListSetItem", "TensorArrayWriteV3")


def _kinds(tensors: Sequence[Output]) -> list[Any]:
    return [(tensor.dtype, tensor.spec.shape) for tensor in tensors]
