"""Making and adding cotangents: dense ones, sparse ones, and those of lists and variables."""

from collections.abc import Sequence
from typing import Any

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidArgumentError, InvalidTypeError, InvalidValueError
from tensorlet.core.indexed_slices import IndexedSlices, densify
from tensorlet.core.spec import Spec

_CARRYING_KINDS = frozenset({"float", "complex", "handle"})
_QUANTISED = frozenset(
    {dtypes.int8, dtypes.uint8, dtypes.int16, *(d for d in dtypes.ALL if d.is_quantized)}
)


def carries_gradient(tensor: Any) -> bool:
    return tensor.dtype.kind in _CARRYING_KINDS


def varying_outputs(application: Any) -> list[Any]:
    """The outputs that a gradient would have to pass.

    Quantised values count, so that a path through them ends in an error and not in a zero.
    """
    return [
        y
        for y in application.outputs
        if y.dtype.kind in _CARRYING_KINDS or (y.dtype in _QUANTISED and application.type != "Cast")
    ]


def cotangent_spec(tensor: Any) -> Spec:
    """The cotangent of a variable's handle is that of its value."""
    if tensor.dtype is not dtypes.resource:
        return tensor.spec.without_value()
    if not tensor.spec.handle:
        raise InvalidArgumentError(f"the dtype of the variable behind {tensor!r} is unknown")
    return tensor.spec.handle[0]


def zeros_for(tensor: Any) -> Any:
    """The cotangent that says that nothing depends on `tensor`."""
    if tensor.dtype is dtypes.resource:
        tensor = raw.ReadVariableOp(tensor, dtype=cotangent_spec(tensor).dtype)
    return raw.ZerosLike(tensor)


def seed_for(y: Any, given: Any) -> Any:
    """The cotangent that a caller gave for `y`, checked; ones if it gave None."""
    if given is None:
        return raw.OnesLike(y)
    dtype = cotangent_spec(y).dtype
    seed = convert(given, dtype, beside=y)
    if seed.dtype is not dtype:
        raise InvalidTypeError(f"the cotangent of a {y.spec} result cannot be {seed.spec}")
    if y.dtype.kind != "handle" and not shapes.are_compatible(seed.spec.shape, y.spec.shape):
        raise InvalidValueError(f"the cotangent of a {y.spec} result cannot be {seed.spec}")
    return seed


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


def rows_of(slices: IndexedSlices) -> list[Any]:
    """The values and int64 indices: the form in which loops and branches pass sparse ones on."""
    indices = slices.indices
    is_wide = indices.dtype is dtypes.int64
    return [slices.values, indices if is_wide else raw.Cast(indices, DstT=dtypes.int64)]


def no_rows(tensor: Any) -> list[Any]:
    """What `rows_of` would give for a sparse cotangent of `tensor` that is zero."""
    shape = raw.ConcatV2([[0], _shape_of(tensor)[1:]], 0)
    values = raw.Fill(shape, 0, T=cotangent_spec(tensor).dtype)
    return [values, convert([], dtypes.int64, beside=values)]


def from_rows(values: Any, indices: Any, tensor: Any) -> IndexedSlices:
    return IndexedSlices(values, indices, _shape_of(tensor))


def _shape_of(tensor: Any) -> Any:
    return (raw.VariableShape if tensor.dtype is dtypes.resource else raw.Shape)(tensor)
