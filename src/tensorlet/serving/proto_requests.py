"""Requests as protobuf messages, from gRPC or from a warm-up file.

Each may still be serialized, and so is its reply.
"""

import math
from functools import partial
from typing import Any

from tensorlet.core import dtypes, proto, shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    UnimplementedError,
)
from tensorlet.core.spec import Array
from tensorlet.formats import saved_model_names as names
from tensorlet.formats import tensor_proto
from tensorlet.serving import examples, messages
from tensorlet.serving.servable import Arrays, Endpoint, Job, Servable

_POINTER_BYTES = 8


def predict(servable: Servable, request: Any, max_bytes: int) -> Job:
    request = proto.coerce(messages.PredictRequest, request)
    endpoint = servable.endpoint(request.model_spec.signature_name, FailedPreconditionError)
    inputs = {}
    for key, tensor in request.inputs.items():
        dtype = endpoint.input_spec(key).dtype
        try:
            inputs[key] = _decode(tensor, dtype, max_bytes)
        except Error as error:
            raise error.within(f"input {key!r}") from None
    outputs = tuple(request.output_filter)
    if len(set(outputs)) < len(outputs):
        raise InvalidArgumentError("the output_filter names an output more than once")
    return Job(endpoint, inputs, partial(_as_prediction, endpoint), outputs)


def _as_prediction(endpoint: Endpoint, results: Arrays) -> bytes:
    response = messages.PredictResponse(model_spec=endpoint.servable.model_spec(endpoint.name))
    for key, array in results.items():
        tensor, dtype = response.outputs[key], dtypes.of_numpy(array.dtype)
        tensor.dtype = dtype.enum
        tensor_proto.encode_shape(array.shape, tensor.tensor_shape)
        # Clients read `float_val` and its like, not `tensor_content`.
        tensor_proto.set_typed_values(tensor, array.ravel(), dtype)
    return response.SerializeToString()


def _decode(tensor: Any, dtype: DType, max_bytes: int) -> Array:
    given = tensor_proto.decode_dtype(tensor.dtype)
    if given is not dtype:
        raise InvalidArgumentError(f"it takes {dtype}, not {given}")
    shape = tensor_proto.decode_static_shape(tensor.tensor_shape)
    # One value may stand for any number of them, so a short message is no small tensor.
    if math.prod(shape) * (dtype.size or _POINTER_BYTES) > max_bytes:
        raise InvalidArgumentError(
            f"a tensor of shape {shapes.describe(shape)} is above the limit of {max_bytes:,} bytes"
        )
    return tensor_proto.decode_tensor(tensor)


def classify(servable: Servable, request: Any) -> Job:
    request = proto.coerce(messages.ClassificationRequest, request)
    return _classification(servable, request.model_spec, request.input, is_task=False)


def regress(servable: Servable, request: Any) -> Job:
    request = proto.coerce(messages.RegressionRequest, request)
    return _regression(servable, request.model_spec, request.input, is_task=False)


def task(servable: Servable, request: Any, index: int) -> Job:
    """One task of a MultiInferenceRequest. The replies of all, joined, are its response."""
    request = proto.coerce(messages.MultiInferenceRequest, request)
    spec, method = request.tasks[index].model_spec, request.tasks[index].method_name
    if method == names.CLASSIFY_METHOD_NAME:
        return _classification(servable, spec, request.input, is_task=True)
    if method == names.REGRESS_METHOD_NAME:
        return _regression(servable, spec, request.input, is_task=True)
    raise UnimplementedError(f"a task classifies or regresses, not {method!r:.200}")


def _classification(servable: Servable, spec: Any, given: Any, *, is_task: bool) -> Job:
    endpoint = servable.endpoint(spec.signature_name)
    return examples.classify(endpoint, _serialized(given), partial(_as_classes, endpoint, is_task))


def _regression(servable: Servable, spec: Any, given: Any, *, is_task: bool) -> Job:
    endpoint = servable.endpoint(spec.signature_name)
    return examples.regress(endpoint, _serialized(given), partial(_as_values, endpoint, is_task))


def _as_classes(endpoint: Endpoint, is_task: bool, labels: Array, scores: Array) -> bytes:
    spec = endpoint.servable.model_spec(endpoint.name)
    response = messages.ClassificationResponse(model_spec=spec)
    for row in zip(labels.tolist(), scores.tolist()):
        classes = response.result.classifications.add().classes
        for label, score in zip(*row):
            classes.add(label=label, score=score)
    return _as_task(response, "classification") if is_task else response.SerializeToString()


def _as_values(endpoint: Endpoint, is_task: bool, values: Array) -> bytes:
    response = messages.RegressionResponse(model_spec=endpoint.servable.model_spec(endpoint.name))
    for value in values.tolist():
        response.result.regressions.add(value=value)
    return _as_task(response, "regression") if is_task else response.SerializeToString()


def _as_task(response: Any, kind: str) -> bytes:
    result = {"model_spec": response.model_spec, f"{kind}_result": response.result}
    return messages.MultiInferenceResponse(results=[result]).SerializeToString()


def _serialized(given: Any) -> list[bytes]:
    if not given.HasField("example_list_with_context"):
        return [example.SerializeToString() for example in given.example_list.examples]
    # Messages that are joined parse as one.
    context = given.example_list_with_context.context.SerializeToString()
    return [context + x.SerializeToString() for x in given.example_list_with_context.examples]
