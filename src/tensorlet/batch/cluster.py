"""Runs a job's pieces on Ray's actors. Workers read and write the files themselves."""

import contextlib
import logging
import os
import site
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensorlet.batch.job import Fault, Job, Piece, Request
from tensorlet.batch.sources.base import Survey
from tensorlet.core.errors import (
    AbortedError,
    Error,
    FailedPreconditionError,
    InvalidValueError,
    UnavailableError,
)

LOCAL = "local"

_MOST_DEATHS = 3
"""A piece, or the loading of the model, may cost this many workers their lives."""
_REPORTED_FAULTS = 20
"""How many of a piece's bad rows come back to be shown. All are in the output folder."""


def run_on_ray(
    address: str,
    job: Job,
    pieces: Sequence[Piece],
    surveys: Sequence[Survey],
    advance: Callable[[int], object],
    workers: int | None = None,
) -> Iterator[Fault]:
    """Like `Job.run`. A piece whose worker dies is processed again, but not for ever."""
    threads = job.request.load_options.get("threads") or 1
    request = replace(job.request, load_options={**job.request.load_options, "threads": threads})
    with _connected(address) as ray:
        room = int(ray.cluster_resources().get("CPU", 0)) // threads
        if address == LOCAL and not room:
            raise InvalidValueError(f"no worker can have {threads} threads: there are fewer cores")
        pool = _Pool(ray, job, threads, (request, job.model_digest, surveys))
        for piece, faults in pool.outcomes(pieces, min(workers or room or 1, len(pieces))):
            advance(piece.rows)
            yield from faults
    if not job.folder.done() >= {piece.number for piece in pieces}:
        raise FailedPreconditionError(
            f"the workers do not share {request.output} with this machine"
        )


class _Pool:
    """A worker gets one piece at a time, so that its death names the piece."""

    def __init__(self, ray: Any, job: Job, threads: int, arguments: tuple[Any, ...]) -> None:
        self._ray = ray
        self._job = job
        self._worker_class = ray.remote(num_cpus=threads)(_Worker)
        self._arguments = ray.put(arguments)
        self._calls: dict[Any, tuple[Any, Piece | None]] = {}
        """The worker and the piece of each call under way. Loading has no piece."""

    def _hire(self) -> None:
        worker = self._worker_class.remote()
        self._calls[worker.load.remote(self._arguments)] = worker, None

    def outcomes(self, pieces: Sequence[Piece], count: int) -> Iterator[tuple[Piece, list[Fault]]]:
        pending, left = deque(pieces), len(pieces)
        deaths: Counter[Piece | None] = Counter()
        for _ in range(count):
            self._hire()
        while left:
            (call,), _ = self._ray.wait(list(self._calls))
            worker, piece = self._calls.pop(call)
            try:
                outcome = self._ray.get(call)
            except self._ray.exceptions.RayError as error:
                deaths[piece] += 1
                if deaths[piece] >= _MOST_DEATHS * (1 if piece else count):
                    raise self._given_up(piece, deaths[piece], error) from None
                pending.extendleft([piece] if piece else [])
                self._ray.kill(worker)
                self._hire()
                continue
            if isinstance(outcome, Error):
                raise outcome.within("on a worker")
            if pending:
                following = pending.popleft()
                self._calls[worker.process.remote(following)] = worker, following
            else:
                self._ray.kill(worker)
            if piece:
                left -= 1
                yield piece, outcome

    def _given_up(self, piece: Piece | None, deaths: int, error: Exception) -> Error:
        cause = self._job.describe(piece) if piece else "loading the model"
        return AbortedError(
            f"{cause} has ended {deaths} workers. The finished parts stay, so the same"
            f" command goes on from here. Ray says: {error}"
        )


class _Worker:
    """Our errors are returned, since Ray would wrap them in its own."""

    def load(self, arguments: tuple[Request, str, Sequence[Survey]]) -> Error | None:
        request, digest, self._surveys = arguments
        try:
            self._job = Job(request)
        except Error as error:
            return error
        if self._job.model_digest != digest:
            return FailedPreconditionError(f"{request.model} is a different model there")
        return None

    def process(self, piece: Piece) -> list[Fault] | Error:
        try:
            return self._job.process(piece, self._surveys[piece.source])[:_REPORTED_FAULTS]
        except Error as error:
            return error


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    # Ray's native code prints remarks for its own developers, as errors, in every job.
    quiet = {"RAY_BACKEND_LOG_LEVEL": os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")}
    place = private_environment() if address == LOCAL else contextlib.nullcontext()
    with _environment(quiet), place:
        import ray

        options = {"include_dashboard": False} if address == LOCAL else {}
        try:
            ray.init(address, logging_level=logging.ERROR, **options)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise UnavailableError(f"cannot reach Ray at {address!r}: {error}") from None
        try:
            yield ray
        finally:
            ray.shutdown()


@contextlib.contextmanager
def private_environment() -> Iterator[None]:
    """A cluster that is started in here stays on this machine. Import Ray only inside."""
    with tempfile.TemporaryDirectory(prefix="tensorlet-") as home:
        # Without this file, Ray asks the clouds' metadata services where it is, reports or not.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        changes = {
            "HOME": home,
            "USERPROFILE": home,
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_USAGE_STATS_ENABLED": "0",
            # A head that `ray.init` did not start would still report that its reports are off.
            "RAY_USAGE_STATS_REPORT_URL": "",
            # Despite its name, this makes Ray use the loopback address on every system.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        with _environment(changes):
            yield


@contextlib.contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
    earlier = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(earlier)
