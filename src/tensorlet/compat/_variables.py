"""Variables: eager ones, and those of a graph, whose values belong to a session."""

import enum
from collections.abc import Callable, Iterable
from typing import Any

from tensorlet.compat import _default_graph
from tensorlet.compat._default_graph import get_collection, group
from tensorlet.compat._graphs import Graph, GraphKeys, session_for
from tensorlet.compat._unavailable import Union, refuse
from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidValueError
from tensorlet.core.operand import Operand
from tensorlet.core.shapes import TensorShape
from tensorlet.core.spec import Spec
from tensorlet.eager import variable
from tensorlet.everyday.creation import convert_to_tensor
from tensorlet.graph.operation import Operation, Output
from tensorlet.models.objects.tensors import CONSTRAINTS, EagerVariable, Referable, as_operand


class GraphVariable(Referable, Operand):
    """The nodes that make up a variable of either the reference or the resource kind."""

    def __init__(
        self, handle: Output, snapshot: Output, initializer: Operation | None, trainable: bool
    ) -> None:
        self.handle = handle
        self.snapshot = snapshot
        """What a fetch of the variable stands for."""
        self.initializer = initializer
        self.trainable = trainable
        self.graph, self.op, self.name = handle.graph, handle.op, handle.name
        self.dtype = snapshot.dtype

    @property
    def spec(self) -> Spec:
        return self.snapshot.spec

    def get_shape(self) -> TensorShape:
        return self.shape

    def resolve(self, dtype: DType | None) -> Output:
        if self.handle.is_ref or dtype is dtypes.resource:
            return self.handle
        return raw.ReadVariableOp(self.handle, dtype=self.dtype)

    def read_value(self) -> Output:
        return raw.Identity(self.resolve(None))

    value = read_value

    def initialized_value(self) -> Output:
        """The value that it starts with, from which another variable may start."""
        return self.read_value() if self.initializer is None else self.initializer.inputs[1]

    def eval(self, session: Any = None) -> Any:
        return session_for(session).run(self)

    def load(self, value: Any, session: Any = None) -> None:
        """Gives it a value in a session, without adding a node."""
        if self.initializer is None:
            raise InvalidValueError(f"{self.name!r} has no initializer; use assign")
        session_for(session).run(self.initializer, {self.initializer.inputs[1]: value})

    def assign(self, value: Any, name: str | None = None) -> Output:
        return self._update("Assign", value, name)

    def assign_add(self, delta: Any, name: str | None = None) -> Output:
        return self._update("AssignAdd", delta, name)

    def assign_sub(self, delta: Any, name: str | None = None) -> Output:
        return self._update("AssignSub", delta, name)

    def _update(self, op_type: str, value: Any, name: str | None) -> Output:
        """The new value, as a tensor whose fetch makes the change."""
        value = self.graph.convert(value, self.dtype)
        if self.handle.is_ref:
            return getattr(raw, op_type)(self.handle, value, name=name)
        update = getattr(raw, f"{op_type}VariableOp")(self.handle, value, name=name)
        with self.graph.control_dependencies([update]):
            return self.resolve(None)

    def __repr__(self) -> str:
        return f"<tf.Variable {self.name!r} {self.spec}>"


class Variable(metaclass=Union):
    """Makes a variable of the default graph in graph mode, and otherwise an eager one."""

    members = (variable.Variable, GraphVariable)

    def __new__(
        cls,
        initial_value: Any,
        trainable: bool | None = None,
        *,
        name: str | None = None,
        dtype: Any = None,
        shape: Any = None,
        collections: Iterable[str] | None = None,
        constraint: Any = None,
        **placement: Any,
    ) -> Any:
        initial_value = as_operand(initial_value)
        graph, trainable = _default_graph.get_default_graph(), trainable is not False
        if _default_graph.executing_eagerly() or not isinstance(graph, Graph):
            name = f"{name or 'Variable'}:0"
            eager = EagerVariable(initial_value, trainable, name=name, dtype=dtype, shape=shape)
            CONSTRAINTS.update({eager.cell: constraint} if constraint else {})
            return eager
        if constraint is not None:
            refuse(
                "a constraint on a graph's variable", "Assign the constrained value after a step."
            )
        with graph.as_default(), graph.name_scope(name or "Variable") as scope:
            value = initial_value() if callable(initial_value) else initial_value
            value = convert_to_tensor(value, dtype)
            shape = value.shape if shape is None else shape
            handle = raw.VarHandleOp(
                dtype=value.dtype, shape=shape, shared_name=scope[:-1], name=scope
            )
            initializer = raw.AssignVariableOp(handle, value, name="Assign")
            snapshot = raw.ReadVariableOp(handle, dtype=value.dtype, name="Read/ReadVariableOp")
        made = GraphVariable(handle, snapshot, initializer, trainable)
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        for key in dict.fromkeys(keys + [GraphKeys.TRAINABLE_VARIABLES] * trainable):
            graph.add_to_collection(key, made)
        return made


VariableAggregation = enum.Enum("VariableAggregation", "NONE SUM MEAN ONLY_FIRST_REPLICA", start=0)
VariableSynchronization = enum.Enum(
    "VariableSynchronization", "AUTO NONE ON_WRITE ON_READ", start=0
)


def assign(ref: Any, value: Any, validate_shape: Any = None, use_locking: Any = None) -> Any:
    return ref.assign(value)


def assign_add(ref: Any, value: Any, use_locking: Any = None) -> Any:
    return ref.assign_add(value)


def assign_sub(ref: Any, value: Any, use_locking: Any = None) -> Any:
    return ref.assign_sub(value)


def _scatter(op_type: str) -> Callable[..., Any]:
    def scatter(ref: Any, indices: Any, updates: Any, use_locking: Any = None) -> Any:
        if getattr(ref.handle, "is_ref", False):
            return getattr(raw, op_type)(ref.handle, indices, updates)
        updates = convert_to_tensor(updates, ref.dtype)
        update = getattr(raw, f"Resource{op_type}")(ref.handle, indices, updates)
        with _default_graph.control_dependencies([update]):
            return ref.read_value()

    return scatter


scatter_add, scatter_sub = _scatter("ScatterAdd"), _scatter("ScatterSub")
scatter_update = _scatter("ScatterUpdate")


def is_variable_initialized(variable: Any) -> Any:
    is_ref = getattr(variable.handle, "is_ref", False)
    return (raw.IsVariableInitialized if is_ref else raw.VarIsInitializedOp)(variable.handle)


def global_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def variables_initializer(var_list: Iterable[Any], name: str = "init") -> Any:
    return group([getattr(item, "initializer", None) for item in var_list], name=name)


def global_variables_initializer() -> Any:
    return variables_initializer(global_variables())


def local_variables_initializer() -> Any:
    return variables_initializer(local_variables())


def tables_initializer(name: str = "init_all_tables") -> Any:
    return group(get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)
