"""CRC-32C as checkpoints and record files store it."""

import numpy as np

from tensorlet.formats import files
from tensorlet.formats.wire import Buffer

_MASK_DELTA = 0xA282EAD8
_CHUNK_BYTES = 4 << 20


def masked_crc(*parts: Buffer) -> int:
    """The checksum of the parts laid end to end, rotated and offset."""
    import google_crc32c

    crc = 0
    for part in parts:
        if isinstance(part, bytes):
            crc = google_crc32c.extend(crc, part)
            continue
        # Chunks keep a mapped file from becoming resident all at once.
        for start in range(0, len(part), _CHUNK_BYTES):
            chunk = np.frombuffer(part[start : start + _CHUNK_BYTES], np.uint8)
            crc = google_crc32c.extend(crc, chunk)
            if chunk.size > _CHUNK_BYTES // 64:
                files.release_pages(chunk)
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF


def stored_crc(*parts: Buffer) -> bytes:
    return masked_crc(*parts).to_bytes(4, "little")
