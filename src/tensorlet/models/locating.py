"""Finds the file that holds a model's graph, from whatever the user points at."""

import os
import weakref
from pathlib import Path
from typing import Any

from tensorlet.core import errors
from tensorlet.core.dataclasses import dataclass
from tensorlet.formats import files, sniffing
from tensorlet.formats import saved_model_names as names
from tensorlet.formats.checkpoints import finding
from tensorlet.formats.checkpoints.v2 import file_of
from tensorlet.formats.sniffing import Kind

_MAX_STEPS = 16
"""How many folders and archives may lie between the given path and the model."""
_MODEL_SUFFIXES = {".pb", ".pbtxt", ".tflite", ".lite", ".meta", ".keras", ".h5", ".hdf5"}
_FOREIGN_SUFFIXES = {".onnx", ".pt", ".pth", ".safetensors"}


class ScratchFolder:
    """A temporary folder that lasts as long as this object does in the process that made it."""

    def __init__(self) -> None:
        import tempfile

        with files.reporting("the temporary folder"):
            self.path = Path(tempfile.mkdtemp(prefix="tensorlet-"))
        weakref.finalize(self, _remove_if_owner, self.path, os.getpid())


def _remove_if_owner(folder: Path, owner: int) -> None:
    import shutil

    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


@dataclass
class Located:
    name: str
    """What to call the model in a message."""
    kind: Kind
    data: memoryview
    path: Path | None
    checkpoint: Path | None
    """The prefix of the checkpoint that led to this graph, if one did."""
    scratch: list[ScratchFolder]
    """Where archives were unpacked."""


def locate(source: Any) -> Located:
    if hasattr(source, "SerializeToString"):
        source = source.SerializeToString()
    path: Path | None = None
    if isinstance(source, bytes | bytearray | memoryview):
        name, data = "the given data", memoryview(bytes(source))
    elif isinstance(source, str | os.PathLike):
        # Unlike the method of Path, this leaves an unknown user's `~name` as it is.
        path = Path(os.path.expanduser(files.as_path(source)))  # noqa: PTH111
    else:
        raise errors.InvalidTypeError(f"a model is a path or bytes, not {type(source).__name__}")

    scratch: list[ScratchFolder] = []
    checkpoint = None
    for _ in range(_MAX_STEPS):
        if path is not None:
            name = name if scratch else str(path)
            with files.reporting(path):
                if inner := _step_into(path):
                    path = inner
                    continue
                # A folder or a missing file that has got this far stands for a checkpoint.
                data = files.read(path) if path.is_file() else memoryview(b"")
        kind = sniffing.identify(data)
        if kind is Kind.ZIP and _is_keras_archive(data, name):
            kind = Kind.KERAS_ARCHIVE
        if kind is Kind.CHECKPOINT or (kind is None and _names_checkpoint(path)):
            checkpoint = finding.find_prefix(path) if path else None
            path = _graph_of(checkpoint, name)
        elif kind in (Kind.ZIP, Kind.TAR, Kind.COMPRESSED):
            scratch.append(ScratchFolder())
            path = _unpack(data, kind, name, scratch[-1].path)
        elif kind is None:
            raise sniffing.refusal(f"the content of {name}" if scratch else name, data)
        else:
            return Located(name, kind, data, path and path.absolute(), checkpoint, scratch)
    raise errors.InvalidArgumentError(f"{name}: no model within {_MAX_STEPS} folders and archives")


def _is_keras_archive(data: memoryview, name: str) -> bool:
    from tensorlet.formats import archives

    members = set(archives.zip_members(data, name))
    return "config.json" in members and bool({"metadata.json", "model.weights.h5"} & members)


def _unpack(data: memoryview, kind: Kind, name: str, folder: Path) -> Path:
    from tensorlet.formats import archives

    members = archives.zip_members(data, name) if kind is Kind.ZIP else []
    if any(member.endswith("/data.pkl") for member in members):
        raise errors.InvalidArgumentError(f"{name} is {sniffing.PYTORCH}.")
    return archives.unpack(data, name, folder)


def _names_checkpoint(path: Path | None) -> bool:
    """Data shards are raw numbers, and a damaged index has lost its mark: only names tell."""
    if path is None or not path.is_file():
        return path is not None
    has_suffix = ".data-" in path.name or path.name.endswith(".index")
    return has_suffix and bool(finding.files_of(finding.find_prefix(path)))


def _graph_of(prefix: Path | None, name: str) -> Path:
    """The file with the graph that belongs to a checkpoint."""
    if prefix is not None:
        # A training run may write its graph only once, with its first checkpoint.
        of_same_run = [
            path
            for path in sorted(prefix.parent.glob("*.meta"))
            if finding.run_name(finding.without_suffix(path)) == finding.run_name(prefix)
        ]
        for path in file_of(prefix, ".meta"), *of_same_run:
            if path.is_file():
                return path
        folder = prefix.absolute().parent
        if folder.name == names.VARIABLES_DIRECTORY and (found := _saved_model_in(folder.parent)):
            return found
    raise errors.InvalidArgumentError(
        f"{name} is a checkpoint without its graph: it holds weights, but no .meta file is beside"
        " it. Export a SavedModel to run it, or read its weights with tl.train.load_checkpoint."
    )


def _step_into(path: Path) -> Path | None:
    """What to look at next; None for a file, or for a checkpoint's prefix or folder."""
    if path.is_dir():
        return _choose_in(path)
    if path.is_file() or finding.files_of(path):
        return None
    if path.exists():
        raise errors.InvalidArgumentError(f"{path} is neither a regular file nor a folder")
    if Path(f"{path}.meta").is_file():
        return Path(f"{path}.meta")
    if path.is_symlink():
        raise errors.NotFoundError(f"{path} is a link to {path.readlink()}, which does not exist")
    if path.parts[0] in ("http:", "https:", "gs:", "s3:"):
        raise errors.NotFoundError(f"{path} does not exist. Download the model, and load the file.")
    siblings = (entry.name for entry in path.parent.iterdir()) if path.parent.is_dir() else ()
    raise errors.NotFoundError(f"{path} does not exist.{errors.suggest(path.name, siblings)}")


def _saved_model_in(folder: Path) -> Path | None:
    for name in names.SAVED_MODEL_FILENAME_PB, names.SAVED_MODEL_FILENAME_PBTXT:
        if os.path.lexists(folder / name):
            return folder / name
    return None


def _is_keras_architecture(path: Path) -> bool:
    is_json = path.suffix.lower() == ".json" and path.is_file()
    return is_json and sniffing.identify(files.read(path)) is Kind.KERAS_JSON


def _choose_in(folder: Path) -> Path | None:
    """The file or subfolder to go on with; None for the folder of a checkpoint."""
    if found := _saved_model_in(folder):
        return found
    entries = sorted(
        path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))
    )
    present = {path.name for path in entries}
    if "saved_model.cpb" in present:
        raise errors.UnimplementedError(f"{folder} is a chunked SavedModel, which cannot be read")
    if "config.json" in present and present & {"model.weights.h5", "model.weights.json"}:
        return folder / "config.json"
    folders = [path for path in entries if path.is_dir() and any(path.iterdir())]
    if versions := [path for path in folders if path.name.isdecimal()]:
        return max(versions, key=lambda path: int(path.name))
    if folder / "saved_model" in folders:
        return folder / "saved_model"
    if folder / names.VARIABLES_DIRECTORY in folders:
        raise errors.NotFoundError(
            f"{folder} has a SavedModel's variables, but its graph,"
            f" {names.SAVED_MODEL_FILENAME_PB}, is missing"
        )
    models = [path for path in entries if path.suffix.lower() in _MODEL_SUFFIXES]
    has_meta_file = any(path.suffix == ".meta" for path in models)
    if (has_meta_file or not models) and finding.prefixes_in(folder):
        return None
    if all(path.suffix.lower() in (".h5", ".hdf5") for path in models):
        models = [path for path in entries if _is_keras_architecture(path)] or models
    # A foreign model is chosen too, so that the refusal can name it for what it is.
    foreign = [p for p in entries if p.suffix in _FOREIGN_SUFFIXES or p.name == "model.json"]
    candidates = models or foreign[:1] or (entries if len(entries) == 1 else folders)
    if len(candidates) == 1:
        return candidates[0]
    if models:
        choices = errors.listing(path.name for path in models)
        raise errors.InvalidArgumentError(f"{folder} holds several models; name one of {choices}")
    raise errors.NotFoundError(
        f"{folder} holds no {names.SAVED_MODEL_FILENAME_PB} or other model."
        + (f" It holds {errors.listing(sorted(present))}." if present else " It is empty.")
    )
