"""Runs one thread's ops: at once, or in order on a worker thread."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tensorlet.core.dtypes import DType
from tensorlet.core.spec import Array
from tensorlet.eager.tensor import PendingTensor, Tensor, wrap

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Work = Callable[[list[Array]], Sequence[Array]]

_MOST_QUEUED = 10_000
"""A caller that is this far ahead of the worker waits, so that memory stays bounded."""


class Executor:
    """The queue behind `Context.executor`."""

    def __init__(self, asynchronous: bool) -> None:
        self.asynchronous = asynchronous
        self._worker: ThreadPoolExecutor | None = None
        self._process = 0
        self._room = threading.Semaphore(_MOST_QUEUED)
        self._last: Future[Sequence[Array]] | None = None
        self._failure: Exception | None = None
        self._is_failure_seen = False

    def submit(self, work: Work, inputs: Sequence[Tensor], dtypes: Sequence[DType]) -> list[Tensor]:
        """The results, of these dtypes, of `work` on the inputs' arrays."""
        if not self.asynchronous:
            return list(map(wrap, work([x.array for x in inputs]), dtypes))
        worker = self._started_worker()
        self._room.acquire()
        future = self._last = worker.submit(self._perform, work, inputs)
        caller = threading.get_ident()

        def wait() -> Sequence[Array]:
            failure = future.exception()
            if failure is not None and threading.get_ident() == caller:
                self._is_failure_seen |= failure is self._failure
            return future.result()

        return [PendingTensor(wait, index, dtype) for index, dtype in enumerate(dtypes)]

    def wait(self) -> None:
        """Waits for all queued ops, and raises the first failure since the last `wait`."""
        self.drain()
        failure, self._failure, self._is_failure_seen = self._failure, None, False
        if failure is not None:
            raise failure

    def drain(self) -> None:
        """Waits for all queued ops, and keeps any failure for `wait`."""
        if self._last is not None and self._process == os.getpid():
            self._last.exception()
        self._last = None

    def close(self, *, report: bool) -> None:
        """Finishes the queue and ends the worker. May raise a failure that nobody has seen."""
        self.drain()
        if self._worker is not None:
            self._worker.shutdown()
            self._worker = None
        if report and not self._is_failure_seen:
            self.wait()

    def _started_worker(self) -> "ThreadPoolExecutor":
        if self._worker is None or self._process != os.getpid():
            from concurrent.futures import ThreadPoolExecutor

            self._worker = ThreadPoolExecutor(1, thread_name_prefix="tensorlet-eager")
            self._process = os.getpid()
        return self._worker

    def _perform(self, work: Work, inputs: Sequence[Tensor]) -> Sequence[Array]:
        try:
            return work([x.array for x in inputs])
        except Exception as failure:
            if self._failure is None:
                self._failure = failure
            raise
        finally:
            self._room.release()
