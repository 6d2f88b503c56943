import contextlib
import gzip
import math

import pytest

PREDICT = "/v1/models/m:predict"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"instances": [1, 2.0, 0.2]}, {"predictions": [2.5, 3.0, 2.1]}),
        ({"instances": [{"x": 1}]}, {"predictions": [2.5]}),
        ({"inputs": [1, -math.inf]}, {"outputs": [2.5, -math.inf]}),
        ({"inputs": {"x": []}}, {"outputs": []}),
        (
            {"signature_name": "two", "instances": [{"x": 2, "ids": 1}, {"ids": 0, "x": 4}]},
            {"predictions": [{"y": 3.0, "picked": 20}, {"y": 4.0, "picked": 10}]},
        ),
        (
            {"signature_name": "two", "inputs": {"x": [2], "ids": [2, 1]}},
            {"outputs": {"y": [3.0], "picked": [30, 20]}},
        ),
        (
            {"signature_name": "echo", "instances": [{"b64": "/wA"}, "é"]},
            {
                "predictions": [
                    {"text": {"b64": "/wA="}, "text_bytes": {"b64": "/wA="}},
                    {"text": "é", "text_bytes": {"b64": "w6k="}},
                ]
            },
        ),
        ({"signature_name": "total", "inputs": [1, 2]}, {"outputs": 3.0}),
    ],
)
def test_predict(server, body, expected):
    assert server.fetch(PREDICT, body) == (200, expected)


def test_nan_goes_in_and_out(server):
    assert math.isnan(server.fetch(PREDICT, '{"instances": [NaN]}')[1]["predictions"][0])


def test_warming_up_leaves_the_state_alone(server):
    assert server.fetch(PREDICT, {"instances": [2]}) == (200, {"predictions": [3.0]})


def test_classify_and_regress(server):
    body = {"signature_name": "regress", "examples": [{"x": 1.0}, {"x": [2.0], "other": "a"}]}
    assert server.fetch("/v1/models/m/versions/7:regress", body) == (200, {"results": [3.0, 6.0]})
    body = {"signature_name": "classify", "context": {"x": 0.25}, "examples": [{}]}
    expected = {"results": [[["yes", 0.25], ["no", 0.75]]]}
    assert server.fetch("/v1/models/m:classify", body) == (200, expected)


@pytest.mark.parametrize(
    ("method", "body", "cause"),
    [
        ("predict", "", "document is empty"),
        ("predict", "{", "JSON Parse error"),
        ("predict", b'{"a": "\xff"}', "JSON Parse error"),
        pytest.param("predict", "[" * 50_000, "too deeply", id="deep"),
        ("predict", '{"inputs": ' + "[" * 70 + "]" * 70 + "}", "too deeply"),
        ("predict", "[1]", "must be a JSON object"),
        ("predict", {}, "Missing 'inputs' or 'instances'"),
        ("predict", {"inputs": [1], "instances": [1]}, "not both"),
        ("predict", {"instances": []}, "No values"),
        ("predict", {"instances": 1}, "must be a list"),
        ("predict", {"instances": ["1"]}, "not of expected type: float32"),
        ("predict", {"instances": [True]}, "true is not of expected type"),
        ("predict", {"instances": [None]}, "null is not of expected type"),
        ("predict", {"instances": [1e39]}, "does not fit in float32"),
        ("predict", {"instances": [10**400]}, "does not fit in float32"),
        ("predict", {"instances": [[1], [1, 2]]}, "differ in length"),
        ("predict", {"instances": [[1], 1]}, "mixed"),
        ("predict", {"instances": [[1]]}, "takes float32[?]"),
        ("predict", {"instances": [{"x": 1}, 2]}, "instance 1"),
        ("predict", {"inputs": {"scaled": [1]}}, "no input 'scaled'"),
        ("predict", {"inputs": {}}, "needs a value for 'x'"),
        ("predict", {"inputs": [1], "signature_name": "z"}, '"z" not found'),
        ("predict", {"inputs": [1], "signature_name": 1}, "must be a string"),
        ("predict", {"inputs": [1], "signature_name": "two"}, "by name"),
        ("predict", {"inputs": {"x": [], "ids": [1.5]}, "signature_name": "two"}, "int32"),
        ("predict", {"inputs": {"x": [], "ids": [2**31]}, "signature_name": "two"}, "not fit"),
        ("predict", {"inputs": {"x": [], "ids": [3]}, "signature_name": "two"}, "picked"),
        ("predict", {"inputs": [{"b64": "!"}], "signature_name": "echo"}, "not base64"),
        ("predict", {"inputs": ["\ud800"], "signature_name": "echo"}, "not valid text"),
        ("predict", {"instances": [1], "signature_name": "total"}, "do not make rows"),
        ("classify", {"examples": [{"x": 1.0}]}, "not one for classification"),
        ("regress", {"signature_name": "regress"}, "Missing 'examples'"),
        ("regress", {"signature_name": "regress", "examples": [1]}, "example 0 must be"),
        ("regress", {"signature_name": "regress", "examples": [{"x": [[1]]}]}, "feature 'x'"),
        ("regress", {"signature_name": "regress", "examples": [{"\ud800": 1}]}, "example 0"),
        ("explain", {}, "Malformed request"),
    ],
)
def test_bad_input_gets_400_and_the_cause(server, method, body, cause):
    status, reply = server.fetch(f"/v1/models/m:{method}", body)
    assert status == 400
    assert cause in reply["error"]


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("/v1/models/n:predict", {}, "Servable not found for request: Latest(n)"),
        ("/v1/models/m/versions/1:predict", {}, "Servable not found for request: Specific(m, 1)"),
        ("/v1/models/n", None, "Could not find any versions of model n"),
        ("/v1/models/m/versions/0", None, "Could not find version 0 of model m"),
        ("/", None, "Not Found: GET /"),
    ],
)
def test_what_is_not_there_gets_404(server, path, body, message):
    assert server.fetch(path, body) == (404, {"error": message})


def test_status_and_metadata(server):
    status = {"error_code": "OK", "error_message": ""}
    versions = [{"version": "7", "state": "AVAILABLE", "status": status}]
    assert server.fetch("/v1/models/m") == (200, {"model_version_status": versions})
    reply = server.fetch("/v1/models/m/metadata")[1]
    assert reply["model_spec"] == {"name": "m", "signature_name": "", "version": "7"}
    signature = reply["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert signature["inputs"]["x"] == {"name": "x:0", "dtype": "DT_FLOAT"}


def test_a_large_body_gets_413_however_it_comes(server):
    large = b" " * 5_000_000
    assert server.fetch(PREDICT, large, {"Connection": "close"})[0] == 413
    assert server.fetch(PREDICT, iter([large[:60_000]] * 3))[0] == 413
    assert server.fetch(PREDICT, gzip.compress(large), {"Content-Encoding": "gzip"})[0] == 413
    assert server.fetch(PREDICT, b"", {"Content-Length": str(10**10)})[0] == 413


def test_a_body_may_be_compressed(server):
    body = gzip.compress(b'{"instances": [2]}')
    assert server.fetch(PREDICT, body, {"Content-Encoding": "gzip"})[1] == {"predictions": [3.0]}


def test_health_and_metrics(server):
    server.fetch(PREDICT, {"instances": [2]})
    server.fetch("/v1/models/unheard:predict", {})
    assert server.fetch("/health") == (200, {"status": "ok"})
    page = server.fetch("/monitoring/prometheus/metrics")[1]
    assert ':tensorflow:serving:request_count{model_name="m",status="OK"}' in page
    assert 'tensorlet_version_available{model_name="m",version="7"} 1' in page
    assert "unheard" not in page


@pytest.mark.parametrize("last", [7, 7.5, True, [7], 2**40, math.nan])
@pytest.mark.parametrize("by_rows", [False, True])
def test_a_long_body_is_answered_as_a_short_one_is(server, by_rows, last):
    def outcome(count):
        x, ids = [0.1] * count + [last], [1] * count + [0]
        given = {"instances": x} if by_rows else {"inputs": {"x": x, "ids": ids}}
        name = {} if by_rows else {"signature_name": "two"}
        status, reply = server.fetch(PREDICT, given | name)
        if status != 200:
            return reply
        return str(
            reply["predictions"][-2:] if by_rows else [y[-2:] for y in reply["outputs"].values()]
        )

    assert outcome(3000) == outcome(1)


def test_a_reply_without_a_body_is_not_held_back(server):
    with contextlib.closing(server.connect()) as client:
        for method in ("HEAD", "GET", "HEAD"):
            client.request(method, "/health")
            reply = client.getresponse()
            assert (reply.status, bool(reply.read())) == (200, method == "GET")
