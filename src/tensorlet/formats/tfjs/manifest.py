"""The weights of a TensorFlow.js model: a manifest in JSON, and shards of raw bytes.

The manifest is a list of groups. A group's shards, joined, hold its weights back to back.
"""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core.errors import (
    DataLossError,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnimplementedError,
    listing,
)
from tensorlet.core.limits import allow_memory, check_building_deadline, require_working_memory
from tensorlet.core.spec import Array
from tensorlet.formats import files

MAX_SHARDS = 10_000
MAX_RANK = 32

_NUMBERS = ("float32", "int32", "bool", "complex64", "float16", "uint8", "uint16")
_LENGTH_BYTES = 4


class StoredWeight(NamedTuple):
    name: str
    stored: Array
    """A view of the group's bytes, unless it holds strings."""
    dtype: np.dtype[Any]
    """What it stands for."""
    scale: float | None = None
    """If there is one, the weight is `stored * scale + minimum`, computed in float64."""
    minimum: float = 0.0
    is_of_optimizer: bool = False

    def decoded(self) -> Array:
        values = self.stored
        with np.errstate(all="ignore"):
            if self.scale is not None:
                values = values * np.float64(self.scale) + self.minimum
                values = np.floor(values + 0.5) if self.dtype.kind == "i" else values
            values = np.asarray(values, self.dtype)
        values.flags.writeable = False
        return values


def _groups(manifest: Any) -> Iterator[tuple[str, list[str], list[Any]]]:
    """A key for each group, its shards and its entries."""
    for number, group in enumerate(manifest if isinstance(manifest, list) else [None]):
        match group:
            case {"paths": list(paths), "weights": list(entries)} if all(
                isinstance(path, str) for path in paths
            ):
                yield f"group {number}", paths, entries
            case _:
                raise DataLossError("its weightsManifest is not a list of paths and weights")


def read_groups(manifest: Any, model_file: Path | None) -> dict[str, memoryview]:
    """The bytes of each group, as `read_weights` takes them."""
    groups = {key: paths for key, paths, _ in _groups(manifest)}
    names = [name for paths in groups.values() for name in paths]
    if len(names) > MAX_SHARDS:
        raise ResourceExhaustedError(f"its weights are in more than {MAX_SHARDS:,} shards")
    if model_file is None:
        if names:
            raise InvalidArgumentError("its weights are in other files, so load it by its path")
        return dict.fromkeys(groups, memoryview(b""))
    # Otherwise a short manifest could make any amount of data out of one shard.
    if len({tuple(Path(name.replace("\\", "/")).parts) for name in names}) < len(names):
        raise DataLossError("its weightsManifest lists a shard twice")
    return {key: _joined(model_file, paths) for key, paths in groups.items()}


def _joined(model_file: Path, names: list[str]) -> memoryview:
    if len(names) == 1:
        return files.read_beside(model_file, names[0])
    whole = bytearray()
    for name in names:
        check_building_deadline()
        shard = files.read_beside(model_file, name)
        allow_memory(len(shard))
        require_working_memory(len(shard))
        whole += shard
    return memoryview(whole).toreadonly()


def read_weights(manifest: Any, groups: Mapping[str, memoryview]) -> list[StoredWeight]:
    weights = []
    for key, paths, entries in _groups(manifest):
        data, end = groups[key], 0
        try:
            for entry in entries:
                check_building_deadline()
                weight, size = _read_weight(entry, data[end:])
                weights.append(weight)
                end += size
        except EOFError as error:
            fault = f"end within the weight {error}: one is cut off, or of another model"
        else:
            if end == len(data):
                continue
            fault = f"hold more than the {end:,} that the manifest lists: one is of another model"
        raise DataLossError(f"the {len(data):,} bytes of the shards {listing(paths)} {fault}")
    return weights


def _read_weight(entry: Any, data: memoryview) -> tuple[StoredWeight, int]:
    """The weight at the start of `data`, and how many bytes it takes."""
    match entry:
        case {"name": str(name), "shape": list(shape), "dtype": str(dtype)} if _is_shape(shape):
            pass
        case _:
            raise DataLossError(f"{str(entry)[:120]} does not describe a weight")
    if dtype == "string":
        strings, size = _read_strings(name, data, math.prod(shape))
        return StoredWeight(name, strings.reshape(shape), strings.dtype), size
    if dtype not in _NUMBERS:
        raise UnimplementedError(f"the weight {name!r} has the unknown dtype {dtype!r}")
    scale, minimum = None, 0.0
    match entry.get("quantization"):
        case None:
            stored = dtype
        case {"dtype": "float16" as stored} if dtype == "float32":
            pass
        case {"dtype": "uint8" | "uint16" as stored, "scale": scale, "min": minimum} if (
            dtype in ("float32", "int32") and _is_number(scale) and _is_number(minimum)
        ):
            scale, minimum = float(scale), float(minimum)
        case other:
            raise DataLossError(
                f"the {dtype} weight {name!r} cannot be quantised as {other!r:.120}"
            )
    size = math.prod(shape) * np.dtype(stored).itemsize
    if size > len(data):
        raise EOFError(repr(name))
    array = np.frombuffer(data[:size], np.uint8 if stored == "bool" else stored).reshape(shape)
    is_of_optimizer = entry.get("group") == "optimizer"
    return StoredWeight(name, array, np.dtype(dtype), scale, minimum, is_of_optimizer), size


def _is_number(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 1e300)


def _is_shape(shape: list[Any]) -> bool:
    are_lengths = all(type(length) is int and length >= 0 for length in shape)
    return are_lengths and len(shape) <= MAX_RANK and math.prod(filter(None, shape)) < 1 << 56


def _read_strings(name: str, data: memoryview, count: int) -> tuple[Array, int]:
    """Each is its length and then its bytes."""
    if count * _LENGTH_BYTES > len(data):
        raise EOFError(repr(name))
    strings, end = np.empty(count, object), 0
    for index in range(count):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(data[end:start], "little")
        if end > len(data):
            raise EOFError(repr(name))
        strings[index] = bytes(data[start:end])
    return strings, end
