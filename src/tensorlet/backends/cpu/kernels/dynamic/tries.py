"""Kernels that normalise and tokenize by the tries in TensorFlow Text's models.

They read the model's bytes in place, and check every link as they follow it.
"""

from collections.abc import Callable, Sequence

from tensorlet.backends.cpu.codegen.values import Value, at_least, select
from tensorlet.backends.cpu.kernels.dynamic.routine import Index, Scope, Tail, Tensor, Text
from tensorlet.backends.cpu.kernels.dynamic.strings import Put, build, byte_at
from tensorlet.backends.cpu.kernels.dynamic.tokens import Tokens
from tensorlet.backends.cpu.kernels.dynamic.unicode import character_at
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.formats.text_models import (
    CHANGE_LENGTH_BITS,
    HAS_VALUE,
    IS_CHANGED,
    LABEL_BITS,
    SPACE_MARK,
    SPACES,
    VALUE_BITS,
)

_LONGEST_KEY = 1 << 10
"""A damaged trie may have a cycle, which would make the work quadratic."""


class Vector:
    """Row `row` of `spans` has its first byte in the model, and its length."""

    def __init__(self, k: Scope, model: Tensor, spans: Tensor, row: int, dtype: DType) -> None:
        first, self.size = spans[2 * row], spans[2 * row + 1]
        k.require(first + self.size * dtype.size <= model.size)
        self._k, self.start = k, (model.bytes + first).viewed_as(dtype)

    def __getitem__(self, index: Index) -> Value:
        self._k.require_below(self._k.index(index), self.size)
        return self.start[index]

    def integer(self, index: Index) -> Value:
        return self[index].cast(dtypes.int64)


class Trie(Vector):
    """As `formats.text_models.Trie`, with -1 for None."""

    def __init__(self, k: Scope, model: Tensor, spans: Tensor, row: int) -> None:
        super().__init__(k, model, spans, row, dtypes.uint32)

    def _base(self, node: Value) -> Value:
        unit = self.integer(node)
        return node ^ (unit >> 10) << (unit >> 6 & 8)

    def child(self, node: Value, octet: Value) -> Value:
        found = self._base(node) ^ octet
        return select((self.integer(found) & LABEL_BITS).equals(octet), found, -1)

    def walk(self, start: Value, path: Text) -> Value:
        k = self._k
        node, at = k.variable(start), k.variable(0)
        with k.while_(lambda: (at.get() < path.size) & (node.get() >= 0)):
            node.set(self.child(node.get(), byte_at(path, at.get())))
            at.set(at.get() + 1)
        return node.get()

    def value(self, node: Value) -> Value:
        found = self._k.variable(-1)
        with self._k.when((self.integer(node) & HAS_VALUE).differs(0)):
            found.set(self.integer(self._base(node)) & VALUE_BITS)
        return found.get()

    def prefixes(self, text: Text, start: Value, take: Callable[[Value, Value], None]) -> None:
        k = self._k
        node, at = k.variable(select(self.size > 0, k.constant(0), -1)), k.variable(start)
        with k.while_(lambda: (at.get() < text.size) & (node.get() >= 0)):
            k.require(at.get() - start < _LONGEST_KEY)
            node.set(self.child(node.get(), byte_at(text, at.get())))
            at.set(at.get() + 1)
            with k.when(node.get() >= 0):
                value = self.value(node.get())
                with k.when(value >= 0):
                    take(at.get(), value)


_Take = Callable[[Value, Text, Value, Text], None]
"""Takes a place, the character there, whether it is changed, and to what."""


def _each_change(k: Scope, text: Text, operands: Sequence[Tensor], take: _Take) -> None:
    model, spans, change_of_nul = operands
    changes, pool = Trie(k, model, spans, 0), Vector(k, model, spans, 1, dtypes.uint8)
    at = k.variable(0)
    with k.while_(lambda: at.get() < text.size):
        here, change = at.get(), k.variable(0)
        point, size = character_at(k, text, here)
        old = Text(text.start + here, size)
        node = changes.walk(k.constant(0), old)
        with k.when(node >= 0):
            change.set(changes.value(node))
        found = select(point.equals(0), change_of_nul[0], change.get())
        is_changed = (found >= 0) & (found & IS_CHANGED).differs(0)
        start = (found & IS_CHANGED - 1) >> CHANGE_LENGTH_BITS
        new = Text(pool.start + start, found & (1 << CHANGE_LENGTH_BITS) - 1)
        k.require(~is_changed | (start + new.size <= pool.size))
        take(here, old, is_changed, new)
        at.set(here + size)


def bert_normalize(k: Scope, texts: Tensor, *operands: Tensor) -> None:
    *model, out = operands
    out.allocate(texts.size)

    def walk(put: Put, end: Callable[[], None]) -> None:
        with k.loop(texts.size) as row:
            text, copied = texts.text(row), k.variable(0)

            def replace(at: Value, old: Text, is_changed: Value, new: Text) -> None:
                with k.when(is_changed):
                    put(text.between(copied.get(), at))
                    put(new)
                    copied.set(at + old.size)

            _each_change(k, text, model, replace)
            put(text.after(copied.get()))
            end()

    build(k, out, walk)


def bert_offsets(k: Scope, texts: Tensor, results: Tensor, *operands: Tensor, wanted: bool) -> None:
    """Where each byte of the results comes from, and each of their ends."""
    *model, offsets, splits = operands
    splits.allocate(texts.size + 1)
    splits[0] = 0
    with k.loop(texts.size) as row:
        splits[row + 1] = splits[row] + results.text(row).size + 1 if wanted else 0
    offsets.allocate(splits[texts.size])
    count = k.variable(0)

    def note(at: Value, old: Text, is_changed: Value, new: Text) -> None:
        with k.loop(select(is_changed, new.size, old.size)) as step:
            offsets[count.get()] = select(is_changed, at, at + step)
            count.set(count.get() + 1)

    if wanted:
        with k.loop(texts.size) as row:
            _each_change(k, texts.text(row), model, note)
            offsets[count.get()] = texts.text(row).size
            count.set(count.get() + 1)


def replace_longest(k: Scope, texts: Tensor, model: Tensor, spans: Tensor, out: Tensor) -> None:
    """Replaces the longest key at each place. A replacement ends at a zero byte."""
    keys, pool = Trie(k, model, spans, 0), Vector(k, model, spans, 1, dtypes.uint8)
    out.allocate(texts.size)

    def walk(put: Put, end: Callable[[], None]) -> None:
        with k.loop(texts.size) as row:
            text, at, copied = texts.text(row), k.variable(0), k.variable(0)
            with k.while_(lambda: at.get() < text.size):
                here, place = at.get(), k.variable(-1)
                at.set(here + 1)

                def take(stop: Value, value: Value) -> None:
                    at.set(stop)
                    place.set(value)

                keys.prefixes(text, here, take)
                with k.when(place.get() >= 0):
                    size = k.variable(0)
                    with k.while_(lambda: pool[place.get() + size.get()].differs(0)):
                        size.set(size.get() + 1)
                    put(text.between(copied.get(), here))
                    put(Text(pool.start + place.get(), size.get()))
                    copied.set(at.get())
            put(text.after(copied.get()))
            end()

    build(k, out, walk)


def prepend_space(k: Scope, texts: Tensor, out: Tensor) -> None:
    """An empty text stays empty."""
    out.allocate(texts.size)
    tail = Tail(k)
    with k.loop(texts.size) as row:
        text = texts.text(row)
        start = tail.take(text.size + 1)
        start[0] = ord(" ")
        k.copy(start + 1, text.start, text.size)
        out[row] = Text(start, select(text.size > 0, text.size + 1, 0))
    tail.close()


def tidy_spaces(k: Scope, texts: Tensor, out: Tensor, *, squeezes: bool, escapes: bool) -> None:
    """Squeezing makes a run of spaces one, and drops it at the end."""
    out.allocate(texts.size)
    tail = Tail(k)

    def is_space(octet: Value) -> Value:
        bits = k.constant(sum(1 << space for space in SPACES)) >> (octet & 63)
        return (octet < 64) & (bits & 1).equals(1)

    with k.loop(texts.size) as row:
        text, start, run = texts.text(row), tail.end, k.variable(0)

        def put_space(octet: Value) -> None:
            for item in SPACE_MARK if escapes else [octet.cast(dtypes.uint8)]:
                tail.take(1)[0] = item

        with k.loop(text.size) as at:
            octet = byte_at(text, at)
            is_gap = is_space(octet)
            if not squeezes:
                with k.when(is_gap):
                    put_space(octet)
            with k.when(~is_gap):
                if squeezes:
                    with k.when(run.get() > 0):
                        put_space(select(run.get() > 1, ord(" "), byte_at(text, at - 1)))
                tail.take(1)[0] = text.start[at]
            run.set(select(is_gap, run.get() + 1, 0))
        out[row] = Text(start, tail.end.address - start.address)
    tail.close()


def unigram_ids(
    k: Scope,
    texts: Tensor,
    model: Tensor,
    spans: Tensor,
    settings: Tensor,
    unknown_score: Tensor,
    *outputs: Tensor,
    adds_start: bool,
    adds_end: bool,
    reverses: bool,
) -> None:
    """By Viterbi's algorithm. For each end, it keeps the best score, last id and start of that."""
    out, splits, scores, ids, starts = outputs
    pieces, piece_scores = Trie(k, model, spans, 0), Vector(k, model, spans, 1, dtypes.float32)
    start_id, end_id, unknown, offset = (settings[i] for i in range(4))
    longest = k.variable(0)
    with k.loop(texts.size) as row:
        longest.set(at_least(longest.get(), texts.text(row).size))
    for scratch in (scores, ids, starts):
        scratch.allocate(longest.get() + 1)
    tokens = Tokens(k, texts, splits, out)

    def offer(stop: Value, score: Value, number: Value, start: Value) -> None:
        with k.when((starts[stop] < 0) | (scores[stop] < score)):
            scores[stop], ids[stop], starts[stop] = score, number, start

    def walk(text: Text) -> None:
        with k.loop(text.size + 1) as at:
            starts[at] = -1
        scores[0], ids[0] = 0.0, -1
        with k.loop(text.size) as at, k.when(at.equals(0) | (starts[at] >= 0)):
            score = scores[at]
            with k.when(unknown >= 0):
                start = select(ids[at].equals(unknown), starts[at], at)
                offer(at + 1, score + unknown_score[0], unknown, start)
            pieces.prefixes(text, at, lambda stop, x: offer(stop, score + piece_scores[x], x, at))
        first, place = tokens.count.get(), k.variable(text.size)
        if adds_end:
            tokens.add(end_id)
        with k.while_(lambda: starts[place.get()] >= 0):
            number = ids[place.get()]
            tokens.add(select(number.equals(unknown), number, number + offset))
            place.set(starts[place.get()])
        if adds_start:
            tokens.add(start_id)
        if not reverses:
            last = tokens.count.get() - 1
            with k.loop((last + 1 - first) >> 1) as step:
                out[first + step], out[last - step] = out[last - step], out[first + step]

    tokens.fill(walk)
