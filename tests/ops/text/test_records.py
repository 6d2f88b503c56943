import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core import proto
from tensorlet.formats.examples import encode_example
from tests.support.messages import descriptor_source
from tests.support.ops import run_op

NONE = np.array([], object)
FIRST = encode_example({"age": [1.5, 2.5], "tags": ["a", "b"], "ids": [7]})
SECOND = encode_example({"tags": ["c"], "ids": [8, 9]})
LAYOUT = {"sparse_types": [tl.string], "dense_shapes": [[2], [None]]}
DEFAULTS = [np.float32([0, -1]), np.int64(-1)]
PARSED = [
    *([[0, 0], [0, 1], [1, 0]], [b"a", b"b", b"c"], [2, 2]),
    *([[1.5, 2.5], [0, -1]], [[7, -1], [8, 9]]),
]


def values(op_type, *inputs, **attrs):
    return [result.tolist() for result in run_op(op_type, *inputs, **attrs)]


def parse(records, defaults=DEFAULTS, names=NONE):
    return values("ParseExample", records, names, ["tags"], ["age", "ids"], defaults, **LAYOUT)


def test_examples():
    assert parse([FIRST, SECOND]) == PARSED
    ragged = {"ragged_value_types": [tl.int64], "ragged_split_types": [tl.int32], "num_sparse": 1}
    inputs = [FIRST, SECOND], NONE, ["tags"], ["age", "ids"], ["ids"], DEFAULTS
    assert values("ParseExampleV2", *inputs, **LAYOUT, **ragged) == [*PARSED, [7, 8, 9], [0, 1, 3]]


def test_a_single_example_has_no_batch_axis():
    keys = {"sparse_keys": ["tags"], "dense_keys": ["age", "ids"], "num_sparse": 1}
    expected = [[[0]], [b"c"], [1], [0, -1], [8, 9]]
    assert values("ParseSingleExample", SECOND, DEFAULTS, **LAYOUT, **keys) == expected


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (SECOND, r"'age' of record 1 \('two'\) is missing"),
        (encode_example({"age": [1.0]}), r"has 1 values, but its shape is \[2\]"),
        (encode_example({"age": [1, 2]}), "must hold float32"),
        (FIRST[:-1], "not a serialized Example"),
    ],
)
def test_a_faulty_example_is_named(record, message):
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        parse([FIRST, record], [np.float32([]), np.int64(0)], ["one", "two"])


def sequence(*steps):
    record = proto.SequenceExample()
    record.context.feature["id"].int64_list.value.append(len(steps))
    for step in steps:
        record.feature_lists.feature_list["all"].feature.add().int64_list.value.extend(step)
        record.feature_lists.feature_list["sum"].feature.add().float_list.value.append(sum(step))
    return record.SerializeToString()


SEQUENCE_LAYOUT = {
    "context_dense_shapes": [[]],
    "feature_list_sparse_types": [tl.int64],
    "feature_list_dense_types": [tl.float32],
    "feature_list_dense_shapes": [[]],
    "Nfeature_list_sparse": 1,
    "Nfeature_list_dense": 1,
}
REQUIRED = [np.int64([])]
SEQUENCES = [sequence([1, 2], [], [4]), sequence()]
PARSED_SEQUENCES = [
    [3, 0],
    *([[0, 0, 0], [0, 0, 1], [0, 2, 0]], [1, 2, 4], [2, 3, 2]),
    *([[3, 0, 4], [0, 0, 0]], [3, 0]),
]


def parse_sequences(may_be_missing):
    keys = NONE, ["id"], NONE, ["all"], ["sum"], ["all"], [may_be_missing]
    attrs = {
        "feature_list_ragged_value_types": [tl.int64],
        "feature_list_ragged_split_types": [tl.int64],
        **SEQUENCE_LAYOUT,
    }
    return values("ParseSequenceExampleV2", SEQUENCES, NONE, *keys, REQUIRED, **attrs)


def test_sequence_examples():
    assert parse_sequences(True) == [*PARSED_SEQUENCES, [1, 2, 4], [0, 3, 3], [0, 2, 2, 3]]
    with pytest.raises(tl.errors.InvalidArgumentError, match="'sum' of record 1 is missing"):
        parse_sequences(False)


def test_older_sequence_parsers():
    keys = {
        "context_sparse_keys": [],
        "context_dense_keys": ["id"],
        "feature_list_sparse_keys": ["all"],
        "feature_list_dense_keys": ["sum"],
        "feature_list_dense_missing_assumed_empty": ["sum"],
    }
    parsed = values("ParseSequenceExample", SEQUENCES, NONE, REQUIRED, **SEQUENCE_LAYOUT, **keys)
    assert parsed == PARSED_SEQUENCES

    inputs = SEQUENCES[0], NONE, [], ["id"], ["all"], ["sum"], REQUIRED, ""
    expected = [3, [[0, 0], [0, 1], [2, 0]], [1, 2, 4], [3, 2], [3, 0, 4]]
    assert values("ParseSingleSequenceExample", *inputs, **SEQUENCE_LAYOUT) == expected


def test_json_examples():
    text = '{"features": {"feature": {"a": {"int64List": {"value": [1, "2"]}}}}}'
    assert run_op("DecodeJSONExample", text).item().hex() == "0a0d0a0b0a016112061a0408010802"
    with pytest.raises(tl.errors.InvalidArgumentError, match="not an Example in JSON"):
        run_op("DecodeJSONExample", '{"feature": 1}')


def test_any_message_is_written_and_read():
    attrs = {"message_type": "test.All", "descriptor_source": descriptor_source()}
    attrs["field_names"] = ["packed_sint32", "one_float"]
    sizes = [[2, 0], [0, 1]]
    messages = run_op("EncodeProto", sizes, [[[-1, 1], [0, 0]], [[0.0], [2.0]]], **attrs)
    assert messages.tolist() == [b"z\x02\x01\x02", b"%\0\0\0@"]

    attrs["output_types"] = [tl.int32, tl.float32]
    assert values("DecodeProtoV2", messages, **attrs) == [sizes, [[-1, 1], [0, 0]], [[7], [2]]]
    with pytest.raises(tl.errors.DataLossError):
        run_op("DecodeProtoV2", b"z\x02\x01", **attrs)
