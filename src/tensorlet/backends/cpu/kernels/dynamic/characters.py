"""Tables with an entry for each character, and Unicode's normal forms."""

from enum import IntEnum

from tensorlet.backends.cpu.codegen.values import Value, select
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tail, Tensor, Text
from tensorlet.backends.cpu.kernels.dynamic.unicode import append_utf8, character_at
from tensorlet.core import dtypes

BLOCK_BITS = 7
POINT_BITS = 21
_POINT = (1 << POINT_BITS) - 1
_LONGEST_SEGMENT = 1 << 12
_MOST_MARKS = 64
"""In a row. Sorting them takes quadratic time."""


class Field(IntEnum):
    """The lowest bit of each part of a character's entry for a normal form. Its weight is at 0."""

    JOINS = 8
    """It can compose with an earlier character."""
    IS_ACTIVE = 9
    """The form may change it, or what is before it."""
    IS_REPLACED = 10
    LENGTH = 11
    START = 16


def entry_of(table: Tensor, point: Value) -> Value:
    """The table begins with the place of each block of entries. The code point is valid."""
    return table.integer(table.integer(point >> BLOCK_BITS) + (point & (1 << BLOCK_BITS) - 1))


def _has(entry: Value, field: Field) -> Value:
    return (entry & 1 << field).differs(0)


def _search(k: Scope, keys: Tensor, key: Value) -> Value:
    """How many of the sorted keys are below this one."""
    low, high = k.variable(0), k.variable(keys.size)
    with k.while_(lambda: low.get() < high.get()):
        middle = (low.get() + high.get()) >> 1
        is_below = keys[middle] < key
        low.set(select(is_below, middle + 1, low.get()))
        high.set(select(is_below, high.get(), middle))
    return low.get()


class _Segment:
    """Decomposed characters in canonical order, each as its entry above its code point."""

    def __init__(self, k: Scope, table: Tensor, parts: Tensor, items: Tensor) -> None:
        items.allocate(_LONGEST_SEGMENT)
        self._k, self._table, self._parts, self._items = k, table, parts, items
        self._count = k.variable(0)

    def _weight(self, index: Value) -> Value:
        return self._items[index] >> POINT_BITS & 0xFF

    def add(self, point: Value, entry: Value) -> None:
        k, is_replaced = self._k, _has(entry, Field.IS_REPLACED)
        length = entry >> Field.LENGTH & (1 << Field.START - Field.LENGTH) - 1
        with k.loop(select(is_replaced, length, 1)) as index:
            part = self._parts.integer((entry >> Field.START) + index)
            self._insert(select(is_replaced, part, point))

    def _insert(self, point: Value) -> None:
        k, items, count = self._k, self._items, self._count.get()
        k.require(count < _LONGEST_SEGMENT)
        entry, place = entry_of(self._table, point), k.variable(count)
        goes_on = k.variable((count > 0) & (entry & 0xFF).differs(0))
        with k.while_(goes_on.get):
            goes_on.set(self._weight(place.get() - 1) > entry & 0xFF)
            with k.when(goes_on.get()):
                k.require(count - place.get() < _MOST_MARKS)
                items[place.get()] = items[place.get() - 1]
                place.set(place.get() - 1)
                goes_on.set(place.get() > 0)
        items[place.get()] = entry << POINT_BITS | point
        self._count.set(count + 1)

    def compose(self, pairs: Tensor) -> None:
        """Each of `pairs` is two code points and their composite. The last is above them all."""
        k, items = self._k, self._items
        kept, starter, last_weight = k.variable(0), k.variable(-1), k.variable(0)
        with k.loop(self._count.get()) as index:
            item, weight, is_taken = items[index], self._weight(index), k.variable(index < 0)
            is_free = starter.get().equals(kept.get() - 1) | (last_weight.get() < weight)
            with k.when(_has(item >> POINT_BITS, Field.JOINS) & (starter.get() >= 0) & is_free):
                key = (items[starter.get()] & _POINT) << POINT_BITS | item & _POINT
                found = pairs[_search(k, pairs, key << POINT_BITS)]
                is_taken.set((found >> POINT_BITS).equals(key))
                with k.when(is_taken.get()):
                    items[starter.get()] = found & _POINT
            with k.when(~is_taken.get()):
                starter.set(select(weight.equals(0), kept.get(), starter.get()))
                last_weight.set(weight)
                items[kept.get()] = item
                kept.set(kept.get() + 1)
        self._count.set(kept.get())

    def drain(self, tail: Tail) -> None:
        with self._k.loop(self._count.get()) as index:
            point = self._items[index] & _POINT
            longer = ((point >= x).cast(dtypes.int64) for x in (0x80, 0x800, 0x10000))
            append_utf8(self._k, tail, point, sum(longer, self._k.constant(1)))
        self._count.set(0)


def normalize(
    k: Scope,
    texts: Tensor,
    table: Tensor,
    parts: Tensor,
    pairs: Tensor,
    out: Tensor,
    scratch: Tensor,
    *,
    composes: bool,
) -> None:
    """Copies the text, but for each run of active characters and the character before it."""
    out.allocate(*texts.dims)
    segment, tail = _Segment(k, table, parts, scratch), Tail(k)
    with k.loop(out.size) as row:
        text, start = texts.text(row), tail.end
        at, before, copied = k.variable(0), k.variable(0), k.variable(0)

        def copy_up_to(stop: Value) -> None:
            piece = text.between(copied.get(), stop)
            k.copy(tail.take(piece.size), piece.start, piece.size)

        with k.while_(lambda: at.get() < text.size):
            here = at.get()
            point, size = character_at(k, text, here)
            at.set(here + size)
            with k.when(_has(entry_of(table, point), Field.IS_ACTIVE)):
                copy_up_to(before.get())
                at.set(before.get())
                goes_on = k.variable(here >= 0)
                with k.while_(goes_on.get):
                    point, size = character_at(k, text, at.get())
                    entry = entry_of(table, point)
                    goes_on.set(_has(entry, Field.IS_ACTIVE) | (at.get() < here))
                    with k.when(goes_on.get()):
                        segment.add(point, entry)
                        at.set(at.get() + size)
                        goes_on.set(at.get() < text.size)
                if composes:
                    segment.compose(pairs)
                segment.drain(tail)
                copied.set(at.get())
            before.set(select(copied.get() > here, copied.get(), here))
        out[row] = text
        with k.when(copied.get() > 0):
            copy_up_to(text.size)
            out[row] = Text(start, tail.end.address - start.address)
    tail.close()
