"""Reads `Example` and `SequenceExample` records.

Only the plain encoding is read: known fields, in order, with the features' names in ASCII unless
they are wanted. Any other record is a fault, and left to protobuf. Every read is preceded by a
check against the end of the message that holds it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from tensorlet.backends.cpu.codegen.values import Pointer, Value, select
from tensorlet.backends.cpu.kernels.dynamic.ragged import longest_row, row_bounds
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tensor, Text
from tensorlet.backends.cpu.kernels.dynamic.strings import byte_at
from tensorlet.backends.cpu.kernels.dynamic.tables import find_row
from tensorlet.core import dtypes

FEATURES, CONTEXT, FEATURE_LISTS = "features", "context", "feature_lists"

_FIELD_1, _FIELD_2 = 0x0A, 0x12
"""The tags of fields that have a length."""
_ONE_FLOAT, _ONE_INTEGER = 0x0D, 0x08
_KINDS = {dtypes.string: 0x0A, dtypes.float32: 0x12, dtypes.int64: 0x1A}
"""The tag of each kind of list in a `Feature`."""
_START, _SIZE, _COUNT, _KIND = range(4)
_NOTE_WORDS = 4
"""What is noted of each feature in each record: its list's bytes, its items, and its tag or 0.

A single item takes the place of the list's bytes, so that the record need not be read again.
"""


class _Reader:
    def __init__(self, k: Scope, message: Text) -> None:
        self._k = k
        self._message = message
        self._at = k.variable(0)

    def has_more(self) -> Value:
        return self._at.get() < self._message.size

    def take(self, size: Value) -> Text:
        at = self._at.get()
        self._k.require(size <= self._message.size - at)
        self._at.set(at + size)
        return Text(self._message.start + at, size)

    def byte(self) -> Value:
        return byte_at(self.take(self._k.constant(1)), 0)

    def varint(self, most_bits: int) -> Value:
        k = self._k
        last = k.variable(self.byte())
        number, shift = k.variable(last.get() & 0x7F), k.variable(7)
        with k.while_(lambda: last.get() >= 0x80):
            last.set(self.byte())
            k.require(shift.get() < most_bits)
            k.require((last.get() >> (most_bits - shift.get()).intrinsic("smin", 8)).equals(0))
            number.set(number.get() | (last.get() & 0x7F) << shift.get())
            shift.set(shift.get() + 7)
        return number.get()

    def payload(self) -> Text:
        return self.take(self.varint(28))

    def field(self, tag: int) -> Text:
        self._k.require(self.byte().equals(tag))
        return self.payload()


@contextmanager
def _repeated(k: Scope, message: Text) -> Iterator[Text]:
    """Loops over a message that has nothing but field 1."""
    reader = _Reader(k, message)
    with k.while_(reader.has_more):
        yield reader.field(_FIELD_1)


@contextmanager
def _runs(k: Scope, numbers: Text, dtype: dtypes.DType) -> Iterator[Text]:
    """Loops over the stretches of a list in which numbers follow each other without tags."""
    reader = _Reader(k, numbers)
    with k.while_(reader.has_more):
        tag = reader.byte()
        start, size = k.variable(numbers.start), k.variable(0)
        with k.when(tag.equals(_FIELD_1)):
            run = reader.payload()
            start.set(run.start)
            size.set(run.size)
        with k.when(tag.differs(_FIELD_1)):
            k.require(tag.equals(_ONE_FLOAT if dtype.is_floating else _ONE_INTEGER))
            start.set(reader.take(k.constant(0)).start)
            if dtype.is_floating:
                reader.take(k.constant(4))
            else:
                reader.varint(64)
            size.set(reader.take(k.constant(0)).start.address - start.get().address)
        yield Text(start.get(), size.get())


@contextmanager
def _integers(k: Scope, numbers: Text) -> Iterator[Value]:
    with _runs(k, numbers, dtypes.int64) as run:
        reader = _Reader(k, run)
        with k.while_(reader.has_more):
            yield reader.varint(64)


def _note_items(k: Scope, items: Text, kind: Value, note: Pointer) -> None:
    """It checks the whole list."""
    count, word, size = k.variable(0), k.variable(0), k.variable(0)
    is_text, is_float, is_integer = (kind.equals(tag) for tag in _KINDS.values())
    k.require(is_text | is_float | is_integer)
    with k.when(is_text), _repeated(k, items) as text:
        count.set(count.get() + 1)
        word.set(text.start.address)
        size.set(text.size)
    with k.when(is_float), _runs(k, items, dtypes.float32) as run, k.when(run.size > 0):
        k.require((run.size & 3).equals(0))
        count.set(count.get() + (run.size >> 2))
        word.set(run.start.viewed_as(dtypes.uint32)[0].cast(dtypes.int64))
    with k.when(is_integer), _integers(k, items) as number:
        count.set(count.get() + 1)
        word.set(number)
    is_single = count.get().equals(1)
    note[_START] = select(is_single, word.get(), items.start.address)
    note[_SIZE] = select(is_single, size.get(), items.size)
    note[_COUNT], note[_KIND] = count.get(), kind


def _take_note(k: Scope, encoded: Text, note: Pointer) -> None:
    """Of one `Feature`."""
    feature = _Reader(k, encoded)
    note[_START], note[_SIZE], note[_COUNT], note[_KIND] = 0, 0, 0, 0
    with k.when(feature.has_more()):
        kind, items = feature.byte(), feature.payload()
        k.require(~feature.has_more())
        _note_items(k, items, kind, note)


@contextmanager
def _entries(k: Scope, record: Text, part: str) -> Iterator[Text]:
    """Loops over one of a record's maps. The other map of a `SequenceExample` is passed over."""
    reader = _Reader(k, record)
    with k.while_(reader.has_more):
        tag, entries = reader.byte(), reader.payload()
        k.require(tag.equals(_FIELD_1) | tag.equals(_FIELD_1 if part == FEATURES else _FIELD_2))
        is_wanted = tag.equals(_FIELD_2 if part == FEATURE_LISTS else _FIELD_1)
        with k.when(is_wanted), _repeated(k, entries) as entry:
            yield entry


def scan(
    k: Scope, records: Tensor, table: Tensor, keys: Tensor, notes: Tensor, *, part: str
) -> None:
    """Checks this part of each record, and notes where each of `keys` is. A later entry wins."""
    notes.allocate(keys.size, records.size, _NOTE_WORDS)
    notes.fill(0)
    unwanted = k.emitter.stack_array(dtypes.int64, _NOTE_WORDS)
    with k.loop(records.size) as record, _entries(k, records.text(record), part) as pair:
        entry = _Reader(k, pair)
        name, value = entry.field(_FIELD_1), entry.field(_FIELD_2)
        k.require(~entry.has_more())
        row = find_row(k, table, keys, name)
        place = k.variable(notes.at((row * records.size + record) * _NOTE_WORDS))
        with k.when(row < 0):
            place.set(unwanted)
            with k.loop(name.size) as at:
                k.require(byte_at(name, at) < 0x80)
        note = place.get()
        if part != FEATURE_LISTS:
            _take_note(k, value, note)
        else:
            count = k.variable(0)
            with _repeated(k, value) as step:
                _take_note(k, step, unwanted)
                count.set(count.get() + 1)
            note[_START], note[_SIZE] = value.start.address, value.size
            note[_COUNT], note[_KIND] = count.get(), _FIELD_1


def steps(
    k: Scope,
    notes: Tensor,
    key: Tensor,
    out: Tensor,
    splits: Tensor,
    lengths: Tensor,
    *,
    is_required: bool,
) -> None:
    """The notes of one feature list, as if each step were a record with one feature."""
    records, total = notes.dims[1], k.variable(0)
    first = notes.at(key.integer() * records * _NOTE_WORDS)
    splits.allocate(records + 1)
    lengths.allocate(records)
    splits[0] = 0
    with k.loop(records) as record:
        note = first + record * _NOTE_WORDS
        if is_required:
            k.require(note[_KIND].differs(0))
        total.set(total.get() + note[_COUNT])
        lengths[record], splits[record + 1] = note[_COUNT], total.get().cast(splits.dtype)
    out.allocate(1, total.get(), _NOTE_WORDS)
    total.set(0)
    with k.loop(records) as record, _repeated(k, _noted(first + record * _NOTE_WORDS)) as step:
        _take_note(k, step, out.at(total.get() * _NOTE_WORDS))
        total.set(total.get() + 1)


def _noted(note: Pointer) -> Text:
    return Text(Pointer.at(note[_START], dtypes.uint8), note[_SIZE])


def _note(k: Scope, notes: Tensor, key: Tensor, record: Value, out: Tensor) -> Pointer:
    note = notes.at((key.integer() * notes.dims[1] + record) * _NOTE_WORDS)
    k.require(note[_KIND].equals(0) | note[_KIND].equals(_KINDS[out.dtype]))
    return note


def _decode(k: Scope, note: Pointer, out: Tensor, start: Value) -> None:
    """Writes the `note[_COUNT]` items of a list."""
    with k.when(note[_COUNT].equals(1)):
        out[start] = _noted(note) if out.dtype is dtypes.string else note.viewed_as(out.dtype)[0]
    with k.when(note[_COUNT] > 1):
        _decode_list(k, _noted(note), out, start)


def _decode_list(k: Scope, items: Text, out: Tensor, start: Value) -> None:
    at = k.variable(start)
    if out.dtype.is_floating:
        with _runs(k, items, out.dtype) as run:
            k.copy(out.at(at.get()), run.start, run.size)
            at.set(at.get() + (run.size >> 2))
    else:
        with (_repeated if out.dtype is dtypes.string else _integers)(k, items) as item:
            out[at.get()] = item
            at.set(at.get() + 1)


def ragged_feature(k: Scope, notes: Tensor, key: Tensor, values: Tensor, splits: Tensor) -> None:
    records, total = notes.dims[1], k.variable(0)
    splits.allocate(records + 1)
    splits[0] = 0
    with k.loop(records) as record:
        total.set(total.get() + _note(k, notes, key, record, values)[_COUNT])
        splits[record + 1] = total.get().cast(splits.dtype)
    values.allocate(total.get())
    with k.loop(records) as record:
        _decode(k, _note(k, notes, key, record, values), values, splits.integer(record))


def dense_feature(
    k: Scope, notes: Tensor, key: Tensor, default: Tensor, shape: Tensor, out: Tensor
) -> None:
    """`shape` is that of one record's values. A default with no items makes them required."""
    dims = [shape[axis] for axis in range(out.rank - 1)]
    out.allocate(notes.dims[1], *dims)
    size = out.row_size
    is_alike = k.constant(default.rank == len(dims), dtypes.bool)
    for own, dim in zip(default.dims, dims):
        is_alike = is_alike & own.equals(dim)
    k.require(is_alike | default.size.equals(0))
    with k.loop(out.dims[0]) as record:
        note = _note(k, notes, key, record, out)
        is_missing = note[_KIND].equals(0)
        with k.when(is_missing):
            k.require(default.size > 0)
            out.copy(record * size, default, 0, size)
        with k.when(~is_missing):
            k.require(note[_COUNT].equals(size))
            _decode(k, note, out, record * size)


def padded_feature(
    k: Scope, values: Tensor, splits: Tensor, padding: Tensor, shape: Tensor, out: Tensor
) -> None:
    """Each row as a run of blocks of `shape`, padded to the longest."""
    dims = k.checked_dims([shape[axis] for axis in range(out.rank - 2)])
    block = k.product(dims)
    k.require(padding.size.equals(1) & (block > 0))
    out.allocate(splits.size - 1, longest_row(k, splits) // block, *dims)
    out.fill(padding[0])
    with k.loop(out.dims[0]) as row:
        start, length = row_bounds(splits, row)
        k.require((length % block).equals(0) & (length <= out.row_size))
        out.copy(row * out.row_size, values, start, length)
