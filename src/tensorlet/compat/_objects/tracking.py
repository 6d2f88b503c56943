"""Which objects a checkpoint or a SavedModel follows, and what state each of them has.

Nothing is recorded as attributes are set. The objects are walked when they are saved or restored.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorlet.compat._data.iterators import OwnedIterator
from tensorlet.core import dispatch, dtypes
from tensorlet.core.dispatch import raw
from tensorlet.eager.tensor import Tensor
from tensorlet.eager.variable import Variable
from tensorlet.models.objects import kinds
from tensorlet.ops.state.hash_tables import MutableTable

VARIABLE_VALUE, TABLE = "VARIABLE_VALUE", "table"
_KERAS_BASES = ("keras.src.layers.layer", "keras.src.optimizers.base_optimizer")


class Trackable:
    """An object whose attributes are saved with it."""


def is_keras_object(value: Any) -> bool:
    """Whether it is a layer or an optimiser. Asking does not import Keras."""
    return any(base.__module__ in _KERAS_BASES for base in type(value).__mro__)


def has_attributes(value: Any) -> bool:
    return isinstance(value, Trackable | kinds.RestoredObject) or is_keras_object(value)


def is_variable(value: Any) -> bool:
    return isinstance(value, Variable | dispatch.Wrapper) and not isinstance(value, kinds.Asset)


def is_trackable(value: Any) -> bool:
    return is_variable(value) or has_attributes(value) or isinstance(value, OwnedIterator)


def as_variable(value: Any) -> Variable:
    """The variable itself, or the one inside a Keras variable."""
    return value if isinstance(value, Variable) else Variable.of_cell(value.handle.array.item())


def members(value: Any) -> dict[str, Any]:
    """Its attributes or items by name, whatever they are."""
    if has_attributes(value):
        return getattr(type(value), "_members", vars)(value)
    if isinstance(value, Mapping):
        return {str(key): value[key] for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        named = dict(zip(getattr(value, "_fields", ()), value))
        return named | {str(index): item for index, item in enumerate(value)}
    return {}


def children(value: Any, is_saved: Callable[[Any], bool] = is_trackable) -> dict[str, Any]:
    """The members that are saved, and the lists and dicts that hold any."""

    def leads_to_saved(item: Any, path: tuple[int, ...]) -> bool:
        if is_saved(item) or not isinstance(item, Mapping | list | tuple):
            return is_saved(item)
        items = item.values() if isinstance(item, Mapping) else item
        return id(item) not in path and any(leads_to_saved(x, (*path, id(item))) for x in items)

    return {key: item for key, item in members(value).items() if leads_to_saved(item, ())}


class State(NamedTuple):
    """What one object keeps in a checkpoint."""

    name: str
    suffixes: tuple[str, ...]
    """One for each tensor, to follow the object's key."""
    read: Callable[[], Any]
    write: Callable[..., Any]


def mutable_table(value: Any) -> MutableTable | None:
    handle = vars(value).get("resource_handle") if has_attributes(value) else None
    held = handle.array.item() if isinstance(handle, Tensor) else None
    return held if isinstance(held, MutableTable) else None


def state_of(value: Any) -> State | None:
    if is_variable(value):
        variable = as_variable(value)
        return State(VARIABLE_VALUE, ("",), lambda: [variable.read_value()], variable.assign)
    if (table := mutable_table(value)) is not None:
        return table_state(value.resource_handle, table)
    if isinstance(value, OwnedIterator) and (iterator := value._state) is not None:
        return State(
            "POSITION",
            ("",),
            lambda: [Tensor(np.int64(iterator.position), dtypes.int64)],
            lambda position: iterator.seek(value._context, int(position)),
        )
    return None


def table_state(handle: Any, table: MutableTable) -> State:
    types = {"Tkeys": table.key_dtype, "Tvalues": table.value_dtype}
    return State(
        TABLE,
        ("-keys", "-values"),
        lambda: list(raw.LookupTableExportV2(handle, **types)),
        lambda keys, values: raw.LookupTableImportV2(handle, keys, values),
    )


class ObjectList:
    """The objects that a root leads to, numbered breadth first as in TensorFlow's files."""

    def __init__(self, root: Any, children_of: Callable[[Any], dict[str, Any]] = children) -> None:
        self.objects: list[Any] = []
        self.paths: list[str] = []
        self.edges: list[dict[str, int]] = []
        self._children_of = children_of
        self._numbers: dict[int, int] = {}
        self.add(root, "")

    def add(self, value: Any, path: str) -> int:
        """Numbers an object, and all that it leads to, unless that has been done."""
        number = self._number(value, path)
        while (index := len(self.edges)) < len(self.objects):
            found = self._children_of(self.objects[index]).items()
            stem = self.paths[index] and f"{self.paths[index]}/"
            self.edges.append({name: self._number(x, stem + _escaped(name)) for name, x in found})
        return number

    def _number(self, value: Any, path: str) -> int:
        value = as_variable(value) if is_variable(value) else value
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.objects)
            self.objects.append(value)
            self.paths.append(path)
        return self._numbers[id(value)]

    def key(self, index: int, state: State) -> str:
        return f"{self.paths[index]}/.ATTRIBUTES/{state.name}"


def _escaped(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")
