"""TensorFlow Serving's PredictionService and ModelService."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import grpc

from tensorlet.core import proto
from tensorlet.core.errors import Error, InvalidArgumentError
from tensorlet.serving import messages, proto_requests
from tensorlet.serving.dispatcher import Dispatcher
from tensorlet.serving.servable import Job, Servable

Method = Callable[[Any, float | None], Awaitable[Any]]
"""Takes a request and the seconds that its client will wait."""

_SIGNATURES = "signature_def"
_LONGEST_MESSAGE = 1024
"""A message travels in a header, and clients drop a reply whose headers pass 8 kB."""
_LARGEST_OPTION = 2**31 - 1


def make_server(dispatcher: Dispatcher) -> grpc.aio.Server:
    service = _Service(dispatcher)
    max_body = dispatcher.settings.max_body
    predict = partial(proto_requests.predict, max_bytes=max_body)
    prediction = {
        "Predict": _handler(messages.PredictRequest, service.inference("Predict", predict)),
        "Classify": _handler(
            messages.ClassificationRequest, service.inference("Classify", proto_requests.classify)
        ),
        "Regress": _handler(
            messages.RegressionRequest, service.inference("Regress", proto_requests.regress)
        ),
        "MultiInference": _handler(messages.MultiInferenceRequest, service.multi_inference),
        "GetModelMetadata": _handler(messages.GetModelMetadataRequest, service.metadata),
    }
    models = {"GetModelStatus": _handler(messages.GetModelStatusRequest, service.status)}
    return grpc.aio.server(
        handlers=[
            grpc.method_handlers_generic_handler(
                "tensorflow.serving.PredictionService", prediction
            ),
            grpc.method_handlers_generic_handler("tensorflow.serving.ModelService", models),
        ],
        options=[
            ("grpc.max_receive_message_length", min(max_body, _LARGEST_OPTION)),
            # Otherwise a second server would share the port without a word.
            ("grpc.so_reuseport", 0),
        ],
    )


def _handler(request_class: Any, method: Method) -> Any:
    async def handle(data: bytes, context: Any) -> bytes:
        try:
            response = await method(proto.coerce(request_class, data), context.time_remaining())
        except Error as error:
            details = error.message.encode(errors="replace")[:_LONGEST_MESSAGE]
            await context.abort(grpc.StatusCode[error.code.name], details.decode(errors="ignore"))
        return response.SerializeToString()

    return grpc.unary_unary_rpc_method_handler(handle)


class _Service:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._repository = dispatcher.repository

    def inference(self, name: str, decode: Callable[[Servable, Any], Job]) -> Method:
        async def method(request: Any, timeout: float | None) -> Any:
            spec = request.model_spec
            async with self._dispatcher.admit(spec.name, name, "GRPC", timeout) as deadline:
                job = partial(decode, self._repository.find(spec), request)
                return await self._dispatcher.answer(job, request.ByteSize(), deadline)

        return method

    async def multi_inference(self, whole: Any, timeout: float | None) -> Any:
        if len({task.model_spec.name for task in whole.tasks}) != 1:
            raise InvalidArgumentError("the request needs tasks, and all for the same model")
        spec = whole.tasks[0].model_spec
        response = messages.MultiInferenceResponse()
        async with self._dispatcher.admit(spec.name, "MultiInference", "GRPC", timeout) as deadline:
            servable = self._repository.find(spec)
            for task in whole.tasks:
                decode, request = proto_requests.task_of(whole, task)
                job = partial(decode, servable, request)
                reply = await self._dispatcher.answer(job, request.ByteSize(), deadline)
                kind = "classification" if decode is proto_requests.classify else "regression"
                response.results.add(
                    model_spec=reply.model_spec, **{f"{kind}_result": reply.result}
                )
        return response

    async def metadata(self, request: Any, timeout: float | None) -> Any:
        if set(request.metadata_field) != {_SIGNATURES}:
            raise InvalidArgumentError(f"the metadata_field must be {_SIGNATURES!r}")
        servable = self._repository.find(request.model_spec)
        response = messages.GetModelMetadataResponse(model_spec=servable.model_spec())
        response.metadata[_SIGNATURES].Pack(servable.signature_defs)
        return response

    async def status(self, request: Any, timeout: float | None) -> Any:
        return self._repository.status(request.model_spec)
