"""A body that is ready to run, with its cache of plans."""

from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core import dtypes, limits
from tensorlet.core.collector import bulk_work
from tensorlet.core.context import KernelContext
from tensorlet.core.conversion import frozen
from tensorlet.core.errors import (
    DeadlineExceededError,
    InvalidArgumentError,
    ResourceExhaustedError,
)
from tensorlet.core.limits import current_run
from tensorlet.core.resources import Cell, Lock
from tensorlet.core.spec import Array, Spec
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation
from tensorlet.passes.calls import IFS, WHILES, with_nested
from tensorlet.passes.fold import known_cell
from tensorlet.passes.guards import SWITCHES
from tensorlet.passes.inline import inline
from tensorlet.passes.irregular import declared_part, is_bulky, is_irregular, is_long
from tensorlet.runtime import devices
from tensorlet.runtime.compiled import NativeBackEnd, find_target
from tensorlet.runtime.plan import Plan
from tensorlet.runtime.planner import BackEnd, make_plan
from tensorlet.runtime.splitting import is_heavy
from tensorlet.runtime.steps import DEAD
from tensorlet.runtime.turns import can_repeat

if TYPE_CHECKING:
    from tensorlet.runtime.runtime import Runtime

KEPT_PLANS = 32
"""A program keeps this many plans, and more while all of its runtime's fit in `PLAN_BYTES`."""
PLAN_BYTES = 512 << 20
PLANNING_SECONDS = 5.0
"""How long planning goes on whatever the timeout, so that a later call finds its plan. It doubles
each time that it is not enough."""
_LARGE_INPUT = 1 << 15
"""With this many elements, even a chain of elementwise ops may be worth compiling."""
_LARGE_REUSED_INPUT = 1 << 12
_MANY_NODES = 6
"""Each takes NumPy a few microseconds, however small it is."""

_size_of = attrgetter("size")


class Program:
    def __init__(
        self,
        runtime: "Runtime",
        body: Body,
        keyed_by_value: Sequence[int] = (),
        *,
        is_reused: bool = False,
    ) -> None:
        """Plans are specialised on the values of the small inputs at `keyed_by_value`.

        One that `is_reused`, as a loaded model's is, compiles light work too.
        """
        self._runtime = runtime
        self.device = devices.CPU
        self._output_names = [output.name for output in body.outputs]
        with bulk_work():
            self._body = inline(body, runtime.context)
        nodes = self._body.graph.nodes
        has_branches = any(op.type in SWITCHES or op.type in IFS for op in nodes)
        self._keyed_by_value = keyed_by_value
        self._keyed_by_item = [
            index
            for index, source in enumerate(body.inputs)
            if source.dtype is dtypes.resource or (source.dtype.is_bool and has_branches)
        ]
        self._cells = {cell for op in nodes for y in op.outputs[:1] if (cell := known_cell(y))}
        has_variables = self._cells or any(x.dtype is dtypes.resource for x in body.inputs)
        self._can_repeat = not has_variables or can_repeat(nodes)
        engine = runtime.engine
        self._is_irregular = engine != "reference" and any(map(is_irregular, nodes))
        self._is_long = self._is_irregular and is_long(nodes, is_reused=is_reused)
        self._declared = [source.spec.shape for source in body.inputs]
        is_reused = is_reused and not _takes_strings(nodes)
        # A graph of irregular ops keeps one plan for all lengths, unless it loops.
        self._is_reused = is_reused and (not self._is_irregular or _has_loop(nodes))
        self._always_compiles = engine == "compiled" or (
            engine == "auto"
            and (any(map(is_heavy, nodes)) or (self._is_reused and _is_slow_on_numpy(nodes)))
        )
        fewest_nodes = 1 if self._is_reused else 3
        self._may_compile = engine == "auto" and sum(bool(x.inputs) for x in nodes) >= fewest_nodes
        self._large_input = _LARGE_REUSED_INPUT if self._is_reused else _LARGE_INPUT
        self._plans: dict[Hashable, Plan] = {}
        self._lock = Lock()
        self._planning_seconds = PLANNING_SECONDS
        self._observer = limits.run_counted if runtime.meters_memory else None

    @property
    def nodes(self) -> Sequence[Operation]:
        """What a run executes, with its calls inlined."""
        return self._body.graph.nodes

    def run(self, inputs: Sequence[Array], timeout: float | None = None) -> list[Array]:
        """Runs on arrays of the inputs' dtypes, and returns arrays that the caller owns."""
        runtime = self._runtime
        if self._observer is not None and not limits.is_metered():
            with limits.metered(runtime.max_memory):
                return self.run(inputs, timeout)
        context = runtime.context if timeout is None else runtime.context_until(timeout)
        outer_run = current_run.set(context)
        try:
            since = Cell.latest_write
            if (began := runtime.turns.began) is not None:
                since = began
            plan = self.plan_for(inputs)
            if not plan.writes_variables and self._can_repeat:
                try:
                    if plan.sole_action is None or plan.continuation or timeout is not None:
                        results = self._run_plan(plan, context, inputs)
                    else:
                        results = plan.sole_action(context, inputs)  # type: ignore[assignment]
                    if Cell.latest_write == since or not self._was_written(since, inputs):
                        return results
                except InvalidArgumentError:
                    if not self._was_written(since, inputs):
                        raise
            outer_turn = runtime.turns.take(context.check_deadline)
            try:
                if Cell.latest_write != since:
                    plan = self.plan_for(inputs)
                return self._run_plan(plan, context, inputs)
            finally:
                runtime.turns.end(outer_turn)
        except MemoryError as error:
            raise ResourceExhaustedError(str(error) or "out of memory") from None
        except RecursionError:
            raise ResourceExhaustedError("the graph's functions are nested too deeply") from None
        finally:
            current_run.reset(outer_run)

    def _run_plan(self, plan: Plan, context: KernelContext, inputs: Sequence[Array]) -> list[Array]:
        results = _execute(plan, context, inputs, self._observer)
        is_owned = plan.gives_fresh_results and plan.continuation is None
        return results if is_owned else self._owned(results, inputs)

    def _was_written(self, since: int, inputs: Sequence[Array]) -> bool:
        cells = [*self._cells, *(_known_item(inputs[index]) for index in self._keyed_by_item)]
        return any(isinstance(cell, Cell) and cell.version > since for cell in cells)

    def _owned(self, results: list[Any], inputs: Sequence[Array]) -> list[Array]:
        seen = {id(array) for array in inputs}
        for index, array in enumerate(results):
            if array is DEAD:
                raise InvalidArgumentError(
                    f"{self._output_names[index]!r} has no value: it is on a branch not taken"
                )
            if array.base is not None or not array.flags.writeable or id(array) in seen:
                results[index] = array.copy()
            seen.add(id(array))
        return results

    def call(self, context: KernelContext, inputs: Sequence[Array]) -> list[Any]:
        """Runs within a kernel, so with warnings off. The results may be shared, or DEAD."""
        plan = self.plan_for(inputs)
        if plan.continuation is None:
            return plan.execute(context, inputs, self._observer)
        return _execute(plan, context, inputs, self._observer)

    def plan_for(self, inputs: Sequence[Array]) -> Plan:
        """The plan for such inputs, with its derived values up to date."""
        compiles = self._always_compiles or (
            self._may_compile and max(map(_size_of, inputs), default=0) >= self._large_input
        )
        key: tuple[Any, ...] = tuple([array.shape for array in inputs]) if compiles else ()
        by_rank = self._is_irregular and not compiles and (self._is_long or is_bulky(inputs))
        if by_rank:
            key = ("ranks", *map(declared_part, self._declared, inputs))
        if self._keyed_by_item or self._keyed_by_value:
            key += tuple([_known_item(inputs[index]) for index in self._keyed_by_item])
            key += tuple([inputs[index].tobytes() for index in self._keyed_by_value])
        plan = self._plans.get(key)
        while plan is None or not plan.refresh():
            with self._lock:
                if self._plans.get(key) in (None, plan):
                    self._plans.pop(key, None)  # So that the new one counts as the newest.
                    self._plans[key] = self._make_plan(inputs, compiles, by_rank)
                    self._make_room_for(self._plans[key])
                plan = self._plans[key]
        return plan

    def _make_room_for(self, plan: Plan) -> None:
        runtime, sizes = self._runtime, self._runtime.plan_bytes
        room = min(PLAN_BYTES, runtime.max_memory // 8)
        with runtime.weights.lock:
            sizes[plan] = plan.nbytes
            while len(self._plans) > KEPT_PLANS and sum(sizes.values()) > room:
                sizes.pop(self._plans.pop(next(iter(self._plans))), None)

    def _make_plan(self, inputs: Sequence[Array], compiles: bool, by_rank: bool) -> Plan:
        """A plan `by_rank` is for any lengths that vary, and compiles only dynamic regions."""
        pairs = zip(self._body.inputs, inputs, strict=True)
        specs = [Spec(source.dtype, array.shape if compiles else None) for source, array in pairs]
        if by_rank:
            shapes = map(declared_part, self._declared, inputs)
            specs = [Spec(spec.dtype, shape) for spec, shape in zip(specs, shapes)]
        items = [index for index in self._keyed_by_item if _known_item(inputs[index]) is not None]
        for index in (*items, *self._keyed_by_value):
            specs[index] = Spec(specs[index].dtype, inputs[index].shape, frozen(inputs[index]))
        try:
            with bulk_work(), limits.planning_for_at_least(self._planning_seconds):
                back_end = self._back_end(compiles) if compiles or by_rank else None
                plan, cut = make_plan(self._runtime, self._body, specs, back_end)
        except DeadlineExceededError:
            self._planning_seconds *= 2
            raise
        if cut is not None:
            plan.continuation = type(self)(self._runtime, cut.tail, cut.shape_inputs)
        return plan

    def _back_end(self, has_shapes: bool) -> BackEnd | None:
        target = find_target()
        if target is not None and self._is_irregular:
            from tensorlet.runtime.dynamic import DynamicBackEnd

            return DynamicBackEnd(self._runtime, target, has_shapes=has_shapes)
        if target is None:
            return None
        return NativeBackEnd(self._runtime, target, is_reused=self._is_reused)


def _execute(
    plan: Plan, context: KernelContext, inputs: Sequence[Array], observer: Any
) -> list[Any]:
    while True:
        if plan.uses_numpy:
            with np.errstate(all="ignore"):
                results = plan.execute(context, inputs, observer)
        else:
            results = plan.execute(context, inputs, observer)
        if plan.continuation is None:
            return results
        context.check_deadline()
        plan, inputs = plan.continuation.plan_for(results), results


def _takes_strings(nodes: Sequence[Operation]) -> bool:
    """Other than for the message of an assertion."""
    working = (op for op in with_nested(nodes) if op.type != "Assert")
    return any(x.dtype is dtypes.string for op in working for x in op.inputs)


def _has_loop(nodes: Sequence[Operation]) -> bool:
    return any(op.type in WHILES for op in with_nested(nodes))


def _is_slow_on_numpy(nodes: Sequence[Operation]) -> bool:
    """However small the tensors are."""
    working = [op for op in with_nested(nodes) if op.inputs]
    is_quantized = any(op.type.startswith("_Lite") for op in working)
    return len(working) >= _MANY_NODES or is_quantized or _has_loop(nodes)


def _known_item(array: Array) -> Hashable:
    """The predicate or variable that a plan is specialised on, if this array is one."""
    item = None if array.shape else array.item()
    return item if isinstance(item, bool | Cell) else None
