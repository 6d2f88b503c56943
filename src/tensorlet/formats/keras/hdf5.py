"""Reads an HDF5 file that is in memory, and nothing that it points to outside itself."""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensorlet.core.errors import (
    DataLossError,
    Error,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnimplementedError,
)
from tensorlet.core.spec import Array
from tensorlet.formats import archives

_HEAP_HEADER = struct.Struct("<H6xQ")
_DAMAGE = (
    struct.error,
    OSError,
    LookupError,
    ValueError,
    TypeError,
    RuntimeError,
    OverflowError,
    MemoryError,
)
# Deflate, shuffle, Fletcher-32, SZIP, n-bit, scale-offset and LZF. HDF5 would search the disk for
# a library that has any other.
_BUILT_IN_FILTERS = frozenset({1, 2, 3, 4, 5, 6, 32000})


class Hdf5File:
    """Paths have no leading slash; that of the root is empty."""

    def __init__(self, file: Any, data: memoryview) -> None:
        self._data = data
        self._has_valid_heaps = False
        self._file = file
        self._bytes_left = archives.expansion_limit(len(data))
        self.groups: set[str] = {""}
        self.datasets: dict[str, Any] = {}
        self._list_members()

    def _list_members(self) -> None:
        from h5py import h5d, h5g, h5l, h5o

        links: list[tuple[bytes, int]] = []
        root = self._file.id
        root.links.visit(lambda name, info: links.append((name, info.type)), info=True)
        for name, kind in links:
            path = text(name)
            if kind not in (h5l.TYPE_HARD, h5l.TYPE_SOFT):
                raise PermissionDeniedError(f"{path!r} is an external link, to another file")
        for name, _ in links:
            member = h5o.open(root, name)
            if isinstance(member, h5g.GroupID):
                self.groups.add(text(name))
            elif isinstance(member, h5d.DatasetID):
                _require_own_storage(text(name), member.get_create_plist())
                self.datasets[text(name)] = member

    def attribute(self, path: str, name: str) -> Any:
        """None if the group has no such attribute."""
        attributes = self._file[path or "/"].attrs
        if name not in attributes:
            return None
        self._require_readable(name, attributes.get_id(name))
        return attributes[name]

    def names(self, path: str, attribute: str) -> list[str] | None:
        """A list of names, which Keras splits over several attributes if it is long."""
        if (whole := self.attribute(path, attribute)) is not None:
            return [text(name) for name in np.ravel(whole)]
        chunks: list[Any] = []
        while (chunk := self.attribute(path, f"{attribute}{len(chunks)}")) is not None:
            chunks.append(chunk)
        return [text(name) for chunk in chunks for name in np.ravel(chunk)] if chunks else None

    def array(self, path: str) -> Array:
        import h5py

        if path not in self.datasets:
            raise DataLossError(f"the weight {path!r} is listed, but missing")
        dataset = self.datasets[path]
        self._require_readable(path, dataset)
        shape, dtype = dataset.shape, dataset.dtype
        self._bytes_left -= math.prod(shape) * dtype.itemsize
        if self._bytes_left < 0:
            raise ResourceExhaustedError(
                f"the weight {path!r} claims the shape {shape}, more than the file holds"
            )
        if dtype.kind == "f" and dtype.isnative:  # The usual case, without h5py's upper layer.
            if (stored := self._in_place(dataset)) is not None:
                return stored
            array = np.empty(shape, dtype)
            dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
            return array
        array = np.asarray(h5py.Dataset(dataset, readonly=True)[()])
        if array.dtype.kind == "V" and array.dtype.itemsize == 2 and not array.dtype.names:
            import ml_dtypes

            return array.view(ml_dtypes.bfloat16)  # HDF5 has no such type, so it is opaque.
        if array.dtype.kind in "SO":
            return array.astype(object)
        if array.dtype.kind not in "biuf":
            raise DataLossError(f"the weight {path!r} holds {array.dtype}, not numbers")
        return array.astype(array.dtype.newbyteorder("="), copy=False)

    def _in_place(self, dataset: Any) -> Array | None:
        """A read-only view of the file, if the numbers lie there just as NumPy has them."""
        from h5py import h5t

        start, count, dtype = dataset.get_offset(), math.prod(dataset.shape), dataset.dtype
        if start is None or not 0 < count * dtype.itemsize == dataset.get_storage_size():
            return None
        if dataset.get_type() != h5t.py_create(dtype):
            return None
        return np.frombuffer(self._data.toreadonly(), dtype, count, start).reshape(dataset.shape)

    def _require_readable(self, name: str, stored: Any) -> None:
        _require_plain_type(name, stored)
        if stored.dtype.kind == "O" and not self._has_valid_heaps:
            _require_valid_heaps(self._data)
            self._has_valid_heaps = True


def _require_valid_heaps(data: memoryview) -> None:
    """Strings lie in heaps, and HDF5 walks for ever through one whose sizes are damaged."""
    for found in re.finditer(rb"GCOL\x01", data):
        _, size = _HEAP_HEADER.unpack_from(data, found.start())
        position, end = found.start() + _HEAP_HEADER.size, found.start() + size
        while position + _HEAP_HEADER.size <= end <= len(data):
            index, size = _HEAP_HEADER.unpack_from(data, position)
            # Index 0 is the free space, whose size counts its header.
            position += _HEAP_HEADER.size + (size + 7) // 8 * 8 if index else size
            if position > end or not (index or size):
                raise DataLossError("the HDF5 data is damaged: a heap of strings has wrong sizes")


def _require_plain_type(name: str, stored: Any) -> None:
    """One damaged byte makes a string a sequence of any type, and reading that crashes h5py."""
    from h5py import h5t

    if stored.get_type().get_class() not in (
        h5t.INTEGER,
        h5t.FLOAT,
        h5t.STRING,
        h5t.OPAQUE,
        h5t.ENUM,
    ):
        raise DataLossError(f"{name!r} is damaged: it holds neither numbers nor text")


def _require_own_storage(path: str, properties: Any) -> None:
    from h5py import h5d

    if properties.get_external_count() or properties.get_layout() == h5d.VIRTUAL:
        raise PermissionDeniedError(f"{path!r} has external storage: its data is in another file")
    for index in range(properties.get_nfilters()):
        code = properties.get_filter(index)[0]
        if code not in _BUILT_IN_FILTERS:
            raise UnimplementedError(f"{path!r} is compressed by the HDF5 plug-in {code}")


@contextmanager
def opened(data: memoryview) -> Iterator[Hdf5File]:
    import h5py

    try:
        with h5py.File(archives.ViewReader(data), "r") as file:
            yield Hdf5File(file, data)
    except Error:
        raise
    except _DAMAGE as error:
        raise DataLossError(f"the HDF5 data is damaged or cut off: {error}") from None


def text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
