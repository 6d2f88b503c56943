"""The way of a request of either protocol: admission, deadline, a worker thread, and the counts."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from tensorlet.core import errors
from tensorlet.core.machine import usable_cores
from tensorlet.serving.batching import Batcher, rows_of
from tensorlet.serving.config import Settings
from tensorlet.serving.converters import Converters
from tensorlet.serving.deadlines import Deadlines
from tensorlet.serving.repository import Repository
from tensorlet.serving.servable import Arrays, Job, Servable

_log = logging.getLogger(__name__)

_FEWEST_WORKERS = 4
"""On a small machine too, one slow request must not hold up the rest."""
_SMALL_REQUEST = 128 << 10
"""So many bytes decode in under a millisecond, for which another thread would hold the GIL too."""
_LONGEST_ON_THE_LOOP = 0.005
_BYTES_PER_VALUE = 8
"""About what a value takes in a reply."""


class Dispatcher:
    def __init__(self, repository: Repository, settings: Settings) -> None:
        self.repository = repository
        self.settings = settings
        self._metrics = repository.metrics
        count = max(usable_cores(), _FEWEST_WORKERS)
        self._workers = ThreadPoolExecutor(count, "tensorlet-serve")
        self._converters = Converters(count)
        self._batcher = Batcher(settings, self._workers, self._metrics)
        self._admitted = 0
        self._deadlines = Deadlines()

    def admit(
        self, model: str, method: str, protocol: str, timeout: float | None = None
    ) -> "_Admission":
        """Holds a place in the queue, gives the deadline, and lets only our own errors out."""
        limit = self.settings.timeout
        return _Admission(
            self, (model, method, protocol), limit if timeout is None else min(timeout, limit)
        )

    async def answer(
        self,
        decode: Callable[[Servable, bytes], Job],
        servable: Servable,
        data: bytes,
        deadline: float,
        large: int,
        shortcut: Callable[[Servable, bytes], Job | None] | None = None,
    ) -> bytes:
        """The reply to a request. Another process converts either, if it is above `large` bytes.

        `shortcut` decodes some requests of any size without holding the GIL.
        """

        def bounded(job: Job) -> Job:
            job.reply = partial(_reply_unless_large, job.reply, large)
            return job

        def decoded() -> Job | None:
            job = shortcut(servable, data) if shortcut else None
            return decode(servable, data) if job is None and len(data) <= large else job

        def answered() -> Any:
            return (job := decoded()) and bounded(job).answer(deadline)

        reply = None
        if len(data) <= _SMALL_REQUEST:
            job = decoded()
        elif self.settings.max_batch == 1:
            job, reply = None, await self._on_worker(answered)
        else:
            job = await self._on_worker(decoded)
        if reply is None:
            if job is None:
                job = await self._converters.call(partial(decode, servable, data), deadline)
                job.endpoint = servable.endpoints[job.endpoint.name]
            reply = await self._run(bounded(job), deadline)
        return await self._converters.call(reply, deadline) if callable(reply) else reply

    async def _run(self, job: Job, deadline: float) -> Any:
        if self.settings.max_batch == 1 and job.is_quick:
            try:
                return job.answer(min(deadline, time.monotonic() + _LONGEST_ON_THE_LOOP))
            except errors.DeadlineExceededError:  # A loop in the model has met other data.
                job.endpoint.quick_kinds.clear()
        rows = rows_of(job) if self.settings.max_batch > 1 else None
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
        self._converters.close()


class _Admission:
    """A generator under `contextmanager` would take as long as a small model does."""

    def __init__(
        self, dispatcher: Dispatcher, labels: tuple[str, str, str], timeout: float
    ) -> None:
        self._dispatcher, self._labels, self._timeout = dispatcher, labels, timeout
        self._start = time.monotonic()
        self._task: Any = asyncio.current_task()

    def __enter__(self) -> float:
        dispatcher, deadline = self._dispatcher, self._start + self._timeout
        if dispatcher._admitted >= (most := dispatcher.settings.max_queue):
            self._count("UNAVAILABLE")
            raise errors.UnavailableError(f"the queue of {most} requests is full; try again later")
        dispatcher._admitted += 1
        dispatcher._deadlines.add(self._task, deadline)
        return deadline

    def __exit__(self, _: object, fault: BaseException | None, __: object) -> None:
        self._dispatcher._admitted -= 1
        if self._dispatcher._deadlines.remove(self._task):
            fault = TimeoutError()
        if isinstance(fault, Exception):
            error = _as_error(fault, self._timeout)
            self._count(error.code.name)
            raise error from None
        self._count("OK" if fault is None else "CANCELLED")

    def _count(self, status: str) -> None:
        (model, method, protocol), metrics = self._labels, self._dispatcher._metrics
        # Clients must not be able to make up labels without end.
        model = model if model in self._dispatcher.repository else ""
        metrics.requests[model, status] += 1
        if status == "OK":
            elapsed = (time.monotonic() - self._start) * 1e6
            metrics.microseconds.observe(elapsed, model, method, protocol)


def _reply_unless_large(reply: Callable[[Arrays], bytes], large: int, results: Arrays) -> Any:
    """The reply, or else a function that makes it."""
    size = 0
    for array in results.values():
        size += _BYTES_PER_VALUE * (array.size or math.prod(filter(None, array.shape)))
        if array.dtype.hasobject and size <= large:
            size += sum(map(len, array.flat))
    return partial(reply, results) if size > large else reply(results)


def _as_error(fault: Exception, timeout: float) -> errors.Error:
    if isinstance(fault, TimeoutError | errors.DeadlineExceededError):
        return errors.DeadlineExceededError(f"the request passed its deadline of {timeout:.3g} s")
    if isinstance(fault, errors.Error):
        return fault
    if isinstance(fault, MemoryError):
        return errors.ResourceExhaustedError("there is not enough memory for the request")
    _log.error("A request met a fault in tensorlet", exc_info=fault)
    return errors.InternalError(f"a fault in tensorlet ({type(fault).__name__}); see its log")
