"""The three kinds of look-up table."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import repeat
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    AbortedError,
    FailedPreconditionError,
    InvalidArgumentError,
    UnimplementedError,
)
from tensorlet.core.resources import Lock
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.state.values import zeros
from tensorlet.ops.text.arrays import flat
from tensorlet.ops.text.hashes import combine_hashes, murmur64


class Table:
    """A map from keys to values, each of one dtype and shape."""

    key_shape: tuple[int, ...] = ()
    value_shape: tuple[int, ...] = ()

    def __init__(self, name: str, key_dtype: DType, value_dtype: DType) -> None:
        self.name = name
        self.key_dtype = key_dtype
        self.value_dtype = value_dtype
        self.lock = Lock()
        self.restore(None)

    @property
    def entry_specs(self) -> tuple[Spec, Spec]:
        """Of a key and of a value, which never change, so a plan may rely on them."""
        return Spec(self.key_dtype, self.key_shape), Spec(self.value_dtype, self.value_shape)

    def snapshot(self) -> Any:
        """The contents, as a value that later writes leave alone."""
        raise NotImplementedError

    def restore(self, snapshot: Any) -> None:
        """Goes back to a snapshot or, for None, to how the table was when new."""
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def find(self, keys: Array, default: Array) -> Array:
        raise NotImplementedError

    def load(self, keys: Array, values: Array) -> None:
        """Sets all of the contents, from what `export` gives."""
        raise NotImplementedError

    def export(self) -> list[Array]:
        raise NotImplementedError

    def insert(self, keys: Array, values: Array) -> None:
        raise UnimplementedError(f"the table {self.name!r} is static, and takes no new keys")

    def remove(self, keys: Array) -> None:
        raise UnimplementedError(f"the table {self.name!r} is static, and loses no keys")

    def require_dtypes(self, key_dtype: DType, value_dtype: DType | None = None) -> None:
        value_dtype = value_dtype or self.value_dtype
        if key_dtype is not self.key_dtype or value_dtype is not self.value_dtype:
            raise InvalidArgumentError(
                f"the table {self.name!r} maps {self.key_dtype} to {self.value_dtype}, "
                f"not {key_dtype} to {value_dtype}"
            )

    def result_shape(self, keys: Array) -> tuple[int, ...]:
        """The shape of the values that belong to these keys."""
        batch_rank = keys.ndim - len(self.key_shape)
        if batch_rank < 0 or keys.shape[batch_rank:] != self.key_shape:
            raise InvalidArgumentError(
                f"the keys have shape {shapes.describe(keys.shape)}, "
                f"which does not end with the table's, {shapes.describe(self.key_shape)}"
            )
        return keys.shape[:batch_rank] + self.value_shape

    def check_default(self, keys: Array, default: Array) -> None:
        if default.shape not in (self.result_shape(keys), self.value_shape):
            raise InvalidArgumentError(
                f"the default has shape {shapes.describe(default.shape)}, "
                f"but the table's values have shape {shapes.describe(self.value_shape)}"
            )

    def check_values(self, keys: Array, values: Array) -> None:
        shapes.merge(self.result_shape(keys), values.shape, "the values' wanted and real shapes")


class StaticTable(Table):
    """A table of scalars that is filled once."""

    def snapshot(self) -> Any:
        return self._contents

    def restore(self, snapshot: Any) -> None:
        self._contents: tuple[Array, Array, dict[Any, int]] | None = snapshot
        """The keys (sorted if they are numbers), their values, and the row of each key."""

    @property
    def is_initialized(self) -> bool:
        return self._contents is not None

    def __len__(self) -> int:
        return 0 if self._contents is None else len(self._contents[0])

    def load(self, keys: Array, values: Array) -> None:
        self.check_values(keys, values)
        if not keys.size:
            raise InvalidArgumentError(f"the table {self.name!r} got no keys")
        keys, values = keys.ravel(), values.ravel()
        with self.lock:
            if self._contents is None:
                self._contents = self._indexed(keys, values)
            elif len(keys) != len(self):
                raise FailedPreconditionError(
                    f"the table {self.name!r} has been initialized with other data already"
                )

    def _indexed(self, keys: Array, values: Array) -> tuple[Array, Array, dict[Any, int]]:
        rows: dict[Any, int] = {}
        if keys.dtype.hasobject:
            found = np.array([rows.setdefault(key, len(rows)) for key in flat(keys)], np.intp)
            firsts = np.unique(found, return_index=True)[1]
        else:
            _, firsts, found = np.unique(keys, return_index=True, return_inverse=True)
        is_repeat = firsts[found] != np.arange(len(keys))
        clashes = np.flatnonzero(is_repeat & (values[firsts[found]] != values))
        if clashes.size:
            key = flat(keys[clashes[:1]])[0]
            raise FailedPreconditionError(f"the table {self.name!r} got two values for {key!r}")
        return keys[firsts], values[firsts], rows

    def find(self, keys: Array, default: Array) -> Array:
        self.check_default(keys, default)
        if self._contents is None:
            raise FailedPreconditionError(f"the table {self.name!r} is not initialized")
        known_keys, values, rows = self._contents
        wanted = keys.ravel()
        if keys.dtype.hasobject:
            found = np.fromiter(map(rows.get, flat(wanted), repeat(-1)), np.intp, keys.size)
            is_known = found >= 0
        else:
            found = np.minimum(np.searchsorted(known_keys, wanted), len(values) - 1)
            is_known = known_keys[found] == wanted
        result = default.ravel()[:1].repeat(keys.size)
        result[is_known] = values[found[is_known]]
        return result.reshape(keys.shape)

    def export(self) -> list[Array]:
        if self._contents is None:
            raise AbortedError(f"the table {self.name!r} is not initialized")
        return [self._contents[0].copy(), self._contents[1].copy()]


class MutableTable(Table):
    def __init__(
        self, name: str, key_dtype: DType, value_dtype: DType, value_shape: tuple[int, ...] = ()
    ) -> None:
        self.value_shape = value_shape
        super().__init__(name, key_dtype, value_dtype)

    def snapshot(self) -> Any:
        with self.lock:
            self._is_shared = True
            return self._entries

    def restore(self, snapshot: Any) -> None:
        with self.lock:
            self._entries: dict[Any, Any] = {} if snapshot is None else snapshot
            self._is_shared = snapshot is not None

    def _own_entries(self) -> dict[Any, Any]:
        """The entries, copied first if a snapshot holds them."""
        if self._is_shared:
            self._entries, self._is_shared = dict(self._entries), False
        return self._entries

    def __len__(self) -> int:
        return len(self._entries)

    def _hashable(self, keys: Array) -> list[Any]:
        return flat(keys)

    def _plain(self, values: Array, count: int) -> list[Any]:
        """Each of `count` values as a Python scalar or list."""
        return values.reshape(count, *self.value_shape).tolist()

    def _as_values(self, items: Sequence[Any], shape: tuple[int, ...]) -> Array:
        return np.array(items, self.value_dtype.dtype).reshape(shape)

    def find(self, keys: Array, default: Array) -> Array:
        self.check_default(keys, default)
        wanted = self._hashable(keys)
        is_shared = default.shape == self.value_shape
        defaults = repeat(default.tolist()) if is_shared else self._plain(default, len(wanted))
        with self.lock:
            found = list(map(self._entries.get, wanted, defaults))
        return self._as_values(found, self.result_shape(keys))

    def insert(self, keys: Array, values: Array) -> None:
        self.check_values(keys, values)
        added = self._hashable(keys)
        with self.lock:
            self._own_entries().update(zip(added, self._plain(values, len(added))))

    def remove(self, keys: Array) -> None:
        self.result_shape(keys)
        with self.lock:
            for key in self._hashable(keys):
                self._own_entries().pop(key, None)

    def load(self, keys: Array, values: Array) -> None:
        self.check_values(keys, values)
        with self.lock:
            self.restore(None)
            self.insert(keys, values)

    def export(self) -> list[Array]:
        with self.lock:
            keys, values = list(self._entries), list(self._entries.values())
        shape = (len(keys), *self.value_shape)
        return [np.array(keys, self.key_dtype.dtype), self._as_values(values, shape)]


class DenseTable(MutableTable):
    """A table whose keys may be vectors.

    TensorFlow keeps it as open-addressed buckets, and saves those. Here they exist only on export.
    """

    def __init__(
        self,
        table: tuple[str, DType, DType, tuple[int, ...]],
        reserved_keys: Sequence[Array],
        num_buckets: int,
        max_load_factor: float,
    ) -> None:
        """`reserved_keys` are the empty key and, if there is one, the deleted key."""
        super().__init__(*table)
        self.key_shape = reserved_keys[0].shape
        self._reserved = [tuple(flat(key)) for key in reserved_keys]
        self._num_buckets = num_buckets
        self._max_load_factor = max_load_factor
        if len(set(self._reserved)) < len(self._reserved):
            raise InvalidArgumentError("the empty key and the deleted key must differ")

    def _tuples(self, keys: Array) -> list[Any]:
        return list(map(tuple, keys.reshape(-1, math.prod(self.key_shape)).tolist()))

    def _hashable(self, keys: Array) -> list[Any]:
        rows = self._tuples(keys)
        for kind, reserved in zip(("empty", "deleted"), self._reserved):
            if reserved in rows:
                raise InvalidArgumentError(f"the table's {kind} key cannot be used as a key")
        return rows

    def insert(self, keys: Array, values: Array) -> None:
        with self.lock:
            most = len(self) + keys.size // max(math.prod(self.key_shape), 1)
            super().insert(keys, values)
            while most > self._num_buckets * self._max_load_factor:
                self._num_buckets *= 2

    def load(self, keys: Array, values: Array) -> None:
        rows = self._tuples(keys)
        entries = zip(rows, self._plain(values, len(rows)))
        with self.lock:
            self.restore({key: value for key, value in entries if key not in self._reserved})
            self._num_buckets = 1 << max(len(rows) - 1, len(self), 3).bit_length()

    def export(self) -> list[Array]:
        with self.lock:
            entries, count = dict(self._entries), self._num_buckets
        count = max(count, 1 << len(entries).bit_length())  # A restore may have added entries.
        buckets = self._place(list(entries), count)
        keys = np.tile(np.array(self._reserved[0], self.key_dtype.dtype), (count, 1))
        values = zeros((count, math.prod(self.value_shape)), self.value_dtype)
        if entries:
            keys[buckets] = np.array(list(entries), keys.dtype)
            values[buckets] = self._as_values(list(entries.values()), (len(entries), -1))
        return [keys, values]

    def _place(self, keys: list[tuple[Any, ...]], count: int) -> list[int]:
        """The bucket in which TensorFlow will look for each key."""
        taken: dict[int, None] = {}
        for key in keys:
            bucket, probes = self._hash(key) % count, 0
            while bucket in taken:
                probes += 1
                bucket = (bucket + probes) % count
            taken[bucket] = None
        return list(taken)

    def _hash(self, key: tuple[Any, ...]) -> int:
        is_text = self.key_dtype is dtypes.string
        parts = [murmur64(item) if is_text else item % 2**64 for item in key]
        return parts[0] if len(parts) == 1 else reduce(combine_hashes, parts, 0)
