"""Runs the rows of concurrent requests together."""

import asyncio
from collections.abc import Hashable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorlet.serving.config import Settings
from tensorlet.serving.metrics import Metrics
from tensorlet.serving.servable import Arrays, Job


def batch_sizes(largest: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12 and so on. Batches are filled up to these, as each size needs a plan."""
    sizes = {base << shift for base in (1, 3) for shift in range(largest.bit_length())}
    return [*sorted(size for size in sizes if size < largest), largest]


def rows_of(job: Job) -> int | None:
    """How many rows the job would add to a batch; None if it has to run alone."""
    counts = {array.shape[:1] for array in job.inputs.values()}
    if len(counts) != 1 or counts & {(), (0,)} or not job.endpoint.takes_batches:
        return None
    return counts.pop()[0]


@dataclass(frozen=True)
class _Member:
    job: Job
    rows: int
    deadline: float
    reply: asyncio.Future[Any]


class Batcher:
    """Jobs of one kind gather for a moment, or for as long as the batch before them runs."""

    def __init__(self, settings: Settings, workers: Executor, metrics: Metrics) -> None:
        self._settings = settings
        self._sizes = batch_sizes(settings.max_batch)
        self._workers = workers
        self._metrics = metrics
        self._queues: dict[Hashable, list[_Member]] = {}
        self._drains: dict[Hashable, asyncio.Task[None]] = {}

    async def answer(self, job: Job, rows: int, deadline: float) -> Any:
        row_shapes = frozenset((key, array.shape[1:]) for key, array in job.inputs.items())
        kind = (job.endpoint, job.outputs, row_shapes)
        member = _Member(job, rows, deadline, asyncio.get_running_loop().create_future())
        if kind not in self._queues:
            self._queues[kind] = []
            self._drains[kind] = asyncio.create_task(self._drain(kind))
        self._queues[kind].append(member)
        return await member.reply

    async def _drain(self, kind: Hashable) -> None:
        loop = asyncio.get_running_loop()
        try:
            await asyncio.sleep(self._settings.batch_wait)
            while batch := self._take(self._queues[kind]):
                self._metrics.batch_rows.observe(
                    sum(member.rows for member in batch), batch[0].job.endpoint.servable.name
                )
                outcomes = await loop.run_in_executor(self._workers, self._run, batch)
                for member, outcome in zip(batch, outcomes):
                    if member.reply.done():
                        continue
                    if isinstance(outcome, Exception):
                        member.reply.set_exception(outcome)
                    else:
                        member.reply.set_result(outcome)
        finally:
            del self._queues[kind], self._drains[kind]

    def _take(self, queue: list[_Member]) -> list[_Member]:
        batch, room = [], self._settings.max_batch
        while queue and queue[0].rows <= room:
            member = queue.pop(0)
            if not member.reply.done():
                batch.append(member)
                room -= member.rows
        return batch

    def _run(self, batch: Sequence[_Member]) -> list[Any]:
        """Each reply or exception. If the batch fails its members run alone, to find the fault."""
        shares = self._run_together(batch) if len(batch) > 1 else None
        outcomes = []
        for index, member in enumerate(batch):
            job = member.job
            try:
                outcomes.append(job.reply(shares[index]) if shares else job.answer(member.deadline))
            except Exception as error:
                outcomes.append(error)
        return outcomes

    def _run_together(self, batch: Sequence[_Member]) -> list[Arrays] | None:
        ends = np.cumsum([member.rows for member in batch]).tolist()
        size = next(size for size in self._sizes if size >= ends[-1])
        inputs = {}
        for key in batch[0].job.inputs:
            parts = [member.job.inputs[key] for member in batch]
            inputs[key] = np.concatenate(parts + [parts[0][:1]] * (size - ends[-1]))
        try:
            results = replace(batch[0].job, inputs=inputs).results(max(x.deadline for x in batch))
        except Exception:
            return None
        if any(array.shape[:1] != (size,) for array in results.values()):
            return None
        return [
            {key: array[end - member.rows : end] for key, array in results.items()}
            for member, end in zip(batch, ends)
        ]
