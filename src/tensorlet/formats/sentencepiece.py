"""Checks a SentencePiece model before its library reads it: some releases trust its tables."""

import numpy as np

from tensorlet.core.errors import ResourceExhaustedError
from tensorlet.formats.text_models import HAS_VALUE, MOST_BYTES, VALUE_BITS, damaged

_BLOCK = 256
"""A node's children lie in one block of so many units."""


def read_pieces(data: bytes) -> list[bytes]:
    from google.protobuf.message import DecodeError
    from sentencepiece import sentencepiece_model_pb2

    if len(data) > MOST_BYTES:
        raise ResourceExhaustedError(
            f"the tokenizer's model has {len(data):,} bytes; the limit is {MOST_BYTES:,}"
        )
    try:
        model = sentencepiece_model_pb2.ModelProto.FromString(data)  # type: ignore[attr-defined]
    except DecodeError:
        raise damaged("it is not a SentencePiece model") from None
    # Protobuf gives text that is not UTF-8 as bytes.
    pieces = [x.piece.encode() if isinstance(x.piece, str) else x.piece for x in model.pieces]
    if not pieces or not np.isfinite([x.score for x in model.pieces]).all():
        raise damaged("it has no pieces, or a score is not finite")
    for spec in (model.normalizer_spec, model.denormalizer_spec):
        if spec.precompiled_charsmap:
            _check_replacements(spec.precompiled_charsmap)
    return pieces


def _check_replacements(table: bytes) -> None:
    """The size of a trie, the trie, and the strings that its values point to."""
    size = int.from_bytes(table[:4], "little")
    if not 0 < size < len(table) - 4 or size % (4 * _BLOCK) or table[-1]:
        raise damaged("its table of replacements is cut off")
    units = np.frombuffer(table, "<u4", size // 4, 4).astype(np.int64)
    nodes = np.union1d([0], np.flatnonzero(units <= VALUE_BITS))
    bases = nodes ^ (units[nodes] >> 10) << (units[nodes] >> 6 & 8)
    if bases.max() >= len(units):
        raise damaged("a link leads out of its trie")
    places = units[bases[units[nodes] & HAS_VALUE != 0]] & VALUE_BITS
    if places.max(initial=0) >= len(table) - 4 - size:
        raise damaged("a replacement lies outside it")
