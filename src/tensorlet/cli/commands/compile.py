"""`tensorlet compile`"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tensorlet.cli import options, terminal
from tensorlet.cli.exporting import Exporting
from tensorlet.cli.parameters import Option, Without
from tensorlet.core.errors import (
    InvalidValueError,
    PermissionDeniedError,
    UnavailableError,
    counted,
)

if TYPE_CHECKING:
    from tensorlet.inputs.opened import Entry, Feed

_PROBE = "probe"


def compile_model(
    path: options.ModelPath,
    *,
    call: options.Call,
    cache_dir: Annotated[
        Path | None,
        Option(
            "--cache-dir",
            metavar="FOLDER",
            help="Where to keep the results; by default TENSORLET_CACHE_DIR, or the user's cache.",
        ),
    ] = None,
    dump: Annotated[
        bool, Option("--dump", help="Print the graph after each pass, and the executable.")
    ] = False,
    tune: Annotated[
        bool, Option("--tune", help="Time each layer's schedules, and keep the quickest.")
    ] = False,
    exporting: Exporting,
    loading: Annotated[options.Loading, Without("device")],
) -> None:
    """Fill the cache ahead of time, or make the model a C library.

    It runs each signature once. Use the CPU, the threads and the shapes of the later runs.

    With --library it writes libNAME.so, NAME.h and NAME.py, which need no tensorlet. There --shape
    also takes open axes and ranges, such as ?,40 or 1..64,40, and may be repeated for one input.

    \b
    Examples:
      tensorlet compile model.tflite
      tensorlet compile saved_model/ --threads 4 --cache-dir /app/cache
      tensorlet compile model.tflite --library out --name digits --target avx2 --target avx512
    """
    from tensorlet.cli.inputs import made_up
    from tensorlet.executable import cache
    from tensorlet.runtime.native.host import find_target

    if cache_dir is not None:
        os.environ[cache.SETTING] = str(cache_dir)
    if exporting.folder is not None and (dump or tune):
        raise InvalidValueError("--library does not go with --dump or --tune")
    if exporting != Exporting():
        exporting.export(path, call, loading)
        return
    target = find_target()
    if target is None:
        raise UnavailableError("nothing can be compiled here")
    folder = cache.folder()
    _require_usable(folder)
    before = set(folder.iterdir())
    opened = loading.open(path)
    for entry in call.entries(opened):
        feed = made_up.run_once(entry, call)
        if tune:
            _tune(entry, feed)
        if dump:
            _dump(entry, feed)

    added = set(folder.iterdir()) - before
    where = f"{target.name} on {counted(opened.model.session.runtime.threads, 'thread')}"
    if added:
        size = terminal.byte_size(sum(file.stat().st_size for file in added))
        terminal.say(f"Compiled it for {where}, and added {size} to the cache.")
    else:
        terminal.say(f"The cache has all that this model needs for {where}.")
    terminal.say(f"The cache is {folder}" + (f"; set {cache.SETTING} to it." if cache_dir else ""))


def _tune(entry: "Entry", feed: "Feed") -> None:
    from tensorlet.runtime.tuning import tune

    call, arrays = entry.prepared(feed)
    with terminal.working("Tuning"):
        share = tune(call.program, entry.opened.model.session.runtime.context, arrays)
    name = entry.signature or "the model"
    terminal.say(f"Tuning saves {1 - share:.0%} of the time of {name}.")


def _dump(entry: "Entry", feed: "Feed") -> None:
    """Compiles it afresh, since the cache keeps no graphs."""
    from tensorlet.executable.dump import dump as dump_executable
    from tensorlet.graph.dump import dump as dump_body
    from tensorlet.passes.pipeline import tracing
    from tensorlet.runtime.program import Program

    call, arrays = entry.prepared(feed)
    with tracing() as trace:
        program = Program(entry.opened.model.session.runtime, call.body, is_reused=True)
        executable = program.plan_for(arrays).executable
    earlier = ""
    for name, body in trace.results:
        text = dump_body(body)
        terminal.say(f"after {name}" + ": the same" * (text == earlier))
        for line in () if text == earlier else text.splitlines():
            terminal.say(line)
        earlier = text
    for line in dump_executable(executable).splitlines():
        terminal.say(line)


def _require_usable(folder: Path) -> None:
    """A run shrugs off a cache that fails, but here the cache is the whole point."""
    from tensorlet.executable import cache

    cache.store(_PROBE, b"")
    if cache.load(_PROBE) is None:
        raise PermissionDeniedError(
            f"{folder} cannot hold the cache: it must be a folder that you can write to, and that"
            " others cannot"
        )
    for file in folder.glob(f"{_PROBE}.*"):
        file.unlink(missing_ok=True)
