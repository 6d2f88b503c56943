"""The rest of `tf.math` and `tf.sets`."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorlet as tl
from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.everyday.support import binary, name_functions, reduced_axes, unary
from tensorlet.models.objects.sparse import CompositeTensor, SparseTensor

Name = str | None

bessel_i0, bessel_i0e = unary("BesselI0", ""), unary("BesselI0e", "")
bessel_i1, bessel_i1e = unary("BesselI1", ""), unary("BesselI1e", "")
erfinv, ndtri = unary("Erfinv", ""), unary("Ndtri", "")
xdivy, xlog1py = binary("Xdivy", ""), binary("Xlog1py", "")


def erfcinv(x: Any, name: Name = None) -> Any:
    return raw.Ndtri(0.5 * convert(x)) * -(0.5**0.5)


def lbeta(x: Any, name: Name = None) -> Any:
    return tl.reduce_sum(raw.Lgamma(x), -1) - raw.Lgamma(tl.reduce_sum(x, -1))


def reciprocal_no_nan(x: Any, name: Name = None) -> Any:
    return raw.DivNoNan(tl.ones_like(x), x, name=name)


def scalar_mul(scalar: Any, x: Any, name: Name = None) -> Any:
    return tl.multiply(scalar, x, name)


def accumulate_n(
    inputs: Any, shape: Any = None, tensor_dtype: Any = None, name: Name = None
) -> Any:
    return tl.add_n(inputs, name)


def polyval(coeffs: Sequence[Any], x: Any, name: Name = None) -> Any:
    x = convert(x)
    return functools.reduce(lambda total, factor: total * x + factor, coeffs, tl.zeros_like(x))


def cumulative_logsumexp(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: Name = None
) -> Any:
    return raw.CumulativeLogsumexp(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def reduce_euclidean_norm(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: Name = None
) -> Any:
    x = convert(input_tensor)
    return raw.EuclideanNorm(x, reduced_axes(x, axis), keep_dims=keepdims, name=name)


def zero_fraction(value: Any, name: Name = None) -> Any:
    return tl.reduce_mean(tl.cast(tl.equal(value, 0), dtypes.float32), name=name)


def is_non_decreasing(x: Any, name: Name = None) -> Any:
    flat = tl.reshape(x, [-1])
    return tl.reduce_all(flat[1:] >= flat[:-1], name=name)


def is_strictly_increasing(x: Any, name: Name = None) -> Any:
    flat = tl.reshape(x, [-1])
    return tl.reduce_all(flat[1:] > flat[:-1], name=name)


def _sums_and_counts(data: Any, segment_ids: Any, num_segments: Any) -> tuple[Any, Any]:
    sums = raw.UnsortedSegmentSum(data, segment_ids, num_segments)
    counts = raw.UnsortedSegmentSum(tl.ones_like(data), segment_ids, num_segments)
    return sums, tl.maximum(counts, 1)


def unsorted_segment_mean(data: Any, segment_ids: Any, num_segments: Any, name: Name = None) -> Any:
    return tl.truediv(*_sums_and_counts(data, segment_ids, num_segments), name)


def unsorted_segment_sqrt_n(
    data: Any, segment_ids: Any, num_segments: Any, name: Name = None
) -> Any:
    sums, counts = _sums_and_counts(data, segment_ids, num_segments)
    return tl.truediv(sums, tl.sqrt(counts), name)


def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: Name = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Any:
    def values_of(x: Any) -> Any:
        return x.values if isinstance(x, SparseTensor) else getattr(x, "flat_values", x)

    values = convert(values_of(arr), dtypes.int32)
    size = tl.maximum(tl.reduce_max(values) + 1, 0)
    size = size if minlength is None else tl.maximum(size, tl.cast(minlength, size.dtype))
    size = size if maxlength is None else tl.minimum(size, tl.cast(maxlength, size.dtype))
    weights = convert([], dtypes.as_dtype(dtype)) if weights is None else values_of(weights)
    if not axis:
        values, weights = tl.reshape(values, [-1]), tl.reshape(weights, [-1])
    elif isinstance(arr, CompositeTensor):
        rows: Any = arr if isinstance(arr, SparseTensor) else arr.to_sparse()  # type: ignore[attr-defined]
        return raw.SparseBincount(*rows.components, size, weights, binary_output=binary_output)
    return raw.DenseBincount(values, size, weights, binary_output=binary_output, name=name)


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    weights: Any = None,
    dtype: Any = dtypes.int32,
    name: Name = None,
) -> Any:
    columns = [tl.cast(tl.reshape(x, [-1]), dtypes.int64) for x in (labels, predictions)]
    places = tl.stack(columns, 1)
    size = tl.reduce_max(places) + 1 if num_classes is None else tl.cast(num_classes, dtypes.int64)
    counts = tl.ones_like(columns[0], dtype) if weights is None else tl.cast(weights, dtype)
    return tl.scatter_nd(places, counts, [size, size], name)


def _set_operation(operation: str, a: Any, b: Any, validate_indices: bool) -> SparseTensor:
    attrs = {"set_operation": operation, "validate_indices": validate_indices}
    if isinstance(a, SparseTensor):
        if not isinstance(b, SparseTensor):
            return _set_operation(operation[::-1] if "-" in operation else operation, b, a, True)
        return SparseTensor(*raw.SparseToSparseSetOperation(*a.components, *b.components, **attrs))
    if isinstance(b, SparseTensor):
        return SparseTensor(*raw.DenseToSparseSetOperation(a, *b.components, **attrs))
    return SparseTensor(*raw.DenseToDenseSetOperation(a, b, **attrs))


def intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    return _set_operation("intersection", a, b, validate_indices)


def union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    return _set_operation("union", a, b, validate_indices)


def difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    return _set_operation("a-b" if aminusb else "b-a", a, b, validate_indices)


def set_size(a: SparseTensor, validate_indices: bool = True) -> Any:
    return raw.SetSize(*a.components, validate_indices=validate_indices)


name_functions(globals())
