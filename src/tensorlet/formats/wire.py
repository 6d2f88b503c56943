"""Variable-length integers, as protobuf and the checkpoint formats write them."""

from tensorlet.core.errors import InvalidArgumentError

Buffer = bytes | memoryview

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
