"""Kernels that cut text into rows of tokens, and that trim those rows."""

from collections.abc import Callable

from tensorlet.backends.cpu.codegen.values import Pointer, Value, at_least, at_most
from tensorlet.backends.cpu.kernels.dynamic.characters import entry_of
from tensorlet.backends.cpu.kernels.dynamic.matching import LOOKS, Matcher, Pattern
from tensorlet.backends.cpu.kernels.dynamic.ragged import row_bounds
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tensor, Text
from tensorlet.backends.cpu.kernels.dynamic.strings import byte_at
from tensorlet.backends.cpu.kernels.dynamic.unicode import character_at
from tensorlet.core import dtypes


class Tokens:
    """Columns of tokens, in a row for each text: up to one for each byte, and two more."""

    def __init__(self, k: Scope, texts: Tensor, splits: Tensor, *columns: Tensor) -> None:
        self._k, self._texts, self._splits, self._columns = k, texts, splits, columns
        most = k.variable(2 * texts.size)
        with k.loop(texts.size) as row:
            most.set(most.get() + texts.text(row).size)
        splits.allocate(texts.size + 1)
        for column in columns:
            column.allocate(most.get())
        self.count = k.variable(0)

    def add(self, *fields: Text | Value) -> None:
        count = self.count.get()
        self._k.require(count < self._columns[0].size)
        for column, field in zip(self._columns, fields, strict=True):
            column[count] = field if isinstance(field, Text) else field.cast(column.dtype)
        self.count.set(count + 1)

    def add_span(self, text: Text, start: Value, stop: Value) -> None:
        self.add(text.between(start, stop), start, stop)

    def fill(self, walk: Callable[[Text], None]) -> None:
        self._splits[0] = 0
        with self._k.loop(self._texts.size) as row:
            walk(self._texts.text(row))
            self._splits[row + 1] = self.count.get().cast(self._splits.dtype)
        for column in self._columns:
            column.shorten(self.count.get())


def split_at_spaces(
    k: Scope, texts: Tensor, spaces: Tensor, pieces: Tensor, splits: Tensor, *offsets: Tensor
) -> None:
    """`spaces` is a string with a bit for each code point. See the op for a token's end."""
    tokens, bits = Tokens(k, texts, splits, pieces, *offsets), spaces.text()

    def walk(text: Text) -> None:
        start, at = k.variable(0), k.variable(0)
        with k.while_(lambda: at.get() < text.size):
            here = at.get()
            point, size = character_at(k, text, here)
            at.set(here + size)
            with k.when(point >> 3 < bits.size), k.when(_has_bit(bits.start, point)):
                with k.when(start.get() < here):
                    tokens.add_span(text, start.get(), at.get() - 1)
                start.set(at.get())
        with k.when(start.get() < text.size):
            tokens.add_span(text, start.get(), text.size)

    tokens.fill(walk)


def _has_bit(bits: Pointer, number: Value) -> Value:
    return (bits[number >> 3].cast(dtypes.int64) >> (number & 7) & 1).equals(1)


def split_by_kind(
    k: Scope, points: Tensor, splits: Tensor, kinds: Tensor, *outputs: Tensor
) -> None:
    """`splits` has been checked. An entry of `kinds` is odd if its character is left out."""
    kept, inner, starts, stops, outer = outputs
    for out in (kept, inner, starts, stops):
        out.allocate(points.size + 1)
    outer.allocate(splits.size)
    length, count = k.variable(0), k.variable(0)
    outer[0] = 0
    with k.loop(splits.size - 1) as row:
        first, earlier, is_open = splits.integer(row), k.variable(-1), k.variable(row < 0)
        with k.loop(splits.integer(row + 1), start=first) as at:
            k.require_below(points.integer(at), 0x110000)
            entry = entry_of(kinds, points.integer(at))
            is_open.set(is_open.get() & (entry >> 1).equals(earlier.get()))
            earlier.set(entry >> 1)
            with k.when((entry & 1).equals(0)):
                with k.when(~is_open.get()):
                    inner[count.get()] = length.get().cast(inner.dtype)
                    starts[count.get()] = at - first
                    count.set(count.get() + 1)
                    is_open.set(row >= 0)
                stops[count.get() - 1] = at - first + 1
                kept[length.get()] = points[at]
                length.set(length.get() + 1)
        outer[row + 1] = count.get().cast(outer.dtype)
    inner[count.get()] = length.get().cast(inner.dtype)
    for out, size in zip(outputs, (length.get(), count.get() + 1, count.get(), count.get())):
        out.shorten(size)


def split_at_pattern(k: Scope, texts: Tensor, *operands: Tensor) -> None:
    """The delimiter is the first group. A second pattern may say which delimiters are tokens."""
    *parts, pieces, starts, ends, splits, stack, second_stack = operands
    tokens, delimiter = Tokens(k, texts, splits, pieces, starts, ends), Pattern(*parts[:4])
    matcher = Matcher(k, delimiter, stack)
    keeper = Matcher(k, Pattern(*parts[4:]), second_stack) if parts[4:] else None

    def walk(text: Text) -> None:
        done, at = k.variable(0), k.variable(0)
        matcher.allow_for(text)
        with k.loop(text.size) as place:
            k.require(byte_at(text, place).differs(0))
        with k.while_(lambda: at.get() < text.size):
            here, base = at.get(), done.get()
            at.set(here + character_at(k, text, here)[1])
            with k.when(delimiter.viable[byte_at(text, here)]):
                # Each search sees only the rest of the text.
                end = matcher.match(text.after(base), here - base)
                with k.when(end >= 0):
                    start, stop = base + matcher.marks[2], base + matcher.marks[3]
                    k.require(start < stop)
                    matcher.forget_marks()
                    with k.when(start > base):
                        tokens.add_span(text, base, start)
                    if keeper:
                        keeper.allow_for(text.between(start, stop))
                        with k.when(keeper.match(text.between(start, stop), k.constant(0)) >= 0):
                            tokens.add_span(text, start, stop)
                    done.set(base + end)
                    at.set(base + end)
        with k.when(delimiter.viable[LOOKS - 1]):
            k.require(matcher.match(text.after(done.get()), text.size - done.get()) < 0)
        with k.when(done.get() < text.size):
            tokens.add_span(text, done.get(), text.size)

    tokens.fill(walk)


def lengths_of_rows(k: Scope, splits: Tensor, out: Tensor) -> None:
    out.allocate(splits.size - 1)
    with k.loop(out.size) as row:
        out[row] = row_bounds(splits, row)[1]


def round_robin(k: Scope, budget: Tensor, *operands: Tensor) -> None:
    """From each segment's checked splits, its new ones. They take turns until the budget ends."""
    olds, news = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    k.require(budget.integer() >= 0)
    for old, new in zip(olds, news):
        k.require_same(old.dims, olds[0].dims)
        new.allocate(old.size)
        new[0] = 0
    with k.loop(olds[0].size - 1) as row:
        lengths = [row_bounds(old, row)[1] for old in olds]
        level, left = k.variable(0), k.variable(budget.integer())
        with k.loop(len(olds)):  # Each round either ends a segment or settles the level.
            longer = ((x > level.get()).cast(dtypes.int64) for x in lengths)
            waiting = at_least(sum(longer, k.constant(0)), 1)
            higher = level.get() + left.get() // waiting
            left.set(
                left.get() - sum(at_least(at_most(x, higher) - level.get(), 0) for x in lengths)
            )
            level.set(higher)
        for length, new in zip(lengths, news):
            extra = ((length > level.get()) & (left.get() > 0)).cast(dtypes.int64)
            left.set(left.get() - extra)
            new[row + 1] = new[row] + (at_most(length, level.get()) + extra).cast(new.dtype)


def mask_heads(k: Scope, old: Tensor, new: Tensor, out: Tensor) -> None:
    """Marks as many items of each old row as the new one has."""
    out.allocate(old.integer(old.size - 1))
    with k.loop(old.size - 1) as row:
        start, length = row_bounds(old, row)
        with k.loop(length) as column:
            out[start + column] = column < row_bounds(new, row)[1]


def take_heads(k: Scope, values: Tensor, old: Tensor, new: Tensor, out: Tensor) -> None:
    out.allocate(new.integer(new.size - 1))
    with k.loop(old.size - 1) as row:
        start, length = row_bounds(new, row)
        out.copy(start, values, old.integer(row), length)
