import json
from types import SimpleNamespace

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.ops.text.json_numbers import prepare
from tensorlet.serving.json_requests import predict, predict_on_numbers

DTYPES = {"x": tl.float32, "ids": tl.int32, "name": tl.string}
ENDPOINT = SimpleNamespace(
    signature=SimpleNamespace(inputs=DTYPES, outputs={}),
    input_spec=lambda key: SimpleNamespace(dtype=DTYPES[key]),
    check_outputs=list,
)
SERVABLE = SimpleNamespace(endpoint=lambda name: ENDPOINT)
ROW = {"x": np.linspace(-1, 1, 900).reshape(30, 30).tolist(), "ids": [1, -2], "name": "[3]"}


@pytest.mark.parametrize("document", [{"inputs": ROW}, {"instances": [ROW, ROW | {"ids": [3, 4]}]}])
def test_arrays_of_numbers_are_read_as_the_parser_reads_them(document):
    prepare()
    body = json.dumps(document, indent=1).encode()
    found, expected = predict_on_numbers(SERVABLE, body).inputs, predict(SERVABLE, body).inputs
    for key in DTYPES:
        np.testing.assert_array_equal(found[key], expected[key], strict=True)


@pytest.mark.parametrize("change", [{"ids": [1]}, {"ids": [1, 2.0]}, {"name": [1]}, {"ids": 1}])
def test_a_wrong_request_is_left_to_the_parser(change):
    prepare()
    body = json.dumps({"instances": [ROW, ROW | change]}).encode()
    assert predict_on_numbers(SERVABLE, body) is None
