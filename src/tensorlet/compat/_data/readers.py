"""The datasets that read files."""

import csv
import gzip
import io
import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from tensorlet.compat._api.io import as_default
from tensorlet.compat._conventions import op_function
from tensorlet.compat._data.dataset import AUTOTUNE, Dataset, apply_op, as_paths
from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, isolated, raw
from tensorlet.core.errors import InvalidValueError, listing
from tensorlet.formats import files
from tensorlet.models.objects.structures import TensorSpec

_STRING = TensorSpec((), dtypes.string)


class _FileDataset(Dataset):
    @op_function
    def _read(self, filenames: Any, at_once: int | None, read: Callable[[Any], Dataset]) -> None:
        """`filenames` may be a dataset. `at_once` files take turns to give a record."""
        if not isinstance(filenames, Dataset):
            filenames = raw.Reshape(convert(as_paths(filenames), dtypes.string), [-1])
            if at_once is None:
                vars(self).update(vars(read(filenames)))
                return
            filenames = Dataset.from_tensor_slices(filenames)
        if at_once is None:
            made = filenames.flat_map(read)
        else:
            made = filenames.interleave(read, at_once, num_parallel_calls=at_once)
        vars(self).update(vars(made))


class TextLineDataset(_FileDataset):
    _op_type = "TextLineDataset"

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
    ) -> None:
        settings = "" if compression_type is None else compression_type, buffer_size or 0
        self._read(
            filenames, num_parallel_reads, lambda x: apply_op(self._op_type, _STRING, x, *settings)
        )


class TFRecordDataset(TextLineDataset):
    _op_type = "TFRecordDataset"


class FixedLengthRecordDataset(_FileDataset):
    def __init__(
        self,
        filenames: Any,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        buffer_size: int | None = None,
        compression_type: str | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
    ) -> None:
        sizes = header_bytes or 0, record_bytes, footer_bytes or 0, buffer_size or 0

        def read(names: Any) -> Dataset:
            op_type = "FixedLengthRecordDatasetV2"
            return apply_op(op_type, _STRING, names, *sizes, compression_type or "")

        self._read(filenames, num_parallel_reads, read)


class CsvDataset(_FileDataset):
    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: str | None = None,
        buffer_size: int | None = None,
        header: bool = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Sequence[int] | None = None,
        exclude_cols: Sequence[int] | None = None,
    ) -> None:
        selected, excluded = (np.array(x or [], np.int64) for x in (select_cols, exclude_cols))
        settings = compression_type or "", buffer_size or 0, header, field_delim, use_quote_delim

        def read(names: Any) -> Dataset:
            defaults = list(map(as_default, record_defaults))
            specs = tuple(TensorSpec((), x.dtype) for x in defaults)
            columns = na_value, selected, defaults, excluded
            return apply_op("CSVDatasetV2", specs, names, *settings, *columns)

        self._read(filenames, None, read)


def _column_default(fields: Sequence[str]) -> Any:
    """A zero of the narrowest dtype that holds all the fields."""
    if not fields:
        return np.array([b""], object)
    try:
        if all(re.fullmatch(r"\s*[-+]?\d+\s*", field) for field in fields):
            for dtype in (dtypes.int32, dtypes.int64):
                if all(dtype.min <= int(field) <= dtype.max for field in fields):
                    return np.zeros(1, dtype.dtype)
        is_narrow = max(map(float, fields)) < dtypes.float32.max
    except ValueError:
        return np.array([b""], object)
    return np.zeros(1, np.float32 if is_narrow else np.float64)


def make_csv_dataset(
    file_pattern: Any,
    batch_size: int,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[Any] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> Dataset:
    """Batches of CSV rows, as a dict of columns, or as a pair of that and the labels."""
    with isolated(None):
        paths = raw.MatchingFiles(as_paths(file_pattern)).array.tolist()
    if not paths:
        raise InvalidValueError(f"no files match {file_pattern!r}")

    def rows_of(path: bytes) -> list[list[str]]:
        opener: Any = gzip.open if compression_type == "GZIP" else io.open
        quoting: Any = csv.QUOTE_MINIMAL if use_quote_delim else csv.QUOTE_NONE
        wanted = None if num_rows_for_inference is None else num_rows_for_inference + header
        with files.reporting(path.decode()), opener(path, "rt", encoding=encoding, newline="") as f:
            return list(islice(csv.reader(f, delimiter=field_delim, quoting=quoting), wanted))

    samples = [] if column_names and column_defaults else list(map(rows_of, paths))
    if column_names is None:
        if not header or len(found := {tuple(rows[0]) for rows in samples if rows}) != 1:
            raise InvalidValueError("give column_names, unless all files have the same header")
        column_names = found.pop()
    names = list(column_names)
    if unknown := {x for x in [*(select_columns or ()), label_name] if isinstance(x, str)} - {
        *names
    }:
        raise InvalidValueError(
            f"there is no column {listing(unknown)}; there are {listing(names)}"
        )
    chosen = sorted(names.index(x) if isinstance(x, str) else x for x in select_columns or names)
    if column_defaults is None:
        rows = [row for sample in samples for row in sample[header:]][:num_rows_for_inference]
        if any(len(row) != len(names) for row in rows):
            raise InvalidValueError(f"a row does not have the {len(names)} fields of the header")
        columns = ([row[i] for row in rows if row[i] != na_value] for i in chosen)
        column_defaults = list(map(_column_default, columns))

    def read(path: Any) -> Dataset:
        settings = header, field_delim, use_quote_delim, na_value, select_columns and chosen
        rows = CsvDataset(path, column_defaults, compression_type, None, *settings)
        return rows.ignore_errors() if ignore_errors else rows

    def labelled(*columns: Any) -> Any:
        features = {names[index]: column for index, column in zip(chosen, columns)}
        return features if label_name is None else (features, features.pop(label_name))

    dataset = Dataset.from_tensor_slices(paths)
    if shuffle:
        dataset = dataset.shuffle(len(paths), shuffle_seed)
    dataset = dataset.interleave(read, num_parallel_reads or 1, num_parallel_calls=AUTOTUNE)
    if shuffle:
        dataset = dataset.shuffle(shuffle_buffer_size, shuffle_seed)
    return dataset.repeat(num_epochs).batch(batch_size, num_epochs is None).map(labelled)
