"""`tensorlet c-library`"""

from pathlib import Path
from typing import Annotated

from tensorlet.cli import terminal
from tensorlet.cli.parameters import Option


def c_library(
    prefix: Annotated[
        Path, Option(metavar="PREFIX", help="The folder that gets lib/ and include/.")
    ],
    force: Annotated[
        bool, Option("--force", help="Replace files that are not from tensorlet.")
    ] = False,
) -> None:
    """Write TensorFlow's and Lite's C libraries, for programs in other languages.

    The libraries run on this Python environment. Write them again after it moves or is upgraded.

    \b
    Examples:
      tensorlet c-library /usr/local
      tensorlet c-library ~/tensorlet-c
    """
    from tensorlet.capi.install import install

    libraries = install(prefix, force=force)
    for library in libraries:
        terminal.say(f"Wrote {library}")
    folder = libraries[0].parent.absolute()
    terminal.say(f"The headers are in {prefix / 'include'}")
    terminal.say(f"If the loader does not search {folder}, add it to LD_LIBRARY_PATH.")
