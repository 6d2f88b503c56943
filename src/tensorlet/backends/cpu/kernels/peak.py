"""A kernel that only multiplies and adds in registers, to measure what a core can do."""

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Span, fma
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass

CHAINS = 12
"""Enough independent sums to hide the latency of two units, and few enough for 16 registers."""


@dataclass(frozen=True)
class PeakKernel:
    """`rounds` times, `x = x * factor + factor` for each of CHAINS vectors.

    `values` holds those vectors, and then the vector of factors.
    """

    parameters = ("rounds", "values")

    def emit(self, k: Emitter) -> None:
        values, span = k.pointer("values", dtypes.float32), Span(k.lanes)
        places = [values + chain * k.lanes for chain in range(CHAINS)]
        factor = (values + CHAINS * k.lanes).load(span)
        sums = [k.variable(place.load(span)) for place in places]
        with k.loop(k.integer("rounds")):
            for total in sums:
                total.set(fma(total.get(), factor, factor))
        for place, total in zip(places, sums):
            place.store(total.get(), span)
