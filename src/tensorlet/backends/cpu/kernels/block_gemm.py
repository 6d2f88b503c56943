"""The GEMM of rounded inputs with 4-bit weights that have a scale for each block of depth."""

from collections.abc import Sequence

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, fma
from tensorlet.backends.cpu.kernels.formula import Formula
from tensorlet.backends.cpu.kernels.gemm_config import gemm_config
from tensorlet.backends.cpu.kernels.writer import MatrixWriter
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.properties import cached_property

_TILE_ROWS = 3


@dataclass(frozen=True)
class BlockGemm:
    """In a panel, each block is a row of scales, a row of its weights' sums, and `words` rows.

    A word holds the weights for two words of bytes, or four words of int16. Those for the first
    are the lowest 4 bits of each byte or int16, and so on upwards.
    """

    input: DType
    vectors: int
    """Of a panel."""
    formula: Formula

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        names = (
            "a",
            "a_stride",
            "offsets",
            "rows",
            "b",
            "columns",
            "panel_stride",
            "blocks",
            "words",
        )
        return names + self.formula.matrix_parameters

    def emit(self, k: Emitter) -> None:
        rows, width = k.integer("rows"), self.vectors * k.lanes
        with k.loop((k.integer("columns") + (width - 1)) // width, runs_once=True) as panel:
            tall = rows - rows % _TILE_ROWS
            for start, stop, height in ((k.constant(0), tall, _TILE_ROWS), (tall, rows, 1)):
                with k.loop(stop, start=start, step=height) as top:
                    self._emit_tile(k, panel, [top + row for row in range(height)])

    def _emit_tile(self, k: Emitter, panel: Value, rows: Sequence[Value]) -> None:
        width, config = self.vectors * k.lanes, gemm_config(k.target, self.input)
        b = k.variable(k.pointer("b", dtypes.int32) + panel * k.integer("panel_stride"))
        sources = [k.pointer("a", dtypes.int32) + row * k.integer("a_stride") for row in rows]
        position = k.variable(0)
        zero = k.constant(0, dtypes.float32, k.lanes)
        totals = [[k.variable(zero) for _ in range(self.vectors)] for _ in rows]

        def row_at(start: Pointer) -> list[Value]:
            return [(start + at).load(Span(k.lanes)) for at in range(0, width, k.lanes)]

        with k.loop(k.integer("blocks"), runs_once=True):
            scales = b.get().viewed_as(dtypes.float32)
            offsets = (k.pointer("offsets", dtypes.int32)[row] for row in rows)
            sums = [[k.variable(w * offset) for w in row_at(b.get() + width)] for offset in offsets]
            b.set(b.get() + 2 * width)
            with k.loop(k.integer("words"), runs_once=True):
                for weights in zip(*map(self._unpacked, row_at(b.get()))):
                    for source, row_sums in zip(sources, sums):
                        x = source[position.get()].splat(k.lanes)
                        for total, weight in zip(row_sums, weights):
                            total.set(config.multiply_add(k, x, weight, total.get()))
                    position.set(position.get() + 1)
                b.set(b.get() + width)
            for row_totals, row_sums in zip(totals, sums):
                for total, part, scale in zip(row_totals, row_sums, row_at(scales)):
                    total.set(fma(part.get().cast(dtypes.float32), scale, total.get()))

        left = k.integer("columns") - panel * width
        MatrixWriter(k, self.formula, panel * width).write_rows(
            [[total.get() for total in row_totals] for row_totals in totals],
            lambda index: rows[0] + index,
            [(k.masked(left - start), start) for start in range(0, width, k.lanes)],
        )

    def _unpacked(self, words: Value) -> list[Value]:
        if self.input.size == 1:
            return [part & ~0x0F0F0F0F for part in (words << 4, words)]
        halves = words.bitcast(dtypes.int16)
        return [(halves << shift >> 12).bitcast(dtypes.int32) for shift in (12, 8, 4, 0)]
