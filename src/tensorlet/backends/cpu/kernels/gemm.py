"""The register-tiled GEMM behind every dense convolution and matrix multiplication."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from tensorlet.backends.cpu.codegen.driver import in_turn
from tensorlet.backends.cpu.codegen.emitter import Emitter, Variable
from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_most, select
from tensorlet.backends.cpu.kernels.formula import Formula
from tensorlet.backends.cpu.kernels.gemm_config import gemm_config
from tensorlet.backends.cpu.kernels.writer import MatrixWriter, widened
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.properties import cached_property

Sums = Sequence[Sequence[Variable]]
"""Those of a tile, row by row."""


@dataclass(frozen=True)
class Gemm:
    """out = formula(bias + a @ b), one panel of columns after another.

    A row of `a` is `runs` runs of `depth` elements. With `is_indexed`, two tables say where each
    row and each run begins, so a convolution reads its windows where they lie. `items` such
    GEMMs follow each other, `item_rows` rows of the result apart.
    """

    input: DType
    """It chooses the `GemmConfig`."""
    rows: int
    """Of a tile. The last tile repeats its last row to fill up."""
    columns: int
    """Of a panel."""
    formula: Formula
    has_bias: bool = False
    is_indexed: bool = False
    is_packed: bool = True
    """Whether `b` lies panel by panel, each padded to whole vectors. Else it lies by rows, and
    any number of `last_columns` may follow the whole panels."""
    unroll: int = 1
    """A divisor of `depth`."""
    has_open_rows: bool = False
    """Whether it must be good at any number of rows. It then has tiles of three heights: the
    second take over at the row `tall_end`, and the third at `lower_end`. A tile of one vector's
    width has no use for those, as it waits for its sums whatever its height."""
    lone_row_panels: int = 0
    """If not 0, a GEMM of one row has a tile of its own, as wide as so many panels."""
    narrow: DType | None = None
    """The dtype of a packed `b` that is widened as it is loaded. An int16 stands for two int8."""
    has_step: bool = False
    """Whether the elements of a run lie `a_step` apart."""
    is_unaligned: bool = False
    """Whether the tables count inputs and not words."""
    has_parts: bool = False
    """Whether a call takes only a part of the depth, from `skipped` steps on. Between the calls,
    the sums lie in `partial`. The call that has `is_last` ends them."""

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        names = ["a", "b", "rows", "panels", "depth", "panel_stride"]
        names += ["items", "item_rows", "a_item_stride", "b_item_stride"]
        names += ["row_starts", "run_starts", "runs"] if self.is_indexed else ["a_stride"]
        names += ["prefetch_step"] if self.is_packed else ["b_stride", "last_columns"]
        names += ["tall_end", "lower_end", "iteration"] * self.has_open_rows
        names += ["bias"] * self.has_bias + ["a_step"] * self.has_step
        names += ["skipped", "partial", "is_last"] * self.has_parts
        return (*names, *self.formula.matrix_parameters)

    @property
    def open_heights(self) -> tuple[int, int, int]:
        return self.rows, self.rows - 1, self.rows // 2

    def emit(self, k: Emitter) -> None:
        word = gemm_config(k.target, self.input).sum
        unit = self.input if self.is_unaligned else word
        with k.loop(k.integer("items"), runs_once=True) as item:
            a = k.pointer("a", unit) + item * k.integer("a_item_stride")
            b = k.pointer("b", self.narrow or word) + item * k.integer("b_item_stride")
            first_row = item * k.integer("item_rows")
            tiles = self.tiles(k, a, b, first_row)
            first = self._emit_lone_row(k, tiles) if self.lone_row_panels else 0
            with k.loop(k.integer("panels"), start=first) as done:
                panel, following = self._next_panels(k, done, 1), self._next_panels(k, done + 1, 1)
                ahead = k.variable(tiles.part_of(following).viewed_as(dtypes.uint8))
                bounds = [k.constant(0), k.integer("rows")]
                if self.has_open_rows and self.columns > k.lanes:
                    bounds[1:1] = k.integer("tall_end"), k.integer("lower_end")
                for height, (start, stop) in zip(self.open_heights, itertools.pairwise(bounds)):
                    with k.loop(stop, start=start, step=height) as top:
                        tiles.emit(top, height, panel, 1, ahead if self.is_packed else None)
            if not self.is_packed:
                with k.when(k.integer("last_columns") > 0):
                    last = Tiles(self, k, a, b, first_row, k.integer("last_columns"))
                    with k.loop(k.integer("rows"), step=self.rows, runs_once=True) as top:
                        last.emit(top, self.rows, k.integer("panels"), 1, None)

    def tiles(self, k: Emitter, a: Pointer, b: Pointer, first_row: Value) -> "Tiles":
        return Tiles(self, k, a, b, first_row)

    def _next_panels(self, k: Emitter, done: Value, count: int) -> Value:
        if not self.has_open_rows:
            return done
        return in_turn(k.integer("iteration"), done, k.integer("panels"), count)

    def _emit_lone_row(self, k: Emitter, tiles: "Tiles") -> Value:
        """Returns the number of panels that it took."""
        count, panels = self.lone_row_panels, k.integer("panels")
        taken = select(k.integer("rows").equals(1), panels // count * count, 0)
        with k.loop(taken, step=count) as done:
            tiles.emit(k.constant(0), 1, self._next_panels(k, done, count), count, None)
        return taken


class Tiles:
    def __init__(
        self,
        spec: Gemm,
        k: Emitter,
        a: Pointer,
        b: Pointer,
        first_row: Value,
        kept: Value | None = None,
    ) -> None:
        """With `kept`, only that many columns of the panel exist."""
        self.spec, self.k, self.a, self.b, self.first_row = spec, k, a, b, first_row
        self.config = gemm_config(k.target, spec.input)
        self.starts = range(0, spec.columns, k.lanes)
        if kept is not None:
            self.spans = [k.masked(kept - start) for start in self.starts]
        else:
            self.spans = [Span(min(k.lanes, spec.columns - start)) for start in self.starts]

    def panel(self, index: Value) -> Pointer:
        return self.b + index * self.k.integer("panel_stride")

    def skipped(self) -> Value | int:
        """How much of the depth the earlier parts have summed."""
        return self.k.integer("skipped") if self.spec.has_parts else 0

    def part_of(self, panel: Value) -> Pointer:
        skipped = self.skipped()
        return self.panel(panel) + skipped * (len(self.spans) * self.k.lanes)

    def emit(
        self, top: Value, height: int, panel: Value, count: int, ahead: Variable | None
    ) -> None:
        """Computes and stores `height` rows of `count` panels."""
        spec, k = self.spec, self.k

        # Each from the one before, or LLVM would keep a counter on the stack for every row.
        rows, last = [top], k.integer("rows") - 1
        while len(rows) < height:
            rows.append(at_most(rows[-1] + 1, last))

        def row_at(index: Value | int) -> Value:
            return rows[index] if isinstance(index, int) else at_most(top + index, last)

        column = panel * spec.columns
        if height > 1 and any(access == "vector" for _, access in spec.formula.operands):
            with k.when(k.integer("is_last") > 0) if spec.has_parts else nullcontext():
                writer = MatrixWriter(k, spec.formula, column)
                for row in rows:
                    writer.prefetch(self.first_row + row, spec.columns)
        sums = [list(map(k.variable, row)) for row in self.initial(rows, panel, count)]
        if spec.has_parts:
            with k.when(k.integer("skipped") > 0):
                for total, place in self._partial(sums, rows, panel):
                    total.set(place.load(Span(k.lanes)))
        self.accumulate(
            sums, rows, [k.variable(self.part_of(panel + i)) for i in range(count)], ahead
        )
        if spec.has_parts:
            with k.when(k.integer("is_last").equals(0)):
                for total, place in self._partial(sums, rows, panel):
                    place.store(total.get())

        with k.when(k.integer("is_last") > 0) if spec.has_parts else nullcontext():
            self.finish(sums, rows, panel)
            offsets = [i * spec.columns + start for i in range(count) for start in self.starts]
            spans = self.spans * count
            MatrixWriter(k, spec.formula, column).write_rows(
                [
                    [x.get().shuffle(range(span.lanes)) for x, span in zip(row, spans)]
                    for row in sums
                ],
                lambda index: self.first_row + row_at(index),
                list(zip(spans, offsets)),
            )

    def _partial(
        self, sums: Sums, rows: Sequence[Value], panel: Value
    ) -> Iterator[tuple[Variable, Pointer]]:
        k, width = self.k, len(self.spans) * self.k.lanes
        for row, totals in zip(rows, sums):
            place = (
                k.pointer("partial", self.config.sum) + (panel * k.integer("rows") + row) * width
            )
            yield from zip(totals, (place + start for start in self.starts))

    def per_column(self, name: str, panel: Value) -> list[Value]:
        """A panel's part of an argument that has a number for each column."""
        first = self.k.pointer(name, self.config.sum) + panel * self.spec.columns
        pairs = zip(self.starts, self.spans)
        return [widened((first + at).load(span), self.k.lanes) for at, span in pairs]

    def bias(self, panel: Value) -> list[Value]:
        if self.spec.has_bias:
            return self.per_column("bias", panel)
        return [self.k.constant(0, self.config.sum, self.k.lanes)] * len(self.spans)

    def initial(self, rows: Sequence[Value], panel: Value, count: int) -> list[list[Value]]:
        return [[x for i in range(count) for x in self.bias(panel + i)]] * len(rows)

    def accumulate(
        self, sums: Sums, rows: Sequence[Value], panels: Sequence[Variable], ahead: Variable | None
    ) -> None:
        spec, k = self.spec, self.k
        if spec.is_indexed:
            starts = [k.pointer("row_starts", dtypes.int32)[row] for row in rows]
        else:
            skipped = self.skipped()
            starts = [row * k.integer("a_stride") + skipped for row in rows]
        with k.loop(k.integer("runs"), runs_once=True) if spec.is_indexed else nullcontext() as run:
            a = self.a if run is None else self.a + k.pointer("run_starts", dtypes.int32)[run]
            places = [(a + start).viewed_as(self.config.sum) for start in starts]
            self._add_run(sums, places, panels, ahead)

    def finish(self, sums: Sums, rows: Sequence[Value], panel: Value) -> None:
        """Any arithmetic that comes before the formula."""

    def next_weights(self, panel: Variable) -> list[Value]:
        """Loads one step of depth, and moves on."""
        spec, k, first = self.spec, self.k, panel.get()
        spans = [Span(k.lanes)] * len(self.spans) if spec.is_packed else self.spans
        panel.set(first + (len(spans) * k.lanes if spec.is_packed else k.integer("b_stride")))
        weights = [widened((first + at).load(x), k.lanes) for at, x in zip(self.starts, spans)]
        return weights if spec.narrow is None else list(map(_as_words, weights))

    def prefetch(self, ahead: Variable | None, turn: int) -> None:
        """The next panel comes from memory a line at a time, spread over all the tiles."""
        width = len(self.spans) * self.k.lanes
        if ahead is not None and turn < prefetches(width, self.spec.unroll):
            ahead.get().prefetch(level=2)
            ahead.set(ahead.get() + self.k.integer("prefetch_step"))

    def _add_run(
        self,
        sums: Sums,
        rows: Sequence[Pointer],
        panels: Sequence[Variable],
        ahead: Variable | None,
    ) -> None:
        spec, k = self.spec, self.k
        unroll = spec.unroll
        step, offset = (k.integer("a_step"), k.variable(0)) if spec.has_step else (None, None)
        with k.loop(k.integer("depth"), step=unroll, runs_once=True) as position:
            for turn in range(unroll):
                weights = [x for panel in panels for x in self.next_weights(panel)]
                for row, row_sums in zip(rows, sums):
                    place = row + position + turn if offset is None else row + offset.get()
                    x = place.load().splat(k.lanes)
                    for total, weight in zip(row_sums, weights):
                        total.set(self.config.multiply_add(k, x, weight, total.get()))
                if offset is not None:
                    offset.set(offset.get() + step)
                self.prefetch(ahead, turn)


def prefetches(panel_width: int, unroll: int) -> int:
    """How many prefetches one iteration of the innermost loop holds."""
    return min(max(panel_width // 16, 1), unroll)


def _as_words(narrow: Value) -> Value:
    if narrow.dtype is dtypes.int16:
        return narrow.bitcast(dtypes.int8).cast(dtypes.int16).bitcast(dtypes.int32)
    return narrow.cast(dtypes.float32)
