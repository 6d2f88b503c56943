"""Kernels that measure, reshape, cut, join and pick from tensors of any dtype."""

from collections.abc import Sequence

from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_least, clamp, select
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tensor, Tensors
from tensorlet.executable.frames import MOST_ELEMENTS

NEW_AXIS, ONE_ITEM, RANGE, WHOLE = "new", "item", "range", "whole"

Cut = tuple[str, int, bool, bool, int]
"""Its kind, its place in `begin` and `end`, whether each of those is masked, and its step."""


def take_strided(
    k: Scope, out: Tensor, start: Pointer, dims: Sequence[Value], strides: Sequence[Value]
) -> None:
    """`out` becomes the elements at these strides in bytes: as a view if they are in order."""
    dims = k.checked_dims(dims)
    if not dims:
        out.view(start, dims)
        return
    is_in_order, expected = dims[0] >= 0, k.constant(out.item_bytes)
    for dim, stride in zip(dims[::-1], strides[::-1]):
        is_in_order = is_in_order & (stride.equals(expected) | dim.equals(1))
        expected = expected * dim
    with k.when(is_in_order):
        out.view(start, dims)
    with k.when(~is_in_order):
        out.allocate(*dims)
        row_bytes, cursor = dims[-1] * out.item_bytes, k.variable(out.bytes)
        is_run = strides[-1].equals(out.item_bytes)
        with k.nest(dims[:-1]) as places:
            source, target = start, cursor.get()
            for place, stride in zip(places, strides):
                source = source + place * stride
            with k.when(is_run):
                k.copy(target, source, row_bytes)
            with k.when(~is_run), k.loop(dims[-1]) as at:
                item = (source + at * strides[-1]).load(Span(out.item_bytes))
                (target + at * out.item_bytes).store(item)
            cursor.set(target + row_bytes)


def _strides(k: Scope, x: Tensor) -> list[Value]:
    return [k.product(x.dims[axis + 1 :]) * x.item_bytes for axis in range(x.rank)]


def items_of(k: Scope, vector: Tensor, count: int) -> list[Value]:
    k.require(vector.size.equals(count))
    return [vector.integer(index) for index in range(count)]


def resolved_shape(k: Scope, wanted: Sequence[Value], size: Value, most: int) -> list[Value]:
    """`wanted`, with its -1 worked out so that it has `size` elements."""
    free = sum((dim.equals(-1).cast(size.dtype) for dim in wanted), k.constant(0))
    given = k.product(k.checked_dims([select(dim.equals(-1), 1, dim) for dim in wanted], most))
    k.require(free.equals(0) | (free.equals(1) & (given > 0)))
    dims = [select(dim.equals(-1), size // at_least(given, 1), dim) for dim in wanted]
    k.require(k.product(dims).equals(size))
    return dims


def shape(k: Scope, x: Tensor, out: Tensor) -> None:
    out.allocate(x.rank)
    for axis, dim in enumerate(x.dims):
        out[axis] = dim.cast(out.dtype)


def size(k: Scope, x: Tensor, out: Tensor) -> None:
    out.allocate()
    out[0] = x.size.cast(out.dtype)


def reshape(k: Scope, x: Tensor, wanted: Tensor, out: Tensor) -> None:
    out.view(x.bytes, resolved_shape(k, items_of(k, wanted, out.rank), x.size, MOST_ELEMENTS))


def regroup(k: Scope, x: Tensor, out: Tensor, *, axes: tuple[int | None, ...]) -> None:
    """Keeps these axes, with None for a new one. Those that go must have length 1."""
    for axis in set(range(x.rank)) - set(axes):
        k.require(x.dims[axis].equals(1))
    out.view(x.bytes, [1 if axis is None else x.dims[axis] for axis in axes])


def transpose(k: Scope, x: Tensor, out: Tensor, *, order: tuple[int, ...]) -> None:
    strides = _strides(k, x)
    take_strided(k, out, x.bytes, [x.dims[i] for i in order], [strides[i] for i in order])


def box(k: Scope, x: Tensor, begin: Tensor, lengths: Tensor, out: Tensor) -> None:
    start, dims, strides = x.bytes, [], _strides(k, x)
    bounds = items_of(k, begin, x.rank), items_of(k, lengths, x.rank)
    for dim, stride, first, length in zip(x.dims, strides, *bounds):
        k.require_below(first, dim + 1)
        dims.append(select(length.equals(-1), dim - first, length))
        k.require_below(dims[-1], dim - first + 1)
        start = start + first * stride
    take_strided(k, out, start, dims, strides)


def strided_slice(
    k: Scope, x: Tensor, begin: Tensor, end: Tensor, out: Tensor, *, cuts: tuple[Cut, ...]
) -> None:
    start, dims, strides = x.bytes, [], []
    axes = zip(x.dims, _strides(k, x))
    for kind, place, from_first, to_last, step in cuts:
        dim, stride = (k.constant(1), k.constant(0)) if kind == NEW_AXIS else next(axes)
        if kind in (ONE_ITEM, RANGE):
            k.require((begin.size > place) & (end.size > place))
            first, stop = (
                select(i < 0, i + dim, i) for i in (begin.integer(place), end.integer(place))
            )
        if kind == ONE_ITEM:
            k.require_below(first, dim)
            start = start + first * stride
            continue
        if kind == RANGE:
            low, high = (k.constant(0), dim) if step > 0 else (k.constant(-1), dim - 1)
            ends = (low, high) if step > 0 else (high, low)
            first = ends[0] if from_first else clamp(first, low, high)
            stop = ends[1] if to_last else clamp(stop, low, high)
            distance = at_least(stop - first if step > 0 else first - stop, 0)
            start, stride = start + first * stride, stride * step
            dim = (distance + (abs(step) - 1)) // abs(step)
        dims.append(dim)
        strides.append(stride)
    take_strided(k, out, start, dims, strides)


def broadcast_to(k: Scope, x: Tensor, wanted: Tensor, out: Tensor) -> None:
    dims, added = items_of(k, wanted, out.rank), out.rank - x.rank
    strides = [k.constant(0)] * added
    for own, dim, stride in zip(x.dims, dims[added:], _strides(k, x)):
        k.require(own.equals(dim) | own.equals(1))
        strides.append(select(own.equals(dim), stride, 0))
    take_strided(k, out, x.bytes, dims, strides)


def tile(k: Scope, x: Tensor, multiples: Tensor, out: Tensor) -> None:
    times, strides = k.checked_dims(items_of(k, multiples, x.rank)), _strides(k, x)
    out.allocate(*(dim * count for dim, count in zip(x.dims, times)))
    row_bytes, cursor = x.dims[-1] * x.item_bytes, k.variable(out.bytes)
    loops = [length for pair in zip(times, x.dims) for length in pair][:-1]
    with k.when(out.size > 0), k.nest(loops) as places:
        source = x.bytes
        for place, stride in zip(places[1::2], strides):
            source = source + place * stride
        k.copy(cursor.get(), source, row_bytes)
        cursor.set(cursor.get() + row_bytes)


def fill(k: Scope, wanted: Tensor, item: Tensor, out: Tensor) -> None:
    out.allocate(*items_of(k, wanted, out.rank))
    out.fill(item[0])


def fill_like(k: Scope, x: Tensor, item: Tensor, out: Tensor) -> None:
    out.allocate(*x.dims)
    out.fill(item[0])


def pad(k: Scope, x: Tensor, margins: Tensor, item: Tensor, out: Tensor) -> None:
    k.require_same(margins.dims, [x.rank, 2])
    widths = items_of(k, margins, 2 * x.rank)
    for width in widths:
        k.require_below(width, MOST_ELEMENTS)
    out.allocate(*(dim + widths[2 * i] + widths[2 * i + 1] for i, dim in enumerate(x.dims)))
    out.fill(item[0])
    read = k.variable(0)
    with k.nest(x.dims[:-1]) as places:
        position = k.constant(0)
        for dim, before, place in zip(out.dims, widths[::2], [*places, 0]):
            position = position * dim + before + place
        out.copy(position, x, read.get(), x.dims[-1])
        read.set(read.get() + x.dims[-1])


def concatenate(k: Scope, parts: Tensors, out: Tensor, *, axis: int) -> None:
    before, after = parts[0].dims[:axis], parts[0].dims[axis + 1 :]
    length = k.variable(0)
    with k.loop(parts.count) as number:
        dims = parts[number].dims
        k.require_same([*dims[:axis], *dims[axis + 1 :]], [*before, *after])
        length.set(length.get() + dims[axis])
    out.allocate(*before, length.get(), *after)
    out_width, column = k.product(out.dims[axis:]), k.variable(0)
    with k.when(out.size > 0), k.loop(parts.count) as number:
        part = parts[number]
        width = k.product(part.dims[axis:])
        with k.loop(k.product(before)) as row:
            out.copy(row * out_width + column.get(), part, row * width, width)
        column.set(column.get() + width)


def gather(k: Scope, x: Tensor, indices: Tensor, out: Tensor, *, axis: int) -> None:
    out.allocate(*x.dims[:axis], *indices.dims, *x.dims[axis + 1 :])
    height, count, width = x.dims[axis], indices.size, k.product(x.dims[axis + 1 :])
    with k.loop(k.product(x.dims[:axis])) as outer, k.loop(count) as place:
        index = indices.integer(place)
        k.require_below(index, height)
        out.copy((outer * count + place) * width, x, (outer * height + index) * width, width)


def flat_position(k: Scope, coordinates: Tensor, row: Value, dims: Sequence[Value]) -> Value:
    """The row-major place that one row of `len(dims)` coordinates names, which must be inside."""
    position = k.constant(0)
    for axis, dim in enumerate(dims):
        index = coordinates.integer(row * len(dims) + axis)
        k.require_below(index, dim)
        position = position * dim + index
    return position


def gather_nd(k: Scope, x: Tensor, indices: Tensor, out: Tensor, *, depth: int) -> None:
    k.require(indices.dims[-1].equals(depth))
    out.allocate(*indices.dims[:-1], *x.dims[depth:])
    width, count = k.product(x.dims[depth:]), k.product(indices.dims[:-1])
    k.require((x.size > 0) | count.equals(0))
    with k.loop(count) as row:
        out.copy(row * width, x, flat_position(k, indices, row, x.dims[:depth]) * width, width)


def _count_true(k: Scope, mask: Tensor) -> Value:
    count = k.variable(0)
    with k.loop(mask.size) as index:
        count.set(count.get() + mask.integer(index))
    return count.get()


def where(k: Scope, mask: Tensor, out: Tensor) -> None:
    out.allocate(_count_true(k, mask), mask.rank)
    index, written = k.variable(0), k.variable(0)
    with k.nest(mask.dims) as places:
        with k.when(mask[index.get()]):
            for axis, place in enumerate(places):
                out[written.get() + axis] = place
            written.set(written.get() + mask.rank)
        index.set(index.get() + 1)


def masked(k: Scope, x: Tensor, mask: Tensor, out: Tensor) -> None:
    k.require_same(mask.dims, x.dims[: mask.rank])
    inner, count = x.dims[mask.rank :], _count_true(k, mask)
    keeps_all = count.equals(mask.size)
    with k.when(keeps_all):
        out.view(x.bytes, [count, *inner])
    with k.when(~keeps_all):
        out.allocate(count, *inner)
        width, written = k.product(inner), k.variable(0)
        with k.loop(mask.size) as index, k.when(mask[index]):
            out.copy(written.get(), x, index * width, width)
            written.set(written.get() + width)
