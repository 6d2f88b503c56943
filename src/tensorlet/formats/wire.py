"""Protobuf's wire format, for finding a field without parsing or copying its message."""

from collections.abc import Iterator

from tensorlet.core.errors import InvalidArgumentError

Buffer = bytes | memoryview

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5

LARGEST_MESSAGE = (1 << 31) - 1

_FIXED_SIZES = {FIXED64: 8, FIXED32: 4}
_MAX_VARINT_BYTES = 10


def read_varint(data: Buffer, position: int) -> tuple[int, int]:
    """The number at `position`, and the position after it."""
    value = shift = 0
    for index in range(position, min(position + _MAX_VARINT_BYTES, len(data))):
        byte = data[index]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, index + 1
        shift += 7
    raise InvalidArgumentError("a stored number is cut off or too long")


def read_varints(data: Buffer, count: int, position: int = 0) -> tuple[list[int], int]:
    """`count` numbers in a row, and the position after them."""
    values = []
    for _ in range(count):
        value, position = read_varint(data, position)
        values.append(value)
    return values, position


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def tag(number: int, wire_type: int = DELIMITED) -> int:
    return number << 3 | wire_type


def delimited(number: int, content: Buffer) -> bytes:
    """A field that holds a message or bytes."""
    return b"".join((varint(tag(number)), varint(len(content)), content))


def fields(data: Buffer, *, may_be_cut: bool = False) -> Iterator[tuple[int, int, int, int]]:
    """For each field of a message: its tag, its start, the start of its content, and its end."""
    position, size = 0, len(data)
    while position < size:
        start = position
        field_tag, position = read_varint(data, position)
        wire_type = field_tag & 7
        if wire_type == DELIMITED:
            length, position = read_varint(data, position)
            end = position + length
        elif wire_type == VARINT:
            end = read_varint(data, position)[1]
        elif wire_type in _FIXED_SIZES:
            end = position + _FIXED_SIZES[wire_type]
        else:
            raise InvalidArgumentError(f"byte {start} does not start a protobuf field")
        if field_tag < 8:
            raise InvalidArgumentError(f"byte {start} does not start a protobuf field")
        if end > size and not may_be_cut:
            raise InvalidArgumentError(f"a field needs {end - size} more bytes")
        yield field_tag, start, position, end
        position = end
