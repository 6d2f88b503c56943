"""Segments, special functions and Fourier transforms."""

import math
from collections.abc import Callable
from typing import Any

import tensorlet as tl
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops.tensors import (
    apply,
    as_float,
    axes_of,
    cast,
    convert_to_tensor,
    promote,
    shape,
    widened,
)
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidTypeError, InvalidValueError

_WINDOWS = {"hann": tl.signal.hann_window, "hamming": tl.signal.hamming_window}


def _by_segment(op_type: str, if_empty: float | None = None) -> Callable[..., Any]:
    """`if_empty` is for a float segment with no items, where the op gives a finite limit."""

    def reduce(data: Any, segment_ids: Any, num_segments: Any = None, sorted: bool = False) -> Any:
        data, ids = convert_to_tensor(data), cast(segment_ids, "int32")
        count = tl.reduce_max(ids) + 1 if num_segments is None else cast(num_segments, "int32")
        ids = tl.where(ids < count, ids, -1)
        y = apply(op_type, [data], ids, count)
        if if_empty is None or not data.dtype.is_floating:
            return y
        sizes = raw.UnsortedSegmentSum(tl.ones_like(ids), ids, count)
        return tl.where(knp.expand_dims(sizes > 0, list(range(1, y.ndim))), y, if_empty)

    return reduce


segment_sum = _by_segment("UnsortedSegmentSum")
segment_max = _by_segment("UnsortedSegmentMax", -math.inf)
segment_min = _by_segment("UnsortedSegmentMin", math.inf)
segment_prod = _by_segment("UnsortedSegmentProd")


def top_k(x: Any, k: Any, sorted: bool = True, is_stable: bool = True) -> tuple[Any, Any]:
    return tuple(raw.TopKV2(convert_to_tensor(x), cast(k, "int32")))


def in_top_k(targets: Any, predictions: Any, k: Any) -> Any:
    predictions = convert_to_tensor(predictions)
    own = knp.take_along_axis(predictions, cast(targets, "int32")[..., None], -1)
    return knp.less(knp.sum(knp.greater(predictions, own), -1), k) & knp.isfinite(own[..., 0])


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_float(x)
    return tl.reduce_logsumexp(x, axes_of(x, axis), keepdims)


def cdist(x: Any, y: Any) -> Any:
    x, y = promote(x, y, floating=True)
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise InvalidValueError(
            f"`cdist` takes rows of one length, in tensors of rank >= 2, not {x.spec} and {y.spec}"
        )
    return tl.sqrt(knp.sum(tl.square(x[..., :, None, :] - y[..., None, :, :]), -1))


def rsqrt(x: Any) -> Any:
    return raw.Rsqrt(as_float(x))


def erf(x: Any) -> Any:
    return raw.Erf(as_float(x))


def erfc(x: Any) -> Any:
    return raw.Erfc(as_float(x))


def erfinv(x: Any) -> Any:
    return raw.Erfinv(as_float(x))


def lgamma(x: Any) -> Any:
    return raw.Lgamma(as_float(x))


def gammainc(x1: Any, x2: Any) -> Any:
    return apply("Igamma", promote(x1, x2, floating=True))


def logdet(x: Any) -> Any:
    return knp.slogdet(x)[1]


def extract_sequences(x: Any, sequence_length: int, sequence_stride: int) -> Any:
    return tl.signal.frame(convert_to_tensor(x), sequence_length, sequence_stride)


def _get_complex_tensor_from_tuple(x: Any) -> Any:
    """Keras passes complex numbers as two tensors, and calls this by its name too."""
    if not isinstance(x, list | tuple) or len(x) != 2:
        raise InvalidValueError(
            f"Input `x` should be a tuple of two tensors - real and imaginary. Received: x={x}"
        )
    real, imaginary = map(convert_to_tensor, x)
    if not real.shape.is_compatible_with(imaginary.shape):
        raise InvalidValueError(
            "Both the real and imaginary parts should have the same shape, "
            f"but are {real.spec} and {imaginary.spec}"
        )
    if not (real.dtype.is_floating and imaginary.dtype.is_floating):
        raise InvalidValueError(
            f"At least one tensor in input `x` is not of type float: {real.spec}, {imaginary.spec}"
        )
    return tl.complex(*map(widened, promote(real, imaginary)))


def _parts(z: Any) -> tuple[Any, Any]:
    return tl.math.real(z), tl.math.imag(z)


def fft(x: Any) -> tuple[Any, Any]:
    return _parts(tl.signal.fft(_get_complex_tensor_from_tuple(x)))


def fft2(x: Any) -> tuple[Any, Any]:
    return _parts(tl.signal.fft2d(_get_complex_tensor_from_tuple(x)))


def ifft2(x: Any) -> tuple[Any, Any]:
    return _parts(tl.signal.ifft2d(_get_complex_tensor_from_tuple(x)))


def rfft(x: Any, fft_length: int | None = None) -> tuple[Any, Any]:
    return _parts(tl.signal.rfft(widened(as_float(x)), fft_length and [fft_length]))


def irfft(x: Any, fft_length: int | None = None) -> Any:
    return tl.signal.irfft(_get_complex_tensor_from_tuple(x), fft_length and [fft_length])


def _padded_window(window: Any, length: int, fft_length: int, dtype: tl.DType) -> Any:
    if fft_length < length:
        raise InvalidValueError(
            "`fft_length` must equal or larger than `sequence_length`, "
            f"but they are {fft_length} and {length}"
        )
    if isinstance(window, str):
        if window not in _WINDOWS:
            raise InvalidValueError(
                f"If a string is passed to `window`, it must be 'hann' or 'hamming', not {window!r}"
            )
        window = _WINDOWS[window](length, dtype=dtype)
    window = cast(window, dtype)
    if window.shape != (length,):
        raise InvalidValueError(
            f"The shape of `window` must be equal to [{length}], not {window.shape}"
        )
    before = (fft_length - length) // 2
    return tl.pad(window, [[before, fft_length - length - before]])


def stft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: Any = "hann",
    center: bool = True,
) -> tuple[Any, Any]:
    x = convert_to_tensor(x)
    if x.dtype not in (tl.float32, tl.float64):
        raise InvalidTypeError(
            f"Invalid input type. Expected `float32` or `float64`, not {x.dtype}"
        )
    if center:
        x = knp.pad(x, [*[[0, 0]] * (x.ndim - 1), [fft_length // 2] * 2], "reflect")
    frames = extract_sequences(x, fft_length, sequence_stride)
    if window is not None:
        frames *= _padded_window(window, sequence_length, fft_length, x.dtype)
    return rfft(frames, fft_length)


def istft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    length: int | None = None,
    window: Any = "hann",
    center: bool = True,
) -> Any:
    frames = irfft(x, fft_length)
    if window is not None:
        # Each sample is divided by the energy of all the windows that overlap there.
        window = _padded_window(window, sequence_length, fft_length, frames.dtype)
        phases = tl.range(fft_length) % sequence_stride
        energy = raw.UnsortedSegmentSum(tl.square(window), phases, sequence_stride)
        frames *= window / tl.gather(energy, phases)
    count = shape(frames)[-2]
    total = fft_length + sequence_stride * (count - 1)
    places = tl.range(count)[:, None] * sequence_stride + tl.range(fft_length)
    samples = raw.UnsortedSegmentSum(knp.moveaxis(frames, (-2, -1), (0, 1)), places, total)
    start = fft_length // 2 if center else 0
    return knp.moveaxis(samples, 0, -1)[
        ..., start : total - start if length is None else start + length
    ]
