"""What the two checkpoint formats have in common."""

import abc
from collections.abc import Iterator, Mapping
from pathlib import Path

from tensorlet.core import shapes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, NotFoundError, suggest
from tensorlet.formats import files
from tensorlet.formats.checkpoints.slices import Array, Slice, assemble


class MissingTensorError(NotFoundError, KeyError):
    """Also a KeyError, as a mapping's callers expect."""


@dataclass(frozen=True)
class StoredTensor:
    dtype: DType
    shape: tuple[int, ...]
    parts: tuple[Slice, ...] = ()
    """Empty if the tensor is stored in one piece under its own name."""


@dataclass(frozen=True)
class SavedValue:
    """A tensor to write, or one part of it."""

    name: str
    dtype: DType
    array: Array
    part: Slice | None = None

    def __post_init__(self) -> None:
        if not self.name or "\0" in self.name:
            raise InvalidArgumentError(f"{self.name!r} cannot name a tensor in a checkpoint")
        if self.part is not None and self.part.shape != self.array.shape:
            raise InvalidArgumentError(
                f"the slice of {self.name!r} has the shape {shapes.describe(self.part.shape)},"
                f" but its value has {shapes.describe(self.array.shape)}"
            )


class Checkpoint(Mapping[str, Array]):
    """A checkpoint's tensors by name. Each is read, and its checksum tested, when asked for."""

    prefix: Path
    tensors: dict[str, StoredTensor]

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @abc.abstractmethod
    def read_stored(self, name: str, part: Slice | None) -> Array:
        """One piece exactly as it was saved."""

    @abc.abstractmethod
    def paths(self) -> list[Path]:
        """The files that make up the checkpoint."""

    @abc.abstractmethod
    def contents(self) -> dict[Path, memoryview]:
        """The bytes of those of its files that exist. Later reads are views of these."""

    def describe(self, name: str) -> StoredTensor:
        if name not in self.tensors:
            raise MissingTensorError(
                f"the checkpoint {self.prefix} has no tensor {name!r}.{suggest(name, self.tensors)}"
            )
        return self.tensors[name]

    def view(self, name: str, wanted: Slice | None = None) -> Array:
        """A tensor or a box of it, read-only and where possible not copied."""
        stored = self.describe(name)
        if wanted is None and not stored.parts:
            return self.read_stored(name, None)
        whole = Slice.whole(stored.shape)
        if wanted is not None and wanted.full_shape != stored.shape:
            raise InvalidArgumentError(
                f"{name!r} has the shape {shapes.describe(stored.shape)} in the checkpoint"
                f" {self.prefix}, not {shapes.describe(wanted.full_shape)}"
            )

        def read(part: Slice) -> Array:
            return self.read_stored(name, part if stored.parts else None)

        try:
            with files.parsing(self.prefix):
                return assemble(wanted or whole, stored.dtype, stored.parts or [whole], read)
        except NotFoundError as error:
            raise error.within(f"tensor {name!r} of {self.prefix}") from None

    def restore(self, name: str, dtype: DType, wanted: Slice | None = None) -> Array:
        """Like `view`, for a variable that must be of `dtype`."""
        stored = self.describe(name).dtype
        if stored is not dtype:
            raise InvalidArgumentError(
                f"{name!r} is {stored} in the checkpoint {self.prefix}, not {dtype}"
            )
        return self.view(name, wanted)

    def saved_values(self) -> Iterator[SavedValue]:
        """Every piece, as it would be written again."""
        for name, stored in self.tensors.items():
            for part in stored.parts or [None]:
                yield SavedValue(name, stored.dtype, self.read_stored(name, part), part)

    def __getitem__(self, name: str) -> Array:
        view = self.view(name)
        copy = view.copy()
        files.release_pages(view)
        return copy

    def __contains__(self, name: object) -> bool:
        return name in self.tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def __len__(self) -> int:
        return len(self.tensors)

    def __repr__(self) -> str:
        return f"<Checkpoint {str(self.prefix)!r}: {len(self)} tensors>"

    get_tensor = __getitem__
    has_tensor = __contains__

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(stored.shape) for name, stored in self.tensors.items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {name: stored.dtype for name, stored in self.tensors.items()}
