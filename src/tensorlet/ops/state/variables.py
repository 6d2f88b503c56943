"""Variables of both kinds: their handles, reads and whole assignments."""

from typing import Any

from tensorlet.core import dtypes, shapes
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, NotFoundError, OutOfRangeError
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import Cell, box, unbox
from tensorlet.core.shapes import Shape, TensorShape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.state.handles import NamedResource
from tensorlet.ops.state.values import zeros


def held_shape(variable: Spec) -> Shape:
    """What is known of a variable's shape, given its reference or its resource handle."""
    if variable.dtype is not dtypes.resource:
        return variable.shape
    return variable.handle[0].shape if variable.handle else None


def read_as(cell: Cell, dtype: DType) -> Array:
    """The variable's value, which must be of `dtype`."""
    value = cell.read()
    _require_dtype(cell, dtype)
    return value


def variable_cell(variable: Array, *, is_reference: bool = False) -> Cell:
    """The variable that an op is to change or to read a part of.

    For TensorFlow, a resource variable that was never assigned does not exist yet.
    """
    cell = unbox(variable, Cell)
    if cell.value is None and not is_reference:
        raise NotFoundError(f"the variable {cell.name!r} has no value yet")
    return cell


def _require_dtype(cell: Cell, dtype: DType) -> None:
    if cell.dtype is not dtype:
        raise InvalidArgumentError(
            f"the variable {cell.name!r} holds {cell.dtype.name}, not {dtype.name}"
        )


def _require_same_shape(cell: Cell, shape: Shape, value: Array) -> None:
    if not shapes.are_compatible(shape, value.shape):
        raise InvalidArgumentError(
            f"the variable {cell.name!r} has shape {shapes.describe(shape)}, "
            f"but the value has shape {shapes.describe(value.shape)}"
        )


def are_alike(*tensors: Any) -> bool:
    """Whether they agree in dtype and shape."""
    return all(
        x.dtype is tensors[0].dtype and x.spec.shape == tensors[0].spec.shape for x in tensors
    )


@op("VariableV2")
class VariableV2(NamedResource):
    dtype: DType
    shape: TensorShape

    def declared_shape(self) -> Shape:
        return self.shape.dims

    def infer(self) -> Shape | Spec:
        return self.declared_shape()

    def run(self, context: KernelContext) -> Array:
        return box(self.find(context, Cell, self.create))

    def create(self) -> Cell:
        return Cell(self.resource_name, self.dtype, self.declared_shape())


@op("Variable")
class Variable(VariableV2):
    def declared_shape(self) -> Shape:
        return self.shape.dims or None  # This old op writes an unknown shape as a scalar's.


@op("VarHandleOp")
class VarHandleOp(VariableV2):
    debug_name: bytes
    ignored = ("allowed_devices",)

    def infer(self) -> Spec:
        return Spec(dtypes.resource, (), handle=(Spec(self.dtype, self.shape.dims),))

    def create(self) -> Cell:
        name = self.debug_name.decode(errors="backslashreplace") or self.resource_name
        return Cell(name, self.dtype, self.shape.dims)


@op("TemporaryVariable")
class TemporaryVariable(Op):
    dtype: DType
    shape: TensorShape
    var_name: bytes
    needs_context = True

    def infer(self) -> Shape:
        return self.shape.dims

    def run(self, context: KernelContext) -> Array:
        name = self.var_name.decode(errors="backslashreplace") or self.node_name
        cell = Cell(name, self.dtype, self.shape.dims)
        if shapes.is_static(self.shape.dims):
            cell.write(zeros(self.shape.dims, self.dtype), is_fresh=True)
        return box(cell)


@op("DestroyTemporaryVariable")
class DestroyTemporaryVariable(Op):
    var_name: bytes

    def infer(self, ref: Spec) -> Shape:
        return ref.shape

    def run(self, ref: Array) -> Array:
        cell, name = unbox(ref, Cell), self.var_name.decode(errors="backslashreplace")
        with cell.lock:
            if cell.value is None or cell.name != name:
                raise NotFoundError(f"there is no temporary variable {name!r}")
            value = cell.read()
            cell.write(None)
        return value


@op("ReadVariableOp")
class ReadVariableOp(Op):
    dtype: DType

    def infer(self, resource: Spec) -> Shape:
        return held_shape(resource)

    def run(self, resource: Array) -> Array:
        return read_as(unbox(resource, Cell), self.dtype)

    def gradient(self, dy: Any, y: Any, resource: Any) -> tuple[Any, ...]:
        return (dy,)


@op("_ReadVariablesOp")
class ReadVariablesOp(Op):
    dtypes: tuple[DType, ...]

    def infer(self, resources: list[Spec]) -> list[Shape]:
        return [held_shape(resource) for resource in resources]

    def run(self, resources: list[Array]) -> list[Array]:
        pairs = zip(resources, self.dtypes, strict=True)
        return [read_as(unbox(resource, Cell), dtype) for resource, dtype in pairs]


@op("VarIsInitializedOp", "IsVariableInitialized")
class IsInitialized(Op):
    def infer(self, variable: Spec) -> Shape:
        return ()

    def run(self, variable: Array) -> bool:
        cell = variable.flat[0]
        return isinstance(cell, Cell) and cell.value is not None


@op("VariableShape")
class VariableShape(Op):
    out_type: DType
    differentiable = False

    def infer(self, resource: Spec) -> Shape:
        shape = held_shape(resource)
        return (None if shape is None else len(shape),)

    def run(self, resource: Array) -> tuple[int, ...]:
        return variable_cell(resource).value.shape  # type: ignore[union-attr]


@op("DisableCopyOnRead")
class DisableCopyOnRead(Op):
    """Reads never copy here, so there is nothing to switch off."""

    def infer(self, resource: Spec) -> None:
        return None

    def run(self, resource: Array) -> None:
        return None


@op("DestroyResourceOp")
class DestroyResourceOp(Op):
    ignore_lookup_error: bool

    def infer(self, resource: Spec) -> None:
        return None

    def run(self, resource: Array) -> None:
        held = resource.flat[0]
        if not isinstance(held, Cell):
            if hasattr(held, "restore"):
                held.restore(None)
        elif held.value is not None:
            held.write(None)
        elif not self.ignore_lookup_error:
            raise NotFoundError(f"the variable {held.name!r} does not exist")


class _Replacing(Op):
    def assigned(self, old: Any, value: Any) -> list[Any] | None:
        return [value] if are_alike(old, value) else None


@op("AssignVariableOp")
class AssignVariableOp(_Replacing):
    dtype: DType
    validate_shape: bool

    def infer(self, resource: Spec, value: Spec) -> None:
        return None

    def run(self, resource: Array, value: Array) -> None:
        cell = unbox(resource, Cell)
        _require_dtype(cell, self.dtype)
        current = cell.value
        if self.validate_shape and current is not None:
            _require_same_shape(cell, current.shape, value)
        cell.write(value)


@op("Assign")
class Assign(_Replacing):
    validate_shape: bool
    ignored = ("use_locking",)

    def infer(self, ref: Spec, value: Spec) -> Shape:
        return value.shape

    def run(self, ref: Array, value: Array) -> Array:
        cell = unbox(ref, Cell)
        with cell.lock:
            if self.validate_shape:
                shape = cell.declared_shape if cell.value is None else cell.value.shape
                _require_same_shape(cell, shape, value)
            cell.write(value)
        return ref


class _Accumulating(Op):
    def combined(self, old: Any, value: Any) -> Any:
        return old + value if "Add" in self.op_type else old - value

    def assigned(self, old: Any, value: Any) -> list[Any] | None:
        return [self.combined(old, value)] if are_alike(old, value) else None

    def accumulate(self, cell: Cell, value: Array) -> None:
        with cell.lock:
            current = cell.read()
            _require_same_shape(cell, current.shape, value)
            if value.dtype != current.dtype:
                _require_dtype(cell, dtypes.of_numpy(value.dtype))
            cell.write(self.combined(current, value), is_fresh=True)


@op("AssignAddVariableOp", "AssignSubVariableOp")
class AccumulateVariableOp(_Accumulating):
    def infer(self, resource: Spec, value: Spec) -> None:
        return None

    def run(self, resource: Array, value: Array) -> None:
        self.accumulate(variable_cell(resource), value)


@op("AssignAdd", "AssignSub")
class Accumulate(_Accumulating):
    ignored = ("use_locking",)

    def infer(self, ref: Spec, value: Spec) -> Shape:
        return ref.shape if value.shape is None else value.shape

    def run(self, ref: Array, value: Array) -> Array:
        self.accumulate(unbox(ref, Cell), value)
        return ref


@op("CountUpTo", "ResourceCountUpTo")
class CountUpTo(Op):
    limit: int
    T: DType

    def infer(self, variable: Spec) -> Shape:
        return ()

    def run(self, variable: Array) -> Array:
        cell = variable_cell(variable, is_reference=self.op_type == "CountUpTo")
        with cell.lock:
            count = read_as(cell, self.T)
            Spec(self.T, count.shape).require_rank(0, "the counter")
            if count >= self.limit:
                raise OutOfRangeError(f"the counter has reached its limit of {self.limit}")
            cell.write(count + 1, is_fresh=True)
        return count
