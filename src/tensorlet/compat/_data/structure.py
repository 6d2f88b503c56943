"""Elements as programs see them, and as ops do: a flat list with one tensor for each leaf.

Tuples and dicts nest. A list is a tensor, and None takes no place. A ragged or a sparse tensor and
a dataset travel as variants.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.core import dtypes, nest, shapes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.core.shapes import TensorShape
from tensorlet.core.spec import Spec
from tensorlet.graph.operation import Output
from tensorlet.models.objects.composites import (
    CompositeSpec,
    RaggedTensor,
    RaggedTensorSpec,
    SparseTensor,
    SparseTensorSpec,
    composite_spec,
)
from tensorlet.models.objects.sparse import Composite
from tensorlet.models.objects.structures import TensorSpec
from tensorlet.models.objects.tensors import as_tensorflow


@dataclass(frozen=True)
class NoneTensorSpec:
    """The spec of None."""


@dataclass(frozen=True)
class DatasetSpec:
    """The spec of a dataset that is an element of another, or an argument of a function."""

    element_spec: Any
    dataset_shape: Any = ()

    @classmethod
    def from_value(cls, value: Any) -> "DatasetSpec":
        return cls(value.element_spec)


class HasVariant(Composite):
    """The part of a dataset that an element needs."""

    _variant_tensor: Any
    element_spec: Any

    @property
    def components(self) -> list[Any]:
        return [self._variant_tensor]

    def with_components(self, components: list[Any]) -> Any:
        made = copy.copy(self)
        (made._variant_tensor,) = components
        return made


def map_leaves(function: Callable[[Any], Any], structure: Any) -> Any:
    return nest.map_leaves(function, structure, lambda item: isinstance(item, list))


def leaves(structure: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, structure)
    return found


def pack(structure: Any, items: Iterable[Any]) -> Any:
    remaining = iter(items)
    return map_leaves(lambda _: next(remaining), structure)


def leaves_like(specs: Any, value: Any) -> list[Any]:
    """The parts of `value` that stand where `specs` has its leaves."""
    if isinstance(specs, dict):
        if not hasattr(value, "keys") or set(value.keys()) != set(specs):
            raise InvalidTypeError(f"expected a dict with the keys {list(specs)}, not {value!r}")
        keys = nest.flatten({key: key for key in specs})
        return [leaf for key in keys for leaf in leaves_like(specs[key], value[key])]
    if isinstance(specs, tuple):
        if not isinstance(value, tuple | list) or len(value) != len(specs):
            raise InvalidTypeError(f"expected a tuple of {len(specs)} items, not {value!r}")
        return [leaf for pair in zip(specs, value) for leaf in leaves_like(*pair)]
    return [value]


def as_leaf(value: Any, spec: Any = None) -> Any:
    if value is None or isinstance(value, RaggedTensor | SparseTensor | HasVariant):
        return value
    if hasattr(value, "to_numpy"):  # A column or a table of pandas.
        value = value.to_numpy()
    return convert(value, getattr(spec, "dtype", None))


def spec_of(leaf: Any) -> Any:
    if leaf is None:
        return NoneTensorSpec()
    if isinstance(leaf, HasVariant):
        return DatasetSpec(leaf.element_spec)
    if isinstance(leaf, RaggedTensor | SparseTensor):
        return composite_spec(leaf)
    return TensorSpec(leaf.shape, leaf.dtype)


def carried(specs: Any) -> list[Any]:
    """The specs of the leaves that take a tensor."""
    return [spec for spec in leaves(specs) if not isinstance(spec, NoneTensorSpec)]


def flat_specs(specs: Any) -> list[Spec]:
    return [
        Spec(spec.dtype, spec.shape.dims) if isinstance(spec, TensorSpec) else Spec(dtypes.variant)
        for spec in carried(specs)
    ]


def attrs_of(specs: Any) -> dict[str, Any]:
    """The attrs by which an op declares its elements."""
    flat = flat_specs(specs)
    return {
        "output_types": [spec.dtype for spec in flat],
        "output_shapes": [TensorShape(spec.shape) for spec in flat],
    }


def encode(element: Any, like: Any = None) -> tuple[list[Any], Any]:
    """The flat tensors of an element, and its specs. Plain values take the dtypes of `like`."""
    if like is None:
        like, values = element, [as_leaf(leaf) for leaf in leaves(element)]
    else:
        values = list(map(as_leaf, leaves_like(like, element), leaves(like)))
    tensors = [_encoded(value) for value in values if value is not None]
    return tensors, pack(like, map(spec_of, values))


def _encoded(leaf: Any) -> Any:
    if isinstance(leaf, HasVariant):
        return convert(leaf._variant_tensor)
    if isinstance(leaf, RaggedTensor):
        return ragged_variant(leaf, is_batched=False)
    if isinstance(leaf, SparseTensor):
        return raw.SerializeSparse(*leaf.components, out_type=dtypes.variant)
    return leaf


def ragged_variant(value: Any, *, is_batched: bool) -> Any:
    splits = list(getattr(value, "nested_row_splits", ()))
    values = getattr(value, "flat_values", value)
    attrs = {} if splits else {"Tsplits": dtypes.int64}
    return raw.RaggedTensorToVariant(splits, values, batched_input=is_batched, **attrs)


def encode_rows(element: Any) -> tuple[list[Any], Any]:
    """Tensors whose slices are the rows of an element, and the specs of such a row."""
    values = [as_leaf(leaf) for leaf in leaves(element)]
    specs = pack(element, [unbatched(spec_of(value)) for value in values])
    return [_encoded_rows(value) for value in values if value is not None], specs


def _encoded_rows(leaf: Any) -> Any:
    if isinstance(leaf, RaggedTensor):
        return ragged_variant(leaf, is_batched=True)
    if isinstance(leaf, SparseTensor):
        return raw.SerializeManySparse(*leaf.components, out_type=dtypes.variant)
    return leaf


def decode(specs: Any, tensors: Sequence[Any]) -> Any:
    """The element that these flat tensors stand for."""
    remaining = iter(tensors)

    def leaf(spec: Any) -> Any:
        return None if isinstance(spec, NoneTensorSpec) else _decoded(spec, next(remaining))

    return as_tensorflow(map_leaves(leaf, specs))


def _decoded(spec: Any, tensor: Any) -> Any:
    if isinstance(spec, TensorSpec):
        return tensor
    if isinstance(spec, DatasetSpec):
        from tensorlet.compat._data.dataset import from_variant

        return from_variant(tensor, spec.element_spec)
    if isinstance(spec, SparseTensorSpec):
        parts = raw.DeserializeSparse(tensor, dtype=spec.dtype)
    else:
        splits, values = raw.RaggedTensorFromVariant(
            tensor,
            input_ragged_rank=-1,
            output_ragged_rank=spec.ragged_rank,
            Tvalues=spec.dtype,
            Tsplits=spec.row_splits_dtype,
        )
        parts = [values, *splits]
    if isinstance(tensor, Output):
        for part, known in zip(parts, spec.component_specs):
            part.spec = known
    return spec.assemble(list(parts))


def _reshaped(spec: Any, shape: TensorShape, added_rank: int) -> Any:
    if isinstance(spec, RaggedTensorSpec):
        ragged_rank = spec.ragged_rank + added_rank
        if ragged_rank < 0:
            return TensorSpec(shape, spec.dtype)
        return RaggedTensorSpec(shape, spec.dtype, ragged_rank, spec.row_splits_dtype)
    return (SparseTensorSpec if isinstance(spec, CompositeSpec) else TensorSpec)(shape, spec.dtype)


def batched(spec: Any, size: int | None) -> Any:
    if isinstance(spec, DatasetSpec):
        raise InvalidTypeError("datasets cannot be batched; use flat_map on them first")
    if isinstance(spec, NoneTensorSpec):
        return spec
    dims = spec.shape.dims
    return _reshaped(spec, TensorShape(None if dims is None else (size, *dims)), 1)


def unbatched(spec: Any) -> Any:
    if isinstance(spec, NoneTensorSpec):
        return spec
    if isinstance(spec, DatasetSpec) or spec.shape.rank == 0:
        raise InvalidValueError("only tensors of rank 1 or more can be cut into slices")
    dims = spec.shape.dims
    return _reshaped(spec, TensorShape(None if dims is None else dims[1:]), -1)


def relaxed(first: Any, second: Any) -> Any:
    """The specs of an element that may be of either."""

    def either(a: Any, b: Any) -> Any:
        if type(a) is not type(b) or getattr(a, "dtype", None) is not getattr(b, "dtype", None):
            raise InvalidTypeError(f"the elements must be alike, but are {first} and {second}")
        if isinstance(a, DatasetSpec):
            return DatasetSpec(relaxed(a.element_spec, b.element_spec))
        if isinstance(a, NoneTensorSpec):
            return a
        return _reshaped(a, TensorShape(shapes.relax(a.shape.dims, b.shape.dims)), 0)

    return pack(first, map(either, leaves(first), leaves_like(first, second)))


def from_types(output_types: Any, output_shapes: Any = None) -> Any:
    """The specs that TensorFlow 1 spelled as two structures."""
    types = leaves(output_types)
    dims = (
        [None] * len(types) if output_shapes is None else leaves_like(output_types, output_shapes)
    )
    return pack(output_types, map(TensorSpec, dims, types))


def builder_of(specs: Any, make: Callable[[Any, Any], Any]) -> Callable[[Any], Any] | None:
    """A quick way from arrays to an element of `make(array, dtype)`, if it has only tensors."""
    flat = leaves(specs)
    if not all(isinstance(spec, TensorSpec) for spec in flat):
        return None
    types = [spec.dtype for spec in flat]
    if isinstance(specs, TensorSpec):
        return lambda arrays: make(arrays[0], types[0])
    if type(specs) is tuple and all(isinstance(spec, TensorSpec) for spec in specs):
        return lambda arrays: tuple(map(make, arrays, types))
    return lambda arrays: pack(specs, map(make, arrays, types))


def to_numpy(leaf: Any) -> Any:
    if isinstance(leaf, SparseTensor):
        return leaf
    return leaf.numpy() if hasattr(leaf, "numpy") else leaf


def known_integer(value: Any) -> int | None:
    known = value.spec.value if hasattr(value, "spec") else np.asarray(value)
    return None if known is None else int(known)
