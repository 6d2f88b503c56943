"""The rules of `reduce_window` and `select_and_scatter`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.ops.stablehlo.arithmetic import apply, compare, convert
from tensorlet.ops.stablehlo.arrays import narrowed, padded, sliced
from tensorlet.ops.stablehlo.combiners import Combiner
from tensorlet.ops.stablehlo.dims import known, product, static
from tensorlet.ops.stablehlo.geometry import MOST_UNROLLED_TAPS, Slide
from tensorlet.ops.stablehlo.instruction import Instruction, other_axes, rule
from tensorlet.ops.stablehlo.products import convolved
from tensorlet.ops.stablehlo.reductions import halves, identity_of, reduced, with_initial
from tensorlet.ops.stablehlo.scatter import scattered_rows
from tensorlet.ops.stablehlo.values import Value, filled, iota, select, value_of

_FEW_TAPS = 9
_CUMULATIVE = {"add": "Cumsum", "multiply": "Cumprod"}


def _slides(op: Instruction, x: Value) -> list[Slide]:
    taps = op.per_axis("window_dimensions", x.rank)
    if any(isinstance(n, int) and n < 1 for n in taps):
        raise InvalidArgumentError(f"its window {taps} is empty")
    names = ("window_strides", "window_dilations", "base_dilations")
    geometry = zip(x.dims, taps, op.padding(x.rank), *(op.steps(name, x.rank) for name in names))
    return [Slide(length, n, *margins, *steps) for length, n, margins, *steps in geometry]


def _padded_along(x: Value, fill: Value, slides: dict[int, Slide]) -> Value:
    own = [slides.get(axis, Slide(1, 1)) for axis in range(x.rank)]
    return padded(x, fill, [(s.low, s.high) for s in own], [s.spread - 1 for s in own])


@rule("reduce_window")
def _reduce_window(op: Instruction, *operands: Value) -> list[Value]:
    """A reducer is associative and commutative, so the axes can be taken one after the other."""
    values, initial, combine = halves(op, operands)
    slides = _slides(op, values[0])
    dims = [slide.count for slide in slides]
    if 0 in dims or 0 in values[0].dims:
        return [x.broadcast(dims) for x in initial]
    sliding = {axis: slide for axis, slide in enumerate(slides) if not slide.is_trivial}
    monoid = combine.monoid
    # XLA leaves the padding out, which is the same only if the initial value changes nothing.
    if monoid == "add" or monoid == "multiply":
        is_neutral = initial[0].number == identity_of(monoid, initial[0].dtype).number
        is_padded = any((x.low, x.high, x.spread) != (0, 0, 1) for x in slides)
        monoid = (
            None if op.attrs.get("pads_with_initial") and is_padded and not is_neutral else monoid
        )
    if monoid:
        return [with_initial(monoid, _slid_monoid(monoid, values[0], sliding), initial[0])]
    values = [_padded_along(x, fill, sliding) for x, fill in zip(values, initial)]
    for axis, slide in sliding.items():
        values = _slid(combine, values, axis, slide.on_padded())
    return combine(*initial, *values)


def _slid_monoid(monoid: str, x: Value, slides: dict[int, Slide]) -> Value:
    pending = {}
    for axis, slide in slides.items():
        is_running = slide.taps == slide.length and (
            slide.stride,
            slide.dilation,
            slide.spread,
        ) == (1, 1, 1)
        margins = {slide.low, slide.high}
        if monoid in _CUMULATIVE and is_running and margins == {0, slide.length - 1}:
            x = _cumulative(_CUMULATIVE[monoid], x, axis, is_reversed=slide.low == 0)
        else:
            pending[axis] = slide
    while pending and x.dtype.is_floating and x.dtype.size > 1 and monoid == "add":
        planar = dict(list(pending.items())[-2:])
        if (found := _summed(x, planar)) is None:
            break
        x, pending = found, dict(list(pending.items())[:-2])
    if known(product(slide.taps for slide in pending.values())) in range(_FEW_TAPS + 1):
        return _in_one_pass(monoid, x, pending)
    x = _padded_along(x, identity_of(monoid, x.dtype), pending)
    for axis, slide in pending.items():
        taps, count = slide.taps, slide.count
        is_tiled = slide.dilation == 1 and (count == 1 or taps == slide.stride)
        if is_tiled and known(taps) not in range(_FEW_TAPS + 1):
            tiles = narrowed(x, axis, 0, count * taps)
            tiles = tiles.reshaped([*x.dims[:axis], count, taps, *x.dims[axis + 1 :]])
            x = reduced(monoid, tiles, [axis + 1])
        else:
            (x,) = _slid(lambda a, b: [apply(monoid, a, b)], [x], axis, slide.on_padded())
    return x


def _in_one_pass(monoid: str, x: Value, slides: dict[int, Slide]) -> Value:
    """A few taps make one fused kernel, which unlike `MaxPool` keeps a NaN and an infinity."""
    every = [slides.get(axis) or Slide(dim, 1) for axis, dim in enumerate(x.dims)]
    taps = _taps_of(_padded_along(x, identity_of(monoid, x.dtype), slides), every)
    y = reduce(partial(apply, monoid), taps)
    is_rectified = monoid == "maximum" and x.made_by in ("Relu", "Relu6")
    if is_rectified and all(slide.has_no_empty_window for slide in slides.values()):
        # This changes nothing, but tells the next GEMM that it may skip zeros.
        return apply("maximum", y, filled(0, y.dtype))
    return y


def _taps_of(x: Value, slides: Sequence[Slide]) -> Iterator[Value]:
    """For each place in the window, what all windows have there. `x` holds its padding."""
    counts, strides = [slide.count for slide in slides], [slide.stride for slide in slides]
    places = (range(0, static(slide.span), slide.dilation) for slide in slides)
    return (sliced(x, start, counts, strides) for start in itertools.product(*places))


def _cumulative(op_type: str, x: Value, axis: int, *, is_reversed: bool) -> Value:
    x = x.whole()
    result = getattr(raw, op_type)(x.stored, x.axes.index(axis), reverse=is_reversed)
    return value_of(result, x.dims, x.axes)


def _summed(x: Value, slides: dict[int, Slide]) -> Value | None:
    """Along one or two axes, as a depthwise convolution. The axes after them are its channels."""
    x, windows = x.whole(), list(slides.values())
    if not all(w.is_plain and isinstance(w.taps, int) and w.taps <= 4 * _FEW_TAPS for w in windows):
        return None
    stored = [*x.held, *other_axes(x.rank, x.held)]
    first = min(map(stored.index, slides))
    outer, inner = stored[:first], [axis for axis in stored[first:] if axis not in slides]
    if product(x.dims[axis] for axis in inner) == 1 and outer:
        outer, inner = outer[:-1], outer[-1:]
    order, windows = [*outer, *slides, *inner], [Slide(1, 1), *windows][-2:]
    batch, channels = (product(x.dims[axis] for axis in axes) for axes in (outer, inner))
    if not isinstance(channels, int):
        return None
    images = x.transposed(order).reshaped([batch, *(w.length for w in windows), channels])
    ones = filled(1, x.dtype, [*(w.taps for w in windows), 1, channels])
    y = convolved(images, ones, windows, channels)
    dims = [slides[axis].count if axis in slides else dim for axis, dim in enumerate(x.dims)]
    return y.reshaped([dims[axis] for axis in order]).viewed(dims, order)


def _slid(
    combine: Callable[..., list[Value]], values: list[Value], axis: int, slide: Slide
) -> list[Value]:
    """Along one axis, with no padding. A long window is made of windows of 2, 4, 8 and so on."""
    taps, size, start, parts = static(slide.taps), 1, 0, []
    while taps:
        is_taken = taps <= _FEW_TAPS or taps % 2
        if is_taken:
            offset = start * slide.dilation
            parts.append([narrowed(x, axis, offset, slide.count, slide.stride) for x in values])
            taps, start = taps - 1, start + size
        else:
            shift = size * slide.dilation
            length = values[0].dims[axis] - shift
            values = combine(*(narrowed(x, axis, at, length) for at in (0, shift) for x in values))
            taps, size = taps // 2, 2 * size
    return reduce(lambda first, second: combine(*first, *second), parts)


@rule("select_and_scatter")
def _select_and_scatter(op: Instruction, x: Value, source: Value, initial: Value) -> Value:
    """Finds the place that each window selects, and scatters the source there."""
    slides, size = _slides(op, x), product(x.dims)
    if static(product(slide.taps for slide in slides)) > MOST_UNROLLED_TAPS:
        raise UnimplementedError(f"its window has more than {MOST_UNROLLED_TAPS:,} elements")
    dtype = op.dtype if op.types else initial.dtype
    keeps, update = Combiner(op.regions[0], [x.dtype] * 2), Combiner(op.regions[1], [dtype] * 2)
    nowhere = filled(-1, dtypes.int32)
    grids = [
        _padded_along(grid, fill, dict(enumerate(slides)))
        for grid, fill in ((x, filled(0, x.dtype)), (iota([size], 0).reshaped(x.dims), nowhere))
    ]
    candidates = zip(*(_taps_of(grid, slides) for grid in grids))
    best, place = next(candidates)
    for other, other_place in candidates:
        is_ahead = apply("and", compare("NE", place, nowhere), *keeps(best, other))
        stays = apply("or", is_ahead, compare("EQ", other_place, nowhere))
        best, place = select(stays, best, other), select(stays, place, other_place)
    flat = [product(source.dims)]
    start, updates = (
        convert(initial, dtype).broadcast([size]),
        convert(source, dtype).reshaped(flat),
    )
    (result,) = scattered_rows(update, [start], place.reshaped(flat), [updates])
    return result.reshaped(x.dims)
