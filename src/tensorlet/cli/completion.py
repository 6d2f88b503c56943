"""`tensorlet --install-completion`"""

import os
import shlex
from pathlib import Path

import click
import platformdirs
from click.shell_completion import get_completion_class

from tensorlet.cli import terminal
from tensorlet.core.errors import UnimplementedError
from tensorlet.formats import files

_START_FILES = {"bash": ".bashrc", "zsh": ".zshrc", "fish": ".config/fish/config.fish"}
_VARIABLE = "_TENSORLET_COMPLETE"


def install(app: click.Command) -> None:
    shell = Path(os.environ.get("SHELL", "")).name
    completer = get_completion_class(shell)
    if completer is None or shell not in _START_FILES:
        raise UnimplementedError(
            f"completion is installed for bash, zsh and fish, but SHELL names {shell!r}."
            f" For PowerShell, set {_VARIABLE}=powershell_source, and tensorlet prints the script."
        )
    script = platformdirs.user_data_path("tensorlet", ensure_exists=True) / f"completion.{shell}"
    with files.write_whole(script) as file:
        file.write(completer(app, {}, "tensorlet", _VARIABLE).source().encode())
    start = Path.home() / _START_FILES[shell]
    start.parent.mkdir(parents=True, exist_ok=True)
    line = os.fsencode(f"source {shlex.quote(str(script))}")
    if not start.exists() or line not in start.read_bytes().splitlines():
        with start.open("ab") as file:
            file.write(b"\n" + line + b"\n")
    terminal.note(f"Completion starts with the next shell; see {start}.")
