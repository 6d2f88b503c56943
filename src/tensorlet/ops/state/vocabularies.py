"""The text files from which tables are filled."""

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, OutOfRangeError
from tensorlet.core.spec import Array
from tensorlet.ops.state.files import read_file
from tensorlet.ops.text.arrays import quoted, strings
from tensorlet.ops.text.numbers import parse_numbers

WHOLE_LINE, LINE_NUMBER = -2, -1


class Vocabulary:
    """The first `size` lines of a file, or all of them for -1.

    The bytes are taken as TensorFlow takes them, since the model was trained on its ids: carriage
    returns are dropped wherever they stand, and a byte order mark is part of the first line.
    """

    def __init__(self, context: KernelContext, filename: bytes, size: int) -> None:
        if not filename:
            raise InvalidArgumentError("the vocabulary's file name is empty")
        self.name = quoted(filename, limit=1000)
        lines = read_file(context, filename).replace(b"\r", b"").split(b"\n")
        if not lines[-1]:
            lines.pop()
        if len(lines) < size:
            raise InvalidArgumentError(f"{self.name} has {len(lines)} lines, not {size}")
        self.lines = lines if size < 0 else lines[:size]
        if not self.lines:
            raise OutOfRangeError(f"{self.name} has no lines")
        if b"" in self.lines:
            raise InvalidArgumentError(f"line {self.lines.index(b'') + 1} of {self.name} is empty")

    def column(self, index: int, dtype: DType, delimiter: bytes, offset: int) -> Array:
        if index == LINE_NUMBER:
            if dtype is not dtypes.int64:
                raise InvalidArgumentError(f"line numbers are int64, but the table wants {dtype}")
            return np.arange(len(self.lines), dtype=np.int64) + offset
        if index == WHOLE_LINE and dtype.is_floating:
            raise InvalidArgumentError(f"whole lines cannot be read as {dtype}")
        texts = self.lines if index == WHOLE_LINE else self._fields(index, delimiter)
        if dtype is dtypes.string:
            return strings(texts)
        if not (dtype.is_integer or dtype.is_floating):
            raise InvalidArgumentError(f"a text file cannot hold {dtype} values")
        try:
            return parse_numbers(texts, dtype)
        except InvalidArgumentError as error:
            raise error.within(self.name) from None

    def _fields(self, index: int, delimiter: bytes) -> list[bytes]:
        rows = [line.split(delimiter) for line in self.lines]
        for number, row in enumerate(rows, 1):
            if len(row) <= index:
                raise InvalidArgumentError(
                    f"line {number} of {self.name} has {len(row)} columns, so no column {index}"
                )
        return [row[index] for row in rows]
