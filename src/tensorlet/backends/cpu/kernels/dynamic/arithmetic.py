"""Elementwise formulas, and the sums, ranges and searches that index arithmetic uses."""

import operator
from collections.abc import Callable

from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_least, at_most, select
from tensorlet.backends.cpu.kernels.dynamic.routine import LANES, Scope, Tensor
from tensorlet.backends.cpu.kernels.dynamic.strings import are_equal
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType


def _keeping_nan(pick: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda x, y: select(y.differs(y), y, pick(x, y)) if x.dtype.is_floating else pick(x, y)


FORMULAS: dict[str, Callable[..., Value]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Square": lambda x: x * x,
    "Maximum": _keeping_nan(at_least),
    "Minimum": _keeping_nan(at_most),
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "Equal": Value.equals,
    "NotEqual": Value.differs,
    "LogicalAnd": operator.and_,
    "LogicalOr": operator.or_,
    "LogicalNot": operator.invert,
    "SelectV2": select,
}
FLOAT_FORMULAS: dict[str, Callable[..., Value]] = {
    "RealDiv": operator.truediv,
    "DivNoNan": lambda x, y: select(y.equals(0), 0, x / y),
    "Sqrt": lambda x: x.intrinsic("sqrt"),
    "IsNan": lambda x: x.differs(x),
}
INTEGER_FORMULAS = ("FloorDiv", "FloorMod")
REDUCTIONS: dict[str, tuple[Callable[[Value, Value], Value], Callable[[DType], int]]] = {
    "Sum": (operator.add, lambda _: 0),
    "Prod": (operator.mul, lambda _: 1),
    "Max": (at_least, lambda dtype: int(dtype.min)),
    "Min": (at_most, lambda dtype: int(dtype.max)),
    "All": (operator.and_, lambda _: 1),
    "Any": (operator.or_, lambda _: 0),
}
"""How to combine two items, and what no items give."""


def _apply(k: Scope, formula: str, items: list[Value], dtype: DType) -> Value:
    x = items[0]
    if formula == "Cast":
        if x.dtype.is_floating and dtype.is_integer:
            # What any other float becomes depends on the CPU.
            fits = (x >= float(dtype.min)) & (x < -float(dtype.min))
            k.require(~(~fits).any() if fits.lanes else fits)
        return x.cast(dtype)
    if formula in INTEGER_FORMULAS:
        divisor = items[1]
        k.require(divisor > 0)
        flip = x >> (8 * dtype.size - 1)  # Below zero, x // y is ~(~x // y).
        quotient = ((x ^ flip) // divisor) ^ flip
        return quotient if formula == "FloorDiv" else x - quotient * divisor
    return (FORMULAS.get(formula) or FLOAT_FORMULAS[formula])(*items)


def _broadcast(
    k: Scope, inputs: list[Tensor], out: Tensor
) -> tuple[list[Value], list[list[Value]]]:
    """Allocates `out`. Gives the lengths to loop over, and each input's steps along them."""
    one, rank = k.constant(1), max(out.rank, 1)
    padded = [[one] * (rank - x.rank) + x.dims for x in inputs]
    dims = []
    for lengths in zip(*padded):
        dim = one
        for length in lengths:
            k.require(length.equals(dim) | length.equals(1) | dim.equals(1))
            dim = select(dim.equals(1), length, dim)
        dims.append(dim)
    out.allocate(*dims[: out.rank])
    steps = [
        [select(own[i].equals(1), 0, k.product(own[i + 1 :])) for i in range(rank)]
        for own in padded
    ]
    if rank > 1:
        # Where each input is whole or single, all axes are one long row.
        is_flat = one > 0
        for x in inputs:
            is_flat = is_flat & (x.size.equals(out.size) | x.size.equals(1))
        for x, own in zip(inputs, steps):
            own[-1] = select(is_flat, x.size.differs(1).cast(dtypes.int64), own[-1])
        dims = [
            *(select(is_flat, 1, dim) for dim in dims[:-1]),
            select(is_flat, out.size, dims[-1]),
        ]
    return dims, steps


def elementwise(k: Scope, *operands: Tensor, formula: str) -> None:
    *inputs, out = operands
    dims, steps = _broadcast(k, inputs, out)
    has_strings = inputs[-1].dtype is dtypes.string
    written = k.variable(0)
    with k.when(out.size > 0), k.nest(dims[:-1]) as places:
        row = written.get()
        starts = [sum((i * step for i, step in zip(places, own)), k.constant(0)) for own in steps]
        if has_strings or formula in INTEGER_FORMULAS or not out.rank:
            with k.loop(dims[-1]) as at:
                indices = [start + at * own[-1] for start, own in zip(starts, steps)]
                if has_strings and formula != "SelectV2":
                    same = are_equal(k, *(x.text(index) for x, index in zip(inputs, indices)))
                    out[row + at] = same if formula == "Equal" else ~same
                else:
                    items = [x[index] for x, index in zip(inputs, indices)]
                    out[row + at] = _apply(k, formula, items, out.dtype)
        else:
            sources = []
            for x, start, own in zip(inputs, starts, steps):
                # An item that is spread along the row is read from a vector of its copies.
                copies = k.emitter.stack_array(dtypes.int64, LANES).viewed_as(x.dtype)
                copies.store(x[start], Span(LANES))
                address = select(own[-1].equals(0), copies.address, x.at(start).address)
                sources.append((Pointer.at(address, x.dtype), own[-1]))

            def body(at: Value, span: Span) -> None:
                items = [(source + at * step).load(span) for source, step in sources]
                out.at(row + at).store(_apply(k, formula, items, out.dtype))

            k.sweep(dims[-1], body)
        written.set(row + dims[-1])


def require_like(k: Scope, x: Tensor, other: Tensor, *, last: bool = False) -> None:
    """The first lengths of `other`, or its last, must be those of `x`."""
    k.require_same(x.dims, other.dims[other.rank - x.rank :] if last else other.dims[: x.rank])


def require_true(k: Scope, condition: Tensor) -> None:
    k.require(condition[0])


def reduce(k: Scope, x: Tensor, out: Tensor, *, kind: str, start: int, stop: int) -> None:
    """Reduces the axes from `start` to `stop`, which stay with length 1 if the rank does."""
    combine, identity = REDUCTIONS[kind]
    out.allocate(*x.dims[:start], *[1] * (out.rank - x.rank + stop - start), *x.dims[stop:])
    count, width = k.product(x.dims[start:stop]), k.product(x.dims[stop:])
    with k.loop(k.product(x.dims[:start])) as outer, k.loop(width) as inner:
        total = k.variable(k.constant(identity(x.dtype), x.dtype))
        with k.loop(count) as index:
            total.set(combine(total.get(), x[(outer * count + index) * width + inner]))
        out[outer * width + inner] = total.get()


def running_sum(k: Scope, x: Tensor, out: Tensor, *, exclusive: bool, reverse: bool) -> None:
    """Along the last axis."""
    out.allocate(*x.dims)
    width = x.dims[-1]
    with k.loop(k.product(x.dims[:-1])) as row:
        total = k.variable(k.constant(0, x.dtype))
        with k.loop(width) as step:
            index, before = row * width + (width - 1 - step if reverse else step), total.get()
            total.set(before + x[index])
            out[index] = before if exclusive else total.get()


def range_length(k: Scope, start: Value, limit: Value, step: Value) -> Value:
    """The number of items; negative if the steps lead away from the limit."""
    for bound in (start, limit, step):
        k.require((bound > -(2**61)) & (bound < 2**61))
    k.require(step.differs(0))
    distance, pace = select(step > 0, limit - start, start - limit), select(step > 0, step, -step)
    return select(distance < 0, -1, (at_least(distance, 0) + pace - 1) // pace)


def integer_range(k: Scope, start: Tensor, limit: Tensor, delta: Tensor, out: Tensor) -> None:
    first, step = start.integer(), delta.integer()
    out.allocate(range_length(k, first, limit.integer(), step))
    with k.loop(out.size) as index:
        out[index] = (first + index * step).cast(out.dtype)


def search_sorted(k: Scope, edges: Tensor, x: Tensor, out: Tensor, *, after: bool) -> None:
    """Where each value belongs among its row of `edges`, with the comparisons of C++."""
    k.require_same(edges.dims[:-1], x.dims[: edges.rank - 1])
    out.allocate(*x.dims)
    count, width = edges.dims[-1], k.product(x.dims[edges.rank - 1 :])
    with k.loop(k.product(edges.dims[:-1])) as row, k.loop(width) as column:
        value = x[row * width + column].cast(edges.dtype)
        first, length = k.variable(0), k.variable(count)
        with k.while_(lambda: length.get() > 0):
            half = length.get() >> 1
            middle = edges[row * count + first.get() + half]
            is_later = ~(value < middle) if after else middle < value
            first.set(first.get() + ((half + 1) & -is_later.cast(dtypes.int64)))
            length.set(select(is_later, length.get() - half - 1, half))
        out[row * width + column] = first.get().cast(out.dtype)
