"""Rebuilds the tables of characters behind TensorFlow Text's ops, by asking those ops.

It needs tensorflow-text 2.20 or later, whose copy of ICU is as new as TensorFlow's.
"""

from itertools import pairwise

import numpy as np
import tensorflow as tf
import tensorflow_text as text

from tensorlet.ops.tokenizers.characters import CODE_POINTS, TABLES_FILE, Flag
from tensorlet.ops.tokenizers.normal_forms import CASE_FOLD, SYLLABLES

LIGHTEST_MARK, HEAVIEST_MARK = "\u0334", "\u0345"
UNSORTED_MARKS = "\u0305\u0316"
"""Any normal form swaps them, and neither composes with anything."""


def normalized(texts: list[str], form: str) -> list[str]:
    results = text.case_fold_utf8(texts) if form == CASE_FOLD else text.normalize_utf8(texts, form)
    return [x.decode() for x in results.numpy()]


def decompositions(characters: list[str], form: str) -> dict[str, str]:
    results = normalized(normalized(characters, form), "NFD")
    return {x: y for x, y in zip(characters, results) if x != y and ord(x) not in SYLLABLES}


def weights(characters: list[str]) -> np.ndarray:
    """The marks, and the rank of each one's combining class."""
    probes = [HEAVIEST_MARK + x + LIGHTEST_MARK for x in characters]
    marks = [x for x, y in zip(characters, normalized(probes, "NFD")) if y[0] != HEAVIEST_MARK]
    (ordered,) = normalized(["".join(marks)], "NFD")
    swapped = [second + first for first, second in pairwise(ordered)]
    is_heavier = [x != y for x, y in zip(swapped, normalized(swapped, "NFD"))]
    return np.array([[*map(ord, ordered)], np.cumsum([1, *is_heavier])])


def compositions(canonical: dict[str, str]) -> np.ndarray:
    """Rows of two characters, and the one that they compose to."""
    composites = [x for x, y in zip(canonical, normalized([*canonical], "NFC")) if x == y]
    firsts = normalized([canonical[x][:-1] for x in composites], "NFC")
    rows = [(ord(first), ord(canonical[x][-1]), ord(x)) for first, x in zip(firsts, composites)]
    return np.array(sorted(rows))


def fragments(*words: list[str] | str) -> tuple[np.ndarray, np.ndarray]:
    """The end and the properties of the first fragment of each row of these words."""
    rows = np.stack(np.broadcast_arrays(*(np.array(x, object) for x in words)), axis=1)
    tokens = tf.RaggedTensor.from_tensor(rows).with_row_splits_dtype(tf.int64)
    zeros = tokens.with_values(tf.zeros(rows.size, tf.int64))
    _, ends, properties, _ = text.sentence_fragments(tokens, zeros, zeros, zeros)
    return tuple(x.values.numpy()[x.row_starts().numpy()] for x in (ends, properties))


def ends_segment(characters: list[str], form: str) -> np.ndarray:
    texts, maps = text.normalize_utf8_with_offsets_map(
        [x + UNSORTED_MARKS for x in characters], form
    )
    marks = tf.strings.length(texts)[:, None] - len(UNSORTED_MARKS.encode())
    sources = text.find_source_offsets(maps, tf.cast(marks, tf.int64)).numpy()[:, 0]
    return sources == [len(x.encode()) for x in characters]


def flags_of(characters: list[str]) -> np.ndarray:
    spaces = text.WhitespaceTokenizer().tokenize(characters).row_lengths().numpy() == 0
    wordpiece = text.FastWordpieceTokenizer(["[UNK]", "\U0010fffd"], unknown_token="[UNK]")
    words = wordpiece.tokenize([f"\U0010fffd{x}\U0010fffd" for x in characters])
    is_ellipsis = np.array(characters, object) == "\N{HORIZONTAL ELLIPSIS}"
    found = {
        Flag.SPACE: spaces,
        Flag.STANDS_ALONE: words.row_lengths().numpy() == 3,
        Flag.ENDS_SENTENCE: fragments(characters, "a")[0] == 1,
        Flag.OPENS: fragments(characters, ".", ")")[1] & 8 != 0,
        Flag.CLOSES: (fragments(".", ")", characters)[0] == 3) & ~is_ellipsis,
        Flag.ENDS_NFC: ends_segment(characters, "NFC"),
        Flag.ENDS_NFKC: ends_segment(characters, "NFKC"),
    }
    return sum(flag.value * has_it for flag, has_it in found.items())


def main() -> None:
    points = np.r_[:0xD800, 0xE000:CODE_POINTS]
    characters = [chr(point) for point in points]
    flags = np.zeros(CODE_POINTS, int)
    flags[points] = flags_of(characters)
    starts = np.flatnonzero(np.diff(flags, prepend=-1))
    forms = {form: decompositions(characters, form) for form in ("NFD", "NFKD", CASE_FOLD)}
    tables = {
        "flags": np.array([starts, flags[starts]]),
        "weights": weights([x for x in characters if x not in forms["NFD"]]),
        "compositions": compositions(forms["NFD"]),
    }
    for form, mapping in forms.items():
        tables[form] = np.array([[*map(ord, mapping)], [*map(len, mapping.values())]])
        tables[f"{form} parts"] = np.array([*map(ord, "".join(mapping.values()))])
    np.savez_compressed(TABLES_FILE, **{name: x.astype("<i4") for name, x in tables.items()})


if __name__ == "__main__":
    main()
