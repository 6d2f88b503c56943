"""WAV files as inputs: any sample width, at the model's rate, in windows of its length."""

import math
import struct

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.errors import DataLossError, InvalidValueError, UnimplementedError
from tensorlet.core.spec import Array
from tensorlet.formats import wav
from tensorlet.inputs.ports import Port
from tensorlet.inputs.values import Preparation, Value, as_series, converted, folded_shape

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE


def is_wav(data: bytes) -> bool:
    return data.startswith(b"RIFF") and data.startswith(b"WAVE", 8)


def read_wav(data: bytes) -> tuple[Array, int]:
    """float32 [frames, channels] from -1 to 1, and the sample rate."""
    chunks = wav.read_chunks(data, is_streamed=True)
    layout, samples = chunks.get(b"fmt ", b""), chunks[b"data"]
    if len(layout) < 16:
        raise DataLossError("the WAV file has no format chunk")
    coding, channels, rate, _, frame_bytes, _ = struct.unpack_from("<HHIIHH", layout)
    if coding == _EXTENSIBLE:
        coding = int.from_bytes(layout[24:26], "little")
    if not (channels and rate and 0 < frame_bytes <= len(samples) and frame_bytes % channels == 0):
        raise DataLossError("the WAV file holds no audio, or its header is damaged")
    width = frame_bytes // channels
    raw = np.frombuffer(samples, np.uint8, len(samples) // frame_bytes * frame_bytes)
    values: Array
    if coding == _FLOAT and width in (4, 8):
        values = raw.view(f"<f{width}")
    elif coding == _PCM and width == 1:
        values = raw / 128 - 1
    elif coding == _PCM and width <= 4:
        widened = np.zeros((len(raw) // width, 4), np.uint8)
        widened[:, 4 - width :] = raw.reshape(-1, width)
        values = widened.view("<i4") / 2**31
    else:
        raise UnimplementedError(f"the WAV file is compressed (format {coding}); save it as PCM")
    return values.astype(np.float32).reshape(-1, channels), rate


def resampled(audio: Array, rate: int, new_rate: int) -> Array:
    """Keeps the frequencies that both rates can hold."""
    # Silence after the end keeps it from leaking into the start.
    period = rate // math.gcd(rate, new_rate)
    length = math.ceil((len(audio) + rate // 10) / period) * period
    new_length = length * new_rate // rate
    spectrum = np.fft.rfft(audio, length, axis=0)[: min(length, new_length) // 2 + 1]
    result = np.fft.irfft(spectrum, new_length, axis=0) * (new_length / length)
    return result[: max(1, round(len(audio) * new_rate / rate))].astype(np.float32)


def prepare_audio(data: bytes, port: Port, preparation: Preparation) -> Value:
    audio, rate = read_wav(data)
    steps = [f"{len(audio) / rate:.2f} s of audio at {rate} Hz"]
    wanted_rate = preparation.rate or port.metadata.sample_rate
    if not wanted_rate:
        steps[0] += " (--rate resamples it)"
    elif wanted_rate != rate:
        audio, rate = resampled(audio, rate, wanted_rate), wanted_rate
        steps.append(f"resampled to {rate} Hz")
    if port.dtype is dtypes.string:
        # That is all that DecodeWav reads.
        return Value(np.array(wav.encode(audio, rate), object), [*steps, "as a 16-bit WAV file"])

    shape = (None,) if port.shape is None else port.shape
    channels = 2 if len(shape) > 1 and shape[-1] == 2 else 1
    time_axes = [dim for dim in shape[: len(shape) - (channels == 2)] if dim not in (1, None)]
    if len(time_axes) > 1 or not (time_axes or None in shape):
        raise InvalidValueError(
            f"{port.key!r} takes {port.type}, which is not a waveform. If the model takes a"
            " spectrogram or other features, compute them and give a .npy file."
        )
    if audio.shape[1] != channels:
        audio = np.repeat(audio.mean(axis=1, keepdims=True), channels, axis=1)
        steps.append("mixed to mono" if channels == 1 else "made stereo")
    if port.dtype.is_integer and port.quantization is None:
        audio = np.rint(audio * 2**15).clip(-(2**15), 2**15 - 1)
        steps.append("as 16-bit samples")
    length = time_axes[0] if time_axes else len(audio)
    assert length is not None
    if missing := -len(audio) % length:
        audio = np.pad(audio, [(0, missing), (0, 0)])
        steps.append(f"padded with {missing / rate:.2f} s of silence")
    windows = audio.reshape(-1, *folded_shape(length * channels, shape) or ())
    value = converted(
        Value(windows, steps, is_stream=True), port.key, port.dtype, port.quantization
    )
    return as_series(value, f"run in {len(windows)} windows")
