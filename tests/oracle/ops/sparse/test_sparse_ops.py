"""The sparse ops agree with TensorFlow on random arguments, some of them wrong."""

import numpy as np
import pytest

import tensorlet as tl
from tests.oracle.ops.array.drawing import NUMBERS, REALS, Cases
from tests.support.ops import run_op

cases = Cases()
VALUES = [*NUMBERS, "string", "bool"]


def longs(values):
    return np.array(values, np.int64)


@cases.of("SparseToDense", dtypes=VALUES)
def to_dense(d, op):
    indices, values, shape = d.sparse(d.dims(1, 3), shuffled=d.flag())
    inputs = [d.ints(indices), d.ints(shape + d.slip()), d.pick([values, d.tensor([])])]
    return [*inputs, d.tensor([])], {"validate_indices": d.flag()}


@cases.of("SparseReorder", dtypes=VALUES)
@cases.of("SparseSoftmax", dtypes=["float32", "float64"])
def shuffled(d, op):
    return d.sparse(d.dims(1, 3), shuffled=True), {}


@cases.of("SerializeSparse", "SerializeManySparse", dtypes=VALUES)
def serialize(d, op):
    return d.sparse(d.dims(1, 3), shuffled=bool(d.slip())), {}


@cases.of("DeserializeSparse", "DeserializeManySparse", dtypes=VALUES)
def deserialize(d, op):
    outer, rank = d.dims(1, 1, empty=False) if "Many" in op else d.dims(0, 2, False), d.number(1, 2)
    tensors = [d.sparse(d.dims(rank, rank, empty=False)) for _ in np.ndindex(*outer)]
    packed = np.reshape([run_op("SerializeSparse", *parts) for parts in tensors], [*outer, 3])
    return [packed], {"dtype": tl.as_dtype(d.dtype)}


@cases.of("SparseReshape")
def reshape(d, op):
    dims = d.dims(1, 3)
    indices, _, shape = d.sparse(dims, shuffled=True)
    wanted = [n + d.slip() for n in d.rng.permutation([*dims, 1])]
    wanted[0] = d.pick([-1, wanted[0]])
    return [indices, shape, longs(wanted)], {}


@cases.of("SparseConcat", dtypes=VALUES)
def concat(d, op):
    dims = d.dims(1, 3)
    axis, tensors = d.axis(len(dims)), []
    for _ in range(d.number(2, 3)):
        dims[(axis + d.slip()) % len(dims)] = d.number(0, 3)
        tensors.append(d.sparse(dims))
    return [list(parts) for parts in zip(*tensors)], {"concat_dim": axis}


@cases.of("SparseSplit", dtypes=VALUES)
def split(d, op):
    dims = d.dims(1, 3)
    return [longs(d.axis(len(dims))), *d.sparse(dims, d.flag())], {"num_split": d.number(1, 3)}


@cases.of("SparseSlice", dtypes=VALUES)
@cases.of("SparseSliceGrad", dtypes=NUMBERS)
def window(d, op):
    dims = d.dims(1, 3)
    parts = d.sparse(dims, shuffled=d.flag())
    start, size = d.rng.integers(0, 3, len(dims)), d.rng.integers(0, 6, len(dims))
    if op == "SparseSlice":
        return [*parts, start + d.slip(), size + d.slip()], {}
    kept, values, _ = run_op("SparseSlice", *parts, start, size)
    return [values, parts[0], start, kept], {}


@cases.of("SparseFillEmptyRows", "RaggedFillEmptyRows", dtypes=VALUES)
def fill_rows(d, op):
    indices, values, shape = d.sparse(d.dims(1, 3), shuffled=d.flag())
    if op.startswith("Ragged"):
        indices, shape = indices[:, 0], shape[0]
    return [indices, values, shape + d.pick([op.startswith("Ragged"), 2]), d.tensor([])], {}


@cases.of("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad", dtypes=NUMBERS)
def fill_rows_gradient(d, op):
    return [d.rng.permutation(6)[: d.number(0, 6)] + d.slip(), d.tensor([6])], {}


@cases.of("SparseAdd", "SparseAddGrad", dtypes=NUMBERS)
@cases.of("SparseSparseMaximum", "SparseSparseMinimum", dtypes=REALS)
def two_sparse(d, op):
    dims = d.dims(1, 3)
    a, b = d.sparse(dims, shuffled=op != "SparseAddGrad" and d.flag()), d.sparse(dims)
    threshold = np.abs(d.tensor([])).round()
    if op == "SparseAddGrad":
        indices, values, _ = run_op("SparseAdd", *a, *b, threshold)
        return [values, a[0], b[0], indices], {}
    return [*a, *b[:2], b[2] + abs(d.slip())] + [threshold] * (op == "SparseAdd"), {}


@cases.of("SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv", dtypes=REALS)
@cases.of("SparseTensorDenseAdd", dtypes=NUMBERS)
def sparse_and_dense(d, op):
    dims = d.dims(1, 3, empty=False)
    other = [d.pick([1, n]) for n in dims[d.number(0, 2) :]] if "Cwise" in op else dims
    return [*d.sparse(dims, shuffled=True), d.tensor([n + abs(d.slip()) for n in other], 1, 4)], {}


@cases.of("SparseTensorDenseMatMul", dtypes=["float16", "float32", "int32", "complex128"])
def product(d, op):
    (m, k, n), flip_a, flip_b = d.dims(3, 3), d.flag(), d.flag()
    a = d.sparse([k, m] if flip_a else [m, k], shuffled=True)
    b = d.tensor([n, k + d.slip()] if flip_b else [k, n])
    return [*a, b], {"adjoint_a": flip_a, "adjoint_b": flip_b}


@cases.of("SparseReduceSum", "SparseReduceSumSparse", dtypes=NUMBERS)
@cases.of("SparseReduceMax", "SparseReduceMaxSparse", dtypes=REALS)
def reduction(d, op):
    dims = d.dims(1, 3, empty=False)
    axes = np.array([d.axis(len(dims)) for _ in range(d.number(0, 2))], np.int32)
    return [*d.sparse(dims, shuffled=True), axes], {"keep_dims": d.flag()}


@cases.of("SparseBincount", "RaggedBincount", dtypes=REALS)
@cases.of("DenseCountSparseOutput", "SparseCountSparseOutput", dtypes=REALS)
@cases.of("RaggedCountSparseOutput", dtypes=REALS)
def counting(d, op):
    if op.startswith("Sparse"):
        indices, values, shape = d.sparse(d.dims(1, 2))
        values = abs(d.below(6, values.shape))
        inputs = [indices, values, shape]
    elif op.startswith("Ragged"):
        (splits,), count = d.nested_splits(1)
        values = d.below(6, [count])
        inputs = [longs(splits), values]
    else:
        values = d.below(6, d.dims(1, 2))
        inputs = [values]
    attrs = {"binary_output": d.flag()}
    if "Bincount" in op:
        inputs.append(d.ints(d.number(0, 7)))
    else:
        attrs |= {"minlength": d.number(-1, 8), "maxlength": d.pick([-1, -1, 0, 3, 9])}
    return [*inputs, d.tensor(d.pick([values.shape, [0]]))], attrs


@cases.of("DenseToDenseSetOperation", "DenseToSparseSetOperation", dtypes=["int64", "string"])
@cases.of("SparseToSparseSetOperation", "SetSize", dtypes=["int8", "uint16", "string"])
def sets(d, op):
    outer = d.dims(1, 2, empty=False)

    def operand(kind):
        dims = [*(n + abs(d.slip()) for n in outer), d.number(0, 5)]
        return [d.tensor(dims, 0, 11)] if kind == "Dense" else d.sparse(dims, bool(d.slip()))

    if op == "SetSize":
        return operand("Sparse"), {}
    first, second = op.removesuffix("SetOperation").split("To")
    operation = d.pick(["a-b", "b-a", "intersection", "UNION"])
    return operand(first) + operand(second), {"set_operation": operation}


@cases.of("EditDistance", dtypes=["int32", "float32", "string"])
def edit_distance(d, op):
    rank = d.number(2, 3)
    a, b = (d.sparse(d.dims(rank, rank, empty=False), low=0, high=2) for _ in "ab")
    return a + b, {"normalize": d.flag()}


@pytest.mark.parametrize("op_type", cases)
def test_agrees_with_tensorflow(op_type):
    cases.check(op_type)
