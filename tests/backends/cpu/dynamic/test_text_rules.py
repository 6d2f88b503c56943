import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core.dispatch import raw
from tests.support.dynamic import Pair, assert_runs_natively, random_splits, random_texts, texts

ANY_BYTE = bytes(range(256))


def some_texts(alphabet, longest=12):
    return lambda rng: [random_texts(rng, rng.integers(6), alphabet, longest)]


def test_hashes_of_every_length():
    def function(x):
        strong = raw.StringToHashBucketStrong(x, num_buckets=2**62, key=[-5, 2**40])
        plain = raw.StringToHashBucket(x, num_buckets=1009)
        return raw.StringToHashBucketFast(x, num_buckets=2**63 - 1), plain, strong

    rng = np.random.default_rng(0)
    x = texts(*(rng.bytes(size) for size in range(300)))
    Pair(function, x).check([x])


@pytest.mark.parametrize("are_keys_text", [False, True])
def test_look_up(are_keys_text):
    words = texts(*dict.fromkeys(random_texts(np.random.default_rng(1), 900, b"ab", 20).tolist()))
    numbers = np.arange(len(words)) * 2**33 - 5
    keys, values = (words, numbers) if are_keys_text else (numbers, words)

    def table():
        kinds = {"key_dtype": tl.as_dtype(keys.dtype), "value_dtype": tl.as_dtype(values.dtype)}
        return raw.HashTableV2(shared_name="table", **kinds)

    def function(x):
        return raw.LookupTableFindV2(table(), x, values[-1]), raw.LookupTableSizeV2(table())

    def make(rng):
        return [rng.choice(keys, (rng.integers(4), 50))]

    def fill():
        return raw.LookupTableImportV2(table(), keys[::2], values[::2])

    assert_runs_natively(function, make, setup=fill)
    unfilled = Pair(function, keys)
    with pytest.raises(tl.errors.FailedPreconditionError, match="not initialized"):
        unfilled.program.run([keys])


def test_editing():
    def function(x):
        lengths = raw.StringLength(x), raw.StringLength(x, unit="UTF8_CHAR")
        return *lengths, raw.StringStrip(x), raw.StringLower(x), raw.StringUpper(x)

    assert_runs_natively(function, some_texts(ANY_BYTE, 80))
    assert_runs_natively(function, some_texts(b" \t\n\r\x0b\x0c\x1c\0a", 4))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_as_text(dtype):
    limits = np.iinfo(dtype)
    x = np.array([0, 9, 10, -1, -10, 1234567, limits.min, limits.max], dtype)
    Pair(raw.AsString, x).check([x])


def test_joining():
    def function(x, y, one):
        rows = raw.ReduceJoin(x, -1, separator=", "), raw.ReduceJoin(y, [1], keep_dims=True)
        return raw.StringJoin([x, one, y], separator="-"), *rows

    def make(rng):
        return *random_texts(rng, (2, *rng.integers(0, 4, 2)), longest=70), random_texts(rng, ())

    assert_runs_natively(function, make)


def test_adding_and_joining_segments():
    def function(x, ids, count):
        return raw.UnsortedSegmentJoin(x, ids, count, separator="+"), "<" + x + x

    def make(rng):
        size = rng.integers(12)
        return random_texts(rng, size, longest=2), np.sort(rng.integers(0, 4, size)), np.int32(5)

    assert_runs_natively(function, make)


def test_substrings():
    def make(rng):
        return random_texts(rng, (2, 3)) + b"abc", rng.integers(-3, 4), rng.integers(-2, 9)

    assert_runs_natively(lambda *inputs: raw.Substr(*inputs), make)


def test_unicode():
    def function(x):
        splits, points, offsets = raw.UnicodeDecodeWithOffsets(x, input_encoding="UTF-8")
        return splits, points, offsets, raw.UnicodeEncode(points, splits, output_encoding="UTF-8")

    edges = "\0\x7f\x80\u07ff\u0800\ud7ff\ue000\uffff\U00010000\U0010ffff"
    pair, rng = Pair(function, texts(b"")), np.random.default_rng(0)
    pair.check([texts(edges.encode(), b"", b"plain")])
    for text in random_texts(rng, 900, b"a\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xe0\xed\xf0\xf4\xf5", 4):
        is_valid = text.decode(errors="ignore").encode() == text
        assert pair.check([texts(text)], may_fault=True) == is_valid


def test_splitting():
    def function(x):
        results = [
            raw.StringSplit(x, gaps, skip_empty=skip)
            for gaps in ("", " ,")
            for skip in (False, True)
        ]
        results += [raw.StringSplitV2(x, "")]
        results += [
            raw.StringSplitV2(x, sep, maxsplit=n) for sep in (",", "aa") for n in (-1, 0, 2)
        ]
        return results

    assert_runs_natively(function, some_texts(b"aaa ,\n\xff"))
    assert_runs_natively(function, some_texts(b"aaaabcd ,\t", 200), rounds=10)


@pytest.mark.parametrize(("pad_width", "keeps_short"), [(0, 0), (0, 1), (1, 1), (-1, 0), (3, 0)])
def test_ngrams(pad_width, keeps_short):
    def function(tokens, splits):
        attrs = {"separator": "|", "left_pad": "<", "right_pad": ">>", "pad_width": pad_width}
        attrs["preserve_short_sequences"] = bool(keeps_short)
        return [raw.StringNGrams(tokens, splits, ngram_widths=w, **attrs) for w in ([1, 2], [5, 4])]

    def make(rng):
        splits = random_splits(rng, np.int32)
        return random_texts(rng, splits[-1]), splits

    assert_runs_natively(function, make)
