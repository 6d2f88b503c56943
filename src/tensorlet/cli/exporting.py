"""`tensorlet compile --library`"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tensorlet.cli import options, terminal
from tensorlet.cli.parameters import Option
from tensorlet.core.errors import InvalidValueError, counted, listing

if TYPE_CHECKING:
    from tensorlet.export.interface import Shape
    from tensorlet.inputs.opened import Entry


@dataclass(frozen=True)
class Exporting:
    folder: Annotated[
        Path | None,
        Option("--library", metavar="FOLDER", help="Write a C library into this folder."),
    ] = None
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="The library's name; by default the file's."),
    ] = None
    targets: Annotated[
        list[str] | None,
        Option(
            "--target",
            metavar="NAME",
            help="A CPU for the library, such as avx2 or neon; by default this one. Repeatable.",
        ),
    ] = None

    def export(self, path: Path, call: options.Call, loading: options.Loading) -> None:
        from tensorlet.export.library import checked_name, export_library, targets_named

        if self.folder is None:
            raise InvalidValueError("--name and --target are for a library, so give --library too")
        if loading.engine is options.Engine.REFERENCE:
            raise InvalidValueError("a library holds compiled code, so it has no reference engine")
        own_name = re.sub(r"\W", "_", path.absolute().stem, flags=re.ASCII)
        name = checked_name(own_name if self.name is None else self.name)
        targets = targets_named([x for names in self.targets or [] for x in names.split(",")])
        opened = loading.open(path)
        entries = call.entries(opened)
        shapes = _shapes(entries[0], call)
        with terminal.working("Compiling"):
            library = export_library(entries, shapes, self.folder, name, targets)
        for line in library.left_out:
            terminal.note(f"Left out {line}")
        for signature in library.signatures:
            for line in signature.descriptions():
                terminal.say(f"{signature.interface.name} takes {line}")
        threads = counted(opened.model.session.runtime.threads, "thread")
        shared_object, *others = library.paths
        terminal.say(
            f"Wrote {shared_object} ({terminal.byte_size(shared_object.stat().st_size)}) for"
            f" {', '.join(x.name for x in targets)} on up to {threads},"
            f" with {' and '.join(x.name for x in others)}."
        )


def _shapes(entry: "Entry", call: options.Call) -> dict[str, list["Shape"]]:
    """Those that `--shape` spells, and those of the values that `--input` gives."""
    from tensorlet.cli.inputs.gathering import feeds_of, gather
    from tensorlet.export.interface import parse_shape
    from tensorlet.inputs.values import Preparation

    shapes: dict[str, list[Shape]] = {}
    for argument in call.shapes or []:
        name, _, spelled = argument.rpartition("=")
        ports = [entry.port(name)] if name else entry.missing_inputs()
        if len(ports) != 1:
            keys = listing(port.key for port in ports)
            raise InvalidValueError(f"say which input --shape is for, as in NAME={spelled}: {keys}")
        shapes.setdefault(ports[0].key, []).append(parse_shape(spelled))
    for key, value in feeds_of(gather(entry, call.inputs or [], Preparation()))[0].items():
        if not isinstance(value, tuple):
            shapes.setdefault(entry.port(key).key, []).append(value.shape)
    return shapes
