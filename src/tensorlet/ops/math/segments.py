"""Reductions over the rows that share a segment id."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.combining import combine_at
from tensorlet.ops.array.searching import number_distinct
from tensorlet.ops.array.support import are_in_range, stated_count
from tensorlet.ops.gradient_support import Gradients, cast, conj, dim_of, shape_of, where
from tensorlet.ops.loops import loop
from tensorlet.ops.math.binning import count_places
from tensorlet.ops.rounding import truncating_divide
from tensorlet.ops.traceable import primitive, refuse_if

_UFUNCS: dict[str, np.ufunc] = {
    "Sum": np.add,
    "Mean": np.add,
    "Prod": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
}


def _sum_rows(rows: Array, ids: Array, count: int, picks: Array | None = None) -> Array:
    sums = np.zeros((count, *rows.shape[1:]), rows.dtype)
    combine_at(np.add, sums, ids, rows, picks)
    return sums


def _segment_sizes(ids: Array, count: int, like: Array) -> Array:
    """The number of rows in each segment, at least one, shaped to divide rows like these."""
    sizes = np.maximum(count_places(ids, count), 1)
    return sizes.reshape(count, *[1] * (like.ndim - 1))


def _check_range(values: Array, limit: int, what: str) -> None:
    if not are_in_range(values, limit):
        place = np.flatnonzero((values < 0) | (values >= limit))[0]
        raise InvalidArgumentError(f"{what}[{place}] = {values[place]} is outside [0, {limit})")


def _check_sorted(ids: Array, count: int) -> None:
    (falls,) = (ids[1:] < ids[:-1]).nonzero()
    if falls.size:
        before, after = ids[falls[0] : falls[0] + 2]
        raise InvalidArgumentError(f"the segment ids must be sorted, but {after} follows {before}")
    _check_range(ids, count, "segment_ids")


@loop(narrow=("out", "rows"))
def _reduce_sorted(
    combine: Any, out: Array, ids: Array, rows: Array, empty: int, is_extreme: bool
) -> int:
    """0 if the ids are wrong."""
    last = -1
    for i in range(len(ids)):
        segment = int(ids[i])
        if not max(last, 0) <= segment < len(out):
            return 0
        for fresh in range(last + 1, segment + 1):
            out[fresh] = empty
        if is_extreme and segment > last:
            out[segment] = rows[i]
        else:
            out[segment] = combine(out[segment], rows[i])
        last = segment
    return 1


def _implied_count(ids: Array) -> int:
    return max(int(ids[-1]) + 1, 0) if ids.size else 0


def _with_rows(count: Dim, data: Spec) -> Shape:
    shape = data.require_min_rank(1, "the data")
    return None if shape is None else (count, *shape[1:])


def _spread(segments: Any, ids: Any) -> Any:
    """For each id its segment's row; zeros for a negative id."""
    zeros = raw.ZerosLike(raw.Sum(segments, 0, keep_dims=True))
    return raw.GatherV2(raw.ConcatV2([zeros, segments], 0), raw.Maximum(ids, -1) + 1, 0)


class _SegmentReduction(Op):
    """The op's name ends in the kind of reduction."""

    T: DType
    widens = True

    def __post_init__(self) -> None:
        self.kind = self.op_type.removesuffix("V2").partition("Segment")[2]
        self.ufunc = _UFUNCS[self.kind]

    def data_gradient(self, dy: Any, y: Any, data: Any, ids: Any) -> Any:
        def total(values: Any, reduce: Any = raw.UnsortedSegmentSum) -> Any:
            return reduce(values, ids, dim_of(y, 0))

        if self.kind == "Sum":
            return _spread(dy, ids)
        if self.kind == "Mean":
            return _spread(raw.DivNoNan(dy, total(raw.OnesLike(data))), ids)
        if self.kind == "Prod":
            is_zero = raw.Equal(data, 0)
            zeros, others = cast(is_zero, data.dtype), raw.SelectV2(is_zero, 1, data)
            product = _spread(dy * conj(total(others, raw.UnsortedSegmentProd)), ids)
            return where(raw.Equal(_spread(total(zeros), ids), zeros), product / conj(others))
        is_chosen = raw.Equal(data, _spread(y, ids))
        return where(is_chosen, _spread(dy / total(cast(is_chosen, dy.dtype)), ids))


@op("SegmentSum", "SegmentMean", traits=Trait.IRREGULAR)
@op("SegmentProd", "SegmentMax", "SegmentMin")
class SortedSegments(_SegmentReduction):
    def infer(self, data: Spec, ids: Spec) -> Shape:
        (length,) = ids.require_rank(1, "the segment ids")
        shape = _with_rows(None if ids.value is None else _implied_count(ids.value), data)
        shapes.merge_dims(length, data.dim(0), "the numbers of segment ids and of rows")
        return shape

    def run(self, data: Array, ids: Array) -> Array:
        count = _implied_count(ids)
        result = np.empty((count, *data.shape[1:]), data.dtype)
        if not (data.size > len(data) and self._fill_natively(result, data, ids)):
            self._fill(result, data, ids)
        if self.kind != "Mean":
            return result
        sizes = _segment_sizes(ids, count, data)
        return truncating_divide(result, sizes) if self.T.is_integer else result / sizes

    def _fill_natively(self, result: Array, data: Array, ids: Array) -> bool:
        if data.dtype.kind not in "iuf" or not result.size:
            return False
        out, rows = result.reshape(len(result), -1), data.reshape(len(data), -1)
        is_extreme, empty = self.ufunc.identity is None, int(self.kind == "Prod")
        return bool(_reduce_sorted.natively(self.ufunc, out, ids, rows, empty, is_extreme))

    def _fill(self, result: Array, data: Array, ids: Array) -> None:
        _check_sorted(ids, len(result))
        result.fill(int(self.kind == "Prod"))
        is_first = np.ones(len(ids), bool)
        np.not_equal(ids[1:], ids[:-1], out=is_first[1:])
        (starts,) = is_first.nonzero()
        if data.size == len(data):  # NumPy sums these pairwise.
            result[ids[starts]] = self.ufunc.reduceat(data, starts, 0, data.dtype)
        else:
            if self.ufunc.identity is None:
                result[ids[starts]] = data[starts]
            combine_at(self.ufunc, result, ids, data)

    def gradient(self, dy: Any, y: Any, data: Any, ids: Any) -> Gradients:
        return self.data_gradient(dy, y, data, ids), None


@op(*(f"UnsortedSegment{kind}" for kind in ("Sum", "Prod", "Max", "Min")), traits=Trait.COSTLY)
@op(*(f"Segment{kind}V2" for kind in ("Sum", "Prod", "Max", "Min")))
class UnsortedSegments(_SegmentReduction):
    def infer(self, data: Spec, ids: Spec, count: Spec) -> Shape:
        length = stated_count(count, "the number of segments")
        if data.shape is None or ids.shape is None:
            return None
        rank = len(ids.shape)
        shapes.merge(data.shape[:rank], ids.shape, "the data's leading shape and that of the ids")
        shape = (length, *data.shape[rank:])
        if (shapes.size_of(shape) or 0) >= 2**63:
            raise InvalidArgumentError(f"the shape {shapes.describe(shape)} has too many elements")
        return shape

    def run(self, data: Array, ids: Array, count: Array) -> Array:
        rows, ids = data.reshape(ids.size, *data.shape[ids.ndim :]), ids.ravel()
        if not are_in_range(ids, count.item()):
            _check_range(np.maximum(ids, 0), max(count.item(), int(ids.max() < 0)), "segment_ids")
            rows, ids = rows[ids >= 0], ids[ids >= 0]
        start = self.ufunc.identity
        if start is None:
            start = self.T.min if self.kind == "Max" else self.T.max
        result = np.full((count.item(), *rows.shape[1:]), start, rows.dtype)
        combine_at(self.ufunc, result, ids, rows)
        return result

    def gradient(self, dy: Any, y: Any, data: Any, ids: Any, count: Any) -> Gradients:
        return self.data_gradient(dy, y, data, ids), None, None


_SPARSE_KINDS = ("Sum", "Mean", "SqrtN")


class _SparseSegments(Op):
    """Reduces the rows that `indices` picks. The op's name holds the kind of reduction."""

    widens = True

    def __post_init__(self) -> None:
        self.kind = next(kind for kind in _SPARSE_KINDS if f"Segment{kind}" in self.op_type)

    def check_pairs(self, indices: Spec, ids: Spec) -> None:
        pairs = indices.require_rank(1, "the indices"), ids.require_rank(1, "the segment ids")
        shapes.merge(*pairs, "the shapes of the indices and the segment ids")

    def normalized(self, segments: Array, ids: Array) -> Array:
        if self.kind == "Sum" or not segments.size:
            return segments
        sizes = _segment_sizes(ids, len(segments), segments).astype(segments.dtype)
        return segments / (sizes if self.kind == "Mean" else np.sqrt(sizes))

    def related_op(self, suffix: str) -> Any:
        return getattr(raw, f"SparseSegment{self.kind}{suffix}")


@op(*(f"SparseSegment{kind}" for kind in _SPARSE_KINDS), traits=Trait.IRREGULAR)
@op(*(f"SparseSegment{kind}WithNumSegments" for kind in _SPARSE_KINDS), traits=Trait.IRREGULAR)
class SparseSegmentReduction(_SparseSegments):
    sparse_gradient: bool

    def infer(self, data: Spec, indices: Spec, ids: Spec, count: Spec | None = None) -> Shape:
        self.check_pairs(indices, ids)
        if count is not None:
            return _with_rows(stated_count(count, "the number of segments"), data)
        return _with_rows(None if ids.value is None else _implied_count(ids.value), data)

    def run(self, data: Array, indices: Array, ids: Array, count: Array | None = None) -> Array:
        length = _implied_count(ids) if count is None else count.item()
        _check_sorted(ids, length)
        _check_range(indices, len(data), "indices")
        return self.normalized(_sum_rows(data, ids, length, indices), ids)

    def gradient(self, dy: Any, y: Any, data: Any, *indexing: Any) -> Gradients:
        arguments = dy, *indexing[:2], dim_of(data, 0)
        if self.sparse_gradient:
            rows, used = self.related_op("GradV2")(*arguments)
            by_data = IndexedSlices(rows, used, shape_of(data))
        else:
            by_data = self.related_op("Grad")(*arguments)
        return by_data, *[None] * len(indexing)


@op(
    *(f"SparseSegment{kind}Grad" for kind in _SPARSE_KINDS),
    traits=Trait.IRREGULAR | Trait.TRACEABLE,
)
class SparseSegmentGrad(_SparseSegments):
    def infer(self, dy: Spec, indices: Spec, ids: Spec, rows: Spec) -> Any:
        self.check_pairs(indices, ids)
        return _with_rows(stated_count(rows, "the number of rows"), dy)

    def run(self, dy: Array, indices: Array, ids: Array, rows: Array) -> Any:
        _check_range(ids, len(dy), "segment_ids")
        _check_range(indices, rows.item(), "indices")
        return _sum_rows(self.normalized(dy, ids), indices, rows.item(), ids)

    def traced(self, dy: Any, indices: Any, ids: Any, rows: Array) -> Any:
        refuse_if((ids < 0) | (ids >= len(dy)), f"a segment id is outside [0, {len(dy)})")
        refuse_if((indices < 0) | (indices >= rows), f"an index is outside [0, {rows})")
        taken = np.take(self.normalized(dy, ids), ids, 0)
        return primitive("UnsortedSegmentSum", taken, indices, rows)

    def gradient(self, dz: Any, z: Any, dy: Any, indices: Any, ids: Any, rows: Any) -> Gradients:
        return self.related_op("WithNumSegments")(dz, indices, ids, dim_of(dy, 0)), None, None, None


@op(*(f"SparseSegment{kind}GradV2" for kind in _SPARSE_KINDS))
class SparseSegmentGradV2(SparseSegmentGrad):
    """Gives only the rows that were used, and their indices."""

    def infer(self, dy: Spec, indices: Spec, ids: Spec, rows: Spec) -> list[Shape]:
        super().infer(dy, indices, ids, rows)
        return [_with_rows(None, dy), (None,)]

    def run(self, dy: Array, indices: Array, ids: Array, rows: Array) -> list[Array]:
        _check_range(indices, rows.item(), "indices")
        first, numbers = number_distinct(indices)
        order = np.argsort(indices[first])
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return [super().run(dy, places[numbers], ids, np.array(len(first))), indices[first[order]]]

    def gradient(self, dz: Any, z: Any, dy: Any, indices: Any, ids: Any, rows: Any) -> Gradients:
        return super().gradient(
            raw.UnsortedSegmentSum(dz[0], z[1], rows), z, dy, indices, ids, rows
        )
