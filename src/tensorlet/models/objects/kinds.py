"""What the saved objects come back as. Their Python classes are not saved, only their parts."""

from collections.abc import Iterator, Mapping
from typing import Any

from tensorlet.core.dispatch import Wrapper
from tensorlet.core.errors import listing, suggest
from tensorlet.eager.tensor import Tensor
from tensorlet.models.calls import UnknownNameError
from tensorlet.models.objects.tensors import as_tensorflow


class RestoredObject:
    """A module, model or layer, whose attributes are its variables, functions and children."""

    def __getattr__(self, name: str) -> Any:
        names = [key for key in vars(self) if not key.startswith("_")]
        hint = suggest(name, names) or f" It has {listing(names)}."
        raise AttributeError(f"the saved object has no attribute {name!r}.{hint}")


class CallableObject(RestoredObject):
    """One whose `__call__` was saved."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["__call__"](*args, **kwargs)


class Resource(RestoredObject):
    """A table or the like. Only the functions that use it were saved, not its own methods."""

    resource_handle: Tensor


class Asset(RestoredObject, Wrapper):
    """A file in the model's `assets` folder."""

    def __init__(self, asset_path: Tensor) -> None:
        self.asset_path = as_tensorflow(asset_path)

    def unwrap(self) -> Tensor:
        return self.asset_path


class UnknownSignatureError(UnknownNameError, KeyError):
    """What a mapping has to raise, with a message that lists the choices."""


class Signatures(Mapping[str, Any]):
    """A model's signatures by key."""

    def __init__(self, functions: dict[str, Any]) -> None:
        self._functions = functions

    def __getitem__(self, key: str) -> Any:
        if key not in self._functions:
            hint = suggest(key, self) or f" It has {listing(self)}."
            raise UnknownSignatureError(f"the model has no signature {key!r}.{hint}")
        return self._functions[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def __repr__(self) -> str:
        return f"Signatures({self._functions})"
