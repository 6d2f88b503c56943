"""Variables: tensors that can be assigned."""

import threading
import weakref
from collections.abc import Callable
from typing import Any, Self

from tensorlet.core import dispatch, dtypes, nest, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.resources import Cell, Lock, Resident, box
from tensorlet.core.spec import Array, Spec
from tensorlet.eager.context import current_context
from tensorlet.eager.tensor import Concrete, Tensor, wrap
from tensorlet.runtime import devices
from tensorlet.runtime.placement import present_device

_by_cell: "weakref.WeakValueDictionary[int, Variable]" = weakref.WeakValueDictionary()
_by_cell_lock = Lock()


class _Creations(threading.local):
    count = 0


creations = _Creations()
"""How many variables this thread has made, by which a trace notices new ones."""
creation_observers: list[Callable[["Variable"], None]] = []
"""Each is shown every new variable. A checkpoint may have a value that waits for it."""


class Variable(Concrete):
    """State that ops read as a tensor. A tape follows a trainable one without being told to.

    `shape` may be less exact than that of `initial_value`, to allow values of other shapes later.
    """

    __slots__ = ("__weakref__", "_placement", "cell", "dtype", "handle", "name", "trainable")

    def __init__(
        self,
        initial_value: Any,
        trainable: bool = True,
        *,
        name: str | None = None,
        dtype: Any = None,
        shape: Any = None,
    ) -> None:
        value = _initial_tensor(initial_value, None if dtype is None else dtypes.as_dtype(dtype))
        declared = value.array.shape if shape is None else shapes.as_shape(shape)
        if not shapes.are_compatible(declared, value.array.shape):
            raise InvalidValueError(
                f"a variable of shape {shapes.describe(declared)} cannot begin as {value.spec}"
            )
        cell = Cell(name or "Variable", value.dtype, declared)
        cell.write(value.array)
        self._adopt(cell, cell.name, trainable)
        device = present_device(dispatch.state.device or value.device) or devices.CPU
        self._placement = "" if device == devices.CPU else device
        if self._placement:
            with dispatch.isolated(None), dispatch.placed(device):
                raw.AssignVariableOp(self.handle, value)
        creations.count += 1
        for observe in creation_observers:
            observe(self)

    @classmethod
    def of_cell(cls, cell: Cell, name: str | None = None, trainable: bool | None = None) -> Self:
        """The one Variable that stands for `cell`, such as a loaded model's."""
        with _by_cell_lock:
            variable: Any = _by_cell.get(id(cell))
            if variable is None:
                variable = cls.__new__(cls)
                variable._adopt(cell, cell.name, True)
        variable.name = name or variable.name
        variable.trainable = variable.trainable if trainable is None else trainable
        return variable

    def _adopt(self, cell: Cell, name: str, trainable: bool) -> None:
        self._placement = ""
        self.cell = cell
        self.dtype = cell.dtype
        self.name = name
        self.trainable = trainable
        self.handle = wrap(box(cell), dtypes.resource)
        _by_cell[id(cell)] = self

    @property
    def array(self) -> Array:  # type: ignore[override]
        graphs = dispatch.state.graphs
        if graphs and graphs[-1] is not None and graphs[-1].is_body:
            raise InvalidTypeError(
                f"Python cannot read the variable {self.name!r} in a trace, where it would keep "
                "today's value for ever. Use ops on it, and tl.cond in place of `if`."
            )
        current_context().executor.drain()
        return self.cell.read()

    @property
    def spec(self) -> Spec:
        return Spec(self.dtype, self.cell.declared_shape)

    @property
    def device(self) -> str:
        """Where it is read and assigned: where it was placed, or else where its value is."""
        return self._placement or self.backing_device

    @property
    def backing_device(self) -> str:
        """The full name of the device whose memory holds it."""
        value = self.cell.value
        is_away = isinstance(value, Resident) and not value.device.is_lost
        return value.device.name if is_away else devices.CPU  # type: ignore[union-attr]

    def resolve(self, dtype: DType | None) -> Any:
        return self.access() if dtype is dtypes.resource else self.read_value()

    def access(self) -> Tensor:
        """The handle, for an op that reads it; the open tapes are told."""
        for recorder in dispatch.state.recorders:
            recorder.note_access(self)  # type: ignore[attr-defined]
        return self.handle

    def read_value(self) -> Any:
        """The value now; later assignments do not change it."""
        return self._apply(raw.ReadVariableOp, self.access(), dtype=self.dtype)

    value = read_value

    def assign(self, value: Any) -> Self:
        """Replaces the value by one of the variable's dtype and shape."""
        value = self._operand(value)
        if not shapes.are_compatible(self.cell.declared_shape, value.spec.shape):
            raise InvalidValueError(f"cannot assign {value.spec} to {self.spec} {self.name!r}")
        if value.spec.shape != self.cell.declared_shape:
            value = raw.EnsureShape(value, shape=self.shape)
        self._apply(raw.AssignVariableOp, self.handle, value)
        return self

    def assign_add(self, delta: Any) -> Self:
        self._apply(raw.AssignAddVariableOp, self.handle, self._operand(delta))
        return self

    def assign_sub(self, delta: Any) -> Self:
        self._apply(raw.AssignSubVariableOp, self.handle, self._operand(delta))
        return self

    def scatter_add(self, sparse_delta: IndexedSlices) -> Self:
        """Adds to the given rows."""
        self._apply(raw.ResourceScatterAdd, self.handle, *self._rows(sparse_delta))
        return self

    def scatter_sub(self, sparse_delta: IndexedSlices) -> Self:
        """Subtracts from the given rows."""
        self._apply(raw.ResourceScatterSub, self.handle, *self._rows(sparse_delta))
        return self

    def scatter_update(self, sparse_delta: IndexedSlices) -> Self:
        """Replaces the given rows."""
        self._apply(raw.ResourceScatterUpdate, self.handle, *self._rows(sparse_delta))
        return self

    def _apply(self, op: Any, *inputs: Any, **attrs: Any) -> Any:
        if not devices.opened or dispatch.state.device or self.device == devices.CPU:
            return op(*inputs, **attrs)
        with dispatch.placed(self.device):
            return op(*inputs, **attrs)

    def _rows(self, slices: IndexedSlices) -> tuple[Any, Any]:
        if not isinstance(slices, IndexedSlices):
            raise InvalidTypeError(f"expected tl.IndexedSlices, not a {type(slices).__name__}")
        return slices.indices, self._operand(slices.values)

    def _operand(self, value: Any) -> Any:
        value = dispatch.convert(value, self.dtype)
        if value.dtype is not self.dtype:
            raise InvalidTypeError(
                f"the variable {self.name!r} holds {self.dtype.name}, not {value.dtype.name}"
            )
        return value

    def _refuse_in_place(self, _: Any) -> Any:
        raise InvalidTypeError(
            "`+=` and its like would rebind the name, and leave the variable as it was; "
            "use assign, assign_add or assign_sub"
        )

    __iadd__ = __isub__ = __imul__ = __itruediv__ = _refuse_in_place

    def __reduce__(self) -> tuple[Any, ...]:
        return Variable.of_cell, (self.cell, self.name, self.trainable)

    def __copy__(self) -> Self:
        return self

    def __repr__(self) -> str:
        if self.cell.value is None:
            return f"<tl.Variable {self.name!r} {self.spec} without a value>"
        value = self.cell.read()
        return wrap(value, self.dtype)._describe("tl.Variable(")[:-1] + f", name={self.name!r})"


def _initial_tensor(initial_value: Any, dtype: DType | None) -> Tensor:
    with dispatch.isolated(None):
        value = initial_value() if callable(initial_value) else initial_value
        symbol: Any = dispatch.first_symbol(value)
        if symbol is not None and symbol.graph is not None:
            known: dict[Any, Any] = {}
            value = nest.map_leaves(lambda leaf: _lifted(leaf, known), value)
        tensor = current_context().convert(value, dtype)
    if dtype is not None and tensor.dtype is not dtype:
        raise InvalidTypeError(f"a {dtype.name} variable cannot begin as {tensor.spec}")
    return tensor


def _lifted(value: Any, known: dict[Any, Any]) -> Any:
    """A graph's tensor, computed at once by running the nodes that it comes from."""
    if (graph := getattr(value, "graph", None)) is None:
        return value
    if value.spec.value is not None:
        return Tensor(value.spec.value, value.dtype)
    for outer, inner in getattr(graph, "captures", ()):
        if inner is value:
            return _lifted(outer, known)
    op = value.op
    if op.type.startswith("Placeholder") or any(
        x is value for x in getattr(graph, "arguments", ())
    ):
        raise InvalidValueError(
            "a variable cannot begin as a tensor that has no value yet; create it outside "
            "the graph or trace, or pass a function that returns the value"
        )
    if op not in known:
        inputs = op.signature.group_inputs([_lifted(x, known) for x in op.inputs], op.attrs)
        known[op] = dispatch.apply(op.type, inputs, op.attrs).outputs
    return known[op][value.index]
