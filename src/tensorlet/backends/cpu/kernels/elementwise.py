"""A formula over strided arrays. It also does every copy: pad, concat, transpose, broadcast."""

from contextlib import ExitStack
from functools import cached_property

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_most
from tensorlet.backends.cpu.kernels.formula import Formula
from tensorlet.backends.cpu.kernels.writer import VECTORS_TOGETHER
from tensorlet.core.dataclasses import dataclass


@dataclass(frozen=True)
class Elementwise:
    """Walks `levels` outer axes and then a row, along which the result is dense."""

    formula: Formula
    levels: int
    columns: int | None = None
    """The length of a row that is shorter than a vector; None if it is an argument."""

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        names = ["columns", *(f"length{level}" for level in range(self.levels))]
        for array in self._arrays():
            names += [array, *(f"{array}_stride{level}" for level in range(self.levels + 1))]
        return (*names, *self.formula.parameters)

    def _arrays(self) -> list[str]:
        return ["out", *(f"operand{index}" for index in range(len(self.formula.operands)))]

    def emit(self, k: Emitter) -> None:
        formula, names = self.formula, self._arrays()
        element_types = [formula.dtype, *(dtype for dtype, _ in formula.operands)]
        rows = [k.pointer(name, dtype) for name, dtype in zip(names, element_types)]
        strides = [[k.integer(f"{x}_stride{i}") for x in names] for i in range(self.levels + 1)]
        columns = self.columns or k.integer("columns")
        is_dense = all(access != "strided" for _, access in formula.operands)
        with ExitStack() as loops:
            if len(formula.terms) == len(formula.operands) == 1:
                # State that changes in place begins as a copy of itself.
                loops.enter_context(k.when(rows[0].address.differs(rows[1].address)))
            for level in range(self.levels):
                index = loops.enter_context(k.loop(k.integer(f"length{level}"), runs_once=True))
                rows = [row + index * stride for row, stride in zip(rows, strides[level])]
            out, *operands = rows
            same = {
                index: operands[index].load()
                for index, (_, access) in enumerate(formula.operands)
                if access in ("scalar", "row")
            }

            def body(start: Value, span: Span) -> None:
                def load(index: int) -> Value:
                    if index in same:
                        return same[index]
                    if formula.operands[index][1] != "strided":
                        return (operands[index] + start).load(span)
                    last = None if span.mask is None else k.index(columns) - 1
                    return _gather(operands[index], start, strides[-1][index + 1], span, last)

                (out + start).store(formula.evaluate(k, span.lanes, load), span)

            k.sweep(columns, body, VECTORS_TOGETHER if formula.is_long and is_dense else 1)


def _gather(row: Pointer, start: Value, stride: Value, span: Span, last: Value | None) -> Value:
    """Lanes past the `last` column read that one again."""
    vector = row[start * stride].splat(span.lanes)
    for lane in range(1, span.lanes):
        column = start + lane if last is None else at_most(start + lane, last)
        vector = vector.with_lane(lane, row[column * stride])
    return vector
