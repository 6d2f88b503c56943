"""TF_Status and TF_Buffer."""

import errno
from typing import Any

from tensorlet.capi.shim.memory import Bytes, Record, intrinsic, libc, static
from tensorlet.core.errors import Code

VERSION = b"2.22.0"
"""Of the TensorFlow whose API this is."""

_CODES_OF_ERRNO = {
    Code.INVALID_ARGUMENT: "EINVAL ENAMETOOLONG E2BIG EDESTADDRREQ EDOM EFAULT EILSEQ ENOPROTOOPT"
    " ENOSTR ENOTSOCK ENOTTY EPROTOTYPE ESPIPE",
    Code.DEADLINE_EXCEEDED: "ETIMEDOUT ETIME",
    Code.NOT_FOUND: "ENODEV ENOENT ENXIO ESRCH",
    Code.ALREADY_EXISTS: "EEXIST EADDRNOTAVAIL EALREADY",
    Code.PERMISSION_DENIED: "EPERM EACCES EROFS",
    Code.FAILED_PRECONDITION: "ENOTEMPTY EISDIR ENOTDIR EADDRINUSE EBADF EBUSY ECHILD EISCONN"
    " ENOTBLK ENOTCONN EPIPE ESHUTDOWN ETXTBSY",
    Code.RESOURCE_EXHAUSTED: "ENOSPC EDQUOT EMFILE EMLINK ENFILE ENOBUFS ENODATA ENOMEM ENOSR"
    " EUSERS",
    Code.OUT_OF_RANGE: "EFBIG EOVERFLOW ERANGE",
    Code.UNIMPLEMENTED: "ENOSYS ENOTSUP EAFNOSUPPORT EPFNOSUPPORT EPROTONOSUPPORT ESOCKTNOSUPPORT"
    " EXDEV",
    Code.UNAVAILABLE: "EAGAIN ECONNREFUSED ECONNABORTED ECONNRESET EINTR EHOSTDOWN EHOSTUNREACH"
    " ENETDOWN ENETRESET ENETUNREACH ENOLCK ENOLINK ENONET",
    Code.ABORTED: "EDEADLK ESTALE",
    Code.CANCELLED: "ECANCELED",
}
_ERRNO_COUNT = 256
_ERRNO_CODES = static("errno_codes", Bytes)


def blobs() -> dict[str, bytes]:
    table = bytearray([Code.OK, *[Code.UNKNOWN] * (_ERRNO_COUNT - 1)])
    for code, names in _CODES_OF_ERRNO.items():
        for name in names.split():
            table[getattr(errno, name)] = code
    return {"errno_codes": bytes(table)}


class Payload(Record):
    key: int
    value: int
    next: int


class Status(Record):
    code: int
    message: int
    payloads: Payload


class Buffer(Record):
    data: Bytes
    length: int
    deallocator: int


def TF_Version() -> Any:
    return VERSION


def TF_NewStatus() -> int:
    return libc.calloc(1, Status.SIZE)


def TF_DeleteStatus(status: Status) -> None:
    clear(status)
    libc.free(status)


def clear(status: Status) -> None:
    if status and status.code:
        libc.free(status.message)
        while status.payloads:
            payload = status.payloads
            status.payloads = Payload(payload.next)
            libc.free(payload.key)
            libc.free(payload.value)
            libc.free(payload)
        status.code = Code.OK
        status.message = 0


def TF_SetStatus(status: Status, code: int, message: Any) -> None:
    """The message may be the status's own."""
    if status:
        copy = libc.strdup(message) if code and message else 0
        clear(status)
        status.code = code
        status.message = copy


def report(status: Status, code: int, message: Any) -> None:
    """For a function that has no status, the message goes to the standard error stream."""
    if status:
        TF_SetStatus(status, code, message)
    else:
        libc.dprintf(2, b"tensorlet: %s\n", message)


def TF_MakeInternalErrorStatus(status: Status, message: int) -> None:
    TF_SetStatus(status, Code.INTERNAL, message)


def TF_SetStatusFromIOError(status: Status, number: int, context: int) -> None:
    code = _ERRNO_CODES[number] if number >= 0 and number < _ERRNO_COUNT else Code.UNKNOWN
    message = intrinsic.stack(4096)
    libc.snprintf(message, 4096, b"%s; %s", context, libc.strerror(number))
    TF_SetStatus(status, code, message)


def TF_GetCode(status: Status) -> int:
    return status.code


def TF_Message(status: Status) -> Any:
    return status.message or b""


def TF_SetPayload(status: Status, key: int, value: int) -> None:
    if not status.code:
        return
    payload = status.payloads
    while payload and intrinsic.int32(libc.strcmp(payload.key, key)):
        payload = Payload(payload.next)
    if not payload:
        payload = Payload(libc.calloc(1, Payload.SIZE))
        payload.key = libc.strdup(key)
        payload.next = status.payloads
        status.payloads = payload
    libc.free(payload.value)
    payload.value = libc.strdup(value)


def TF_ForEachPayload(status: Status, visit: int, capture: int) -> None:
    payload = status.payloads
    while payload:
        intrinsic.call(visit, payload.key, payload.value, capture)
        payload = Payload(payload.next)


def TF_NewBuffer() -> Buffer:
    return Buffer(libc.calloc(1, Buffer.SIZE))


def fill_buffer(buffer: Buffer, data: int, length: int) -> int:
    """With a copy. False if there is no memory for it."""
    buffer.data = Bytes(libc.malloc(length or 1))
    if buffer.data:
        libc.memcpy(buffer.data, data, length)
        buffer.length = length
        buffer.deallocator = libc.free
    return buffer.data


def TF_NewBufferFromString(data: int, length: int) -> int:
    buffer = TF_NewBuffer()
    if fill_buffer(buffer, data, length):
        return buffer
    libc.free(buffer)
    return 0


def TF_DeleteBuffer(buffer: Buffer) -> None:
    if buffer and buffer.deallocator:
        intrinsic.call(buffer.deallocator, buffer.data, buffer.length)
    libc.free(buffer)


def TF_GetBuffer(buffer: Buffer, result: Buffer) -> None:
    libc.memcpy(result, buffer, Buffer.SIZE)
