"""What a dynamic kernel is, how it finds its operands, and the driver that calls them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import reduce
from operator import mul
from typing import Any, NamedTuple

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import SCALAR, Pointer, Span, Value, at_least, at_most
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.executable.frames import ALIGNMENT, CALL_HEADER, MOST_ELEMENTS, State, Status

_LARGEST_HOLLOW = 1 << 16
"""For the other axes of an empty tensor, which take no memory but do take time."""
_WORK_BETWEEN_PAUSES = 1 << 25
_READINGS_OF_A_TEXT = 4
LANES = 8

Index = Value | int


class Form(NamedTuple):
    dtype: DType
    rank: int

    @property
    def item_bytes(self) -> int:
        return 16 if self.dtype is dtypes.string else self.dtype.size


class Text(NamedTuple):
    start: Pointer
    size: Value

    def after(self, count: Index) -> "Text":
        return Text(self.start + count, self.size - count)

    def between(self, start: Value, stop: Value) -> "Text":
        return Text(self.start + start, stop - start)


class Tensor:
    """An operand. An output has `dims` and `bytes` once it is allocated, or made a view."""

    def __init__(self, k: "Scope", descriptor: Pointer, form: Form, *, is_input: bool) -> None:
        self.dtype, self.rank = form
        self.item_bytes = form.item_bytes
        self._k = k
        self._descriptor = descriptor
        if is_input:
            self.bytes = Pointer.at(descriptor[0], dtypes.uint8)
            self.dims = [descriptor[1 + axis] for axis in range(self.rank)]

    @property
    def size(self) -> Value:
        return self._k.product(self.dims)

    @property
    def row_size(self) -> Value:
        return self._k.product(self.dims[1:])

    def at(self, index: Index) -> Pointer:
        if self.dtype is dtypes.string:
            return self.bytes.viewed_as(dtypes.int64) + index * 2
        return self.bytes.viewed_as(self.dtype) + index

    def __getitem__(self, index: Index) -> Value:
        return self.at(index).load(Span(2) if self.dtype is dtypes.string else SCALAR)

    def __setitem__(self, index: Index, item: Any) -> None:
        if isinstance(item, Text):
            self.at(index)[0], self.at(index)[1] = item.start.address, item.size
        else:
            self.at(index)[0] = item

    def integer(self, index: Index = 0) -> Value:
        return self[index].cast(dtypes.int64)

    def text(self, index: Index = 0) -> Text:
        text = Text(Pointer.at(self.at(index)[0], dtypes.uint8), self.at(index)[1])
        self._k.count_text(text.size)
        return text

    def view(self, start: Pointer, dims: Sequence[Index]) -> None:
        """Makes this output the elements at `start`, which must be there for these lengths."""
        self._describe(start.address, self._k.checked_dims(dims))

    def allocate(self, *dims: Index) -> None:
        k = self._k
        lengths = k.checked_dims(dims)
        size = k.product(lengths) * self.item_bytes
        slot = Pointer.at(self._descriptor[-1], dtypes.int64)
        with k.when(size > slot[1]):
            slot[0] = k.new_bytes(size).address
            slot[1] = size
        k.count_work(size)
        self._describe(slot[0], lengths)

    def shorten(self, length: Value) -> None:
        """Keeps no more than the rows that were allocated."""
        self._describe(self.bytes.address, [length, *self.dims[1:]])

    def fill(self, item: Value | int) -> None:
        k = self._k
        if self.dtype is dtypes.string:
            with k.loop(self.size) as index:
                self[index] = item
        else:
            value = item if isinstance(item, Value) else k.constant(item, self.dtype)
            k.sweep(self.size, lambda at, span: self.at(at).store(value, span))

    def copy(self, to: Index, source: "Tensor", start: Index, count: Value) -> None:
        self._k.copy(self.at(to), source.at(start), count * self.item_bytes)

    def _describe(self, address: Value, dims: list[Value]) -> None:
        assert len(dims) == self.rank
        self.bytes, self.dims = Pointer.at(address, dtypes.uint8), dims
        for place, word in enumerate([address, *dims]):
            self._descriptor[place] = word


class Scope:
    """The emitter, with faults, memory and a count of the work."""

    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        self.when, self.while_ = emitter.when, emitter.while_
        self.variable, self.constant, self.index = emitter.variable, emitter.constant, emitter.index
        self.state = Pointer.at(emitter.arguments[2], dtypes.int64)
        self._work, self._text = self.variable(0), self.variable(0)
        self._most_text = at_most(self.state[State.MAX_MEMORY], 1 << 48) * _READINGS_OF_A_TEXT
        self._builder = builder = emitter.builder
        self._fault = builder.append_basic_block()
        with builder.goto_block(self._fault):
            self._leave(Status.FAULT)

    def operand(self, place: Index, form: Form, *, is_input: bool = True) -> Tensor:
        descriptor = Pointer.at(self.emitter.arguments[place + CALL_HEADER], dtypes.int64)
        return Tensor(self, descriptor, form, is_input=is_input)

    def loop(self, stop: Index, *, start: Index = 0, **how: Any) -> AbstractContextManager[Value]:
        self.count_work(at_least(self.index(stop) - start, 0))
        return self.emitter.loop(stop, start=start, **how)

    def count_work(self, amount: Value) -> None:
        self._work.set(self._work.get() + amount)

    def count_text(self, size: Value) -> None:
        """Strings share their bytes, so a small tensor can hold more text than any memory."""
        self._text.set(self._text.get() + size)
        self.require(self._text.get() <= self._most_text)

    def report_work(self) -> None:
        self.state[State.WORK] = self.state[State.WORK] + self._work.get() + self._text.get()

    def require(self, condition: Value) -> None:
        following = self._builder.append_basic_block()
        self._builder.cbranch(condition.ir, following, self._fault)
        self._builder.position_at_end(following)

    def require_below(self, index: Value, stop: Index) -> None:
        """Requires 0 <= index < stop, where `stop` is not negative."""
        self.require(index.cast(dtypes.uint64) < self.index(stop).cast(dtypes.uint64))

    def require_same(self, first: Sequence[Value], second: Sequence[Index]) -> None:
        for a, b in zip(first, second, strict=True):
            self.require(a.equals(b))

    def product(self, factors: Sequence[Value]) -> Value:
        return reduce(mul, factors) if factors else self.constant(1)

    def checked_dims(self, dims: Sequence[Index], most: int = MOST_ELEMENTS) -> list[Value]:
        lengths, total = [self.index(dim) for dim in dims], self.constant(1)
        for length in lengths:
            self.require_below(length, most + 1)
            if most > MOST_ELEMENTS:  # The product itself could overflow.
                self.require(length <= self.constant(most) // total)
            total = total * at_least(length, 1)
            self.require(total <= most)
        if len(lengths) > 1 and most <= MOST_ELEMENTS:
            self.require((total <= _LARGEST_HOLLOW) | (self.product(lengths) > 0))
        return lengths

    def new_bytes(self, size: Value) -> Pointer:
        """Memory that lasts until the run ends."""
        state = self.state
        self.require_below(size, state[State.MAX_MEMORY])
        start, taken = state[State.FREE], (size + (ALIGNMENT - 1)) & -ALIGNMENT
        with self.when(taken > state[State.END] - start):
            self.ask_for(size)
        state[State.FREE] = start + taken
        self.count_work(taken)
        return Pointer.at(start, dtypes.uint8)

    def ask_for(self, size: Value) -> None:
        """Ends the call, which is made again when so many bytes are free."""
        self.state[State.WANTED] = (size + (ALIGNMENT - 1)) & -ALIGNMENT
        self._leave(Status.OUT_OF_ROOM)

    @contextmanager
    def nest(self, dims: Sequence[Value]) -> Iterator[list[Value]]:
        """One loop for each length, the first outermost."""
        if not dims:
            yield []
            return
        with self.loop(dims[0]) as first, self.nest(dims[1:]) as rest:
            yield [first, *rest]

    def sweep(self, count: Value, body: Callable[[Value, Span], None]) -> None:
        """Whole vectors, then single elements: most tensors here are short."""
        whole = count & -LANES
        with self.loop(whole, step=LANES) as start:
            body(start, Span(LANES))
        with self.loop(count, start=whole) as start:
            body(start, SCALAR)

    def copy(self, target: Pointer, source: Pointer, size: Value) -> None:
        """Copies `size` bytes, as two pieces that may overlap each other if it is short."""
        target, source = target.viewed_as(dtypes.uint8), source.viewed_as(dtypes.uint8)

        def move(at: Index, width: int) -> None:
            (target + at).store((source + at).load(Span(width)))

        is_long = size > 32
        with self.when(is_long):
            with self.emitter.loop(size - 32, step=32, runs_once=True) as at:
                move(at, 32)
            move(size - 32, 32)
        with self.when(~is_long):
            for width, most in ((16, 32), (8, 15), (4, 7)):
                with self.when((size >= width) & (size <= most)):
                    move(0, width)
                    move(size - width, width)
            with self.when((size > 0) & (size < 4)):
                for place in (0, size >> 1, size - 1):
                    target[place] = source[place]

    def _leave(self, status: Status) -> None:
        self.state[State.STATUS] = status
        self._builder.ret_void()


class Tail:
    """Memory of a size that is not known ahead. Nothing else is allocated until it is closed."""

    def __init__(self, k: Scope) -> None:
        self._k = k
        self.start = Pointer.at(k.state[State.FREE], dtypes.uint8)
        self._limit = self.start.address + (k.state[State.END] - self.start.address & -ALIGNMENT)
        self._end = k.variable(self.start)

    @property
    def end(self) -> Pointer:
        return self._end.get()

    def take(self, size: Index) -> Pointer:
        start, end = self.end, self.end + size
        with self._k.when(end.address > self._limit):
            self._k.ask_for((end.address - self.start.address) * 3)
        self._end.set(end)
        return start

    def close(self) -> None:
        self._k.new_bytes(self.end.address - self.start.address)


class Tensors:
    """Any number of inputs of one form, which one piece of code walks."""

    def __init__(self, k: Scope, first: int, form: Form) -> None:
        self.count = k.emitter.arguments[0] - (CALL_HEADER + first)
        self._k, self._first, self._form = k, first, form

    def __getitem__(self, index: Index) -> Tensor:
        return self._k.operand(index + self._first, self._form)


class Routine(NamedTuple):
    """`body(k, *inputs, *outputs, **options)`, which checks all that it assumes of the data."""

    body: Callable[..., None]
    inputs: tuple[Form, ...]
    outputs: tuple[Form, ...]
    options: tuple[tuple[str, Any], ...] = ()
    repeats_last: bool = False
    """Whether the last input stands for one or more, which `body` gets as `Tensors`."""

    @property
    def parameters(self) -> Sequence[str]:
        return ()

    def __repr__(self) -> str:
        name = f"{self.body.__module__}.{self.body.__qualname__}"
        return f"{name}{self.inputs, self.outputs, self.options, self.repeats_last}"

    def emit(self, emitter: Emitter) -> None:
        k, first = Scope(emitter), len(self.outputs)
        outputs = [k.operand(i, form, is_input=False) for i, form in enumerate(self.outputs)]
        inputs: list[Any] = [k.operand(i, form) for i, form in enumerate(self.inputs, first)]
        if self.repeats_last:
            inputs[-1] = Tensors(k, first + len(inputs) - 1, self.inputs[-1])
        self.body(k, *inputs, *outputs, **dict(self.options))
        k.report_work()


@dataclass(frozen=True)
class CallDriver:
    """Takes the `State`, and makes calls until one has length 0 or the status is not FINE."""

    parameters = ()

    def emit(self, k: Emitter) -> None:
        state = k.arguments
        state[State.STATUS], state[State.WORK] = Status.FINE, 0

        def next_call() -> Pointer:
            return Pointer.at(state[State.NEXT_CALL], dtypes.int64)

        with k.while_(lambda: next_call()[0].differs(0) & state[State.STATUS].equals(Status.FINE)):
            call = next_call()
            k.call(call[1], call)
            with k.when(state[State.STATUS].equals(Status.FINE)):
                state[State.NEXT_CALL] = (call + call[0]).address
                with k.when(state[State.WORK] > _WORK_BETWEEN_PAUSES):
                    state[State.STATUS] = Status.PAUSED
