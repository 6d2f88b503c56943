"""Runs a product, a softmax and another product a few rows at a time.

That is attention. Its scores, which grow with the square of the length, then never exist whole.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from tensorlet.backends.cpu.builder import INSTRUCTIONS_PER_NANOSECOND, Builder
from tensorlet.backends.cpu.schedule.table import Call, Group, Step
from tensorlet.backends.cpu.views import Blocks, Buffer
from tensorlet.executable.layouts import ceil_div, round_up

_SCORE_BYTES = 12 << 10
"""So that the scores and the weights made of them share the nearest cache with a panel."""
_ROW_MULTIPLE = 24
"""Every common tile height divides it."""


def fuse_attention(builder: Builder) -> None:
    users: dict[Buffer, list[Step]] = defaultdict(list)
    for step in builder.steps:
        for buffer in set(step.buffers()):
            users[buffer].append(step)

    def sole_reader(step: Step | None) -> Step | None:
        """The one step that takes this step's result, if it does so row by row."""
        if step is None or step.rowwise is None or len(users[step.rowwise.out.buffer]) != 2:
            return None
        out, reader = step.rowwise.out, users[step.rowwise.out.buffer][1]
        found = reader.rowwise
        if found is None or reader is step or reader.loop is not step.loop:
            return None
        is_same = found.source.buffer is out.buffer and found.source.shape[-2:] == out.shape[-2:]
        is_whole = out.is_whole_intermediate and found.source.is_whole_intermediate
        is_read_once = all(view.buffer is not out.buffer for view in found.operands)
        return reader if is_same and is_whole and is_read_once else None

    replacements: dict[int, list[Step]] = {}
    for first in builder.steps:
        middle = sole_reader(first)
        last = sole_reader(middle)
        if middle is None or last is None or id(first) in replacements:
            continue
        if middle.operations == 0 and first.operations and last.operations:
            replacements |= {id(first): [], id(middle): []}
            replacements[id(last)] = [_fused(builder, [first, middle, last])]
    builder.steps = [new for step in builder.steps for new in replacements.get(id(step), [step])]


def _fused(builder: Builder, chain: Sequence[Step]) -> Step:
    parts = [step.rowwise for step in chain if step.rowwise is not None]
    *batch, rows, length = parts[0].out.shape
    items, together = math.prod(batch), math.gcd(*(part.items_together for part in parts))
    size = min(round_up(ceil_div(_SCORE_BYTES, 4 * length), _ROW_MULTIPLE), rows)
    scratch = [builder.allocate((size, length), per_worker=True).buffer for _ in range(2)]
    nanoseconds = sum(step.nanoseconds for step in chain)
    wanted = builder.task_count(nanoseconds * INSTRUCTIONS_PER_NANOSECOND)
    task_rows = round_up(ceil_div(rows, ceil_div(wanted, items)), size)

    def calls(matrices: Blocks, start: int) -> list[Call]:
        found = []
        for top in range(start, min(start + task_rows, rows), size):
            offset = (matrices.start * rows + top) * length
            places = {part.out.buffer: (buffer, offset) for part, buffer in zip(parts, scratch)}
            some_rows = Blocks(top, min(size, rows - top))
            found += [
                x.redirected(places) for part in parts for x in part.calls(matrices, some_rows)
            ]
        return found

    groups = [
        Group(calls(Blocks(first, 1, together), start), together)
        for first in range(0, items, together)
        for start in range(0, rows, task_rows)
    ]
    return Step.fusing(chain, groups)
