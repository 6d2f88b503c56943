import gzip
import zlib

import numpy as np
import pytest

import tensorlet as tl
from tests.support.ops import run_op


def plain(result):
    return [plain(item) for item in result] if isinstance(result, list) else result.tolist()


UTF8 = {"input_encoding": "UTF-8"}
TO_UTF8 = {"output_encoding": "UTF-8"}
PADS = {"separator": " ", "left_pad": "<", "right_pad": ">", "preserve_short_sequences": True}
ONE_AS_TENSOR = b"\x08\x01\x12\x00\x22\x04\x00\x00\x80?"

CASES = [
    ("StringJoin", [[["a", "b"], "c"]], {"separator": "-"}, [b"a-c", b"b-c"]),
    ("ReduceJoin", [[["a", "b"], ["c", "d"]], [0, 1]], {}, b"acbd"),
    ("ReduceJoin", [[["a", "b"], ["c", "d"]], -1], {"keep_dims": True}, [[b"ab"], [b"cd"]]),
    ("UnsortedSegmentJoin", [["a", "b", "c"], [1, 0, 1], 3], {}, [b"b", b"ac", b""]),
    (
        "StringNGrams",
        [["a", "b", "c"], [0, 1, 3]],
        {"ngram_widths": [4], "pad_width": 1, **PADS},
        [[b"< a >", b"< b c >"], [0, 1, 2]],
    ),
    ("StringLength", [["é", ""]], {}, [2, 0]),
    ("StringLength", [["é", ""]], {"unit": "UTF8_CHAR"}, [1, 0]),
    ("StringStrip", [" a b\n"], {}, b"a b"),
    ("StringLower", ["ÉA"], {}, "Éa".encode()),
    ("StringUpper", ["éß"], {"encoding": "utf-8"}, "ÉSS".encode()),
    ("Substr", ["héllo", [0, -2], [2, 9]], {}, [b"h\xc3", b"lo"]),
    ("Substr", ["héllo", 1, 2], {"unit": "UTF8_CHAR"}, "él".encode()),
    ("StringSplit", [["a, b", ""], ", "], {}, [[[0, 0], [0, 1]], [b"a", b"b"], [2, 2]]),
    ("StringSplitV2", [["a,,b"], ","], {"maxsplit": 1}, [[[0, 0], [0, 1]], [b"a", b",b"], [1, 2]]),
    ("StringSplitV2", [[" a "], ""], {"maxsplit": 1}, [[[0, 0], [0, 1]], [b"a", b""], [1, 2]]),
    ("RegexFullMatch", [["ab", "abc"], r"\pL{2}"], {}, [True, False]),
    ("StaticRegexFullMatch", [["a\n", "a"]], {"pattern": "a$"}, [False, True]),
    ("RegexReplace", ["baé", "a*", "-"], {}, "-b-é-".encode()),
    ("RegexReplace", ["abab", "(a)(b)", r"\2\1"], {"replace_global": False}, b"baab"),
    ("StaticRegexReplace", ["a.b"], {"pattern": "[[:punct:]]", "rewrite": r"\1"}, b"a.b"),
    ("UnicodeDecode", [["aé", b"\xff"]], UTF8, [[0, 2, 3], [97, 233, 0xFFFD]]),
    (
        "UnicodeDecodeWithOffsets",
        [b"\xc3\xa9\xe4\xb8a"],
        {"errors": "ignore", **UTF8},
        [[0, 2], [233, 97], [0, 4]],
    ),
    ("UnicodeEncode", [[233, -1], [0, 1, 2]], TO_UTF8, [b"\xc3\xa9", b"\xef\xbf\xbd"]),
    ("UnicodeTranscode", [b"\xff\xfe\xe9\0"], {"input_encoding": "UTF-16", **TO_UTF8}, b"\xc3\xa9"),
    ("UnicodeScript", [[97, 0x4E2D, 32, -1]], {}, [25, 17, 0, -1]),
    ("StringToNumber", [[" 1.5", "0x10", "16777217.0000000001"]], {}, [1.5, 16, 16777218]),
    ("StringToNumber", ["-007"], {"out_type": tl.int64}, -7),
    ("AsString", [[1.5, np.inf]], {"width": 5, "fill": "0", "precision": 1}, [b"001.5", b"  inf"]),
    ("AsString", [[True]], {}, [b"true"]),
    ("AsString", [np.complex64(1j)], {"shortest": True}, b"(0,1)"),
    (
        "StringFormat",
        [[np.arange(6).reshape(2, 3), 'a"', 0.1]],
        {"template": "%s %s %s", "summarize": 1},
        b'[[0 ... 2]\n [3 ... 5]] "a\\"" 0.1',
    ),
    ("EncodeBase64", [b"\xfb\xff"], {}, b"-_8"),
    ("DecodeBase64", [["-_8", "YQ=="]], {}, [b"\xfb\xff", b"a"]),
    ("DecodeRaw", [[b"\1\2"]], {"out_type": tl.int16, "little_endian": False}, [[258]]),
    ("DecodePaddedRaw", [[b"\1", b"\2\0\3"], 2], {"out_type": tl.int16}, [[1], [2]]),
    (
        "DecodeCompressed",
        [gzip.compress(b"ab", mtime=0) * 2],
        {"compression_type": "GZIP"},
        b"abab",
    ),
    ("SerializeTensor", [1.0], {}, ONE_AS_TENSOR),
    ("ParseTensor", [ONE_AS_TENSOR], {"out_type": tl.float32}, 1.0),
    ("DecodeCSV", [['1,"a,""b"', ","], [[7], ["?"]]], {}, [[1, 7], [b'a,"b', b"?"]]),
    ("DecodeCSV", ['x;2;"', [np.int64([])]], {"field_delim": ";", "select_cols": [1]}, [2]),
]

FAULTS = [
    ("StringJoin", [[["a", "b"], ["c"]]], {}, "must be equal"),
    ("UnsortedSegmentJoin", [["a"], [1], 1], {}, "segment id 1"),
    ("Substr", ["ab", 3, 1], {}, "position 3"),
    ("RegexFullMatch", ["a", "(?=a)"], {}, "is invalid"),
    ("UnicodeDecode", [b"a\xff"], {"errors": "strict", **UTF8}, "at byte 1"),
    ("UnicodeDecode", ["a"], {"input_encoding": "klingon"}, "no encoding 'klingon'"),
    ("UnicodeEncode", [[97], [0, 2]], TO_UTF8, "splits"),
    ("StringToNumber", ["1_0"], {}, "'1_0' is not a valid float32"),
    ("StringToNumber", ["2147483648"], {"out_type": tl.int32}, "not a valid int32"),
    ("StringToNumber", ["\x1b[2J"], {}, r"\\x1b"),
    ("AsString", [1], {"precision": 2}, "do not apply to int32"),
    ("DecodeBase64", ["a+b/"], {}, "web-safe"),
    ("DecodeRaw", [["a", "ab"]], {"out_type": tl.uint8}, "lengths"),
    ("ParseTensor", [ONE_AS_TENSOR], {"out_type": tl.int32}, "holds float32"),
    ("DecodeCSV", [["1", "1,2"], [[0]]], {}, "record 1 has 2 fields"),
    ("DecodeCSV", [["1,"], [[0], np.int32([])]], {}, "field 1: record 0 lacks it"),
    ("DecodeCSV", ['"a"b', [[""]]], {}, "malformed"),
]


@pytest.mark.parametrize(("op_type", "inputs", "attrs", "expected"), CASES)
def test_value(op_type, inputs, attrs, expected):
    assert plain(run_op(op_type, *inputs, **attrs)) == expected


@pytest.mark.parametrize(("op_type", "inputs", "attrs", "message"), FAULTS)
def test_fault(op_type, inputs, attrs, message):
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        run_op(op_type, *inputs, **attrs)


def test_an_older_encoding_is_read_only_where_its_meaning_is_sure():
    attrs = {"input_encoding": "shift_jis", **TO_UTF8}
    assert run_op("UnicodeTranscode", b"\x8fp", **attrs).item().decode() == "術"
    for data in (b"\x8f", b"\x7f"):
        with pytest.raises(tl.errors.UnimplementedError, match="cp932"):
            run_op("UnicodeTranscode", data, **attrs)


def test_decompression_stops_at_the_memory_limit():
    with tl.Graph().as_default() as graph:
        text = tl.raw_ops.DecodeCompressed(zlib.compress(bytes(2 << 20)), compression_type="ZLIB")
    session = tl.Session(graph, max_memory=1 << 20)
    with session, pytest.raises(tl.errors.ResourceExhaustedError):
        session.run(text)
