"""Turns loops whose iterations can be counted ahead into `_Scan`, which a back end runs whole.

The body is spliced into the outer graph, on placeholders for what changes between iterations.
So whatever does not depend on those lies outside the loop by itself. Reading item `i` of a list
becomes a row of a stacked input, and writing one a row of a stacked result.

A counted loop that cannot be a `_Scan` is unrolled, if it has only a few iterations.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tensorlet.core import dtypes, registry
from tensorlet.core.context import KernelContext
from tensorlet.core.dispatch import raw
from tensorlet.core.resources import box
from tensorlet.core.shapes import is_static
from tensorlet.core.spec import Spec
from tensorlet.graph.body import Body
from tensorlet.graph.calls import WHILES
from tensorlet.graph.guards import SWITCHES
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes import sequences
from tensorlet.passes.counting import Counters, Progression, counters_of
from tensorlet.passes.inline import inline
from tensorlet.passes.lower import Lowerer
from tensorlet.passes.open_loop import OpenLoop
from tensorlet.passes.rewriter import Values, has_effect

_MOST_UNROLLED_ITERATIONS = 8
_MOST_UNROLLED_NODES = 2000
"""In one plan, however its loops nest."""

Accepts = Callable[[Sequence[Operation], Container[Operation]], bool]
"""Whether a back end can run these nodes as a loop's body, given the nodes that never change."""


class _StaysAWhileError(Exception):
    pass


class _Counted(NamedTuple):
    """A loop of known iterations."""

    body: Body
    current: list[Output]
    """Its variables, with a placeholder for each that varies."""
    varying: list[int]
    counters: dict[Output, Progression]
    """By placeholder."""
    iterations: int


class LoopLowerer(Lowerer):
    def __init__(self, context: KernelContext, accepts: Accepts) -> None:
        super().__init__(context)
        self._accepts = accepts
        self._loop: OpenLoop | None = None
        self._from_constants: set[Operation] = set()
        self._unrolled_nodes = 0
        self.may_scan = True

    def rewrite(self, body: Body, specs: Sequence[Spec] | None = None) -> Body:
        return sequences.without_unread_arrays(super().rewrite(body, specs))

    def visit_plain(self, op: Operation, inputs: Sequence[Output]) -> Values:
        with self.graph.naming(self.prefix + op.name):
            results = self.visit_control(op, inputs) if op.signature.function_attrs else None
            if results is not None:
                return results
            found = sequences.known_result(op, inputs)
            if found is None and self._loop is not None:
                found = self._loop.visit(op, inputs)
            if found is not None:
                return [self.graph.convert(found, op.outputs[0].dtype)]
        return super().visit_plain(op, inputs)

    def visit_control(self, op: Operation, inputs: Sequence[Output]) -> Values | None:
        """What stands for a node that calls functions; None if it stays."""
        return self._visit_while(op, inputs) if op.type in WHILES else None

    def as_open_loop(self, op: Operation, inputs: Sequence[Output]) -> Values | None:
        """What stands for a While, if the back end has loops that test a condition."""
        return None

    def adopt(self, op: Operation) -> Operation:
        if self._loop is not None and any(x.op in self._loop.inner for x in op.inputs):
            self._loop.inner.add(op)
        has_constant_inputs = op.inputs and all(self._is_constant(x.op) for x in op.inputs)
        if has_constant_inputs and registry.can_run(op.type) and not has_effect(op):
            self._from_constants.add(op)
        return super().adopt(op)

    def set_aside(self) -> Iterable[Output]:
        if self._loop is None:
            return ()
        return [*self._loop.stacked.values(), *(x.item for _, x in self._loop.writes.values())]

    def _is_constant(self, op: Operation) -> bool:
        return op.type == "Const" or (op in self._from_constants and not self._is_guarded(op))

    def _is_guarded(self, op: Operation) -> bool:
        return self.graph.guards.touches(op)

    def settle(self, op: Operation) -> Values:
        hoisted = None if self._loop is None else self._loop.hoisted(op)
        return super().settle(op) if hoisted is None else hoisted

    def _visit_while(self, op: Operation, inputs: Sequence[Output]) -> Values | None:
        outer, effect_count = self._loop, len(self.effects)
        counted = self._count(op, inputs)
        del self.effects[effect_count:]
        ways: list[Callable[[], Values | None]] = [lambda: self.as_open_loop(op, inputs)]
        if counted is not None:
            # Unrolling would repeat the loops and branches within, which gain nothing by it.
            is_straight = not any(map(_is_control, counted.body.graph.nodes))
            ways.insert(not is_straight, lambda: self._unroll(op, inputs, counted))
            if outer is None and self.may_scan and counted.iterations:
                ways.insert(0, lambda: self._scan(op, inputs, counted))
        for way in ways:
            try:
                if (results := way()) is not None:
                    return results
            except _StaysAWhileError:
                del self.effects[effect_count:]
            finally:
                self._loop = outer
        return None

    def _count(self, op: Operation, inputs: Sequence[Output]) -> _Counted | None:
        functions = [op.attrs[name].function for name in ("cond", "body")]
        if None in functions or len(functions[0].body.inputs) != len(inputs):
            return None
        if not self.can_inline(functions[1], op, inputs):
            return None
        cond, body = (inline(function.body, self.context) for function in functions)
        if len(cond.outputs) != 1:
            return None
        varying = [i for i, y in enumerate(body.outputs) if y is not body.inputs[i]]
        current = list(inputs)
        for i in varying:
            current[i] = self.graph.insert_placeholder(inputs[i].spec.without_value(), op.name)
        counters = counters_of(body, inputs, current)
        effect_count = len(self.effects)
        (condition,) = self.splice(cond, current)
        if condition is None or len(self.effects) > effect_count:
            return None
        iterations = Counters(counters).iterations(condition)
        return (
            None if iterations is None else _Counted(body, current, varying, counters, iterations)
        )

    def _unroll(self, op: Operation, inputs: Sequence[Output], counted: _Counted) -> Values:
        total = self._unrolled_nodes + counted.iterations * len(counted.body.graph.nodes)
        if counted.iterations > _MOST_UNROLLED_ITERATIONS or total > _MOST_UNROLLED_NODES:
            raise _StaysAWhileError
        self._unrolled_nodes = total
        values: Values = inputs
        for _ in range(counted.iterations):
            values = self.inline(op.attrs["body"].function, op, values)
            if not all(map(self._is_sure, values)):
                raise _StaysAWhileError
        return values

    def _scan(self, op: Operation, inputs: Sequence[Output], counted: _Counted) -> Values:
        body, current, varying, counters, iterations = counted
        inner = {current[i].op for i in varying}
        loop = self._loop = OpenLoop(self.graph, Counters(counters), iterations, inner)
        effect_count = len(self.effects)
        following = self.splice(body, current)
        if set(self.effects[effect_count:]) - loop.draws or any(y is None for y in following):
            raise _StaysAWhileError
        self._loop = None

        results = list(inputs)
        carried, written = [], []
        for i in varying:
            if current[i] in counters:
                counter, dtype, shape = (
                    counters[current[i]],
                    inputs[i].dtype,
                    inputs[i].spec.shape or (),
                )
                if Counters(counters).scalar(current[i], iterations + 1) is None:
                    raise _StaysAWhileError
                values = self.graph.convert(counter.values(iterations, dtype.dtype))
                loop.stacked[current[i]] = raw.Reshape(values, [iterations, *shape])
                results[i] = raw.Reshape(
                    self.graph.convert([counter.at(iterations)], dtype), np.array(shape, np.int32)
                )
            elif current[i] in loop.writes and loop.writes[current[i]][0] is following[i]:
                written.append(i)
            elif (
                is_static(inputs[i].spec.shape) and following[i].spec.shape == inputs[i].spec.shape
            ):
                carried.append(i)
            else:
                raise _StaysAWhileError
        writes = [loop.writes[current[i]][1] for i in written]
        if len(writes) != len(loop.writes):
            raise _StaysAWhileError
        outputs = self._add_scan(
            loop,
            {current[i]: inputs[i] for i in carried},
            [*(following[i] for i in carried), *(write.item for write in writes)],
            self.prefix + op.name,
        )
        for i, final in zip(carried, outputs):
            results[i] = final
        for i, write, rows in zip(written, writes, outputs[len(carried) :]):
            after = sequences.after_writes(inputs[i], write, rows)
            if after is None:
                raise _StaysAWhileError
            results[i] = after
        return results

    def _add_scan(
        self, loop: OpenLoop, starts: dict[Output, Output], results: list[Output], name: str
    ) -> Sequence[Output]:
        placeholders = [*starts, *loop.stacked]
        needed = Body(self.graph, placeholders, results).needed_nodes()
        nodes = [op for op in needed if op in loop.inner]
        if any(has_effect(op) or self._is_guarded(op) for op in nodes):
            raise _StaysAWhileError
        if not self._accepts(nodes, {op for op in needed if self._is_constant(op)}):
            raise _StaysAWhileError
        read = dict.fromkeys([*(x for op in nodes for x in op.inputs), *results])
        rows = [x for x in loop.stacked if x in read]
        captured = [
            x for x in read if x.op not in loop.inner and (x in results or not is_setting(x))
        ]
        if any(
            x.op.type == "Placeholder" and x not in placeholders for x in read if x.op in loop.inner
        ):
            raise _StaysAWhileError
        sources = [*starts.values(), *(loop.stacked[x] for x in rows), *captured]
        attrs = {
            "Tin": tuple(x.dtype for x in sources),
            "Tout": tuple(y.dtype for y in results),
            "body": box(Body(self.graph, [*starts, *rows, *captured], results)),
            "carried": len(starts),
            "stacked": len(rows),
        }
        sources.append(self.graph.convert(loop.iterations, dtypes.int32))
        return self.adopt(
            self.graph.insert(registry.signature_of("_Scan"), attrs, name, sources)
        ).outputs


def _is_control(op: Operation) -> bool:
    return op.type in SWITCHES or bool(op.signature.function_attrs)


def is_setting(source: Output) -> bool:
    """Whether it is a constant that can only describe work, as scales and a scalar's shape do."""
    return source.op.type == "Const" and (source.dtype is dtypes.float64 or not source.spec.size)
