"""The rules of the ops on sparse and ragged tensors, and on segments."""

from collections.abc import Iterator

from tensorlet.backends.cpu.dynamic.script import Operand
from tensorlet.backends.cpu.dynamic.translation import (
    FLOATS,
    INTEGERS,
    Translation,
    form_of,
    require,
    result_form,
    rule,
    static_size,
)
from tensorlet.backends.cpu.kernels.dynamic import arithmetic, hashes, ragged, sparse
from tensorlet.backends.cpu.kernels.dynamic.routine import Form
from tensorlet.core import dtypes
from tensorlet.graph.operation import Operation, Output

VECTOR = Form(dtypes.int64, 1)
_SCALAR = Form(dtypes.int64, 0)
_KINDS = ("Sum", "Mean", "SqrtN")

_Column = tuple[Operand, Operand]
"""The splits and the values of one input of a cross."""


def as_sparse(t: Translation, values: Operand, *nested: Operand) -> list[Operand]:
    body = ragged.positions if len(nested) == 1 else ragged.nested_positions
    indices, shape = t.call(body, nested, [Form(dtypes.int64, 2), VECTOR])
    return [indices, values, shape]


def checked_splits(t: Translation, splits: Operand, values: Operand) -> Operand:
    require(splits.rank == 1 and values.rank)
    t.call(ragged.check_splits, [splits, values], [])
    return splits


def _forms(op: Operation) -> list[Form]:
    return [form_of(y) for y in op.outputs]


def _ranks(t: Translation, *sources: Output) -> list[int]:
    return [t[x].rank for x in sources]


@rule("SparseToDense")
def _sparse_to_dense(t: Translation, op: Operation, *inputs: Output) -> Operand:
    require(_ranks(t, *inputs) in ([rank, 1, own, 0] for rank in (1, 2) for own in (0, 1)))
    require(result_form(op).rank)
    in_order = bool(op.attrs["validate_indices"])
    return t.one(sparse.to_dense, t.of(*inputs), result_form(op), in_order=in_order)


@rule("SparseReshape")
def _sparse_reshape(t: Translation, op: Operation, *inputs: Output) -> list[Operand]:
    indices, shape, wanted = inputs
    ranks = indices.spec.dim(1) or static_size(shape), static_size(wanted)
    require(_ranks(t, *inputs) == [2, 1, 1] and 0 < min(ranks) <= max(ranks) <= 8)
    results = t.call(sparse.reshape, t.of(*inputs), _forms(op), ranks=ranks)
    results[0].base = t[indices]
    return results


@rule("SparseFillEmptyRows")
def _fill_empty_rows(t: Translation, op: Operation, *inputs: Output) -> list[Operand]:
    require(_ranks(t, *inputs) == [2, 1, 1, 0])
    return t.call(sparse.fill_empty_rows, t.of(*inputs), [*_forms(op), VECTOR])[:-1]


@rule("Bincount", "DenseBincount")
def _bincount(t: Translation, op: Operation, x: Output, size: Output, weights: Output) -> Operand:
    require(t[size].rank == 0 and result_form(op).rank in (1, t[x].rank))
    is_binary = bool(op.attrs.get("binary_output"))
    return t.one(sparse.count_values, t.of(x, size, weights), result_form(op), is_binary=is_binary)


def _count(t: Translation, ids: Output, given: tuple[Output, ...]) -> Operand:
    require(t[ids].rank == 1 and all(t[x].rank == 0 for x in given))
    return t[given[0]] if given else t.one(sparse.implied_count, [t[ids]], _SCALAR)


@rule(*(f"SparseSegment{kind}{end}" for kind in _KINDS for end in ("", "WithNumSegments")))
def _sparse_segments(
    t: Translation, op: Operation, data: Output, picks: Output, ids: Output, *count: Output
) -> Operand:
    kind = op.type.removeprefix("SparseSegment").removesuffix("WithNumSegments")
    require(data.dtype in FLOATS and t[picks].rank == 1)
    inputs = [t[data], t[ids], _count(t, ids, count), t[picks]]
    return t.one(sparse.sum_sorted, inputs, result_form(op), kind=kind)


@rule("SegmentSum", "SegmentMean")
def _segments(t: Translation, op: Operation, data: Output, ids: Output) -> Operand:
    kind = op.type.removeprefix("Segment")
    require(data.dtype in FLOATS or (data.dtype in INTEGERS and kind == "Sum"))
    inputs = [t[data], t[ids], _count(t, ids, ())]
    return t.one(sparse.sum_sorted, inputs, result_form(op), kind=kind)


@rule("UnsortedSegmentSum", "SegmentSumV2")
def _unsorted_segments(
    t: Translation, op: Operation, data: Output, ids: Output, count: Output
) -> Operand:
    require(data.dtype in (*FLOATS, *INTEGERS) and t[count].rank == 0)
    return t.one(sparse.sum_unsorted, t.of(data, ids, count), result_form(op))


@rule("RaggedTensorToTensor")
def _ragged_to_dense(
    t: Translation,
    op: Operation,
    shape: Output,
    values: Output,
    default: Output,
    parts: list[Output],
) -> Operand:
    """Level by level, from the innermost."""
    require(t[default].rank == 0)
    nested: list[Operand] = []
    height = None
    for kind, part in zip(op.attrs["row_partition_types"], t.of(*parts)):
        if kind == b"FIRST_DIM_SIZE":
            height = part
        elif kind == b"ROW_SPLITS":
            require(nested or height is None)
            nested.append(part)
        else:
            rows = t.one(ragged.last_split, nested[-1:], _SCALAR) if nested else height
            assert rows is not None
            nested.append(t.one(ragged.splits_of_ids, [part, rows], VECTOR))
    dense = t[values]
    for level, splits in reversed(list(enumerate(nested))):
        inputs = [t[shape], dense, t[default], checked_splits(t, splits, dense)]
        dense = t.one(ragged.to_dense, inputs, Form(dense.dtype, dense.rank + 1), level=level)
    return dense


@rule("RaggedTensorToSparse")
def _ragged_to_sparse(
    t: Translation, op: Operation, nested: list[Output], values: Output
) -> list[Operand]:
    require(len(nested) == t[values].rank == 1)
    return as_sparse(t, t[values], checked_splits(t, t[nested[0]], t[values]))


@rule("RaggedGather")
def _ragged_gather(
    t: Translation, op: Operation, nested: list[Output], values: Output, picks: Output
) -> list[Operand]:
    require(len(nested) == t[picks].rank == 1)
    splits = checked_splits(t, t[nested[0]], t[values])
    return t.call(ragged.gather_rows, [splits, *t.of(values, picks)], _forms(op))


@rule("RaggedRange")
def _ragged_range(t: Translation, op: Operation, *bounds: Output) -> list[Operand]:
    require(bounds[0].dtype in INTEGERS)
    return t.call(ragged.ranges, t.of(*bounds), _forms(op))


def _sparse_columns(
    t: Translation, indices: list[Output], values: list[Output], shapes: list[Output]
) -> Iterator[_Column]:
    for places, items, shape in zip(indices, values, shapes, strict=True):
        require(_ranks(t, places, items, shape) == [2, 1, 1])
        for pairs in t.of(places, shape):
            t.call(arithmetic.require_like, [t.constant([0, 0]), pairs], [], last=True)
        splits = t.one(ragged.splits_of_ids, t.of(places, shape), VECTOR)
        yield checked_splits(t, splits, t[items]), t[items]


def _dense_columns(t: Translation, matrices: list[Output]) -> Iterator[_Column]:
    for matrix in t.of(*matrices):
        require(matrix.rank == 2)
        yield t.one(ragged.splits_of_matrix, [matrix], VECTOR), matrix


def _crossed(t: Translation, op: Operation, columns: list[_Column], kind: Form) -> list[Operand]:
    """The hashes, and their splits as this `kind`."""
    require(columns)
    key = t.constant(op.attrs["hash_key"])
    crossed = t.call(ragged.start_crosses, [columns[0][0], key], [VECTOR, VECTOR])
    buckets = op.attrs["num_buckets"] if op.attrs["num_buckets"] > 0 else dtypes.int64.max
    for number, (splits, codes) in enumerate(columns, 1):
        if codes.dtype is dtypes.string:
            form = Form(dtypes.int64, codes.rank)
            codes = t.one(hashes.hash_strings, [codes, t.constant([0])], form, method="farm")
        modulus = t.constant(buckets if number == len(columns) else 0)
        crossed = t.call(ragged.cross, [*crossed, splits, codes, modulus], [kind, VECTOR])
    return crossed[::-1]


@rule("SparseCross")
def _sparse_cross(t: Translation, op: Operation, *inputs: list[Output]) -> list[Operand]:
    columns = [*_sparse_columns(t, *inputs[:3]), *_dense_columns(t, inputs[3])]
    return as_sparse(t, *_crossed(t, op, columns, VECTOR))


@rule("RaggedCross")
def _ragged_cross(t: Translation, op: Operation, *inputs: list[Output]) -> list[Operand]:
    rows = zip(t.of(*inputs[0]), t.of(*inputs[1]))
    sources = {
        "R": ((checked_splits(t, splits, values), values) for values, splits in rows),
        "S": _sparse_columns(t, *inputs[2:5]),
        "D": _dense_columns(t, inputs[5]),
    }
    columns = [next(sources[kind]) for kind in op.attrs["input_order"].decode()]
    return _crossed(t, op, columns, form_of(op.outputs[1]))
