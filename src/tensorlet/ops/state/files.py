"""Ops that read, write and find files, as far as the session's file policy allows."""

import glob
import os
from pathlib import Path

from tensorlet.core.context import KernelContext
from tensorlet.core.errors import InvalidArgumentError, PermissionDeniedError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.formats import files
from tensorlet.ops.text.arrays import flat, strings


def read_file(context: KernelContext, filename: bytes) -> bytes:
    return bytes(files.OpenFile(context.readable(filename))[:])


@op("ReadFile")
class ReadFile(Op):
    needs_context = True

    def infer(self, filename: Spec) -> Shape:
        return filename.require_rank(0, "the file name")

    def run(self, context: KernelContext, filename: Array) -> Array:
        return strings([read_file(context, filename.item())], ())


@op("WriteFile")
class WriteFile(Op):
    needs_context = True

    def infer(self, filename: Spec, contents: Spec) -> None:
        filename.require_rank(0, "the file name")
        contents.require_rank(0, "the contents")

    def run(self, context: KernelContext, filename: Array, contents: Array) -> None:
        path = context.writable(filename.item())
        with files.reporting(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
        with files.write_whole(path) as file:
            file.write(contents.item())


@op("MatchingFiles")
class MatchingFiles(Op):
    needs_context = True

    def infer(self, patterns: Spec) -> Shape:
        if (patterns.rank or 0) > 1:
            raise InvalidArgumentError(f"the patterns must be a scalar or a vector, not {patterns}")
        return (None,)

    def run(self, context: KernelContext, patterns: Array) -> Array:
        found = [name for pattern in flat(patterns) for name in _matches(context, pattern)]
        return strings(sorted(found))


def _matches(context: KernelContext, pattern: bytes) -> list[bytes]:
    if not pattern:
        return []
    # The policy must allow the folder in which the search starts, and each thing that is found.
    text = os.fsdecode(pattern)
    start = Path(text)
    while glob.has_magic(str(start)):
        start = start.parent
    context.readable(str(start))
    names = glob.glob(text.replace("[^", "[!"), include_hidden=True)  # noqa: PTH207
    return [os.fsencode(name) for name in names if _may_read(context, name)]


def _may_read(context: KernelContext, name: str) -> bool:
    try:
        context.readable(name)
    except PermissionDeniedError:
        return False
    return True
