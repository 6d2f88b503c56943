"""Ops that read or write a part of a variable."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape, size_of
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.array import gathering, scattering
from tensorlet.ops.array.slicing import StridedOp
from tensorlet.ops.array.support import check_indices
from tensorlet.ops.gradient_support import Gradients, rank_of
from tensorlet.ops.state.variables import held_shape, read_as, variable_cell

_COMBINERS: dict[str, np.ufunc | None] = {
    "Update": None,
    "Add": np.add,
    "Sub": np.subtract,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Div": np.divide,
}


def _scatter_names(stem: str, kinds: Any) -> list[str]:
    return [f"{prefix}{stem}{kind}" for prefix in ("", "Resource") for kind in kinds]


def _variable_shape(resource: Any, dtype: DType = dtypes.int32) -> Any:
    shape = held_shape(resource.spec)
    if shapes.is_static(shape):
        return np.array(shape, dtype.dtype)
    return raw.VariableShape(resource, out_type=dtype)


@op("ResourceGather")
class ResourceGather(Op):
    dtype: DType
    batch_dims: int
    ignored = ("validate_indices",)

    def _axis(self, indices_rank: Any) -> Any:
        return self.batch_dims + indices_rank if self.batch_dims < 0 else self.batch_dims

    def _shape(self, params: Shape, indices: Shape) -> Shape:
        if indices is None:
            return None
        return gathering.gathered_shape(params, indices, self._axis(len(indices)), self.batch_dims)

    def infer(self, resource: Spec, indices: Spec) -> Shape:
        return self._shape(held_shape(resource), indices.shape)

    def run(self, resource: Array, indices: Array) -> Array:
        params = read_as(variable_cell(resource), self.dtype)
        require_memory((size_of(self._shape(params.shape, indices.shape)) or 0) * params.itemsize)
        return gathering.gather(params, indices, self._axis(indices.ndim), self.batch_dims)

    def gradient(self, dy: Any, y: Any, resource: Any, indices: Any) -> Gradients:
        shape = _variable_shape(resource)
        if not self.batch_dims:
            return gathering.sparse_gradient(dy, indices, shape), None
        axis = self._axis(rank_of(indices))
        return gathering.dense_gradient(dy, indices, shape, axis, axis), None


@op("ResourceGatherNd")
class ResourceGatherNd(Op):
    dtype: DType

    def infer(self, resource: Spec, indices: Spec) -> Shape:
        return scattering.gathered_nd_shape(held_shape(resource), indices.shape)

    def run(self, resource: Array, indices: Array) -> Array:
        params = read_as(variable_cell(resource), self.dtype)
        shape = scattering.gathered_nd_shape(params.shape, indices.shape)
        require_memory((size_of(shape) or 0) * params.itemsize)
        return scattering.gather_nd(params, indices)

    def gradient(self, dy: Any, y: Any, resource: Any, indices: Any) -> Gradients:
        # The added axis lets a single tuple of coordinates through.
        indices, dy = raw.ExpandDims(indices, 0), raw.ExpandDims(dy, 0)
        return raw.ScatterNd(indices, dy, _variable_shape(resource, indices.dtype)), None


class _Update(Op):
    """Has `update(value, *inputs)` change a variable's value. A reference is passed on."""

    ignored = ("use_locking",)
    differentiable = False
    update: Callable[..., None]

    @property
    def gives_reference(self) -> bool:
        return not self.op_type.startswith("Resource")

    def infer(self, variable: Spec, *inputs: Spec) -> Shape:
        return variable.shape if self.gives_reference else None

    def run(self, variable: Array, *inputs: Array) -> Array | None:
        cell = variable_cell(variable, is_reference=self.gives_reference)
        with cell.changing() as value:
            if value.dtype != inputs[-1].dtype:
                read_as(cell, dtypes.of_numpy(inputs[-1].dtype))
            self.update(value, *inputs)
        return variable if self.gives_reference else None


@op(*_scatter_names("Scatter", _COMBINERS))
class Scatter(_Update):
    def update(self, value: Array, indices: Array, updates: Array) -> None:
        if value.ndim == 0:
            raise InvalidArgumentError("the variable is a scalar, so it has no rows")
        if updates.ndim:
            wanted = indices.shape + value.shape[1:]
            shapes.merge(updates.shape, wanted, "the shapes of the updates and of their rows")
        check_indices(indices, len(value))
        combine = _COMBINERS[self.op_type.partition("Scatter")[2]]
        if combine is np.divide and value.dtype.kind in "iu":
            value[...] = _divided_rows(value, indices, updates)
        else:
            scattering.scatter_in_place(value, indices.ravel(), updates, combine)

    def assigned(self, old: Any, indices: Any, updates: Any) -> list[Any] | None:
        kind, shape = self.op_type.partition("Scatter")[2], old.spec.shape
        fits = shape and updates.spec.shape == indices.spec.shape + shape[1:]
        is_one_row = kind == "Update" and indices.spec.size == 1
        if not ((kind in ("Add", "Sub") or is_one_row) and fits and updates.dtype is old.dtype):
            return None
        scatter = getattr(raw, f"TensorScatter{kind}")
        rows = raw.Reshape(updates, [indices.spec.size, *shape[1:]])
        return [scatter(old, raw.Reshape(indices, [indices.spec.size, 1]), rows)]


def _divided_rows(value: Array, indices: Array, divisors: Array) -> Array:
    """Integer division that rounds toward zero."""
    if not divisors.all():
        raise InvalidArgumentError("an integer cannot be divided by 0")
    signs = scattering.scatter_rows(np.sign(value), indices, np.sign(divisors), np.multiply)
    unsigned = f"u{value.itemsize}"  # It holds the size of the most negative integer too.
    sizes, by = (np.abs(x).astype(unsigned) for x in (value, divisors))
    return signs * scattering.scatter_rows(sizes, indices, by, np.floor_divide).astype(value.dtype)


@op(*_scatter_names("ScatterNd", ("Update", "Add", "Sub", "Max", "Min")))
class ScatterNd(_Update, scattering.CoordinateOp):
    def update(self, value: Array, indices: Array, updates: Array) -> None:
        scattering.check_scatter_nd(value.shape, indices.shape, updates.shape)
        combine = _COMBINERS[self.op_type.partition("ScatterNd")[2]]
        scattering.scatter_nd(value, indices, updates, combine, skip_bad=self.skip_bad, out=value)

    def assigned(self, old: Any, indices: Any, updates: Any) -> list[Any] | None:
        is_one_box = indices.rank > 1 and indices.spec.size == indices.spec.shape[-1]
        if not self.op_type.endswith("Update") or not is_one_box or self.skip_bad:
            return None
        return [raw.TensorScatterUpdate(old, indices, updates)]


@op("StridedSliceAssign", "ResourceStridedSliceAssign")
class StridedSliceAssign(_Update, StridedOp):
    def infer(self, variable: Spec, *inputs: Spec) -> Shape:
        self.sliced_shape(held_shape(variable), *inputs[:3])
        return super().infer(variable)

    def update(self, value: Array, *inputs: Array) -> None:
        self.replace(value, *inputs)
