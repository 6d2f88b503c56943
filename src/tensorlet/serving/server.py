"""The life of the server: load, open the ports, watch the folders, and stop on a signal."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import uvicorn

from tensorlet.core.errors import Error, UnavailableError
from tensorlet.serving import rest_api
from tensorlet.serving.config import ModelConfig, Settings
from tensorlet.serving.connections import Connection
from tensorlet.serving.dispatcher import Dispatcher
from tensorlet.serving.repository import Repository

if sys.platform == "win32":
    from asyncio import run as _run_loop
else:
    from uvloop import run as _run_loop

_log = logging.getLogger(__name__)

_BACKLOG = 2048
_KEEP_ALIVE_SECONDS = 620
"""Longer than load balancers keep an idle connection, so that they are the ones to close it."""
_TICK_SECONDS = 0.1
_OBJECTS_PER_COLLECTION = 100_000
"""An image in JSON is thousands of lists, and frequent collections double its reading time."""


def run(read_models: Callable[[], Sequence[ModelConfig]], settings: Settings) -> None:
    """Serves until SIGTERM or SIGINT, then finishes the requests that it has accepted."""
    repository = Repository(settings)
    stopping = threading.Event()
    with contextlib.ExitStack() as stack:
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        listener = None
        if settings.rest_port is not None:
            listener = stack.enter_context(_bind(settings.host, settings.rest_port))
        with _on_stop_signals(lambda: sys.exit(0)):
            repository.start(read_models())
        dispatcher = stack.enter_context(contextlib.closing(Dispatcher(repository, settings)))
        stack.enter_context(_on_stop_signals(stopping.set))
        stack.enter_context(_repeating(repository.refresh, settings.version_poll))
        stack.enter_context(
            _repeating(lambda: repository.configure(read_models()), settings.config_poll)
        )
        _run_loop(_serve(dispatcher, listener, stopping))
    _log.info("Stopped")


async def _serve(
    dispatcher: Dispatcher, listener: socket.socket | None, stopping: threading.Event
) -> None:
    stops = []
    if listener is not None:
        listener.listen(_BACKLOG)
    if dispatcher.settings.grpc_port is not None:
        stops.append(await _start_grpc(dispatcher))
    if listener is not None:
        stops.append(await _start_rest(dispatcher, listener))
    _log.info("Ready")
    # Python runs a signal's handler only when this thread wakes.
    while not stopping.is_set():
        await asyncio.sleep(_TICK_SECONDS)
    await asyncio.gather(*(stop() for stop in stops))


async def _start_grpc(dispatcher: Dispatcher) -> Callable[[], Any]:
    from tensorlet.serving import grpc_api

    settings = dispatcher.settings
    server = grpc_api.make_server(dispatcher)
    address = _address(settings.host, settings.grpc_port)
    try:
        port = server.add_insecure_port(address)
    except RuntimeError:
        raise UnavailableError(f"cannot listen for gRPC on {address}. Is it in use?") from None
    await server.start()
    _log.info("gRPC on %s", _address(settings.host, port))
    return lambda: server.stop(settings.timeout)


class _HttpServer(uvicorn.Server):
    def capture_signals(self) -> Any:
        """Signals are for both protocols, so `run` handles them."""
        return contextlib.nullcontext()


async def _start_rest(dispatcher: Dispatcher, listener: socket.socket) -> Callable[[], Any]:
    config = uvicorn.Config(
        rest_api.make_app(dispatcher),
        http=Connection,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=int(dispatcher.settings.timeout) + 1,
    )
    server = _HttpServer(config)
    serving = asyncio.create_task(server.serve([listener]))
    _log.info("REST on http://%s", _address(dispatcher.settings.host, listener.getsockname()[1]))

    async def stop() -> None:
        server.should_exit = True
        await serving

    return stop


def _bind(host: str, port: int) -> socket.socket:
    """Claims the port, so that a clash shows at once. It refuses connections until `listen`."""
    try:
        choices = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(choices, key=lambda x: x[0] != socket.AF_INET)
        listener = socket.socket(family, kind, protocol)
        with contextlib.ExitStack() as on_failure:
            on_failure.enter_context(listener)
            if sys.platform != "win32":  # There, it would let two servers share the port.
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
            on_failure.pop_all()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise UnavailableError(f"cannot listen on {_address(host, port)}: {cause}") from None
    return listener


def is_free(host: str, port: int) -> bool:
    try:
        _bind(host, port).close()
    except UnavailableError:
        return False
    return True


def _address(host: str, port: int | None) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@contextlib.contextmanager
def _on_stop_signals(action: Callable[[], Any]) -> Iterator[None]:
    numbers = signal.SIGTERM, signal.SIGINT
    earlier = [signal.signal(number, lambda *_: action()) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, earlier):
            signal.signal(number, handler)


@contextlib.contextmanager
def _repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Runs `action` again and again on a thread of its own, unless `seconds` is 0."""
    done = threading.Event()

    def repeat() -> None:
        last_complaint = None
        while seconds > 0 and not done.wait(seconds):
            try:
                action()
                last_complaint = None
            except (Error, OSError) as error:
                if str(error) != last_complaint:
                    _log.warning("The models stay as they are: %s", error)
                last_complaint = str(error)

    thread = threading.Thread(target=repeat, name="tensorlet-watch")
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
