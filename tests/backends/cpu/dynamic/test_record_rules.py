import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core import proto
from tensorlet.core.dispatch import raw
from tensorlet.formats.examples import encode_example
from tests.support.dynamic import Pair, assert_runs_natively, random_texts, texts

ANY_BYTE = bytes(range(256))


def random_example(rng):
    def count():
        return int(rng.integers(1, 4))

    features = {
        "words": random_texts(rng, count(), ANY_BYTE, rng.choice([3, 200])).tolist(),
        "ids": (rng.integers(-(2**63), 2**63, count()) >> rng.integers(64)).tolist(),
        "pairs": rng.random(2 * count()).tolist(),
        "größe": rng.random(2).tolist(),
        "unwanted": rng.integers(300, size=count()).tolist(),
    }
    kept = {name: values for name, values in features.items() if rng.random() < 0.8}
    return encode_example({**kept, "label": [b"yes"]})


def parse(records, is_batch=True):
    ragged = ["ids", "words"] if is_batch else []
    return raw.ParseExampleV2(
        records,
        texts(),
        ["words", "ids", "pairs"],
        ["größe", "label", "pairs"],
        np.array(ragged, object),
        [np.float32([1, 2]), texts(), np.float32(-1)],
        num_sparse=3,
        sparse_types=[tl.string, tl.int64, tl.float32],
        ragged_value_types=[tl.int64, tl.string][: len(ragged)],
        ragged_split_types=[tl.int32, tl.int64][: len(ragged)],
        dense_shapes=[[2], [], [None, 2]],
    )


def test_examples():
    assert_runs_natively(
        parse, lambda rng: [texts(*(random_example(rng) for _ in range(rng.integers(5))))]
    )
    assert_runs_natively(
        lambda x: parse(x, False), lambda rng: [np.array(random_example(rng), object)]
    )


def test_the_older_parsers():
    def function(records):
        attrs = {"sparse_types": [tl.int64], "dense_shapes": [[2]]}
        defaults = [np.float32([1, 2])]
        batch = raw.ParseExample(records, texts(), ["ids"], ["größe"], defaults, **attrs)
        keys = {"num_sparse": 1, "sparse_keys": ["ids"], "dense_keys": ["größe"]}
        return *batch, *raw.ParseSingleExample(records[0], defaults, **keys, **attrs)

    assert_runs_natively(function, lambda rng: [texts(random_example(rng), random_example(rng))])


def entry(name, feature):
    def field(tag, payload):
        return bytes([tag, len(payload)]) + payload

    return field(0x0A, field(0x0A, field(0x0A, name) + field(0x12, feature)))


@pytest.mark.parametrize(
    "extra",
    [
        entry(b"ids", b"\x1a\x09\x08\x05\x0a\x02\x01\x02\x08\x81\x01"),
        entry(b"pairs", b"\x12\x0a\x0d\0\0\x80\x3f\x0d\0\0\0\x40"),
        entry(b"words", b""),
        entry(b"words", b"\x0a\x00"),
        entry("größe".encode(), b""),
        b"\x0a\x00",
    ],
)
def test_unpacked_empty_and_repeated_features(extra):
    records = texts(random_example(np.random.default_rng(0)) + extra)
    Pair(parse, records).check([records])


def random_sequence(rng):
    record = proto.SequenceExample()
    record.context.CopyFrom(proto.Example.FromString(random_example(rng)).features)
    lists = record.feature_lists.feature_list
    lists["points"].SetInParent()
    for _ in range(rng.integers(4)):
        lists["points"].feature.add().float_list.value.extend(rng.random(2))
        lists["tags"].feature.add().bytes_list.value.append(rng.bytes(2))
        step = lists["counts"].feature.add()
        for count in rng.integers(-9, 999, rng.integers(3)):
            step.int64_list.value.append(count)
    return record.SerializeToString(deterministic=True)


def parse_sequences(records):
    keys = [["ids"], ["größe"], ["words"], ["counts"], ["points", "tags"], ["counts"]]
    return raw.ParseSequenceExampleV2(
        records,
        texts(),
        *keys,
        [False, True],
        [np.float32([1, 2])],
        Ncontext_sparse=1,
        context_sparse_types=[tl.int64],
        context_ragged_value_types=[tl.string],
        context_ragged_split_types=[tl.int32],
        context_dense_shapes=[[2]],
        Nfeature_list_sparse=1,
        Nfeature_list_dense=2,
        feature_list_sparse_types=[tl.int64],
        feature_list_dense_types=[tl.float32, tl.string],
        feature_list_dense_shapes=[[2], []],
        feature_list_ragged_value_types=[tl.int64],
        feature_list_ragged_split_types=[tl.int32],
    )


def test_sequences():
    def make(rng):
        return [texts(*(random_sequence(rng) for _ in range(rng.integers(4))))]

    assert_runs_natively(parse_sequences, make)


@pytest.mark.parametrize(
    ("parser", "make"), [(parse, random_example), (parse_sequences, random_sequence)]
)
def test_damaged_records_give_what_protobuf_gives_or_are_left_to_it(parser, make):
    rng = np.random.default_rng(0)
    pair, taken = Pair(parser, texts(b"")), 0
    for _ in range(2000):
        record = bytearray(make(rng))
        at, length = rng.integers(len(record)), rng.choice([0, 1, 1, 1, 999])
        odd = [0, 1, 0x08, 0x0A, 0x0D, 0x12, 0x1A, 0x7F, 0x80, 0xFF, (record[at] + 1) % 256]
        record[at : at + length] = bytes(rng.choice(odd, rng.choice([0, 1, 1])).tolist())
        taken += pair.check([texts(bytes(record))], may_fault=True)
    assert 100 < taken < 1900


def number_pair(dtype):
    return Pair(lambda x: raw.StringToNumber(x, out_type=dtype), texts(b"0"))


@pytest.mark.parametrize("dtype", [tl.int32, tl.int64])
def test_integers_up_to_the_limits(dtype):
    pair = number_pair(dtype)
    pair.check([texts(b"%d" % dtype.min, b"+%d" % dtype.max, b" -0 ", b"0" * 30 + b"7")])
    for odd in (dtype.min - 1, dtype.max + 1, 2**64 + 1, 10**30):
        assert pair.native([texts(b"%d" % odd)]) is None


@pytest.mark.parametrize("dtype", [tl.float32, tl.float64])
def test_floats_are_rounded_once(dtype):
    rng, pair = np.random.default_rng(0), number_pair(dtype)
    plain = [b"%.*f" % (int(rng.integers(7)), x) for x in rng.normal(size=500) * 1000]
    pair.check(
        [texts(*plain, b"16777217", b"16777219.00", b"-0.0", b".5e1", b"5.E-3 ")], exactly=True
    )
    low = (rng.normal(size=300) * 10.0 ** rng.integers(-46, 38, 300)).astype(np.float32)
    ties = (low.astype(np.float64) + np.nextafter(low, np.inf)) / 2
    for x in (*low, *ties):
        for digits in (9, 17, 25):
            pair.check([texts(b"%.*g" % (digits, x))], may_fault=True, exactly=True)


@pytest.mark.parametrize("dtype", [tl.int32, tl.float32])
def test_what_is_no_number_is_a_fault(dtype):
    rng, pair = np.random.default_rng(0), number_pair(dtype)
    words = random_texts(rng, 1500, b"0119+-.eE x", 6)
    assert sum(pair.check([texts(word)], may_fault=True) for word in words) > 50


@pytest.mark.parametrize("has_quotes", [False, True])
def test_csv(has_quotes):
    def function(x):
        defaults = [np.float32([0.5]), texts(b"none"), np.zeros(0, np.int64)]
        return raw.DecodeCSV(x, defaults, use_quote_delim=has_quotes, na_value="NA")

    rng, pair = np.random.default_rng(0), Pair(function, texts(b""))
    pair.check([texts(b"1.5,a b,3", b",,-4", b"NA,NA,0", b'1,"a,b",2' if has_quotes else b'1,",2')])
    lines = [b",".join(row) for row in random_texts(rng, (2000, 3), b'11111"",\n', 3)]
    assert sum(pair.check([texts(line)], may_fault=True) for line in lines) > 50
