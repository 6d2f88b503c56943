"""A GEMM that skips the zeros among its inputs, of which a ReLU leaves many."""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from tensorlet.backends.cpu.codegen.emitter import Emitter, Variable
from tensorlet.backends.cpu.codegen.values import (
    Pointer,
    Span,
    Value,
    at_most,
    fma,
    select,
)
from tensorlet.backends.cpu.kernels.formula import Formula
from tensorlet.backends.cpu.kernels.reductions import across_lanes
from tensorlet.backends.cpu.kernels.writer import MatrixWriter
from tensorlet.core import dtypes
from tensorlet.core.properties import cached_property

BLOCK = 64
"""Of depth. A word has a bit for each of its inputs, and its weights fit the nearest cache."""
SAMPLES = 48
_LINE = 16
_ROWS_AHEAD = 3


@dataclass(frozen=True)
class SparseGemm:
    """`Gemm` with packed, finite weights, and with its bits: each sum keeps its order.

    It takes one row at a time through a block of depth and `together` panels. Between blocks the
    sums wait in `sums`. The first block takes them from `bias`.
    """

    width: int
    """Of a panel, in whole vectors."""
    together: int
    formula: Formula
    is_indexed: bool
    has_short_block: bool
    """Whether `depth` is no multiple of `BLOCK`."""
    lines: int
    """Of the next block of each panel, which it asks for with each row."""

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        names = [
            "a",
            "b",
            "rows",
            "panels",
            "depth",
            "panel_stride",
            "sums",
            "bias",
            "prefetch_step",
        ]
        names += ["row_starts", "run_starts", "runs"] if self.is_indexed else ["a_stride"]
        return (*names, *self.formula.matrix_parameters)

    def emit(self, k: Emitter) -> None:
        depth = k.integer("depth")
        runs = k.integer("runs") if self.is_indexed else k.constant(1)
        with (
            k.loop(k.integer("panels"), step=self.together, runs_once=True) as panel,
            k.loop(runs, runs_once=True) as run,
            k.loop(depth, step=BLOCK, runs_once=True) as start,
        ):
            done = run * depth + start
            size = at_most(depth - start, BLOCK)
            a = k.pointer("a", dtypes.float32) + start
            if self.is_indexed:
                a += k.pointer("run_starts", dtypes.int32)[run]
            self._emit_block(k, a, panel, done, size, (done + size).equals(runs * depth))

    def _emit_block(
        self, k: Emitter, a: Pointer, panel: Value, done: Value, size: Value, is_last: Value
    ) -> None:
        columns, stride = self.width * self.together, k.integer("panel_stride")
        first = k.pointer("b", dtypes.float32) + panel * stride + done * self.width
        panels = [first + stride * index for index in range(self.together)]
        following = size * self.width + select(is_last, stride * (self.together - 1), 0)
        ahead = k.variable((first + following).viewed_as(dtypes.uint8))
        places = [(Span(k.lanes), at) for at in range(0, columns, k.lanes)]
        bias = k.pointer("bias", dtypes.float32) + panel * self.width
        waiting = k.variable(k.pointer("sums", dtypes.float32))
        source = k.variable(
            Pointer.at(select(done.equals(0), bias.address, k.integer("sums")), a.dtype)
        )
        source_step, last_row = (
            select(done.equals(0), k.constant(0), columns),
            k.integer("rows") - 1,
        )

        def inputs_of(row: Value) -> Pointer:
            row = at_most(row, last_row)
            if self.is_indexed:
                return a + k.pointer("row_starts", dtypes.int32)[row]
            return a + row * k.integer("a_stride")

        # The end of a row is a branch that no CPU foresees, so the next must be ready to start.
        coming = [k.variable(inputs_of(k.constant(row))) for row in range(_ROWS_AHEAD)]
        next_bits = k.variable(self._bits(k, coming[0].get(), size))
        with k.loop(k.integer("rows"), runs_once=True) as row:
            bits, inputs = next_bits.get(), coming[0].get()
            sums = [k.variable((source.get() + at).load(span)) for span, at in places]
            source.set(source.get() + source_step)
            for earlier, later in itertools.pairwise(coming):
                earlier.set(later.get())
            coming[-1].set(inputs_of(row + _ROWS_AHEAD))
            next_bits.set(self._bits(k, coming[0].get(), size))
            for line in range(0, BLOCK, _LINE):
                (coming[-1].get() + line).prefetch(level=1)
            for index, line in itertools.product(range(self.together), range(self.lines)):
                (ahead.get() + stride * (4 * index) + 4 * _LINE * line).prefetch(level=2)
            ahead.set(ahead.get() + k.integer("prefetch_step"))

            self._accumulate(k, sums, inputs, bits, panels)
            with k.when(is_last):
                writer = MatrixWriter(k, self.formula, panel * self.width)
                writer.prefetch(at_most(row + 2, last_row), columns)
                writer.write_rows([[x.get() for x in sums]], lambda _: row, places)
            with k.when(~is_last):
                for total, (_, at) in zip(sums, places):
                    (waiting.get() + at).store(total.get())
                waiting.set(waiting.get() + columns)

    def _bits(self, k: Emitter, inputs: Pointer, size: Value) -> Value:
        bits = k.constant(0)
        for start in range(0, BLOCK, k.lanes):
            span = k.masked(size - start) if self.has_short_block else Span(k.lanes)
            bits |= (inputs + start).load(span).differs(0).as_bits() << start
        return bits

    def _accumulate(
        self,
        k: Emitter,
        sums: Sequence[Variable],
        inputs: Pointer,
        bits: Value,
        panels: Sequence[Pointer],
    ) -> None:
        left = k.variable(bits)
        with k.while_(lambda: left.get().differs(0)):
            index = k.intrinsic(
                "llvm.cttz.i64", dtypes.int64, 0, left.get(), k.constant(1, dtypes.bool)
            )
            left.set(left.get() & (left.get() - 1))
            x = inputs[index].splat(k.lanes)
            starts = range(0, self.width, k.lanes)
            rows = (panel + index * self.width + start for panel in panels for start in starts)
            for total, weights in zip(sums, rows):
                total.set(fma(x, weights.load(Span(k.lanes)), total.get()))


@dataclass(frozen=True)
class Density:
    """Sets `flag` if at most `limit` of every 256 numbers are not zero, judging by a sample.

    The matrix has `rows` rows of at least a vector's `length`.
    """

    parameters = ("x", "x_stride", "rows", "length", "limit", "flag")

    def emit(self, k: Emitter) -> None:
        counts, vectors = (
            k.variable(k.constant(0, dtypes.int32, k.lanes)),
            k.integer("length") // k.lanes,
        )
        with k.loop(SAMPLES, runs_once=True) as sample:
            # Two irrational steps, as shares of 2**16, spread the samples evenly.
            row = (sample * 49471 + 32768 & 65535) * k.integer("rows") >> 16
            column = ((sample * 37345 & 65535) * vectors >> 16) * k.lanes
            x = k.pointer("x", dtypes.float32) + row * k.integer("x_stride") + column
            counts.set(counts.get() + x.load(Span(k.lanes)).differs(0).cast(dtypes.int32))
        total = across_lanes(operator.add, counts.get()).cast(dtypes.int64)
        is_sparse = total * 256 <= k.integer("limit") * (SAMPLES * k.lanes)
        k.pointer("flag", dtypes.int64)[0] = is_sparse.cast(dtypes.int64)
