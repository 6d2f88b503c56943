"""The largest items of each row, in order."""

import math
import operator

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_least, at_most, select
from tensorlet.backends.cpu.kernels.formula import identity_of
from tensorlet.backends.cpu.kernels.reductions import across_lanes, or_else, reduce_row
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType

_BISECTIONS = 8


@dataclass(frozen=True)
class TopK:
    """The earlier of equals comes first, and NaN ranks below everything."""

    dtype: DType
    index_dtype: DType

    parameters = (
        *("x", "x_stride", "best", "best_stride", "places", "places_stride"),
        *("rows", "length", "count"),
    )

    def emit(self, k: Emitter) -> None:
        length, count = k.integer("length"), k.integer("count")
        with k.loop(k.integer("rows"), runs_once=True) as row:
            x = k.pointer("x", self.dtype) + row * k.integer("x_stride")
            best = k.pointer("best", self.dtype) + row * k.integer("best_stride")
            places = k.pointer("places", self.index_dtype) + row * k.integer("places_stride")

            is_counted = k.variable(length * length * 4 < count * (count + 32) * k.lanes)
            if self.dtype.is_floating:
                with k.when(is_counted.get()), k.loop(length) as index:
                    is_counted.set(is_counted.get() & x[index].equals(x[index]))
            with k.when(is_counted.get()):
                _place_by_counting(k, x, best, places)
            with k.when(~is_counted.get()):
                _place_by_insertion(k, x, best, places)


def _place_by_counting(k: Emitter, x: Pointer, best: Pointer, places: Pointer) -> None:
    """For a short row without NaN: an item's rank is the number of those that beat it."""
    length, count = k.integer("length"), k.integer("count")
    ranks = k.stack_array(dtypes.int32, k.lanes)

    def place(start: Value, span: Span) -> None:
        items = (x + start).load(span)
        indices = k.constant(list(range(k.lanes)), dtypes.int32) + start.cast(dtypes.int32)
        beaten = k.variable(k.constant(0, dtypes.int32, k.lanes))
        with k.loop(length) as other:
            wins_tie = items.equals(x[other]) & (indices > other.cast(dtypes.int32))
            beaten.set(select((items < x[other]) | wins_tie, beaten.get() + 1, beaten.get()))
        ranks.store(beaten.get())
        with k.loop(at_most(start + k.lanes, length), start=start) as index:
            rank = ranks[index - start].cast(dtypes.int64)
            with k.when(rank < count):
                best[rank], places[rank] = x[index], index.cast(places.dtype)

    k.sweep_masked(length, place, k.lanes)


def _place_by_insertion(k: Emitter, x: Pointer, best: Pointer, places: Pointer) -> None:
    """Of those that beat the least so far."""
    length, count = k.integer("length"), k.integer("count")
    floor, filled = k.variable(_low_bound(k, x, length, count)), k.variable(0)

    def insert(index: Value) -> None:
        item, rank = x[index], k.variable(at_most(filled.get(), count - 1))

        def beats_previous() -> Value:
            return (rank.get() > 0) & (best[at_least(rank.get() - 1, 0)] < item)

        with k.while_(beats_previous):
            best[rank.get()] = best[rank.get() - 1]
            places[rank.get()] = places[rank.get() - 1]
            rank.set(rank.get() - 1)
        best[rank.get()], places[rank.get()] = item, index.cast(places.dtype)
        filled.set(filled.get() + 1)
        with k.when(filled.get() >= count):
            floor.set(best[count - 1])

    def may_enter(items: Value) -> Value:
        """An item that equals the floor only fills a place that is still empty."""
        return select(filled.get() < count, items >= floor.get(), items > floor.get())

    def search(start: Value, span: Span) -> None:
        with k.when(may_enter((x + start).load(span)).any()):
            stop = at_most(start + span.lanes, length)
            with k.loop(stop, start=start) as index, k.when(may_enter(x[index])):
                insert(index)

    k.sweep(length, search)
    with (
        k.when(filled.get() < count),
        k.loop(length) as index,
        k.when(x[index].differs(x[index]) & (filled.get() < count)),
    ):
        best[filled.get()], places[filled.get()] = x[index], index.cast(places.dtype)
        filled.set(filled.get() + 1)


def _low_bound(k: Emitter, x: Pointer, length: Value, count: Value) -> Value:
    """A number that at least `count` items reach. Where it spares many moves, few more do."""
    lowest, highest = (k.constant(identity_of(mode, x.dtype), x.dtype) for mode in ("max", "min"))
    bound = k.variable(lowest)
    if not x.dtype.is_floating:
        return lowest
    with k.when(length < count * count):
        low = k.variable(reduce_row(k, "min", highest.splat(k.lanes), x, length))
        high = k.variable(reduce_row(k, "max", lowest.splat(k.lanes), x, length))
        with k.loop(_BISECTIONS):
            middle = low.get() * 0.5 + high.get() * 0.5
            reaching = k.variable(k.constant(0, dtypes.int32, k.lanes))

            def tally(start: Value, span: Span) -> None:
                items = or_else((x + start).load(span), span, middle.like(math.nan))
                reaching.set(reaching.get() + (items >= middle).cast(dtypes.int32))

            k.sweep(length, tally)
            is_enough = across_lanes(operator.add, reaching.get()).cast(dtypes.int64) >= count
            bound.set(select(is_enough, middle, bound.get()))
            low.set(select(is_enough, middle, low.get()))
            high.set(select(is_enough, high.get(), middle))
    return bound.get()
