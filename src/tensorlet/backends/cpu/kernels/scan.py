"""Running sums and their kin, in the order of the elements."""

import math

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Span, Value, at_most, select
from tensorlet.backends.cpu.kernels import vector_math
from tensorlet.backends.cpu.kernels.formula import combine
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType

ROWS_TOGETHER = 8


@dataclass(frozen=True)
class Scan:
    """Along the middle axis of [rows, length, columns], whose strides may be negative."""

    mode: str
    """`sum`, `prod` or `logsumexp`."""
    dtype: DType
    has_columns: bool
    """If not, several rows go together, so that each need not wait for its own last result."""

    parameters = (
        *("x", "x_row_stride", "x_stride", "out", "out_row_stride", "out_stride"),
        *("rows", "length", "columns"),
    )

    def emit(self, k: Emitter) -> None:
        (self._down_columns if self.has_columns else self._along_rows)(k)

    def _joined(self, total: Value, item: Value) -> Value:
        if self.mode != "logsumexp":
            return combine(self.mode, [total, item])
        excess = vector_math.log1p(vector_math.exp(-(total - item).intrinsic("fabs")))
        return select(
            total.equals(item), total + math.log(2), combine("max", [total, item]) + excess
        )

    def _down_columns(self, k: Emitter) -> None:
        columns, stride = k.integer("columns"), k.integer("out_stride")
        with k.loop(k.integer("rows"), runs_once=True) as row:
            x = k.pointer("x", self.dtype) + row * k.integer("x_row_stride")
            out = k.pointer("out", self.dtype) + row * k.integer("out_row_stride")
            k.sweep(columns, lambda at, span: (out + at).store((x + at).load(span), span))
            with k.loop(k.integer("length"), start=1) as index:
                items, before = x + index * k.integer("x_stride"), out + (index - 1) * stride

                def step(at: Value, span: Span) -> None:
                    total = self._joined((before + at).load(span), (items + at).load(span))
                    (before + stride + at).store(total, span)

                k.sweep(columns, step)

    def _along_rows(self, k: Emitter) -> None:
        count, x_stride, stride = k.integer("rows"), k.integer("x_stride"), k.integer("out_stride")
        with k.loop(count, step=ROWS_TOGETHER, runs_once=True) as first:
            rows = [at_most(first + turn, count - 1) for turn in range(ROWS_TOGETHER)]
            xs = [k.pointer("x", self.dtype) + row * k.integer("x_row_stride") for row in rows]
            outs = [
                k.pointer("out", self.dtype) + row * k.integer("out_row_stride") for row in rows
            ]

            def load(at: Value | int) -> Value:
                vector = k.constant(0, self.dtype, ROWS_TOGETHER)
                for lane, x in enumerate(xs):
                    vector = vector.with_lane(lane, x[at])
                return vector

            def store(at: Value | int, vector: Value) -> None:
                for lane, out in enumerate(outs):
                    out[at] = vector.lane(lane)

            total = k.variable(load(0))
            store(0, total.get())
            with k.loop(k.integer("length"), start=1) as index:
                total.set(self._joined(total.get(), load(index * x_stride)))
                store(index * stride, total.get())
