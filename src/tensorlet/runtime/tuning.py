"""Times the schedules that give equal bits, layer by layer, and keeps the quickest."""

import statistics
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tensorlet.core.context import KernelContext
from tensorlet.core.spec import Array
from tensorlet.executable.policy import ANY_NODE, KNOBS
from tensorlet.runtime.profiling import Profiler
from tensorlet.runtime.program import Program

ROUND_SECONDS = 1.0
"""For each candidate."""
_FEWEST_ROUNDS = 5
_NEEDED_GAIN = 0.97


def tune(program: Program, context: KernelContext, inputs: Sequence[Array]) -> float:
    """Replaces the plan for such inputs if another is quicker. Returns the share of time left."""
    choices: dict[tuple[str, str], int] = {}
    for knob, values in KNOBS.items():
        candidates = [choices, *({**choices, (ANY_NODE, knob): value} for value in values)]
        usual, *others = _times([program.with_choices(x) for x in candidates], context, inputs)
        for node, seconds in usual.items():
            best, value = min((times[node] or seconds, x) for times, x in zip(others, values))
            if best < _NEEDED_GAIN * seconds:
                choices[node, knob] = value
    tuned = program.with_choices(choices)
    before, after = _times([program.with_choices({}), tuned], context, inputs)
    share = after.total() / before.total() if choices else 1
    if share < 1:
        program.adopt(tuned, inputs)
    return min(share, 1)


def _times(
    programs: Sequence[Program], context: KernelContext, inputs: Sequence[Array]
) -> list[Counter[str]]:
    """Of each program's nodes. They take turns, so that a busy moment hits all alike."""
    profilers = [Profiler(program, context) for program in programs]
    for program in programs:
        program.plan_for(inputs)
    stop, rounds = time.perf_counter() + ROUND_SECONDS * len(programs), 0
    while rounds < _FEWEST_ROUNDS or time.perf_counter() < stop:
        for profiler in profilers:
            profiler.run(inputs)  # This one brings its weights into the cache.
            profiler.run(inputs)
        rounds += 1
    totals: list[Any] = [Counter() for _ in programs]
    for total, profiler in zip(totals, profilers):
        for kernel in profiler.kernels:
            total[kernel.node] += statistics.median(kernel.seconds[1::2] or kernel.seconds)
    return totals
