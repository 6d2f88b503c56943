"""The rule of `sort`, and top-k."""

from collections.abc import Sequence

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.ops.stablehlo import scalars
from tensorlet.ops.stablehlo.arithmetic import apply, compare, convert
from tensorlet.ops.stablehlo.arrays import narrowed, row_of
from tensorlet.ops.stablehlo.combiners import Combiner
from tensorlet.ops.stablehlo.dims import Dim, static, tensor_of
from tensorlet.ops.stablehlo.gather import rows_at
from tensorlet.ops.stablehlo.instruction import Instruction, other_axes, rule
from tensorlet.ops.stablehlo.structure import counted_loop
from tensorlet.ops.stablehlo.values import Value, elementwise, iota, scalar, select, value_of


def picked(x: Value, places: Value) -> Value:
    """Each row's elements at its own places."""
    axis = x.rank - 1
    return value_of(raw.GatherV2(x.tensor, places.tensor, axis, batch_dims=axis), places.dims)


def first_places(keys: Value, count: Dim, *, ascends: bool) -> Value:
    """Where each row has its first keys in sorted order. Among equals the earlier comes first."""
    keys = convert(keys, dtypes.int32 if keys.dtype.is_bool else scalars.working_dtype(keys.dtype))
    if ascends:
        keys = apply("not" if keys.dtype.is_integer else "negate", keys)
    return value_of(raw.TopKV2(keys.tensor, tensor_of(count))[1], [*keys.dims[:-1], count])


def top_k(x: Value, count: Dim, *, is_largest: bool = True) -> list[Value]:
    keys = elementwise(scalars.in_total_order, x) if x.dtype.is_floating else x
    places = first_places(keys, count, ascends=not is_largest)
    return [picked(x, places), places]


def sorted_along(
    region: object, inputs: Sequence[Value], axis: int, count: Dim | None = None
) -> list[Value]:
    """The first `count` in order. The sort is always stable."""
    comes_first = Combiner(region, [x.dtype for x in inputs for _ in range(2)])
    order = [*other_axes(inputs[0].rank, [axis]), axis]
    rows = [x.transposed(order) for x in inputs]
    count = rows[0].dims[-1] if count is None else count
    if 0 in rows[0].dims or rows[0].dims[-1] == 1:
        return list(inputs)
    if found := comes_first.sort_key(rows):
        places = first_places(found[0], count, ascends=found[1])
    else:
        places = narrowed(_by_network(comes_first, rows), len(order) - 1, 0, count)
    return [picked(x, places).moved(order) for x in rows]


def _by_network(comes_first: Combiner, rows: Sequence[Value]) -> Value:
    """A bitonic sorting network in which every exchange puts the lesser first, so that the
    exchanges with places beyond the end can be left out. A step pairs place i with i ^ mask."""
    dims, last = rows[0].dims, rows[0].rank - 1
    length = static(dims[-1])
    bits = range((length - 1).bit_length())
    masks = [
        mask for top in bits for mask in ((2 << top) - 1, *(1 << n for n in reversed(range(top))))
    ]
    steps, here = value_of(np.array(masks, np.int32), [len(masks)]), iota([length], 0)

    def exchange(step: Dim, places: Value) -> list[Value]:
        there = apply("xor", here, row_of(steps, 0, step))
        there = select(compare("LT", there, scalar(length)), there, here)
        others = rows_at(places.transposed([last, *range(last)]), there).moved([last, *range(last)])
        pairs = [(picked(x, places), picked(x, others)) for x in rows]
        (is_before,) = comes_first(*(x for pair in pairs for x in pair))
        (is_after,) = comes_first(*(x for pair in pairs for x in pair[::-1]))
        is_lesser = select(
            compare("EQ", is_before, is_after), compare("LT", places, others), is_before
        )
        stays = compare("EQ", is_lesser, compare("LT", here, there).broadcast(dims))
        return [select(stays, places, others)]

    return counted_loop(len(masks), [here.broadcast(dims)], exchange)[0]


@rule("sort")
def _sort(op: Instruction, *inputs: Value) -> list[Value]:
    axis = op.integer("dimension")
    return sorted_along(op.regions[0], inputs, axis + inputs[0].rank * (axis < 0))
