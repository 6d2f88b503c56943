"""An executable's `Formulas`, as instructions and on arrays of lengths."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.core.lengths import Formulas
from tensorlet.core.spec import Array
from tensorlet.export.assembler import LEAST, MOST, Assembler, Operand
from tensorlet.export.layout import Op

_OPERATIONS: dict[str, tuple[Op, Callable[..., Any]]] = {
    "add": (Op.ADD, np.add),
    "sub": (Op.SUB, np.subtract),
    "mul": (Op.MUL, np.multiply),
    "floordiv": (Op.FLOORDIV, np.floor_divide),
    "mod": (Op.MOD, np.mod),
    "min": (Op.MIN, np.minimum),
    "max": (Op.MAX, np.maximum),
    "_below": (Op.BELOW, lambda a, b: np.less(a, b).astype(np.int64)),
}
_ROWS_AT_ONCE = 8192


def _bounds(formulas: Formulas) -> list[tuple[int, int, int]]:
    return [(at, max(low, LEAST), min(high, MOST)) for at, low, high in formulas.bounds]


def assemble(a: Assembler, formulas: Formulas, lengths: Sequence[Operand]) -> list[Operand]:
    """The registers. A guard that fails is a `MISMATCH`, as early as it can be."""
    registers: list[Operand] = [*formulas.constants, *lengths]
    first = len(registers)

    def compute(count: int) -> None:
        for operation, left, right in formulas.code[len(registers) - first : max(count - first, 0)]:
            op, _ = _OPERATIONS[operation.__name__]
            registers.append(a.apply(op, registers[left], registers[right]))

    for at, low, high in _bounds(formulas):
        compute(at + 1)
        a.require(registers[at], low, high)
    compute(first + len(formulas.code))
    for at, value in formulas.exclusions:
        a.require(a.is_nonzero(a.apply(Op.SUB, registers[at], value)), 1, 1)
    return registers


def passing(formulas: Formulas, lengths: Array) -> Array:
    """Which rows of lengths pass the guards."""
    first, bounds = len(formulas.constants), _bounds(formulas)
    passes = np.ones(len(lengths), bool)
    for at, low, high in bounds:
        if at < first + lengths.shape[1]:
            passes &= (low <= lengths[:, at - first]) & (lengths[:, at - first] <= high)
    rows = np.flatnonzero(passes)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        values = _guarded_values(formulas, lengths[some])
        kept = np.ones(len(some), bool)
        for at, low, high in bounds:
            kept &= (low <= values[at]) & (values[at] <= high)
        for at, value in formulas.exclusions:
            kept &= values[at] != value
        passes[some] = kept
    return passes


def equal_lengths(formulas: Formulas) -> list[tuple[int, int]]:
    """The pairs of lengths whose difference a guard holds at 0."""
    count = len(formulas.examples)
    probes = np.random.default_rng(0).integers(2, 1 << 12, (4, count))
    values = _guarded_values(formulas, probes)
    zeros = [values[at] for at, low, high in formulas.bounds if low == high == 0]
    return [
        (i, j)
        for i in range(count)
        for j in range(count)
        if i != j and any(_is_multiple(x, probes[:, i] - probes[:, j]) for x in zeros)
    ]


def _is_multiple(x: Array, of: Array) -> bool:
    return bool(np.all(of != 0) and np.all(x != 0) and np.all(x % of == 0))


def _guarded_values(formulas: Formulas, lengths: Array) -> dict[int, Any]:
    """The registers that the guards need, for each row."""
    values: dict[int, Any] = dict(enumerate([*formulas.constants, *lengths.T]))
    lines = list(enumerate(formulas.code, len(values)))
    needed = {guard[0] for guard in (*formulas.bounds, *formulas.exclusions)}
    for at, (_, left, right) in reversed(lines):
        needed.update((left, right) if at in needed else ())
    with np.errstate(all="ignore"):
        for at, (operation, left, right) in lines:
            if at in needed:
                values[at] = _OPERATIONS[operation.__name__][1](values[left], values[right])
    return values
