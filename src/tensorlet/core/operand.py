"""Python's operators and indexing, for graph outputs, tensors and variables alike."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import to_array
from tensorlet.core.dispatch import Symbol, convert, first_symbol, raw
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.core.shapes import TensorShape
from tensorlet.core.spec import Spec

_PLAIN_ENTRIES = frozenset({int, slice, type(None), type(Ellipsis)})


class Operand(Symbol):
    """Subclasses supply `dtype` and `spec`, and decide what `==` and `bool()` mean."""

    __slots__ = ()
    __array_priority__ = 100  # `array + operand` comes to us

    @property
    def spec(self) -> Spec:
        """What is known of it without running anything."""
        raise NotImplementedError

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.spec.shape)

    @property
    def rank(self) -> int | None:
        return self.spec.rank

    @property
    def ndim(self) -> int | None:
        return self.rank

    def __add__(self, other: Any) -> Any:
        return _add(self, self, other)

    def __radd__(self, other: Any) -> Any:
        return _add(self, other, self)

    def __sub__(self, other: Any) -> Any:
        return raw.Sub(self, other)

    def __rsub__(self, other: Any) -> Any:
        return raw.Sub(other, self)

    def __mul__(self, other: Any) -> Any:
        return raw.Mul(self, other)

    def __rmul__(self, other: Any) -> Any:
        return raw.Mul(other, self)

    def __truediv__(self, other: Any) -> Any:
        return _true_divide(self, self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _true_divide(self, other, self)

    def __floordiv__(self, other: Any) -> Any:
        return raw.FloorDiv(self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return raw.FloorDiv(other, self)

    def __mod__(self, other: Any) -> Any:
        return raw.FloorMod(self, other)

    def __rmod__(self, other: Any) -> Any:
        return raw.FloorMod(other, self)

    def __pow__(self, other: Any) -> Any:
        return raw.Pow(self, other)

    def __rpow__(self, other: Any) -> Any:
        return raw.Pow(other, self)

    def __matmul__(self, other: Any) -> Any:
        return _matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _matmul(other, self)

    def __and__(self, other: Any) -> Any:
        return (raw.LogicalAnd if self.dtype.is_bool else raw.BitwiseAnd)(self, other)

    def __or__(self, other: Any) -> Any:
        return (raw.LogicalOr if self.dtype.is_bool else raw.BitwiseOr)(self, other)

    def __xor__(self, other: Any) -> Any:
        return (raw.NotEqual if self.dtype.is_bool else raw.BitwiseXor)(self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __invert__(self) -> Any:
        return (raw.LogicalNot if self.dtype.is_bool else raw.Invert)(self)

    def __neg__(self) -> Any:
        return raw.Neg(self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        if self.dtype.is_complex:
            return raw.ComplexAbs(self, Tout=self.dtype.real_dtype)
        return raw.Abs(self)

    def __lt__(self, other: Any) -> Any:
        return raw.Less(self, other)

    def __le__(self, other: Any) -> Any:
        return raw.LessEqual(self, other)

    def __gt__(self, other: Any) -> Any:
        return raw.Greater(self, other)

    def __ge__(self, other: Any) -> Any:
        return raw.GreaterEqual(self, other)

    def __iter__(self) -> Iterator[Any]:
        shape = self.spec.shape
        if not shape or shape[0] is None:
            raise InvalidTypeError(f"cannot iterate over {self.spec}: it has no known first length")
        return (self[index] for index in range(shape[0]))

    def __getitem__(self, key: Any) -> Any:
        """Indexes as NumPy does: integers, slices, None, `...`, and one index array or mask."""
        entries = list(key) if isinstance(key, tuple) else [key]
        if _PLAIN_ENTRIES.issuperset(map(type, entries)):
            return _strided_slice(self, entries)
        fancy = [position for position, entry in enumerate(entries) if _is_array_index(entry)]
        if not fancy:
            return _strided_slice(self, entries)
        if len(fancy) > 1:
            raise InvalidValueError("an index can hold only one array; use gather_nd for more")
        return _take(self, entries, fancy[0])


def _add(typed: Operand, x: Any, y: Any) -> Any:
    return (raw.Add if typed.dtype is dtypes.string else raw.AddV2)(x, y)


def _true_divide(typed: Operand, x: Any, y: Any) -> Any:
    if typed.dtype.is_integer:
        wide = dtypes.float32 if typed.dtype.size <= 2 else dtypes.float64
        x, y = (raw.Cast(v, DstT=wide) if isinstance(v, Symbol) else v for v in (x, y))
    return raw.RealDiv(x, y)


def _matmul(x: Any, y: Any) -> Any:
    ranks = [v.rank if isinstance(v, Operand) else np.ndim(v) for v in (x, y)]
    return (raw.MatMul if ranks == [2, 2] else raw.BatchMatMulV2)(x, y)


def _is_array_index(entry: Any) -> bool:
    if isinstance(entry, Operand):
        return entry.dtype.is_bool or bool(entry.rank)
    return isinstance(entry, list | tuple | bool) or bool(getattr(entry, "ndim", 0))


def _strided_slice(x: Operand, entries: list[Any]) -> Any:
    begin, end, strides = [], [], []
    from_first = to_last = ellipsis = new_axis = shrunk = 0
    for position, entry in enumerate(entries):
        bit, start, stop, step = 1 << position, 0, 0, 1
        if isinstance(entry, slice):
            from_first |= bit * (entry.start is None)
            to_last |= bit * (entry.stop is None)
            start = 0 if entry.start is None else _index(entry.start)
            stop = 0 if entry.stop is None else _index(entry.stop)
            step = 1 if entry.step is None else _index(entry.step)
        elif entry is None:
            new_axis |= bit
        elif entry is Ellipsis:
            ellipsis |= bit
        else:
            shrunk |= bit
            start = _index(entry)
            stop = start + 1
        begin.append(start)
        end.append(stop)
        strides.append(step)
    return raw.StridedSlice(
        *(x, begin, end, strides),
        begin_mask=from_first,
        end_mask=to_last,
        ellipsis_mask=ellipsis,
        new_axis_mask=new_axis,
        shrink_axis_mask=shrunk,
    )


def _index(item: Any) -> Any:
    if isinstance(item, Operand) and item.dtype.is_integer:
        return item if item.dtype is dtypes.int32 else raw.Cast(item, DstT=dtypes.int32)
    try:
        return operator.index(item)
    except TypeError:
        raise InvalidTypeError(f"{item!r} is not an index") from None


def _take(x: Operand, entries: list[Any], position: int) -> Any:
    """Indexes with the array at `position`, after the plain entries around it."""
    index = entries[position]
    if first_symbol(index) is None:
        index = to_array(index, None if np.size(index) else dtypes.int32)
    index = convert(index, beside=x)
    span = index.rank if index.dtype.is_bool else 1
    if span is None or index.rank is None:
        raise InvalidValueError("an array in an index must have a known rank")
    before, after = entries[:position], entries[position + 1 :]
    if before or after:
        x = _strided_slice(x, [*before, *[slice(None)] * span, *after])
    if any(entry is Ellipsis for entry in before):
        if x.rank is None:
            raise InvalidValueError("an array after `...` needs a tensor of known rank")
        axis = x.rank - span - sum(entry is None or isinstance(entry, slice) for entry in after)
    else:
        axis = sum(entry is None or isinstance(entry, slice) for entry in before)

    lengths = raw.Shape(x)
    if index.dtype.is_bool:
        if x.spec.shape is not None:
            index.spec.with_shape(x.spec.shape[axis : axis + span])
        merged = raw.Prod(lengths[axis : axis + span], [0], keep_dims=True)
        x = raw.Reshape(x, raw.ConcatV2([lengths[:axis], merged, lengths[axis + span :]], 0))
        index = raw.Reshape(raw.Where(raw.Reshape(index, [-1])), [-1])
    else:
        index = _index(index)
        index = raw.SelectV2(index < 0, index + lengths[axis], index)
    result = raw.GatherV2(x, index, axis)

    # NumPy puts the array's axes first if a slice parts it from an integer index.
    taken = [i for i, e in enumerate(entries) if not (e is None or e is ... or type(e) is slice)]
    if axis and taken[-1] - taken[0] >= len(taken):
        if result.rank is None:
            raise InvalidValueError("this index needs a tensor of known rank")
        moved = range(axis, axis + index.rank)
        result = raw.Transpose(result, [*moved, *(a for a in range(result.rank) if a not in moved)])
    return result
