"""Finds a checkpoint from any of the paths by which people name one."""

import fnmatch
import os
import re
from pathlib import Path, PureWindowsPath
from typing import Any

from tensorlet.core import proto
from tensorlet.core.errors import InvalidArgumentError, NotFoundError, listing
from tensorlet.formats import files, text_proto
from tensorlet.formats.checkpoints.base import Checkpoint
from tensorlet.formats.checkpoints.table import is_table
from tensorlet.formats.checkpoints.v2 import NAMELESS, CheckpointV2, Index, index_path

STATE_FILE = "checkpoint"
"""The text file in which a training run names its newest checkpoint."""

_STEP = r"-(\d+)$"
_V1_SHARD = r"-(?:\d{5}|\?{5})-of-\d{5}"
_FILE_SUFFIX = rf"(?:\.index|\.meta|(?:\.data)?{_V1_SHARD})$"


def spelled_out(prefix: Any) -> str:
    """A prefix as TensorFlow takes it, as text of which a Path loses nothing."""
    files.as_path(prefix)
    text = os.fsdecode(prefix)
    return text + NAMELESS if text.endswith(("/", os.sep)) else text


def files_of(prefix: Path) -> list[Path]:
    """The index of a V2 checkpoint, or the shards of a V1 checkpoint, or nothing."""
    with files.reporting(prefix):
        if index_path(prefix).is_file():
            return [index_path(prefix)]
        if prefix.is_file():
            return [prefix]
        if not prefix.parent.is_dir():
            return []
        shard = re.compile(re.escape(prefix.name) + _V1_SHARD)
        return sorted(
            path
            for path in prefix.parent.iterdir()
            if shard.fullmatch(path.name) or fnmatch.fnmatchcase(path.name, prefix.name)
            if path.is_file()
        )


def open_prefix(prefix: Path, known: Index | None = None) -> Checkpoint:
    """The checkpoint with this prefix or, for V1, this file name or pattern."""
    found = files_of(prefix)
    if not found:
        raise NotFoundError(f"there is no checkpoint at {prefix}: {index_path(prefix)} is missing")
    if found == [index_path(prefix)]:
        return CheckpointV2(prefix, known)
    from tensorlet.formats.checkpoints.v1 import CheckpointV1

    return CheckpointV1(prefix, found)


def find_prefix(path: Path) -> Path:
    """The prefix, given itself, one of its files, its state file, its folder or a SavedModel."""
    with files.reporting(path):
        if index_path(path).is_file():
            return path
        if path.is_dir():
            return _prefix_in(path)
        if path.name == STATE_FILE and path.is_file() and not is_table(files.OpenFile(path)):
            return _prefix_in(path.parent)
    return without_suffix(path)


def without_suffix(path: Path) -> Path:
    return path.parent / (re.sub(_FILE_SUFFIX, "", path.name) or NAMELESS)


def _prefix_in(folder: Path) -> Path:
    newest = _named_by_state_file(folder)
    if newest is not None:
        return newest
    if index_path(folder / "variables/variables").is_file():
        return folder / "variables/variables"
    prefixes = prefixes_in(folder)
    if not prefixes:
        raise NotFoundError(f"{folder} holds no checkpoint")
    if len({run_name(prefix) for prefix in prefixes}) > 1:
        names = listing(prefix.name for prefix in prefixes)
        raise InvalidArgumentError(f"{folder} holds several checkpoints; name one of {names}")
    return max(prefixes, key=step_of)


def run_name(prefix: Path) -> str:
    """What the checkpoints of one training run have in common: `model` for `model-1000`."""
    return "" if prefix.name == NAMELESS else re.sub(_STEP, "", prefix.name)


def step_of(prefix: Path) -> int:
    step = re.search(_STEP, prefix.name)
    return int(step[1]) if step else -1


def prefixes_in(folder: Path) -> list[Path]:
    named = {
        without_suffix(path)
        for path in folder.iterdir()
        if re.search(_FILE_SUFFIX, path.name) and not path.name.startswith("._")
    }
    return sorted(filter(files_of, named))


def _named_by_state_file(folder: Path) -> Path | None:
    path = folder / STATE_FILE
    if not path.is_file() or is_table(file := files.open_part(path)):
        return None
    with files.parsing(path):
        named = text_proto.parse(proto.CheckpointState, file.whole()).model_checkpoint_path
    if not named or "\0" in named:
        return None
    named = spelled_out(named)
    # The path is often another machine's, so the file beside the state file comes first.
    candidates = [folder / PureWindowsPath(named).name, folder / named]
    for candidate in map(without_suffix, candidates):
        if files_of(candidate):
            return candidate
    return None
