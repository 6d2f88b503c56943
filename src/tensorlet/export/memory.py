"""Emits the functions of a library's arenas."""

from tensorlet.backends.cpu.codegen.functions import Function, words_at
from tensorlet.backends.cpu.codegen.values import Value, at_least, at_most, select
from tensorlet.executable.layouts import ALIGNMENT
from tensorlet.export.layout import Arena

_LEAST_CHUNK = 4096
_MOST_SPARE = 64 << 20
_MOST_BYTES = 1 << 56


def aligned(number: Value) -> Value:
    return (number + (ALIGNMENT - 1)) & -ALIGNMENT


def grow(k: Function, address: Value, size: Value) -> None:
    """Makes `size` bytes free, in a new chunk. Gives 0 if there is no memory."""
    arena = words_at(address)
    with k.when((size < 0) | (size > _MOST_BYTES)):
        k.gives(0)
    is_first, capacity = arena[Arena.CHUNK].equals(0), arena[Arena.CAPACITY]
    ample = select(is_first, capacity, at_most(capacity, _MOST_SPARE))
    room = aligned(at_least(at_least(size, ample), _LEAST_CHUNK))
    chunk = k.invoke("malloc", room + 2 * ALIGNMENT)
    with k.when(chunk.equals(0)):
        arena[Arena.CAPACITY] = 0
        k.gives(0)
    words_at(chunk)[0] = arena[Arena.CHUNK]
    arena[Arena.CHUNK], arena[Arena.CAPACITY] = chunk, select(is_first, room, capacity + room)
    arena[Arena.FREE] = start = aligned(chunk + 8)
    arena[Arena.END] = start + room
    k.gives(1)


def take(k: Function, address: Value, size: Value) -> None:
    """Gives memory that begins on a cache line, or 0."""
    arena = words_at(address)
    is_short = (size > arena[Arena.END] - arena[Arena.FREE]) | arena[Arena.CHUNK].equals(0)
    with k.when(is_short), k.when(k.invoke("tl.grow", address, size).equals(0)):
        k.gives(0)
    start = arena[Arena.FREE]
    arena[Arena.FREE] = aligned(start + size)
    k.gives(start)


def release(k: Function, address: Value) -> None:
    """Frees the chunks, but remembers how much they held."""
    arena = words_at(address)
    with k.while_(lambda: arena[Arena.CHUNK].differs(0)):
        chunk = arena[Arena.CHUNK]
        arena[Arena.CHUNK] = words_at(chunk)[0]
        k.invoke("free", chunk)
    arena[Arena.FREE] = arena[Arena.END] = 0


def rewind(k: Function, address: Value) -> None:
    """Gives back all that was taken. Several chunks will be replaced by one."""
    arena = words_at(address)
    chunk = arena[Arena.CHUNK]
    with k.when(chunk.differs(0)):
        arena[Arena.FREE] = aligned(chunk + 8)
        with k.when(words_at(chunk)[0].differs(0)):
            k.invoke("tl.release", address)


FUNCTIONS = (grow, take, release, rewind)
