"""Finds the file that holds a model's graph, from whatever the user points at."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tensorlet.core import errors
from tensorlet.core.dataclasses import dataclass
from tensorlet.formats import files, sniffing
from tensorlet.formats import saved_model_names as names
from tensorlet.formats.checkpoints import finding
from tensorlet.formats.checkpoints.v2 import file_of
from tensorlet.formats.sniffing import Kind

_MAX_STEPS = 16
"""How many folders and archives may lie between the given path and the model."""
_MODEL_SUFFIXES = {".pb", ".pbtxt", ".tflite", ".lite", ".meta", ".keras", ".h5", ".hdf5", ".task"}
_FOREIGN_SUFFIXES = {".litertlm", ".onnx", ".pt", ".pth", ".safetensors"}
_ARCHIVES = (Kind.ZIP, Kind.TAR, Kind.COMPRESSED)
_MOST_SNIFFED = 256
"""Of a folder's files whose names do not say what they are."""


class SeveralModelsError(errors.InvalidArgumentError):
    """A folder or an archive has more than one model."""

    members: "dict[str, Member] | None" = None
    """For an archive, all its files by their paths."""


class Member(NamedTuple):
    kind: Kind | None
    size: int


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
    within: tuple[str, ...] = ()  # What the user's path names inside the file at hand.
    shown: dict[Path, str] = {}
    for _ in range(_MAX_STEPS):
        if path is not None:
            with _under_names(shown), files.reporting(path):
                if not within:
                    path, within = _split_at_file(path)
                name = _shown(str(path), shown)
                if inner := _step_into(path):
                    path = inner
                    continue
                # A folder or a missing file that has got this far stands for a checkpoint.
                data = files.read(path) if path.is_file() else memoryview(b"")
        kind = sniffing.identify(data)
        if kind is Kind.ZIP and _is_keras_archive(data, name):
            kind = Kind.KERAS_ARCHIVE
        if kind in _ARCHIVES:
            scratch.append(ScratchFolder())
            path = _unpack(data, kind, name, scratch[-1].path)
            shown[path] = name
            if path.is_dir():
                path, within = path.joinpath(*within), ()
        elif within and (kind or not sniffing.describe_foreign(data)):
            raise errors.NotFoundError(
                f"{name} is not an archive of models, so it holds no {'/'.join(within)!r}"
            )
        elif kind is Kind.CHECKPOINT or (kind is None and _names_checkpoint(path)):
            checkpoint = finding.find_prefix(path) if path else None
            path = _graph_of(checkpoint, name)
        elif kind is None:
            raise sniffing.refusal(f"the content of {name}" if path in shown else name, data)
        elif path is not None and _is_early_tfjs(path):
            raise errors.UnimplementedError(
                f"{name} is in the format of TensorFlow.js before 1.0, which is not read."
                " Convert the model again."
            )
        else:
            return Located(name, kind, data, path and path.absolute(), checkpoint, scratch)
    raise errors.InvalidArgumentError(f"{name}: no model within {_MAX_STEPS} folders and archives")


def _split_at_file(path: Path) -> tuple[Path, tuple[str, ...]]:
    """A path may go on into an archive, as in `bundle.task/member.tflite`."""
    if not os.path.lexists(path):
        for parent in path.parents:
            within = path.parts[len(parent.parts) :]
            if ".." not in within and parent.is_file():
                return parent, within
    return path, ()


def _shown(text: str, shown: dict[Path, str]) -> str:
    for place, name in shown.items():
        text = text.replace(str(place), name)
    return text


@contextmanager
def _under_names(shown: dict[Path, str]) -> Iterator[None]:
    """Errors speak of archives, and not of the folders that they were unpacked into."""
    try:
        yield
    except errors.Error as error:
        error.message = _shown(error.message, shown)
        if isinstance(error, SeveralModelsError) and shown:
            error.members = members_in(next(reversed(shown)))
        raise


def members_in(folder: Path) -> dict[str, Member]:
    """The files that an archive was unpacked into."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {
        path.relative_to(folder).as_posix(): Member(_kind_of(path), path.stat().st_size)
        for path in paths
    }


def _kind_of(path: Path) -> Kind | None:
    """As far as the start of a file tells."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as file:
        return sniffing.identify(memoryview(file.read(sniffing.HEAD_BYTES)))


def _is_early_tfjs(path: Path) -> bool:
    """Its constants are empty, so as a plain GraphDef it would run on weights of zero."""
    return (
        path.name == "tensorflowjs_model.pb" and path.with_name("weights_manifest.json").is_file()
    )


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


def _models_by_content(entries: list[Path]) -> list[Path]:
    """Those in JSON, and `.tflite` files under any name."""
    texts = [path for path in entries if path.suffix.lower() == ".json"]
    nameless = [path for path in entries if not path.suffix]
    wanted = (Kind.KERAS_JSON, Kind.TFJS, Kind.TFLITE)
    return [path for path in (texts + nameless)[:_MOST_SNIFFED] if _kind_of(path) in wanted]


def _holds_model(folder: Path) -> bool:
    names = [path.name.lower() for path in folder.iterdir()]
    return any(name == "model.json" or name.endswith(tuple(_MODEL_SUFFIXES)) for name in names)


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
        found_by_content = _models_by_content(entries)
        architectures = [path for path in found_by_content if _kind_of(path) is Kind.KERAS_JSON]
        models = architectures or models or found_by_content
    # A foreign model is chosen too, so that the refusal can name it for what it is.
    foreign = [p for p in entries if p.suffix in _FOREIGN_SUFFIXES or p.name == "model.json"]
    candidates = models or foreign[:1] or (entries if len(entries) == 1 else folders)
    if not models and len(candidates) > 1:
        candidates = models = [path for path in folders if _holds_model(path)]
    if len(candidates) == 1:
        return candidates[0]
    if models:
        choices = errors.listing(path.name for path in models)
        raise SeveralModelsError(
            f"{folder} holds several models; name one of {choices}, as in {models[0]}"
        )
    raise errors.NotFoundError(
        f"{folder} holds no {names.SAVED_MODEL_FILENAME_PB} or other model."
        + (f" It holds {errors.listing(sorted(present))}." if present else " It is empty.")
    )
