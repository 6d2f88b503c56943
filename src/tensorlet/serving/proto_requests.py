"""Requests as protobuf messages, from gRPC or from a warm-up file."""

import math
from collections.abc import Callable
from typing import Any

from tensorlet.core import dtypes, shapes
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
from tensorlet.serving.servable import Arrays, Job, Servable

_POINTER_BYTES = 8


def predict(servable: Servable, request: Any, max_bytes: int) -> Job:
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

    def reply(results: Arrays) -> Any:
        response = messages.PredictResponse(model_spec=servable.model_spec(endpoint.name))
        for key, array in results.items():
            tensor, dtype = response.outputs[key], dtypes.of_numpy(array.dtype)
            tensor.dtype = dtype.enum
            tensor_proto.encode_shape(array.shape, tensor.tensor_shape)
            # Clients read `float_val` and its like, not `tensor_content`.
            tensor_proto.set_typed_values(tensor, array.ravel(), dtype)
        return response

    return Job(endpoint, inputs, reply, outputs)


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
    endpoint = servable.endpoint(request.model_spec.signature_name)

    def reply(labels: Array, scores: Array) -> Any:
        response = messages.ClassificationResponse(model_spec=servable.model_spec(endpoint.name))
        for row in zip(labels.tolist(), scores.tolist()):
            classes = response.result.classifications.add().classes
            for label, score in zip(*row):
                classes.add(label=label, score=score)
        return response

    return examples.classify(endpoint, _serialized(request.input), reply)


def regress(servable: Servable, request: Any) -> Job:
    endpoint = servable.endpoint(request.model_spec.signature_name)

    def reply(values: Array) -> Any:
        response = messages.RegressionResponse(model_spec=servable.model_spec(endpoint.name))
        for value in values.tolist():
            response.result.regressions.add(value=value)
        return response

    return examples.regress(endpoint, _serialized(request.input), reply)


def _serialized(given: Any) -> list[bytes]:
    if not given.HasField("example_list_with_context"):
        return [example.SerializeToString() for example in given.example_list.examples]
    # Messages that are joined parse as one.
    context = given.example_list_with_context.context.SerializeToString()
    return [context + x.SerializeToString() for x in given.example_list_with_context.examples]


def task_of(request: Any, task: Any) -> tuple[Callable[[Servable, Any], Job], Any]:
    """The method and the request for one task of a MultiInferenceRequest."""
    fields = {"model_spec": task.model_spec, "input": request.input}
    if task.method_name == names.CLASSIFY_METHOD_NAME:
        return classify, messages.ClassificationRequest(**fields)
    if task.method_name == names.REGRESS_METHOD_NAME:
        return regress, messages.RegressionRequest(**fields)
    raise UnimplementedError(f"a task classifies or regresses, not {task.method_name!r:.200}")
