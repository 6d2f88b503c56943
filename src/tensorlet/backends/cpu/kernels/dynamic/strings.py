"""Kernels that compare, cut, change and join strings. A piece of a string shares its bytes."""

from collections.abc import Callable

from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_least, at_most, select
from tensorlet.backends.cpu.kernels.dynamic.routine import Index, Scope, Tail, Tensor, Text
from tensorlet.core import dtypes

Put = Callable[[Text], None]


def word_at(start: Pointer, offset: Index, dtype: dtypes.DType = dtypes.uint64) -> Value:
    return (start + offset).viewed_as(dtype).load().cast(dtypes.uint64)


def byte_at(text: Text, offset: Index) -> Value:
    return text.start[offset].cast(dtypes.int64)


def are_equal(k: Scope, a: Text, b: Text) -> Value:
    size, same = a.size, k.variable(a.size.equals(b.size))

    def matches(offset: Index, dtype: dtypes.DType) -> Value:
        return word_at(a.start, offset, dtype).equals(word_at(b.start, offset, dtype))

    with k.when(same.get() & (size > 0)):
        with k.when(size >= 8):
            at = k.variable(0)
            same.set(matches(size - 8, dtypes.uint64))
            with k.while_(lambda: same.get() & (at.get() < size - 8)):
                same.set(matches(at.get(), dtypes.uint64))
                at.set(at.get() + 8)
        with k.when((size >= 4) & (size < 8)):
            same.set(matches(0, dtypes.uint32) & matches(size - 4, dtypes.uint32))
        with k.when(size < 4):
            first, middle, last = (matches(at, dtypes.uint8) for at in (0, size >> 1, size - 1))
            same.set(first & middle & last)
    return same.get()


def build(k: Scope, out: Tensor, walk: Callable[[Put, Callable[[], None]], None]) -> None:
    """Fills `out` with new strings. `walk(put, end)` puts the pieces of each, and then ends it."""
    tail = Tail(k)
    start, index = k.variable(tail.start), k.variable(0)

    def end() -> None:
        out[index.get()] = Text(start.get(), tail.end.address - start.get().address)
        start.set(tail.end)
        index.set(index.get() + 1)

    walk(lambda piece: k.copy(tail.take(piece.size), piece.start, piece.size), end)
    tail.close()


def _if(condition: Value, text: Text) -> Text:
    return Text(text.start, select(condition, text.size, 0))


def length(k: Scope, texts: Tensor, out: Tensor, *, in_characters: bool) -> None:
    out.allocate(*texts.dims)
    with k.loop(out.size) as index:
        text = texts.text(index)
        count = k.variable(text.size)
        if in_characters:
            with k.loop(text.size) as at:
                count.set(count.get() - (byte_at(text, at) & 0xC0).equals(0x80).cast(dtypes.int64))
        k.require_below(count.get(), 2**31)
        out[index] = count.get().cast(out.dtype)


def strip(k: Scope, texts: Tensor, is_space: Tensor, out: Tensor) -> None:
    out.allocate(*texts.dims)
    with k.loop(out.size) as index:
        text = texts.text(index)
        start, stop = k.variable(0), k.variable(text.size)
        for end, peek, step in ((start, 0, 1), (stop, -1, -1)):
            goes_on = k.variable(start.get() < stop.get())
            with k.while_(goes_on.get):
                is_cut = is_space[byte_at(text, end.get() + peek)]
                end.set(end.get() + is_cut.cast(dtypes.int64) * step)
                goes_on.set(is_cut & (start.get() < stop.get()))
        out[index] = text.between(start.get(), stop.get())


def substring(k: Scope, texts: Tensor, start: Tensor, length: Tensor, out: Tensor) -> None:
    """In bytes, with scalar bounds. A negative length takes all the rest."""
    out.allocate(*texts.dims)
    first, most = start.integer(), length.integer()
    with k.loop(out.size) as index:
        text = texts.text(index)
        k.require((first >= -text.size) & (first <= text.size))
        rest = text.after(select(first < 0, first + text.size, first))
        out[index] = Text(rest.start, select(most < 0, rest.size, at_most(rest.size, most)))


def change_case(k: Scope, texts: Tensor, out: Tensor, *, first_letter: int) -> None:
    """Flips the case of the 26 ASCII letters from `first_letter` on."""
    out.allocate(*texts.dims)

    def walk(put: Put, end: Callable[[], None]) -> None:
        with k.loop(out.size) as index:
            put(texts.text(index))
            end()

    build(k, out, walk)
    with k.when(out.size > 0):
        start, last = out.text(0).start, out.text(out.size - 1)

        def flip(at: Value, span: Span) -> None:
            octets = (start + at).load(span)
            (start + at).store(select(octets - first_letter < 26, octets ^ 0x20, octets))

        k.sweep(last.start.address + last.size - start.address, flip)


def decimal(k: Scope, numbers: Tensor, out: Tensor) -> None:
    widest = len(str(numbers.dtype.min))
    out.allocate(*numbers.dims)
    memory = k.new_bytes(out.size * widest)
    with k.loop(out.size) as index:
        number, field = numbers.integer(index), Text(memory + index * widest, k.constant(widest))
        rest = k.variable(select(number < 0, -number, number).cast(dtypes.uint64))
        at = k.variable(widest)
        with k.while_(lambda: rest.get().differs(0) | at.get().equals(widest)):
            at.set(at.get() - 1)
            field.start[at.get()] = (rest.get() % 10).cast(dtypes.uint8) + ord("0")
            rest.set(rest.get() // 10)
        with k.when(number < 0):
            at.set(at.get() - 1)
            field.start[at.get()] = ord("-")
        out[index] = field.after(at.get())


def join(k: Scope, separator: Tensor, *operands: Tensor) -> None:
    """Each input is a scalar or has the shape of the result."""
    *inputs, out = operands
    dims = max(inputs, key=lambda x: x.rank).dims
    for x in inputs:
        k.require_same(x.dims, dims[: x.rank])
    out.allocate(*dims)

    def walk(put: Put, end: Callable[[], None]) -> None:
        with k.loop(out.size) as index:
            for place, x in enumerate(inputs):
                if place:
                    put(separator.text())
                put(x.text(index if x.rank else 0))
            end()

    build(k, out, walk)


def join_rows(k: Scope, separator: Tensor, texts: Tensor, out: Tensor) -> None:
    out.allocate(*texts.dims[:-1], *[1] * (out.rank + 1 - texts.rank))
    width = texts.dims[-1]

    def walk(put: Put, end: Callable[[], None]) -> None:
        with k.loop(out.size) as row:
            with k.loop(width) as column:
                put(_if(column > 0, separator.text()))
                put(texts.text(row * width + column))
            end()

    build(k, out, walk)


def join_segments(k: Scope, separator: Tensor, texts: Tensor, splits: Tensor, out: Tensor) -> None:
    """`splits` has been checked. No separator comes before the first piece that has any text."""
    out.allocate(splits.size - 1)

    def walk(put: Put, end: Callable[[], None]) -> None:
        with k.loop(out.size) as row:
            written = k.variable(0)
            with k.loop(splits[row + 1], start=splits[row]) as index:
                put(_if(written.get() > 0, separator.text()))
                put(texts.text(index))
                written.set(written.get() + texts.text(index).size)
            end()

    build(k, out, walk)


def _occurrences(k: Scope, text: Text, wanted: Text, most: Value, before: Put) -> Text:
    """Passes on what comes before each of the first `most` occurrences, and gives the rest."""
    start, at, left = k.variable(0), k.variable(0), k.variable(most)
    first = wanted.start[0]
    with k.while_(lambda: (at.get() <= text.size - wanted.size) & left.get().differs(0)):
        here = at.get()
        at.set(here + 1)
        with (
            k.when(text.start[here].equals(first)),
            k.when(are_equal(k, Text(text.start + here, wanted.size), wanted)),
        ):
            before(text.between(start.get(), here))
            at.set(here + wanted.size)
            start.set(at.get())
            left.set(left.get() - 1)
    return text.after(start.get())


def _split(
    k: Scope, texts: Tensor, tokens: Tensor, splits: Tensor, walk: Callable[[Text, Put], None]
) -> None:
    """`walk(text, put)` puts the tokens of one text."""
    splits.allocate(texts.size + 1)
    tail, count = Tail(k), k.variable(0)

    def put(token: Text) -> None:
        pair = tail.take(tokens.item_bytes).viewed_as(dtypes.int64)
        pair[0], pair[1] = token.start.address, token.size
        count.set(count.get() + 1)

    splits[0] = 0
    with k.loop(texts.size) as row:
        walk(texts.text(row), put)
        splits[row + 1] = count.get()
    tail.close()
    tokens.view(tail.start, [count.get()])


def split_at_class(
    k: Scope, texts: Tensor, is_gap: Tensor, tokens: Tensor, splits: Tensor, *, skip_empty: bool
) -> None:
    def walk(text: Text, put: Put) -> None:
        start = k.variable(0)

        def cut(stop: Value) -> None:
            with k.when(stop > start.get() if skip_empty else text.size > 0):
                put(text.between(start.get(), stop))
            start.set(stop + 1)

        with k.loop(text.size) as at, k.when(is_gap[byte_at(text, at)]):
            cut(at)
        cut(text.size)

    _split(k, texts, tokens, splits, walk)


def split_at_separator(
    k: Scope, texts: Tensor, separator: Tensor, most: Tensor, tokens: Tensor, splits: Tensor
) -> None:
    """The separator is not empty. A negative `most` is no limit."""

    def walk(text: Text, put: Put) -> None:
        put(_occurrences(k, text, separator.text(), most.integer(), put))

    _split(k, texts, tokens, splits, walk)


def split_into_bytes(k: Scope, texts: Tensor, tokens: Tensor, splits: Tensor) -> None:
    def walk(text: Text, put: Put) -> None:
        with k.loop(text.size) as at:
            put(text.between(at, at + 1))

    _split(k, texts, tokens, splits, walk)


def ngrams(
    k: Scope,
    tokens: Tensor,
    splits: Tensor,
    widths: Tensor,
    glue: Tensor,
    grams: Tensor,
    gram_splits: Tensor,
    *,
    pad_width: int,
    keeps_short: bool,
) -> None:
    """`splits` has been checked. `glue` is the separator, the left pad and the right pad."""
    rows = splits.size - 1

    def each_width(row: Value, body: Callable[[Value, Value, Value], None]) -> None:
        """Calls `body(width, pad, count)` for the kinds of gram in this row."""
        words, total = splits.integer(row + 1) - splits.integer(row), k.variable(0)
        with k.when(tokens.size > 0), k.loop(widths.size + int(keeps_short)) as place:
            is_spare = place >= widths.size
            width = select(is_spare, words + 2 * pad_width, widths[at_most(place, widths.size - 1)])
            pad = width - 1 if pad_width < 0 else at_most(width - 1, pad_width)
            is_needed = (total.get().equals(0) & (words > 0)).cast(dtypes.int64)
            count = select(is_spare, is_needed, at_least(words + 2 * pad - width + 1, 0))
            if keeps_short and pad_width < 0:
                k.require(~is_spare | count.equals(0))
            total.set(total.get() + count)
            body(width, pad, count)

    gram_splits.allocate(splits.size)
    made = k.variable(0)
    gram_splits[0] = 0
    with k.loop(rows) as row:
        each_width(row, lambda width, pad, count: made.set(made.get() + count))
        gram_splits[row + 1] = made.get().cast(gram_splits.dtype)
    grams.allocate(made.get())
    separator = glue.text(0)

    def walk(put: Put, end: Callable[[], None]) -> None:
        with k.loop(rows) as row:
            first, stop = splits.integer(row), splits.integer(row + 1)

            def spell(width: Value, pad: Value, count: Value) -> None:
                with k.loop(count) as gram:
                    with k.loop(width) as offset:
                        at = first - pad + gram + offset
                        left, right = glue.at(1).address, glue.at(2).address
                        chosen = select(at < stop, tokens.at(at).address, right)
                        word = Pointer.at(select(at < first, left, chosen), dtypes.int64)
                        with k.when(offset > 0):
                            put(separator)
                        put(Text(Pointer.at(word[0], dtypes.uint8), word[1]))
                    end()

            each_width(row, spell)

    build(k, grams, walk)
