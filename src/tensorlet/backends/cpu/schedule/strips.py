"""Runs a depthwise convolution and the GEMMs around it a few rows at a time.

The images between them are the largest of such a network. In strips they never leave the cache.
"""

from collections import Counter
from collections.abc import Sequence

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.expressions import load
from tensorlet.backends.cpu.schedule.steps import Banded, Call, Group, Step
from tensorlet.backends.cpu.views import Blocks, Buffer
from tensorlet.executable.layouts import ceil_div

_FEWEST_ROWS_PER_TASK = 12
"""A task computes the rows that it shares with its neighbour again."""


def fuse_strips(builder: Builder) -> None:
    steps = builder.steps
    uses = Counter(buffer for step in steps for buffer in set(step.buffers()))

    def feeds(index: int) -> bool:
        """Whether this step makes a large image for the next one alone."""
        if not 0 <= index < len(steps) - 1:
            return False
        first, second = steps[index].banded, steps[index + 1].banded
        if first is None or second is None or second.source is None:
            return False
        image = second.source
        return (
            image.buffer is first.out
            and image.is_whole_intermediate
            and image.shape[:2] == (first.images, first.window.output)
            and uses[image.buffer] == 2
            and all(x.buffer is not image.buffer for x in second.operands)
            and image.buffer.nbytes // first.images > builder.target.cache_bytes
        )

    def is_gemm(index: int) -> bool:
        banded = steps[index].banded
        if banded is None or not banded.is_gemm:
            return False
        # Each strip reads all the weights again.
        return banded.operands[-1].buffer.nbytes <= builder.target.cache_bytes // 2

    fused: list[Step] = []
    taken = -1
    for index, step in enumerate(steps):
        if index <= taken:
            continue
        if step.banded is None or step.banded.is_gemm:
            fused.append(step)
            continue
        has_before = index - 1 > taken and feeds(index - 1) and is_gemm(index - 1)
        has_after = feeds(index) and is_gemm(index + 1)
        before = fused.pop() if has_before else None
        after = steps[index + 1] if has_after else None
        fused.append(_fused(builder, before, step, after) if before or after else step)
        taken = index + has_after
    builder.steps = fused


def _fused(builder: Builder, before: Step | None, middle: Step, after: Step | None) -> Step:
    chain = [step for step in (before, middle, after) if step is not None]
    assert middle.banded is not None
    first, last = (None if step is None else step.banded for step in (before, after))
    strips = _Strips(builder, first, middle.banded, last)
    images, rows = middle.banded.images, middle.banded.window.output
    parts = ceil_div(builder.threads, images)
    if builder.threads > 1 and images < 4 * builder.threads:
        parts *= max(min(rows // (parts * _FEWEST_ROWS_PER_TASK), 2), 1)
    size = ceil_div(rows, parts)
    groups = [
        Group(strips.calls(start, min(start + size, rows)), outer=images)
        for start in range(0, rows, size)
    ]
    return Step.fusing(chain, groups)


class _Strips:
    def __init__(
        self, builder: Builder, before: Banded | None, middle: Banded, after: Banded | None
    ) -> None:
        self.builder, self.before, self.middle, self.after = builder, before, middle, after
        window = middle.window
        self.shared_rows = max(window.span - window.stride, 0)
        self.inputs = middle.source if before else None
        self.outputs = after.source if after else None
        input_bytes, output_bytes = (
            0 if view is None else view.strides[1] * view.dtype.size
            for view in (self.inputs, self.outputs)
        )
        room = builder.target.cache_bytes // 2 - self.shared_rows * input_bytes
        fitting = room // (window.stride * input_bytes + output_bytes)
        # The rows that are kept must not overlap the place that they move to.
        self.rows = max(fitting, ceil_div(self.shared_rows + window.before, window.stride), 1)
        heights = (self.rows - 1) * window.stride + window.span, self.rows
        self.scratch = {
            view.buffer: builder.allocate((height, view.strides[1]), view.dtype, per_worker=True)
            for view, height in zip((self.inputs, self.outputs), heights)
            if view is not None
        }

    def calls(self, start: int, stop: int) -> list[Call]:
        """All that one task does to make these rows of each image."""
        calls: list[Call] = []
        held = range(0)
        for first in range(start, stop, self.rows):
            rows = Blocks(first, min(self.rows, stop - first))
            needed = self.middle.window.inputs_of(range(first, first + rows.size))
            tops = {}
            if self.before is not None and self.inputs is not None:
                tops[self.inputs.buffer] = needed.start
                kept = max(held.stop - needed.start, 0)
                if kept and needed.start > held.start:
                    scratch = self.scratch[self.inputs.buffer]
                    source = scratch.narrow(0, needed.start - held.start, kept)
                    calls.append(self.builder.assignment(scratch.narrow(0, 0, kept), load(source)))
                if len(needed) > kept:
                    fresh = Blocks(needed.start + kept, len(needed) - kept)
                    calls += self._moved(self.before.calls(fresh), tops)
                held = needed
            if self.outputs is not None:
                tops[self.outputs.buffer] = first
            later = [*self.middle.calls(rows), *(self.after.calls(rows) if self.after else ())]
            calls += self._moved(later, tops)
        return calls

    def _moved(self, calls: Sequence[Call], tops: dict[Buffer, int]) -> list[Call]:
        """The calls on strips, which hold the images' rows from `tops` on."""
        strips = {buffer: self.scratch[buffer] for buffer in tops}
        places = {key: (view.buffer, tops[key] * view.strides[0]) for key, view in strips.items()}
        return [call.redirected(places) for call in calls]
