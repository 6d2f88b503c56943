"""Datasets of the lines and records of files, as far as the run's file policy allows."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tensorlet.core import dtypes, limits, registry
from tensorlet.core.binding import complete_attrs
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import DataLossError, Error, InvalidArgumentError, listing
from tensorlet.core.kernel import Kernel
from tensorlet.core.registry import op
from tensorlet.core.resources import box
from tensorlet.core.spec import Array
from tensorlet.formats import files, records
from tensorlet.ops.datasets.base import (
    UNKNOWN,
    Dataset,
    DatasetOp,
    Element,
    Encoding,
    Iteration,
    positive,
    scalar,
    stepping,
)
from tensorlet.ops.text.arrays import flat, strings
from tensorlet.ops.text.csv import DecodeCSV

_COMPRESSIONS = (b"", b"ZLIB", b"GZIP")
_CHUNK_BYTES = 1 << 18


class _Strings(Encoding):
    """An item is the bytes of a scalar."""

    def element(self, iteration: Iteration, item: bytes) -> Element:
        return (box(item),)

    def batch(self, iteration: Iteration, items: list[bytes]) -> Element:
        return (strings(items),)

    def nbytes(self, items: Any) -> int:
        return sum([len(item) + 48 for item in items])


_STRINGS = _Strings()


def _of_files(
    filenames: Array,
    read: Callable[[Path], Iterator[Any]],
    element_dtypes: Sequence[DType] = (dtypes.string,),
    encoding: Encoding = _STRINGS,
) -> Dataset:
    """What `read` finds in each file. After an error it goes on with the next file."""
    if filenames.ndim > 1:
        raise InvalidArgumentError("the file names must be a scalar or a vector")
    names = flat(filenames)

    def items(iteration: Iteration) -> Iterator[Any]:
        remaining = iteration.paced(names)
        found: Iterator[Any] = iter(())

        def step() -> Any:
            nonlocal found
            iteration.context.check_deadline()
            while (item := next(found, None)) is None:
                if (name := next(remaining, None)) is None:
                    return None
                found = read(iteration.context.readable(name))
            return item

        return stepping(step)

    return Dataset(element_dtypes, items, UNKNOWN, encoding)


def _is_compressed(compression_type: Array) -> bool:
    name = scalar(compression_type, "compression_type")
    if name not in _COMPRESSIONS:
        raise InvalidArgumentError(f"compression_type must be one of {listing(_COMPRESSIONS)}")
    return bool(name)


def _chunks(path: Path, is_compressed: bool) -> Iterator[bytes]:
    with files.reporting(path), path.open("rb") as file:
        if not is_compressed:
            yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
            return
        try:
            yield from records.decompressed(file, file.read(_CHUNK_BYTES))
        except (zlib.error, DataLossError) as error:
            raise DataLossError(f"{path} cannot be decompressed: {error}") from None


def _lines(path: Path, is_compressed: bool) -> Iterator[list[bytes]]:
    """The lines, many at a time, each with any carriage returns but without its line feed."""
    unfinished = bytearray()
    for chunk in _chunks(path, is_compressed):
        limits.check_deadline()
        *whole, rest = chunk.split(b"\n")
        if whole:
            whole[0] = bytes(unfinished + whole[0])
            unfinished.clear()
            yield whole
        unfinished += rest
        limits.require_memory(len(unfinished), f"a line of {path}")
    if unfinished.strip(b"\r"):
        yield [bytes(unfinished)]


@op("TextLineDataset")
class TextLineDataset(DatasetOp):
    def build(self, filenames: Array, compression_type: Array, buffer_size: Array) -> Dataset:
        is_compressed = _is_compressed(compression_type)

        def read(path: Path) -> Iterator[bytes]:
            for lines in _lines(path, is_compressed):
                yield from [line.replace(b"\r", b"") for line in lines]

        return _of_files(filenames, read)


@op("TFRecordDataset", "TFRecordDatasetV2")
class TFRecordDataset(DatasetOp):
    def build(
        self, filenames: Array, compression_type: Array, buffer_size: Array, *offsets: Array
    ) -> Dataset:
        _is_compressed(compression_type)  # The reader tells by the file's first bytes.
        if offsets and offsets[0].any():
            raise InvalidArgumentError("byte_offsets other than zero are not supported")
        return _of_files(filenames, records.read_records)


@op("FixedLengthRecordDataset", "FixedLengthRecordDatasetV2")
class FixedLengthRecordDataset(DatasetOp):
    def build(
        self,
        filenames: Array,
        header_bytes: Array,
        record_bytes: Array,
        footer_bytes: Array,
        buffer_size: Array,
        *compression_type: Array,
    ) -> Dataset:
        header, footer = scalar(header_bytes, "header_bytes"), scalar(footer_bytes, "footer_bytes")
        size = positive(record_bytes, "record_bytes")
        is_compressed = any(map(_is_compressed, compression_type))
        if min(header, footer) < 0:
            raise InvalidArgumentError("header_bytes and footer_bytes must not be negative")

        def read(path: Path) -> Iterator[bytes]:
            pending, start = bytearray(), header
            for chunk in _chunks(path, is_compressed):
                limits.check_deadline()
                pending += chunk
                limits.require_memory(len(pending) - len(chunk), f"a record of {path}")
                while start + size + footer <= len(pending):
                    yield bytes(pending[start : start + size])
                    start += size
                used = min(start, len(pending))
                del pending[:used]
                start -= used
            if start or len(pending) != footer:
                raise InvalidArgumentError(
                    f"{path} is not a header of {header} bytes, records of {size} "
                    f"and a footer of {footer}"
                )

        return _of_files(filenames, read)


def _csv_records(path: Path, is_compressed: bool, has_quotes: bool) -> Iterator[bytes]:
    """The lines, but a line break between quotes is part of its field."""
    pending: list[bytes] = []
    is_open = False
    for line in chain.from_iterable(_lines(path, is_compressed)):
        pending.append(line)
        is_open ^= has_quotes and line.count(b'"') % 2 == 1
        if not is_open:
            yield b"\n".join(pending).removesuffix(b"\r")
            pending.clear()
    if pending:
        raise InvalidArgumentError(f"{path} ends within a quoted field")


class _CsvRecords(_Strings):
    """An item is a record that is not parsed yet, so a batch is parsed in one go."""

    def __init__(self, kernel: Kernel, defaults: list[Array]) -> None:
        self._kernel = kernel
        self._defaults = defaults

    def _parse(self, iteration: Iteration, text: Array) -> Element:
        try:
            return self._kernel(iteration.context, [text, *self._defaults])
        except Error as error:
            raise error.within("CSV") from None

    def element(self, iteration: Iteration, item: bytes) -> Element:
        return self._parse(iteration, box(item))

    def batch(self, iteration: Iteration, items: list[bytes]) -> Element:
        return self._parse(iteration, strings(items))


@op("CSVDataset", "CSVDatasetV2", "ExperimentalCSVDataset")
class CSVDataset(DatasetOp):
    def build(
        self,
        filenames: Array,
        compression_type: Array,
        buffer_size: Array,
        header: Array,
        field_delim: Array,
        use_quote_delim: Array,
        na_value: Array,
        select_cols: Array,
        defaults: list[Array],
        *exclude_cols: Array,
    ) -> Dataset:
        is_compressed, has_header = _is_compressed(compression_type), scalar(header, "header")
        has_quotes = scalar(use_quote_delim, "use_quote_delim")
        selected = select_cols.ravel().tolist()
        if excluded := np.ravel(exclude_cols).tolist():
            if selected:
                raise InvalidArgumentError("give select_cols or exclude_cols, not both")
            selected = sorted(set(range(len(defaults) + len(excluded))) - set(excluded))
        signature = registry.signature_of("DecodeCSV")
        attrs = {
            "OUT_TYPE": self.output_types,
            "field_delim": scalar(field_delim, "field_delim"),
            "use_quote_delim": has_quotes,
            "na_value": scalar(na_value, "na_value"),
            "select_cols": tuple(selected),
        }
        complete_attrs(signature, attrs)
        kernel = Kernel(DecodeCSV(signature, attrs), signature, attrs)

        def read(path: Path) -> Iterator[bytes]:
            found = _csv_records(path, is_compressed, has_quotes)
            if has_header and next(found, None) is None:
                raise InvalidArgumentError(f"{path} has no header")
            return found

        return _of_files(filenames, read, self.output_types, _CsvRecords(kernel, defaults))
