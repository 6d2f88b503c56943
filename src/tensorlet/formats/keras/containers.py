"""Takes the architecture, the weights and the vocabularies out of each kind of Keras file."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import (
    DataLossError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    UnimplementedError,
    listing,
)
from tensorlet.formats import archives, files, sniffing
from tensorlet.formats.keras import hdf5, json_values
from tensorlet.formats.keras.weights import ListedWeights, WeightTree, read_weights

CONFIG, METADATA, WEIGHTS = "config.json", "metadata.json", "model.weights.h5"
_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")


@dataclass
class KerasFile:
    config: dict[str, Any]
    weights: ListedWeights | WeightTree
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
    if WEIGHTS not in parts:
        if "model.weights.npz" in parts or "model.weights.json" in parts:
            raise UnimplementedError(f"its weights are not in one {WEIGHTS}; save it as usual")
        raise DataLossError(f"its weights, {WEIGHTS}, are missing")
    with hdf5.opened(parts[WEIGHTS]) as file:
        whole.weights = read_weights(file) or whole.weights
        version, backend = _writer(file)
    # It is the back end that trained the weights that says which way round kernels are.
    whole.version, whole.backend = whole.version or version, backend or whole.backend
    return whole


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
    weights = weights or _weights_beside(architecture)
    data = files.read(weights)
    kind = sniffing.identify(data)
    if kind is sniffing.Kind.ZIP:
        return parts | archives.zip_contents(data, weights)
    if kind is not sniffing.Kind.HDF5:
        found = sniffing.describe_foreign(data) or "not an HDF5 file"
        raise InvalidArgumentError(f"the weights file {weights} is {found}")
    return parts | {WEIGHTS: data}


def rest_of_archive(architecture: Path) -> dict[str, memoryview]:
    parts, folder = {}, architecture.parent
    with files.reporting(folder):
        for path in folder / METADATA, *sorted(folder.glob("assets/**/*.txt")):
            if not path.is_file():
                continue
            is_inside = path.resolve().is_relative_to(folder.resolve())
            if not (is_inside or files.is_stored_with(architecture, path, folder)):
                raise PermissionDeniedError(f"{path} is a link that leads outside the model")
            parts[path.relative_to(folder).as_posix()] = files.open_part(path).whole()
    return parts


def _weights_beside(architecture: Path | None) -> Path:
    if architecture is None:
        raise InvalidArgumentError("it is an architecture alone; name its weights with weights=")
    with files.reporting(architecture.parent):
        found = sorted(
            path
            for path in architecture.parent.iterdir()
            if path.suffix.lower() in _HDF5_SUFFIXES and not path.name.startswith(".")
        )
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
