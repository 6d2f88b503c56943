"""TensorFlow 1's `get_variable`, which finds a variable by its name within nested scopes."""

import copy
import enum
import itertools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from tensorlet.compat._api import initializers
from tensorlet.compat._default_graph import get_default_graph, init_scope, name_scope
from tensorlet.compat._graphs import GraphKeys
from tensorlet.compat._variables import Variable
from tensorlet.core import dispatch, dtypes
from tensorlet.core.errors import InvalidValueError
from tensorlet.core.shapes import TensorShape


class _Reuse(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _Reuse.AUTO_REUSE


@dataclass
class VariableScope:
    reuse: Any = False
    name: str = ""
    initializer: Any = None
    regularizer: Any = None
    dtype: Any = dtypes.float32

    def reuse_variables(self) -> None:
        self.reuse = True

    def full_name(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


@dataclass
class _Store:
    scope: VariableScope = field(default_factory=VariableScope)
    variables: dict[str, Any] = field(default_factory=dict)
    opened: set[str] = field(default_factory=set)


def _store() -> _Store:
    with init_scope():
        return vars(get_default_graph()).setdefault("_variable_store", _Store())


def get_variable_scope() -> VariableScope:
    return _store().scope


@contextmanager
def variable_scope(
    name_or_scope: Any,
    default_name: str | None = None,
    values: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    *,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: bool | None = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    store = _store()
    outer = store.scope
    if isinstance(name_or_scope, VariableScope):
        scope, name = copy.copy(name_or_scope), name_or_scope.name.rpartition("/")[2]
    else:
        numbered = (f"{default_name}_{n}" if n else str(default_name) for n in itertools.count())
        name = name_or_scope
        if name is None:
            name = next(x for x in numbered if outer.full_name(x) not in store.opened)
        scope = copy.copy(outer)
        scope.name = outer.full_name(name)
    given = {"reuse": reuse, "initializer": initializer, "regularizer": regularizer, "dtype": dtype}
    vars(scope).update({k: x for k, x in given.items() if x is not None and x is not False})
    store.scope = scope
    store.opened.add(scope.name)
    try:
        with name_scope(name) if name and auxiliary_name_scope else nullcontext():
            yield scope
    finally:
        store.scope = outer
        store.opened = {x for x in store.opened if not x.startswith(f"{scope.name}/")}


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    **placement: Any,
) -> Any:
    store = _store()
    scope, name = store.scope, store.scope.full_name(name)
    wanted = TensorShape([shape] if isinstance(shape, int) else shape)
    if (found := store.variables.get(name)) is not None:
        if not scope.reuse:
            raise InvalidValueError(f"the variable {name} already exists; set reuse in its scope")
        if not wanted.is_compatible_with(found.shape):
            raise InvalidValueError(f"the variable {name} is {found.shape}, not {wanted}")
        return found
    if scope.reuse is True:
        raise InvalidValueError(f"the variable {name} does not exist, so it cannot be reused")
    initializer = scope.initializer if initializer is None else initializer
    if initializer is None or callable(initializer):
        dtype = dtypes.as_dtype(dtype or scope.dtype)
        default = initializers.glorot_uniform() if dtype.is_floating else initializers.Zeros
        make = initializer or default
        make = make() if isinstance(make, type) else make
        value = lambda: make(wanted.as_list(), dtype=dtype)  # noqa: E731
    else:
        value = initializer
    with init_scope():
        graph = get_default_graph()
    with dispatch.isolated(graph), graph.control_dependencies(None), graph.name_scope(None):
        made = Variable(value, trainable, name=f"{name}/", dtype=dtype, collections=collections)
        regularizer = regularizer or scope.regularizer
        if regularizer and (loss := regularizer(made)) is not None:
            graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    store.variables[name] = made
    return made


def get_global_step(graph: Any = None) -> Any:
    return next(iter((graph or get_default_graph()).get_collection(GraphKeys.GLOBAL_STEP)), None)


def get_or_create_global_step(graph: Any = None) -> Any:
    keys = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
    with (graph or get_default_graph()).as_default():
        if (step := get_global_step()) is None:
            step = get_variable("global_step", (), dtypes.int64, trainable=False, collections=keys)
    return step
