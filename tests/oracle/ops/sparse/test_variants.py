"""Ops that give variants agree with TensorFlow, as seen through the ops that read them."""

import numpy as np
import pytest
import tensorflow as tf

import tensorlet as tl
from tests.oracle.ops.array.drawing import Draw
from tests.support.ops import assert_close


def matrices(library, d):
    raw, real = library.raw_ops, library.float32
    batch, (m, k, n) = d.dims(0, 1, empty=False), d.dims(3, 3, empty=False)

    def matrix(*dims):
        indices, values, shape = d.sparse([*batch, *dims], low=1)
        return raw.SparseTensorToCSRSparseMatrix(indices=indices, values=values, dense_shape=shape)

    a, b = matrix(m, k), matrix(n, k)
    results = [
        raw.SparseMatrixTranspose(input=a, type=real),
        raw.SparseMatrixSparseMatMul(a=a, b=b, type=real, transpose_b=True),
    ]
    return [
        *(raw.CSRSparseMatrixToSparseTensor(sparse_matrix=y, type=real) for y in results),
        raw.CSRSparseMatrixComponents(csr_sparse_matrix=a, index=0, type=real),
        raw.SparseMatrixNNZ(sparse_matrix=a),
        raw.SparseMatrixMatMul(a=a, b=d.tensor([*batch, m, n]), adjoint_a=True),
    ]


def ragged_rows(library, d):
    nested, count = d.nested_splits(d.number(0, 3))
    nested = [splits.astype(np.int64) for splits in nested]
    rows = library.raw_ops.RaggedTensorToVariant(
        rt_nested_splits=nested, rt_dense_values=d.tensor([count, 2]), batched_input=True
    )
    height = len(nested[0]) - 1 if nested else count
    outer = d.dims(0, 2 if nested else 1) if height else [0]
    picks = d.rng.integers(0, max(height, 1), outer)
    return library.raw_ops.RaggedTensorFromVariant(
        encoded_ragged=library.raw_ops.Gather(params=rows, indices=picks),
        input_ragged_rank=-1,
        output_ragged_rank=len(nested) - 1 + len(outer) if nested else 0,
        Tvalues=library.float32,
    )


@pytest.mark.parametrize("compute", [matrices, ragged_rows])
@pytest.mark.parametrize("seed", range(20))
def test_agrees_with_tensorflow(compute, seed):
    ours, theirs = (tf.nest.flatten(compute(lib, Draw(seed, ["float32"]))) for lib in (tl, tf))
    for got, want in zip(ours, theirs, strict=True):
        assert_close(got.numpy(), want.numpy())
