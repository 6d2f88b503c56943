"""The summary ops of TensorFlow 1 for images and audio."""

from typing import Any

import numpy as np

from tensorlet.core import proto
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.formats import wav
from tensorlet.formats.images import png
from tensorlet.ops.state.summaries import SummaryOp

_SMALLEST_RANGE = 1e-6
"""An image whose values are all nearer to zero is not stretched."""


def _item_tag(tag: Array, kind: bytes, index: int, most: int) -> bytes:
    stem = tag.item() + b"/" + kind
    return stem if most == 1 else b"%s/%d" % (stem, index)


@op("ImageSummary")
class ImageSummary(SummaryOp):
    max_images: int
    bad_color: Array

    def infer(self, tag: Spec, *others: Spec) -> Shape:
        _, height, width, channels = others[0].require_rank(4, "the images")
        if channels not in (None, 1, 3, 4) or 0 in (height, width):
            raise InvalidArgumentError(f"images need pixels of 1, 3 or 4 channels: {others[0]}")
        return super().infer(tag)

    def fill(self, entries: Any, tag: Array, images: Array) -> None:
        _, height, width, channels = images.shape
        for index, image in enumerate(images[: self.max_images]):
            pixels = image if image.dtype == np.uint8 else self._stretched(image)
            entry_image = proto.Summary.Image(
                height=height,
                width=width,
                colorspace=channels,
                encoded_image_string=png.encode(pixels, -1),
            )
            entries.add(tag=_item_tag(tag, b"image", index, self.max_images), image=entry_image)

    def _stretched(self, image: Array) -> Array:
        """As bytes that use their whole range. With negative values, zero is grey."""
        is_finite = np.isfinite(image).all(axis=-1, keepdims=True)
        finite = np.where(is_finite, image, 0)
        low, high = np.float32(finite.min()), np.float32(np.abs(finite).max())
        reach, offset = (127, 128) if low < 0 else (255, 0)
        scale = image.dtype.type(0 if high < _SMALLEST_RANGE else reach / high)
        pixels = (finite * scale + offset).astype(np.uint8)
        return np.where(is_finite, pixels, self.bad_color[: image.shape[-1]])


@op("AudioSummary", "AudioSummaryV2")
class AudioSummary(SummaryOp):
    max_outputs: int
    sample_rate: float

    def infer(self, tag: Spec, *others: Spec) -> Shape:
        if others[0].rank not in (None, 2, 3):
            raise InvalidArgumentError(f"the clips must have rank 2 or 3: {others[0]}")
        return super().infer(tag)

    def fill(self, entries: Any, tag: Array, clips: Array, *given_rate: Array) -> None:
        rate = given_rate[0].item() if given_rate else self.sample_rate
        if not rate > 0:
            raise InvalidArgumentError(f"the sample rate must be positive, but is {rate}")
        clips = clips[..., None] if clips.ndim == 2 else clips
        for index, clip in enumerate(clips[: self.max_outputs]):
            audio = proto.Summary.Audio(
                sample_rate=rate,
                num_channels=clip.shape[1],
                length_frames=len(clip),
                content_type="audio/wav",
                encoded_audio_string=wav.encode(clip, max(round(rate), 1)),
            )
            entries.add(tag=_item_tag(tag, b"audio", index, self.max_outputs), audio=audio)
