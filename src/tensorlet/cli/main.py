"""The entry point, which turns every failure into one message and a status."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer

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
from tensorlet.cli.groups import with_groups
from tensorlet.core.errors import Error
from tensorlet.core.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("show")(with_groups(show.show))
app.command("run")(with_groups(run.run))
app.command("check")(with_groups(check.check))
app.command("profile")(with_groups(profile.profile))
app.command("compile")(with_groups(compile.compile_model))
app.command("serve", cls=serving_flags.Command)(with_groups(serve.serve))
app.command("batch")(with_groups(batch.batch))
app.command("c-library")(c_library.c_library)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"tensorlet {__version__}")
        raise typer.Exit


@app.callback()
def tensorlet(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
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
