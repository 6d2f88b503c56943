"""Runs the model over rows, in batches, and sets the bad rows aside."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from tensorlet.batch import columns
from tensorlet.batch.feeding import Feeder, fixed_batch, has_row_axis
from tensorlet.batch.ranking import Ranking
from tensorlet.batch.sources.base import Rows
from tensorlet.core import errors
from tensorlet.core.spec import Array
from tensorlet.inputs.opened import Entry
from tensorlet.inputs.ports import Port

Arrays = dict[str, Array]

_BATCH_BYTES = 4 << 20
_LARGEST_BATCH = 1024
_BATCHES_AT_ONCE = 16
"""Columns are converted for this many at a time."""
_OPEN_LENGTH = 256
"""A guess at a length that the model leaves open."""
_FAULTS_OF_A_ROW = (
    errors.InvalidArgumentError,
    errors.OutOfRangeError,
    errors.ResourceExhaustedError,
)


def row_bytes(port: Port) -> int:
    """An estimate."""
    dims = (None,) if port.shape is None else port.shape[has_row_axis(port) :]
    return math.prod(dim or _OPEN_LENGTH for dim in dims) * (port.dtype.size or _OPEN_LENGTH)


class Scorer:
    def __init__(
        self,
        entry: Entry,
        names: Mapping[str, str],
        batch_size: int | None,
        ranking: Ranking | None = None,
        *,
        keeps_state: bool = False,
    ) -> None:
        """`names` maps the columns to add to the keys of the outputs."""
        self._entry = entry
        self._names = names
        self._batch_size = 1 if keeps_state else batch_size
        self._ranking = ranking
        self._keeps_state = keeps_state

    def score(
        self, rows: Rows, feeders: Sequence[Feeder], advance: Callable[[int], object]
    ) -> pa.Table | None:
        """The good rows with their outputs, if there are any. The rest join `rows.faults`."""
        candidates = np.delete(np.arange(len(rows.places)), list(rows.faults))
        advance(len(rows.faults))
        size = self._rows_per_batch(feeders, rows)
        scored, outputs = [], []
        for group in [candidates] if self._keeps_state else _alike(rows, candidates, feeders):
            for start in range(0, len(group), size * _BATCHES_AT_ONCE):
                batches = group[start : start + size * _BATCHES_AT_ONCE]
                for indices, feed in _feeds(rows, batches, feeders, size):
                    for good, results in self._run(indices, feed, feeders, rows.faults):
                        scored.append(good)
                        named = {name: results[key] for name, key in self._names.items()}
                        outputs.append(self._ranking.best(named) if self._ranking else named)
                advance(len(batches))
        if not scored:
            return None
        order = np.concatenate(scored)
        added = {name: self._column(name, [x[name] for x in outputs]) for name in outputs[0]}
        return _side_by_side(rows.table, added, order)

    def _column(self, name: str, arrays: Sequence[Array]) -> pa.Array:
        """An output of shape [rows, 1] becomes a column of scalars."""
        if len({array.ndim for array in arrays}) > 1:
            raise errors.InvalidValueError(
                f"the rank of the output {name!r} varies from row to row"
            )
        if name in self._names and all(array.shape[1:] == (1,) for array in arrays):
            declared = self._entry.outputs[self._names[name]].shape
            if not declared or declared[-1] == 1:
                arrays = [array[:, 0] for array in arrays]
        runs = groupby(arrays, key=lambda array: array.shape[1:])
        return pa.concat_arrays([columns.from_numpy(name, np.concatenate([*x])) for _, x in runs])

    def _takes_batches(self, feeders: Sequence[Feeder]) -> bool:
        """Where a run changes the state, one row could see what another has written."""
        ports = [*(feeder.port for feeder in feeders), *self._entry.outputs.values()]
        are_open = all(port.shape is None or port.shape[:1] == (None,) for port in ports)
        return are_open and all(x.has_row_axis for x in feeders) and not self._entry.is_isolated

    def _rows_per_batch(self, feeders: Sequence[Feeder], rows: Rows) -> int:
        if self._batch_size:
            return self._batch_size
        size = sum(row_bytes(feeder.port) for feeder in feeders)
        size += rows.table.nbytes // len(rows.places)
        # Halves of a power of two need few plans, when a bad row has to be found.
        return min(_LARGEST_BATCH, 1 << max((_BATCH_BYTES // size).bit_length() - 1, 0))

    def _run(
        self, indices: Array, feed: Arrays, feeders: Sequence[Feeder], faults: dict[int, str]
    ) -> Iterator[tuple[Array, Arrays]]:
        """Halves a batch that fails, until the rows at fault stand alone."""
        takes_batches = self._takes_batches(feeders)
        fixed = _fixed_rows(feed, feeders)
        every, step = range(len(indices)), fixed or (len(indices) if takes_batches else 1)
        pending = [every[start : start + step] for start in reversed(every[::step])]
        while pending:
            span = pending.pop()
            part = {key: array[span.start : span.stop] for key, array in feed.items()}
            results = None
            try:
                if fixed:
                    results = self._run_filled(part, len(span), fixed)
                elif len(span) == 1:
                    results = self._run_one(part, feeders)
                else:
                    results = self._run_many(part, len(span))
            except _FAULTS_OF_A_ROW as error:
                if len(span) == 1:
                    faults[int(indices[span.start])] = error.message
            if results is not None:
                yield indices[span.start : span.stop], results
            elif len(span) > 1:
                pending += [span[len(span) // 2 :], span[: len(span) // 2]]

    def _run_many(self, feed: Arrays, count: int) -> Arrays | None:
        results = self._entry.run(feed)
        return results if all(x.shape[:1] == (count,) for x in results.values()) else None

    def _run_filled(self, feed: Arrays, count: int, size: int) -> Arrays:
        """Repeats the rows until they fill a batch of the size that the model demands."""
        results = self._run_many({k: x[np.arange(size) % count] for k, x in feed.items()}, size)
        if results is None:
            raise errors.InvalidValueError(
                f"the model takes {size} rows, but does not give as many"
            )
        return {key: array[:count] for key, array in results.items()}

    def _run_one(self, feed: Arrays, feeders: Sequence[Feeder]) -> Arrays:
        """An input or output without an axis for rows is the row's as a whole."""
        for feeder in feeders:
            if not feeder.has_row_axis:
                feed[feeder.port.key] = feed[feeder.port.key][0, ...]
        has_rows = any(feeder.has_row_axis for feeder in feeders)
        return {
            key: array if self._is_one_row(key, array, has_rows) else array[None]
            for key, array in self._entry.run(feed).items()
        }

    def _is_one_row(self, key: str, array: Array, inputs_have_rows: bool) -> bool:
        declared = self._entry.outputs[key].shape or ()
        return array.shape[:1] == (1,) and (inputs_have_rows or declared[:1] == (1,))


def _fixed_rows(feed: Arrays, feeders: Sequence[Feeder]) -> int | None:
    """The size of an input's fixed batch, if the rows are items of that and not the whole."""
    ports = (x.port for x in feeders if feed[x.port.key].ndim == len(x.port.shape or ()))
    return next(filter(None, map(fixed_batch, ports)), None)


def _alike(rows: Rows, indices: Array, feeders: Sequence[Feeder]) -> list[Array]:
    """Groups the rows by their lists' lengths and their gaps, so that most can be stacked."""
    lengths = [x[indices] for feeder in feeders for x in feeder.row_lengths(rows)]
    varying = [x for x in lengths if x.min() != x.max()]
    if not varying:
        return [indices]
    order = np.lexsort(varying)
    starts = np.flatnonzero(np.diff(np.stack(varying)[:, order]).any(axis=0)) + 1
    return np.split(indices[order], starts)


def _feeds(
    rows: Rows, indices: Array, feeders: Sequence[Feeder], size: int
) -> Iterator[tuple[Array, Arrays]]:
    """The rows that can be fed, in batches of the same shapes and of at most `size`."""
    stacks: dict[str, Any] = {x.port.key: x.stacked(rows, indices) for x in feeders}
    for start in range(0, len(indices), size):
        batch = slice(start, start + size)
        feed: dict[str, Any] = {
            k: x if x is None else np.ascontiguousarray(x[batch]) for k, x in stacks.items()
        }
        if any(array is None for array in feed.values()):
            yield from _feeds_by_cell(rows, indices[batch], feeders, feed)
        else:
            yield indices[batch], feed


def _feeds_by_cell(
    rows: Rows, indices: Array, feeders: Sequence[Feeder], feed: Mapping[str, Array | None]
) -> Iterator[tuple[Array, Arrays]]:
    stacks = list(feed.values())
    cells = [x.cells(rows, indices) if stack is None else [] for x, stack in zip(feeders, stacks)]
    groups: dict[object, dict[int, list[Array]]] = defaultdict(dict)
    for at, index in enumerate(indices.tolist()):
        try:
            values = [
                feeder.row(column[at]) if stack is None else stack[at : at + 1]
                for feeder, stack, column in zip(feeders, stacks, cells)
            ]
        except errors.Error as error:
            rows.faults[index] = error.message
        else:
            groups[tuple(value.shape for value in values)][index] = values
    for group in groups.values():
        yield np.array(list(group)), dict(zip(feed, map(np.concatenate, zip(*group.values()))))


def _side_by_side(table: pa.Table, outputs: Mapping[str, pa.Array], order: Array) -> pa.Table:
    """`order` has the row of each output."""
    good = np.sort(order)
    table, is_in_order = columns.rows_of(table, good), np.array_equal(order, good)
    for name, column in outputs.items():
        while name in table.column_names:
            name += "_output"
        table = table.append_column(name, column if is_in_order else column.take(np.argsort(order)))
    return table
