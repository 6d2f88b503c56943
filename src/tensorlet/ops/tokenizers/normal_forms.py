"""Unicode's normal forms (UAX #15): decompose, sort the marks, and perhaps compose again."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from tensorlet.ops.tokenizers.characters import Flag, code_point, flags_of, table
from tensorlet.ops.tokenizers.rows import metered

CASE_FOLD = "NFKC_Casefold"
DECOMPOSING = {"NFC": "NFD", "NFD": "NFD", "NFKC": "NFKD", "NFKD": "NFKD", CASE_FOLD: CASE_FOLD}
"""The table with which each form begins."""

# A Hangul syllable is a leading letter, a vowel, and perhaps an ending.
SYLLABLES, LEADS = range(0xAC00, 0xD7A4), range(0x1100, 0x1113)
VOWELS, ENDINGS = range(0x1161, 0x1176), range(0x11A8, 0x11C3)
PER_VOWEL = len(ENDINGS) + 1


def composes(form: str) -> bool:
    return not form.endswith("D")


def _syllables() -> Iterator[tuple[str, str]]:
    letters = (
        chr(lead) + chr(vowel) + ending
        for lead in LEADS
        for vowel in VOWELS
        for ending in ("", *map(chr, ENDINGS))
    )
    return zip(map(chr, SYLLABLES), letters)


@cache
def decompositions(name: str) -> dict[int, str]:
    (points, lengths), parts = table(name), "".join(map(chr, table(f"{name} parts").tolist()))
    spans = zip(points.tolist(), np.cumsum(lengths).tolist(), lengths.tolist())
    found = {point: parts[stop - length : stop] for point, stop, length in spans}
    return found | {ord(syllable): letters for syllable, letters in _syllables()}


@cache
def _weights() -> dict[str, int]:
    """The order of the marks. Any other character has weight 0, and is called a starter."""
    return {chr(point): weight for point, weight in table("weights").T.tolist()}


@cache
def compositions() -> dict[str, str]:
    pairs = {chr(a) + chr(b): chr(whole) for a, b, whole in table("compositions").tolist()}
    for syllable, letters in _syllables():
        pairs[letters if len(letters) == 2 else pairs[letters[:2]] + letters[2]] = syllable
    return pairs


@cache
def joiners() -> frozenset[str]:
    """The characters that can compose with an earlier one."""
    return frozenset(map(chr, [*table("compositions")[:, 1].tolist(), *VOWELS, *ENDINGS]))


def _sorted(text: str) -> str:
    weights, keys, starters = _weights(), [], 0
    if weights.keys().isdisjoint(text):
        return text
    for character in metered(text):
        starters += character not in weights
        keys.append((starters, weights.get(character, 0)))
    return "".join([text[i] for i in sorted(range(len(text)), key=keys.__getitem__)])


def _composed(text: str) -> str:
    if joiners().isdisjoint(text):
        return text
    weights, pairs = _weights(), compositions()
    result: list[str] = []
    starter, last_weight = -1, 0
    for character in metered(text):
        weight = weights.get(character, 0)
        is_free = starter >= 0 and (starter == len(result) - 1 or last_weight < weight)
        if is_free and (whole := pairs.get(result[starter] + character)):
            result[starter] = whole
        else:
            starter, last_weight = starter if weight else len(result), weight
            result.append(character)
    return "".join(result)


def normalize(data: bytes, form: str) -> bytes:
    """Malformed bytes stay as they are."""
    if data.isascii():
        return data.lower() if form == CASE_FOLD else data
    text = data.decode(errors="surrogateescape")
    text = _sorted(text.translate(decompositions(DECOMPOSING[form])))
    return (_composed(text) if composes(form) else text).encode(errors="surrogateescape")


def segments(data: bytes, form: str) -> Iterator[bytes]:
    """The parts of the text that ICU normalises apart from each other."""
    weights, replaced = _weights(), decompositions(DECOMPOSING[form])
    ending = Flag.ENDS_NFKC if "K" in form else Flag.ENDS_NFC
    start = stop = 0
    has_ended = False
    for character in metered(data.decode(errors="surrogateescape")):
        parts = replaced.get(ord(character), character)
        leans_back = parts[0] in weights or (composes(form) and parts[0] in joiners())
        if stop and (has_ended or not leans_back):
            yield data[start:stop]
            start = stop
        encoded = character.encode(errors="surrogateescape")
        stop += len(encoded)
        if composes(form):
            has_ended = code_point(encoded) < 0 or ending in flags_of(encoded)
        else:
            has_ended = weights.get(parts[-1], 0) <= 1
    yield data[start:]
