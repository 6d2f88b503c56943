"""Processes that decode large requests and encode large replies.

A parser holds the GIL from its first byte to its last, so on any thread of the server it would
stop the event loop. A pickle crosses a pipe in small frames, between which other threads run.
"""

import asyncio
import contextlib
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tensorlet.core.errors import DeadlineExceededError, UnavailableError


class Converters:
    """Starts a process when none is idle, up to `count` of them."""

    def __init__(self, count: int) -> None:
        self._callers = ThreadPoolExecutor(count, "tensorlet-convert")
        self._idle: list[subprocess.Popen[bytes]] = []

    def call(self, work: Callable[[], Any], deadline: float) -> asyncio.Future[Any]:
        """`work` and its result are pickled. At the deadline its process is ended."""
        return asyncio.get_running_loop().run_in_executor(self._callers, self._call, work, deadline)

    def _call(self, work: Callable[[], Any], deadline: float) -> Any:
        process = self._take()
        assert process.stdin and process.stdout
        alarm = threading.Timer(deadline - time.monotonic(), process.kill)
        alarm.start()
        try:
            pickle.dump(work, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            outcome = pickle.load(process.stdout)
        except BaseException as fault:
            _end(process)
            if time.monotonic() >= deadline:
                raise DeadlineExceededError("the request passed its deadline") from None
            if isinstance(fault, OSError | EOFError | pickle.UnpicklingError):
                raise UnavailableError(
                    "the process that converted the request has died, perhaps for lack of memory"
                ) from None
            raise
        finally:
            alarm.cancel()
        self._idle.append(process)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _take(self) -> subprocess.Popen[bytes]:
        with contextlib.suppress(IndexError):
            while (process := self._idle.pop()).poll() is not None:
                _end(process)
            return process
        # It must find the modules that this process has found, and no others.
        changes = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        try:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | changes,
                start_new_session=True,
            )
        except OSError as error:
            raise UnavailableError(f"cannot start a process for the request: {error}") from None

    def close(self) -> None:
        self._callers.shutdown(cancel_futures=True)
        while self._idle:
            _end(self._idle.pop())


def _end(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError), process:
        process.kill()


def _work_for_the_server() -> None:
    """Ends when the pipes close, however the server has ended."""
    # A signal to the whole service must leave the server time to finish its requests.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    gc.disable()  # Collections among millions of new lists would double the time.
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            outcome = _outcome_of(pickle.load(sys.stdin.buffer))
            pickle.dump(outcome, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
            sys.stdout.buffer.flush()
            del outcome
            gc.collect(0)


def _outcome_of(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except Exception as error:
        return error


if __name__ == "__main__":
    _work_for_the_server()
