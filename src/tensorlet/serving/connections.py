"""Uvicorn's HTTP connections, but with a reply's head and its body in one packet.

A system call that wakes the client takes as long as a small model does.
"""

from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_SUCCESS = b"HTTP/1.1 200 "


class _JoiningTransport:
    def __init__(self, transport: Any) -> None:
        self._transport, self._head = transport, b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._head and data.startswith(_SUCCESS):
            self._head = data
        else:
            head, self._head = self._head, b""
            self._transport.write(head + data)

    def flush(self) -> None:
        if self._head:
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Connection(HttpToolsProtocol):
    transport: Any

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.transport = _JoiningTransport(transport)

    def on_response_complete(self) -> None:
        self.transport.flush()  # The reply to HEAD has no body.
        super().on_response_complete()
