"""The transforms of Winograd's minimal filtering, F(outputs, taps), along either axis.

With n = outputs + taps - 1 points, `outputs` results of a filter g over n inputs d are
A (G g * B d): n multiplications in place of outputs * taps. The matrices are those of Toom-Cook
polynomial multiplication, transposed.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, cached_property
from math import prod
from typing import NamedTuple

from tensorlet.compiler.kernels.formula import Formula
from tensorlet.compiler.kernels.writer import MatrixWriter
from tensorlet.compiler.native.emitter import Emitter
from tensorlet.compiler.native.values import Pointer, Span, Value, fma, select
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass

Matrix = list[list[Fraction]]

_MAGNITUDES = {2: (), 4: ("1",), 6: ("2/3", "3/2"), 8: ("1", "1/2", "2")}
"""By n: the points are zero, these with either sign, and infinity. Reciprocal pairs keep the
rounding errors small, and opposite signs let the transforms share their sums."""


class Scheme(NamedTuple):
    """F(outputs, taps). With one tap it is no transform at all."""

    outputs: int
    taps: int

    @property
    def points(self) -> int:
        return self.outputs + self.taps - 1


def schemes_for(taps: int) -> list[Scheme]:
    if taps == 1:
        return [Scheme(1, 1)]
    return [Scheme(points - taps + 1, taps) for points in _MAGNITUDES if points > taps]


@cache
def matrices(scheme: Scheme) -> tuple[Matrix, Matrix, Matrix]:
    """(A, G, B)."""
    one = Fraction(1)
    if scheme.points == 1:
        return [[one]], [[one]], [[one]]
    magnitudes = map(Fraction, _MAGNITUDES[scheme.points])
    points = [Fraction(0), *(sign * size for size in magnitudes for sign in (1, -1))]

    def powers(count: int) -> Matrix:
        at_infinity = [Fraction(power == count - 1) for power in range(count)]
        return [[point**power for power in range(count)] for point in points] + [at_infinity]

    others = [[other for other in points if other != point] for point in points]
    divisors = [prod(point - other for other in rest) for point, rest in zip(points, others)]
    g = [[x / divisor for x in row] for row, divisor in zip(powers(scheme.taps), [*divisors, 1])]
    b = [[*_polynomial(rest), Fraction(0)] for rest in others] + [_polynomial(points)]
    return [list(row) for row in zip(*powers(scheme.outputs))], g, b


def _polynomial(roots: Sequence[Fraction]) -> list[Fraction]:
    """The coefficients, lowest power first, of the monic polynomial with these roots."""
    zero, terms = Fraction(0), [Fraction(1)]
    for root in roots:
        terms = [low - root * high for low, high in zip([zero, *terms], [*terms, zero])]
    return terms


def _weighted_sum(weights: Sequence[Fraction], values: Sequence[Value]) -> Value:
    pairs = [(weight, value) for weight, value in zip(weights, values) if weight]
    (weight, total), *rest = sorted(pairs, key=lambda pair: pair[0] != 1)
    total = total if weight == 1 else total * float(weight)
    for weight, value in rest:
        if abs(weight) == 1:
            total = total + value if weight > 0 else total - value
        else:
            total = fma(value, float(weight), total)
    return total


def _transform_input(scheme: Scheme, d: Sequence[Value]) -> list[Value]:
    if scheme.points == 1:
        return list(d)
    b = matrices(scheme)[2]
    results = [_weighted_sum(b[0], d)]
    for row in b[1:-1:2]:
        # The row of the opposite point differs only in the signs of its odd terms.
        factor = row[-3] or Fraction(1)
        even = _weighted_sum(row[0::2], d[0::2])
        odd = _weighted_sum([weight / factor for weight in row[1::2]], d[1::2])
        results += [_weighted_sum([Fraction(1), side], [even, odd]) for side in (factor, -factor)]
    return [*results, _weighted_sum(b[-1], d)]


def _transform_output(scheme: Scheme, m: Sequence[Value]) -> list[Value]:
    if scheme.points == 1:
        return list(m)
    opposite = list(zip(m[1:-1:2], m[2:-1:2]))
    by_parity = [p + q for p, q in opposite], [p - q for p, q in opposite]
    return [
        _weighted_sum([row[0], *row[1:-1:2], row[-1]], [m[0], *by_parity[power % 2], m[-1]])
        for power, row in enumerate(matrices(scheme)[0])
    ]


def _transform_tile(
    transform: Callable[[Scheme, Sequence[Value]], list[Value]],
    schemes: tuple[Scheme, Scheme],
    load: Callable[[int, int], Value],
    store: Callable[[int, int, Value], None],
) -> None:
    """Transforms the columns, and then the rows."""
    down, across = schemes
    columns = [
        transform(down, [load(y, x) for y in range(down.points)]) for x in range(across.points)
    ]
    for y, row in enumerate(zip(*columns)):
        for x, value in enumerate(transform(across, row)):
            store(y, x, value)


_TILE_PARAMETERS = (
    *("first_tile", "tiles", "tiles_down", "tiles_across", "height", "width"),
    *("row_dilation", "column_dilation"),
)


def _tile_pixels(
    k: Emitter, tile: Value, schemes: tuple[Scheme, Scheme]
) -> Callable[[Value, Value], tuple[Value, Value, Value]]:
    """From a place in the tile to its picture, row and column, as a result counts them.

    With a dilation the pixels of a tile lie that far apart, and neighbouring tiles interleave.
    """
    number, across = k.integer("first_tile") + tile, k.integer("tiles_across")
    line, down = number // across, k.integer("tiles_down")
    steps = k.integer("row_dilation"), k.integer("column_dilation")
    top, left = (
        index + index // step * step * (scheme.outputs - 1)
        for index, step, scheme in zip((line % down, number % across), steps, schemes)
    )
    picture = line // down
    return lambda y, x: (picture, top + y * steps[0], left + x * steps[1])


def _is_inside(k: Emitter, row: Value, column: Value) -> Value:
    height, width = (k.integer(name).cast(dtypes.uint64) for name in ("height", "width"))
    return (row.cast(dtypes.uint64) < height) & (column.cast(dtypes.uint64) < width)


@dataclass(frozen=True)
class WinogradInput:
    """Writes B d B' of `tiles` tiles as [point, tile, channel]. Padding is read from `zeros`."""

    schemes: tuple[Scheme, Scheme]
    channel_rest: int
    """The channels beyond the whole vectors."""

    parameters = (
        *("x", "pixel_stride", "channels", "top", "left", "zeros", "out", "point_stride"),
        *_TILE_PARAMETERS,
    )

    def emit(self, k: Emitter) -> None:
        down, across = self.schemes
        # Tables of addresses, since LLVM takes a second to weigh so many strides in one loop.
        sources, targets = (k.stack_array(dtypes.int64, down.points * across.points) for _ in "st")
        with k.loop(k.integer("tiles"), runs_once=True) as tile:
            place_of = _tile_pixels(k, tile, self.schemes)
            with k.loop(down.points) as y, k.loop(across.points) as x:
                picture, row, column = place_of(y, x)
                row, column = row - k.integer("top"), column - k.integer("left")
                pixel = (picture * k.integer("height") + row) * k.integer("width") + column
                inside = k.pointer("x", dtypes.float32) + pixel * k.integer("pixel_stride")
                chosen = select(_is_inside(k, row, column), inside.address, k.integer("zeros"))
                point = y * across.points + x
                place = tile * k.integer("channels") + point * k.integer("point_stride")
                sources[point] = chosen
                targets[point] = (k.pointer("out", dtypes.float32) + place).address

            def body(channel: Value, span: Span) -> None:
                def load(y: int, x: int) -> Value:
                    pixel = Pointer.at(sources[y * across.points + x], dtypes.float32)
                    return (pixel + channel).load(span)

                def store(y: int, x: int, value: Value) -> None:
                    (Pointer.at(targets[y * across.points + x], dtypes.float32) + channel).store(
                        value
                    )

                _transform_tile(_transform_input, self.schemes, load, store)

            _sweep_channels(k, self.channel_rest, body)


@dataclass(frozen=True)
class WinogradOutput:
    """Writes formula(A m A') of `tiles` tiles, from sums that lie as [point, tile, channel].

    The transforms would spread an infinity or a NaN over its whole tile, so one sets `fault`.
    """

    schemes: tuple[Scheme, Scheme]
    channel_rest: int
    formula: Formula

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        names = ("sums", "point_stride", "channels", "fault", *_TILE_PARAMETERS)
        return names + self.formula.matrix_parameters

    def emit(self, k: Emitter) -> None:
        down, across = self.schemes
        pixels = k.stack_array(dtypes.int64, down.outputs * across.outputs)
        with k.loop(k.integer("tiles"), runs_once=True) as tile:
            place_of = _tile_pixels(k, tile, self.schemes)
            with k.loop(down.outputs) as y, k.loop(across.outputs) as x:
                picture, row, column = place_of(y, x)
                pixel = (picture * k.integer("height") + row) * k.integer("width") + column
                pixels[y * across.outputs + x] = select(_is_inside(k, row, column), pixel, -1)
            sums = k.pointer("sums", dtypes.float32) + tile * k.integer("channels")

            def body(channel: Value, span: Span) -> None:
                total = k.variable(k.constant(0, dtypes.float32, span.lanes))
                writer = MatrixWriter(k, self.formula, channel)

                def load(y: int, x: int) -> Value:
                    point = k.integer("point_stride") * (y * across.points + x)
                    return (sums + channel + point).load(span)

                def store(y: int, x: int, value: Value) -> None:
                    total.set(total.get() + value)
                    pixel = pixels[y * across.outputs + x]
                    with k.when(pixel >= 0):
                        writer.write(value, pixel, span)

                _transform_tile(_transform_output, self.schemes, load, store)
                with k.when((total.get() * 0).differs(0).any()):
                    k.pointer("fault", dtypes.int64)[0] = 1

            _sweep_channels(k, self.channel_rest, body)


def _sweep_channels(k: Emitter, rest: int, body: Callable[[Value, Span], None]) -> None:
    whole = k.integer("channels") - rest
    with k.loop(whole, step=k.lanes) as channel:
        body(channel, Span(k.lanes))
    if rest:
        body(whole, Span(rest))
