"""The way of a request of either protocol: admission, deadline, a worker thread, and the counts."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tensorlet.core import errors
from tensorlet.core.errors import Code
from tensorlet.core.machine import usable_cores
from tensorlet.serving.batching import Batcher, rows_of
from tensorlet.serving.config import Settings
from tensorlet.serving.metrics import Metrics
from tensorlet.serving.repository import Repository
from tensorlet.serving.servable import Job

_log = logging.getLogger(__name__)

_FEWEST_WORKERS = 4
"""On a small machine too, one slow request must not hold up the rest."""
_SMALL_REQUEST = 32 << 10
"""Up to this many bytes, decoding costs less than a passage to another thread and back."""


class Dispatcher:
    def __init__(self, repository: Repository, settings: Settings) -> None:
        self.repository = repository
        self.settings = settings
        self._metrics = Metrics()
        self._workers = ThreadPoolExecutor(max(usable_cores(), _FEWEST_WORKERS), "tensorlet-serve")
        self._batcher = Batcher(settings, self._workers, self._metrics)
        self._admitted = 0

    @contextlib.asynccontextmanager
    async def admit(
        self, model: str, method: str, protocol: str, timeout: float | None = None
    ) -> AsyncIterator[float]:
        """Holds a place in the queue, gives the deadline, and lets only our own errors out."""
        start, code = time.monotonic(), Code.CANCELLED
        limit = self.settings.timeout
        timeout = limit if timeout is None else min(timeout, limit)
        self._admitted += 1
        try:
            if self._admitted > self.settings.max_queue:
                raise errors.UnavailableError(
                    f"the queue of {self.settings.max_queue} requests is full; try again later"
                )
            async with asyncio.timeout(timeout):
                yield start + timeout
            code = Code.OK
        except Exception as fault:
            error = _as_error(fault, timeout)
            code = error.code
            raise error from None
        finally:
            self._admitted -= 1
            # Clients must not be able to make up labels without end.
            model = model if model in self.repository else ""
            self._metrics.requests[model, code.name] += 1
            if code is Code.OK:
                elapsed = (time.monotonic() - start) * 1e6
                self._metrics.microseconds.observe(elapsed, model, method, protocol)

    async def answer(self, decode: Callable[[], Job], size: int, deadline: float) -> Any:
        """The reply to a request of `size` bytes."""
        if self.settings.max_batch == 1:
            return await self._on_worker(lambda: decode().answer(deadline))
        job = decode() if size <= _SMALL_REQUEST else await self._on_worker(decode)
        rows = rows_of(job)
        if rows is None or rows >= self.settings.max_batch:
            return await self._on_worker(lambda: job.answer(deadline))
        return await self._batcher.answer(job, rows, deadline)

    def _on_worker(self, work: Callable[[], Any]) -> asyncio.Future[Any]:
        return asyncio.get_running_loop().run_in_executor(self._workers, work)

    def metrics_page(self) -> str:
        versions = [(servable.name, servable.version) for servable in self.repository.servables()]
        return self._metrics.page(self._admitted, versions)

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)


def _as_error(fault: Exception, timeout: float) -> errors.Error:
    if isinstance(fault, TimeoutError | errors.DeadlineExceededError):
        return errors.DeadlineExceededError(f"the request passed its deadline of {timeout:.3g} s")
    if isinstance(fault, errors.Error):
        return fault
    if isinstance(fault, MemoryError):
        return errors.ResourceExhaustedError("there is not enough memory for the request")
    _log.error("A request met a fault in tensorlet", exc_info=fault)
    return errors.InternalError(f"a fault in tensorlet ({type(fault).__name__}); see its log")
