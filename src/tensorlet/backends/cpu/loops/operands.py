"""What the expressions of a loop stand for, and the checks that keep it within its arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_least, at_most
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.executable.loops import HEADER, Status

Kind = Any
"""A DType; or Python's `int` or `float`, which gives way to the dtype that it meets."""
Length = Value | int

_WORK_BETWEEN_PAUSES = 1 << 22
_LIKELY = [1 << 20, 1]


def dtype_of(kind: Kind) -> DType:
    return dtypes.int64 if kind is int else dtypes.float64 if kind is float else kind


@dataclass(eq=False)
class Number:
    value: Value
    kind: Kind


@dataclass(eq=False)
class Row:
    """Arithmetic on rows, which is emitted once it is assigned."""

    at: Callable[[Value, Span], Value]
    kind: Kind
    length: Length


@dataclass(eq=False)
class Block:
    """A dense array, or a part of one."""

    start: Pointer
    lengths: Sequence[Length]
    is_writable: Value

    @property
    def kind(self) -> DType:
        return self.start.dtype


def is_emitted(*operands: Any) -> bool:
    return any(isinstance(x, Number | Row | Block) for x in operands)


def kind_of(x: Any) -> Kind:
    if is_emitted(x):
        return x.kind
    return type(x) if type(x) in (int, float) else dtypes.of_numpy(np.asarray(x).dtype)


def promoted(*operands: Any) -> Kind:
    kinds = list(map(kind_of, operands))
    samples: list[Any] = [kind.dtype if isinstance(kind, DType) else kind() for kind in kinds]
    if not any(isinstance(kind, DType) for kind in kinds):
        return type(sum(samples))
    return dtypes.of_numpy(np.result_type(*samples))


class Code:
    """Emits operations on numbers, rows and blocks."""

    def __init__(self, k: Emitter) -> None:
        self.k = k
        self.end, self._fault = self.new_block(), self.new_block()
        self._work_left = k.variable(_WORK_BETWEEN_PAUSES)
        self.charges = 0
        """How many places count work so far."""
        with k.builder.goto_block(self._fault):
            k.arguments[HEADER.index("status")] = Status.FAULT
            k.builder.branch(self.end)

    def new_block(self) -> Any:
        return self.k.builder.append_basic_block()

    def go_on_if(self, condition: Value, otherwise: Any) -> None:
        following = self.new_block()
        self.k.builder.cbranch(condition.ir, following, otherwise, _LIKELY)
        self.k.builder.position_at_end(following)

    def require(self, condition: Value) -> None:
        self.go_on_if(condition, self._fault)

    def charge(self, work: Length) -> None:
        self._work_left.set(self._work_left.get() - work)
        self.charges += 1

    def pause_if_due(self) -> None:
        """Lets Python look at the deadline, and at signals."""
        k, status = self.k, HEADER.index("status")
        with k.when(self._work_left.get() < 0, is_rare=True):
            k.arguments[status] = Status.STOPPED
            k.call_c(k.integer("pause"), k.arguments.address)
            self.go_on_if(k.arguments[status].equals(Status.FINE), self.end)
            self._work_left.set(_WORK_BETWEEN_PAUSES)

    def scalar(self, x: Any, kind: Kind) -> Value:
        dtype = dtype_of(kind)
        if not is_emitted(x):
            return self.k.constant(x, dtype)
        if not isinstance(x, Number):
            raise TypeError("a number is needed here")
        if x.value.dtype.is_floating and dtype.is_integer:
            self.require(x.value.intrinsic("fabs") < 2.0**63)
            return x.value.cast(dtypes.int64).cast(dtype)
        return x.value.cast(dtype)

    def integer(self, x: Any) -> Value:
        if not dtype_of(kind_of(x)).is_integer:
            raise TypeError("an integer is needed here")
        return self.scalar(x, int)

    def lanes_of(self, x: Any, kind: Kind) -> Callable[[Value, Span], Value]:
        dtype = dtype_of(kind)
        if not isinstance(x, Row | Block):
            value = self.scalar(x, kind)
            return lambda _, span: value.splat(span.lanes)
        if dtype_of(x.kind).is_floating and dtype.is_integer:
            raise TypeError("a row of floats may not fit in integers")
        if isinstance(x, Row):
            return lambda at, span: x.at(at, span).cast(dtype)
        return lambda at, span: (x.start + at).load(span).cast(dtype)

    def common_length(self, operands: Sequence[Any]) -> Length | None:
        lengths = [x.length for x in operands if isinstance(x, Row)]
        for block in (x for x in operands if isinstance(x, Block)):
            (length,) = block.lengths
            lengths.append(length)
        for other in lengths[1:]:
            if other is not lengths[0]:
                self.require(self.k.index(other).equals(lengths[0]))
        return min(lengths, key=lambda x: isinstance(x, Value), default=None)

    def apply(
        self, function: Callable[..., Value], operands: Sequence[Any], kinds: Any, result: Kind
    ) -> Number | Row:
        """Element by element, on the operands in these kinds."""
        length = self.common_length(operands)
        if length is None:
            return Number(function(*map(self.scalar, operands, kinds)), result)
        loads = list(map(self.lanes_of, operands, kinds))
        return Row(lambda at, span: function(*(load(at, span) for load in loads)), result, length)

    def part(self, block: Block, indices: Sequence[Any]) -> Block:
        """What the indices pick; it has no axes if that is one element."""
        k, lengths = self.k, list(block.lengths)
        offset: Any = 0
        kept: list[Length] = []
        for index in indices:
            length = k.index(lengths.pop(0))
            if kept:
                raise TypeError("only the last index may be a slice")
            if isinstance(index, slice):
                place = self.integer(0 if index.start is None else index.start)
                stop = length if index.stop is None else self.integer(index.stop)
                self.require((place | stop) >= 0)
                place, stop = at_most(place, length), at_most(stop, length)
                is_whole = index.start is None and index.stop is None
                kept = [block.lengths[len(indices) - 1] if is_whole else at_least(stop - place, 0)]
            else:
                place = self.integer(index)
                self.require(place.cast(dtypes.uint64) < length.cast(dtypes.uint64))
            offset = length * offset + place
        for rest in lengths:
            offset = offset * rest
        return Block(block.start + offset, [*kept, *lengths], block.is_writable)

    def value_of(self, block: Block) -> Number | Block:
        return block if block.lengths else Number(block.start.load(), block.kind)

    def store(self, block: Block, x: Any) -> None:
        self.require(block.is_writable)
        if not block.lengths:
            block.start.store(self.scalar(x, block.kind))
            return
        length: Any = self.common_length([block, x])
        load = self.lanes_of(x, block.kind)
        self.k.sweep(length, lambda at, span: (block.start + at).store(load(at, span), span))
        self.charge(length >> 2)
