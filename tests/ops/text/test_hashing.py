"""The expected hashes were recorded from TensorFlow."""

import numpy as np
import pytest

import tensorlet as tl
from tests.support.ops import run_op

# One for each range of lengths that FarmHash treats in its own way.
DATA = [bytes(range(length)) for length in (0, 3, 7, 16, 32, 64, 65, 200)]
BUCKETS = {
    "StringToHashBucketFast": [377723, 28779, 787455, 898433, 700527, 849313, 559327, 568369],
    "StringToHashBucketStrong": [383377, 25222, 201626, 906851, 397668, 979629, 939050, 322968],
    "StringToHashBucket": [598820, 312094, 470343, 903229, 84161, 451319, 621143, 444932],
}
COLUMNS = [np.int64([[0, 0], [0, 1]])], [["a", "b"]], [np.int64([2, 2])], [[["x"], ["y"]]]
KEYED = {"hashed_output": True, "num_buckets": 1000, "hash_key": 5}


@pytest.mark.parametrize("op_type", BUCKETS)
@pytest.mark.parametrize("copies", [1, 50])
def test_buckets(op_type, copies):
    key = {"key": [1, 2]} if op_type.endswith("Strong") else {}
    buckets = run_op(op_type, DATA * copies, num_buckets=1000003, **key)
    assert buckets.tolist() == BUCKETS[op_type] * copies


def test_fingerprints():
    assert run_op("Fingerprint", [["a", "b"]], "farmhash64").tobytes().hex() == "7a403ba9883c3753"
    assert run_op("Fingerprint", [1], "farmhash64").tobytes().hex() == "54186054c3527c69"


@pytest.mark.parametrize(
    ("op_type", "options", "attrs", "expected"),
    [
        ("SparseCross", [], {**KEYED, "out_type": tl.int64, "internal_type": tl.int64}, [488, 345]),
        ("SparseCrossV2", ["+"], {}, [b"a+x", b"b+x"]),
        ("SparseCrossHashed", [1000, False, [1, 2]], {}, [638, 120]),
        ("SparseCrossHashed", [1000, True, [1, 2]], {}, [934, 816]),
    ],
)
def test_sparse_crosses(op_type, options, attrs, expected):
    results = run_op(op_type, *COLUMNS, *options, **attrs)
    assert [x.tolist() for x in results] == [[[0, 0], [0, 1]], expected, [2, 2]]


def test_ragged_cross():
    attrs = {**KEYED, "hashed_output": False, "out_values_type": tl.string}
    inputs = [np.int64([1, 2, 3])], [[0, 2, 3]], *COLUMNS
    results = run_op(
        "RaggedCross", *inputs, input_order="DRS", out_row_splits_type=tl.int32, **attrs
    )
    crosses = [b"x_X_1_X_a", b"x_X_1_X_b", b"x_X_2_X_a", b"x_X_2_X_b"]
    assert [x.tolist() for x in results] == [crosses, [0, 4, 4]]
