"""Characters as TensorFlow Text sees them: by Unicode 16, whichever version Python knows."""

import re
from enum import IntFlag, auto
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from tensorlet.core.spec import Array

TABLES_FILE = Path(__file__).with_name("characters.npz")
"""Written by `scripts/build_text_characters.py`."""

CODE_POINTS = 0x110000

_CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]"
    rb"|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]?"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{0,2}"
    rb"|.",
    re.DOTALL,
)


class Flag(IntFlag):
    SPACE = auto()
    STANDS_ALONE = auto()
    """It is a word by itself for BERT: punctuation, an ASCII symbol or a Chinese character."""
    ENDS_SENTENCE = auto()
    OPENS = auto()
    CLOSES = auto()
    ENDS_NFC = auto()
    """What follows it is normalised apart from it."""
    ENDS_NFKC = auto()


def characters(text: bytes) -> list[bytes]:
    """Where the text is malformed, the longest start of a character counts as one."""
    return _CHARACTER.findall(text)


def character_at(text: bytes, position: int) -> bytes:
    found = _CHARACTER.match(text, position)
    return found[0] if found else b""


def code_point(character: bytes) -> int:
    """-1 if it is malformed or empty."""
    try:
        return ord(character.decode())
    except (UnicodeDecodeError, TypeError):
        return -1


@cache
def table(name: str) -> Array:
    with np.load(TABLES_FILE) as tables:
        return tables[name]


def flags_at(points: Array) -> Array:
    """The table has runs of equal flags. A negative number wraps round to the last, with none."""
    starts, flags = table("flags")
    return flags[np.searchsorted(starts, points, side="right") - 1]


@lru_cache(maxsize=1 << 14)
def flags_of(character: bytes) -> Flag:
    point = code_point(character)
    return Flag(0 if point < 0 else int(flags_at(np.array(point))))
