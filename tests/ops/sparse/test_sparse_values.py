"""What each sparse op gives and refuses, and its gradient."""

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops
from tests.support.graphs import evaluate
from tests.support.ops import assert_close, check_gradient
from tests.support.tables import (
    Call,
    assert_gives,
    assert_gradient_needs_no_static_facts,
    assert_rejects,
    noise,
    over,
)

# A is [[1, 0, 2], [0, 0, 0], [0, 3, 0]], and B is [[-1, 5, 0], [0, 0, 0], [0, 0, 0]].
PLACES, SHAPE = [[0, 0], [0, 2], [2, 1]], [3, 3]
A = (PLACES, [1, 2, 3], SHAPE)
B = ([[0, 0], [0, 1]], [-1, 5], SHAPE)
UNION = [[0, 0], [0, 1], [0, 2], [2, 1]]
SHUFFLED = ([[2, 1], [0, 0], [0, 2]], [3, 1, 2], SHAPE)
NO_WEIGHTS = np.zeros(0, np.int32)

VALUES = [
    (Call("SparseToDense", PLACES, SHAPE, [1, 2, 3], 9), [[1, 9, 2], [9, 9, 9], [9, 3, 9]]),
    (Call("SparseToDense", 1, [3], b"x", b""), [b"", b"x", b""]),
    (Call("SparseReorder", *SHUFFLED), A[:2]),
    (Call("SparseReshape", PLACES, SHAPE, [-1]), ([[0], [2], [7]], [9])),
    (
        Call("SparseConcat", *zip(A, B), concat_dim=-1),
        ([[0, 0], [0, 2], [0, 3], [0, 4], [2, 1]], [1, 2, -1, 5, 3], [3, 6]),
    ),
    (
        Call("SparseSplit", 1, *A, num_split=2),
        ([[0, 0], [2, 1]], [[0, 0]], [1, 3], [2], [3, 2], [3, 1]),
    ),
    (Call("SparseSlice", *A, [0, 1], [9, 1]), ([[2, 0]], [3], [3, 1])),
    (Call("SparseSliceGrad", [7], PLACES, [0, 1], [[2, 0]]), [0, 0, 7]),
    (
        Call("SparseFillEmptyRows", *SHUFFLED, 9),
        ([[0, 0], [0, 2], [1, 0], [2, 1]], [1, 2, 9, 3], [False, True, False], [3, 0, 1]),
    ),
    (Call("RaggedFillEmptyRows", [1], [5], 2, 9), ([0, 1], [9, 5], [True, False], [1])),
    (Call("SparseFillEmptyRowsGrad", [2, 0], [1, 2, 3, 4]), ([3, 1], 6)),
    (Call("RaggedFillEmptyRowsGrad", [1], [1, 2]), ([2], 1)),
    (Call("SparseAdd", *A, *B, 0), (UNION, [0, 5, 2, 3], SHAPE)),
    (Call("SparseAdd", *A, *B, 4), (UNION[1:], [5, 2, 3], SHAPE)),
    (Call("SparseAddGrad", [7, 8, 9], PLACES, B[0], UNION[1:]), ([0, 8, 9], [0, 7])),
    (Call("SparseSparseMaximum", *A, *B), (UNION, [1, 5, 2, 3])),
    (Call("SparseSparseMinimum", *SHUFFLED, *B), ([*B[0], *SHUFFLED[0]], [-1, 0, 0, 0, 0])),
    (Call("SparseDenseCwiseAdd", *A, [10, 20, 30]), [11, 32, 23]),
    (Call("SparseDenseCwiseMul", *A, [[2], [3], [4]]), [2, 4, 12]),
    (Call("SparseDenseCwiseDiv", *A, -2), [0, -1, -1]),
    (
        Call("SparseTensorDenseAdd", *B, np.eye(3, dtype=np.int32)),
        [[0, 5, 0], [0, 1, 0], [0, 0, 1]],
    ),
    (Call("SparseTensorDenseMatMul", *A, [[1], [10], [100]]), [[201], [0], [30]]),
    (Call("SparseReduceSum", *A, 1), [3, 0, 3]),
    (Call("SparseReduceMax", *B, [0], keep_dims=True), [[-1, 5, 0]]),
    (Call("SparseReduceSumSparse", *A, [-1]), ([[0], [2]], [3, 3], [3])),
    (Call("SparseReduceMaxSparse", *A, [0, 1], keep_dims=True), ([[0, 0]], [3], [1, 1])),
    (Call("SparseSoftmax", PLACES, np.log([1.0, 3.0, 5.0]), SHAPE), [0.25, 0.75, 1]),
    (Call("SparseBincount", *A, 3, [5, 6, 7]), [[0, 5, 6], [0, 0, 0], [0, 0, 0]]),
    (Call("RaggedBincount", [0, 2, 3], [1, 1, 0], 2, NO_WEIGHTS), [[0, 2], [1, 0]]),
    (
        Call("DenseCountSparseOutput", [4, 1, 4], NO_WEIGHTS, binary_output=False),
        ([[1], [4]], [1, 2], [5]),
    ),
    (
        Call("SparseCountSparseOutput", *A, [5, 6, 7], maxlength=3, binary_output=False),
        ([[0, 1], [0, 2]], [5, 6], [3, 3]),
    ),
    (
        Call("RaggedCountSparseOutput", [0, 0, 2], [1, 1], [3, 3], minlength=4, binary_output=True),
        ([[1, 1]], [1], [2, 4]),
    ),
    (Call("SetSize", PLACES, [7, 7, 7], SHAPE), [1, 0, 1]),
    (
        Call("DenseToDenseSetOperation", [[b"b", b"a"]], [[b"c", b"a"]], set_operation="union"),
        ([[0, 0], [0, 1], [0, 2]], [b"a", b"b", b"c"], [1, 3]),
    ),
    (
        Call("DenseToSparseSetOperation", [[2], [2], [2]], *A, set_operation="intersection"),
        ([[0, 0]], [2], [3, 1]),
    ),
    (Call("SparseToSparseSetOperation", *A, *B, set_operation="b-a"), (B[0], [-1, 5], [3, 2])),
    (Call("EditDistance", *A, B[0], [2, 5], SHAPE), [1, 0, np.inf]),
    (Call("EditDistance", *A, [[0, 0]], [2], SHAPE, normalize=False), [1, 0, 1]),
]

FAULTS = [
    (Call("SparseToDense", SHUFFLED[0], SHAPE, 1, 0), r"indices\[1\] = \[0, 0\] is out of order"),
    (Call("SparseToDense", [1, 1], [3], 1, 0), "is repeated"),
    (Call("SparseToDense", [3], [3], 1, 0, validate_indices=False), "does not index into"),
    (Call("SparseReorder", PLACES, [1], SHAPE), "numbers of the indices and values"),
    (Call("SparseReshape", PLACES, SHAPE, [2, -1]), "has 9 elements"),
    (Call("SparseSplit", 0, *A, num_split=4), "cannot be split into 4"),
    (Call("SparseFillEmptyRows", PLACES, A[1], [2, 3], 0), r"2 is not in \[0, 2\)"),
    (Call("SparseDenseCwiseDiv", *A, 0), "division by zero"),
    (Call("SparseTensorDenseMatMul", *A, [[1]]), "inner dimensions"),
    (Call("RaggedBincount", [0, 1], [-1], 2, NO_WEIGHTS), "must not be negative"),
    (Call("DeserializeSparse", [b"?", b"?", b"?"], dtype=tl.int32), "TensorProto"),
    (Call("DenseToDenseSetOperation", [[1]], [[1]], set_operation="xor"), "not 'xor'"),
]

REAL = (PLACES, noise(3), SHAPE)
COMPLEX = (PLACES, noise(3) * (1 + 2j), [3, 4])

# Each call comes with the flat inputs to differentiate by, and the output to differentiate.
GRADIENTS = [
    (Call("SparseToDense", PLACES, SHAPE, noise(3), noise()), [2, 3], 0),
    (Call("SparseToDense", [0, 2], [4], noise(), noise()), [2, 3], 0),
    (Call("SparseReorder", SHUFFLED[0], noise(3), SHAPE), [1], 1),
    (Call("SparseSlice", *REAL, [0, 1], [3, 2]), [1], 1),
    (Call("SparseSliceGrad", noise(1), PLACES, [0, 1], [[2, 0]]), [0], 0),
    (Call("SparseFillEmptyRows", *REAL, noise()), [1, 3], 1),
    (Call("RaggedFillEmptyRows", [1, 1], noise(2), 3, noise()), [1, 3], 1),
    (Call("SparseFillEmptyRowsGrad", [2, 0], noise(4)), [1], 0),
    (Call("SparseFillEmptyRowsGrad", [2, 0], noise(4)), [1], 1),
    (Call("SparseAdd", *REAL, B[0], noise(2), SHAPE, np.float64(0)), [1, 4], 1),
    *[(Call(f"SparseDenseCwise{f}", *REAL, noise(3, 1)), [1, 3], 0) for f in ("Add", "Mul", "Div")],
    (Call("SparseTensorDenseAdd", *REAL, noise(3, 3)), [1, 3], 0),
    (Call("SparseTensorDenseMatMul", *COMPLEX, noise(4, 2) * (2 - 1j)), [1, 3], 0),
    (
        Call("SparseTensorDenseMatMul", *COMPLEX, noise(2, 3) + 1j, adjoint_a=True, adjoint_b=True),
        [1, 3],
        0,
    ),
    (Call("SparseReduceSum", *REAL, [-1]), [1], 0),
    (Call("SparseReduceSum", *REAL, 0, keep_dims=True), [1], 0),
    (Call("SparseSoftmax", SHUFFLED[0], noise(3), SHAPE), [1], 0),
]


@over("call, expected", VALUES)
def test_value(call, expected):
    assert_gives(call, expected)


@over("call, message", FAULTS)
def test_wrong_arguments_are_refused(call, message):
    assert_rejects(call, message)


@over("call, wrt, output", GRADIENTS)
def test_gradient(call, wrt, output):
    check_gradient(call.op_type, *call.inputs, wrt=wrt, outputs=[output], **call.attrs)
    assert_gradient_needs_no_static_facts(call, wrt, output)


def assert_is_a(parts):
    for got, want in zip(evaluate(list(parts)), A, strict=True):
        assert_close(got, want)


@pytest.mark.parametrize("carrier", [tl.string, tl.variant])
@pytest.mark.parametrize("pack", ["SerializeSparse", "SerializeManySparse"])
def test_packing_is_undone(pack, carrier):
    with tl.Graph().as_default():
        packed = getattr(raw_ops, pack)(*A, out_type=carrier)
        assert_is_a(raw_ops.DeserializeSparse(packed, dtype=tl.int32))


def test_a_batch_is_as_large_as_its_largest_member():
    packed = [Call("SerializeSparse", [[i]], [b"x"], [i + 1]).run() for i in (4, 1)]
    call = Call("DeserializeManySparse", np.stack(packed), dtype=tl.string)
    assert_gives(call, ([[0, 4], [1, 1]], [b"x", b"x"], [2, 5]))


def test_a_map_gives_each_tensor_back_once():
    with tl.Graph().as_default():
        handles = raw_ops.AddManySparseToTensorsMap(*A, shared_name="m")
        assert evaluate(handles).tolist() == [0, 2, 1]
        assert_is_a(raw_ops.TakeManySparseFromTensorsMap(handles, dtype=tl.int32, shared_name="m"))

        one = raw_ops.AddSparseToTensorsMap(*A, shared_name="m")
        twice = raw_ops.TakeManySparseFromTensorsMap([one, one], dtype=tl.int32, shared_name="m")
        with pytest.raises(tl.errors.InvalidArgumentError, match="no sparse tensor with handle 0"):
            evaluate(twice[0])
