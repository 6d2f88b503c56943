"""Takes the architecture, the weights and the vocabularies out of each kind of Keras file."""

import re
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

from tensorlet.core import nest
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import (
    DataLossError,
    Error,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    UnimplementedError,
    listing,
)
from tensorlet.formats import archives, files, sniffing
from tensorlet.formats.keras import hdf5, json_values
from tensorlet.formats.keras.weights import (
    ListedWeights,
    NamedWeights,
    WeightTree,
    joined_shards,
    read_weights,
)

CONFIG, METADATA, WEIGHTS = "config.json", "metadata.json", "model.weights.h5"
SHARD_MAP = "model.weights.json"
MAX_SHARDS = 10_000
_WEIGHTS_SUFFIXES = (".h5", ".hdf5", ".hdf", ".weights.json")


@dataclass
class KerasFile:
    config: dict[str, Any]
    weights: ListedWeights | NamedWeights | WeightTree
    version: str | None = None
    backend: str | None = None
    assets: Mapping[str, bytes] = field(default_factory=dict)
    """By their paths within `assets/`."""


def read_h5(data: memoryview) -> KerasFile:
    with hdf5.opened(data) as file:
        config = file.attribute("", "model_config")
        weights = read_weights(file)
        version, backend = _writer(file)
    if config is None and weights is None:
        raise InvalidArgumentError(
            "it is an HDF5 file that holds no Keras model. Read its data with h5py."
        )
    if config is None:
        raise InvalidArgumentError(
            "it holds only weights, without their model. Load the architecture with them, as in"
            " tl.load('model.json', weights=...), or save the whole model with model.save(...)."
        )
    if weights is None:
        raise DataLossError("it holds a Keras architecture, but no weights")
    return KerasFile(json_values.parse(hdf5.text(config), "its config"), weights, version, backend)


def read_archive(data: memoryview) -> KerasFile:
    members = archives.zip_contents(data, "file")
    return read_parts(members[CONFIG], members)


def read_architecture(architecture: memoryview, parts: Mapping[str, memoryview]) -> KerasFile:
    """All but the weights. `parts` are the other files of an archive, under an archive's names."""
    config = json_values.parse(bytes(architecture), "the architecture")
    metadata = json_values.parse(bytes(parts[METADATA]), METADATA) if METADATA in parts else {}
    version = metadata.get("keras_version") or config.get("keras_version")
    assets = {
        name.removeprefix("assets/"): bytes(content)
        for name, content in parts.items()
        if name.startswith("assets/")
    }
    return KerasFile(config, WeightTree(), version and str(version), config.get("backend"), assets)


def read_parts(architecture: memoryview, parts: Mapping[str, memoryview]) -> KerasFile:
    """`parts` are as for `read_architecture`, and may be just the weights."""
    whole = read_architecture(architecture, parts)
    if WEIGHTS not in parts and SHARD_MAP in parts:
        names = _shard_names(parts[SHARD_MAP])
        whole.weights = joined_shards(_read_shard(name, parts) for name in names)
        return whole
    if WEIGHTS not in parts:
        if "model.weights.npz" in parts:
            raise UnimplementedError("its weights are pickled in an .npz file; save it as usual")
        raise DataLossError(f"its weights, {WEIGHTS}, are missing")
    with hdf5.opened(parts[WEIGHTS]) as file:
        whole.weights = read_weights(file) or whole.weights
        version, backend = _writer(file)
    # It is the back end that trained the weights that says which way round kernels are.
    whole.version, whole.backend = whole.version or version, backend or whole.backend
    return whole


def _shard_names(shard_map: memoryview) -> list[str]:
    by_owner = json_values.parse(bytes(shard_map), "its map of shards").get("weight_map")
    # Earlier releases of Keras give one name in the place of a list.
    names = nest.flatten(by_owner)
    if not (isinstance(by_owner, dict) and all(isinstance(name, str) for name in names)):
        raise DataLossError("its map of shards is damaged: it has no weight_map of file names")
    if len(set(names)) > MAX_SHARDS:
        raise ResourceExhaustedError(f"its weights are in more than {MAX_SHARDS:,} shards")
    return sorted(set(names))


def _read_shard(name: str, parts: Mapping[str, memoryview]) -> WeightTree:
    try:
        if name not in parts:
            raise DataLossError("it is missing")
        with hdf5.opened(parts[name]) as file:
            weights = read_weights(file)
        if not isinstance(weights, WeightTree):
            raise DataLossError("it holds no weights of Keras 3")
    except Error as error:
        raise error.within(f"the shard {name!r}") from None
    return weights


def _writer(file: hdf5.Hdf5File) -> tuple[str | None, str | None]:
    version, backend = (file.attribute("", name) for name in ("keras_version", "backend"))
    return (
        None if version is None else hdf5.text(version),
        None if backend is None else hdf5.text(backend),
    )


def parts_beside(architecture: Path | None, weights: Path | None) -> dict[str, memoryview]:
    """The files that go with an architecture in JSON, as `read_parts` takes them."""
    parts = {}
    if architecture is not None and architecture.name == CONFIG:
        parts = rest_of_archive(architecture)
    return parts | weight_parts(weights or _weights_beside(architecture))


def weight_parts(weights: Path) -> dict[str, memoryview]:
    """The files that hold weights: an HDF5 file, an archive, or a map and its shards."""
    data = files.read(weights)
    kind = sniffing.identify(data)
    if kind is sniffing.Kind.ZIP:
        return archives.zip_contents(data, weights)
    if kind is None and weights.suffix.lower() == ".json":
        shards = {name: files.read_beside(weights, name) for name in _shard_names(data)}
        return shards | {SHARD_MAP: data}
    if kind is not sniffing.Kind.HDF5:
        found = sniffing.describe_foreign(data) or "not an HDF5 file"
        raise InvalidArgumentError(f"the weights file {weights} is {found}")
    return {WEIGHTS: data}


def rest_of_archive(architecture: Path) -> dict[str, memoryview]:
    parts, folder = {}, architecture.parent
    with files.reporting(folder):
        for path in folder / METADATA, *sorted(folder.glob("assets/**/*.txt")):
            if path.is_file():
                name = path.relative_to(folder).as_posix()
                parts[name] = files.read_beside(architecture, name)
    return parts


def _map_of_shard(name: str) -> str | None:
    found = re.fullmatch(r"(.*)_\d{5}\.weights\.h5", name)
    return found and f"{found[1]}.weights.json"


def _weights_beside(architecture: Path | None) -> Path:
    if architecture is None:
        raise InvalidArgumentError("it is an architecture alone; name its weights with weights=")
    with files.reporting(architecture.parent):
        found = sorted(
            path
            for path in architecture.parent.iterdir()
            if path.name.lower().endswith(_WEIGHTS_SUFFIXES) and not path.name.startswith(".")
        )
    present = {path.name for path in found}
    found = [path for path in found if _map_of_shard(path.name) not in present]
    stem = "model" if architecture.name == CONFIG else architecture.stem
    for ending in ".weights", "", "_weights":
        for path in found:
            if path.stem == stem + ending:
                return path
    if len(found) == 1:
        return found[0]
    if found:
        choices = listing(path.name for path in found)
        raise InvalidArgumentError(f"say with weights= which of {choices} holds its weights")
    raise NotFoundError(
        "it is an architecture alone, and no .h5 file is beside it; name its weights with weights="
    )
