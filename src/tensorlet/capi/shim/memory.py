"""Typed addresses, which read and write memory alike in Python and in compiled code."""

import ctypes
import inspect
from collections.abc import Iterable
from typing import Any, ClassVar, TypeVar

WORD = 8

_Address = TypeVar("_Address", bound="Address")


class Address(int):
    symbol: tuple[str, int] | None = None
    """For a global of the library: its name, and its size unless the linker supplies it."""


class Pointer(Address):
    """An array of numbers."""

    item: ClassVar[Any]

    def __getitem__(self, index: int) -> Any:
        return self.item.from_address(self + index * ctypes.sizeof(self.item)).value

    def __setitem__(self, index: int, value: Any) -> None:
        self.item.from_address(self + index * ctypes.sizeof(self.item)).value = value

    def read(self, count: int) -> list[Any]:
        return self._array(count)[:] if count > 0 else []

    def write(self, values: Iterable[Any]) -> None:
        if items := list(values):
            self._array(len(items))[:] = items

    def _array(self, count: int) -> Any:
        if not self:
            raise ValueError("an array is NULL")
        return (self.item * count).from_address(self)


class Words(Pointer):
    item = ctypes.c_int64


class Ints(Pointer):
    item = ctypes.c_int32


class Floats(Pointer):
    item = ctypes.c_float


class Bytes(Pointer):
    item = ctypes.c_uint8

    def take(self, size: int) -> bytes:
        return bytes(self._array(size)) if size > 0 else b""

    def put(self, data: bytes) -> None:
        if data:
            ctypes.memmove(self._array(len(data)), data, len(data))


class Record(Address):
    """A struct with one word for each annotated field."""

    FIELDS: ClassVar[dict[str, tuple[int, type]]]
    SIZE: ClassVar[int]

    def __init_subclass__(cls) -> None:
        kinds = inspect.get_annotations(cls)
        cls.FIELDS = {name: (index, kind) for index, (name, kind) in enumerate(kinds.items())}
        cls.SIZE = WORD * len(kinds)
        for name, field in cls.FIELDS.items():
            setattr(cls, name, _field(*field))


def _field(index: int, kind: type) -> property:
    return property(
        lambda record: kind(Words(record)[index]),
        lambda record, value: Words(record).__setitem__(index, value),
    )


def static(name: str, kind: type[_Address], size: int = 0) -> _Address:
    """A global: `size` zeroed bytes, or without a size, a blob that is linked in by name."""
    address = kind()
    address.symbol = name, size
    return address


class Namespace:
    """Foreign functions by name. They take and give words."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{name} exists only in compiled code")


libc = Namespace()
python = Namespace()
"""CPython's API, through a table that is filled when Python is found."""
intrinsic = Namespace()
"""See the `_intrinsic_*` methods of the compiler."""
