import grpc
import numpy as np
import pytest

import tensorlet as tl
from tensorlet.formats.tensor_proto import encode_tensor
from tensorlet.serving import messages

SPEC = {"name": "m"}
EXAMPLES = {
    "example_list": {"examples": [tl.proto.Example.FromString(tl.io.encode_example({"x": 0.25}))]}
}


def call(server, method, request, reply_class, timeout=60):
    service = (
        "ModelService"
        if method in ("GetModelStatus", "HandleReloadConfigRequest")
        else "PredictionService"
    )
    with grpc.insecure_channel(
        f"127.0.0.1:{server.ports['gRPC']}", [("grpc.enable_http_proxy", 0)]
    ) as channel:
        stub = channel.unary_unary(f"/tensorflow.serving.{service}/{method}")
        data = request if isinstance(request, bytes) else request.SerializeToString()
        return reply_class.FromString(stub(data, timeout=timeout))


def predict_request(spec=SPEC, outputs=(), **inputs):
    tensors = {key: encode_tensor(x, tl.as_dtype(x.dtype)) for key, x in inputs.items()}
    return messages.PredictRequest(model_spec=spec, inputs=tensors, output_filter=outputs)


def test_predict_replies_in_the_typed_fields(server):
    reply = call(server, "Predict", predict_request(x=np.float32([1, 2])), messages.PredictResponse)
    assert list(reply.outputs["y"].float_val) == [2.5, 3.0]
    assert (reply.model_spec.version.value, reply.model_spec.signature_name) == (
        7,
        "serving_default",
    )


def test_predict_filters_the_outputs(server):
    request = predict_request(SPEC | {"signature_name": "two"}, ["picked"], ids=np.int32([1]))
    reply = call(server, "Predict", request, messages.PredictResponse)
    assert {key: list(x.int_val) for key, x in reply.outputs.items()} == {"picked": [20]}


def test_classify_and_regress_alone_and_together(server):
    specs = {name: SPEC | {"signature_name": name} for name in ("classify", "regress")}
    request = messages.ClassificationRequest(model_spec=specs["classify"], input=EXAMPLES)
    classified = call(server, "Classify", request, messages.ClassificationResponse).result
    classes = classified.classifications[0].classes
    assert [(x.label, x.score) for x in classes] == [("yes", 0.25), ("no", 0.75)]
    request = messages.RegressionRequest(model_spec=specs["regress"], input=EXAMPLES)
    regressed = call(server, "Regress", request, messages.RegressionResponse).result
    assert [x.value for x in regressed.regressions] == [0.75]
    tasks = [{"model_spec": x, "method_name": f"tensorflow/serving/{k}"} for k, x in specs.items()]
    request = messages.MultiInferenceRequest(tasks=tasks, input=EXAMPLES)
    first, second = call(server, "MultiInference", request, messages.MultiInferenceResponse).results
    assert (first.classification_result, second.regression_result) == (classified, regressed)


def test_status_and_metadata(server):
    request = messages.GetModelStatusRequest(model_spec=SPEC)
    reply = call(server, "GetModelStatus", request, messages.GetModelStatusResponse)
    assert [(x.version, x.state) for x in reply.model_version_status] == [(7, 30)]
    request = messages.GetModelMetadataRequest(model_spec=SPEC, metadata_field=["signature_def"])
    reply = call(server, "GetModelMetadata", request, messages.GetModelMetadataResponse)
    signatures = messages.SignatureDefMap()
    assert reply.metadata["signature_def"].Unpack(signatures)
    assert signatures.signature_def["two"].inputs["ids"].name == "ids:0"


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        (b"\xff", "INVALID_ARGUMENT"),
        (predict_request({}), "INVALID_ARGUMENT"),
        (predict_request({"name": "n"}), "NOT_FOUND"),
        (predict_request({"name": "n" * 50_000}), "NOT_FOUND"),
        (predict_request(SPEC | {"version_label": "a"}), "INVALID_ARGUMENT"),
        (predict_request(SPEC | {"signature_name": "z"}), "FAILED_PRECONDITION"),
        (predict_request(x=np.int32([1])), "INVALID_ARGUMENT"),
        (predict_request(outputs=["scaled"], x=np.float32([1])), "INVALID_ARGUMENT"),
        (predict_request(x=np.broadcast_to(np.float32(1), [10**10])), "INVALID_ARGUMENT"),
        (predict_request(x=np.zeros(30_000, np.float32)), "RESOURCE_EXHAUSTED"),
    ],
)
def test_error_codes(server, request_, code):
    with pytest.raises(grpc.RpcError) as caught:
        call(server, "Predict", request_, messages.PredictResponse)
    assert caught.value.code().name == code
