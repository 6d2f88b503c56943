"""Ragged tensors, with the methods and operators of TensorFlow's."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, InvalidValueError
from tensorlet.core.shapes import TensorShape
from tensorlet.everyday.creation import cast, sequence_mask
from tensorlet.everyday.support import known_rank
from tensorlet.models.objects.sparse import CompositeTensor, SparseTensor, zero_of


def _longs(value: Any) -> Any:
    return cast(convert(value, dtypes.int64), dtypes.int64)


def _shape(x: Any) -> Any:
    return raw.Shape(x, out_type=dtypes.int64)


def _indices(count: Any) -> Any:
    return raw.Range(np.int64(0), _longs(count), np.int64(1))


def length_of(x: Any) -> Any:
    """The first length of a ragged or a dense tensor, as an int64 tensor."""
    return x.nrows() if isinstance(x, RaggedTensor) else _shape(x)[0]


def as_rows(value: Any) -> Any:
    """A ragged tensor as it is, and anything else as a tensor."""
    return value if isinstance(value, RaggedTensor) else convert(value)


def require(condition: Any, message: str) -> None:
    """Fails now if it can tell, and otherwise when the graph runs."""
    holds = raw.All(raw.Reshape(condition, [-1]), 0)
    if holds.graph is not None:
        raw.Assert(holds, [message])
    elif not holds:
        raise InvalidArgumentError(message)


class RaggedTensor(CompositeTensor):
    """Rows of different lengths: row i is `values[row_splits[i] : row_splits[i + 1]]`."""

    __array_priority__ = 101
    __array_ufunc__ = None

    def __init__(self, values: Any, row_splits: Any, uniform_row_length: int | None = None) -> None:
        self.values = as_rows(values)
        self.row_splits = convert(row_splits, dtypes.int64)
        self.uniform_row_length = uniform_row_length

    # Factories

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, name: str | None = None, validate: bool = True
    ) -> "RaggedTensor":
        made = cls(values, row_splits)
        if validate:
            splits = _longs(made.row_splits)
            ends = raw.Equal([splits[0], splits[-1]], [0, length_of(made.values)])
            require(
                raw.ConcatV2([ends, splits[1:] >= splits[:-1]], 0),
                "the rows must follow each other from the first value to the last",
            )
        return made

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: Any, name: str | None = None, validate: bool = True
    ) -> "RaggedTensor":
        splits = raw.Pad(raw.Cumsum(convert(row_lengths, dtypes.int64), 0), [[1, 0]])
        return cls.from_row_splits(values, splits, validate=validate)

    @classmethod
    def from_row_starts(
        cls, values: Any, row_starts: Any, name: str | None = None, validate: bool = True
    ) -> "RaggedTensor":
        splits = raw.ConcatV2([_longs(row_starts), length_of(as_rows(values))[None]], 0)
        return cls.from_row_splits(values, splits, validate=validate)

    @classmethod
    def from_row_limits(
        cls, values: Any, row_limits: Any, name: str | None = None, validate: bool = True
    ) -> "RaggedTensor":
        return cls.from_row_splits(values, raw.Pad(_longs(row_limits), [[1, 0]]), validate=validate)

    @classmethod
    def from_value_rowids(
        cls,
        values: Any,
        value_rowids: Any,
        nrows: Any = None,
        name: str | None = None,
        validate: bool = True,
    ) -> "RaggedTensor":
        ids = _longs(value_rowids)
        if validate:
            require(ids[1:] >= ids[:-1], "value_rowids must be sorted")
        if nrows is None:
            nrows = raw.Max(raw.Pad(ids + 1, [[1, 0]]), 0)
        splits = raw.LowerBound(ids[None], _indices(nrows + 1)[None], out_type=dtypes.int64)[0]
        return cls.from_row_splits(values, splits, validate=validate)

    @classmethod
    def from_uniform_row_length(
        cls,
        values: Any,
        uniform_row_length: Any,
        nrows: Any = None,
        validate: bool = True,
        name: str | None = None,
    ) -> "RaggedTensor":
        values, length = as_rows(values), _longs(uniform_row_length)
        nrows = length_of(values) // raw.Maximum(length, 1) if nrows is None else nrows
        made = cls.from_row_splits(values, _indices(nrows + 1) * length, validate=validate)
        made.uniform_row_length = None if length.spec.value is None else int(length.spec.value)
        return made

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Any, name: Any = None, validate: bool = True
    ) -> Any:
        build = functools.partial(cls.from_row_splits, validate=validate)
        return functools.reduce(build, reversed(nested_row_splits), flat_values)

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Any, name: Any = None, validate: bool = True
    ) -> Any:
        build = functools.partial(cls.from_row_lengths, validate=validate)
        return functools.reduce(build, reversed(nested_row_lengths), flat_values)

    @classmethod
    def from_tensor(
        cls,
        tensor: Any,
        lengths: Any = None,
        padding: Any = None,
        ragged_rank: int = 1,
        name: str | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> "RaggedTensor":
        """The rows of a tensor, cut to `lengths` or without the `padding` at their ends."""
        x = convert(tensor)
        if (x.rank is not None and x.rank <= ragged_rank) or ragged_rank < 1:
            raise InvalidValueError(f"{x.spec} cannot have {ragged_rank} ragged axes")
        shape = _shape(x)
        merged = raw.Reshape(x, raw.ConcatV2([[shape[0] * shape[1]], shape[2:]], 0))
        if ragged_rank > 1 or (lengths is None and padding is None):
            if ragged_rank > 1:
                merged = cls.from_tensor(merged, lengths, padding, ragged_rank - 1)
            made = cls(merged, _indices(shape[0] + 1) * shape[1], x.spec.dim(1))
            return made.with_row_splits_dtype(row_splits_dtype)
        if lengths is None:
            is_kept = raw.Any(raw.NotEqual(x, padding), raw.Range(2, raw.Rank(x), 1))
            ends = cast(is_kept, dtypes.int64) * (_indices(shape[1]) + 1)
            lengths = raw.Max(ends, 1)
        lengths = raw.ClipByValue(_longs(lengths), 0, shape[1])
        kept = merged[raw.Reshape(sequence_mask(lengths, shape[1]), [-1])]
        made = cls.from_row_lengths(kept, lengths, validate=False)
        return made.with_row_splits_dtype(row_splits_dtype)

    @classmethod
    def from_sparse(cls, st_input: SparseTensor, name: str | None = None) -> "RaggedTensor":
        if st_input.shape.rank not in (2, None):
            raise InvalidValueError("only a sparse matrix can become a ragged tensor")
        indices, values, shape = st_input.components
        made = cls.from_value_rowids(values, indices[:, 0], shape[0])
        require(raw.Equal(made.positions(), indices[:, 1]), "the sparse rows have gaps")
        return made

    # Parts

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        splits = self.row_splits.shape[0]
        return TensorShape([splits and splits - 1, self.uniform_row_length]) + self.values.shape[1:]

    @property
    def ragged_rank(self) -> int:
        return len(self.nested_row_splits)

    @property
    def flat_values(self) -> Any:
        return getattr(self.values, "flat_values", self.values)

    @property
    def nested_row_splits(self) -> tuple[Any, ...]:
        return self.row_splits, *getattr(self.values, "nested_row_splits", ())

    @property
    def components(self) -> list[Any]:
        return [self.flat_values, *self.nested_row_splits]

    def with_components(self, components: list[Any]) -> "RaggedTensor":
        values, splits, *inner = components
        values = self.values.with_components([values, *inner]) if inner else values
        return RaggedTensor(values, splits, self.uniform_row_length)

    def nrows(self, out_type: Any = None, name: str | None = None) -> Any:
        return raw.Size(self.row_splits, out_type=out_type or dtypes.int64) - 1

    def row_starts(self, name: str | None = None) -> Any:
        return self.row_splits[:-1]

    def row_limits(self, name: str | None = None) -> Any:
        return self.row_splits[1:]

    def row_lengths(self, axis: int = 1, name: str | None = None) -> Any:
        axis = shapes.checked_axis(axis, known_rank(self, "row_lengths"))
        if axis < 2:
            return self.row_limits() - self.row_starts() if axis else self.nrows()
        if isinstance(self.values, RaggedTensor):
            return self.with_values(self.values.row_lengths(axis - 1))
        shape = _shape(self.values)
        return self.with_values(raw.Fill(shape[: axis - 1], shape[axis - 1]))

    def nested_row_lengths(self, name: str | None = None) -> tuple[Any, ...]:
        return tuple(splits[1:] - splits[:-1] for splits in self.nested_row_splits)

    def value_rowids(self, name: str | None = None) -> Any:
        places = _indices(self.row_splits[-1])[None]
        limits = _longs(self.row_limits())[None]
        return raw.UpperBound(limits, places, out_type=self.row_splits.dtype)[0]

    def positions(self) -> Any:
        """For each of `values`, its index within its row."""
        starts = raw.GatherV2(_longs(self.row_splits), self.value_rowids(), 0)
        return _indices(self.row_splits[-1]) - starts

    def bounding_shape(self, axis: Any = None, name: Any = None, out_type: Any = None) -> Any:
        longest = [raw.Maximum(raw.Max(_longs(x), 0), 0) for x in self.nested_row_lengths()]
        shape = raw.ConcatV2([[self.nrows(), *longest], _shape(self.flat_values)[1:]], 0)
        shape = cast(shape, out_type or self.row_splits.dtype)
        return shape if axis is None else raw.GatherV2(shape, axis, 0)

    def with_values(self, new_values: Any) -> "RaggedTensor":
        return RaggedTensor(new_values, self.row_splits, self.uniform_row_length)

    def with_flat_values(self, new_values: Any) -> "RaggedTensor":
        if isinstance(self.values, RaggedTensor):
            new_values = self.values.with_flat_values(new_values)
        return self.with_values(new_values)

    def with_row_splits_dtype(self, dtype: Any) -> "RaggedTensor":
        values = self.values
        if isinstance(values, RaggedTensor):
            values = values.with_row_splits_dtype(dtype)
        return RaggedTensor(values, cast(self.row_splits, dtype), self.uniform_row_length)

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        rank = known_rank(self, "merge_dims")
        outer, inner = (shapes.checked_axis(axis, rank) for axis in (outer_axis, inner_axis))
        if outer > inner:
            raise InvalidValueError(f"the axis {outer_axis} comes after {inner_axis}")
        return functools.reduce(_merged_with_next, [outer] * (inner - outer), self)

    # Conversions

    def to_list(self) -> list[Any]:
        items = np.asarray(self.flat_values).tolist()
        for row_splits in reversed(self.nested_row_splits):
            items = [items[start:end] for start, end in pairwise(np.asarray(row_splits))]
        return items

    def numpy(self) -> Any:
        """An array of the rows; of objects, if their lengths differ."""
        is_nested = isinstance(self.values, RaggedTensor)
        values = self.values.numpy() if is_nested else np.asarray(self.values)
        rows = [values[start:end] for start, end in pairwise(np.asarray(self.row_splits))]
        if len({row.shape for row in rows}) > 1:
            return np.fromiter(rows, object, len(rows))
        return np.array(rows) if rows else np.zeros((0, 0, *values.shape[1:]), values.dtype)

    def to_tensor(self, default_value: Any = None, name: Any = None, shape: Any = None) -> Any:
        """The rows, padded to the longest, or padded and cut to `shape`."""
        splits = list(self.nested_row_splits)
        if shape is None or isinstance(shape, TensorShape | list | tuple):
            given = self.shape if shape is None or shape == TensorShape(None) else shape
            shape = -1 if given == TensorShape(None) else [-1 if n is None else n for n in given]
        return raw.RaggedTensorToTensor(
            cast(convert(shape, dtypes.int64), splits[0].dtype),
            self.flat_values,
            zero_of(self.dtype) if default_value is None else default_value,
            splits,
            row_partition_types=["ROW_SPLITS"] * len(splits),
        )

    def to_sparse(self, name: str | None = None) -> SparseTensor:
        splits = list(self.nested_row_splits)
        return SparseTensor(*raw.RaggedTensorToSparse(splits, self.flat_values))

    def __repr__(self) -> str:
        if any(part.graph is not None for part in self.components):
            return f"tf.RaggedTensor(values={self.values!r}, row_splits={self.row_splits!r})"
        return f"<tf.RaggedTensor {self.to_list()}>"

    # Indexing

    def take_rows(self, indices: Any) -> Any:
        """The rows at a vector of indices."""
        splits, values = raw.RaggedGather(
            list(self.nested_row_splits),
            self.flat_values,
            indices,
            OUTPUT_RAGGED_RANK=self.ragged_rank,
        )
        made = RaggedTensor.from_nested_row_splits(values, splits, validate=False)
        made.uniform_row_length = self.uniform_row_length
        return made

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(int(self.nrows())))

    def __getitem__(self, key: Any) -> Any:
        keys = list(key) if isinstance(key, tuple | list) else [key]
        if any(item is ... for item in keys):
            place = [item is ... for item in keys].index(True)
            used = sum(item is not None for item in keys) - 1
            keys[place : place + 1] = [slice(None)] * (known_rank(self, "`...`") - used)
        if not keys:
            return self
        first, *rest = keys
        if first is None:
            inner = self[tuple(rest)]
            return RaggedTensor.from_uniform_row_length(
                inner, inner.shape[0] or length_of(inner), 1
            )
        if isinstance(first, slice):
            rows = self if first == slice(None) else self.take_rows(_indices(self.nrows())[first])
            return rows._indexed_within_rows(rest)
        count = self.shape[0]
        if isinstance(first, int) and count is not None and not -count <= first < count:
            raise IndexError(f"the row {first} is out of range")
        row = self.values[self.row_starts()[first] : self.row_limits()[first]]
        return row[tuple(rest)] if rest else row

    def _indexed_within_rows(self, keys: Sequence[Any]) -> Any:
        if not keys:
            return self
        first, *rest = keys
        if first is None:
            return RaggedTensor.from_uniform_row_length(self._indexed_within_rows(rest), 1)
        if not isinstance(first, slice):
            if self.uniform_row_length is None:
                raise InvalidValueError("cannot index into a ragged axis: some rows may be shorter")
            places = self.row_starts() + range(self.uniform_row_length)[first]
            return take(self.values, places)[(slice(None), *rest)]
        rows = self if first == slice(None) else self._sliced_rows(first)
        return rows.with_values(rows.values[(slice(None), *rest)]) if rest else rows

    def _sliced_rows(self, key: slice) -> "RaggedTensor":
        step = 1 if key.step is None else operator.index(key.step)
        lengths, starts = _longs(self.row_lengths()), _longs(self.row_starts())
        least = 0 if step > 0 else -1
        most = lengths + least

        def bound(index: Any, default: Any) -> Any:
            if index is None:
                return starts + default
            index = _longs(index)
            index = raw.SelectV2(index < 0, index + lengths, index)
            return starts + raw.Minimum(raw.Maximum(index, least), most)

        first, last = (least, most) if step > 0 else (most, least)
        splits, places = raw.RaggedRange(bound(key.start, first), bound(key.stop, last), step)
        return RaggedTensor(take(self.values, places), splits)


def take(x: Any, indices: Any) -> Any:
    """The rows of a ragged or a dense tensor at a vector of indices."""
    return x.take_rows(indices) if isinstance(x, RaggedTensor) else raw.GatherV2(x, indices, 0)


def _merged_with_next(x: Any, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        shape = _shape(x)
        merged = [shape[axis] * shape[axis + 1]]
        return raw.Reshape(x, raw.ConcatV2([shape[:axis], merged, shape[axis + 2 :]], 0))
    if axis != 1:
        return x.with_values(_merged_with_next(x.values, axis - 1)) if axis else x.values
    inner = x.values if isinstance(x.values, RaggedTensor) else RaggedTensor.from_tensor(x.values)
    return RaggedTensor(inner.values, raw.GatherV2(inner.row_splits, x.row_splits, 0))


def _spread(x: Any, like: Any) -> Any:
    """`x` broadcast so that it lines up with the flat values of `like`."""
    if not isinstance(like, RaggedTensor):
        return x
    if isinstance(x, RaggedTensor):
        if x.row_splits is not like.row_splits:
            same = raw.Equal(_longs(x.row_splits), _longs(like.row_splits))
            require(same, "the rows of the two ragged tensors differ in length")
        return _spread(x.values, like.values)
    if np.isscalar(x) or (x := convert(x, like.dtype)).rank < like.flat_values.rank:
        return x
    if x.rank > like.rank:
        raise InvalidValueError(f"cannot broadcast {x.spec} with a ragged tensor of {like.shape}")
    if x.rank < like.rank:
        x = x[(None,) * (like.rank - x.rank)]
    rows, columns = _shape(x)[0], _shape(x)[1]
    fits = raw.Equal(columns, 1) | raw.Equal(columns, _longs(like.row_lengths()))
    fits &= raw.Equal(rows, 1) | raw.Equal(rows, like.nrows())
    require(fits, "a tensor cannot be broadcast to the rows of a ragged one")
    places = _longs(like.value_rowids()) % rows * columns + like.positions() % columns
    return _spread(take(_merged_with_next(x, 0), places), like.values)


def elementwise(function: Callable[..., Any], *operands: Any) -> RaggedTensor:
    """`function` of tensors that broadcast together, of which some are ragged."""
    ragged = (x for x in operands if isinstance(x, RaggedTensor))
    like = max(ragged, key=operator.attrgetter("ragged_rank"))
    return like.with_flat_values(function(*(_spread(x, like) for x in operands)))


def _add_operator(name: str) -> None:
    function = getattr(operator, f"__{name}__")

    def forward(*operands: Any) -> Any:
        is_unlike = name in ("eq", "ne") and operands[1] is None
        return NotImplemented if is_unlike else elementwise(function, *operands)

    setattr(RaggedTensor, f"__{name}__", forward)
    if hasattr(int, f"__r{name}__"):
        setattr(RaggedTensor, f"__r{name}__", lambda self, x: elementwise(function, x, self))


for _name in (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"),
    *("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"),
):
    _add_operator(_name)
