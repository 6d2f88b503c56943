"""Winograd's transforms of a filter that changes in every run, and of its gradient."""

import operator

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Value, select
from tensorlet.backends.cpu.kernels.formula import Formula, combine
from tensorlet.backends.cpu.kernels.reductions import across_lanes
from tensorlet.backends.cpu.kernels.winograd import (
    FAINT_SHARE,
    Scheme,
    from_points,
    matrices,
    to_points,
    transform_tile,
    transposed,
)
from tensorlet.backends.cpu.kernels.writer import MatrixWriter
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.properties import cached_property

_ROWS_AHEAD = 4


@dataclass(frozen=True)
class WinogradFilter:
    """Writes G g G' of some rows and columns of a filter, as a panel for each point."""

    schemes: tuple[Scheme, Scheme]

    parameters = ("filter", "tap_stride", "row_stride", "rows", "columns", "out", "point_stride")

    def emit(self, k: Emitter) -> None:
        across = self.schemes[1]
        columns, row_stride = k.integer("columns"), k.integer("row_stride")
        width = columns + (k.lanes - 1) & -k.lanes
        with (
            k.loop(k.integer("rows"), runs_once=True) as row,
            k.loop(columns, step=k.lanes, runs_once=True) as column,
        ):
            span = k.masked(columns - column)
            filter = k.pointer("filter", dtypes.float32) + row * row_stride + column
            out = k.pointer("out", dtypes.float32) + row * width + column

            def load(y: int, x: int) -> Value:
                tap = filter + k.integer("tap_stride") * (y * across.taps + x)
                (tap + row_stride * _ROWS_AHEAD).prefetch(level=2)
                return tap.load(span)

            def store(y: int, x: int, value: Value) -> None:
                (out + k.integer("point_stride") * (y * across.points + x)).store(value)

            transform_tile(to_points, [matrices(x)[1] for x in self.schemes], load, store)


@dataclass(frozen=True)
class WinogradGradient:
    """Writes formula(G' m G) as [tap, row, column], from sums that lie as [point, row, column].

    The transforms give each tap an error in proportion to the sums. So it sets `flag` if a tap is
    faint beside those, or if they are not finite.
    """

    schemes: tuple[Scheme, Scheme]
    formula: Formula

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        own = ("sums", "point_stride", "row_stride", "rows", "columns", "tap_rows", "flag")
        return own + self.formula.matrix_parameters

    def emit(self, k: Emitter) -> None:
        down, across = self.schemes
        both = [transposed(matrices(x)[1]) for x in self.schemes]
        rows, columns, tap_rows = map(k.integer, ("rows", "columns", "tap_rows"))
        zeros = k.constant(0, dtypes.float32, k.lanes)

        def sums_at(point: Value | int, row: Value) -> Pointer:
            offset = k.integer("point_stride") * point + k.integer("row_stride") * row
            return k.pointer("sums", dtypes.float32) + offset

        total = k.variable(zeros)
        with (
            k.loop(rows, runs_once=True) as row,
            k.loop(columns, step=k.lanes, runs_once=True) as column,
        ):
            span, magnitudes = k.masked(columns - column), []

            def load(y: int, x: int) -> Value:
                value = (sums_at(y * across.points + x, row) + column).load(span)
                magnitudes.append(value.intrinsic("fabs"))
                return value

            def store(y: int, x: int, value: Value) -> None:
                (sums_at(y * across.taps + x, row) + column).store(value, span)

            transform_tile(from_points, both, load, store)
            total.set(total.get() + combine("sum", magnitudes))
        share = FAINT_SHARE / (down.points * across.points)
        faint = across_lanes(operator.add, total.get()) * share

        # One tap after another, since their rows tend to fall into the same cache sets.
        with k.loop(down.taps * across.taps) as tap:
            total.set(zeros)
            with (
                k.loop(rows, runs_once=True) as row,
                k.loop(columns, step=k.lanes, runs_once=True) as column,
            ):
                span, writer = k.masked(columns - column), MatrixWriter(k, self.formula, column)
                value = (sums_at(tap, row) + column).load(span)
                total.set(total.get() + value.intrinsic("fabs"))
                writer.write(value, tap * tap_rows + row, span)
                ahead = row + _ROWS_AHEAD
                ahead += select(ahead >= rows, tap_rows - rows, 0)
                writer.prefetch(tap * tap_rows + ahead, 1)
            size = across_lanes(operator.add, total.get())
            with k.when(~(size + size * 0 >= faint)):
                k.pointer("flag", dtypes.int64)[0] = 1
