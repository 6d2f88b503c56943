"""The ops that save and restore checkpoints."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.formats import files
from tensorlet.formats.checkpoints import finding, v1, v2
from tensorlet.formats.checkpoints.base import Checkpoint, SavedValue
from tensorlet.formats.checkpoints.slices import Slice, decode_name


def _part(spec: bytes) -> Slice | None:
    return Slice.parse(decode_name(spec)) if spec else None


def _shape_of_part(spec: bytes | None) -> Shape:
    part = _part(spec or b"")
    return None if part is None else part.shape


def _require_count(vector: Spec, count: int, what: str) -> None:
    if vector.size not in (None, count):
        raise InvalidArgumentError(f"there are {count} tensors, but {vector.size} {what}")


def _open(context: KernelContext, prefix: Array) -> Checkpoint:
    return finding.open_prefix(context.readable(finding.spelled_out(prefix.item())))


def _restore(checkpoint: Checkpoint, name: bytes, dtype: DType, spec: bytes) -> Array:
    """A copy, which is aligned and keeps no other tensor of the file alive."""
    return files.read_only_copy(checkpoint.restore(decode_name(name), dtype, _part(spec)))


def _values(
    names: Array, specs: Sequence[bytes], dtypes: Sequence[DType], arrays: Sequence[Array]
) -> list[SavedValue]:
    return [
        SavedValue(decode_name(name), dtype, array, _part(spec))
        for name, spec, dtype, array in zip(names.flat, specs, dtypes, arrays, strict=True)
    ]


@op("RestoreV2")
class RestoreV2(Op):
    dtypes: tuple[DType, ...]
    needs_context = True

    def infer(self, prefix: Spec, names: Spec, specs: Spec) -> list[Shape]:
        prefix.item("the prefix")
        for vector, what in (names, "names"), (specs, "slices"):
            vector.require_rank(1, f"the {what}")
            _require_count(vector, len(self.dtypes), what)
        if specs.value is None:
            return [None] * len(self.dtypes)
        return [_shape_of_part(spec) for spec in specs.value]

    def run(self, context: KernelContext, prefix: Array, names: Array, specs: Array) -> list[Array]:
        checkpoint = _open(context, prefix)
        return [
            _restore(checkpoint, name, dtype, spec)
            for name, spec, dtype in zip(names, specs, self.dtypes)
        ]


@op("Restore", "RestoreSlice")
class Restore(Op):
    dt: DType
    ignored = ("preferred_shard",)
    needs_context = True

    def infer(self, pattern: Spec, name: Spec, spec: Spec | None = None) -> Shape:
        pattern.item("the file pattern")
        name.item("the tensor's name")
        return None if spec is None else _shape_of_part(spec.item("the slice"))

    def run(
        self, context: KernelContext, pattern: Array, name: Array, spec: Array | None = None
    ) -> Array:
        checkpoint = _open(context, pattern)
        return _restore(checkpoint, name.item(), self.dt, b"" if spec is None else spec.item())


@op("SaveV2")
class SaveV2(Op):
    dtypes: tuple[DType, ...]
    needs_context = True

    def infer(self, prefix: Spec, names: Spec, specs: Spec, tensors: list[Spec]) -> None:
        prefix.item("the prefix")
        _require_count(names, len(tensors), "names")
        _require_count(specs, len(tensors), "slices")

    def run(
        self,
        context: KernelContext,
        prefix: Array,
        names: Array,
        specs: Array,
        tensors: list[Array],
    ) -> None:
        values = _values(names, specs.ravel().tolist(), self.dtypes, tensors)
        v2.write(context.writable(finding.spelled_out(prefix.item())), values)


@op("SaveSlices")
class SaveSlices(Op):
    T: tuple[DType, ...]
    needs_context = True
    infer = SaveV2.infer

    def run(
        self, context: KernelContext, path: Array, names: Array, specs: Array, tensors: list[Array]
    ) -> None:
        values = _values(names, specs.ravel().tolist(), self.T, tensors)
        v1.write(context.writable(path.item()), values)


@op("Save")
class Save(Op):
    T: tuple[DType, ...]
    needs_context = True

    def infer(self, path: Spec, names: Spec, tensors: list[Spec]) -> None:
        path.item("the file name")
        _require_count(names, len(tensors), "names")

    def run(self, context: KernelContext, path: Array, names: Array, tensors: list[Array]) -> None:
        values = _values(names, [b""] * len(tensors), self.T, tensors)
        v1.write(context.writable(path.item()), values)


@op("MergeV2Checkpoints")
class MergeV2Checkpoints(Op):
    delete_old_dirs: bool
    allow_missing_files: bool
    needs_context = True

    def infer(self, prefixes: Spec, destination: Spec) -> None:
        prefixes.require_rank(1, "the prefixes")
        destination.require_rank(0, "the destination")

    def run(self, context: KernelContext, prefixes: Array, destination: Array) -> None:
        target = context.writable(finding.spelled_out(destination.item()))
        paths = [context.writable(prefix) for prefix in prefixes]
        if self.allow_missing_files:
            paths = [path for path in paths if v2.index_path(path).exists()]
        if not paths:
            raise InvalidArgumentError("at least one of the checkpoints to merge must exist")
        sources = [v2.CheckpointV2(path) for path in paths]
        v2.write(target, (value for source in sources for value in source.saved_values()))
        for source in sources:
            if source.prefix != target.absolute():
                self._remove(source, target.absolute().parent)

    def _remove(self, source: Checkpoint, destination_folder: Path) -> None:
        for path in source.paths():
            with files.reporting(path):
                path.unlink(missing_ok=True)
        if self.delete_old_dirs and source.prefix.parent != destination_folder:
            with contextlib.suppress(OSError):
                source.prefix.parent.rmdir()


@op("ShardedFilename")
class ShardedFilename(Op):
    def infer(self, *scalars: Spec) -> Shape:
        for scalar in scalars:
            scalar.require_rank(0, "each input")
        return ()

    def run(self, basename: Array, shard: Array, count: Array) -> bytes:
        return b"%s-%05d-of-%05d" % (basename.item(), shard.item(), count.item())


@op("ShardedFilespec")
class ShardedFilespec(Op):
    infer = ShardedFilename.infer

    def run(self, basename: Array, count: Array) -> bytes:
        return b"%s-?????-of-%05d" % (basename.item(), count.item())
