"""Making and adding cotangents: dense ones, sparse ones, and those of lists and variables."""

from collections.abc import Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.indexed_slices import IndexedSlices, densify

_CARRYING_KINDS = frozenset({"float", "complex", "handle"})


def carries_gradient(tensor: Any) -> bool:
    return tensor.dtype.kind in _CARRYING_KINDS


def cotangent_dtype(tensor: Any) -> DType:
    """The cotangent of a variable's handle is that of its value."""
    if tensor.dtype is not dtypes.resource:
        return tensor.dtype
    if not tensor.spec.handle:
        raise InvalidArgumentError(f"the dtype of the variable behind {tensor!r} is unknown")
    return tensor.spec.handle[0].dtype


def zeros_for(tensor: Any) -> Any:
    """The cotangent that says that nothing depends on `tensor`."""
    if tensor.dtype is dtypes.resource:
        tensor = raw.ReadVariableOp(tensor, dtype=cotangent_dtype(tensor))
    return raw.ZerosLike(tensor)


def total(terms: Sequence[Any]) -> Any:
    """The sum of one tensor's cotangents, which is sparse if they all are."""
    if len(terms) == 1:
        return terms[0]
    if not all(isinstance(term, IndexedSlices) for term in terms):
        return raw.AddN([densify(term) for term in terms])
    indices = [term.indices for term in terms]
    if len({index.dtype for index in indices}) > 1:
        indices = [raw.Cast(index, DstT=dtypes.int64) for index in indices]
    values = raw.ConcatV2([term.values for term in terms], 0)
    return IndexedSlices(values, raw.ConcatV2(indices, 0), terms[0].dense_shape)
