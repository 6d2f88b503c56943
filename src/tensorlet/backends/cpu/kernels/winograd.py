"""The transforms of Winograd's minimal filtering, F(outputs, taps), along either axis.

With n = outputs + taps - 1 points, `outputs` results of a filter g over n inputs d are
A (G g * B d): n multiplications in place of outputs * taps. The matrices are those of Toom-Cook
polynomial multiplication, transposed.
"""

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, reduce
from itertools import combinations
from math import prod
from typing import NamedTuple

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, fma, select
from tensorlet.backends.cpu.kernels.formula import Formula
from tensorlet.backends.cpu.kernels.reductions import across_lanes
from tensorlet.backends.cpu.kernels.writer import MatrixWriter
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.properties import cached_property

Matrix = list[list[Fraction]]

_MAGNITUDES = {2: (), 4: ("1",), 6: ("2/3", "3/2"), 8: ("1", "1/2", "2")}
"""By n: the points are zero, these with either sign, and infinity. Reciprocal pairs keep the
rounding errors small, and opposite signs let the transforms share their sums."""
FAINT_SHARE = 2.0**-9
"""Of its tile's total magnitude. A pixel above it keeps about four digits."""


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
    return transposed(powers(scheme.outputs)), g, b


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


def transposed(matrix: Matrix) -> Matrix:
    return [list(row) for row in zip(*matrix)]


def to_points(matrix: Matrix, d: Sequence[Value]) -> list[Value]:
    """B d, G d or A' d."""
    if len(matrix) == 1:
        return list(d)
    results = [_weighted_sum(matrix[0], d)]
    for row in matrix[1:-1:2]:
        # The row of the opposite point differs only in the signs of its odd terms.
        *_, factor = filter(None, row[1::2])
        even = _weighted_sum(row[0::2], d[0::2])
        odd = _weighted_sum([weight / factor for weight in row[1::2]], d[1::2])
        results += [_weighted_sum([Fraction(1), side], [even, odd]) for side in (factor, -factor)]
    return [*results, _weighted_sum(matrix[-1], d)]


def from_points(matrix: Matrix, m: Sequence[Value]) -> list[Value]:
    """A m or G' m."""
    if len(m) == 1:
        return list(m)
    opposite = list(zip(m[1:-1:2], m[2:-1:2]))
    by_parity = [p + q for p, q in opposite], [p - q for p, q in opposite]
    return [
        _weighted_sum([row[0], *row[1:-1:2], row[-1]], [m[0], *by_parity[power % 2], m[-1]])
        for power, row in enumerate(matrix)
    ]


def transform_tile(
    multiply: Callable[[Matrix, Sequence[Value]], list[Value]],
    both: Sequence[Matrix],
    load: Callable[[int, int], Value],
    store: Callable[[int, int, Value], None],
) -> None:
    """Transforms the columns by the first matrix, and then the rows by the second."""
    down, across = both
    columns = [
        multiply(down, [load(y, x) for y in range(len(down[0]))]) for x in range(len(across[0]))
    ]
    for y, row in enumerate(zip(*columns)):
        for x, value in enumerate(multiply(across, row)):
            store(y, x, value)


_TILE_PARAMETERS = (
    *("first_tile", "tiles", "tiles_down", "tiles_across", "row_dilation", "column_dilation"),
    *("x", "pixel_stride", "x_height", "x_width", "top", "left", "zeros"),
    *("point_stride", "channels"),
)


def _tile_pixels(
    k: Emitter, tile: Value, schemes: tuple[Scheme, Scheme]
) -> Callable[[Value, Value], tuple[Value, Value, Value]]:
    """From a place in the tile to its image, row and column, as a result counts them.

    With a dilation the pixels of a tile lie that far apart, and neighbouring tiles interleave.
    """
    number, across = k.integer("first_tile") + tile, k.integer("tiles_across")
    line, down = number // across, k.integer("tiles_down")
    steps = k.integer("row_dilation"), k.integer("column_dilation")
    top, left = (
        index + index // step * step * (scheme.outputs - 1)
        for index, step, scheme in zip((line % down, number % across), steps, schemes)
    )
    image = line // down
    return lambda y, x: (image, top + y * steps[0], left + x * steps[1])


def _is_inside(k: Emitter, row: Value, column: Value, prefix: str = "") -> Value:
    height, width = (k.integer(prefix + name).cast(dtypes.uint64) for name in ("height", "width"))
    return (row.cast(dtypes.uint64) < height) & (column.cast(dtypes.uint64) < width)


def _input_address(k: Emitter, image: Value, row: Value, column: Value) -> Value:
    """Of a pixel of the padded input. Padding is read from `zeros`."""
    row, column = row - k.integer("top"), column - k.integer("left")
    pixel = (image * k.integer("x_height") + row) * k.integer("x_width") + column
    inside = k.pointer("x", dtypes.float32) + pixel * k.integer("pixel_stride")
    return select(_is_inside(k, row, column, "x_"), inside.address, k.integer("zeros"))


@dataclass(frozen=True)
class WinogradInput:
    """Writes B d B' of `tiles` tiles as [point, tile, channel]."""

    schemes: tuple[Scheme, Scheme]
    channel_rest: int
    """The channels beyond the whole vectors."""
    is_gradient: bool = False
    """Whether d is a tile of the result's gradient, which gives A' d A."""

    parameters = ("out", "out_stride", *_TILE_PARAMETERS)

    def emit(self, k: Emitter) -> None:
        down, across = self.schemes
        each = map(matrices, self.schemes)
        both = [transposed(a) if self.is_gradient else b for a, _, b in each]
        # Tables of addresses, since LLVM takes a second to weigh so many strides in one loop.
        sources, targets = (k.stack_array(dtypes.int64, down.points * across.points) for _ in "st")
        with k.loop(k.integer("tiles"), runs_once=True) as tile:
            place_of = _tile_pixels(k, tile, self.schemes)
            with k.loop(down.points) as y, k.loop(across.points) as x:
                point = y * across.points + x
                place = tile * k.integer("out_stride") + point * k.integer("point_stride")
                targets[point] = (k.pointer("out", dtypes.float32) + place).address
            with k.loop(len(both[0][0])) as y, k.loop(len(both[1][0])) as x:
                sources[y * across.points + x] = _input_address(k, *place_of(y, x))

            def body(channel: Value, span: Span) -> None:
                def load(y: int, x: int) -> Value:
                    pixel = Pointer.at(sources[y * across.points + x], dtypes.float32)
                    return (pixel + channel).load(span)

                def store(y: int, x: int, value: Value) -> None:
                    (Pointer.at(targets[y * across.points + x], dtypes.float32) + channel).store(
                        value
                    )

                transform_tile(to_points, both, load, store)

            sweep_channels(k, self.channel_rest, body)


@dataclass(frozen=True)
class WinogradOutput:
    """Writes formula(A m A') of `tiles` tiles, from sums that lie as [point, tile, channel].

    The transforms give each pixel an error in proportion to its whole tile. So a pixel that is
    faint beside the others, as over zeros or next to a huge fill value, is summed again from its
    own window, by the `DirectPixel` at `redo`. So is each pixel of a tile that is not finite.
    """

    schemes: tuple[Scheme, Scheme]
    channel_rest: int
    formula: Formula

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        own = ("sums", "redo")
        return DirectPixel.parameters + own + self.formula.matrix_parameters

    def emit(self, k: Emitter) -> None:
        down, across = self.schemes
        count, whole = down.outputs * across.outputs, Span(k.lanes)
        pixels = k.stack_array(dtypes.int64, count)
        sizes = k.stack_array(dtypes.float32, count * k.lanes)
        zeros = k.constant(0, dtypes.float32, k.lanes)
        with k.loop(k.integer("tiles"), runs_once=True) as tile:
            place_of = _tile_pixels(k, tile, self.schemes)
            with k.loop(down.outputs) as y, k.loop(across.outputs) as x:
                image, row, column = place_of(y, x)
                pixel = (image * k.integer("height") + row) * k.integer("width") + column
                pixels[y * across.outputs + x] = select(_is_inside(k, row, column), pixel, -1)
                (sizes + (y * across.outputs + x) * k.lanes).store(zeros)
            sums = k.pointer("sums", dtypes.float32) + tile * k.integer("channels")

            def body(channel: Value, span: Span) -> None:
                writer = MatrixWriter(k, self.formula, channel)

                def load(y: int, x: int) -> Value:
                    point = k.integer("point_stride") * (y * across.points + x)
                    return (sums + channel + point).load(span)

                def store(y: int, x: int, value: Value) -> None:
                    size = sizes + (y * across.outputs + x) * k.lanes
                    size.store(size.load(span) + value.intrinsic("fabs"))
                    pixel = pixels[y * across.outputs + x]
                    with k.when(pixel >= 0):
                        writer.write(value, pixel, span)

                transform_tile(from_points, [matrices(x)[0] for x in self.schemes], load, store)

            sweep_channels(k, self.channel_rest, body)

            total = k.variable(zeros)
            with k.loop(count) as index:
                total.set(total.get() + (sizes + index * k.lanes).load(whole))
            faint = across_lanes(operator.add, total.get()) * FAINT_SHARE
            with k.loop(count) as index:
                size = across_lanes(operator.add, (sizes + index * k.lanes).load(whole))
                with k.when(~(size + faint * 0 >= faint) & (pixels[index] >= 0)):
                    self._redo(k, pixels[index], sums, (faint * 0).equals(0))

    def _redo(self, k: Emitter, pixel: Value, sums: Pointer, is_finite: Value) -> None:
        """The tile's sums are spent, so those of its first point make room for the new ones."""
        words = k.arguments.address, pixel, sums.address, is_finite.cast(dtypes.int64)
        arguments = k.stack_array(dtypes.int64, len(words))
        for index, word in enumerate(words):
            arguments[index] = word
        k.call(k.integer("redo"), arguments)

        def write(channel: Value, span: Span) -> None:
            MatrixWriter(k, self.formula, channel).write((sums + channel).load(span), pixel, span)

        sweep_channels(k, self.channel_rest, write)


@dataclass(frozen=True)
class DirectPixel:
    """Sums one pixel over its own window alone.

    `WinogradOutput` calls it with the address of its own arguments, which begin with `parameters`,
    the pixel's number, where its channels go, and whether the filter is known to be finite. So it
    is compiled once for all formulas.
    """

    rows: int
    columns: int

    parameters = (*_TILE_PARAMETERS, "height", "width", "depth", "filter")

    def emit(self, k: Emitter) -> None:
        pixel, out = k.arguments[1], Pointer.at(k.arguments[2], dtypes.float32)
        needs_zeros = k.arguments[3].equals(0)
        k.arguments = Pointer.at(k.arguments[0], dtypes.int64)
        channels, depth = k.integer("channels"), k.integer("depth")
        k.sweep(channels, lambda at, span: (out + at).store(k.constant(0, dtypes.float32), span))
        line, height = pixel // k.integer("width"), k.integer("height")
        with k.loop(self.rows) as y, k.loop(self.columns) as x:
            row = line % height + y * k.integer("row_dilation")
            column = pixel % k.integer("width") + x * k.integer("column_dilation")
            source = Pointer.at(_input_address(k, line // height, row, column), dtypes.float32)
            tap = k.pointer("filter", dtypes.float32) + (y * self.columns + x) * depth * channels
            with k.loop(depth) as channel, k.when(source[channel].differs(0) | needs_zeros):
                factor, weights = source[channel], tap + channel * channels

                def add(at: Value, span: Span) -> None:
                    total = fma((weights + at).load(span), factor, (out + at).load(span))
                    (out + at).store(total, span)

                k.sweep(channels, add)


def sweep_channels(k: Emitter, rest: int, body: Callable[[Value, Span], None]) -> None:
    whole = k.integer("channels") - rest
    with k.loop(whole, step=k.lanes) as channel:
        body(channel, Span(k.lanes))
    if rest:
        body(whole, Span(rest))


@dataclass(frozen=True)
class FlagIfTrained:
    """Sets `flag` for a filter that surely is not `is_coarse`, by its first vector of outputs.

    At each tap, one of them has five magnitudes, of which none lies on a grid of 12 bits.
    """

    parameters = ("filter", "taps", "depth", "filters", "flag")

    def emit(self, k: Emitter) -> None:
        filters, flag = k.integer("filters"), k.pointer("flag", dtypes.int64)
        flag[0] = 1
        with k.loop(k.integer("taps"), runs_once=True) as tap:
            rows = k.pointer("filter", dtypes.int32) + tap * k.integer("depth") * filters
            bits = [(rows + filters * i).load(Span(k.lanes)) & 0x7FFFFFFF for i in range(5)]
            tests = [(x & 0xFFF).differs(0) for x in bits]
            tests += [x.differs(y) for x, y in combinations(bits, 2)]
            flag[0] = flag[0] & reduce(operator.and_, tests).any().cast(dtypes.int64)
