"""Open-addressed hash tables of strings or integers.

A table is a power of two of words, at most half of them used. Each holds the high half of a key's
hash and, in its low half, one more than the key's row; so 0 is a free place.
"""

from tensorlet.backends.cpu.codegen.values import Value, select
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tensor, Text
from tensorlet.backends.cpu.kernels.dynamic.strings import are_equal, word_at
from tensorlet.core import dtypes

_ODD = 0x9E3779B97F4A7C15
_LOW_HALF = 2**32 - 1
_MOST_PROBES = 1024
"""Only keys that were chosen to collide come near this."""

Key = Text | Value


def _key(keys: Tensor, index: Value) -> Key:
    return keys.text(index) if keys.dtype is dtypes.string else keys.integer(index)


def _stirred(word: Value) -> Value:
    word = word * _ODD
    return word ^ word >> 32


def _hash(k: Scope, key: Key) -> Value:
    if isinstance(key, Value):
        return _stirred(_stirred(key.cast(dtypes.uint64))).cast(dtypes.int64)
    start, size = key
    state = k.variable(_stirred(size.cast(dtypes.uint64)))
    with k.when(size >= 8):
        with k.loop(size - 8, step=8) as at:
            state.set(_stirred(state.get() ^ word_at(start, at)))
        state.set(state.get() ^ word_at(start, size - 8))
    with k.when((size >= 4) & (size < 8)):
        head, tail = (word_at(start, at, dtypes.uint32) for at in (0, size - 4))
        state.set(state.get() ^ head ^ tail << 32)
    with k.when((size > 0) & (size < 4)):
        first, middle, last = (word_at(start, at, dtypes.uint8) for at in (0, size >> 1, size - 1))
        state.set(state.get() ^ first ^ middle << 8 ^ last << 16)
    return _stirred(_stirred(state.get())).cast(dtypes.int64)


def _probe(k: Scope, table: Tensor, keys: Tensor, key: Key) -> tuple[Value, Value, Value]:
    """The key's row or -1, the place where the search ended, and the mark of its hash."""
    code, mask = _hash(k, key), table.size - 1
    mark = code & ~_LOW_HALF
    probes, row, goes_on = k.variable(-1), k.variable(-1), k.variable(mask >= 0)
    with k.while_(goes_on.get):
        probes.set(probes.get() + 1)
        k.require(probes.get() < _MOST_PROBES)
        entry = table[(code + probes.get()) & mask]
        goes_on.set(entry.differs(0))
        with k.when(entry.differs(0) & (entry & ~_LOW_HALF).equals(mark)):
            candidate = (entry & _LOW_HALF) - 1
            held = _key(keys, candidate)
            same = key.equals(held) if isinstance(key, Value) else are_equal(k, key, held)  # type: ignore[arg-type]
            row.set(select(same, candidate, -1))
            goes_on.set(~same)
    return row.get(), (code + probes.get()) & mask, mark


def find_row(k: Scope, table: Tensor, keys: Tensor, key: Key) -> Value:
    return _probe(k, table, keys, key)[0]


def _clear(k: Scope, table: Tensor, count: Value) -> None:
    capacity = k.variable(2)
    with k.while_(lambda: capacity.get() < 2 * count):
        capacity.set(capacity.get() * 2)
    table.allocate(capacity.get())
    table.fill(0)


def index_keys(k: Scope, keys: Tensor, table: Tensor) -> None:
    """The keys are distinct."""
    _clear(k, table, keys.size)
    with k.loop(keys.size) as row:
        _, place, mark = _probe(k, table, keys, _key(keys, row))
        table[place] = mark | (row + 1)


def look_up(
    k: Scope, table: Tensor, keys: Tensor, values: Tensor, x: Tensor, default: Tensor, out: Tensor
) -> None:
    out.allocate(*x.dims)
    with k.loop(out.size) as index:
        row = find_row(k, table, keys, _key(x, index))
        out[index] = select(row < 0, default[0], values[select(row < 0, 0, row)])


def unique(k: Scope, x: Tensor, distinct: Tensor, numbers: Tensor, table: Tensor) -> None:
    distinct.allocate(x.size)
    numbers.allocate(x.size)
    _clear(k, table, x.size)
    count = k.variable(0)
    with k.loop(x.size) as index:
        row, place, mark = _probe(k, table, distinct, _key(x, index))
        numbers[index] = select(row < 0, count.get(), row).cast(numbers.dtype)
        with k.when(row < 0):
            distinct[count.get()] = x[index]
            count.set(count.get() + 1)
            table[place] = mark | count.get()
    distinct.shorten(count.get())
