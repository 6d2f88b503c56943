"""TF_TString, and TensorFlow 1's encoding of a string as a varint and its bytes.

A TF_TString is three words. The lowest two bits tell its form, and those above them its size: in
one byte for a small string, in four for an offset, and in eight for a large one or a view.
"""

from tensorlet.capi.shim.memory import Bytes, Ints, Words, intrinsic, libc
from tensorlet.capi.shim.status import Status, TF_SetStatus, clear
from tensorlet.core.errors import Code

STRING_SIZE = 24
_SMALL, _LARGE, _OFFSET, _VIEW = range(4)
_SMALL_CAPACITY = 22


def TF_StringInit(string: int) -> None:
    libc.memset(string, 0, STRING_SIZE)


def TF_StringGetType(string: int) -> int:
    return Bytes(string)[0] & 3


def TF_StringGetSize(string: int) -> int:
    form = TF_StringGetType(string)
    if form == _SMALL:
        return Bytes(string)[0] >> 2
    return (Ints(string)[0] & 0xFFFFFFFF if form == _OFFSET else Words(string)[0]) >> 2


def TF_StringGetCapacity(string: int) -> int:
    form = TF_StringGetType(string)
    if form == _SMALL:
        return _SMALL_CAPACITY
    return Words(string)[1] if form == _LARGE else 0


def TF_StringGetDataPointer(string: int) -> int:
    form = TF_StringGetType(string)
    if form == _SMALL:
        return string + 1
    if form == _OFFSET:
        return string + (Ints(string)[1] & 0xFFFFFFFF)
    return Words(string)[2 if form == _LARGE else 1]


def TF_StringDealloc(string: int) -> None:
    if TF_StringGetType(string) == _LARGE:
        libc.free(Words(string)[2])
        TF_StringInit(string)


def TF_StringCopy(string: int, source: int, size: int) -> None:
    """The source may lie in the string itself. Without memory, the string becomes empty."""
    new = Words(intrinsic.stack(STRING_SIZE))
    TF_StringInit(new)
    if size <= _SMALL_CAPACITY:
        new[0] = size << 2
        libc.memcpy(new + 1, source, size)
    else:
        new[2] = libc.malloc((size | 15) + 1)
        if new[2]:
            new[0] = size << 2 | _LARGE
            new[1] = size | 15
            libc.memcpy(new[2], source, size)
            Bytes(new[2])[size] = 0
    TF_StringDealloc(string)
    libc.memcpy(string, new, STRING_SIZE)


def TF_StringAssignView(string: Words, source: int, size: int) -> None:
    TF_StringDealloc(string)
    string[0] = size << 2 | _VIEW
    string[1] = source
    string[2] = 0


def TF_StringEncodedSize(size: int) -> int:
    total = size + 1
    while size >> 7:
        size >>= 7
        total += 1
    return total


def TF_StringEncode(source: int, size: int, target: Bytes, room: int, status: Status) -> int:
    total = TF_StringEncodedSize(size)
    if size < 0 or total > room:
        TF_SetStatus(status, Code.INVALID_ARGUMENT, b"the encoded string does not fit its buffer")
        return 0
    prefix = total - size
    for index in range(prefix):
        target[index] = size >> 7 * index & 127 | (128 if index + 1 < prefix else 0)
    libc.memcpy(target + prefix, source, size)
    clear(status)
    return total


def TF_StringDecode(source: Bytes, room: int, data: Words, size: Words, status: Status) -> int:
    length = 0
    for index in range(room if room < 9 else 9):
        length |= (source[index] & 127) << 7 * index
        if source[index] < 128:
            if length >= room - index:
                TF_SetStatus(status, Code.INVALID_ARGUMENT, b"the encoded string is cut off")
                return 0
            data[0] = source + index + 1
            size[0] = length
            clear(status)
            return index + 1 + length
    TF_SetStatus(status, Code.INVALID_ARGUMENT, b"the bytes are not an encoded string")
    return 0
