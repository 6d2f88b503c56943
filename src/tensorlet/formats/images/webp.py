"""WebP files, still or animated."""

import io

import numpy as np

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.spec import Array
from tensorlet.formats.images import SizeCheck

_FLAGS_AT, _ANIMATED = 20, 0x02


def decode(data: bytes, channels: int, check_size: SizeCheck, *, all_frames: bool) -> Array:
    from PIL.Image import DecompressionBombError
    from PIL.WebPImagePlugin import WebPImageFile

    try:
        image = WebPImageFile(io.BytesIO(data))
        is_animated = data[12:16] == b"VP8X" and data[_FLAGS_AT] & _ANIMATED
        mode = "RGBA" if is_animated else image.mode
        if channels and not channels == len(mode) == len(image.mode):
            raise InvalidArgumentError(f"this WebP file cannot be decoded to {channels} channels")
        shape = (image.n_frames if all_frames else 1, image.height, image.width, len(mode))
        check_size(*shape)
        images = np.empty(shape, np.uint8)
        for index in range(len(images)):
            image.seek(index)
            images[index] = image.convert(mode)
    except DecompressionBombError as error:  # Pillow has a limit too.
        raise InvalidArgumentError(f"the WebP image is too large: {error}") from None
    except (OSError, EOFError, SyntaxError) as error:
        raise InvalidArgumentError(f"the WebP data is damaged: {error}") from None
    return images
