"""A body that is ready to run. It loads executables, and has the planner make those it lacks."""

import copy
import weakref
from collections.abc import Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from tensorlet.core import limits
from tensorlet.core.collector import bulk_work
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import (
    DeadlineExceededError,
    InvalidArgumentError,
    ResourceExhaustedError,
)
from tensorlet.core.forking import delaying_fork
from tensorlet.core.limits import current_run
from tensorlet.core.resources import Cell, Lock
from tensorlet.core.spec import Array
from tensorlet.executable.policy import BY_SHAPE, FOR_ALL, Choices, OpenAxes, Policy, known_item
from tensorlet.executable.schema import Executable, Tail
from tensorlet.executable.store import Store
from tensorlet.executable.target import Target
from tensorlet.graph.named_body import NamedBody
from tensorlet.runtime import devices
from tensorlet.runtime.families import Family
from tensorlet.runtime.native.arenas import Arenas
from tensorlet.runtime.native.host import find_target
from tensorlet.runtime.plan import Machinery, Plan
from tensorlet.runtime.steps import DEAD
from tensorlet.runtime.turns import Turns
from tensorlet.runtime.weights import Linker, Weights

if TYPE_CHECKING:
    from tensorlet.graph.body import Body
    from tensorlet.planner.analysis import Analysis
    from tensorlet.planner.backends import BackEnd

KEPT_PLANS = 32
"""A program keeps this many plans, and more while all of its runtime's fit in `PLAN_BYTES`."""
PLAN_BYTES = 512 << 20
SAVED_PLANS = 8
"""So many of them go to the cache on disk, which a stream of new lengths would only churn."""
PLANNING_SECONDS = 5.0
"""How long planning goes on whatever the timeout, so that a later call finds its plan. It doubles
each time that it is not enough."""


class PlanBytes:
    """Roughly what the living plans of a runtime take."""

    def __init__(self) -> None:
        self.total = 0
        self._sizes: dict[weakref.ref[Plan], int] = {}

    def add(self, plan: Plan) -> None:
        nbytes = self._sizes[weakref.ref(plan, self._remove)] = plan.nbytes
        self.total += nbytes

    def _remove(self, plan: weakref.ref[Plan]) -> None:
        self.total -= self._sizes.pop(plan)


class Shared(Protocol):
    """What the programs of one `Runtime` share."""

    engine: str
    precision: str
    threads: int
    device: str
    follows_nodes: bool
    max_memory: int
    meters_memory: bool
    turns: Turns
    arenas: Arenas
    weights: Weights
    plan_bytes: PlanBytes

    @property
    def context(self) -> KernelContext: ...
    def context_until(self, timeout: float) -> KernelContext: ...
    def on(self, device: str) -> "Shared": ...


class Program:
    def __init__(
        self,
        runtime: Shared,
        body: "Body | NamedBody",
        keyed_by_value: Sequence[int] = (),
        *,
        is_reused: bool = False,
        store: Store | None = None,
    ) -> None:
        """Plans are specialised on the values of the small inputs at `keyed_by_value`.

        One that `is_reused`, as a loaded model's is, compiles light work too. With `store`, it
        shares its executables with other processes.
        """
        self._runtime, self._store = runtime, store
        self.device = devices.CPU
        body = body if isinstance(body, NamedBody) else NamedBody.of(body)
        self._output_names = body.ends.outputs
        self._request: Any = body, keyed_by_value, is_reused
        self._plans: dict[Hashable, Plan] = {}
        self._families: dict[Hashable, Family] = {}
        self._lock = Lock()
        self._choices: Choices = {}
        self._planning_seconds = PLANNING_SECONDS
        self._observer = limits.run_counted if runtime.meters_memory else None
        policy: Policy | None = None if store is None else store.load()
        if policy is None:
            policy = self._analyzed().policy
            if store is not None:
                store.save(policy)
        self.policy = policy

    def _analyzed(self) -> "Analysis":
        if self._request is not None:
            from tensorlet.planner.analysis import Analysis

            (body, keyed_by_value, is_reused), runtime = self._request, self._runtime
            self._analysis = Analysis(
                body.get(), runtime.context, runtime.engine, keyed_by_value, is_reused=is_reused
            )
            self._request = None
        return self._analysis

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
            if not plan.writes_variables and self.policy.can_repeat:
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
        policy = self.policy
        cells = [*policy.cells, *(known_item(inputs[index]) for index in policy.keyed_by_item)]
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
        """The plan for such inputs, with its weights up to date."""
        key = self.policy.key_of(inputs)
        plan = self._plans.get(key)
        while plan is None or not plan.refresh():
            with self._lock:
                if self._plans.get(key) in (None, plan):
                    self._plans.pop(key, None)  # So that the new one counts as the newest.
                    self._plans[key] = self._new_plan(key, inputs, may_load=plan is None)
                    self._make_room_for(self._plans[key])
                plan = self._plans[key]
        return plan

    def with_choices(self, choices: Choices) -> "Program":
        """A twin that plans anew, and shares no executable with this one or the cache."""
        self._analyzed()
        twin = copy.copy(self)
        twin._plans, twin._families, twin._store, twin._choices = {}, {}, None, choices
        return twin

    def adopt(self, twin: "Program", inputs: Sequence[Array]) -> None:
        """Takes its plan for such inputs, into the cache too."""
        key = self.policy.key_of(inputs)
        plan = self._plans[key] = twin.plan_for(inputs)
        if (store := self._store_for(key)) is not None:
            store.save(plan.executable)

    def _make_room_for(self, plan: Plan) -> None:
        room = min(PLAN_BYTES, self._runtime.max_memory // 8)
        plan.refresh()
        self._runtime.plan_bytes.add(plan)
        while len(self._plans) > KEPT_PLANS and self._runtime.plan_bytes.total > room:
            del self._plans[next(iter(self._plans))]

    @delaying_fork()
    def _new_plan(self, key: tuple[Any, ...], inputs: Sequence[Array], *, may_load: bool) -> Plan:
        family = None
        if key[0] == BY_SHAPE and self.device == devices.CPU and not self.policy.is_irregular:
            family_key = (*(array.ndim for array in inputs), *key[1 + len(inputs) :])
            family = self._families.get(family_key)
            if family is None:
                store = self._store_for(("open", *family_key))
                family = self._families[family_key] = Family(key[1 : 1 + len(inputs)], store)
        store = self._store_for(key)
        plan = family.plan_for(inputs) if family is not None and may_load else None
        if plan is not None:
            return plan
        with bulk_work():
            executable: Executable | None = store.load() if store and may_load else None
            linker = Linker(self._runtime.weights)
            if family is not None and executable is None:
                if not may_load:
                    family.forget()
                plan = family.new_plan(inputs, partial(self._compile, key, inputs), self._loaded)
                if plan is not None:
                    return plan
            if executable is None:
                executable, linker = self._compile(key, inputs)
                if store is not None and len(self._plans) < SAVED_PLANS:
                    store.save(executable)
            plan = self._loaded(executable, linker)
        if (tail := executable.tail) is not None:
            plan.continuation = self._continuation(tail, store and store.within(tail.identity))
        return plan

    def _target(self, kind: str) -> Target | None:
        return None if kind == FOR_ALL or self.device != devices.CPU else find_target()

    def _store_for(self, key: tuple[Any, ...]) -> Store | None:
        if self._store is None:
            return None
        if any(isinstance(item, Cell) for item in key):
            names = {id(cell): name for name, cell in self._store.environment.resources}
            if any(isinstance(item, Cell) and id(item) not in names for item in key):
                return None
            key = tuple(names.get(id(item), item) for item in key)
        return self._store.within(self._target(key[0]), key)

    def _loaded(self, executable: Executable, linker: Linker | None = None) -> Plan:
        return Plan(executable, linker or Linker(self._runtime.weights), self._machinery())

    def _compile(
        self, key: tuple[Any, ...], inputs: Sequence[Array], axes: OpenAxes = ()
    ) -> tuple[Executable, Linker]:
        from tensorlet.planner.planning import make_executable

        runtime, kind, specs = self._runtime, key[0], self.policy.specs_of(key, inputs)
        linker = Linker(runtime.weights)
        try:
            with limits.planning_for_at_least(self._planning_seconds):
                body = self._analyzed().body
                back_end = None if kind == FOR_ALL else self._back_end(kind, self._target(kind))
                executable = make_executable(
                    body, specs, back_end, runtime.context, runtime.threads, linker.evaluate, axes
                )
        except DeadlineExceededError:
            self._planning_seconds *= 2
            raise
        return executable, linker

    def _back_end(self, kind: str, target: Target | None) -> "BackEnd | None":

        from tensorlet.planner.backends import CpuBackEnd, DynamicBackEnd

        if target is None:
            return None
        runtime, is_irregular = self._runtime, self.policy.is_irregular
        static = CpuBackEnd(
            runtime.context,
            target,
            runtime.threads,
            compiles_all=runtime.engine == "compiled",
            is_reused=self._analyzed().is_reused and not is_irregular,
            precision=runtime.precision,
            choices=self._choices,
        )
        if not is_irregular:
            return static
        return DynamicBackEnd(runtime.context, static, has_shapes=kind == BY_SHAPE)

    def _machinery(self) -> Machinery:
        return Machinery(self._runtime.arenas, self._runtime.max_memory)

    def _continuation(self, tail: Tail, store: Store | None) -> "Program":
        return Program(self._runtime, tail.body, tail.keyed_by_value, store=store)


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
