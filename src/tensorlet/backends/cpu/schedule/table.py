"""Steps of kernel calls, their place in one arena, and their encoding for the driver."""

import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import NamedTuple

import numpy as np

from tensorlet.backends.cpu.codegen import jit
from tensorlet.backends.cpu.codegen.jit import NativeKernel
from tensorlet.backends.cpu.views import Blocks, Buffer, View
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import InternalError
from tensorlet.core.windows import Window
from tensorlet.executable.driver import (
    ARENA_BASE,
    MAX_ARGUMENTS,
    NO_BASE,
    SLICE_NANOSECONDS,
    GroupWord,
    Sharing,
    StepWord,
    When,
)
from tensorlet.executable.layouts import ALIGNMENT, ceil_div, round_up
from tensorlet.executable.schema import Label, ObjectCode, Table
from tensorlet.executable.target import Target

SHARED_NANOSECONDS = 4000
"""The least estimated work for which other threads are worth their hand-over."""
TRIAL_NANOSECONDS = range(2000, 16_000)
"""Whether they are worth it for such a step of a counted loop is found by timing."""
_CALL_NANOSECONDS = 15
"""What the driver spends on a call, which is most of the time of a loop over scalars."""


class PerTask(NamedTuple):
    """An integer argument that grows from one task of a group to the next."""

    first: int
    step: int


class Iteration:
    """An integer argument that counts the iterations of a counted loop, and is 0 outside of one."""


class Callee(NamedTuple):
    """The address of a kernel that another one calls."""

    kernel: NativeKernel


Argument = int | PerTask | Iteration | Callee | View


class Call(NamedTuple):
    kernel: NativeKernel
    arguments: Mapping[str, Argument]
    """A view stands for its address, and must cover all that the kernel reaches through it."""

    def redirected(self, scratch: Mapping[Buffer, tuple[Buffer, int]]) -> "Call":
        """With some buffers replaced by scratch space that holds their elements from an offset."""
        arguments = dict(self.arguments)
        for name, view in arguments.items():
            if isinstance(view, View) and view.buffer in scratch:
                buffer, start = scratch[view.buffer]
                arguments[name] = replace(
                    view, buffer=buffer, offset=view.offset - start, per_task=0
                )
        return Call(self.kernel, arguments)


class Group(NamedTuple):
    """`tasks` tasks, each of which makes these calls in order."""

    calls: Sequence[Call]
    tasks: int = 1


class Banded(NamedTuple):
    """Another way to make a step's pictures: a band of rows at a time."""

    images: int
    window: Window
    """Down the pictures."""
    source: View | None
    """[images, height, width, channels], if a band reads it only through views of its own rows."""
    operands: Sequence[View]
    """What else it reads."""
    out: Buffer
    calls: Callable[[Blocks], Sequence[Call]]
    """Those for these rows, with a task for each picture."""
    is_product: bool


class Rowwise(NamedTuple):
    """Another way to make a step's matrices, each row of which needs only that row of `source`."""

    source: View
    out: View
    """Both end in rows and columns."""
    operands: Sequence[View]
    """What else it reads."""
    items_together: int
    """How many neighbouring matrices may be the tasks of one group."""
    calls: Callable[[Blocks, Blocks], Sequence[Call]]
    """Those for these matrices, one for each task, and these rows."""


class Jump(NamedTuple):
    when: When
    target: "Step"


@dataclass
class Step:
    """Tasks that may run at the same time. One without any is a jump, or a jump's target."""

    groups: Sequence[Group]
    nanoseconds: float
    """A rough estimate for one thread."""
    label: Label = field(default_factory=Label)
    operations: int = 0
    """The arithmetic of the plain way to compute it, for the profile."""
    loop: "Loop | None" = None
    banded: Banded | None = None
    rowwise: Rowwise | None = None
    jump: Jump | None = None

    @property
    def tasks(self) -> int:
        return sum(group.tasks for group in self.groups)

    @classmethod
    def fusing(cls, chain: Sequence["Step"], groups: Sequence[Group]) -> "Step":
        """One step whose tasks do all the work of these."""
        ops = " > ".join(step.label.ops for step in chain)
        return cls(
            groups,
            sum(step.nanoseconds for step in chain),
            Label(ops, chain[0].label.first_node, chain[-1].label.result),
            sum(step.operations for step in chain),
            chain[0].loop,
        )

    def buffers(self) -> Iterator[Buffer]:
        for group in self.groups:
            for call in group.calls:
                yield from (x.buffer for x in call.arguments.values() if isinstance(x, View))


@dataclass(eq=False)
class Loop:
    """Shared by the neighbouring steps that are repeated, or skipped, together."""

    iterations: int = 1
    """More than 1 only if they are counted, so that views can move from one to the next."""
    outer: "Loop | None" = None


def _outwards(loop: Loop | None) -> Iterator[Loop]:
    """It, and those around it."""
    while loop is not None:
        yield loop
        loop = loop.outer


def counted_iterations(loop: Loop | None) -> int:
    """Those of the counted loop that this is or lies in; 1 if there is none."""
    return max((each.iterations for each in _outwards(loop)), default=1)


def encode(steps: Sequence[Step], target: Target, threads: int) -> Table:
    offsets, arena_bytes = plan_arena(steps, threads)
    pieces: list[tuple[Step, int, list[tuple[Group, int, int]]]] = []
    first_piece: dict[int, int] = {}
    for step in steps:
        first_piece[id(step)] = len(pieces)
        pieces += [(step, 0, [])] if step.jump else [(step, *x) for x in _pieces(step, threads)]
    words = [0] * (len(pieces) * StepWord.SIZE)
    relocations: dict[NativeKernel, list[int]] = {}

    sharings = set()
    for index, (step, tasks, parts) in enumerate(pieces):
        cost = int(step.nanoseconds * tasks / max(step.tasks, 1)) + 1
        iterations = counted_iterations(step.loop)
        sharing = _sharing(cost, iterations) if threads > 1 and tasks > 1 else Sharing.NEVER
        sharings.add(sharing)
        cost += _CALL_NANOSECONDS * sum(len(group.calls) * count for group, _, count in parts)
        when, goal = step.jump or (When.NEVER, step)
        header = [
            tasks,
            len(words),
            cost,
            int(sharing),
            int(when),
            first_piece[id(goal)],
            iterations,
        ]
        words[index * StepWord.SIZE : (index + 1) * StepWord.SIZE] = header

        place = len(words)
        words += [0] * (len(parts) * GroupWord.SIZE)
        for group, first, count in parts:
            words[place : place + GroupWord.SIZE] = count, len(group.calls), len(words)
            place += GroupWord.SIZE
            for kernel, arguments in group.calls:
                names = kernel.parameters
                if len(names) > MAX_ARGUMENTS:
                    raise InternalError(f"{kernel} has too many arguments")
                relocations.setdefault(kernel, []).append(len(words))
                words += 0, len(names)
                for name in names:
                    value = arguments[name]
                    if isinstance(value, Callee):
                        relocations.setdefault(value.kernel, []).append(len(words))
                        value = 0
                    words += _argument(value, offsets, first, group.tasks, iterations)
    # Kernels that differ in their description may still come to the same code.
    by_code: dict[ObjectCode, list[int]] = {}
    for kernel, places in relocations.items():
        by_code.setdefault(jit.compiled(kernel, target), []).extend(places)
    owners = [step for step, _, _ in pieces]
    return Table(
        np.array(words, np.int64),
        by_code,
        labels=[step.label for step in owners],
        operations=[x.operations * (first_piece[id(x)] == i) for i, x in enumerate(owners)],
        arena_bytes=arena_bytes,
        is_shared=bool(sharings - {Sharing.NEVER}),
        is_on_trial=Sharing.ON_TRIAL in sharings,
    )


def _sharing(nanoseconds: int, iterations: int) -> Sharing:
    if iterations > 1 and nanoseconds in TRIAL_NANOSECONDS:
        return Sharing.ON_TRIAL
    return Sharing.ALWAYS if nanoseconds >= SHARED_NANOSECONDS else Sharing.NEVER


def _pieces(step: Step, threads: int) -> Iterator[tuple[int, list[tuple[Group, int, int]]]]:
    """Cuts a long step so that the driver can stop in it: (tasks, [(group, first, count)])."""
    slices = ceil_div(int(step.nanoseconds) + 1, SLICE_NANOSECONDS * threads)
    size = max(ceil_div(step.tasks, slices), threads)
    parts: list[tuple[Group, int, int]] = []
    room = size
    for group in step.groups:
        first = 0
        while first < group.tasks:
            count = min(group.tasks - first, room)
            parts.append((group, first, count))
            first, room = first + count, room - count
            if not room:
                yield size, parts
                parts, room = [], size
    if parts:
        yield size - room, parts


def _argument(
    value: int | PerTask | Iteration | View,
    offsets: Mapping[Buffer, int],
    first: int,
    tasks: int,
    iterations: int,
) -> tuple[int, int, int, int, int]:
    if isinstance(value, PerTask):
        return value.first + first * value.step, NO_BASE, value.step, 0, 0
    if isinstance(value, Iteration):
        return 0, NO_BASE, 0, 1, 0
    if not isinstance(value, View):
        return value, NO_BASE, 0, 0, 0
    value.verify(tasks, iterations)
    buffer, size = value.buffer, value.dtype.size
    start = (value.offset + first * value.per_task) * size + offsets.get(buffer, 0)
    slot = ARENA_BASE if buffer.slot is None else buffer.slot
    per_worker = _padded(buffer) if buffer.is_per_worker else 0
    return start, slot, value.per_task * size, value.per_iteration * size, per_worker


def _padded(buffer: Buffer) -> int:
    return round_up(buffer.nbytes, ALIGNMENT)


def plan_arena(steps: Sequence[Step], threads: int) -> tuple[dict[Buffer, int], int]:
    """An offset for each planned buffer, such that two that are in use together never overlap.

    Each takes the lowest gap that fits as it comes into use, so the same memory stays in cache.
    """
    spans: dict[Loop, range] = {}
    born: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    for index, step in enumerate(steps):
        for loop in _outwards(step.loop):
            spans[loop] = range(spans[loop].start if loop in spans else index, index + 1)
        for buffer in step.buffers():
            if buffer.slot is None:
                born.setdefault(buffer, index)
                last_use[buffer] = index
    # What a loop uses from before it must last for all its iterations. So must what it writes for
    # later, since the next iteration's first steps could overwrite that.
    for buffer in born if spans else ():
        first, last = born[buffer], last_use[buffer]
        for span in (spans[x] for index in (first, last) for x in _outwards(steps[index].loop)):
            if first not in span or last not in span:
                born[buffer] = min(born[buffer], span.start)
                last_use[buffer] = max(last_use[buffer], span[-1])

    offsets: dict[Buffer, int] = {}
    live: list[tuple[int, int, int]] = []  # start, stop and last use, by start
    total = 0
    for buffer in sorted(born, key=lambda item: (born[item], -item.nbytes)):
        live = [item for item in live if item[2] >= born[buffer]]
        size = _padded(buffer) * (threads if buffer.is_per_worker else 1)
        place = 0
        for start, stop, _ in live:
            if start - place >= size:
                break
            place = stop
        bisect.insort(live, (place, place + size, last_use[buffer]))
        offsets[buffer] = place
        total = max(total, place + size)
    return offsets, total
