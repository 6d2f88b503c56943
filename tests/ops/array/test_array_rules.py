"""The gradients, decompositions and shape rules of the array ops."""

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops
from tests.support.ops import check_gradient
from tests.support.tables import (
    Call,
    assert_decomposes,
    assert_gradient_needs_no_static_facts,
    noise,
    over,
)

X, MATRIX, VECTOR = noise(2, 3, 4), noise(3, 4), noise(4)
IMAGES = noise(4, 2, 4, 4)
MARGINS = [[1, 1], [0, 2]]
PAIRS = [[0, 1], [1, 2]]
EVERY_OTHER = ([0, -1], [2, 0], [1, -2])

# Each call comes with the flat inputs to differentiate by.
DECOMPOSED = [
    (Call("Squeeze", noise(2, 1, 3)), [0]),
    (Call("ExpandDims", X, -2), [0]),
    (Call("ConjugateTranspose", X, [2, 0, 1]), [0]),
    (Call("Pack", [X, 2 * X], axis=-2), [0, 1]),
    (Call("Pack", [X]), [0]),
    (Call("Unpack", X, num=3, axis=-2), [0]),
    (Call("Concat", -1, [X, X[..., :1]]), [1, 2]),
    (Call("Split", -1, X, num_split=2), [1]),
    (Call("SplitV", X, [1, -1], 1, num_split=2), [0]),
    (Call("Pad", MATRIX, MARGINS), [0]),
    (Call("MirrorPad", MATRIX, [[2, 2], [0, 3]], mode="REFLECT"), [0]),
    (Call("MirrorPad", MATRIX, [[3, 1], [1, 4]], mode="SYMMETRIC"), [0]),
    (Call("Fill", [2, 3], noise()), [1]),
    (Call("Tile", X, [2, 1, 3]), [0]),
    (Call("Gather", X, [[1, 1], [0, 1]]), [0]),
    (Call("GatherV2", X, [[2, 2], [0, 1]], -2), [0]),
    (Call("GatherV2", X, 3, 2), [0]),
    (Call("Reverse", X, [True, False, True]), [0]),
    (Call("ReverseV2", X, [1]), [0]),
    (Call("Roll", X, [1, -3], [1, -1]), [0]),
    (Call("DepthToSpace", IMAGES, block_size=2), [0]),
    (Call("SpaceToDepth", IMAGES, block_size=2, data_format="NCHW"), [0]),
    (Call("SpaceToBatch", IMAGES, MARGINS, block_size=2), [0]),
    (Call("BatchToSpace", IMAGES, MARGINS, block_size=2), [0]),
    (Call("SpaceToBatchND", IMAGES, [2, 3], MARGINS), [0]),
    (Call("BatchToSpaceND", IMAGES, [2, 1], MARGINS), [0]),
    (Call("MatrixBandPart", X, 1, 0), [0]),
    (Call("XlaSharding", X), [0]),
]

GRADIENTS = [
    *DECOMPOSED,
    (Call("Reshape", X, [4, -1]), [0]),
    (Call("Transpose", X, [-1, 0, 1]), [0]),
    (Call("ConjugateTranspose", MATRIX * (1 + 2j), [1, 0]), [0]),
    (Call("ConcatV2", [X, X[:, :1]], 1), [0, 1]),
    (Call("Slice", X, [0, 1, 1], [1, -1, 2]), [0]),
    (Call("StridedSlice", X, *EVERY_OTHER, shrink_axis_mask=1), [0]),
    (Call("StridedSliceGrad", [3, 4], *EVERY_OTHER, noise(2, 2)), [4]),
    (Call("TensorStridedSliceUpdate", MATRIX, *EVERY_OTHER, noise(2)), [0, 4]),
    (Call("PadV2", MATRIX, MARGINS, 1.0), [0]),
    (Call("MirrorPadGrad", noise(5, 6), MARGINS, mode="REFLECT"), [0]),
    (Call("BroadcastTo", noise(3, 1), [2, 3, 4]), [0]),
    (Call("TileGrad", X, [1, 3, 2]), [0]),
    (Call("GatherV2", X, [1, 1], 0), [0]),
    (Call("GatherV2", X, [[3, 3], [0, 1]], 2, batch_dims=-1), [0]),
    (Call("GatherNd", X, PAIRS), [0]),
    (Call("GatherNd", X, [[1], [1]]), [0]),
    (Call("GatherNd", X, [1, 2]), [0]),
    (Call("ScatterNd", PAIRS, noise(2, 4), [2, 3, 4]), [1]),
    (Call("ScatterNdNonAliasingAdd", MATRIX, [2, 0], noise(2, 4)), [0, 2]),
    *[
        (Call(f"TensorScatter{kind}", X, PAIRS, noise(2, 4)), [0, 2])
        for kind in ("Update", "Add", "Sub", "Max", "Min")
    ],
    (Call("DynamicPartition", X, [[0, 1, 0], [1, 0, 0]], num_partitions=2), [0]),
    (Call("DynamicStitch", [[2, 0, 3], 1], [MATRIX, VECTOR]), [2, 3]),
    (Call("ReverseSequence", X, [4, 2], seq_dim=2), [0]),
    (Call("Diag", VECTOR), [0]),
    (Call("DiagPart", noise(3, 3)), [0]),
    (Call("MatrixDiag", MATRIX), [0]),
    (Call("MatrixDiagV3", noise(2, 3), [-1, 0], -1, -1, 1.0), [0]),
    (Call("MatrixDiagPart", X), [0]),
    (Call("MatrixDiagPartV2", X, [-1, 2], 1.0), [0]),
    (Call("MatrixSetDiag", MATRIX, noise(3)), [0, 1]),
    (Call("MatrixSetDiagV3", MATRIX, noise(3, 3), [0, 2], align="RIGHT_RIGHT"), [0, 1]),
    (Call("XlaDynamicSlice", MATRIX, [2, 1], [2, 2]), [0]),
    (Call("XlaDynamicUpdateSlice", MATRIX, noise(2, 2), [2, 1]), [0, 1]),
]


@over("call, wrt", GRADIENTS)
def test_gradient(call, wrt):
    check_gradient(call.op_type, *call.inputs, wrt=wrt, **call.attrs)
    assert_gradient_needs_no_static_facts(call, wrt)


@over("call, _", [*DECOMPOSED, (Call("ZerosLike", X), []), (Call("OnesLike", X), [])])
def test_decomposition(call, _):
    assert_decomposes(call)


def test_a_gather_of_rows_has_a_sparse_gradient():
    table = tl.Graph().placeholder(tl.float32, [1000, 8])
    (gradient,) = tl.gradients(raw_ops.GatherV2(table, [3, 5], 0), [table])
    assert isinstance(gradient, tl.IndexedSlices)
    assert gradient.values.shape == [2, 8]


@pytest.mark.parametrize(
    "rebuild",
    [
        lambda s: raw_ops.Pack([s[0], 1, s[3]]),
        lambda s: raw_ops.ConcatV2([raw_ops.Slice(s, [0], [2]), s[-1:]], 0),
        lambda s: raw_ops.GatherV2(s, [0, 2, 3], 0),
        lambda s: raw_ops.Pack([raw_ops.Unpack(s, num=4)[i] for i in (0, 1, 3)]),
        lambda s: raw_ops.Concat(
            0, [raw_ops.ExpandDims(s[0], 0), raw_ops.Split(0, s, num_split=2)[1]]
        ),
    ],
)
def test_known_lengths_pass_through_shape_vectors(rebuild):
    x = tl.Graph().placeholder(tl.float32, [None, 1, 1, 1280])
    assert raw_ops.Reshape(x, rebuild(raw_ops.Shape(x))).shape == [None, 1, 1280]


def test_a_slice_with_unknown_bounds_keeps_the_other_lengths():
    graph = tl.Graph()
    x, i = graph.placeholder(tl.float32, [5, 6, 7]), graph.placeholder(tl.int32, [])
    assert x[i, 1:4, i:, np.newaxis].shape == [3, None, 1]
