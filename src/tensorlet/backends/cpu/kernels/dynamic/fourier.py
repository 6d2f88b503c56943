"""Spectra of real signals, for lengths that are powers of two. Each lane takes one frame."""

from collections.abc import Callable
from typing import NamedTuple

from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_least, at_most, select
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tensor
from tensorlet.core import dtypes

_Complex = tuple[Value, Value]


class _Tables(NamedTuple):
    roots: Tensor
    """exp(-2 pi i k / n) for k up to n / 2, as pairs, in the dtype to compute in."""
    places: Tensor
    """Where each sample goes: pairs count as one complex number, in bit-reversed order."""


def _times(a: _Complex, b: _Complex) -> _Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _transform(
    k: Scope,
    tables: _Tables,
    work: Tensor,
    frames: Value,
    width: Value,
    sample: Callable[[Value], Callable[[Value], Value]],
    finish: Callable[[Value, Value], list[Value]],
    out: Pointer,
) -> None:
    """`sample(frame)(i)` gives the first `width` samples, and `finish` what is kept of each bin."""
    roots, places = tables
    lanes = k.emitter.lanes * 4 // work.dtype.size
    length, half, span = places.size, places.size >> 1, Span(lanes)
    work.allocate((2 * length + 3) * lanes)
    line = -work.bytes.address & (lanes * work.dtype.size - 1)
    values = (work.bytes + line).viewed_as(work.dtype)
    spectrum = values + length * lanes

    def load(index: Value) -> _Complex:
        return (values + index * 2 * lanes).load(span), (values + (index * 2 + 1) * lanes).load(
            span
        )

    def store(index: Value, real: Value, imaginary: Value) -> None:
        (values + index * 2 * lanes).store(real)
        (values + (index * 2 + 1) * lanes).store(imaginary)

    def root(index: Value) -> _Complex:
        return roots[index * 2].splat(lanes), roots[index * 2 + 1].splat(lanes)

    with k.loop(frames, step=lanes) as first:
        used = at_most(frames - first, lanes)
        with k.when((width < length) | (used < lanes)), k.loop(length) as index:
            (values + index * lanes).store(k.constant(0, work.dtype), span)
        with k.loop(used) as lane:
            read = sample(first + lane)
            with k.loop(width) as index:
                values[places.integer(index) * lanes + lane] = read(index)
        reach = k.variable(1)
        with k.while_(lambda: reach.get() < half):
            gap = reach.get()
            groups = half // (gap * 2)
            with k.loop(gap) as offset:
                turn = root(offset * groups * 2)
                with k.loop(groups) as group:
                    low = group * gap * 2 + offset
                    a, b = load(low), _times(load(low + gap), turn)
                    store(low, a[0] + b[0], a[1] + b[1])
                    store(low + gap, a[0] - b[0], a[1] - b[1])
            reach.set(gap * 2)
        with k.loop(half + 1) as index:
            # The spectra of the even and of the odd samples are mixed in that of the pairs.
            a, b = load(index & (half - 1)), load(-index & (half - 1))
            odd = _times((a[1] + b[1], b[0] - a[0]), root(index))
            parts = finish((a[0] + b[0] + odd[0]) * 0.5, (a[1] - b[1] + odd[1]) * 0.5)
            for place, part in enumerate(parts):
                (spectrum.viewed_as(out.dtype) + (index * len(parts) + place) * lanes).store(part)
        row = (half + 1) * len(parts)
        with k.loop(used) as lane, k.loop(row) as index:
            out[(first + lane) * row + index] = spectrum.viewed_as(out.dtype)[index * lanes + lane]


def real_fft(
    k: Scope, x: Tensor, roots: Tensor, places: Tensor, out: Tensor, work: Tensor, *, axes: int
) -> None:
    """Along the last axis. With two `axes`, the other has length 1."""
    k.require(x.dims[-1] >= places.size)
    k.require_same(x.dims[-axes:-1], [1] * (axes - 1))
    out.allocate(*x.dims[:-1], (places.size >> 1) + 1)

    def sample(frame: Value) -> Callable[[Value], Value]:
        return x.at(frame * x.dims[-1]).__getitem__

    frames, target = k.product(x.dims[:-1]), out.bytes.viewed_as(x.dtype)
    tables = _Tables(roots, places)
    _transform(k, tables, work, frames, places.size, sample, lambda *parts: [*parts], target)


def spectrogram(
    k: Scope,
    audio: Tensor,
    taper: Tensor,
    stride: Tensor,
    roots: Tensor,
    places: Tensor,
    out: Tensor,
    work: Tensor,
    *,
    is_squared: bool,
) -> None:
    samples, channels = audio.dims
    spare = samples - taper.size
    count = select(spare < 0, 0, at_least(spare, 0) // stride[0] + 1)
    out.allocate(channels, count, (places.size >> 1) + 1)

    def sample(frame: Value) -> Callable[[Value], Value]:
        start = audio.at(frame % count * stride[0] * channels + frame // count)
        return lambda index: start[index * channels].cast(taper.dtype) * taper[index]

    def finish(real: Value, imaginary: Value) -> list[Value]:
        power = (real * real + imaginary * imaginary).cast(out.dtype)
        return [power if is_squared else power.intrinsic("sqrt")]

    tables = _Tables(roots, places)
    _transform(k, tables, work, channels * count, taper.size, sample, finish, out.at(0))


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
