"""Runs the model over rows, in batches, and sets the bad rows aside."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from tensorlet.batch import columns
from tensorlet.batch.feeding import Feeder, fixed_batch, has_row_axis
from tensorlet.batch.sources.base import Rows
from tensorlet.core import errors
from tensorlet.core.spec import Array
from tensorlet.feeds.opened import Entry
from tensorlet.feeds.ports import Port

Arrays = dict[str, Array]

_BATCH_BYTES = 4 << 20
_LARGEST_BATCH = 1024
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
    def __init__(self, entry: Entry, names: Mapping[str, str], batch_size: int | None) -> None:
        """`names` maps the columns to add to the keys of the outputs."""
        self._entry = entry
        self._names = names
        self._batch_size = batch_size

    def score(
        self, rows: Rows, feeders: Sequence[Feeder], advance: Callable[[int], object]
    ) -> pa.Table | None:
        """The good rows with their outputs, if there are any. The rest join `rows.faults`."""
        candidates = [index for index in range(len(rows.places)) if index not in rows.faults]
        advance(len(rows.faults))
        size = self._rows_per_batch(feeders, rows)
        scored: list[int] = []
        tables = []
        for start in range(0, len(candidates), size):
            batch = candidates[start : start + size]
            for indices, feed in _feeds(rows, batch, feeders):
                for good, results in self._run(indices, feed, feeders, rows.faults):
                    scored += good
                    arrays = {name: results[key] for name, key in self._names.items()}
                    tables.append(
                        pa.table({k: columns.from_numpy(k, x) for k, x in arrays.items()})
                    )
            advance(len(batch))
        if not scored:
            return None
        if len({table.schema for table in tables}) > 1:
            raise errors.InvalidValueError("the rank of the model's outputs varies from row to row")
        return _side_by_side(rows.table.take(sorted(scored)), pa.concat_tables(tables), scored)

    def _takes_batches(self, feeders: Sequence[Feeder]) -> bool:
        ports = [*(feeder.port for feeder in feeders), *self._entry.outputs.values()]
        are_open = all(port.shape is None or port.shape[:1] == (None,) for port in ports)
        return are_open and all(feeder.has_row_axis for feeder in feeders)

    def _rows_per_batch(self, feeders: Sequence[Feeder], rows: Rows) -> int:
        if self._batch_size:
            return self._batch_size
        size = sum(row_bytes(feeder.port) for feeder in feeders)
        size += rows.table.nbytes // len(rows.places)
        # Halves of a power of two need few plans, when a bad row has to be found.
        return min(_LARGEST_BATCH, 1 << max((_BATCH_BYTES // size).bit_length() - 1, 0))

    def _run(
        self, indices: list[int], feed: Arrays, feeders: Sequence[Feeder], faults: dict[int, str]
    ) -> Iterator[tuple[list[int], Arrays]]:
        """Halves a batch that fails, until the rows at fault stand alone."""
        takes_batches = self._takes_batches(feeders)
        fixed = _fixed_rows(feed, feeders)
        every, step = range(len(indices)), fixed or len(indices)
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
                elif takes_batches:
                    results = self._run_many(part, len(span))
            except _FAULTS_OF_A_ROW as error:
                if len(span) == 1:
                    faults[indices[span.start]] = error.message
            if results is not None:
                yield indices[span.start : span.stop], self._without_unit_columns(results)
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

    def _without_unit_columns(self, results: Arrays) -> Arrays:
        """An output of shape [rows, 1] becomes a column of scalars."""
        for key, array in results.items():
            declared = self._entry.outputs[key].shape
            if array.shape[1:] == (1,) and (not declared or declared[-1] == 1):
                results[key] = array[:, 0]
        return results


def _fixed_rows(feed: Arrays, feeders: Sequence[Feeder]) -> int | None:
    """The size of an input's fixed batch, if the rows are items of that and not the whole."""
    ports = (x.port for x in feeders if feed[x.port.key].ndim == len(x.port.shape or ()))
    return next(filter(None, map(fixed_batch, ports)), None)


def _feeds(
    rows: Rows, indices: list[int], feeders: Sequence[Feeder]
) -> Iterator[tuple[list[int], Arrays]]:
    """The rows that can be fed, in groups of the same shapes."""
    stacks = [feeder.stacked(rows, indices) for feeder in feeders]
    keys = [feeder.port.key for feeder in feeders]
    if all(stack is not None for stack in stacks):
        yield indices, {key: stack for key, stack in zip(keys, stacks) if stack is not None}
        return
    cells = [x.cells(rows, indices) if stack is None else [] for x, stack in zip(feeders, stacks)]
    groups: dict[object, dict[int, list[Array]]] = defaultdict(dict)
    for at, index in enumerate(indices):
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
        yield list(group), dict(zip(keys, map(np.concatenate, zip(*group.values()))))


def _side_by_side(table: pa.Table, outputs: pa.Table, scored: Sequence[int]) -> pa.Table:
    outputs = outputs.take(np.argsort(scored))
    for name, column in zip(outputs.column_names, outputs.columns):
        while name in table.column_names:
            name += "_output"
        table = table.append_column(name, column)
    return table
