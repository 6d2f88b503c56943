"""Needs `pip install --no-deps tensorflow-serving-api`, and the `serve` extra."""

import importlib

import grpc
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import descriptor_pool

from tensorlet.serving import messages
from tests.support.serving import Server, write_model

pytest.importorskip("tensorflow_serving")
pytest.importorskip("uvicorn")


def api(name):
    return importlib.import_module(f"tensorflow_serving.apis.{name}")


def test_every_field_is_as_published():
    for name in "prediction_log_pb2", "model_service_pb2", "prediction_service_pb2":
        api(name)
    pending = list(messages.ModelSpec.DESCRIPTOR.file.message_types_by_name.values())
    for ours in pending:
        pending += ours.nested_types
        theirs = descriptor_pool.Default().FindMessageTypeByName(ours.full_name)
        for field in ours.fields:
            other = theirs.fields_by_name[field.name]
            assert (field.number, field.type) == (other.number, other.type)
            assert field.has_presence == other.has_presence


def test_the_published_stubs_get_the_right_answers(tmp_path):
    with (
        Server(write_model(tmp_path), "--name", "m", "--port", 0, "--grpc-port", 0) as server,
        grpc.insecure_channel(
            f"127.0.0.1:{server.ports['gRPC']}", [("grpc.enable_http_proxy", 0)]
        ) as channel,
    ):
        stub = api("prediction_service_pb2_grpc").PredictionServiceStub(channel)
        spec = {"name": "m"}
        inputs = {"x": tf.make_tensor_proto(np.float32([1, 2]))}
        reply = stub.Predict(api("predict_pb2").PredictRequest(model_spec=spec, inputs=inputs))
        assert tf.make_ndarray(reply.outputs["y"]).tolist() == [2.5, 3.0]

        example = {"features": {"feature": {"x": {"float_list": {"value": [0.25]}}}}}
        given = {"example_list_with_context": {"context": example, "examples": [{}, {}]}}
        request = api("regression_pb2").RegressionRequest(
            model_spec=spec | {"signature_name": "regress"}, input=given
        )
        assert [x.value for x in stub.Regress(request).result.regressions] == [0.75, 0.75]
        request = api("classification_pb2").ClassificationRequest(
            model_spec=spec | {"signature_name": "classify"}, input=given
        )
        classes = stub.Classify(request).result.classifications[1].classes
        assert [(x.label, x.score) for x in classes] == [("yes", 0.25), ("no", 0.75)]

        metadata = api("get_model_metadata_pb2")
        request = metadata.GetModelMetadataRequest(
            model_spec=spec, metadata_field=["signature_def"]
        )
        signatures = metadata.SignatureDefMap()
        assert stub.GetModelMetadata(request).metadata["signature_def"].Unpack(signatures)
        assert signatures.signature_def["serving_default"].inputs["x"].name == "x:0"

        stub = api("model_service_pb2_grpc").ModelServiceStub(channel)
        request = api("get_model_status_pb2").GetModelStatusRequest(model_spec=spec)
        (version,) = stub.GetModelStatus(request).model_version_status
        assert (version.version, version.state) == (1, version.AVAILABLE)
