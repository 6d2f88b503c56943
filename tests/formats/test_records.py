import numpy as np
import pytest

import tensorlet as tl
from tensorlet.formats import string_layout
from tensorlet.formats.examples import encode_example
from tensorlet.formats.records import TFRecordWriter, read_records

RECORDS = [b"", b"one", bytes(3 << 20)]


def write(path, records, compression=None):
    with TFRecordWriter(path, compression) as writer:
        for record in records:
            writer.write(record)
    return path


@pytest.mark.parametrize("compression", [None, "GZIP", "ZLIB"])
def test_records_round_trip_and_damage_is_noticed(tmp_path, compression):
    path = write(tmp_path / "data", RECORDS, compression)
    data = path.read_bytes()
    path.write_bytes(data + data)
    assert list(read_records(path)) == RECORDS * 2
    for damaged in data[:-3], data[:30] + bytes([data[30] ^ 1]) + data[31:], b"not a record file":
        path.write_bytes(damaged)
        with pytest.raises(tl.errors.DataLossError, match="data"):
            list(read_records(path))


def test_a_record_whose_length_looks_like_gzip(tmp_path):
    records = [bytes(0x8B1F)]
    assert list(read_records(write(tmp_path / "data", records))) == records


def test_a_missing_file_fails_at_once(tmp_path):
    with pytest.raises(tl.errors.NotFoundError):
        read_records(tmp_path / "missing")


def test_examples():
    record = encode_example(
        {"f": [1, 2.5], "i": np.uint8([[1], [2]]), "s": ["é", b"\0"], "b": True}
    )
    features = tl.proto.Example.FromString(record).features.feature
    assert features["f"].float_list.value == [1, 2.5]
    assert features["i"].int64_list.value == [1, 2]
    assert features["b"].int64_list.value == [1]
    assert features["s"].bytes_list.value == ["é".encode(), b"\0"]


@pytest.mark.parametrize("value", [None, [1, "a"], 1 << 70, [[1], [1, 2]], 1j])
def test_what_a_feature_cannot_hold(value):
    with pytest.raises(tl.errors.InvalidArgumentError, match="feature 'x'"):
        encode_example({"x": value})


def test_the_c_layout_of_strings():
    encoded = string_layout.encode([b"a\0", b""])
    assert encoded == bytes(8) + b"\3" + bytes(7) + b"\2a\0" + b"\0"
    assert string_layout.decode(encoded, 2) == [b"a\0", b""]
    assert string_layout.encode(b"x" * 200)[:2] == b"\xc8\1"
    assert string_layout.decode(b"\2hi") == b"hi"
    for data, count in (b"\5hi", None), (encoded, 9), (encoded, -1), (b"\xff" * 9, 1):
        with pytest.raises(tl.errors.InvalidArgumentError):
            string_layout.decode(data, count)
