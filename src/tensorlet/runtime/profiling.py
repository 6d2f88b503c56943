"""Where the time of a run goes, kernel by kernel."""

import math
import statistics
from collections.abc import Callable, Hashable, Sequence
from dataclasses import field
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core.context import KernelContext
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import UnimplementedError
from tensorlet.core.spec import Array, Spec
from tensorlet.executable.driver import Fault
from tensorlet.executable.schema import Node, resolved
from tensorlet.runtime import devices
from tensorlet.runtime.native import code
from tensorlet.runtime.native.dynamic import DynamicRegion
from tensorlet.runtime.plan import Plan
from tensorlet.runtime.program import Program
from tensorlet.runtime.regions import RegionStep

if TYPE_CHECKING:
    from tensorlet.executable.target import Target

_PEAK_ROUNDS = 200_000
_PEAK_TRIALS = 40


@dataclass(eq=False)
class KernelProfile:
    """A fused, compiled kernel, or one node on its reference kernel."""

    ops: str
    node: str
    result: str
    reason: str | None = None
    """Why it is not compiled; None if it is."""
    operations: int = 0
    """The arithmetic of one run, where the compiler counts it."""
    seconds: list[float] = field(default_factory=list)
    """Its time in each run."""

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass(frozen=True)
class Interval:
    kernel: KernelProfile
    start: float
    seconds: float
    operations: int


class Profiler:
    """Runs a program one kernel at a time, which adds a few microseconds to each."""

    def __init__(self, program: Program, context: KernelContext) -> None:
        if program.device != devices.CPU:
            raise UnimplementedError(f"only the CPU is profiled, not {program.device}")
        self._program = program
        self._context = context
        self._kernels: dict[Hashable, KernelProfile] = {}
        self.timeline: list[Interval] = []
        """The last run."""

    @property
    def kernels(self) -> list[KernelProfile]:
        """In the order in which they first ran."""
        return list(self._kernels.values())

    def run(self, inputs: Sequence[Array]) -> list[Any]:
        self.timeline = []
        program, values = self._program, list(inputs)
        while program is not None:
            plan = program.plan_for(values)
            with np.errstate(all="ignore"):
                values = plan.execute(self._context, values, partial(self._run_step, plan))
            program = plan.continuation
        by_kernel: dict[KernelProfile, list[Interval]] = {}
        for interval in self.timeline:
            by_kernel.setdefault(interval.kernel, []).append(interval)
        for kernel, intervals in by_kernel.items():
            kernel.seconds.append(sum(interval.seconds for interval in intervals))
            kernel.operations = sum(interval.operations for interval in intervals)
        return values

    def _run_step(
        self, plan: Plan, action: Any, context: KernelContext, inputs: Sequence[Any]
    ) -> Sequence[Any]:
        fault = None
        if isinstance(action, RegionStep):
            is_dynamic = isinstance(action.region, DynamicRegion)
            run = self._run_dynamic if is_dynamic else self._run_region
            outputs = run(action, context, action.with_state(inputs))
            if not isinstance(outputs, Fault):
                return outputs
            fault = outputs
        start = perf_counter()
        results = (
            action(context, inputs) if fault is None else action.recover(fault, context, inputs)
        )
        seconds = perf_counter() - start
        if action not in self._kernels:
            self._kernels[action] = (
                _reference(action.node, results, plan) if fault is None else _fallback(fault)
            )
        self.timeline.append(Interval(self._kernels[action], start, seconds, 0))
        return results

    def _run_dynamic(
        self, action: RegionStep, context: KernelContext, inputs: Sequence[Any]
    ) -> list[Array] | Fault:
        """Most of its nodes take less time than a look at the clock, so they share one entry."""
        start = perf_counter()
        results = action.region.run(context, inputs)
        seconds = perf_counter() - start
        if not isinstance(results, Fault):
            if action.region not in self._kernels:
                self._kernels[action.region] = KernelProfile(*action.region.label)
            self.timeline.append(Interval(self._kernels[action.region], start, seconds, 0))
        return results

    def _run_region(
        self, action: RegionStep, context: KernelContext, inputs: Sequence[Any]
    ) -> list[Array] | Fault:
        ends: list[tuple[int, float]] = []
        start = perf_counter()
        results = action.region.run(
            context, inputs, lambda index: ends.append((index, perf_counter()))
        )
        table, last = action.region.table, -1
        for index, end in ends:
            label = table.labels[index]
            if (action, label) not in self._kernels:
                self._kernels[action, label] = KernelProfile(*label)
            kernel = self._kernels[action, label]
            # A long step comes in slices.
            operations = resolved(table.operations[index], action.region.values) * (index != last)
            self.timeline.append(Interval(kernel, start, end - start, operations))
            start, last = end, index
        return results


def _reference(node: Node, results: Sequence[Any], plan: Plan) -> KernelProfile:
    pairs = zip(node.signature.output_dtypes(node.attrs), results)
    result = next((str(Spec(dtype, getattr(y, "shape", None))) for dtype, y in pairs), "")
    reason = plan.executable.reasons.get(node.name, "this part of the model is not compiled")
    return KernelProfile(node.type, node.name, result, reason)


def _fallback(fault: Fault) -> KernelProfile:
    return KernelProfile("a compiled region", fault.node, "", fault.code.meaning)


def time_calls(call: Callable[[], object], seconds: float, runs: int | None = None) -> list[float]:
    """The time of each of `runs` calls, or of as many as fit in `seconds`: 3 to 1,000."""
    times: list[float] = []
    stop = perf_counter() + seconds
    while len(times) < (runs or 3) or (not runs and len(times) < 1000 and perf_counter() < stop):
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return times


def peak_flops(target: "Target") -> float:
    """The float32 operations per second that one core reaches at best."""
    from tensorlet.backends.cpu.codegen import jit
    from tensorlet.backends.cpu.kernels.peak import CHAINS, PeakKernel

    loaded = code.load(jit.compiled(PeakKernel(), target))
    values = np.full((CHAINS + 1, target.lanes), 0.5, np.float32)
    arguments = np.array([_PEAK_ROUNDS, values.ctypes.data], np.int64)
    call = partial(code.callable_of(loaded), arguments.ctypes.data)
    return 2 * CHAINS * target.lanes * _PEAK_ROUNDS / min(time_calls(call, 0, _PEAK_TRIALS))


def trace_events(timeline: Sequence[Interval]) -> dict[str, Any]:
    """A run in the Trace Event format, which Perfetto and chrome://tracing open."""
    events = [
        {
            "name": interval.kernel.ops,
            "cat": "compiled" if interval.kernel.reason is None else "reference",
            "ph": "X",
            "pid": 1,
            "tid": 1,
            "ts": round((interval.start - timeline[0].start) * 1e6, 3),
            "dur": math.floor(interval.seconds * 1e9) / 1e3,
            "args": {"node": interval.kernel.node, "result": interval.kernel.result},
        }
        for interval in timeline
    ]
    return {"traceEvents": events, "displayTimeUnit": "ms"}
