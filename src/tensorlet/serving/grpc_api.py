"""TensorFlow Serving's PredictionService and ModelService."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import grpc

from tensorlet.core import proto
from tensorlet.core.errors import (
    Error,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    listing,
)
from tensorlet.formats import wire
from tensorlet.serving import messages, proto_requests
from tensorlet.serving.config import models_in
from tensorlet.serving.dispatcher import Dispatcher
from tensorlet.serving.servable import Job, Servable

Method = Callable[[bytes, float | None], Awaitable[bytes]]
"""Takes a request and the seconds that its client will wait."""

_SERVICES = "tensorflow.serving.PredictionService", "tensorflow.serving.ModelService"
_SERVING = b"\x08\x01"
"""A HealthCheckResponse."""
_LARGE_MESSAGE = 4 << 20
_TASKS = wire.tag(1)
_SIGNATURES = "signature_def"
_LONGEST_MESSAGE = 1024
"""A message travels in a header, and clients drop a reply whose headers pass 8 kB."""
_LARGEST_OPTION = 2**31 - 1


def make_server(dispatcher: Dispatcher) -> grpc.aio.Server:
    service = _Service(dispatcher)
    max_body = dispatcher.settings.max_body
    predict = partial(proto_requests.predict, max_bytes=max_body)
    prediction = {
        "Predict": _handler(service.inference("Predict", predict)),
        "Classify": _handler(service.inference("Classify", proto_requests.classify)),
        "Regress": _handler(service.inference("Regress", proto_requests.regress)),
        "MultiInference": _handler(service.multi_inference),
        "GetModelMetadata": _handler(service.metadata),
    }
    models = {
        "GetModelStatus": _handler(service.status),
        "HandleReloadConfigRequest": _handler(service.reload),
    }
    services = dict(zip(_SERVICES, (prediction, models)))
    if dispatcher.settings.has_grpc_health:
        services["grpc.health.v1.Health"] = {"Check": _handler(_check_health)}
    return grpc.aio.server(
        handlers=list(itertools.starmap(grpc.method_handlers_generic_handler, services.items())),
        options=[
            ("grpc.max_receive_message_length", min(max_body, _LARGEST_OPTION)),
            # Otherwise a second server would share the port without a word.
            ("grpc.so_reuseport", 0),
        ],
    )


def _handler(method: Method) -> Any:
    async def handle(data: bytes, context: Any) -> bytes:
        try:
            response = await method(data, context.time_remaining())
        except Error as error:
            details = error.message.encode(errors="replace")[:_LONGEST_MESSAGE]
            await context.abort(grpc.StatusCode[error.code.name], details.decode(errors="ignore"))
        return response

    return grpc.unary_unary_rpc_method_handler(handle)


class _Service:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._repository = dispatcher.repository

    def inference(self, name: str, decode: Callable[[Servable, Any], Job]) -> Method:
        async def method(data: bytes, timeout: float | None) -> bytes:
            spec = _model_spec(data)
            with self._dispatcher.admit(spec.name, name, "GRPC", timeout) as deadline:
                servable = self._repository.find(spec)
                return await self._dispatcher.answer(
                    decode, servable, data, deadline, _LARGE_MESSAGE
                )

        return method

    async def multi_inference(self, data: bytes, timeout: float | None) -> bytes:
        tasks = (data[start:end] for tag, _, start, end in wire.fields(data) if tag == _TASKS)
        specs = list(map(_model_spec, tasks))
        if len({spec.name for spec in specs}) != 1:
            raise InvalidArgumentError("the request needs tasks, and all for the same model")
        spec, replies = specs[0], []
        with self._dispatcher.admit(spec.name, "MultiInference", "GRPC", timeout) as deadline:
            servable = self._repository.find(spec)
            for index in range(len(specs)):
                decode = partial(proto_requests.task, index=index)
                replies.append(
                    await self._dispatcher.answer(decode, servable, data, deadline, _LARGE_MESSAGE)
                )
        return b"".join(replies)

    async def metadata(self, data: bytes, timeout: float | None) -> bytes:
        request = proto.coerce(messages.GetModelMetadataRequest, data)
        if set(request.metadata_field) != {_SIGNATURES}:
            raise InvalidArgumentError(f"the metadata_field must be {_SIGNATURES!r}")
        servable = self._repository.find(request.model_spec)
        response = messages.GetModelMetadataResponse(model_spec=servable.model_spec())
        response.metadata[_SIGNATURES].Pack(servable.signature_defs)
        return response.SerializeToString()

    async def status(self, data: bytes, timeout: float | None) -> bytes:
        return self._repository.status(_model_spec(data)).SerializeToString()

    async def reload(self, data: bytes, timeout: float | None) -> bytes:
        if not self._dispatcher.settings.allows_reload:
            raise PermissionDeniedError("the server was not started with --allow-reload")
        models = models_in(proto.coerce(messages.ReloadConfigRequest, data).config)
        await asyncio.to_thread(self._repository.configure, models)
        if failed := [x.name for x in models if not self._repository.serves(x.name)]:
            raise NotFoundError(f"no version of {listing(failed)} could be loaded")
        return messages.ReloadConfigResponse(status={}).SerializeToString()


async def _check_health(data: bytes, timeout: float | None) -> bytes:
    """A HealthCheckRequest has the layout of a BytesValue."""
    service = proto.coerce(proto.find("google.protobuf.BytesValue"), data).value
    if service and service.decode(errors="replace") not in _SERVICES:
        raise NotFoundError("there is no such service")
    return _SERVING


def _model_spec(data: bytes) -> Any:
    """Of any request or task. A status request has just that field, so the rest stay unparsed."""
    try:
        return proto.coerce(messages.GetModelStatusRequest, data).model_spec
    except Error:
        raise InvalidArgumentError("the bytes are not a valid request") from None
