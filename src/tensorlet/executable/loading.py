"""Reads what `saving` wrote, and finds what that refers to in a loaded model.

The encoding is a pickle of the schema's classes. Like the machine code in it, it is read only from
the user's own cache, and never from a model's file.
"""

import io
import pickle
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorlet.core.spec import Array
from tensorlet.executable.schema import Deferred

if TYPE_CHECKING:
    from tensorlet.graph.function import Function


class Environment(NamedTuple):
    """What a loaded model has, in this process and in any other that loads the same files."""

    files: Sequence[memoryview]
    resources: Any
    """Gives the pairs of a key and a variable or table."""
    functions: Callable[[], Mapping[str, "Function"]]
    """Asking for these may build the graph."""
    identities: MutableMapping["Function", str]
    """For each function of a saved executable, a name that no other function has in the cache."""


def from_bytes(data: bytes, environment: Environment) -> Any:
    # A deferred part must find the resources of this moment.
    present = environment._replace(resources=dict(iter(environment.resources)))
    return _Reader(data, present).load()


class _Reader(pickle.Unpickler):
    def __init__(self, data: bytes, environment: Environment) -> None:
        super().__init__(io.BytesIO(data))
        self._environment = environment

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return partial(found, self._environment) if found in _IN_ENVIRONMENT else found


def file(environment: Environment, number: int) -> memoryview:
    return environment.files[number]


def resource(environment: Environment, key: tuple[str, str]) -> Any:
    return environment.resources[key]


def function(environment: Environment, identity: str, name: str, body: Any) -> "Function":
    """In place of a body, a function of the model's own has whether it is meant as lowered."""
    from tensorlet.graph.function import Function

    if isinstance(body, bool):
        found = environment.functions()[name]
        found = found.as_lowered if body else found
    else:
        found = Function(name, body)
    environment.identities[found] = identity
    return found


def deferred(environment: Environment, data: bytes) -> Deferred[Any]:
    return Deferred(lambda: _Reader(data, environment).load())


_IN_ENVIRONMENT = (file, resource, function, deferred)
"""A pickle leaves out their first argument."""


def objects(shape: tuple[int, ...], items: Sequence[Any]) -> Array:
    array = np.fromiter(items, object, len(items)).reshape(shape)
    array.flags.writeable = False
    return array
