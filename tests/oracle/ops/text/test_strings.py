import contextlib
import gzip
import itertools
import random
import zlib

import ml_dtypes
import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core import registry
from tests.oracle.batches import assert_all_agree, each

PIECES = [b"a", b"B", b" ", b",", b"\t", b"\n", b"ab", *(c.encode() for c in "éßΣİǆ中😀")]
MALFORMED = [b"\xff", b"\x80", b"\xe4\xb8", b"\xf0\x9f", b"\xed\xa0\x80", b"\xc0\x80", b"\0"]


def texts(count=60, pieces=PIECES, longest=7):
    rng = random.Random(count)
    rows = [b"".join(rng.choices(pieces, k=rng.randint(0, longest))) for _ in range(count)]
    return np.array(rows, object)


def test_hashes_of_every_length():
    data = np.array([random.Random(n).randbytes(n) for n in range(270)], object)
    cases = each("StringToHashBucketFast", data, num_buckets=[1, 1000, 2**63 - 1])
    cases += each("StringToHashBucketFast", data[:70].repeat(40), num_buckets=[2**63 - 1])
    cases += each("StringToHashBucket", data, num_buckets=[2**63 - 1])
    cases += each("StringToHashBucketStrong", data, num_buckets=[2**62 + 1], key=[[1, -2], [1]])
    for x in (data, data.reshape(-1, 3), data[:0], np.ones((2, 3)), 1):
        cases += each("Fingerprint", x, "farmhash64")
    assert_all_agree(cases + each("Fingerprint", data, "md5"))


def test_editing():
    x, bad = texts(), texts(80, PIECES + MALFORMED)
    cases = each("StringStrip", texts(90, [*PIECES, b"\v", b"\f", b"\r", b"\x1c", b"\xa0"]))
    cases += each("StringLength", bad, unit=["BYTE", "UTF8_CHAR"])
    for op_type in ("StringLower", "StringUpper"):
        cases += each(op_type, bad, encoding=["", "utf-8", "UTF-8"])
    for separator in (b"", b" ", b"ab", b" ,", "é".encode(), b"^]\\-"):
        cases += each("StringSplit", bad, separator, skip_empty=[False, True])
        cases += each("StringSplitV2", bad, separator, maxsplit=[-2, -1, 0, 1, 2])
    for start, length in itertools.product([-4, -2, -1, 0, 1, 3, 4], [0, 2, 99]):
        cases += each("Substr", x + b"xyz", start, length, unit=["BYTE", "UTF8_CHAR"])
    cases += each("Substr", x, 0, -1, unit=["BYTE", "UTF8_CHAR"])
    for start in (-2, 0, 1):
        cases += each("Substr", bad + b"xyz", start, 2, unit=["UTF8_CHAR"])
    cases += each("Substr", x[:2, None] + b"xyz", [0, 1, 2], [2, 1, 0], unit=["BYTE", "UTF8_CHAR"])
    assert_all_agree(cases)


def test_joining():
    x = texts(24, longest=2).reshape(2, 3, 4)
    cases = each("StringJoin", [x, b"-", x], separator=["", ", "])
    cases += each("StringJoin", [x, x[0]])
    for axes in (0, -1, [2, 0], [0, 1, 2], np.int32([]), [1, 1], 3):
        cases += each("ReduceJoin", x, axes, keep_dims=[False, True], separator=["|"])
    cases += each("ReduceJoin", x[:, :0], 1)
    for ids in ([1, 1], [[0, 2, 0], [2, 2, 0]], [0, 3], [-1, 0], [0], 0):
        cases += each("UnsortedSegmentJoin", x, ids, 3, separator=["|"])
    padding = {"separator": ["|"], "left_pad": ["<"], "right_pad": [">"]}
    for splits in ([0, 0, 1, 3, 8], [0, 9], [1, 8]):
        cases += each(
            "StringNGrams",
            x.ravel()[:8],
            splits,
            ngram_widths=[[1], [3, 2], [6], [0]],
            pad_width=[-1, 0, 1, 4],
            preserve_short_sequences=[False, True],
            **padding,
        )
    assert_all_agree(cases)


def test_regular_expressions():
    x = texts(80, PIECES + MALFORMED)
    cases = []
    for pattern in (
        "",
        "a*",
        "(a)|(B)",
        r"\s+",
        ".",
        "^.|$",
        r"\b",
        r"(?i)b\pL?",
        r"\C",
        "(",
        "(?=a)",
    ):
        cases += each("RegexFullMatch", x, pattern)
        for rewrite in ("-", r"<\0\\>", r"\2\1", r"x\n", "x\\"):
            cases += each("RegexReplace", x, pattern, rewrite, replace_global=[False, True])
    cases += each("StaticRegexFullMatch", x, pattern=["[[:alpha:]]*"])
    assert_all_agree(cases + each("StaticRegexReplace", x, pattern=["[[:punct:]]"], rewrite=[""]))


def test_unicode():
    options = {
        "errors": ["strict", "replace", "ignore"],
        "replace_control_characters": [False, True],
    }
    wide = [b"\0", b"a", b"\xd8", b"\xdc", b"\xfe\xff", b"\xff\xfe", b"\0\0", b"\x01"]
    samples = [(texts(), "UTF-8"), (texts(80, PIECES + MALFORMED), "utf8"), (texts(), "nothing")]
    samples += [(texts(80, PIECES + MALFORMED), name) for name in ("US-ASCII", "ISO-8859-1")]
    samples += [(texts(99, wide), name) for name in ("UTF-16-BE", "UTF-16LE", "UTF-32-BE")]
    samples += [([data], "UTF-16") for data in (b"\xfe\xff\0a\0b", b"\xff\xfea\0", b"\0a")]
    cases = []
    for x, name in samples:
        cases += each("UnicodeDecodeWithOffsets", x, input_encoding=[name], **options)
        cases += each(
            "UnicodeTranscode", x, input_encoding=[name], output_encoding=["UTF-16-BE"], **options
        )
    points = np.int32([65, 0, 0xFFFF, 0xFDD0, 0x1FFFE, 0x10FFFF, 0xD800, -1, 0x110000, 0xFEFF])
    for end in (2, 6, 10):
        cases += each(
            "UnicodeEncode",
            points[:end],
            np.int64([0, 0, 1, end]),
            errors=options["errors"],
            output_encoding=["UTF-8", "UTF-32-BE"],
            replacement_char=[63],
        )
    assert_all_agree(cases + each("UnicodeScript", np.arange(-5, 0x110100, 7, dtype=np.int32)))


@pytest.mark.parametrize("name", ["shift_jis", "big5", "gbk", "gb18030", "euc_kr", "cp1252"])
def test_older_encodings_agree_or_are_refused(name):
    attrs = {"input_encoding": name.encode(), "output_encoding": "UTF-8"}
    signature = registry.signature_of("UnicodeTranscode")
    rules = registry.find_rules(signature.name)(signature, {**signature.defaults, **attrs})
    decoder, accepted = rules.decoder(), []
    for pair in itertools.product(range(0x80, 0xFF), range(0x40, 0xFF)):
        with contextlib.suppress(tl.errors.UnimplementedError):
            decoder.text(bytes(pair))
            accepted.append(bytes(pair))
    assert len(accepted) > 5000
    assert_all_agree([(signature.name, [np.array(accepted, object)], attrs)])


NUMBERS = [
    *("0", "-0", "+7", "007", "1.", ".5", ".", "1e5", "1E-50", "1e400", "1e", "1_0", "+-1", "1f"),
    *("inf", "-Infinity", "nan", "nan(1)", "0x1A", "-0x1.8p1", "0x", "٣", "16777217.0000000001"),
    *("2147483648", "-2147483649", "9223372036854775808", "18446744073709551616"),
    *("", " ", " 3 ", "\t3\n", "- 3", "3\0", "0." + "1" * 40, "0" * 40 + "1"),
]


def test_numbers_from_text():
    out_types = [tl.float32, tl.float64, tl.int32, tl.int64, tl.uint32, tl.uint64]
    assert_all_agree(c for x in NUMBERS for c in each("StringToNumber", x, out_type=out_types))


def test_numbers_to_text():
    floats = np.array([0, -0.0, 1.5, -2.675, 1e-7, 123456789.125, np.inf, -np.inf, np.nan, -np.nan])
    inputs = [floats, floats.astype(np.float32), floats[:5].astype(ml_dtypes.bfloat16)]
    inputs += [np.complex64([1 - 2.5j]), np.int8([-5, 0, 7]), np.uint64([2**64 - 1, 3])]
    inputs += [np.uint8([3]), np.array([True, False]), np.array([b"ab", b"c\0d"], object)]
    cases = []
    for x in inputs:
        cases += each("AsString", x, width=[-1, 0, 12], fill=["", " ", "0", "+", "-", "#", "x"])
        cases += each("AsString", x, precision=[-1, 0, 3], scientific=[False, True])
        cases += each("AsString", x, precision=[-1, 3], shortest=[True])
        cases += each("StringFormat", [x], summarize=[-1])
    for x in (
        np.arange(60).reshape(3, 4, 5),
        7,
        np.zeros((2, 0)),
        texts(9, [*PIECES, *MALFORMED, b"'"]),
    ):
        cases += each("StringFormat", [x, 0.1], template=["<%s|%s>", "%s"], summarize=[0, 1, 2, -1])
    assert_all_agree(cases)


def test_binary_data():
    cases = each("EncodeBase64", texts(), pad=[False, True])
    for text in (
        "",
        "YQ",
        "YQ=",
        "YQ==",
        "YWI=",
        "Y",
        "Y===",
        "a+b/",
        "a-b_",
        "YR",
        "YQ==YQ==",
        "====",
    ):
        cases += each("DecodeBase64", text)
    rows = np.array([bytes(range(n, n + 16)) for n in (0, 40)], object)
    types = [tl.uint8, tl.int16, tl.float16, tl.float32, tl.int64, tl.bfloat16]
    orders = [False, True]
    for x in (rows, rows[:0], b"", b"abc", [b"ab", b"abcd"]):
        cases += each("DecodeRaw", x, out_type=[*types, tl.complex64], little_endian=orders)
        for length in (0, 6, 24):
            cases += each(
                "DecodePaddedRaw", x, length, out_type=types[:2] + types[3:], little_endian=orders
            )
    plain = b"some text " * 9
    packed = [zlib.compress(plain), gzip.compress(plain)]
    for data in (*packed, *(x * 2 for x in packed), *(x[:-9] for x in packed), b"", b"junk"):
        cases += each("DecodeCompressed", data, compression_type=["", "ZLIB", "GZIP", "LZ4"])
    for x in (np.float32(1), np.zeros((0, 2)), texts(4), np.array([True]), np.int16([[1, 2]])):
        cases += each("SerializeTensor", x)
    for data in (b"", b"junk", b"\x08\x01\x12\x04\x12\x02\x08\x02\x2a\x04\0\0\x80?"):
        cases += each("ParseTensor", data, out_type=[tl.float32, tl.int32])
    assert_all_agree(cases)


def test_csv():
    records = texts(150, [b",", b",", b'"', b'""', b"1", b"a", b" ", b"\n", b'"x,"', b"NA"], 5)
    cases = []
    for record in records:
        cases += each("DecodeCSV", record, [[b"?"], [b"!"]], na_value=["NA"])
        cases += each("DecodeCSV", record, [[b"?"]], select_cols=[[1]], use_quote_delim=[False])
    defaults = [np.float32([]), np.int32(4), np.float64([2.5]), np.int64([1])]
    for record in ("1.5;;; 7 ", ";1;1;1", "1;1.5;1;1", "1;2;3"):
        cases += each("DecodeCSV", [[record]], defaults, field_delim=[";"])
    assert_all_agree(cases)


def test_crosses():
    words, numbers = texts(6, longest=2), np.int64([5, -3, 2**40, 0, 1, 2])
    indices = np.int64([[0, 0], [0, 1], [2, 0], [2, 1], [2, 2], [2, 3]])
    shape = np.int64([3, 4])
    columns = [
        ([indices, indices], [words, numbers], [shape, shape], [numbers.reshape(3, 2)]),
        ([], [], [], [words.reshape(3, 2), numbers.reshape(3, 2)]),
        ([indices, indices], [words, numbers], [shape, shape], [words.reshape(3, 2)]),
        ([indices[:0]], [words[:0]], [shape], []),
        ([indices], [numbers], [shape], [words.reshape(2, 3)]),
    ]
    cases = []
    for inputs in columns:
        cases += each("SparseCrossV2", *inputs, "+")
        # TensorFlow crashes on a strong hash of dense integers.
        strengths = [False] if any(x.dtype == np.int64 for x in inputs[3]) else [False, True]
        for buckets, is_strong in itertools.product([0, 100], strengths):
            cases += each(
                "SparseCrossHashed", *inputs, np.int64(buckets), is_strong, np.int64([1, -2])
            )
        for hashed, dtype in [(True, tl.int64), (False, tl.string)]:
            keys = {"hashed_output": [hashed], "num_buckets": [0, 97], "hash_key": [956888297470]}
            cases += each(
                "SparseCross", *inputs, out_type=[dtype], internal_type=[tl.int64], **keys
            )
            cases += each(
                "RaggedCross",
                [words],
                [np.int32([0, 1, 3, 6])],
                *inputs,
                input_order=["D" * len(inputs[3]) + "R" + "S" * len(inputs[0])],
                out_values_type=[dtype],
                out_row_splits_type=[tl.int32],
                **keys,
            )
    assert_all_agree(cases)
