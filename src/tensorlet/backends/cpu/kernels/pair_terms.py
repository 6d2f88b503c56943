"""What `executable/pairing.py` precomputes, for weights that change in every run."""

import operator

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_most, fma, select
from tensorlet.backends.cpu.kernels.reductions import across_lanes
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.executable.pairing import MOST_ZEROS, PERIOD, SIZE_RANGE, SPREAD

STATISTICS = 4
"""Of each column: the start of its sums, and its magnitudes, squares and coarse weights in all."""
_ALIKE = 0.95
"""The squared mean magnitude over the mean square, above which weights may have only one."""


@dataclass(frozen=True)
class ColumnTerms:
    """Writes the `STATISTICS` of the columns of one packed panel, `out_stride` apart."""

    width: int

    parameters = ("b", "depth", "out", "out_stride")

    def emit(self, k: Emitter) -> None:
        depth, whole, places = k.integer("depth"), Span(k.lanes), range(0, self.width, k.lanes)
        zeros = k.constant(0, dtypes.float32, k.lanes)
        totals = [[k.variable(zeros) for _ in range(STATISTICS)] for _ in places]

        def counted(row: Value, vector: int) -> Value:
            w = (k.pointer("b", dtypes.float32) + row * self.width + places[vector]).load(whole)
            _, size, square, coarse = totals[vector]
            size.set(size.get() + w.intrinsic("fabs"))
            square.set(fma(w, w, square.get()))
            is_coarse = (w.bitcast(dtypes.int32) & 0xFFF).equals(0)
            coarse.set(select(is_coarse, coarse.get() + 1, coarse.get()))
            return w

        paired = depth // PERIOD * PERIOD
        with k.loop(paired, step=PERIOD) as row:
            for vector, (start, *_) in enumerate(totals):
                w = [counted(row + turn, vector) for turn in range(PERIOD)]
                start.set(start.get() + fma(w[3], w[4], -(w[0] * w[1])))
        with k.loop(depth, start=paired) as row:
            for vector in range(len(places)):
                counted(row, vector)
        for place, own in zip(places, totals):
            for index, total in enumerate(own):
                out = k.pointer("out", dtypes.float32) + k.integer("out_stride") * index
                (out + place).store(total.get())


@dataclass(frozen=True)
class JudgeWeights:
    """Writes the gain to `out`, and sets `flag` if the weights are trained, dense and even.

    `a` has the `STATISTICS`. Rows are judged by the first panel, `b`, which is `width` wide.
    """

    width: int

    parameters = ("a", "a_stride", "b", "depth", "columns", "out", "flag")

    def emit(self, k: Emitter) -> None:
        depth, columns = k.integer("depth"), k.integer("columns")
        sizes, squares, coarse = (
            k.pointer("a", dtypes.float32) + k.integer("a_stride") * i for i in range(1, STATISTICS)
        )
        rows = depth.cast(dtypes.float32)
        count = rows * columns.cast(dtypes.float32)
        mean, square, zeros = (_sum(k, x, columns) / count for x in (sizes, squares, coarse))
        size = square.intrinsic("sqrt")
        is_trained = (zeros <= MOST_ZEROS) & (mean * mean < square * _ALIKE)
        suits = k.variable(is_trained & (size > 1 / SIZE_RANGE) & (size < SIZE_RANGE))

        def is_near(x: Value) -> Value:
            return (x > size / SPREAD) & (x < size * SPREAD)

        with k.loop(columns, step=k.lanes) as at:
            last = (sizes + at_most(at, columns - k.lanes)).load(Span(k.lanes))
            suits.set(suits.get() & ~(~is_near(last / rows)).any())
        with k.loop(depth) as row:
            own = k.pointer("b", dtypes.float32) + row * self.width
            suits.set(suits.get() & is_near(_sum(k, own, self.width) / self.width))
        k.pointer("flag", dtypes.int64)[0] = suits.get().cast(dtypes.int64)
        # The power of two that is nearest to 1 / (depth * square).
        exponent = (square * rows * 2**0.5).splat(1).bitcast(dtypes.int32) >> 23
        gain = (254 - exponent << 23).bitcast(dtypes.float32)
        k.pointer("out", dtypes.float32)[0] = gain.lane(0)


def _sum(k: Emitter, x: Pointer, count: Value | int) -> Value:
    """Of the magnitudes, to the end of the last vector."""
    total = k.variable(k.constant(0, dtypes.float32, k.lanes))
    with k.loop(count, step=k.lanes) as at:
        total.set(total.get() + (x + at).load(Span(k.lanes)).intrinsic("fabs"))
    return across_lanes(operator.add, total.get())
