"""TensorFlow 1's Graph, Operation and Tensor, with name scopes and collections."""

import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from tensorlet.core import nest
from tensorlet.core.errors import (
    FailedPreconditionError,
    InvalidTypeError,
    InvalidValueError,
    NotFoundError,
)
from tensorlet.core.shapes import TensorShape
from tensorlet.graph import graph as graphs
from tensorlet.graph import operation as operations
from tensorlet.lite.errors import also
from tensorlet.models.objects import tensors


class GraphKeys:
    """The names of the usual collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    MODEL_VARIABLES = "model_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    GLOBAL_STEP = "global_step"
    ASSET_FILEPATHS = "asset_filepaths"
    LOSSES = "losses"
    REGULARIZATION_LOSSES = "regularization_losses"
    SAVERS = "savers"
    SUMMARIES = "summaries"
    TABLE_INITIALIZERS = "table_initializer"
    TRAIN_OP = "train_op"
    UPDATE_OPS = "update_ops"


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.prefix = ""
        self.control_inputs: list[Any] = []


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.sessions: list[Any] = []


defaults = _Defaults()


def session_for(session: Any) -> Any:
    """The given session, or else the default one."""
    if session is None and not defaults.sessions:
        raise InvalidValueError("there is no default session: pass session=, or use `with sess:`")
    return defaults.sessions[-1] if session is None else session


class _Consumers(list[operations.Input]):
    """Our property, which can also be called as TensorFlow's method."""

    def __call__(self) -> list[operations.Operation]:
        return [use.op for use in self]


class GraphTensor(tensors.Referable, operations.Output):
    __slots__ = ()

    @property
    def device(self) -> str:
        return self.op.device

    @property
    def value_index(self) -> int:
        return self.index

    def get_shape(self) -> TensorShape:
        return self.shape

    @property
    def consumers(self) -> Any:
        return _Consumers(self.graph.uses().get(self, ()))

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return session_for(session).run(self, feed_dict)


class Operation(operations.Operation):
    __slots__ = ()

    def values(self) -> tuple[operations.Output, ...]:
        return tuple(self.outputs)

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        session_for(session).run(self, feed_dict)


tensors.COUNTERPARTS[operations.Output] = GraphTensor


def _adopt(op: operations.Operation) -> None:
    op.__class__ = Operation
    tensors.as_tensorflow(op.outputs)


class Graph(graphs.Graph):
    """A graph with TensorFlow's methods."""

    def __init__(self) -> None:
        super().__init__()
        self._add_own_state()

    def _add_own_state(self) -> None:
        self._collections: dict[str, list[Any]] = {}
        self._scope_names: set[str] = set()
        self._scopes = _Scopes()
        self.finalized = False

    @classmethod
    def adopt(cls, graph: Any) -> "Graph":
        """Gives TensorFlow's methods to a graph that a loader made."""
        if type(graph) is graphs.Graph:
            adopted: Any = graph
            adopted.__class__ = cls
            adopted._add_own_state()
            for op in graph.nodes:
                _adopt(op)
        return graph

    def insert(self, *arguments: Any, **keywords: Any) -> operations.Operation:
        if self.finalized:
            raise also(RuntimeError, FailedPreconditionError("the graph is finalized"))
        op = super().insert(*arguments, **keywords)
        _adopt(op)
        return op

    def insert_constant(self, array: Any, dtype: Any, name: str = "Const") -> operations.Output:
        return super().insert_constant(array, dtype, self._scopes.prefix + name)

    def add_operation(
        self,
        type: str,
        inputs: Sequence[Any] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        device: str = "",
        control_inputs: Any = (),
    ) -> operations.Operation:
        scopes = self._scopes
        # A name that ends with a slash is a whole scope, as `name_scope` gave it.
        name = name[:-1] if name and name.endswith("/") else f"{scopes.prefix}{name or type}"
        if scopes.control_inputs:
            control_inputs = [*nest.flatten(control_inputs), *scopes.control_inputs]
        return super().add_operation(
            type, inputs, attrs, name=name, device=device, control_inputs=control_inputs
        )

    def as_graph_def(self, from_version: Any = None, add_shapes: bool = False) -> Any:
        graph_def = super().as_graph_def()
        if add_shapes:
            from tensorlet.formats.tensor_proto import encode_shape

            for op, node in zip(self.nodes, graph_def.node):
                shapes = node.attr["_output_shapes"].list.shape
                del shapes[:]
                shapes.extend(encode_shape(output.spec.shape) for output in op.outputs)
        return graph_def

    def get_operations(self) -> list[operations.Operation]:
        return self.operations

    def get_operation_by_name(self, name: str) -> Any:
        return self.as_graph_element(as_name(name), allow_tensor=False)

    def get_tensor_by_name(self, name: str) -> Any:
        return self.as_graph_element(as_name(name), allow_operation=False)

    def as_graph_element(
        self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Any:
        """The tensor or operation for itself, a variable or a name; `node:0` names a tensor."""
        obj = getattr(obj, "snapshot", obj)
        if isinstance(obj, str | bytes):
            name = as_name(obj)
            if ":" in name and not allow_tensor:
                raise InvalidValueError(f"{name!r} names a tensor; an operation has no `:`")
            try:
                obj = self.output(name) if ":" in name else self.operation(name)
            except NotFoundError as error:
                raise also(KeyError, error) from None
            if ":" not in name and not allow_operation:
                raise InvalidValueError(f"{name!r} names an operation; its tensor is '{name}:0'")
        is_tensor = isinstance(obj, operations.Output) and allow_tensor
        if not (is_tensor or (isinstance(obj, operations.Operation) and allow_operation)):
            raise InvalidTypeError(f"{obj!r} cannot stand for a tensor or operation here")
        if obj.graph is not self:
            raise InvalidValueError(f"{obj.name!r} belongs to another graph")
        return obj

    def finalize(self) -> None:
        self.finalized = True

    def device(self, name: Any) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Puts a new, unique prefix on the names of this block. No name means no prefix."""
        outer, prefix = self._scopes.prefix, name or ""
        if prefix and not prefix.endswith("/"):
            scope = stem = outer + graphs.checked_name(prefix)
            suffix = 0
            while scope in self._scope_names or scope in self:
                suffix += 1
                scope = f"{stem}_{suffix}"
            self._scope_names.add(scope)
            prefix = f"{scope}/"
        self._scopes.prefix = prefix
        try:
            yield prefix
        finally:
            self._scopes.prefix = outer

    @property
    def scope_prefix(self) -> str:
        return self._scopes.prefix

    def get_name_scope(self) -> str:
        return self.scope_prefix.removesuffix("/")

    @contextmanager
    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> Iterator[None]:
        """The nodes of this block run after these. None lifts the outer blocks' dependencies."""
        outer = self._scopes.control_inputs
        added = [self.as_graph_element(item) for item in control_inputs or ()]
        self._scopes.control_inputs = [] if control_inputs is None else outer + added
        try:
            yield
        finally:
            self._scopes.control_inputs = outer

    def add_to_collection(self, name: str, value: Any) -> None:
        self.get_collection_ref(name).append(value)

    def get_collection_ref(self, name: str) -> list[Any]:
        return self._collections.setdefault(name, [])

    def get_collection(self, name: str, scope: str | None = None) -> list[Any]:
        """A copy of a collection; with `scope`, the items whose names begin with that pattern."""
        items = self._collections.get(name, [])
        if scope is None:
            return list(items)
        return [item for item in items if hasattr(item, "name") and re.match(scope, item.name)]

    def clear_collection(self, name: str) -> None:
        self._collections.pop(name, None)

    def get_all_collection_keys(self) -> list[str]:
        return list(self._collections)

    collections = property(get_all_collection_keys)


def as_name(name: Any) -> str:
    if not isinstance(name, str | bytes):
        raise InvalidTypeError(f"a name is a string, not a {type(name).__name__}")
    return name.decode(errors="replace") if isinstance(name, bytes) else name
