"""Sums, maxima and softmax along one axis."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_least, at_most, select
from tensorlet.backends.cpu.kernels.formula import Formula, combine, identity_of
from tensorlet.backends.cpu.kernels.vector_math import softmax_exp
from tensorlet.backends.cpu.kernels.writer import VECTORS_TOGETHER, MatrixWriter
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.properties import cached_property
from tensorlet.executable.driver import FaultCode

_CHAINS = 4
"""Independent running results, which hide the latency of adding."""
_BLOCK = 1024
"""Long sums are made of blocks of this many terms, which keeps rounding errors small."""
_STRIP = 1024


@dataclass(frozen=True)
class Reduce:
    """Reduces the middle axis of [rows, length, columns]. Narrow integers are summed as int32."""

    mode: Literal["sum", "prod", "max", "min"]
    terms: Formula
    """What it reduces. Each operand is dense or constant along the last axis that is not 1."""
    is_last_axis: bool
    """Whether there is one column, and the reduced axis is dense."""
    formula: Formula
    by_rows: bool = False
    """Whether it reads many columns row by row, in the order of memory. The bits are the same."""

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        names = ("x", "row_stride", "stride")
        by_operand = (f"{x}{index}" for index in range(len(self.terms.operands)) for x in names)
        return ("rows", "length", "columns", *by_operand, *self.formula.matrix_parameters)

    def emit(self, k: Emitter) -> None:
        dtype = self.terms.dtype if self.terms.dtype.size >= 4 else dtypes.int32
        identity = k.constant(identity_of(self.mode, dtype), dtype, k.lanes)
        length, operands = k.integer("length"), self.terms.operands
        strides = [k.integer(f"stride{index}") for index in range(len(operands))]
        with k.loop(k.integer("rows"), runs_once=True) as row:
            starts = [
                k.pointer(f"x{index}", own) + row * k.integer(f"row_stride{index}")
                for index, (own, _) in enumerate(operands)
            ]

            def terms_at(line: Value | int, at: Value, span: Span) -> Value:
                def load(index: int) -> Value:
                    x = starts[index] + strides[index] * line
                    return (x + at).load(span) if operands[index][1] == "vector" else x.load()

                return self.terms.evaluate(k, span.lanes, load).cast(dtype)

            def reduce_columns(column: Value, span: Span) -> None:
                total = _fold(k, self.mode, identity, length, lambda i: terms_at(i, column, span))
                MatrixWriter(k, self.formula, column).write(total, row, span)

            if self.is_last_axis:
                total = reduce_values(k, self.mode, identity, partial(terms_at, 0), length)
                MatrixWriter(k, self.formula, k.constant(0)).write(total.splat(1), row, Span(1))
            elif self.by_rows:
                self._reduce_by_rows(k, terms_at, row, identity)
            else:
                k.sweep(k.integer("columns"), reduce_columns)

    def _reduce_by_rows(
        self, k: Emitter, terms_at: Callable[..., Value], row: Value, identity: Value
    ) -> None:
        """`_fold`, with its running results in memory."""
        length, columns, whole = k.integer("length"), k.integer("columns"), Span(k.lanes)
        *chains, total = (k.stack_array(identity.dtype, _STRIP) for _ in range(_CHAINS + 1))
        with k.loop(columns, step=_STRIP, runs_once=True) as left:
            width = at_most(columns - left, _STRIP)

            def take(sums: Sequence[Pointer], first: Value) -> None:
                def update(at: Value, span: Span) -> None:
                    for turn, own in enumerate(sums):
                        pair = (own + at).load(whole), terms_at(first + turn, left + at, span)
                        (own + at).store(combine(self.mode, pair))

                k.sweep(width, update)

            with k.loop(width, step=k.lanes) as at:
                for sums in (*chains, total):
                    (sums + at).store(identity)
            with k.loop(length & -_CHAINS, step=_BLOCK) as block:
                stop = at_most(block + _BLOCK, length & -_CHAINS)
                with k.loop(stop, start=block, step=_CHAINS) as index:
                    take(chains, index)
                with k.loop(width, step=k.lanes) as at:
                    found = combine(self.mode, [(chain + at).load(whole) for chain in chains])
                    (total + at).store(combine(self.mode, [(total + at).load(whole), found]))
                    for chain in chains:
                        (chain + at).store(identity)
            with k.loop(length, start=length & -_CHAINS) as index:
                take([total], index)

            def write(at: Value, span: Span) -> None:
                MatrixWriter(k, self.formula, left + at).write((total + at).load(whole), row, span)

            k.sweep_masked(width, write, k.lanes)


@dataclass(frozen=True)
class Softmax:
    parameters = ("x", "x_stride", "out", "out_stride", "rows", "length")

    def emit(self, k: Emitter) -> None:
        length = k.integer("length")
        zero = k.constant(0, dtypes.float32, k.lanes)
        with k.loop(k.integer("rows"), runs_once=True) as row:
            x = k.pointer("x", dtypes.float32) + row * k.integer("x_stride")
            out = k.pointer("out", dtypes.float32) + row * k.integer("out_stride")
            # This maximum may skip a NaN: that reaches every result through the sum.
            highest = k.variable(zero.like(identity_of("max", dtypes.float32)))

            def compare(start: Value, span: Span) -> None:
                values = or_else((x + start).load(span), span, highest.get())
                highest.set(at_least(highest.get(), values))

            k.sweep(length, compare)
            largest = across_lanes(at_least, highest.get())

            def exponentiate(start: Value, span: Span) -> None:
                (out + start).store(softmax_exp((x + start).load(span) - largest), span)

            k.sweep(length, exponentiate, VECTORS_TOGETHER)
            share = 1 / reduce_row(k, "sum", zero, out, length)
            k.sweep(length, lambda at, span: (out + at).store((out + at).load(span) * share, span))


@dataclass(frozen=True)
class ArgExtreme:
    """The place of the first largest or smallest of each row. Like TensorFlow, it skips NaN."""

    mode: Literal["max", "min"]
    dtype: DType
    out_dtype: DType

    parameters = ("x", "x_stride", "out", "out_stride", "rows", "length")

    def emit(self, k: Emitter) -> None:
        length = k.integer("length")
        worst = self.dtype.min if self.mode == "max" else self.dtype.max
        identity = k.constant(worst, self.dtype, k.lanes)
        with k.loop(k.integer("rows"), runs_once=True) as row:
            x = k.pointer("x", self.dtype) + row * k.integer("x_stride")

            def load(start: Value, span: Span) -> Value:
                values = (x + start).load(span)
                bounded = at_least if self.mode == "max" else at_most
                return bounded(values.like(worst), values)

            best = reduce_values(k, self.mode, identity, load, length)
            first = k.variable(k.constant(dtypes.int32.max, dtypes.int32, k.lanes))

            def search(start: Value, span: Span) -> None:
                places = k.constant(list(range(k.lanes)), dtypes.int32) + start.cast(dtypes.int32)
                # Lanes past the end may match too, but a real one does so earlier.
                found = select(load(start, span).equals(best), places, dtypes.int32.max)
                first.set(at_most(first.get(), found))

            k.sweep(length, search)
            out = k.pointer("out", self.out_dtype) + row * k.integer("out_stride")
            out.store(across_lanes(at_most, first.get()).cast(self.out_dtype))


@dataclass(frozen=True)
class FlagUnlessFinite:
    """Sets `flag` if a matrix holds an infinity or a NaN. It serves as a fault and as a bool."""

    parameters = ("x", "x_stride", "rows", "length", "flag")

    def emit(self, k: Emitter) -> None:
        is_bad = k.variable(k.constant(0, dtypes.bool, k.lanes))
        with k.loop(k.integer("rows"), runs_once=True) as row:
            x = k.pointer("x", dtypes.float32) + row * k.integer("x_stride")

            def check(start: Value, span: Span) -> None:
                is_bad.set(is_bad.get() | ((x + start).load(span) * 0).differs(0))

            k.sweep(k.integer("length"), check)
        with k.when(is_bad.get().any()):
            k.pointer("flag", dtypes.int64)[0] = FaultCode.UNUSUAL


def _fold(
    k: Emitter, mode: str, identity: Value, count: Value, load: Callable[[Value], Value]
) -> Value:
    """Combines the vectors `load(0)` to `load(count - 1)`, lane by lane."""
    total = k.variable(identity)
    whole = count & -_CHAINS
    with k.loop(whole, step=_BLOCK) as block:
        chains = [k.variable(identity) for _ in range(_CHAINS)]
        with k.loop(at_most(block + _BLOCK, whole), start=block, step=_CHAINS) as index:
            for turn, chain in enumerate(chains):
                chain.set(combine(mode, [chain.get(), load(index + turn)]))
        total.set(combine(mode, [total.get(), combine(mode, [chain.get() for chain in chains])]))
    with k.loop(count, start=whole) as index:
        total.set(combine(mode, [total.get(), load(index)]))
    return total.get()


def reduce_row(k: Emitter, mode: str, identity: Value, x: Pointer, length: Value) -> Value:
    def load(start: Value, span: Span) -> Value:
        return (x + start).load(span).cast(identity.dtype)

    return reduce_values(k, mode, identity, load, length)


def reduce_values(
    k: Emitter, mode: str, identity: Value, load: Callable[[Value, Span], Value], length: Value
) -> Value:
    """Combines `length` values, which `load(start, span)` gives a vector at a time."""
    vectors, whole = length // k.lanes, Span(k.lanes)
    total = k.variable(_fold(k, mode, identity, vectors, lambda at: load(at * k.lanes, whole)))
    with k.when(length % k.lanes > 0):
        span = k.masked(length % k.lanes)
        rest = load(vectors * k.lanes, span)
        total.set(combine(mode, [total.get(), or_else(rest, span, identity)]))
    return across_lanes(lambda a, b: combine(mode, [a, b]), total.get())


def or_else(value: Value, span: Span, other: Value) -> Value:
    return value if span.mask is None else select(span.mask, value, other)


def across_lanes(function: Callable[[Value, Value], Value], vector: Value) -> Value:
    while vector.lanes > 1:
        half = vector.lanes // 2
        vector = function(vector.shuffle(range(half)), vector.shuffle(range(half, 2 * half)))
    return vector.lane(0)
