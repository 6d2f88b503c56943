"""The rest of `tf.signal`."""

from collections.abc import Callable
from typing import Any

import numpy as np

import tensorlet as tl
from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.everyday.support import known_rank, require_choice
from tensorlet.ops.gradient_support import dim_of
from tensorlet.signal import _padded_to, _places, _run_length, hann_window

Name = str | None


def _shifted(x: Any, axes: Any, sign: int) -> Any:
    x = convert(x)
    axes = list(range(known_rank(x, "a shift"))) if axes is None else np.ravel(axes).tolist()
    return tl.roll(x, [sign * (dim_of(x, axis) // 2) for axis in axes], axes)


def fftshift(x: Any, axes: Any = None, name: Name = None) -> Any:
    return _shifted(x, axes, 1)


def ifftshift(x: Any, axes: Any = None, name: Name = None) -> Any:
    return _shifted(x, axes, -1)


def rfft2d(input_tensor: Any, fft_length: Any = None, name: Name = None) -> Any:
    x = convert(input_tensor)
    if fft_length is not None:
        x = _padded_to(_padded_to(x, -2, fft_length[0]), -1, fft_length[1])
    lengths = [dim_of(x, -2), dim_of(x, -1)] if fft_length is None else fft_length
    dtype = dtypes.complex128 if x.dtype is dtypes.float64 else dtypes.complex64
    return raw.RFFT2D(x, lengths, Tcomplex=dtype, name=name)


def irfft2d(input_tensor: Any, fft_length: Any = None, name: Name = None) -> Any:
    x = convert(input_tensor)
    if fft_length is not None:
        x = _padded_to(_padded_to(x, -2, fft_length[0]), -1, fft_length[1] // 2 + 1)
    lengths = [dim_of(x, -2), 2 * dim_of(x, -1) - 2] if fft_length is None else fft_length
    return raw.IRFFT2D(x, lengths, Treal=x.dtype.real_dtype, name=name)


def overlap_and_add(signal: Any, frame_step: Any, name: Name = None) -> Any:
    x = convert(signal)
    rank = known_rank(x, "overlap_and_add")
    *batch, count, length = (dim_of(x, axis) for axis in range(rank))
    run, samples = _run_length(length, frame_step), (count - 1) * frame_step + length
    runs = raw.Reshape(x, [*batch, count, length // run, run])
    frames_first = tl.transpose(runs, [rank - 2, rank - 1, *range(rank - 2), rank])
    places = _places(count, length // run, frame_step // run)
    sums = raw.UnsortedSegmentSum(frames_first, places, samples // run)
    in_order = tl.transpose(sums, [*range(1, rank - 1), 0, rank - 1])
    return raw.Reshape(in_order, [*batch, samples], name=name)


def inverse_stft(
    stfts: Any,
    frame_length: int,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Callable[..., Any] | None = hann_window,
    name: Name = None,
) -> Any:
    length = 1 << (int(frame_length) - 1).bit_length() if fft_length is None else fft_length
    frames = _padded_to(tl.signal.irfft(stfts, [length]), -1, frame_length)[..., :frame_length]
    if window_fn is not None:
        frames *= window_fn(frame_length, dtype=frames.dtype)
    return overlap_and_add(frames, frame_step, name)


def inverse_stft_window_fn(
    frame_step: Any, forward_window_fn: Callable[..., Any] = hann_window, name: Name = None
) -> Callable[..., Any]:
    def window(frame_length: Any, dtype: Any) -> Any:
        forward = forward_window_fn(frame_length, dtype=dtype)
        phases = tl.range(frame_length) % frame_step
        return forward / tl.gather(raw.UnsortedSegmentSum(forward**2, phases, frame_step), phases)

    return window


def dct(
    input: Any, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None, name: Name = None
) -> Any:
    require_choice("type", type, (1, 2, 3, 4))
    require_choice("axis", axis, (-1,))
    require_choice("norm", norm, (None,) if type == 1 else (None, "ortho"))
    x = convert(input)
    x = x if n is None else _padded_to(x, -1, n)[..., :n]
    if (size := x.shape[-1]) is None:
        raise InvalidValueError("dct needs to know the last length")
    i, k = np.ogrid[:size, :size]
    if type == 1:
        basis = 2 * np.cos(np.pi * i * k / (size - 1))
        basis[[0, -1]] /= 2
    else:
        basis = 2 * np.cos(np.pi * (i + 0.5 * (type != 3)) * (k + 0.5 * (type != 2)) / size)
    if type == 3:
        basis[0] *= 0.5**0.5 if norm else 0.5
    elif type == 2 and norm:
        basis[:, 0] *= 0.5**0.5
    basis *= (2 * size) ** -0.5 if norm else 1
    return tl.tensordot(x, basis.astype(x.dtype.dtype), 1, name=name)


def idct(
    input: Any, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None, name: Name = None
) -> Any:
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm, name)
