"""A copy whose source is dense down the columns: square tiles, turned in registers."""

from collections.abc import Sequence
from contextlib import ExitStack

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_least, at_most, select
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.properties import cached_property

_FEWEST_ALIGNED = 8
"""Tiles in a row, from which one more costs little."""


@dataclass(frozen=True)
class Transposition:
    """Of 32-bit elements. It takes `Elementwise`'s arguments; the last level is the dense one."""

    levels: int

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        names = ["columns", *(f"length{level}" for level in range(self.levels))]
        for array in ("out", "operand0"):
            names += [array, *(f"{array}_stride{level}" for level in range(self.levels + 1))]
        return tuple(names)

    def emit(self, k: Emitter) -> None:
        out, x = (k.pointer(name, dtypes.float32) for name in ("out", "operand0"))
        rows, columns = k.integer(f"length{self.levels - 1}"), k.integer("columns")
        with ExitStack() as loops:
            for level in range(self.levels - 1):
                index = loops.enter_context(k.loop(k.integer(f"length{level}"), runs_once=True))
                out += index * k.integer(f"out_stride{level}")
                x += index * k.integer(f"operand0_stride{level}")
            top = loops.enter_context(k.loop(rows, step=k.lanes, runs_once=True))
            out_stride = k.integer(f"out_stride{self.levels - 1}")
            x_stride = k.integer(f"operand0_stride{self.levels}")
            out += top * out_stride
            # A narrow first tile lets the others write whole lines of the cache.
            repays = (out_stride & k.lanes - 1).equals(0) & (columns >= _FEWEST_ALIGNED * k.lanes)
            skew = select(repays, out.address >> 2 & k.lanes - 1, 0)
            edge = loops.enter_context(k.loop(columns, start=-skew, step=k.lanes, runs_once=True))
            left = at_least(edge, 0)
            out, x = out + left, x + left * x_stride + top
            height, width = at_most(rows - top, k.lanes), at_most(edge + k.lanes, columns) - left

            def lines(start: Pointer, stride: Value, count: Value | None) -> list[Pointer]:
                """Those past `count` repeat the last."""
                found = range(k.lanes)
                steps = found if count is None else [at_most(k.index(i), count - 1) for i in found]
                return [start + stride * step for step in steps]

            is_whole = (height + width).equals(2 * k.lanes)
            with k.when(is_whole):
                whole, sources = Span(k.lanes), lines(x, x_stride, None)
                for source in sources:
                    (source + k.lanes).prefetch(level=2)  # For the next row of tiles.
                _turn(sources, whole, lines(out, out_stride, None), whole)
            with k.when(~is_whole):
                sources, targets = lines(x, x_stride, width), lines(out, out_stride, height)
                _turn(sources, k.masked(height), targets, k.masked(width))


def transposed(vectors: Sequence[Value]) -> Sequence[Value]:
    """Of a square."""
    count = len(vectors)
    for bit in (1 << power for power in range(count.bit_length() - 1)):
        # Each round swaps one bit between a vector's number and a lane's.
        low = [count + lane - bit if lane & bit else lane for lane in range(count)]
        high = [pick + bit for pick in low]
        vectors = [
            vectors[index & ~bit].shuffle(high if index & bit else low, vectors[index | bit])
            for index in range(count)
        ]
    return vectors


def _turn(
    sources: Sequence[Pointer], read: Span, targets: Sequence[Pointer], written: Span
) -> None:
    vectors = transposed([source.load(read) for source in sources])
    # Backwards, so that of the stores to a repeated line, the right one is the last.
    for target, vector in reversed(list(zip(targets, vectors))):
        target.store(vector, written)
