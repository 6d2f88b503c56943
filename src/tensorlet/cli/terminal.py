"""All that the commands print. Text from a model or a file stays text: no markup, no escapes."""

import contextlib
import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from tensorlet.core.errors import counted, printable
from tensorlet.inputs.prints import printable_lines

Item = TypeVar("Item")

_UNLIMITED_WIDTH = 100_000
_KEYWORDS = {
    "signature=": "--signature",
    "outputs=": "--output",
    "tags=": "--tags",
    "weights=": "--weights",
    "max_memory": "--max-memory",
    "allow_files=True": "--allow-files",
    "Give run() tensor names": "Give tensor names",
}


def in_command_line_words(message: str) -> str:
    """A message of the library, with options where it speaks of keyword arguments."""
    for keyword, option in _KEYWORDS.items():
        message = re.sub(rf"(?<!\w){re.escape(keyword)}(?=[\s,.]|$)", option, message)
    return message


def say(text: str = "") -> None:
    """One line of a command's result."""
    print(printable(text))


def note(text: str) -> None:
    """A remark beside the result, on standard error."""
    print(printable_lines(text), file=sys.stderr)


def say_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def heading(text: str) -> None:
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.text import Text

        Console().print(Text("\n" + printable(text), style="bold"), soft_wrap=True)
    else:
        print("\n" + printable(text))


def table(
    rows: Iterable[Sequence[object]], header: Sequence[str] = (), right: Sequence[int] = ()
) -> None:
    """Indented columns, without the empty ones. `right` lists those to align to the right."""
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    filled = [index for index, column in enumerate(zip(*cells)) if any(column)]
    if not filled:
        return
    grid = Table(box=None, show_header=bool(header), header_style="dim", pad_edge=False)
    for index in filled:
        title = Text(printable(header[index]) if header else "")
        grid.add_column(title, justify="right" if index in right else "left", overflow="fold")
    for row in cells:
        grid.add_row(*(Text(row[index]) for index in filled))
    console = Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)
    with console.capture() as captured:
        console.print(Padding(grid, (0, 0, 0, 2), expand=False))
    for line in captured.get().splitlines():
        print(line.rstrip())


def progress(items: Sequence[Item], description: str) -> Iterable[Item]:
    """The items, with a progress bar if standard error is a terminal."""
    if len(items) < 2 or not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    console = Console(file=sys.stderr)
    return track(items, escape(printable(description)), console=console, transient=True)


def working(description: str) -> contextlib.AbstractContextManager[Any]:
    """A spinner for work of unknown length, if standard error is a terminal."""
    if not sys.stderr.isatty():
        return contextlib.nullcontext()
    from rich.console import Console
    from rich.text import Text

    return Console(file=sys.stderr).status(Text(printable(description)))


def byte_size(count: float) -> str:
    for unit, size in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return counted(int(count), "byte")


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"
