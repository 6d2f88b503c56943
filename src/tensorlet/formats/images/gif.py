"""GIF files. As in TensorFlow, each frame is painted over the last, whatever its disposal."""

import io
import struct

import numpy as np

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.spec import Array
from tensorlet.formats.images import SizeCheck

_GRAPHIC_CONTROL = 0xF9


@dataclass(frozen=True)
class _Frame:
    left: int
    top: int
    width: int
    height: int
    is_interlaced: bool
    palette: Array | None
    transparent: int
    """The index that lets the last frame show through; -1 for none."""
    code_bits: int
    blocks: bytes

    def paint(self, canvas: Array) -> None:
        from PIL import Image

        if self.palette is None:
            raise InvalidArgumentError("a GIF frame has no palette")
        size, settings = (self.width, self.height), (self.code_bits, self.is_interlaced, -1)
        try:
            indices = np.asarray(Image.frombytes("P", size, self.blocks, "gif", *settings))
        except ValueError as error:
            raise InvalidArgumentError(f"the GIF data is damaged: {error}") from None
        target = canvas[self.top : self.top + self.height, self.left : self.left + self.width]
        indices = indices[: target.shape[0], : target.shape[1]]
        is_opaque = indices != self.transparent
        if indices[is_opaque].max(initial=0) >= len(self.palette):
            raise InvalidArgumentError("a GIF frame uses a colour that its palette lacks")
        target[is_opaque] = self.palette[indices[is_opaque]]


class _Reader(io.BytesIO):
    def take(self, count: int) -> bytes:
        data = self.read(count)
        if len(data) < count:
            raise InvalidArgumentError("the GIF data is cut short")
        return data

    def palette(self, flags: int) -> Array | None:
        if not flags & 0x80:
            return None
        return np.frombuffer(self.take(6 << (flags & 7)), np.uint8).reshape(-1, 3)

    def blocks(self) -> bytes:
        """A run of blocks, each behind its length, up to and with the empty one."""
        parts = [self.take(1)]
        while length := parts[-1][-1]:
            parts.append(self.take(length + 1))
        return b"".join(parts)


def _read_frames(data: bytes) -> list[_Frame]:
    reader = _Reader(data)
    shared_palette = reader.palette(reader.take(13)[10])
    frames, transparent = [], -1
    while (introducer := reader.read(1)) in (b"!", b","):
        if introducer == b"!":
            label, blocks = reader.take(1)[0], reader.blocks()
            if label == _GRAPHIC_CONTROL and blocks[0] == 4:
                transparent = blocks[4] if blocks[1] & 1 else -1
            continue
        left, top, width, height, flags = struct.unpack("<4HB", reader.take(9))
        own_palette = reader.palette(flags)
        palette = shared_palette if own_palette is None else own_palette
        looks = (bool(flags & 0x40), palette, transparent)
        frames.append(_Frame(left, top, width, height, *looks, reader.take(1)[0], reader.blocks()))
        transparent = -1
    if not frames:
        raise InvalidArgumentError("the GIF data holds no image")
    return frames


def decode(data: bytes, channels: int, check_size: SizeCheck, *, all_frames: bool) -> Array:
    if channels not in (0, 3):
        raise InvalidArgumentError(f"a GIF file cannot be decoded to {channels} channels")
    frames = _read_frames(data)
    frames = frames if all_frames else frames[:1]
    shape = (len(frames), max(f.height for f in frames), max(f.width for f in frames), 3)
    check_size(*shape)
    images = np.zeros(shape, np.uint8)
    for index, frame in enumerate(frames):
        images[index] = images[max(index - 1, 0)]
        frame.paint(images[index])
    return images
