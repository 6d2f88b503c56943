"""`export_library`: from an open model to `libNAME.so`, `NAME.h` and `NAME.py`."""

import keyword
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tensorlet.core.collector import bulk_work
from tensorlet.core.errors import Error, InvalidValueError, UnavailableError, listing, suggest
from tensorlet.executable.target import TARGETS, Target, current_target
from tensorlet.export.header import header
from tensorlet.export.interface import Interface, Shape
from tensorlet.export.linking import link
from tensorlet.export.signatures import Signature, share_state
from tensorlet.export.wrapper import wrapper
from tensorlet.formats import files
from tensorlet.inputs.opened import Entry
from tensorlet.models.signatures import DEFAULT_SIGNATURE

_RESERVED_NAMES = {"c", "m", "numpy", "pthread", "sem", *sys.stdlib_module_names}
"""A library, a module or a function of that name would hide one that the host needs."""


class Library(NamedTuple):
    paths: Sequence[Path]
    signatures: Sequence[Signature]
    left_out: Sequence[str]
    """The signatures and flags that it does not serve, and why."""


def checked_name(name: str) -> str:
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,99}", name) or keyword.iskeyword(name):
        raise InvalidValueError(
            f"{name!r} is not a name in both C and Python. Give --name a letter, and then letters,"
            " digits and underscores."
        )
    if name in _RESERVED_NAMES:
        raise InvalidValueError(f"C or Python has a library {name!r} already. Give another --name.")
    return name


def targets_named(names: Sequence[str]) -> list[Target]:
    """The widest first. With no names, this CPU's."""
    if not names and (own := current_target()) is not None:
        names = [own.name]
    if not names:
        raise UnavailableError(f"this CPU is not a target. Give --target: {listing(TARGETS)}.")
    for name in names:
        if name not in TARGETS:
            raise InvalidValueError(
                f"there is no target {name!r}.{suggest(name, TARGETS)} They are {listing(TARGETS)}."
            )
    targets = [target for name, target in TARGETS.items() if name in names]
    if len({target.architecture for target in targets}) > 1:
        raise InvalidValueError("one library is for either x86-64 or Arm, so make one for each")
    return targets


@bulk_work()
def export_library(
    entries: Sequence[Entry],
    shapes: Mapping[str, Sequence[Shape]],
    folder: Path,
    name: str,
    targets: Sequence[Target],
) -> Library:
    """Any signature but the default one may be left out, if the default one is among them."""
    runtime = entries[0].opened.model.session.runtime
    entries = sorted(entries, key=lambda entry: entry.signature != DEFAULT_SIGNATURE)
    signatures: list[Signature] = []
    left_out = []
    for entry in entries:
        try:
            signature = Signature(Interface(entry, shapes), runtime)
            signature.plan(targets)
        except Error as error:
            if len(entries) > 1:
                error.within(f"the signature {entry.signature!r}")
            if not signatures or signatures[0].interface.name != DEFAULT_SIGNATURE:
                raise
            left_out.append(error.message)
        else:
            signatures.append(signature)
    share_state(signatures, targets)
    left_out += [line for signature in signatures for line in signature.left_out]
    contents = {
        folder / f"lib{name}.so": link(name, signatures, targets, runtime.threads),
        folder / f"{name}.h": [header(name, signatures, targets, runtime.threads).encode()],
        folder / f"{name}.py": [wrapper(name, [x.interface for x in signatures]).encode()],
    }
    with files.reporting(folder):
        folder.mkdir(parents=True, exist_ok=True)
    _write_together(contents)
    return Library(list(contents), signatures, left_out)


def _write_together(contents: Mapping[Path, Sequence[Any]]) -> None:
    """No file takes its place until all are on the disk, since a header suits only its library."""
    scratches = {path: files.scratch_beside(path) for path in contents}
    try:
        for path, scratch in scratches.items():
            if path.is_dir():
                raise InvalidValueError(f"{path} is a folder")
            with files.reporting(path), scratch.open("xb") as file:
                file.writelines(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, scratch in scratches.items():
            with files.reporting(path):
                scratch.replace(path)
    finally:
        for scratch in scratches.values():
            with suppress(OSError):
                scratch.unlink()
