"""Runs a window and the GEMMs around it a few rows at a time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.expressions import load
from tensorlet.backends.cpu.schedule.fusion import Fused
from tensorlet.backends.cpu.schedule.steps import Call, Group, Step
from tensorlet.backends.cpu.schedule.strips import Strips
from tensorlet.backends.cpu.views import Blocks, Buffer, View
from tensorlet.core.windows import Window
from tensorlet.executable.layouts import ceil_div

_FEWEST_ROWS_PER_TASK = 12
"""A task computes the rows that it shares with its neighbour again."""


class Banded(NamedTuple):
    """Another way to do a lowering's last step: a band of rows at a time."""

    images: int
    window: Window
    """Down the images."""
    source: View | None
    """[images, height, width, channels], if a band reads it only through views of its own rows."""
    out: Buffer
    calls: Callable[[Blocks], Sequence[Call]]
    """Those for these rows, with a task for each image."""

    def feeds(self, following: "Banded") -> bool:
        """Whether the image between the two lies in a buffer of its own, row after row."""
        image = following.source
        if image is None or image.buffer is not self.out or not image.is_whole_intermediate:
            return False
        return image.shape[:2] == (self.images, self.window.output)


def add_strips(builder: Builder, unit: Strips, lower: Callable[[Fused], Banded | None]) -> None:
    """A part stays a step of its own if its kernel has no bands, or needs a copy made first."""
    first = unit.before and lower(unit.before)
    start = len(builder.steps)
    middle = lower(unit.window)
    stop = len(builder.steps)
    last = unit.after and lower(unit.after)
    if middle is None:
        return
    if not (first and stop == start + 1 and first.feeds(middle)):
        first = None
    if not (last and len(builder.steps) == stop + 1 and middle.feeds(last)):
        last = None
    if first or last:
        chain = slice(stop - 1 - bool(first), stop + bool(last))
        groups = _groups(builder, _Strips(builder, first, middle, last))
        builder.steps[chain] = [Step.fusing(builder.steps[chain], groups)]


def _groups(builder: Builder, strips: "_Strips") -> list[Group]:
    images, rows = strips.middle.images, strips.middle.window.output
    parts = ceil_div(builder.threads, images)
    if builder.threads > 1 and images < 4 * builder.threads:
        parts *= max(min(rows // (parts * _FEWEST_ROWS_PER_TASK), 2), 1)
    size = ceil_div(rows, parts)
    return [
        Group(strips.calls(start, min(start + size, rows)), outer=images)
        for start in range(0, rows, size)
    ]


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
