"""Runs a program with tensorlet standing in for TensorFlow, Keras and LiteRT."""

import argparse
import runpy
import sys
from pathlib import Path

from tensorlet.compat import install


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tensorlet.compat", description=__doc__)
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module")
    parser.add_argument(
        "command",
        nargs=argparse.REMAINDER,
        metavar="PROGRAM [ARGUMENT ...]",
        help="a Python script, and its arguments",
    )
    options = parser.parse_args()
    if not options.command:
        parser.error("name the program to run")
    program = options.command[0]
    if not options.is_module and not Path(program).exists():
        parser.error(f"there is no file {program!r}")

    install()
    sys.argv[:] = options.command
    if options.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    # Python puts a script's own folder first on the path, and not the working one.
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(program).resolve().parent)
    runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    main()
