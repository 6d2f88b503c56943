"""Reads an HDF5 file that is in memory, and nothing that it points to outside itself."""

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

_DAMAGE = (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError, MemoryError)
# Deflate, shuffle, Fletcher-32, SZIP, n-bit, scale-offset and LZF. HDF5 would search the disk for
# a library that has any other.
_BUILT_IN_FILTERS = frozenset({1, 2, 3, 4, 5, 6, 32000})


class Hdf5File:
    """Paths have no leading slash; that of the root is empty."""

    def __init__(self, file: Any, size: int) -> None:
        self._file = file
        self._bytes_left = archives.expansion_limit(size)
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
        return self._file[path or "/"].attrs.get(name)

    def names(self, path: str, attribute: str) -> list[str] | None:
        """A list of names, which Keras splits over several attributes if it is long."""
        attributes = self._file[path or "/"].attrs
        if attribute in attributes:
            return [text(name) for name in np.ravel(attributes[attribute])]
        chunks: list[Any] = []
        while (key := f"{attribute}{len(chunks)}") in attributes:
            chunks.append(attributes[key])
        return [text(name) for chunk in chunks for name in np.ravel(chunk)] if chunks else None

    def array(self, path: str) -> Array:
        import h5py

        if path not in self.datasets:
            raise DataLossError(f"the weight {path!r} is listed, but missing")
        dataset = h5py.Dataset(self.datasets[path], readonly=True)
        self._bytes_left -= dataset.nbytes
        if self._bytes_left < 0:
            raise ResourceExhaustedError(
                f"the weight {path!r} claims the shape {dataset.shape}, more than the file holds"
            )
        array = np.asarray(dataset[()])
        if array.dtype.kind == "V" and array.dtype.itemsize == 2 and not array.dtype.names:
            import ml_dtypes

            return array.view(ml_dtypes.bfloat16)  # HDF5 has no such type, so it is opaque.
        if array.dtype.kind in "SO":
            return array.astype(object)
        if array.dtype.kind not in "biuf":
            raise DataLossError(f"the weight {path!r} holds {array.dtype}, not numbers")
        return array.astype(array.dtype.newbyteorder("="), copy=False)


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
            yield Hdf5File(file, len(data))
    except Error:
        raise
    except _DAMAGE as error:
        raise DataLossError(f"the HDF5 data is damaged or cut off: {error}") from None


def text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
