"""TensorFlow Serving's REST API, with health and metrics beside it."""

import asyncio
import contextlib
import re
import zlib
from functools import lru_cache
from typing import Any

from google.protobuf import json_format
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from tensorlet.core import errors
from tensorlet.core.errors import Code
from tensorlet.ops.text import json_numbers
from tensorlet.serving import json_requests, messages
from tensorlet.serving.dispatcher import Dispatcher
from tensorlet.serving.json_tensors import serialize

_MODEL = r"/v1/models/(?P<name>[^/:]+)(/versions/(?P<version>\d{1,19})|/labels/(?P<label>[^/:]+))?"
_INFERENCE_PATH = re.compile(_MODEL + ":(?P<method>predict|classify|regress)", re.IGNORECASE)
_STATUS_PATH = re.compile(_MODEL + "(?P<metadata>/metadata)?", re.IGNORECASE)
_SPEC_PARTS = "name", "version", "label"
_REMEMBERED_SPECS = 64
_METHODS = {
    "predict": (json_requests.predict, json_requests.predict_on_numbers),
    "classify": (json_requests.classify, None),
    "regress": (json_requests.regress, None),
}
_HTTP_STATUSES = {
    Code.INVALID_ARGUMENT: 400,
    Code.FAILED_PRECONDITION: 400,
    Code.OUT_OF_RANGE: 400,
    Code.UNAUTHENTICATED: 401,
    Code.PERMISSION_DENIED: 403,
    Code.NOT_FOUND: 404,
    Code.ALREADY_EXISTS: 409,
    Code.ABORTED: 409,
    Code.RESOURCE_EXHAUSTED: 429,
    Code.CANCELLED: 499,
    Code.UNIMPLEMENTED: 501,
    Code.UNAVAILABLE: 503,
    Code.DEADLINE_EXCEEDED: 504,
}
_JSON = "application/json"
_PROMETHEUS = "text/plain; version=0.0.4"
_GZIP_WINDOW_BITS = zlib.MAX_WBITS + 16
_LINGERING_SECONDS = 5
_IS_READ = "tensorlet.is_read"
_LARGE_BODY = 1 << 20
"""JSON of this size takes some tens of milliseconds to read or write."""


class BodyTooLargeError(errors.ResourceExhaustedError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the request's body is above the limit of {limit:,} bytes")


def make_app(dispatcher: Dispatcher) -> ASGIApp:
    others = _pages(dispatcher)
    json_numbers.prepare()

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        """Inference goes past Starlette's layers, which take longer than a small model does."""
        match = scope["method"] == "POST" and _INFERENCE_PATH.fullmatch(scope["path"])
        if not match:
            return await others(scope, receive, send)
        try:
            reply = await _infer(dispatcher, scope, receive, match)
        except errors.Error as error:
            return await (await _refuse(Request(scope), error))(scope, receive, send)
        return await _send_json(reply, send)

    if dispatcher.settings.allows_any_origin:
        return CORSMiddleware(app, allow_origins=["*"], allow_methods=["POST", "GET"])
    return app


def _pages(dispatcher: Dispatcher) -> Starlette:
    async def models(request: Request) -> Response:
        path = request.scope["path"]
        if request.method != "POST" and (match := _STATUS_PATH.fullmatch(path)):
            return Response(serialize(_describe(dispatcher, match)), media_type=_JSON)
        raise errors.InvalidArgumentError(f"Malformed request: {request.method} {path}")

    async def health(request: Request) -> Response:
        return Response(serialize({"status": "ok"}), media_type=_JSON)

    async def metrics(request: Request) -> Response:
        return Response(dispatcher.metrics_page(), media_type=_PROMETHEUS)

    routes = [
        Route("/v1/{rest:path}", models, methods=["GET", "POST"]),
        *(Route(path, health) for path in ("/health", "/healthz")),
        *(Route(path, metrics) for path in dispatcher.settings.metrics_paths),
    ]
    handlers = dict.fromkeys([errors.Error, HTTPException], _refuse)
    return Starlette(routes=routes, exception_handlers=handlers)


@lru_cache(_REMEMBERED_SPECS)
def _model_spec(name: str, version: str | None, label: str | None) -> Any:
    spec = messages.ModelSpec(name=name, version_label=label)
    if version:
        try:
            spec.version.value = int(version)
        except ValueError:
            raise errors.InvalidArgumentError(f"{version} is not a version") from None
    return spec


async def _infer(
    dispatcher: Dispatcher, scope: Scope, receive: Receive, match: re.Match[str]
) -> bytes:
    method = match["method"].casefold()
    with dispatcher.admit(match["name"], method, "REST") as deadline:
        body = await _read_body(scope, receive, dispatcher.settings.max_body)
        servable = dispatcher.repository.find(_model_spec(*match.group(*_SPEC_PARTS)))
        decode, shortcut = _METHODS[method]
        return await dispatcher.answer(decode, servable, body, deadline, _LARGE_BODY, shortcut)


def _describe(dispatcher: Dispatcher, match: re.Match[str]) -> Any:
    if not match["metadata"]:
        return _as_json(dispatcher.repository.status(_model_spec(*match.group(*_SPEC_PARTS))))
    servable = dispatcher.repository.find(_model_spec(*match.group(*_SPEC_PARTS)))
    return {
        "model_spec": _as_json(servable.model_spec()),
        "metadata": {"signature_def": _as_json(servable.signature_defs)},
    }


def _as_json(message: Any) -> Any:
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


async def _read_body(scope: Scope, receive: Receive, limit: int) -> bytes:
    headers = dict(scope["headers"])
    if int(headers.get(b"content-length", 0)) > limit:
        raise BodyTooLargeError(limit)
    chunks, size, has_more = [], 0, True
    while has_more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise errors.CancelledError("the client has gone")
        chunks.append(message["body"])
        size, has_more = size + len(chunks[-1]), message["more_body"]
        if size > limit:
            raise BodyTooLargeError(limit)
    scope[_IS_READ] = True
    body = b"".join(chunks)
    is_zipped = headers.get(b"content-encoding") == b"gzip"
    return await asyncio.to_thread(_unzip, body, limit) if is_zipped else body


def _unzip(data: bytes, limit: int) -> bytes:
    try:
        body = zlib.decompressobj(_GZIP_WINDOW_BITS).decompress(data, limit + 1)
    except zlib.error as error:
        raise errors.InvalidArgumentError(f"the body is not valid gzip data ({error})") from None
    if len(body) > limit:
        raise BodyTooLargeError(limit)
    return body


async def _refuse(request: Request, error: Any) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, f"{error.detail}: {request.method} {request.url.path}"
    elif isinstance(error, BodyTooLargeError):
        status, message = 413, error.message
    else:
        status, message = _HTTP_STATUSES.get(error.code, 500), error.message
    is_read = request.method != "POST" or _IS_READ in request.scope
    headers = {"Retry-After": "1"} if status == 503 else None
    return (Response if is_read else _EarlyResponse)(
        serialize({"error": message}), status, headers, _JSON
    )


async def _send_json(body: bytes, send: Send) -> None:
    """A large one goes out in pieces, as the client takes them."""
    headers = [(b"content-length", b"%d" % len(body)), (b"content-type", _JSON.encode())]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    for start in range(0, len(body), _LARGE_BODY):
        if start:
            await asyncio.sleep(0)
        piece, has_more = body[start : start + _LARGE_BODY], start + _LARGE_BODY < len(body)
        await send({"type": "http.response.body", "body": piece, "more_body": has_more})


class _EarlyResponse(Response):
    """Answers at once, then discards the rest of the request.

    Many clients read only after they have sent everything. Were the connection closed before
    that, they would see a reset and not the answer.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LINGERING_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})
