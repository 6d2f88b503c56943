"""Between UTF-8 and code points. Anything malformed is a fault."""

from tensorlet.backends.cpu.codegen.values import Value, select
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tail, Tensor, Text
from tensorlet.backends.cpu.kernels.dynamic.strings import byte_at
from tensorlet.core import dtypes

_FIRST_POINTS = (0x80, 0x800, 0x10000)
"""Of the characters of two, three and four bytes."""


def _encoded_size(k: Scope, point: Value) -> Value:
    k.require_below(point, 0x110000)
    k.require((point & -0x800).differs(0xD800))
    return sum(((point >= first).cast(dtypes.int64) for first in _FIRST_POINTS), k.constant(1))


def character_at(k: Scope, text: Text, at: Value) -> tuple[Value, Value]:
    """The code point that starts within the text, and its bytes."""
    lead = byte_at(text, at)
    point, size = k.variable(lead), k.variable(1)
    with k.when(lead >= 0x80):
        size.set(select(lead < 0xE0, 2, select(lead < 0xF0, k.constant(3), 4)))
        k.require((lead >= 0xC0) & (lead < 0xF8) & (size.get() <= text.size - at))
        point.set(lead & (k.constant(0x7F) >> size.get()))
        with k.loop(size.get(), start=1) as offset:
            following = byte_at(text, at + offset)
            k.require((following & 0xC0).equals(0x80))
            point.set(point.get() << 6 | following & 0x3F)
        k.require(_encoded_size(k, point.get()).equals(size.get()))
    return point.get(), size.get()


def decode(k: Scope, texts: Tensor, splits: Tensor, points: Tensor, *offsets: Tensor) -> None:
    splits.allocate(texts.size + 1)
    total = k.variable(0)
    with k.loop(texts.size) as row:
        total.set(total.get() + texts.text(row).size)
    for out in (points, *offsets):
        out.allocate(total.get())
    count = k.variable(0)
    splits[0] = 0
    with k.loop(texts.size) as row:
        text, at = texts.text(row), k.variable(0)
        with k.while_(lambda: at.get() < text.size):
            point, size = character_at(k, text, at.get())
            points[count.get()] = point.cast(points.dtype)
            for out in offsets:
                out[count.get()] = at.get()
            at.set(at.get() + size)
            count.set(count.get() + 1)
        splits[row + 1] = count.get().cast(splits.dtype)
    for out in (points, *offsets):
        out.shorten(count.get())


def append_utf8(k: Scope, tail: Tail, point: Value, size: Value) -> None:
    """A valid code point, which takes `size` bytes."""
    target, mark = tail.take(size), select(size > 1, k.constant(0xFF00) >> size, 0)
    target[0] = (mark | point >> (size - 1) * 6).cast(dtypes.uint8)
    with k.loop(size, start=1) as at:
        target[at] = (point >> (size - 1 - at) * 6 & 0x3F | 0x80).cast(dtypes.uint8)


def encode(k: Scope, points: Tensor, splits: Tensor, out: Tensor) -> None:
    """`splits` has been checked."""
    out.allocate(splits.size - 1)
    tail = Tail(k)
    with k.loop(out.size) as row:
        start = tail.end
        with k.loop(splits.integer(row + 1), start=splits.integer(row)) as index:
            point = points.integer(index)
            append_utf8(k, tail, point, _encoded_size(k, point))
        out[row] = Text(start, tail.end.address - start.address)
    tail.close()
