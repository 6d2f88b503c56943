"""Turns pure loops and branches of static shapes into `_Loop` and `_Branch`.

As for `_Scan`, their functions are spliced into the outer graph, so variables and constants are
read outside. But no work moves out of a body, which may never run.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes, registry
from tensorlet.core.context import KernelContext
from tensorlet.core.dispatch import raw
from tensorlet.core.resources import box
from tensorlet.core.shapes import is_static
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.calls import CASES, IFS, WHILES
from tensorlet.passes.inline import inline
from tensorlet.passes.loops import LoopLowerer
from tensorlet.passes.rewriter import Values

_OUTSIDE = frozenset({"Const", "_CellValue"})


class ControlLowerer(LoopLowerer):
    """For a back end that has loops and branches of its own, and all the usual dtypes."""

    lowered_dtypes = LoopLowerer.lowered_dtypes | {
        *("float16", "bfloat16", "float64"),
        *("uint16", "uint32", "uint64"),
    }

    def __init__(self, context: KernelContext, takes: Callable[[Operation], bool]) -> None:
        super().__init__(context, lambda nodes, _: all(map(takes, nodes)))
        self._takes = takes

    def visit_control(self, op: Operation, inputs: Sequence[Output]) -> Values | None:
        results = super().visit_control(op, inputs)
        if results is not None:
            return results
        if op.type in WHILES:
            return self._as_loop(op, inputs)
        if op.type in IFS or op.type in CASES:
            return self._as_branch(op, inputs[0], inputs[1:])
        return None

    def _as_loop(self, op: Operation, inputs: Sequence[Output]) -> Values | None:
        cond, body = (op.attrs[name].function for name in ("cond", "body"))
        if cond is None or body is None or not self.can_inline(body, op, inputs):
            return None
        if [x.dtype for x in cond.body.inputs] != [x.dtype for x in inputs]:
            return None
        plain = inline(body.body, self.context)
        varying = [i for i, y in enumerate(plain.outputs) if y is not plain.inputs[i]]
        if not varying or not all(is_static(inputs[i].spec.shape) for i in varying):
            return None
        current = list(inputs)
        for i in varying:
            current[i] = self.graph.insert_placeholder(inputs[i].spec.without_value(), op.name)
        state = [current[i] for i in varying]

        def splice() -> list[Values]:
            following = self.inline(body, op, current)
            return [self.inline(cond, op, current), [following[i] for i in varying]]

        found = self._inner_bodies(splice, state)
        if found is None:
            return None
        (test, trip), captured = found
        if [(y.dtype, y.spec.shape) for y in test.outputs] != [(dtypes.bool, ())]:
            return None
        if _shapes(trip.outputs) != _shapes(state):
            return None
        sources = [*(inputs[i] for i in varying), *captured]
        finals = self._add("_Loop", op, sources, state, cond=box(test), body=box(trip))
        if finals is None:
            return None
        by_place = dict(zip(varying, finals))
        return [by_place.get(i, x) for i, x in enumerate(inputs)]

    def _as_branch(
        self, op: Operation, selector: Output, inputs: Sequence[Output]
    ) -> Values | None:
        if selector.spec.shape != () or selector.spec.value is not None:
            return None
        if op.type in CASES:
            functions = [ref.function for ref in op.attrs["branches"]]
        elif selector.dtype is dtypes.bool:
            functions = [op.attrs[name].function for name in ("else_branch", "then_branch")]
        else:
            return None
        if not all(f is not None and self.can_inline(f, op, inputs) for f in functions):
            return None
        found = self._inner_bodies(lambda: [self.inline(f, op, inputs) for f in functions], [])
        if found is None or not op.outputs:
            return None
        bodies, captured = found
        like = bodies[0].outputs
        if not all(map(is_static, _shapes(like))):
            return None
        if any(_shapes(body.outputs) != _shapes(like) for body in bodies):
            return None
        if selector.dtype is dtypes.bool:
            selector = raw.SelectV2(selector, np.int32(1), np.int32(0))
        return self._add("_Branch", op, [selector, *captured], like, bodies=box(tuple(bodies)))

    def _inner_bodies(
        self, splice: Callable[[], list[Values]], state: Sequence[Output]
    ) -> tuple[list[Body], list[Output]] | None:
        """A Body for each list of results that `splice` gives, and what they read from outside."""
        first_node, first_effect = len(self.graph.nodes), len(self.effects)
        outer_loop, self._loop = self._loop, None
        groups = splice()
        self._loop = outer_loop
        has_effects = len(self.effects) > first_effect
        del self.effects[first_effect:]
        results = [y for group in groups for y in group]
        if has_effects or not all(map(self._is_sure, results)):
            return None

        def is_inside(op: Operation) -> bool:
            return op.index >= first_node and op.type not in _OUTSIDE

        needed = Body(self.graph, state, results).needed_nodes()
        nodes = [op for op in needed if is_inside(op)]
        if any(self._is_guarded(op) or not self._takes(op) for op in nodes):
            return None
        read = dict.fromkeys([*(x for op in nodes for x in op.inputs), *results])
        # An empty constant, such as a scalar's shape, stays inside: it only describes work.
        captured = [x for x in read if not is_inside(x.op) and x not in state and _has_data(x)]
        return [Body(self.graph, [*state, *captured], group) for group in groups], captured

    def _add(
        self,
        op_type: str,
        replaced: Operation,
        sources: Sequence[Output],
        like: Sequence[Output],
        **attrs: Any,
    ) -> Values | None:
        attrs["Tin"] = tuple(x.dtype for x in sources)
        attrs["Tout"] = tuple(y.dtype for y in like)
        name = self.prefix + replaced.name
        op = self.graph.insert(registry.signature_of(op_type), attrs, name, sources)
        return self.adopt(op).outputs if self._takes(op) else None


def _shapes(tensors: Sequence[Output]) -> list[Any]:
    return [tensor.spec.shape for tensor in tensors]


def _has_data(source: Output) -> bool:
    return source.op.type != "Const" or bool(source.spec.size)
