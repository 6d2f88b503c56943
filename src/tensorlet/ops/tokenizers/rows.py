"""What the tokenizers share: ragged results, and models that come as tensors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from tensorlet.core.errors import OutOfRangeError
from tensorlet.core.limits import check_deadline, require_memory
from tensorlet.core.registry import Op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.ragged.partitions import check_splits, splits_of

SPLITS_TYPE = "Tsplits: {int32, int64} = 'int64'"
ANY_LENGTH = (None,)
TOKENIZING = Trait.IRREGULAR | Trait.COSTLY
"""Python takes a step for each character, so even one short text repays compiling."""
_ITEMS_BETWEEN_CHECKS = 1 << 10

_T = TypeVar("_T")


def splits_shape(texts: Spec) -> Shape:
    """Of the row splits, with a row for each text."""
    return (None if texts.size is None else texts.size + 1,)


def metered(items: Iterable[_T]) -> Iterator[_T]:
    """The items, with a look at the run's deadline now and then."""
    for count, item in enumerate(items):
        if not count % _ITEMS_BETWEEN_CHECKS:
            check_deadline()
        yield item


def as_columns(rows: Iterable[Iterable[Sequence[Any]]], *kinds: Any) -> list[Array]:
    """From rows of records: their splits, and a vector for each field, of these dtypes."""
    records: list[Sequence[Any]] = []
    lengths = []
    for row in rows:
        before = len(records)
        records.extend(metered(row))
        lengths.append(len(records) - before)
        check_deadline()
        require_memory(8 * len(records))
    columns = zip(*records) if records else [()] * len(kinds)
    return [splits_of(lengths), *(np.fromiter(x, kind, len(x)) for x, kind in zip(columns, kinds))]


def rows_of(values: Array, splits: Array) -> Iterator[list[Any]]:
    check_splits(splits, len(values))
    items = values.tolist()
    for start, stop in pairwise(splits.tolist()):
        check_deadline()
        yield items[start:stop]


def require_ids(ids: Array, count: int, first: int = 0) -> None:
    wrong = ids[(ids < np.int64(first)) | (ids >= np.int64(first + count))]
    if wrong.size:
        raise OutOfRangeError(f"the id {wrong[0]} is not in [{first}, {first + count})")


class WithModel(Op):
    """An op that takes its model as a tensor of bytes. It reads a constant one once."""

    _last: tuple[Array | None, Any] = (None, None)

    def model(self, data: Array, read: Callable[[Array], _T]) -> _T:
        known, model = self._last
        if known is not data or data.flags.writeable:
            _, model = self._last = data, read(data)
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_last"}
