import numpy as np

import tensorlet as tl
from tensorlet.core import proto
from tensorlet.formats.examples import encode_example
from tests.oracle.batches import assert_all_agree, each

NONE = np.array([], object)
EXAMPLES = [
    encode_example({"f": [1.5, 2.5], "i": [-1, 2**40, 3], "s": [b"a\0", b""], "r": [b"y"]}),
    encode_example({"f": [1.0, 2.0, 3.0, 4.0], "i": []}),
    encode_example({"f": np.float32([]), "s": [b"x"]}),
    encode_example({"f": [1, 2]}),
    b"",
    b"\n\x05cut",
]
EXAMPLES.append(EXAMPLES[1] + EXAMPLES[0])


def sequence(context, **lists):
    record = proto.SequenceExample(context=proto.Example.FromString(context).features)
    for name, steps in lists.items():
        features = [proto.Example.FromString(encode_example({"x": x})).features for x in steps]
        record.feature_lists.feature_list[name].feature.extend(f.feature["x"] for f in features)
    return record.SerializeToString()


SEQUENCES = [
    sequence(
        EXAMPLES[0], d=[[1.0, 2.0], [3.0, 4.0]], v=[[b"a"], [], [b"b", b"c"], []], r=[[], [b"z"]]
    ),
    sequence(EXAMPLES[0], d=[[5.0, 6.0]]),
    sequence(EXAMPLES[2], d=[]),
    sequence(b"", d=[[1.0]]),
    sequence(b"", d=[[]]),
    sequence(b"", v=[[1]]),
    b"",
    b"\n\x05cut",
]


def batches(records):
    pairs = [[records[0], record] for record in records]
    return [np.array(x, object) for x in (*records, *pairs)]


def test_examples():
    cases = []
    dense = [([2], []), ([2], [7, 8]), ([2], [7]), ([None], 9), ([None, 2], [9])]
    for records in [*batches(EXAMPLES), NONE]:
        for shape, default in dense:
            attrs = {"sparse_types": [[tl.int64, tl.string]], "dense_shapes": [[shape]]}
            defaults = [np.float32(default)]
            ragged = {"ragged_value_types": [[tl.string]], "ragged_split_types": [[tl.int32]]}
            keys = ["i", "s"], ["f"]
            cases += each(
                "ParseExampleV2",
                records,
                NONE,
                *keys,
                ["r"],
                defaults,
                num_sparse=[2],
                **attrs,
                **ragged,
            )
        cases += each("ParseExample", records, NONE, *keys, defaults, **attrs)
        named = {"sparse_keys": [keys[0]], "dense_keys": [keys[1]], "num_sparse": [2]}
        if records.ndim == 0:
            cases += each("ParseSingleExample", records, defaults, **named, **attrs)
    assert_all_agree(cases)


def test_sequence_examples():
    attrs = {
        "context_sparse_types": [[tl.int64]],
        "context_dense_shapes": [[[2]]],
        "feature_list_dense_types": [[tl.float32]],
        "feature_list_dense_shapes": [[[2]]],
        "feature_list_sparse_types": [[tl.string]],
    }
    counts = {
        name: [1] for name in ("Ncontext_sparse", "Nfeature_list_sparse", "Nfeature_list_dense")
    }
    ragged = {
        f"{part}_ragged_{what}_types": [[dtype]]
        for part in ("context", "feature_list")
        for what, dtype in (("value", tl.string), ("split", tl.int64))
    }
    cases = []
    for records in batches(SEQUENCES):
        for optional, default in [(False, []), (True, [7, 8])]:
            defaults = [np.float32(default)]
            # For a single record, TensorFlow leaves the outer splits of ragged features unset.
            ragged_keys = (["s"], ["r"]) if records.ndim else (NONE, NONE)
            inputs = (
                ["i"],
                ["f"],
                ragged_keys[0],
                ["v"],
                ["d"],
                ragged_keys[1],
                [optional],
                defaults,
            )
            cases += each(
                "ParseSequenceExampleV2",
                records,
                NONE,
                *inputs,
                **attrs,
                **counts,
                **(ragged if records.ndim else {}),
            )
        if records.ndim == 0:
            inputs = ["d"], ["i"], ["f"], ["v"], ["d"], defaults, ""
            cases += each("ParseSingleSequenceExample", records, *inputs, **attrs)
            continue
        keys = {
            "context_sparse_keys": [["i"]],
            "context_dense_keys": [["f"]],
            "feature_list_sparse_keys": [["v"]],
            "feature_list_dense_keys": [["d"]],
            "feature_list_dense_missing_assumed_empty": [["d"]],
            "Ncontext_dense": [1],
        }
        cases += each("ParseSequenceExample", records, NONE, defaults, **attrs, **counts, **keys)
    assert_all_agree(cases)


def test_json():
    features = [
        '"b": {"int64List": {"value": [1, "-2"]}}, "a": {"float_list": {"value": [0, "NaN"]}}',
        '"a": {}, "": {"bytesList": {"value": ["YQ==", ""]}}, "c": {"floatList": {}}',
        '"a": {"floatList": {"value": []}}',
        '"a": {"other": 1}',
        "",
    ]
    documents = ['{"features": {"feature": {' + text + "}}}" for text in features]
    documents += ["{}", '{"features": {}}', "{]", "[]"]
    assert_all_agree(case for text in documents for case in each("DecodeJSONExample", text))
