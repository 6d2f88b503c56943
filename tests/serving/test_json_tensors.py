import json

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.serving.json_tensors import decode, encode, serialize


@pytest.mark.parametrize("last", [0.5, np.nan, -np.inf])
@pytest.mark.parametrize("shape", [(), (0, 2), (6,), (2, 3)])
def test_floats_are_written_in_their_shortest_form_beside_any_other(last, shape):
    values = np.array([0.2, 1e-7, 3e38, -0.0, 7, last])[6 - int(np.prod(shape)) :].reshape(shape)
    text = serialize(encode(values.T.astype(np.float32)))
    np.testing.assert_equal(json.loads(text), values.T.tolist())


def test_text_that_is_not_unicode_is_escaped():
    assert json.loads(serialize({"error": "\udc80"})) == {"error": "\udc80"}


@pytest.mark.parametrize(
    "value",
    [[[1.5, 2], [0, 1]], [0.1], 3, [], [[], []], [[1], []], [[], {}], [[1, 2], "ab"], [[1], [[2]]],
     [[0.5, True]], [0.5] * 300 + [True], [[False]], [[1], None], "1", {"b64": ""},
     [[float("nan"), float("inf")]]],
)  # fmt: skip
def test_float32_is_read_and_refused_as_float64_is(value):
    def outcome(dtype):
        try:
            array = decode(value, dtype)
        except tl.errors.InvalidArgumentError as error:
            return str(error).replace(dtype.name, "")
        return array.shape, array.astype("f").tobytes()

    assert outcome(tl.float32) == outcome(tl.float64)
