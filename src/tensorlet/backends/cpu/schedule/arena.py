"""Places all intermediates of a region in one block of memory."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from tensorlet.backends.cpu.schedule.steps import Loop, Step, outwards
from tensorlet.backends.cpu.views import Buffer
from tensorlet.core.lengths import example_of, larger
from tensorlet.executable.layouts import ALIGNMENT, round_up


def padded_bytes(buffer: Buffer) -> int:
    return round_up(buffer.nbytes, ALIGNMENT)


def plan_arena(steps: Sequence[Step], threads: int) -> tuple[dict[Buffer, int], int]:
    """An offset for each planned buffer, such that two that are in use together never overlap.

    Each takes the lowest gap that fits as it comes into use, so the same memory stays in cache.
    """
    spans: dict[Loop, range] = {}
    born: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    for index, step in enumerate(steps):
        for loop in outwards(step.loop):
            spans[loop] = range(spans[loop].start if loop in spans else index, index + 1)
        for buffer in step.buffers():
            if buffer.slot is None:
                born.setdefault(buffer, index)
                last_use[buffer] = index
    # What a loop uses from before it must last for all its iterations. So must what it writes for
    # later, since the next iteration's first steps could overwrite that.
    for buffer in born if spans else ():
        first, last = born[buffer], last_use[buffer]
        for span in (spans[x] for index in (first, last) for x in outwards(steps[index].loop)):
            if first not in span or last not in span:
                born[buffer] = min(born[buffer], span.start)
                last_use[buffer] = max(last_use[buffer], span[-1])

    sizes = {x: padded_bytes(x) * (threads if x.is_per_worker else 1) for x in born}
    # The example's sizes settle which buffer lies above which, and that order holds for any sizes.
    starts: dict[Buffer, int] = {}
    below: dict[Buffer, list[Buffer]] = defaultdict(list)
    live: list[Buffer] = []
    for buffer in sorted(born, key=lambda item: (born[item], -example_of(item.nbytes))):
        live = [x for x in live if last_use[x] >= born[buffer]]
        place = rank = 0
        while rank < len(live) and starts[live[rank]] - place < example_of(sizes[buffer]):
            place, rank = starts[live[rank]] + example_of(sizes[live[rank]]), rank + 1
        starts[buffer], below[buffer] = place, live[max(rank - 1, 0) : rank]
        if rank < len(live):
            below[live[rank]].append(buffer)
        live.insert(rank, buffer)
    offsets: dict[Buffer, int] = {}
    total = 0
    for buffer in sorted(starts, key=starts.__getitem__):
        offsets[buffer] = reduce(larger, (offsets[x] + sizes[x] for x in below[buffer]), 0)
        total = larger(total, offsets[buffer] + sizes[buffer])
    return offsets, total
