"""A float32 GEMM that trades a third of its multiplications for additions.

Winograd's inner product has x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1. The last two terms
are summed once for a row and once for a column. Of every three steps of depth, two make such a
pair and one is plain, which keeps the adders and the multipliers equally busy.

Every other pair is -(x0 - w1)(x1 - w0) + x0 x1 + w0 w1, so that inputs of one sign do not make the
sums drift. The additions are accurate only if x and w are of one size, so each row is scaled first.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from itertools import chain

from tensorlet.backends.cpu.codegen.emitter import Emitter, Variable
from tensorlet.backends.cpu.codegen.values import (
    Pointer,
    Span,
    Value,
    at_least,
    at_most,
    fma,
    select,
)
from tensorlet.backends.cpu.kernels.gemm import Gemm, Sums, Tiles
from tensorlet.backends.cpu.kernels.reductions import across_lanes
from tensorlet.backends.cpu.kernels.writer import widened
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.properties import cached_property
from tensorlet.executable.pairing import PERIOD

_START, _SCALE, _IS_PLAIN = range(3)
"""The places in the vector that comes before a scaled row."""
_ENERGY_RANGE = 2.0**80
_TOGETHER = 4
_FAINTEST = 2.0**-6
"""Of a row's root mean square. A smaller input does not count towards filling the row."""
_FILLED_LANES = 3 / 4


@dataclass(frozen=True)
class ScaleRows:
    """Copies the rows of a GEMM, times `factors`, each scaled by a power of two of its own.

    That brings its sum of squares near 1 / `gain`. A row that is not finite, huge or tiny is marked
    instead, and gets plain sums. So does one that a few inputs dominate: their rounding errors
    would swamp a result whose weights for them are zero.
    """

    is_indexed: bool

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        own = ("row_starts", "run_starts", "runs") if self.is_indexed else ("a_stride",)
        return ("a", "rows", "depth", "factors", "signs", "gain", "out", "out_stride", *own)

    def emit(self, k: Emitter) -> None:
        rows, stride = k.integer("rows"), k.integer("out_stride")
        length = k.integer("depth") * (k.integer("runs") if self.is_indexed else 1)
        whole = length + (k.lanes - 1) & -k.lanes
        gain = k.pointer("gain", dtypes.float32).load()
        faintest = _FAINTEST / (gain * length.cast(dtypes.float32)).intrinsic("sqrt")
        # Each row is scaled while the next is copied, so that nothing waits for its sum.
        with k.loop(rows + 1, runs_once=True) as row:
            header = k.pointer("out", dtypes.float32) + row * stride
            with k.when(row < rows):
                energy = self._copy(k, row, header + k.lanes, length)
                self._choose_scale(k, header, energy, whole)
            with k.when(row > 0):
                header += -stride
                header[_START], peaks = self._scale(k, header + k.lanes, whole, header[_START])
                filled = (peaks > faintest).as_bits().intrinsic("ctpop")
                is_spiky = (filled < int(k.lanes * _FILLED_LANES)) & header[_SCALE].differs(0)
                words = header.viewed_as(dtypes.int32)
                words[_IS_PLAIN] = words[_IS_PLAIN] | is_spiky.cast(dtypes.int32)

    def _choose_scale(self, k: Emitter, header: Pointer, energy: Value, length: Value) -> None:
        """Leaves the row's factor in place of its start."""
        is_usual = (energy > 1 / _ENERGY_RANGE) & (energy < _ENERGY_RANGE)
        ratio = select(is_usual, energy * k.pointer("gain", dtypes.float32).load(), 1)
        exponent = (ratio.bitcast(dtypes.int32) >> 23) - 126 >> 1
        words = header.viewed_as(dtypes.int32)
        words[_START] = 127 - exponent << 23
        words[_SCALE] = select(is_usual, 127 + exponent << 23, 0)
        words[_IS_PLAIN] = 0
        # A row of zeros needs nothing but its scale of zero.
        with k.when(~is_usual), k.loop(length, step=k.lanes) as at:
            has_values = (header + k.lanes + at).load(Span(k.lanes)).differs(0).any()
            words[_IS_PLAIN] = words[_IS_PLAIN] | has_values.cast(dtypes.int32)

    def _copy(self, k: Emitter, row: Value, out: Pointer, length: Value) -> Value:
        """Fills the last vector up with zeros, and returns the sum of squares."""
        a, depth, energy = k.pointer("a", dtypes.float32), k.integer("depth"), _Total(k)
        factors = k.pointer("factors", dtypes.float32)

        def copy_run(source: Pointer, start: Value) -> None:
            def body(at: Value, span: Span) -> None:
                x = (source + at).load(span) * (factors + start + at).load(span)
                (out + start + at).store(x)
                energy.add(x, x)

            k.sweep(depth, body, _TOGETHER)

        if self.is_indexed:
            window = a + k.pointer("row_starts", dtypes.int32)[row]
            with k.loop(k.integer("runs"), runs_once=True) as run:
                copy_run(window + k.pointer("run_starts", dtypes.int32)[run], run * depth)
            (out + length).store(k.constant(0, dtypes.float32, k.lanes))
        else:
            copy_run(a + row * k.integer("a_stride"), k.constant(0))
        return energy.get()

    def _scale(self, k: Emitter, row: Pointer, length: Value, factor: Value) -> tuple[Value, Value]:
        """Returns what the row's sums start from, and the largest magnitude in each lane."""
        peaks = k.variable(k.constant(0, dtypes.float32, k.lanes))
        total, last = _Total(k), k.variable(k.constant(0, dtypes.float32, k.lanes))

        def body(at: Value, span: Span) -> None:
            if span.mask is None:
                x, count = (row + at).load(span) * factor, span.lanes
                (row + at).store(x)
                before = x.shuffle(
                    [count + k.lanes - 1, *range(count - 1)], widened(last.get(), count)
                )
                total.add(x * before, (k.pointer("signs", dtypes.float32) + at).load(span))
                last.set(x.shuffle(range(count - k.lanes, count)))
                sizes = x.intrinsic("fabs")
                parts = (sizes.shuffle(range(at, at + k.lanes)) for at in range(0, count, k.lanes))
                peaks.set(at_least(peaks.get(), reduce(at_least, parts)))

        k.sweep(length, body, _TOGETHER)
        return total.get(), peaks.get()


class _Total:
    """A sum of products, of vectors of either length that a sweep takes."""

    def __init__(self, k: Emitter) -> None:
        lengths = k.lanes, _TOGETHER * k.lanes
        self._parts = {n: k.variable(k.constant(0, dtypes.float32, n)) for n in lengths}

    def add(self, x: Value, y: Value) -> None:
        part = self._parts[x.lanes]
        part.set(fma(x, y, part.get()))

    def get(self) -> Value:
        short, long = (part.get() for part in self._parts.values())
        for start in range(0, long.lanes, short.lanes):
            short += long.shuffle(range(start, start + short.lanes))
        return across_lanes(operator.add, short)


@dataclass(frozen=True)
class PairedGemm(Gemm):
    """For one item, whose rows `ScaleRows` has made.

    The sums of each column begin at `column_starts`, and are multiplied by `column_scales`.
    """

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return (*super().parameters, "paired_depth", "column_starts", "column_scales")

    def tiles(self, k: Emitter, a: Pointer, b: Pointer, first_row: Value) -> Tiles:
        return _PairedTiles(self, k, a, b, first_row)


class _PairedTiles(Tiles):
    def _headers(self, rows: Sequence[Value]) -> list[Pointer]:
        return [self.a + row * self.k.integer("a_stride") for row in rows]

    def initial(self, rows: Sequence[Value], panel: Value, count: int) -> list[list[Value]]:
        starts = self.per_column("column_starts", panel)
        return [[x + header[_START] for x in starts] for header in self._headers(rows)]

    def accumulate(
        self, sums: Sums, rows: Sequence[Value], panels: Sequence[Variable], ahead: Variable | None
    ) -> None:
        k, (weights,) = self.k, panels
        skipped = self.skipped()
        inputs = [header + (skipped + k.lanes) for header in self._headers(rows)]
        # Under a mask, LLVM keeps each sum in its own register. Else it moves and spills them.
        bound = (k.integer("depth") * k.lanes).cast(dtypes.int32)
        every_lane = k.constant(list(range(k.lanes)), dtypes.int32) < bound
        with k.loop(k.integer("paired_depth"), step=PERIOD, runs_once=True) as position:
            for half in range(2):
                places = [x + position + 3 * half for x in inputs]
                self._add_pair(sums, places, weights, half > 0, every_lane)
                self.prefetch(ahead, 2 * half)
                self._add(sums, [x + 2 for x in places], weights)
                self.prefetch(ahead, 2 * half + 1)
        with k.loop(k.integer("depth"), start=k.integer("paired_depth")) as position:
            self._add(sums, [x + position for x in inputs], weights)

    def finish(self, sums: Sums, rows: Sequence[Value], panel: Value) -> None:
        headers = self._headers(rows)
        scales, bias = self.per_column("column_scales", panel), self.bias(panel)
        for header, row_sums in zip(headers, sums):
            for total, scale, start in zip(row_sums, scales, bias):
                total.set(fma(total.get() * header[_SCALE], scale, start))
        marks = (header.viewed_as(dtypes.int32)[_IS_PLAIN] for header in headers)
        with self.k.when(reduce(operator.or_, marks).differs(0)):
            self._redo_plain(sums, rows[0], panel)

    def _add(self, sums: Sums, inputs: Sequence[Pointer], panel: Variable) -> None:
        weights = self.next_weights(panel)
        for place, row_sums in zip(inputs, sums):
            x = place.load().splat(self.k.lanes)
            for total, weight in zip(row_sums, weights):
                total.set(fma(x, weight, total.get()))

    def _add_pair(
        self,
        sums: Sums,
        inputs: Sequence[Pointer],
        panel: Variable,
        is_negated: bool,
        every_lane: Value,
    ) -> None:
        weights = list(zip(self.next_weights(panel), self.next_weights(panel)))
        for place, row_sums in zip(inputs, sums):
            x0, x1 = (place[index].splat(self.k.lanes) for index in range(2))
            for total, (w0, w1) in zip(row_sums, weights):
                factors = (w1 - x0, x1 - w0) if is_negated else (x0 + w1, x1 + w0)
                total.set(select(every_lane, fma(*factors, total.get()), total.get()))

    def _redo_plain(self, sums: Sums, top: Value, panel: Value) -> None:
        k, whole, width = self.k, Span(self.k.lanes), len(self.spans) * self.k.lanes
        tile, totals = k.stack_array(dtypes.float32, len(sums) * width), [*chain(*sums)]
        for index, total in enumerate(totals):
            (tile + index * k.lanes).store(total.get())
        with k.loop(len(sums)) as row:
            header = self.a + at_most(top + row, k.integer("rows") - 1) * k.integer("a_stride")
            with k.when(header.viewed_as(dtypes.int32)[_IS_PLAIN].differs(0)):
                plain, weights = (
                    list(map(k.variable, self.bias(panel))),
                    k.variable(self.panel(panel)),
                )
                scales = self.per_column("column_scales", panel)
                depth = k.integer("depth") + self.skipped()
                undoing = select(header[_SCALE].equals(0), 1, header[_SCALE])
                with k.loop(depth, runs_once=True) as position:
                    x, own = (header + k.lanes)[position], self.next_weights(weights)
                    with k.when(x.differs(0)):  # Such a row is often one-hot.
                        for total, weight, scale in zip(plain, own, scales):
                            total.set(fma(weight * scale, x * undoing, total.get()))
                for start, total in zip(self.starts, plain):
                    (tile + row * width + start).store(total.get())
        for index, total in enumerate(totals):
            total.set((tile + index * k.lanes).load(whole))
