"""Runs a job's pieces on Ray Data. Workers read and write the files themselves."""

import contextlib
import logging
import os
import pickle
import site
import tempfile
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
    """Like `Job.run`. A piece whose worker dies is simply processed again."""
    threads = job.request.load_options.get("threads") or 1
    request = replace(job.request, load_options={**job.request.load_options, "threads": threads})
    with _connected(address) as ray:
        room = int(ray.cluster_resources().get("CPU", 0)) // threads
        workers = min(workers or room or 1, len(pieces))
        if address == LOCAL and not room:
            raise InvalidValueError(f"no worker can have {threads} threads: there are fewer cores")
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        # Unlike `range`, this needs no tasks, for which the workers would leave no core.
        items = ray.data.from_items([x._asdict() for x in pieces], override_num_blocks=len(pieces))
        outcomes = items.map(
            _Worker,
            fn_constructor_args=(request, job.model_digest, surveys),
            compute=ray.data.ActorPoolStrategy(size=workers),
            num_cpus=threads,
        )
        try:
            for batch in outcomes.iter_batches(batch_size=None):
                for rows, data in zip(batch["rows"], batch["outcome"]):
                    outcome = pickle.loads(data)
                    if isinstance(outcome, Error):
                        raise outcome
                    advance(int(rows))
                    yield from outcome
        except ray.exceptions.RayError as error:
            raise AbortedError(f"Ray gave up; run the command again to go on. {error}") from None
    if not all(job.folder.is_done(piece.number) for piece in pieces):
        raise FailedPreconditionError(
            f"the workers do not share {request.output} with this machine"
        )


class _Worker:
    def __init__(self, request: Request, model_digest: str, surveys: Sequence[Survey]) -> None:
        self._request = request
        self._digest = model_digest
        self._surveys = surveys
        self._job: Job | None = None

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        piece = Piece(**{name: int(value) for name, value in row.items()})
        outcome: list[Fault] | Error
        try:
            outcome = self._loaded().process(piece, self._surveys[piece.source])[:_REPORTED_FAULTS]
        except Error as error:
            outcome = error.within("on a worker")
        return {"rows": piece.rows, "outcome": pickle.dumps(outcome)}

    def _loaded(self) -> Job:
        if self._job is None:
            self._job = Job(self._request)
        if self._job.model_digest != self._digest:
            raise FailedPreconditionError(f"{self._request.model} is a different model there")
        return self._job


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    # Ray's native code prints remarks for its own developers, as errors, in every job.
    quiet = {"RAY_BACKEND_LOG_LEVEL": os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")}
    place = private_environment() if address == LOCAL else contextlib.nullcontext()
    with _environment(quiet), place:
        import ray
        import ray.data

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
