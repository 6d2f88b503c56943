"""The walk that lowers a body. It folds constants, offers each node to rules, and decomposes it.

This is one walk, since a shape is only known once the nodes before it are folded and lowered.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from tensorlet.core import registry
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.resources import Cell
from tensorlet.core.shapes import is_static
from tensorlet.graph.body import Body
from tensorlet.graph.function import Function
from tensorlet.graph.guards import MERGES
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.conds import with_structured_conds
from tensorlet.passes.constant_folding import Folder, is_handle, known_cell, may_write, stored_cell
from tensorlet.passes.decompose import Decomposer
from tensorlet.passes.inline import inline
from tensorlet.passes.open_loop import OpenLoop
from tensorlet.passes.rewriter import PlanGraph, Values, has_effect

Rule = Callable[["Walk", Operation, Sequence[Output]], Values | None]
"""What stands for the results of a node, given what stands for its inputs; None to decline."""

SOURCES = frozenset({"Const", "_CellValue"})

_Result = TypeVar("_Result")


class Capabilities(NamedTuple):
    """What lowering needs to know of a back end."""

    dtypes: frozenset[DType]
    takes: Callable[[Operation, Container[Operation]], bool]
    """Whether it can run this node, given the nodes that never change."""
    may_run_early: Callable[[Operation], bool] = lambda op: False
    """Whether this node, of static shapes, cannot fail and is best run outside a body."""
    is_worth_branching: Callable[[Sequence[Operation]], bool] = lambda nodes: True
    """Asked of a branch that is in no loop."""
    prefers_host: Callable[[Operation], bool] = lambda op: False
    """Whether this update of a variable is better left to its kernel, outside a loop."""
    nests_scans: bool = True
    rules: Sequence[Rule] = ()
    """Its own, which come first."""


class Scope(NamedTuple):
    """What encloses the nodes that are being visited."""

    scan: OpenLoop | None = None
    """The counted loop whose own body they are."""
    may_scan: bool = True
    first_effect: int | None = None
    """Within a `_Loop` or a `_Branch`: how many effects come before the outermost."""
    most_iterations: tuple[Callable[[], int | None], ...] = ()
    """For each `_Loop` around them."""


class Walk(Folder):
    def __init__(
        self, context: KernelContext, back_end: Capabilities, rules: Sequence[Rule]
    ) -> None:
        super().__init__(context)
        self.back_end = back_end
        self.scope = Scope()
        self.unrolled_nodes = 0
        self.fixed: set[Operation] = set()
        """The nodes that depend only on constants and variables."""
        self.linear = cache(lambda f: Function(f.name, inline(f.body, context)))
        self._rules = rules
        self._decomposer = Decomposer(back_end.dtypes, context.max_memory)
        self._structured = cache(partial(with_structured_conds, make_linear=self._linear_body))
        self._from_constants: set[Operation] = set()
        self._changes: dict[Cell | None, list[tuple[int, Operation]]] = defaultdict(list)
        """The effects on each variable, with their places. Some may have been taken back."""

    def attempt(self, lower: Callable[..., _Result | None], *arguments: Any) -> _Result | None:
        """Calls `lower`, and takes back its effects if it declines. Its pure nodes go unused."""
        first_effect = len(self.effects)
        if (result := lower(self, *arguments)) is None:
            del self.effects[first_effect:]
        return result

    @contextmanager
    def within(self, **changes: Any) -> Iterator[None]:
        outer, self.scope = self.scope, self.scope._replace(**changes)
        try:
            yield
        finally:
            self.scope = outer

    def is_constant(self, op: Operation) -> bool:
        return op.type == "Const" or (op in self._from_constants and not self.is_guarded(op))

    def is_guarded(self, op: Operation) -> bool:
        return self.graph.guards.touches(op)

    def accepts(self, nodes: Sequence[Operation], constant: Container[Operation]) -> bool:
        """Whether the back end can run these nodes as a body."""
        return all(not self.is_guarded(op) and self.back_end.takes(op, constant) for op in nodes)

    def splice(self, body: Body, inputs: Sequence[Output]) -> Values:
        if any(op.type in MERGES for op in body.graph.nodes):
            are_known = tuple(x.spec.value is not None for x in inputs)
            body = self._structured(self._linear_body(body), are_known)
        return self.splice_as_it_is(body, inputs)

    def splice_as_it_is(self, body: Body, inputs: Sequence[Output]) -> Values:
        return super().splice(body, inputs)

    def _linear_body(self, body: Body) -> Body:
        is_whole = all(x.op.type == "Placeholder" for x in body.inputs)
        is_linear = is_whole and isinstance(body.graph, PlanGraph)
        return body if is_linear else inline(body, self.context)

    def visit_plain(self, op: Operation, inputs: Sequence[Output]) -> Values:
        with self.graph.naming(self.prefix + op.name):
            for rule in self._rules:
                if (results := rule(self, op, inputs)) is not None:
                    return results
        return super().visit_plain(op, inputs)

    def settle(self, op: Operation) -> Values:
        scan = self.scope.scan
        if scan is not None and (hoisted := scan.hoisted(op)) is not None:
            return hoisted
        results = super().settle(op)
        if results is not op.outputs:
            return results
        return self._decomposer.rewrite(op, self.must_stay, self.bypassed) or results

    def adopt(self, op: Operation) -> Operation:
        sources, scan, place = [x.op for x in op.inputs], self.scope.scan, len(self.effects)
        if scan is not None and not scan.inner.isdisjoint(sources):
            scan.inner.add(op)
        if sources and all(x.type in SOURCES or x in self.fixed for x in sources):
            self.fixed.add(op)
            is_pure = registry.can_run(op.type) and not has_effect(op)
            if is_pure and all(map(self.is_constant, sources)):
                self._from_constants.add(op)
        super().adopt(op)
        if len(self.effects) > place and may_write(op):
            for source in filter(is_handle, op.inputs):
                self._changes[known_cell(source)].append((place, op))
        return op

    def set_aside(self) -> Iterable[Output]:
        return () if self.scope.scan is None else self.scope.scan.rows_and_items()

    def may_fail(self, op: Operation) -> bool:
        is_known = all(is_static(x.spec.shape) for x in (*op.inputs, *op.outputs))
        return super().may_fail(op) and not (is_known and self.back_end.may_run_early(op))

    def is_written(self, cell: Cell) -> bool:
        return self._last_change(cell) is not None

    def value_at_start(self, handle: Output, dtype: DType) -> Output | None:
        """A read after a store takes the store's input."""
        cell = known_cell(handle)
        change = None if cell is None else self._last_change(cell)
        if change is None or stored_cell(change) is None or self.is_guarded(change):
            return super().value_at_start(handle, dtype)
        stored = change.inputs[1]
        return stored if stored.dtype is dtype and not self.variables.may_write_any else None

    def _last_change(self, cell: Cell) -> Operation | None:
        changes = self._changes[cell]
        while changes:
            place, op = changes[-1]
            if place < len(self.effects) and self.effects[place] is op:
                return op
            changes.pop()
        return None
