"""The bytes that a model was loaded from, kept so that it can be saved and pickled."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorlet.core.dataclasses import dataclass
from tensorlet.formats import files
from tensorlet.formats import saved_model_names as names
from tensorlet.formats.sniffing import Kind
from tensorlet.models.file_policy import FilePolicy
from tensorlet.models.loaded import Source
from tensorlet.models.locating import ScratchFolder

if TYPE_CHECKING:
    from tensorlet.formats.checkpoints.base import Checkpoint

_ASSET_FOLDERS = (names.ASSETS_DIRECTORY, "assets.extra")


@dataclass(frozen=True)
class Origin:
    """A copy of it is a copy of the files, so it works where the originals are gone."""

    kind: Kind
    source: Source
    scratch: tuple[ScratchFolder, ...] = ()
    """The temporary folders that hold the files."""
    checkpoint_files: dict[str, memoryview] = field(default_factory=dict)
    assets: dict[str, memoryview] = field(default_factory=dict)
    """Both by their paths from the model's folder."""

    def with_files(
        self, checkpoint: "Checkpoint | None", parts: Mapping[str, memoryview] | None = None
    ) -> "Origin":
        path = self.source.path
        if parts is not None:
            return replace(self, source=replace(self.source, parts=parts))
        if path is None:
            return self
        source, checkpoint_files, assets = self.source, {}, {}
        if checkpoint is not None:
            source = replace(source, weights=checkpoint.prefix)
            folder = f"{names.VARIABLES_DIRECTORY}/" if self.kind is Kind.SAVED_MODEL else ""
            contents = checkpoint.contents()
            checkpoint_files = {folder + file.name: data for file, data in contents.items()}
        if self.kind is Kind.SAVED_MODEL:
            assets = {
                asset.relative_to(path.parent).as_posix(): files.read(asset)
                for asset in _assets_beside(path)
            }
        return replace(self, source=source, checkpoint_files=checkpoint_files, assets=assets)

    def __reduce__(self) -> tuple[Any, ...]:
        others = self.checkpoint_files | self.assets
        contents = {name: bytes(data) for name, data in others.items()}
        source = replace(self.source, data=bytes(self.source.data))  # type: ignore[arg-type]
        if source.parts is not None:
            parts: Any = {name: bytes(data) for name, data in source.parts.items()}
            source = replace(source, parts=parts)
        return _unpickle, (self.kind, source, contents)


def _assets_beside(model_file: Path) -> Iterator[Path]:
    folders = [model_file.parent / name for name in _ASSET_FOLDERS]
    policy = FilePolicy(model_file, folders)
    for folder in folders:
        for parent, _, file_names in os.walk(folder):
            paths = (Path(parent, name) for name in file_names)
            yield from (path for path in paths if policy.may_read(path) and path.is_file())


def write_files(folder: Path, contents: dict[str, Any]) -> None:
    for name, data in contents.items():
        with files.reporting(folder / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with files.write_whole(folder / name) as file:
            file.write(data)


def _unpickle(kind: Kind, source: Source, contents: dict[str, bytes]) -> Origin:
    source = replace(source, data=memoryview(source.data))
    if source.parts is not None:
        parts = {name: memoryview(data) for name, data in source.parts.items()}
        source = replace(source, parts=parts)
    if not contents or source.path is None:
        return Origin(
            kind, source if kind is Kind.TFLITE else replace(source, path=None, weights=None)
        )
    scratch = ScratchFolder()
    write_files(scratch.path, contents)
    weights = source.weights and scratch.path / source.weights.name
    return Origin(
        kind, replace(source, path=scratch.path / source.path.name, weights=weights), (scratch,)
    )
