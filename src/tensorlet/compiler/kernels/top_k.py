"""The largest items of each row, in order."""

from tensorlet.compiler.kernels.reductions import or_else
from tensorlet.compiler.native.emitter import Emitter
from tensorlet.compiler.native.values import Span, Value, at_least, at_most
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType


@dataclass(frozen=True)
class TopK:
    """Sorts by insertion those that beat the least so far. The earlier of equals comes first.

    A NaN sets `fault`.
    """

    dtype: DType
    index_dtype: DType

    parameters = (
        *("x", "x_stride", "best", "best_stride", "places", "places_stride"),
        *("rows", "length", "count", "fault"),
    )

    def emit(self, k: Emitter) -> None:
        length, count = k.integer("length"), k.integer("count")
        with k.loop(k.integer("rows"), runs_once=True) as row:
            x = k.pointer("x", self.dtype) + row * k.integer("x_stride")
            best = k.pointer("best", self.dtype) + row * k.integer("best_stride")
            places = k.pointer("places", self.index_dtype) + row * k.integer("places_stride")

            def insert(index: Value, last: Value) -> None:
                item, rank = x[index], k.variable(last)
                with k.when(item.differs(item)):
                    k.pointer("fault", dtypes.int64)[0] = 1
                with k.while_(
                    lambda: (rank.get() > 0) & (best[at_least(rank.get() - 1, 0)] < item)
                ):
                    best[rank.get()] = best[rank.get() - 1]
                    places[rank.get()] = places[rank.get() - 1]
                    rank.set(rank.get() - 1)
                best[rank.get()], places[rank.get()] = item, index.cast(self.index_dtype)

            def search(start: Value, span: Span) -> None:
                first, least = start + count, best[count - 1]
                items = or_else((x + first).load(span), span, least)
                with k.when((~(items <= least)).any()):
                    stop = at_most(first + span.lanes, length)
                    with k.loop(stop, start=first) as index, k.when(~(x[index] <= best[count - 1])):
                        insert(index, count - 1)

            with k.loop(count, runs_once=True) as index:
                insert(index, index)
            k.sweep(length - count, search)
