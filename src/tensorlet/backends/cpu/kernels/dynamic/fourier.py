"""Fourier transforms by Stockham's algorithm. Each lane of a vector takes one line."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorlet.backends.cpu.codegen.values import (
    Pointer,
    Span,
    Value,
    at_least,
    at_most,
    fma,
    select,
)
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tensor
from tensorlet.backends.cpu.kernels.transposition import transposed
from tensorlet.core import dtypes

_Complex = tuple[Value, Value]


class Passes(NamedTuple):
    """What the code of a transform depends on."""

    radices: tuple[int, ...]
    """Each is taken as often as it divides what is left of the length."""
    sign: int
    """Of the exponent: 1 for an inverse."""
    most_lanes: int
    """No line holds fewer numbers."""


def _plus(a: _Complex, b: _Complex) -> _Complex:
    return a[0] + b[0], a[1] + b[1]


def _minus(a: _Complex, b: _Complex) -> _Complex:
    return a[0] - b[0], a[1] - b[1]


def _times(a: _Complex, b: _Complex) -> _Complex:
    return fma(a[0], b[0], -(a[1] * b[1])), fma(a[0], b[1], a[1] * b[0])


def _quarter_turn(a: _Complex, sign: int) -> _Complex:
    return (-a[1], a[0]) if sign > 0 else (a[1], -a[0])


def _weighted(terms: Sequence[_Complex], weights: Sequence[float]) -> _Complex:
    total = terms[0][0] * weights[0], terms[0][1] * weights[0]
    for (real, imaginary), weight in zip(terms[1:], weights[1:]):
        total = fma(real, weight, total[0]), fma(imaginary, weight, total[1])
    return total


def _butterfly(x: Sequence[_Complex], sign: int) -> list[_Complex]:
    """The transform of two, four or an odd number of values."""
    count = len(x)
    if count == 2:
        return [_plus(*x), _minus(*x)]
    if count == 4:
        even, odd = _butterfly(x[::2], sign), _butterfly(x[1::2], sign)
        odd[1] = _quarter_turn(odd[1], sign)
        return [*map(_plus, even, odd), *map(_minus, even, odd)]
    pairs = range(1, count // 2 + 1)
    sums, differences = ([join(x[j], x[-j]) for j in pairs] for join in (_plus, _minus))
    y = [_weighted([x[0], *sums], [1] * count)] * count
    for index in pairs:
        angles = [2 * math.pi * index * j / count for j in pairs]
        cosines = _weighted([x[0], *sums], [1, *map(math.cos, angles)])
        sines = _quarter_turn(_weighted(differences, list(map(math.sin, angles))), sign)
        y[index], y[-index] = _plus(cosines, sines), _minus(cosines, sines)
    return y


class _Lines:
    """As many lines as a vector has lanes. Each pass moves them to the other half of `work`."""

    def __init__(
        self, k: Scope, passes: Passes, roots: Tensor, work: Tensor, *, is_real: bool
    ) -> None:
        """`roots` has those of unity. Neighbours in a real line count as one complex number."""
        self._k, self._passes, self._roots, self._root_step = k, passes, roots, 1 + is_real
        self.lanes = min(k.emitter.lanes * 4 // work.dtype.size, passes.most_lanes)
        self.length = roots.dims[0] >> int(is_real)
        size = (self.length + 1) * 2 * self.lanes
        work.allocate(2 * size + self.lanes)
        first = work.bytes + (-work.bytes.address & (self.lanes * work.dtype.size - 1))
        self._current = k.variable(first.viewed_as(work.dtype))
        self._other = k.variable(self._current.get() + size)

    def place(self, number: Value | int) -> Pointer:
        return self._current.get() + number * self.lanes

    def __getitem__(self, index: Value | int) -> _Complex:
        place, span = self.place(2 * index), Span(self.lanes)
        return place.load(span), (place + self.lanes).load(span)

    def __setitem__(self, index: Value | int, value: _Complex) -> None:
        self._store(self._current.get(), index, value)

    def _store(self, start: Pointer, index: Value | int, value: _Complex) -> None:
        place = start + index * (2 * self.lanes)
        place.store(value[0])
        (place + self.lanes).store(value[1])

    def _swap(self) -> None:
        current = self._current.get()
        self._current.set(self._other.get())
        self._other.set(current)

    def _root(self, index: Value) -> _Complex:
        place = self._roots.at(2 * index)
        return place[0].splat(self.lanes), place[1].splat(self.lanes)

    def transform(self) -> None:
        k = self._k
        left, done = k.variable(self.length), k.variable(1)
        for radix in self._passes.radices:
            with k.while_(lambda: (left.get() % radix).equals(0)):  # noqa: B023
                left.set(left.get() // radix)
                self._pass(radix, left.get(), done.get())
                done.set(done.get() * radix)

    def _pass(self, radix: int, groups: Value, run: Value) -> None:
        with self._k.loop(groups, runs_once=True) as group:
            turns = [self._root(group * run * (j * self._root_step)) for j in range(1, radix)]
            with self._k.emitter.loop(run, runs_once=True) as offset:
                x = [self[(group + groups * j) * run + offset] for j in range(radix)]
                first, *rest = _butterfly(x, self._passes.sign)
                for j, y in enumerate([first, *map(_times, rest, turns)]):
                    self._store(self._other.get(), (group * radix + j) * run + offset, y)
        self._swap()

    def mix_halves(self, count: Value) -> None:
        """Between the spectrum of a real line and that of its pairs. It doubles the values."""
        with self._k.loop(count, runs_once=True) as index:
            a, (real, imaginary) = self[index], self[self.length - index]
            odd = _quarter_turn(_minus(a, (real, -imaginary)), self._passes.sign)
            mixed = _plus(_plus(a, (real, -imaginary)), _times(odd, self._root(index)))
            self._store(self._other.get(), index, mixed)
        self._swap()

    def transform_real(self) -> None:
        """It leaves twice the spectrum."""
        self.transform()
        self[self.length] = self[0]
        self.mix_halves(self.length + 1)

    def _tiles(self, width: Value, body: Callable[[Value], None]) -> None:
        with self._k.loop(width, step=self.lanes, runs_once=True) as start:
            body(at_most(start, width - self.lanes))

    def _rows(self, x: Pointer, stride: Value, first: Value, count: Value) -> list[Pointer]:
        """Lanes past the last row repeat it."""
        return [x + at_most(first + lane, count - 1) * stride for lane in range(self.lanes)]

    def read_rows(
        self, x: Pointer, stride: Value, first: Value, count: Value, width: Value
    ) -> None:
        rows = self._rows(x, stride, first, count)

        def read(start: Value) -> None:
            columns = transposed([(row + start).load(Span(self.lanes)) for row in rows])
            for index, column in enumerate(columns):
                self.place(start + index).store(column)

        self._tiles(width, read)

    def write_rows(
        self,
        out: Pointer,
        first: Value,
        count: Value,
        width: Value,
        finish: Callable[[Value], Value],
    ) -> None:
        rows = self._rows(out, width, first, count)

        def write(start: Value) -> None:
            columns = [self.place(start + j).load(Span(self.lanes)) for j in range(self.lanes)]
            for row, values in zip(rows, transposed(list(map(finish, columns)))):
                (row + start).store(values)

        self._tiles(width, write)


def _scaling(roots: Tensor, passes: Passes, *, is_real: bool) -> Callable[[Value], Value]:
    if passes.sign < 0:
        return lambda y: y * 0.5 if is_real else y
    share = 1 / roots.dims[0].cast(roots.dtype)
    return lambda y: y * share


def transform_rows(
    k: Scope, x: Tensor, roots: Tensor, out: Tensor, work: Tensor, *, passes: Passes
) -> None:
    """Along the last axis. One of `x` and `out` may be real, if its length is even."""
    is_real = x.dtype is not out.dtype
    lines = _Lines(k, passes, roots, work, is_real=is_real)
    taken, given = (
        (lines.length + int(is_real), 2) if y.dtype.is_complex else (2 * lines.length, 1)
        for y in (x, out)
    )
    k.require(x.dims[-1] >= taken[0])
    out.allocate(*x.dims[:-1], given[0])
    source, target = (y.bytes.viewed_as(work.dtype) for y in (x, out))
    count, scaled = k.product(x.dims[:-1]), _scaling(roots, passes, is_real=is_real)
    with k.loop(count, step=lines.lanes) as first:
        lines.read_rows(source, x.dims[-1] * taken[1], first, count, taken[0] * taken[1])
        if not out.dtype.is_complex:
            for index in 0, lines.length:  # These have no imaginary part in a real signal.
                lines.place(2 * index + 1).store(k.constant(0, work.dtype, lines.lanes))
            lines.mix_halves(lines.length)
        if x.dtype.is_complex:
            lines.transform()
        else:
            lines.transform_real()
        lines.write_rows(target, first, count, given[0] * given[1], scaled)


def transform_columns(
    k: Scope, x: Tensor, roots: Tensor, out: Tensor, work: Tensor, *, passes: Passes, axis: int
) -> None:
    """Of complex numbers, along any other axis."""
    lines = _Lines(k, passes, roots, work, is_real=False)
    lanes, length, width = lines.lanes, lines.length, 2 * k.product(x.dims[axis + 1 :])
    k.require(x.dims[axis] >= length)
    out.allocate(*x.dims[:axis], length, *x.dims[axis + 1 :])
    scaled = _scaling(roots, passes, is_real=False)
    with k.loop(k.product(x.dims[:axis])) as item, k.loop(width, step=2 * lanes) as first:
        span = k.emitter.masked(at_most(width - first, 2 * lanes), 2 * lanes)
        source = x.bytes.viewed_as(work.dtype) + item * x.dims[axis] * width + first
        target = out.bytes.viewed_as(work.dtype) + item * length * width + first
        with k.loop(length, runs_once=True) as index:
            both = (source + index * width).load(span)
            lines[index] = (
                both.shuffle(range(0, 2 * lanes, 2)),
                both.shuffle(range(1, 2 * lanes, 2)),
            )
        lines.transform()
        with k.loop(length, runs_once=True) as index:
            real, imaginary = map(scaled, lines[index])
            picks = [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)]
            (target + index * width).store(real.shuffle(picks, imaginary), span)


def spectrogram(
    k: Scope,
    audio: Tensor,
    taper: Tensor,
    stride: Tensor,
    roots: Tensor,
    out: Tensor,
    work: Tensor,
    *,
    passes: Passes,
    is_squared: bool,
) -> None:
    samples, channels = audio.dims
    spare = samples - taper.size
    count = select(spare < 0, 0, at_least(spare, 0) // stride[0] + 1)
    lines = _Lines(k, passes, roots, work, is_real=True)
    frames, bins = channels * count, lines.length + 1
    out.allocate(channels, count, bins)
    with k.loop(frames, step=lines.lanes) as first:
        with k.loop(2 * lines.length, start=taper.size) as index:
            lines.place(index).store(k.constant(0, work.dtype, lines.lanes))
        with k.loop(lines.lanes) as lane:
            frame = at_most(first + lane, frames - 1)
            start = audio.at(frame % count * stride[0] * channels + frame // count)
            with k.loop(taper.size) as index:
                lines.place(index)[lane] = start[index * channels].cast(taper.dtype) * taper[index]
        lines.transform_real()
        with k.loop(bins) as index:
            real, imaginary = lines[index]
            lines.place(index).store((real * real + imaginary * imaginary) * 0.25)

        def finish(power: Value) -> Value:
            return power.cast(out.dtype) if is_squared else power.cast(out.dtype).intrinsic("sqrt")

        lines.write_rows(out.at(0), first, frames, bins, finish)


def complex_part(k: Scope, x: Tensor, out: Tensor, *, part: str) -> None:
    out.allocate(*x.dims)
    pairs = x.bytes.viewed_as(out.dtype)

    def body(at: Value, span: Span) -> None:
        lanes = span.lanes or 1
        both = (pairs + at * 2).load(Span(2 * lanes))
        real, imaginary = (both.shuffle(range(first, 2 * lanes, 2)) for first in (0, 1))
        result = real if part == "Real" else imaginary
        if part == "ComplexAbs":
            # No square of a float32 overflows in float64. An infinity outweighs a NaN.
            a, b = (y.cast(dtypes.float64) * y.cast(dtypes.float64) for y in (real, imaginary))
            total = select(a.equals(float("inf")), a, select(b.equals(float("inf")), b, a + b))
            result = total.intrinsic("sqrt").cast(out.dtype)
        out.at(at).store(result)

    k.sweep(out.size, body)
