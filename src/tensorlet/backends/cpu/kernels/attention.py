"""softmax(formula(q @ k')) @ v by blocks of keys, so that the scores never exist whole.

This is the online softmax of FlashAttention. Each lane of a vector is a query, so maxima and sums
run down the vectors, and the keys and values are broadcast from where they lie.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce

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
from tensorlet.backends.cpu.kernels.formula import Formula
from tensorlet.backends.cpu.kernels.gemm_config import gemm_config
from tensorlet.backends.cpu.kernels.reductions import across_lanes
from tensorlet.backends.cpu.kernels.transposition import transposed
from tensorlet.backends.cpu.kernels.vector_math import softmax_exp
from tensorlet.backends.cpu.kernels.writer import widened
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.properties import cached_property
from tensorlet.executable.layouts import ceil_div, round_up
from tensorlet.executable.target import Target

_FLOAT = dtypes.float32
_TILES_PER_BLOCK = 16
_VANISHING = 104
"""The exponential of a score this far below the largest is zero."""
_MONOTONIC = frozenset({"add", "subtract", "multiply", "negate", "fma", "select"})


def panel_queries(target: Target) -> int:
    """How many queries are multiplied together."""
    return max(2 * target.lanes, 16)


@dataclass(frozen=True)
class Attention:
    """Takes `queries` rows of one head. The formula's operands have a row for each key."""

    depth: int
    value_depth: int
    formula: Formula
    is_narrow: bool = False
    """Whether the factors are pairs of bfloat16. The queries and keys then pair neighbours in
    depth, which counts those words, and the values pair neighbouring keys."""

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        names = ("q", "q_stride", "k", "k_stride", "v", "v_stride", "queries", "keys", "scratch")
        return names + self.formula.matrix_parameters

    def scratch_rows(self, target: Target) -> int:
        """For each panel: its queries and its results, transposed, and two rows of statistics."""
        return round_up(self.depth, target.lanes) + round_up(self.value_depth, target.lanes) + 2

    @property
    def may_hide_blocks(self) -> bool:
        """Whether it has a mask, and the scores at their extremes tell all that it can give."""
        scored = set()
        for place, (function, _, arguments, _) in enumerate(self.formula.terms):
            uses = [argument in scored for argument in arguments]
            is_monotonic = function in _MONOTONIC or (function == "divide" and uses[0])
            if sum(uses) > 1 or (any(uses) and not is_monotonic):
                return False
            if function == "anchor" or any(uses):
                scored.add(place)
        return any(access in ("row", "vector") for _, access in self.formula.operands)

    def emit(self, k: Emitter) -> None:
        width, keys = panel_queries(k.target), k.integer("keys")
        rows = gemm_config(k.target).most_rows(width // k.lanes)
        block = _TILES_PER_BLOCK * rows
        scores = k.stack_array(_FLOAT, block * width)

        def for_each_panel(work: Callable[[_Panel], None]) -> None:
            with k.loop(k.integer("queries"), step=width, runs_once=True) as top:
                work(_Panel(self, k, top, rows, scores))

        for_each_panel(_Panel.start)
        with k.loop(keys, step=block, runs_once=True) as first:
            count, largest = at_most(keys - first, block), k.variable(k.constant(-1, _FLOAT))
            for_each_panel(lambda panel: panel.attend(first, count, largest))
        for_each_panel(_Panel.finish)


class _Panel:
    def __init__(self, spec: Attention, k: Emitter, top: Value, rows: int, scores: Pointer) -> None:
        self.spec, self.k, self.top, self.rows, self.scores = spec, k, top, rows, scores
        self.width, self.whole = panel_queries(k.target), Span(k.lanes)
        self.starts = range(0, self.width, k.lanes)
        self.queries = k.pointer("scratch", _FLOAT) + top * spec.scratch_rows(k.target)
        self.results = self.queries + round_up(spec.depth, k.lanes) * self.width
        self.highest = self.results + round_up(spec.value_depth, k.lanes) * self.width
        self.total = self.highest + self.width
        self.zero = k.constant(0, _FLOAT, k.lanes)
        self.config = gemm_config(k.target, dtypes.bfloat16 if spec.is_narrow else _FLOAT)

    def _value_rows(self, keys: Value) -> Value:
        return keys + 1 >> 1 if self.spec.is_narrow else keys

    def _numbers(self, words: Value) -> list[Value]:
        if not self.spec.is_narrow:
            return [words]
        bits = words.bitcast(dtypes.int32)
        return [half.bitcast(_FLOAT) for half in (bits << 16, bits & -0x10000)]

    def _load(self, row: Pointer) -> list[Value]:
        return [(row + start).load(self.whole) for start in self.starts]

    def _store(self, row: Pointer, values: Sequence[Value]) -> None:
        for start, value in zip(self.starts, values):
            (row + start).store(value)

    def _lines(self, name: str, first: Value, count: int, end: Value) -> list[Pointer]:
        """Rows of a matrix. Those from `end` on repeat the last."""
        start, stride = self.k.pointer(name, _FLOAT), self.k.integer(f"{name}_stride")
        return [start + at_most(first + row, end - 1) * stride for row in range(count)]

    def start(self) -> None:
        k = self.k
        with k.loop(self.width, step=k.lanes, runs_once=True) as lane:
            lines = self._lines("q", self.top + lane, k.lanes, k.integer("queries"))

            def turn(at: Value, span: Span) -> None:
                vectors = [widened((line + at).load(span), k.lanes) for line in lines]
                for row, vector in enumerate(transposed(vectors)):
                    (self.queries + (at + row) * self.width + lane).store(vector)

            k.sweep(self.spec.depth, turn)
        size = (round_up(self.spec.value_depth, k.lanes) + 2) * self.width
        with k.loop(size, step=k.lanes, runs_once=True) as at:
            (self.results + at).store(self.zero)
        # From minus infinity, a first block that is all masked out would give NaN.
        self._store(self.highest, [self.zero.like(_FLOAT.min)] * len(self.starts))

    def attend(self, first: Value, count: Value, largest_key: Variable) -> None:
        k = self.k
        is_needed = k.constant(True, dtypes.bool)
        if self.spec.may_hide_blocks:
            is_needed = ~self._is_hidden(first, count, largest_key)
        with k.when(is_needed):
            before, highest = self._load(self.highest), self._score(first, count)
            self._store(self.highest, highest)
            shrinking = [softmax_exp(old - new) for old, new in zip(before, highest)]
            sums = [k.variable(self.zero) for _ in self.starts]

            def weights_of(key: Value, exists: Value | None = None) -> list[Value]:
                scores = self._load(self.scores + key * self.width)
                weights = [softmax_exp(x - top) for x, top in zip(scores, highest)]
                weights = weights if exists is None else [select(exists, x, 0) for x in weights]
                for total, weight in zip(sums, weights):
                    total.set(total.get() + weight)
                return weights

            with k.loop(self._value_rows(count), runs_once=True) as row:
                if self.spec.is_narrow:
                    pairs = weights_of(2 * row), weights_of(2 * row + 1, 2 * row + 1 < count)
                    weights = list(map(_as_pair, *pairs))
                else:
                    weights = weights_of(row)
                self._store(self.scores + row * self.width, weights)
            totals = zip(self._load(self.total), shrinking, sums)
            self._store(self.total, [fma(old, factor, new.get()) for old, factor, new in totals])
            self._add_values(self._value_rows(first), self._value_rows(count), shrinking)

    def _formula(self, key: Value, start: int, product: Value) -> Value:
        k, formula = self.k, self.spec.formula

        def load(index: int) -> Value:
            dtype, access = formula.operands[index]
            address = k.pointer(f"operand{index}", dtype)
            if access in ("row", "vector"):
                address += key * k.integer(f"operand{index}_stride")
            is_dense = access in ("column", "vector")
            return (address + self.top + start).load(self.whole) if is_dense else address.load()

        return formula.evaluate(k, k.lanes, load, product)

    def _score(self, first: Value, count: Value) -> list[Value]:
        """Fills `scores`, and returns the largest so far. A NaN shows later, in the sum."""
        k, end = self.k, first + count
        highest = k.stack_array(_FLOAT, self.width)
        self._store(highest, self._load(self.highest))
        with k.loop(count, step=self.rows, runs_once=True) as key:
            lines = self._lines("k", first + key, self.rows, end)
            sums = [[k.variable(self.zero) for _ in self.starts] for _ in lines]
            unroll = next(n for n in (4, 2, 1) if self.spec.depth % n == 0)
            unroll = unroll if gemm_config(k.target).may_unroll else 1
            with k.loop(self.spec.depth, step=unroll, runs_once=True) as at:
                for turn in range(unroll):
                    factors = [(line + at)[turn] for line in lines]
                    self._multiply_add(sums, factors, self.queries + (at + turn) * self.width)
            found = self._load(highest)
            for row, products in enumerate(sums):
                own_key = at_most(first + key + row, end - 1)
                scores = [self._formula(own_key, *x) for x in zip(self.starts, _values(products))]
                self._store(self.scores + (key + row) * self.width, scores)
                found = list(map(at_least, found, scores))
            self._store(highest, found)
        return self._load(highest)

    def _add_values(self, first: Value, count: Value, shrinking: Sequence[Value]) -> None:
        k, depth = self.k, self.spec.value_depth
        tiles = ceil_div(depth, self.rows)
        low, tall_tiles = divmod(depth, tiles)
        factors = k.stack_array(_FLOAT, self.width)
        self._store(factors, shrinking)
        middle = tall_tiles * (low + 1)
        for start, stop, height in ((0, middle, low + 1), (middle, depth, low)):
            if start == stop:
                continue
            with k.loop(stop, start=start, step=height, runs_once=True) as top:
                sums = [[k.variable(self.zero) for _ in self.starts] for _ in range(height)]
                line = k.variable(k.pointer("v", _FLOAT) + first * k.integer("v_stride") + top)
                stride = k.integer("v_stride")
                with k.loop(count * self.width, step=self.width, runs_once=True) as at:
                    values = [line.get()[row] for row in range(height)]
                    self._multiply_add(sums, values, self.scores + at)
                    line.set(line.get() + stride)
                for row, added in enumerate(sums):
                    place = self.results + (top + row) * self.width
                    parts = self._load(place), self._load(factors), _values(added)
                    self._store(place, list(map(fma, *parts)))

    def _multiply_add(
        self, sums: Sequence[Sequence[Variable]], factors: Sequence[Value], row: Pointer
    ) -> None:
        vectors = self._load(row)
        for totals, factor in zip(sums, factors):
            for total, vector in zip(totals, vectors):
                total.set(
                    self.config.multiply_add(
                        self.k, vector, factor.splat(vector.lanes), total.get()
                    )
                )

    def _is_hidden(self, first: Value, count: Value, largest_key: Variable) -> Value:
        """Whether every weight of this block is sure to be zero, and every value finite."""
        k = self.k
        ceilings = [x - _VANISHING for x in self._load(self.highest)]

        def shows(key: Value, *products: Value) -> Value:
            pairs = zip(self.starts, ceilings)
            are_low = (self._formula(key, at, x) < top for at, top in pairs for x in products)
            return (~reduce(operator.and_, are_low)).any()

        is_hidden = k.variable(~shows(first, self.zero))
        with k.when(is_hidden.get()):
            with k.when(largest_key.get() < 0):
                found = [
                    self._magnitude("k", first, count),
                    self._magnitude("v", *map(self._value_rows, (first, count))),
                ]
                largest_key.set(found[0] + found[1] * 0)
            sizes = [k.variable(self.zero) for _ in self.starts]
            with k.loop(self.spec.depth, runs_once=True) as at:
                for size, x in zip(sizes, self._load(self.queries + at * self.width)):
                    size.set(sum((y.intrinsic("fabs") for y in self._numbers(x)), size.get()))
            bound = reduce(operator.add, _values(sizes)) * (largest_key.get() * 1.01)
            key = k.variable(first)
            with k.while_(lambda: is_hidden.get() & (key.get() < first + count)):
                is_hidden.set(~shows(key.get(), bound, -bound) & ~(bound * 0).differs(0).any())
                key.set(key.get() + 1)
        return is_hidden.get()

    def _magnitude(self, name: str, first: Value, count: Value) -> Value:
        """The largest in these rows of the keys or values; NaN unless they are all finite."""
        k = self.k
        bits = k.variable(k.constant(0, dtypes.int32, k.lanes))
        with k.loop(first + count, start=first, runs_once=True) as row:
            line = k.pointer(name, _FLOAT) + row * k.integer(f"{name}_stride")

            def look(at: Value, span: Span) -> None:
                for x in self._numbers(widened((line + at).load(span), k.lanes)):
                    bits.set(at_least(bits.get(), x.bitcast(dtypes.int32) & dtypes.int32.max))

            k.sweep(self.spec.depth if name == "k" else self.spec.value_depth, look)
        largest = across_lanes(at_least, bits.get()).bitcast(_FLOAT)
        return largest + largest * 0

    def finish(self) -> None:
        k = self.k
        with k.loop(at_most(k.integer("queries") - self.top, self.width), step=k.lanes) as lane:
            share = 1 / (self.total + lane).load(self.whole)
            lines = self._lines("out", self.top + lane, k.lanes, k.integer("queries"))

            def turn(at: Value, span: Span) -> None:
                rows = (self.results + (at + row) * self.width + lane for row in range(k.lanes))
                vectors = transposed([row.load(self.whole) * share for row in rows])
                # Backwards, so that of the stores to a repeated line, the right one is the last.
                for line, vector in reversed(list(zip(lines, vectors))):
                    (line + at).store(vector.shuffle(range(span.lanes)))

            k.sweep(self.spec.value_depth, turn)


def _as_pair(low: Value, high: Value) -> Value:
    """Of the nearest bfloat16, for weights between 0 and 1."""
    low, high = (x.bitcast(dtypes.uint32) + 0x8000 for x in (low, high))
    return (low >> 16 | high & 0xFFFF0000).bitcast(_FLOAT)


def _values(variables: Sequence[Variable]) -> list[Value]:
    return [variable.get() for variable in variables]
