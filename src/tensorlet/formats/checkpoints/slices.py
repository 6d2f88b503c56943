"""The parts into which a partitioned variable is cut."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, NotFoundError

Array = np.ndarray[Any, Any]

_WHOLE_AXIS = (0, -1)


@dataclass(frozen=True)
class Slice:
    """A box within a tensor of `full_shape`: a start and a length, or -1 for all, per axis."""

    full_shape: tuple[int, ...]
    extents: tuple[tuple[int, int], ...]

    def __post_init__(self) -> None:
        fits = len(self.extents) == len(self.full_shape) and all(
            0 <= axis.start <= axis.stop <= size for axis, size in zip(self.ranges, self.full_shape)
        )
        if not fits:
            raise InvalidArgumentError(
                f"the slice {list(self.extents)} does not lie within"
                f" the shape {shapes.describe(self.full_shape)}"
            )

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> Self:
        return cls(shape, (_WHOLE_AXIS,) * len(shape))

    @classmethod
    def parse(cls, spec: str) -> Self:
        """Reads the ops' notation: the full shape, then extents, as in `10 4 2,3:-`."""
        try:
            *sizes, extents = spec.split()
            pairs = [
                _WHOLE_AXIS if extent == "-" else tuple(map(int, extent.split(",")))
                for extent in extents.split(":")
            ]
            return cls(tuple(map(int, sizes)), tuple((start, length) for start, length in pairs))
        except ValueError:
            raise InvalidArgumentError(
                f"{spec!r} is not a shape and slice such as '10 4 2,3:-'"
            ) from None

    @classmethod
    def decode(cls, full_shape: tuple[int, ...], message: Any) -> Self:
        extents = [
            (extent.start, extent.length) if extent.HasField("length") else _WHOLE_AXIS
            for extent in message.extent
        ]
        return cls(full_shape, tuple(extents))

    def encode(self, message: Any) -> None:
        message.SetInParent()
        for start, length in self.extents:
            message.extent.add(start=start, length=None if length == -1 else length)

    @property
    def ranges(self) -> list[range]:
        return [
            range(size) if length == -1 else range(start, start + length)
            for (start, length), size in zip(self.extents, self.full_shape)
        ]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.ranges)

    def key(self, name: str) -> bytes:
        """Where a table keeps this part of the tensor. Keys sort as their numbers do."""
        rank = len(self.extents)
        parts = [b"\0", encode_name(name).replace(b"\xff", b"\xff\0"), b"\0\1"]
        parts.append(bytes([1, rank]) if rank else b"\0")
        parts += [_ordered(number) for extent in self.extents for number in extent]
        return b"".join(parts)


def encode_name(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def decode_name(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _ordered(number: int) -> bytes:
    """Big-endian two's complement, with as many leading bits flipped as there are bytes."""
    length = max(number, ~number).bit_length() // 7 + 1
    marker = ((1 << length) - 1) << (7 * length)
    return (number % (1 << 8 * length) ^ marker).to_bytes(length, "big")


def assemble(
    wanted: Slice, dtype: DType, stored: Sequence[Slice], read: Callable[[Slice], Array]
) -> Array:
    """The wanted box, from the stored parts that it meets. An equal part is not copied."""
    for part in stored:
        if part.ranges == wanted.ranges:
            return read(part)
    overlaps = {part: box for part in stored if all(box := _overlap(part, wanted))}
    if sum(math.prod(map(len, box)) for box in overlaps.values()) != math.prod(wanted.shape):
        raise NotFoundError("its stored slices do not cover what is asked for")
    values = {part: read(part) for part in overlaps}
    result = np.empty(wanted.shape, dtype.dtype)
    covered = np.zeros(wanted.shape, bool)
    for part, box in overlaps.items():
        result[_within(wanted, box)] = values[part][_within(part, box)]
        covered[_within(wanted, box)] = True
    if not covered.all():
        raise InvalidArgumentError("its stored slices overlap")
    result.flags.writeable = False
    return result


def _overlap(a: Slice, b: Slice) -> list[range]:
    return [range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a.ranges, b.ranges)]


def _within(outer: Slice, box: list[range]) -> tuple[slice, ...]:
    return tuple(
        slice(axis.start - origin.start, axis.stop - origin.start)
        for axis, origin in zip(box, outer.ranges)
    )
