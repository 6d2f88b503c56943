"""WAV files of 16-bit PCM, as float32 [frames, channels] in [-1, 1)."""

import struct

import numpy as np

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.spec import Array

_FORMAT = struct.Struct("<HHIIHH")
_PCM = 1
_OPEN_LENGTHS = (0, 2**31 - 1, 2**32 - 1)
_FULL_SCALE = np.float32(2**15)


def read_chunks(data: bytes, *, is_streamed: bool = False) -> dict[bytes, memoryview]:
    """The chunks up to that of the samples, whose length a streaming writer may leave open."""
    if not (data.startswith(b"RIFF") and data.startswith(b"WAVE", 8)):
        raise InvalidArgumentError(f"the data is not a WAV file: it starts with {data[:12]!r}")
    chunks: dict[bytes, memoryview] = {}
    at = 12
    while b"data" not in chunks:
        size = int.from_bytes(data[at + 4 : at + 8], "little")
        is_open = is_streamed and size in _OPEN_LENGTHS and data.startswith(b"data", at)
        end = len(data) if is_open else at + 8 + size
        if end > len(data):
            raise InvalidArgumentError("the WAV data is cut short")
        chunks[data[at : at + 4]] = memoryview(data)[at + 8 : end]
        # An odd chunk should be followed by a zero, but not every writer adds it.
        at = end + (size % 2 == 1 and data.startswith(b"\0", end))
    return chunks


def decode(data: bytes) -> tuple[Array, int]:
    """The samples and the sample rate."""
    chunks = read_chunks(data)
    if len(chunks.get(b"fmt ", b"")) < _FORMAT.size:
        raise InvalidArgumentError("the WAV data has no format chunk")
    coding, channels, rate, byte_rate, frame_bytes, bits = _FORMAT.unpack_from(chunks[b"fmt "])
    if coding != _PCM or bits != 16:
        raise InvalidArgumentError(
            f"the WAV file must hold 16-bit PCM (format 1), but has {bits} bits in format {coding}"
        )
    if channels == 0 or frame_bytes != 2 * channels or byte_rate != frame_bytes * rate:
        raise InvalidArgumentError("the sizes in the WAV header contradict each other")
    frames = len(chunks[b"data"]) // frame_bytes
    samples = np.frombuffer(chunks[b"data"], "<i2", frames * channels)
    return samples.reshape(frames, channels) / _FULL_SCALE, rate


def encode(audio: Array, rate: int) -> bytes:
    channels = audio.shape[1]
    if rate <= 0 or not 0 < channels < 2**15 or max(rate * channels, audio.size + 22) >= 2**31:
        raise InvalidArgumentError(
            f"a WAV file cannot hold {len(audio)} frames of {channels} channels at {rate} Hz"
        )
    scaled = np.where(audio == audio, audio, 0).clip(-1, 1 - 1 / _FULL_SCALE) * _FULL_SCALE
    samples = np.add(scaled, np.copysign(0.5, scaled), dtype=np.float64).astype("<i2")
    layout = _FORMAT.pack(_PCM, channels, rate, 2 * channels * rate, 2 * channels, 16)
    body = b"WAVE" + _chunk(b"fmt ", layout) + _chunk(b"data", samples.tobytes())
    return _chunk(b"RIFF", body)


def _chunk(name: bytes, contents: bytes) -> bytes:
    return name + len(contents).to_bytes(4, "little") + contents
