"""Fourier transforms and audio features, with the names and arguments of `tf.signal`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import convert, first_symbol, raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.everyday import support as _support
from tensorlet.linalg import tensordot as _tensordot
from tensorlet.ops.gradient_support import cast as _cast
from tensorlet.ops.gradient_support import dim_of as _dim_of


def fft(input: Any, name: str | None = None) -> Any:
    """The Fourier transform of complex numbers along the last axis."""
    return raw.FFT(input, name=name)


def ifft(input: Any, name: str | None = None) -> Any:
    """The inverse of `fft`."""
    return raw.IFFT(input, name=name)


def fft2d(input: Any, name: str | None = None) -> Any:
    """The Fourier transform of complex numbers along the last two axes."""
    return raw.FFT2D(input, name=name)


def ifft2d(input: Any, name: str | None = None) -> Any:
    """The inverse of `fft2d`."""
    return raw.IFFT2D(input, name=name)


def rfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Any:
    """The bins from 0 to the Nyquist frequency of real signals, cut or padded to `fft_length`."""
    x = convert(input_tensor, dtypes.float32 if isinstance(input_tensor, list) else None)
    length = _support.as_vector(_dim_of(x, -1) if fft_length is None else fft_length)
    if fft_length is not None:
        x = _padded_to(x, -1, length[0])
    dtype = dtypes.complex128 if x.dtype is dtypes.float64 else dtypes.complex64
    return raw.RFFT(x, length, Tcomplex=dtype, name=name)


def irfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Any:
    """The inverse of `rfft`. An odd length has to be given."""
    x = convert(input_tensor)
    length = _support.as_vector(2 * (_dim_of(x, -1) - 1) if fft_length is None else fft_length)
    if fft_length is not None:
        x = _padded_to(x, -1, length[0] // 2 + 1)
    return raw.IRFFT(x, length, Treal=x.dtype.real_dtype, name=name)


def _padded_to(x: Any, axis: int, length: Any, value: Any = 0) -> Any:
    """`x` with at least `length` elements along `axis`."""
    have = _dim_of(x, axis)
    if first_symbol([have, length]) is None and have >= length:
        return x
    paddings: list[Any] = [[0, 0]] * _support.known_rank(x, "padding")
    paddings[axis] = [0, raw.Maximum(length - have, 0)]
    return raw.PadV2(x, paddings, value)


def hann_window(
    window_length: Any, periodic: bool = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Any:
    """A raised cosine that begins at 0."""
    return _support.named(_raised_cosine(window_length, periodic, dtype, 0.5), name)


def hamming_window(
    window_length: Any, periodic: bool = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Any:
    """A raised cosine that begins at 0.08."""
    return _support.named(_raised_cosine(window_length, periodic, dtype, 0.54), name)


def _raised_cosine(window_length: Any, periodic: bool, dtype: Any, mean: float) -> Any:
    length, dtype = convert(window_length, dtypes.int32), dtypes.as_dtype(dtype)
    # As in TensorFlow, a window of odd length is symmetric even if it is periodic.
    period = length - length % 2 if periodic else length - 1
    places = _cast(raw.Range(0, length, 1), dtype)
    window = mean - (1 - mean) * raw.Cos(2 * np.pi * places / _cast(period, dtype))
    return raw.SelectV2(raw.Equal(length, 1), 1, window)


def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: int = -1,
    name: str | None = None,
) -> Any:
    """Turns `axis` into two: frames that begin `frame_step` apart, and their samples."""
    x = convert(signal)
    axis = shapes.checked_axis(axis, _support.known_rank(x, "frame"))
    if isinstance(frame_step, int) and frame_step < 1:
        raise InvalidValueError(f"frame_step must be positive, but is {frame_step}")
    samples = _dim_of(x, axis)
    if pad_end:
        count = -(-samples // frame_step)
        x = _padded_to(x, axis, frame_length + frame_step * (count - 1), pad_value)
    else:
        count = raw.Maximum(1 + (samples - frame_length) // frame_step, 0)
    run, dims = _run_length(frame_length, frame_step), [_dim_of(x, i) for i in range(x.spec.rank)]
    before, runs, after = dims[:axis], dims[axis] // run, dims[axis + 1 :]
    x = raw.Reshape(x[(*[slice(None)] * axis, slice(runs * run))], [*before, runs, run, *after])
    frames = raw.GatherV2(x, _places(count, frame_length // run, frame_step // run), axis)
    return raw.Reshape(frames, [*before, count, frame_length, *after], name=name)


def _run_length(frame_length: Any, frame_step: Any) -> int:
    """Of the runs of samples that no frame cuts, and that therefore move together."""
    is_known = isinstance(frame_length, int) and isinstance(frame_step, int)
    return (is_known and math.gcd(frame_length, frame_step)) or 1


def _places(count: Any, frame_length: Any, frame_step: Any) -> Any:
    return raw.Range(0, count, 1)[:, None] * frame_step + raw.Range(0, frame_length, 1)


def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Callable[..., Any] | None = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Any:
    """The `rfft` of windowed frames. `fft_length` is by default the next power of two."""
    frames = frame(signals, frame_length, frame_step, pad_end)
    if fft_length is None:
        known = convert(frame_length).spec.item("frame_length")
        if known is None:
            raise InvalidValueError("pass fft_length, since frame_length is not known yet")
        fft_length = 1 << (known - 1).bit_length()
    if window_fn is not None:
        frames = frames * window_fn(frame_length, dtype=frames.dtype)
    return rfft(frames, fft_length, name)


def linear_to_mel_weight_matrix(
    num_mel_bins: int = 20,
    num_spectrogram_bins: int = 129,
    sample_rate: float = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Any:
    """The [spectrogram bins, mel bins] matrix of triangular filters, on the mel scale of HTK."""
    nyquist = float(sample_rate) / 2
    if num_mel_bins < 1 or not 0 <= lower_edge_hertz < upper_edge_hertz <= nyquist:
        raise InvalidValueError(
            f"{num_mel_bins} mel bins from {lower_edge_hertz} to {upper_edge_hertz} Hz do not fit "
            f"between 0 and {nyquist} Hz"
        )

    def mel(hertz: Any) -> Any:
        return 1127 * np.log1p(hertz / 700)

    bins = mel(np.linspace(0, nyquist, int(num_spectrogram_bins)))[:, None]
    edges = np.linspace(mel(lower_edge_hertz), mel(upper_edge_hertz), num_mel_bins + 2)
    weights = np.maximum(1 - np.abs(bins - edges[1:-1]) / (edges[1] - edges[0]), 0)
    return _support.named(convert(weights, dtypes.as_dtype(dtype)), name)


def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any, name: str | None = None) -> Any:
    """The cepstral coefficients: a cosine transform along the last axis, scaled as in HTK."""
    x = convert(log_mel_spectrograms)
    count = _cast(convert(_dim_of(x, -1), beside=x), dtypes.float64)
    bins = raw.Range(0.0, count, 1.0)
    basis = raw.Cos((bins[:, None] + 0.5) * bins * np.pi / count) * raw.Sqrt(2 / count)
    return _tensordot(x, _cast(basis, x.dtype), 1, name)
