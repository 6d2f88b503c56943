"""The entry point, which turns every failure into one message and a status."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from tensorlet.cli import terminal
from tensorlet.cli.commands import (
    batch,
    c_library,
    check,
    compile,
    profile,
    run,
    serve,
    serving_flags,
    show,
)
from tensorlet.cli.parameters import command
from tensorlet.core.errors import Error
from tensorlet.core.version import __version__


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def _install_completion(context: click.Context, _: click.Parameter, is_asked: bool) -> None:
    if is_asked and not context.resilient_parsing:
        from tensorlet.cli import completion

        completion.install(context.command)
        context.exit()


@click.group(
    cls=_Commands,
    commands=[
        command("show", show.show),
        command("run", run.run),
        command("check", check.check),
        command("profile", profile.profile),
        command("compile", compile.compile_model),
        command("serve", serve.serve, serving_flags.Command),
        command("batch", batch.batch),
        command("c-library", c_library.c_library),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="tensorlet %(version)s", help="Show the version.")
@click.option(
    "--install-completion",
    is_flag=True,
    callback=_install_completion,
    expose_value=False,
    help="Set up completion for the current shell.",
)
def app() -> None:
    """Run TensorFlow's models without TensorFlow.

    \b
    Examples:
      tensorlet show model.tflite
      tensorlet run model.tflite --input photo.jpg --top 5
      tensorlet check saved_model/
      tensorlet profile frozen.pb
    """


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(arguments, prog_name="tensorlet")
    except Exception as error:
        if os.environ.get("TENSORLET_TRACEBACK"):
            raise
        _fail(error)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    terminal.note(f"warning: {message}")


def _fail(error: Exception) -> NoReturn:
    if isinstance(error, Error | OSError):
        message = terminal.in_command_line_words(str(error))
    elif isinstance(error, MemoryError):
        message = "there is not enough memory"
    else:
        message = (
            f"a fault in tensorlet ({type(error).__name__}: {error})."
            " Set TENSORLET_TRACEBACK=1 for the details, and please report it."
        )
    terminal.note(f"error: {message}")
    sys.exit(1)
