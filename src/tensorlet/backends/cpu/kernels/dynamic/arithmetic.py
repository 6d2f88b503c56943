"""Elementwise formulas, and the sums, ranges and searches that index arithmetic uses."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_least, at_most, select
from tensorlet.backends.cpu.kernels.dynamic.routine import LANES, Scope, Tensor
from tensorlet.backends.cpu.kernels.dynamic.strings import are_equal
from tensorlet.backends.cpu.kernels.formula import Formula
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType

REDUCTIONS: dict[str, tuple[Callable[[Value, Value], Value], Callable[[DType], int]]] = {
    "Sum": (operator.add, lambda _: 0),
    "Prod": (operator.mul, lambda _: 1),
    "Max": (at_least, lambda dtype: int(dtype.min)),
    "Min": (at_most, lambda dtype: int(dtype.max)),
    "All": (operator.and_, lambda _: 1),
    "Any": (operator.or_, lambda _: 0),
}
"""How to combine two items, and what no items give."""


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


def elementwise(k: Scope, *operands: Tensor, formula: Formula) -> None:
    *inputs, out = operands
    with _rows(k, inputs, out) as (row, length, starts, steps):
        if not out.rank:
            out[row] = formula.evaluate(k.emitter, 0, lambda index: inputs[index][0])
            return
        sources = []
        for x, start, step in zip(inputs, starts, steps):
            # An item that is spread along the row is read from a vector of its copies.
            copies = k.emitter.stack_array(dtypes.int64, LANES).viewed_as(x.dtype)
            copies.store(x[start], Span(LANES))
            address = select(step.equals(0), copies.address, x.at(start).address)
            sources.append(Pointer.at(address, x.dtype))

        def body(at: Value, span: Span) -> None:
            items = [(source + at * step).load(span) for source, step in zip(sources, steps)]
            out.at(row + at).store(formula.evaluate(k.emitter, span.lanes, items.__getitem__))

        k.sweep(length, body)


def on_strings(k: Scope, *operands: Tensor, kind: str) -> None:
    """Equal, NotEqual or SelectV2."""
    *inputs, out = operands
    with _rows(k, inputs, out) as (row, length, starts, steps), k.loop(length) as at:
        places = [(x, start + at * step) for x, start, step in zip(inputs, starts, steps)]
        if kind == "SelectV2":
            out[row + at] = select(*(x[index] for x, index in places))
        else:
            same = are_equal(k, *(x.text(index) for x, index in places))
            out[row + at] = same if kind == "Equal" else ~same


@contextmanager
def _rows(
    k: Scope, inputs: list[Tensor], out: Tensor
) -> Iterator[tuple[Value, Value, list[Value], list[Value]]]:
    """Loops over the rows of `out`: the start and length of each, the inputs' starts and steps."""
    dims, steps = _broadcast(k, inputs, out)
    written = k.variable(0)
    with k.when(out.size > 0), k.nest(dims[:-1]) as places:
        row = written.get()
        starts = [sum((i * step for i, step in zip(places, own)), k.constant(0)) for own in steps]
        yield row, dims[-1], starts, [own[-1] for own in steps]
        written.set(row + dims[-1])


def require_no_zero(k: Scope, x: Tensor) -> None:
    with k.loop(x.size) as index:
        k.require(x[index].differs(0))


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
