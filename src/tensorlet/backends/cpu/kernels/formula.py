"""Elementwise arithmetic as data, for any kernel to apply in registers."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Value, at_least, at_most, fma, select
from tensorlet.backends.cpu.kernels import fixed_point, vector_math
from tensorlet.backends.cpu.kernels.lookup import look_up
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.properties import cached_property


def _maximum(x: Value, y: Value) -> Value:
    return select((x < y) | y.differs(y), y, x)


def _minimum(x: Value, y: Value) -> Value:
    return select((x > y) | y.differs(y), y, x)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "unsigned_divide": operator.floordiv,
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
        for name in ("fabs", "sqrt", "floor", "ceil", "roundeven", "ctpop")
    },
    "exp": vector_math.exp,
    "expm1": vector_math.expm1,
    "log": vector_math.log,
    "log1p": vector_math.log1p,
    "power": vector_math.power,
    "tanh": vector_math.tanh,
    "sigmoid": vector_math.sigmoid,
    "erf": vector_math.erf,
    "erfc": vector_math.erfc,
    "round_to_float16": vector_math.round_to_float16,
    "round_to_bfloat16": vector_math.round_to_bfloat16,
    "high_half": lambda x: (x.bitcast(dtypes.int32) >> 16).cast(dtypes.int16),
    "high_product": fixed_point.high_product,
    "halved_product": fixed_point.halved_product,
    "rounding_shift": fixed_point.rounding_shift,
    "saturating_shift": fixed_point.saturating_shift,
    "round_away": fixed_point.round_away,
}


class Term(NamedTuple):
    function: str
    """A key of FUNCTIONS; or `cast`, `bitcast`, `sin`, `cos`, `saturate`, `floored_product`,
    `constant`, `load`, or `anchor`, the kernel's own result. An `argument` is a constant that lies
    in the table `constants`. `RowFormula` also knows the `sum`, `max` and `min` of a row. `look_up`
    takes an index, and a load of its table's first entry."""
    dtype: DType
    arguments: tuple[int, ...] = ()
    """The places of earlier terms."""
    detail: Any = None
    """The bytes of a constant, the offset of an argument, or the number of the operand to load."""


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
        return self.value_at(len(self.terms) - 1, k, lanes, load, {}, anchor)

    def value_at(
        self,
        place: int,
        k: Emitter,
        lanes: int,
        load: Callable[[int], Value],
        known: Mapping[int, Value],
        anchor: Any = None,
    ) -> Value:
        """Emits one term, and those that it needs beyond the `known` ones."""
        needed = {place}
        for index in range(place, 0, -1):
            if index in needed and index not in known:
                needed.update(self.terms[index].arguments)
        values: dict[int, Value] = {}
        for index in sorted(needed):
            function, dtype, places, detail = self.terms[index]
            if index in known:
                value = known[index]
            elif function == "anchor":
                value = anchor
            elif function == "load":
                value = load(detail)
            elif function == "constant":
                value = k.constant(np.frombuffer(detail, dtype.dtype)[0], dtype, lanes)
            elif function == "argument":
                value = (k.pointer("constants", dtypes.uint8) + detail).viewed_as(dtype).load()
            elif function == "cast":
                value = values[places[0]].cast(dtype)
            elif function == "bitcast":
                value = values[places[0]].bitcast(dtype)
            elif function in ("sin", "cos"):
                from tensorlet.backends.cpu.kernels import trigonometry

                value = getattr(trigonometry, function)(k, values[places[0]].splat(lanes or 1))
                value = value if lanes else value.lane(0)
            elif function == "look_up":
                table = k.pointer(f"operand{self.terms[places[1]].detail}", dtype)
                value = look_up(k, values[places[0]], table)
            elif function in ("saturate", "floored_product"):
                value = getattr(fixed_point, function)(k, *(values[each] for each in places))
            else:
                value = FUNCTIONS[function](*(values[each] for each in places))
            values[index] = value.splat(lanes)
        return values[place]

    @cached_property
    def cost(self) -> int:
        """Roughly, in vector instructions."""
        return sum(_COSTS.get(term.function, 1) for term in self.terms)

    @property
    def is_long(self) -> bool:
        """Whether it is best emitted once, in a loop, and on several vectors at a time.

        That keeps compiling quick, and hides the latency of its chain of instructions.
        """
        return self.cost > 14

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("constants",) if any(term.function == "argument" for term in self.terms) else ()

    @cached_property
    def matrix_parameters(self) -> tuple[str, ...]:
        """What `MatrixWriter` needs of a kernel's arguments."""
        names = ["out", "out_stride", *self.parameters]
        for index, (_, access) in enumerate(self.operands):
            names.append(f"operand{index}")
            if access in ("vector", "row"):
                names.append(f"operand{index}_stride")
        return tuple(names)


_COSTS = {
    "divide": 6,
    "sqrt": 8,
    "exp": 18,
    "log": 26,
    "sin": 50,
    "cos": 50,
    "expm1": 24,
    "log1p": 32,
    "power": 90,
    "tanh": 24,
    "sigmoid": 24,
    "erf": 44,
    "erfc": 34,
    "round_to_float16": 10,
    "round_to_bfloat16": 7,
    "high_product": 8,
    "halved_product": 6,
    "floored_product": 6,
    "saturate": 3,
    "look_up": 14,
    "rounding_shift": 5,
}


def identity_of(mode: str, dtype: DType) -> Any:
    """The value that a `sum`, `prod`, `max` or `min` starts from."""
    if mode in ("sum", "prod"):
        return int(mode == "prod")
    if dtype.is_floating:
        return -math.inf if mode == "max" else math.inf
    return dtype.min if mode == "max" else dtype.max


def combine(mode: str, values: Sequence[Value]) -> Value:
    """The `sum`, `prod`, `max` or `min` of values, pair by pair."""
    if len(values) == 1:
        return values[0]
    middle = len(values) // 2
    function = FUNCTIONS[
        {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}[mode]
    ]
    return function(combine(mode, values[:middle]), combine(mode, values[middle:]))
