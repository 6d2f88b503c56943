"""Binary searches of sorted rows."""

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import at_most
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType

_TOGETHER = 4
"""Searches that overlap, since each step waits for a load."""


@dataclass(frozen=True)
class Search:
    """Where each item of `x` belongs in its row of `sorted`: before its equals, or `after` them.

    It takes the steps of C++'s search, without branches, so it agrees on unsorted rows and NaN.
    """

    dtype: DType
    index_dtype: DType
    after: bool

    parameters = (
        *("x", "x_stride", "sorted", "sorted_stride", "out", "out_stride"),
        *("rows", "length", "count"),
    )

    def emit(self, k: Emitter) -> None:
        length, count = k.integer("length"), k.integer("count")
        with (
            k.loop(k.integer("rows"), runs_once=True) as row,
            k.loop(length, step=_TOGETHER, runs_once=True) as start,
        ):
            x = k.pointer("x", self.dtype) + row * k.integer("x_stride")
            known = k.pointer("sorted", self.dtype) + row * k.integer("sorted_stride")
            out = k.pointer("out", self.index_dtype) + row * k.integer("out_stride")
            places = [at_most(start + turn, length - 1) for turn in range(_TOGETHER)]
            searches = [(x[place], k.variable(0), k.variable(count)) for place in places]
            most = k.variable(count)
            with k.while_(lambda: most.get() > 0):
                for item, first, rest in searches:
                    half = rest.get() >> 1
                    middle = known[at_most(first.get() + half, count - 1)]
                    is_later = (~(item < middle) if self.after else middle < item) & (
                        rest.get() > 0
                    )
                    later = is_later.cast(dtypes.int64)
                    first.set(first.get() + (half + 1 & -later))
                    rest.set(rest.get() - later >> 1)
                most.set(most.get() >> 1)
            for place, (_, first, _) in zip(places, searches):
                out[place] = first.get().cast(self.index_dtype)
