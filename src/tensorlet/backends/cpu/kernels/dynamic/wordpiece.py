"""WordPiece, over a table or over a trie with failure links. The ops state the rules."""

from tensorlet.backends.cpu.codegen.values import Pointer, Value, select
from tensorlet.backends.cpu.kernels.dynamic.characters import entry_of
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tail, Tensor, Text
from tensorlet.backends.cpu.kernels.dynamic.strings import byte_at
from tensorlet.backends.cpu.kernels.dynamic.tables import find_row
from tensorlet.backends.cpu.kernels.dynamic.tokens import Tokens
from tensorlet.backends.cpu.kernels.dynamic.tries import Trie, Vector
from tensorlet.backends.cpu.kernels.dynamic.unicode import character_at
from tensorlet.core import dtypes
from tensorlet.formats.text_models import IS_SUFFIX, NO_LINK
from tensorlet.ops.tokenizers.characters import Flag

_LONGEST_WORD = 256
"""A search in a table takes cubic time."""


def _chosen(condition: Value, a: Text, b: Text) -> Text:
    start = Pointer.at(select(condition, a.start.address, b.start.address), dtypes.uint8)
    return Text(start, select(condition, a.size, b.size))


def by_table(
    k: Scope,
    words: Tensor,
    index: Tensor,
    keys: Tensor,
    ids: Tensor,
    names: Tensor,
    limits: Tensor,
    *outputs: Tensor,
    names_unknown: bool,
) -> None:
    """`names` is the suffix mark and the unknown token. `limits` is of bytes, and of characters."""
    pieces, splits, starts, ends = outputs
    tokens, mark = Tokens(k, words, splits, pieces, starts, ends), names.text(0)
    marked = k.new_bytes(mark.size + _LONGEST_WORD)
    k.copy(marked, mark.start, mark.size)

    def longest_piece(word: Text, start: Value) -> tuple[Value, Value]:
        """Its row or -1, and its end."""
        stop, count, row = k.variable(start), k.variable(0), k.variable(-1)
        with k.while_(lambda: (stop.get() < word.size) & count.get().differs(limits[1])):
            stop.set(stop.get() + character_at(k, word, stop.get())[1])
            count.set(count.get() + 1)
        with k.when(start > 0):
            k.copy(marked + mark.size, word.start + start, stop.get() - start)
        with k.while_(lambda: (row.get() < 0) & (stop.get() > start)):
            suffix = Text(marked, mark.size + stop.get() - start)
            found = find_row(
                k, index, keys, _chosen(start > 0, suffix, Text(word.start, stop.get()))
            )
            with k.when(found >= 0):
                row.set(select(ids[found].equals(-1), -1, found))
            with k.when(row.get() < 0):
                stop.set(stop.get() - 1)
                with k.while_(lambda: (byte_at(word, stop.get()) & 0xC0).equals(0x80)):
                    stop.set(stop.get() - 1)
        return row.get(), stop.get()

    def walk(word: Text) -> None:
        first, is_short = tokens.count.get(), word.size <= limits[0]
        at, is_known = k.variable(0), k.variable(is_short)
        k.require(~is_short | (word.size <= _LONGEST_WORD))
        with k.while_(lambda: is_known.get() & (at.get() < word.size)):
            row, stop = longest_piece(word, at.get())
            is_known.set(row >= 0)
            with k.when(row >= 0):
                tokens.add(keys.text(row), at.get(), stop)
                at.set(stop)
        with k.when(~is_known.get()):
            unknown = names.text(1) if names_unknown else word
            tokens.count.set(first)
            tokens.add(unknown, k.constant(0), select(is_short, word.size, unknown.size))

    tokens.fill(walk)


class _Word:
    """The word that is being read: as the class of this name that the op has."""

    def __init__(self, k: Scope, operands: tuple[Tensor, ...], tokens: Tokens) -> None:
        model, spans, settings, names = operands
        self._k, self._tokens, self._tail = k, tokens, Tail(k)
        self._trie, self._failures = (
            Trie(k, model, spans, 0),
            Vector(k, model, spans, 1, dtypes.int64),
        )
        self._pops, self._mark_tokens = (Vector(k, model, spans, i, dtypes.int32) for i in (2, 3))
        self._suffix_root, self._after_punctuation, self._unknown_id, self.most_bytes = (
            settings[i] for i in range(4)
        )
        self._mark, self._unknown = names.text(0), names.text(1)
        self._node, self._start, self._settled, self._first = (k.variable(0) for _ in range(4))

    def close(self) -> None:
        self._tail.close()

    def begin(self, start: Value) -> None:
        self._node.set(0)
        self._start.set(start)
        self._settled.set(start)
        self._first.set(self._tokens.count.get())

    def take(self, text: Text, at: Value, size: Value) -> Value:
        """False if no piece goes on with these bytes."""
        k = self._k
        found, goes_on = k.variable(-1), k.variable(size > 0)
        with k.while_(goes_on.get):
            found.set(self._trie.walk(self._node.get(), Text(text.start + at, size)))
            goes_on.set(found.get() < 0)
            with k.when(goes_on.get()):
                goes_on.set(self._fall_back(text, at))
        self._node.set(select(found.get() < 0, self._node.get(), found.get()))
        return found.get() >= 0

    def finish(self, text: Text, end: Value, is_known: Value) -> None:
        k, node, known = self._k, self._node, self._k.variable(is_known)
        with k.when(is_known & node.get().differs(0)):
            is_bare = self._tokens.count.get().equals(self._first.get())
            with k.when(is_bare & node.get().equals(self._suffix_root)):
                marks = self._mark_tokens
                known.set(
                    marks.size.differs(1) | _id_of(marks.integer(0)).differs(self._unknown_id)
                )
                with k.loop(select(known.get(), marks.size, 0)) as index:
                    self._settle(text, end, marks.integer(index))
            ends = self._suffix_root, self._after_punctuation
            with k.while_(
                lambda: known.get() & node.get().differs(ends[0]) & node.get().differs(ends[1])
            ):
                known.set(self._fall_back(text, end))
        with k.when(~known.get()):
            self._tokens.count.set(self._first.get())
            self._tokens.add(self._unknown, self._unknown_id, self._start.get(), end)

    def _fall_back(self, text: Text, end: Value) -> Value:
        k, failure = self._k, self._failures[self._node.get()]
        link, first, more = failure & NO_LINK, failure >> 40 & 0xFFFFFF, failure >> 32 & 0xFF
        own = self._trie.value(self._node.get())
        has_link = (own >= 0) | link.differs(NO_LINK)
        with k.when(has_link):
            with k.loop(select(own >= 0, 1, more + 1)) as index:
                token = k.variable(own)
                with k.when(own < 0):
                    token.set(self._pops.integer(first + index))
                self._settle(text, end, token.get())
            self._node.set(link)
        return has_link

    def _settle(self, text: Text, end: Value, token: Value) -> None:
        k, mark, start = self._k, self._mark, self._settled.get()
        is_first = start.equals(self._start.get())
        has_mark = is_first & (token & IS_SUFFIX).differs(0)
        stop = start + (token & 0xFF) + 1 + select(has_mark, mark.size, 0)
        k.require(stop <= end)
        self._settled.set(stop)
        is_unknown = _id_of(token).equals(self._unknown_id)
        piece = _chosen(is_unknown, self._unknown, text.between(start, stop))
        marked = Text(self._tail.end, mark.size + piece.size)
        with k.when(~is_first):
            for part in (mark, piece):
                k.copy(self._tail.take(part.size), part.start, part.size)
        self._tokens.add(_chosen(is_first, piece, marked), _id_of(token), start, stop)


def _id_of(token: Value) -> Value:
    return (token & IS_SUFFIX - 1) >> 8


def by_trie(k: Scope, texts: Tensor, flags: Tensor, *operands: Tensor, splits_words: bool) -> None:
    pieces, ids, splits, starts, ends = operands[4:]
    tokens = Tokens(k, texts, splits, pieces, ids, starts, ends)
    word = _Word(k, operands[:4], tokens)

    def walk_word(text: Text) -> None:
        word.begin(k.constant(0))
        at, is_known = k.variable(0), k.variable((text.size <= word.most_bytes) | (text.size < 1))
        with k.while_(lambda: is_known.get() & (at.get() < text.size)):
            is_known.set(word.take(text, at.get(), k.constant(1)))
            at.set(at.get() + 1)
        word.finish(text, text.size, is_known.get())

    def walk_text(text: Text) -> None:
        at, size, kind, earlier = (k.variable(0) for _ in range(4))

        def look() -> None:
            point, length = character_at(k, text, at.get())
            size.set(length)
            kind.set(entry_of(flags, point))

        def has(bits: Value, flag: Flag) -> Value:
            return (bits & int(flag)).differs(0)

        ending = Flag.SPACE | Flag.STANDS_ALONE
        with k.while_(lambda: at.get() < text.size):
            start, goes_on = at.get(), k.variable(at.get() >= 0)
            word.begin(start)
            with k.while_(goes_on.get):
                earlier.set(kind.get())
                look()
                goes_on.set(at.get() + size.get() - start <= word.most_bytes)
                with k.when(goes_on.get()):
                    goes_on.set(word.take(text, at.get(), size.get()))
                at.set(select(goes_on.get(), at.get() + size.get(), at.get()))
                goes_on.set(goes_on.get() & (at.get() < text.size))
            is_whole = at.get().equals(text.size) | has(kind.get(), ending)
            is_whole |= (at.get() > 0) & has(earlier.get(), Flag.STANDS_ALONE)
            is_space = (at.get() < text.size) & has(kind.get(), Flag.SPACE)
            is_stray = is_whole & ~is_space & at.get().equals(start)
            at.set(select(is_stray, start + size.get(), at.get()))
            stopped_at = kind.get()
            with k.while_(lambda: ~is_whole & (at.get() < text.size) & ~has(kind.get(), ending)):
                at.set(at.get() + size.get())
                with k.when(at.get() < text.size):
                    look()
            word.finish(text, at.get(), is_whole & ~is_stray)
            skips = ~is_stray & (at.get() < text.size) & has(kind.get(), Flag.SPACE)
            at.set(select(skips, at.get() + size.get(), at.get()))
            kind.set(stopped_at)

    tokens.fill(walk_text if splits_words else walk_word)
    word.close()
