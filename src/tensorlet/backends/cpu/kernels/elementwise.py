"""A formula over strided arrays. It also does every copy: pad, concat, transpose, broadcast."""

from contextlib import ExitStack

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_most, concatenate
from tensorlet.backends.cpu.kernels.formula import Formula
from tensorlet.backends.cpu.kernels.writer import VECTORS_TOGETHER
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.properties import cached_property

_LONGEST_REPEATED = 150
"""The cost of a formula beyond which compiling it for whole vectors apart does not pay."""


@dataclass(frozen=True)
class Elementwise:
    """Walks `levels` outer axes and then a row, along which the result is dense."""

    formula: Formula
    levels: int
    columns: int | None = None
    """The length of a row that is shorter than a vector; None if it is an argument."""
    steps: tuple[tuple[int, int], ...] = ()
    """Some strided operands, with their short strides along a row. Shuffles pick their items."""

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
                    if (step := dict(self.steps).get(index)) and span == Span(k.lanes):
                        return _picked(operands[index] + start * step, step, span.lanes)
                    last = None if span.mask is None else k.index(columns) - 1
                    return _gather(operands[index], start, strides[-1][index + 1], span, last)

                (out + start).store(formula.evaluate(k, span.lanes, load), span)

            if formula.cost > _LONGEST_REPEATED and self.columns is None and is_dense:
                k.sweep_masked(k.index(columns), body, 2 * k.lanes)
            else:
                k.sweep(columns, body, VECTORS_TOGETHER if formula.is_long and is_dense else 1)


def _picked(first: Pointer, step: int, lanes: int) -> Value:
    """It reads nothing beyond the first and the last of its items."""
    if step < 0:
        return (first + (1 - lanes)).load(Span(lanes)).shuffle(range(lanes)[::-1])
    overlap = step - 1
    starts = [*range(0, (step - 1) * lanes, lanes), (step - 1) * lanes - overlap]
    places = [lane * step for lane in range(lanes)]
    whole = concatenate([(first + start).load(Span(lanes)) for start in starts])
    return whole.shuffle([at + overlap * (at >= (step - 1) * lanes) for at in places])


def _gather(row: Pointer, start: Value, stride: Value, span: Span, last: Value | None) -> Value:
    """Lanes past the `last` column read that one again."""
    vector = row[start * stride].splat(span.lanes)
    for lane in range(1, span.lanes):
        column = start + lane if last is None else at_most(start + lane, last)
        vector = vector.with_lane(lane, row[column * stride])
    return vector


@dataclass(frozen=True)
class Interleave:
    """out[i, j] = part_j[i], for a few dense vectors."""

    dtype: DType
    count: int

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return ("out", "length", *(f"part{index}" for index in range(self.count)))

    def emit(self, k: Emitter) -> None:
        out, length = k.pointer("out", self.dtype), k.integer("length")
        parts = [k.pointer(f"part{index}", self.dtype) for index in range(self.count)]
        whole = length & -k.lanes
        order = [part * k.lanes + lane for lane in range(k.lanes) for part in range(self.count)]
        with k.loop(whole, step=k.lanes) as start:
            joined = concatenate([(part + start).load(Span(k.lanes)) for part in parts])
            for at in range(0, len(order), k.lanes):
                (out + start * self.count + at).store(joined.shuffle(order[at : at + k.lanes]))
        with k.loop(length, start=whole) as row:
            for index, part in enumerate(parts):
                out[row * self.count + index] = part[row]
