"""Encodes a region's steps as the table that the driver walks."""

from collections.abc import Mapping, Sequence

import numpy as np

from tensorlet.backends.cpu.codegen import jit
from tensorlet.backends.cpu.codegen.emitter import NativeKernel
from tensorlet.backends.cpu.schedule.arena import padded_bytes, plan_arena
from tensorlet.backends.cpu.schedule.steps import (
    SHARED_NANOSECONDS,
    TRIAL_NANOSECONDS,
    Call,
    Callee,
    Iteration,
    PerTask,
    Step,
    counted_iterations,
)
from tensorlet.backends.cpu.views import Buffer, View
from tensorlet.core.errors import InternalError
from tensorlet.core.lengths import Length, Open, exported, is_below, is_open, larger
from tensorlet.executable.driver import (
    ARENA_BASE,
    MAX_ARGUMENTS,
    MOVE_WORDS,
    NO_BASE,
    SLICE_NANOSECONDS,
    Coordinate,
    GroupWord,
    Sharing,
    StepWord,
    When,
)
from tensorlet.executable.layouts import ceil_div
from tensorlet.executable.schema import ObjectCode, Table
from tensorlet.executable.target import Target

_CALL_NANOSECONDS = 15
"""What the driver spends on a call, which is most of the time of a loop over scalars."""


def encode(steps: Sequence[Step], target: Target, threads: int) -> Table:
    offsets, arena_bytes = plan_arena(steps, threads)
    numbers = {id(step): number for number, step in enumerate(steps)}
    headers: list[int] = []
    words = [0] * (len(steps) * StepWord.SIZE)
    relocations: dict[NativeKernel, list[int]] = {}
    is_shared = is_on_trial = 0
    for step in steps:
        iterations, (when, goal) = counted_iterations(step.loop), step.jump or (When.NEVER, step)
        slices = ceil_div(step.nanoseconds + 1, SLICE_NANOSECONDS * threads)
        overhead = _CALL_NANOSECONDS * sum(len(x.calls) * x.tasks for x in step.groups)
        always, on_trial = _sharing(step, iterations) if threads > 1 else (0, 0)
        is_shared, is_on_trial = larger(is_shared, always + on_trial), larger(is_on_trial, on_trial)
        headers += step.tasks, len(words), larger(ceil_div(step.tasks, slices), threads)
        headers += (
            (step.nanoseconds + overhead) // slices + 1,
            Sharing.NEVER + on_trial + 2 * always,
        )
        headers += when, numbers[id(goal)], iterations
        place = len(words)
        words += [0] * (len(step.groups) * GroupWord.SIZE)
        for group in step.groups:
            header = group.tasks, group.inner, group.middle, len(group.calls), len(words)
            words[place : place + GroupWord.SIZE] = header
            place += GroupWord.SIZE
            for call in group.calls:
                _add_call(words, relocations, call, offsets, group[1:], iterations)
    words[: len(headers)] = headers
    # Kernels that differ in their description may still come to the same code.
    by_code: dict[ObjectCode, list[int]] = {}
    for kernel, places in relocations.items():
        by_code.setdefault(jit.compiled(kernel, target), []).extend(places)
    open_words = {place: exported(x) for place, x in enumerate(words) if type(x) is Length}
    for place, word in open_words.items():
        words[place] = 0 if isinstance(word, Open) else word
    return Table(
        np.array(words, np.int64),
        {place: word.register for place, word in open_words.items() if isinstance(word, Open)},
        by_code,
        labels=[step.label for step in steps],
        operations=[exported(step.operations) for step in steps],
        arena_bytes=exported(arena_bytes),
        is_shared=exported(is_shared),
        is_on_trial=exported(is_on_trial),
    )


def _sharing(step: Step, iterations: int) -> tuple[int, int]:
    """Whether its tasks always go to other threads, and whether they do so on trial."""
    has_tasks, time = is_below(1, step.tasks), step.nanoseconds + 1
    if iterations == 1:
        return has_tasks * is_below(SHARED_NANOSECONDS - 1, time), 0
    always = is_below(TRIAL_NANOSECONDS.stop - 1, time)
    return has_tasks * always, has_tasks * (is_below(TRIAL_NANOSECONDS.start - 1, time) - always)


def _add_call(
    words: list[int],
    relocations: dict[NativeKernel, list[int]],
    call: Call,
    offsets: Mapping[Buffer, int],
    grid: Sequence[int],
    iterations: int,
) -> None:
    names, start = call.kernel.parameters, len(words)
    if len(names) > MAX_ARGUMENTS:
        raise InternalError(f"{call.kernel} has too many arguments")
    relocations.setdefault(call.kernel, []).append(start)
    words += 0, len(names), 0
    moves: list[int] = []
    for index, name in enumerate(names):
        value = call.arguments[name]
        if isinstance(value, View):
            value.verify(grid, iterations)
            buffer, size = value.buffer, value.dtype.size
            slot = ARENA_BASE if buffer.slot is None else buffer.slot
            words += value.offset * size + offsets.get(buffer, 0), slot
            for counter, step in enumerate((*value.per_task, value.per_iteration)):
                if is_open(step) or step:
                    moves += index, counter, step * size
            if buffer.is_per_worker:
                moves += index, Coordinate.WORKER, padded_bytes(buffer)
        elif isinstance(value, PerTask):
            words += value.first, NO_BASE
            moves += index, Coordinate.INNER, value.step
        elif isinstance(value, Iteration):
            words += 0, NO_BASE
            moves += index, Coordinate.ITERATION, 1
        elif isinstance(value, Callee):
            relocations.setdefault(value.kernel, []).append(len(words))
            words += 0, NO_BASE
        else:
            words += value, NO_BASE
    words[start + 2] = len(moves) // MOVE_WORDS
    words += moves
