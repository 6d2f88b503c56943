"""Elementwise arithmetic as data, for any kernel to apply in registers."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorlet.compiler.kernels import fixed_point, vector_math
from tensorlet.compiler.native.emitter import Emitter
from tensorlet.compiler.native.values import Span, Value, at_least, at_most, fma, select
from tensorlet.core.dtypes import DType


def _maximum(x: Value, y: Value) -> Value:
    return select((x < y) | y.differs(y), y, x)


def _minimum(x: Value, y: Value) -> Value:
    return select((x > y) | y.differs(y), y, x)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
    "fma": fma,
    "maximum": _maximum,
    "minimum": _minimum,
    "at_least": at_least,
    "at_most": at_most,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": Value.equals,
    "not_equal": Value.differs,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "select": select,
    **{
        name: operator.methodcaller("intrinsic", name)
        for name in ("fabs", "sqrt", "floor", "ceil", "roundeven")
    },
    "exp": vector_math.exp,
    "log": vector_math.log,
    "sin": vector_math.sin,
    "cos": vector_math.cos,
    "tanh": vector_math.tanh,
    "sigmoid": vector_math.sigmoid,
    "erf": vector_math.erf,
    "erfc": vector_math.erfc,
    "high_product": fixed_point.high_product,
    "rounding_shift": fixed_point.rounding_shift,
    "saturating_shift": fixed_point.saturating_shift,
    "round_away": fixed_point.round_away,
}


class Term(NamedTuple):
    function: str
    """A key of FUNCTIONS; or `cast`, `constant`, `load`, or `anchor`, the kernel's own result."""
    dtype: DType
    arguments: tuple[int, ...] = ()
    """The places of earlier terms."""
    detail: Any = None
    """The bytes of a constant, or the number of the operand to load."""


Access = Literal["scalar", "column", "vector", "row", "strided"]
"""How an operand varies. Along a row, `column` and `vector` are dense, `scalar` and `row` stay the
same, and `strided` has any stride. `scalar` and `column` are also the same in every row."""


@dataclass(frozen=True)
class Formula:
    terms: tuple[Term, ...]
    """The last is the result."""
    operands: tuple[tuple[DType, Access], ...]

    @property
    def dtype(self) -> DType:
        return self.terms[-1].dtype

    def evaluate(
        self, k: Emitter, lanes: int, load: Callable[[int], Value], anchor: Any = None
    ) -> Value:
        values: list[Value] = []
        for function, dtype, places, detail in self.terms:
            arguments = [values[place] for place in places]
            if function == "anchor":
                value = anchor
            elif function == "load":
                value = load(detail)
            elif function == "constant":
                value = k.constant(np.frombuffer(detail, dtype.dtype)[0], dtype, lanes)
            elif function == "cast":
                value = arguments[0].cast(dtype)
            else:
                value = FUNCTIONS[function](*arguments)
            values.append(value.splat(lanes))
        return values[-1]

    @cached_property
    def cost(self) -> int:
        """Roughly, in vector instructions."""
        return sum(_COSTS.get(term.function, 1) for term in self.terms)

    @cached_property
    def matrix_parameters(self) -> tuple[str, ...]:
        """What `MatrixWriter` needs of a kernel's arguments."""
        names = ["out", "out_stride"]
        for index, (_, access) in enumerate(self.operands):
            names.append(f"operand{index}")
            if access in ("vector", "row"):
                names.append(f"operand{index}_stride")
        return tuple(names)


_MOST_UNROLLED_COST = 14
_LINE_BYTES = 64
_COSTS = {
    "divide": 6,
    "sqrt": 8,
    "exp": 18,
    "log": 26,
    "sin": 110,
    "cos": 110,
    "tanh": 24,
    "sigmoid": 24,
    "erf": 44,
    "erfc": 34,
    "high_product": 8,
    "rounding_shift": 5,
}


class MatrixWriter:
    """Ends a kernel whose result is a matrix: applies a formula to it, and stores it."""

    def __init__(self, k: Emitter, formula: Formula, column: Value) -> None:
        self._k = k
        self._formula = formula
        self._out = k.pointer("out", formula.dtype) + column
        self._out_stride = k.integer("out_stride")
        self._operands = []
        self._hoisted: dict[tuple[int, int], Value] = {}
        for index, (dtype, access) in enumerate(formula.operands):
            start = k.pointer(f"operand{index}", dtype)
            is_dense = access in ("column", "vector")
            stride = k.integer(f"operand{index}_stride") if access in ("vector", "row") else None
            self._operands.append((start + column if is_dense else start, stride, is_dense))

    def write_rows(
        self,
        values: Sequence[Sequence[Value]],
        row_at: Callable[[Value | int], Value],
        places: Sequence[tuple[Span, int]],
    ) -> None:
        """Stores a tile: for each row, one value per (span, offset) of `places`."""
        k = self._k
        if self._formula.cost <= _MOST_UNROLLED_COST or len(values) == 1:
            for index, row in enumerate(values):
                for value, (span, offset) in zip(row, places):
                    self.write(value, row_at(index), span, offset)
            return
        # A long formula is emitted once, in a loop, which keeps compiling quick.
        width = len(places) * k.lanes
        spilled = k.stack_array(values[0][0].dtype, len(values) * width)
        for index, row in enumerate(values):
            for place, value in enumerate(row):
                (spilled + index * width + place * k.lanes).store(value)
        if self._formula.dtype.size < 4 and all(span.mask is None for span, _ in places):
            # Results narrow in fewer instructions when several vectors do so together.
            places = [(Span(sum(span.lanes for span, _ in places)), 0)]
        for span, offset in places:
            for index, (_, stride, _) in enumerate(self._operands):
                if stride is None:
                    self._hoisted[index, offset] = self._load(index, None, span, offset)
        with k.loop(len(values), runs_once=True) as turn:
            for place, (span, offset) in enumerate(places):
                value = (spilled + turn * width + place * k.lanes).load(Span(span.lanes))
                self.write(value, row_at(turn), span, offset)

    def prefetch(self, row: Value, columns: int) -> None:
        """Asks for the lines that `write` will touch in one row."""
        streams = [(self._out, self._out_stride)]
        streams += [
            (x, step) for x, step, is_dense in self._operands if is_dense and step is not None
        ]
        for start, stride in streams:
            for offset in range(0, columns, _LINE_BYTES // start.dtype.size):
                (start + row * stride + offset).prefetch(level=1)

    def write(self, value: Value, row: Value, span: Span, offset: int = 0) -> None:
        """Stores the result for `span`, which begins `offset` columns on."""
        result = self._formula.evaluate(
            self._k, span.lanes, lambda index: self._load(index, row, span, offset), value
        )
        (self._out + row * self._out_stride + offset).store(result, span)

    def _load(self, index: int, row: Value | None, span: Span, offset: int) -> Value:
        if (index, offset) in self._hoisted:
            return self._hoisted[index, offset]
        start, stride, is_dense = self._operands[index]
        place = start if stride is None else start + stride * row
        return (place + offset).load(span) if is_dense else place.load().splat(span.lanes)


def identity_of(mode: str, dtype: DType) -> Any:
    """The value that a `sum`, `max` or `min` starts from."""
    if mode == "sum":
        return 0
    if dtype.is_floating:
        return -math.inf if mode == "max" else math.inf
    return dtype.min if mode == "max" else dtype.max


def combine(mode: str, values: Sequence[Value]) -> Value:
    """The `sum`, `max` or `min` of values, pair by pair."""
    if len(values) == 1:
        return values[0]
    middle = len(values) // 2
    function = FUNCTIONS[{"sum": "add", "max": "maximum", "min": "minimum"}[mode]]
    return function(combine(mode, values[:middle]), combine(mode, values[middle:]))
