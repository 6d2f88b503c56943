"""What each array op gives, and what it refuses."""

import numpy as np
import pytest

import tensorlet as tl
from tests.support.tables import Call, assert_gives, assert_rejects, over

M = np.array([[1, 2, 3], [4, 5, 6]], np.int32)
V = np.array([1, 2, 3, 4], np.int32)
NONE = np.zeros(0, np.int32)
WORDS = np.array([b"a", b"b", b"a"], object)
IMAGE = V.reshape(1, 2, 2, 1)
NO_MARGINS = [[0, 0], [0, 0]]
BAND = [[2, 6], [1, 5]]

VALUES = [
    (Call("Shape", M), [2, 3]),
    (Call("ShapeN", [M, V]), ([2, 3], [4])),
    (Call("Size", M), 6),
    (Call("Rank", M), 2),
    (Call("BroadcastArgs", [2, 1], [3]), [2, 3]),
    (Call("BroadcastArgs", [-1, 1], [1, 3]), [-1, 3]),
    (Call("BroadcastGradientArgs", [2, 1, 1], [3, 1]), ([1, 2], [0, 2])),
    (Call("BroadcastGradientArgs", [1, 2], [1, 2]), (NONE, NONE)),
    (Call("ConcatOffset", -1, [[2, 3], [2, 5]]), ([0, 0], [0, 3])),
    (Call("UnravelIndex", [5, 1], [2, 3]), [[1, 0], [2, 1]]),
    (Call("DataFormatDimMap", [0, 1, -1]), [0, 2, 1]),
    (Call("DataFormatVecPermute", V), [1, 4, 2, 3]),
    (Call("Reshape", M, [-1, 2]), [[1, 2], [3, 4], [5, 6]]),
    (Call("Reshape", np.zeros((0, 6)), [0, 2, -1]), np.zeros((0, 2, 3))),
    (Call("Squeeze", IMAGE, squeeze_dims=[-1]), [[[1, 2], [3, 4]]]),
    (Call("ExpandDims", V, -1), [[1], [2], [3], [4]]),
    (Call("Transpose", M, [-1, 0]), [[1, 4], [2, 5], [3, 6]]),
    (Call("ConjugateTranspose", [[1j, 2]], [1, 0]), [[-1j], [2]]),
    (Call("InvertPermutation", [2, 0, 1]), [1, 2, 0]),
    (Call("Bitcast", np.float32(1), type=tl.uint8), [0, 0, 128, 63]),
    (Call("Bitcast", np.uint8([1, 1]), type=tl.int16), 257),
    (Call("Pack", [b"a", b"b"]), [b"a", b"b"]),
    (Call("Unpack", M, num=3, axis=-1), ([1, 4], [2, 5], [3, 6])),
    (Call("Concat", 0, [V, NONE, V[:1]]), [1, 2, 3, 4, 1]),
    (Call("ConcatV2", [M, M[:, :1]], -1), [[1, 2, 3, 1], [4, 5, 6, 4]]),
    (Call("ParallelConcat", [M[1:], M[:1]], shape=[2, 3]), M[::-1]),
    (Call("Split", 0, V, num_split=2), ([1, 2], [3, 4])),
    (Call("SplitV", V, [1, -1, 0], 0, num_split=3), ([1], [2, 3, 4], NONE)),
    (Call("Slice", M, [1, 1], [1, -1]), [[5, 6]]),
    (Call("StridedSlice", M, [0, -1], [0, 0], [1, -2], ellipsis_mask=1, end_mask=2), M[..., ::-2]),
    (Call("StridedSlice", WORDS, [-2], [0], [1], shrink_axis_mask=1), b"b"),
    (Call("StridedSliceGrad", [4], [1], [4], [2], [7, 8]), [0, 7, 0, 8]),
    (Call("TensorStridedSliceUpdate", V, [1], [3], [1], 9), [1, 9, 9, 4]),
    (Call("Pad", WORDS, [[1, 0]]), [b"", b"a", b"b", b"a"]),
    (Call("PadV2", V, [[0, 2]], 7), [1, 2, 3, 4, 7, 7]),
    (Call("MirrorPad", V, [[2, 1]], mode="REFLECT"), [3, 2, 1, 2, 3, 4, 3]),
    (Call("MirrorPadGrad", V, [[1, 1]], mode="SYMMETRIC"), [3, 7]),
    (Call("Fill", [2], b"x"), [b"x", b"x"]),
    (Call("Empty", [2], dtype=tl.int32, init=True), [0, 0]),
    (Call("ZerosLike", WORDS), [b""] * 3),
    (Call("OnesLike", V), [1] * 4),
    (Call("BroadcastTo", [[1], [2]], [2, 2]), [[1, 1], [2, 2]]),
    (Call("Tile", [[1, 2]], [2, 2]), [[1, 2, 1, 2]] * 2),
    (Call("TileGrad", V, [2]), [4, 6]),
    (Call("OneHot", [1, -1, 0], 2, 5, 0, axis=0), [[0, 0, 5], [5, 0, 0]]),
    (Call("Gather", WORDS, 1), b"b"),
    (Call("GatherV2", M, [2, 0], 1), [[3, 1], [6, 4]]),
    (Call("GatherV2", M, [2, 0], 1, batch_dims=1), [3, 4]),
    (Call("GatherNd", M, [[1, 2], [0, 1]]), [6, 2]),
    (Call("GatherNd", M, [[2], [0]], bad_indices_policy="IGNORE"), [[0, 0, 0], [1, 2, 3]]),
    (Call("ScatterNd", [[1], [1], [0]], [1, 2, 4], [3]), [4, 3, 0]),
    (Call("ScatterNd", NONE, NONE, [2]), [0, 0]),
    (Call("ScatterNdNonAliasingAdd", V, [3, 3], [1, 1]), [1, 2, 3, 6]),
    (Call("TensorScatterUpdate", V, [[0], [0]], [7, 8]), [8, 2, 3, 4]),
    (Call("TensorScatterAdd", V, [[9], [0]], [7, 8], bad_indices_policy="IGNORE"), [9, 2, 3, 4]),
    (Call("TensorScatterSub", M, [[1]], [[1, 1, 1]]), [[1, 2, 3], [3, 4, 5]]),
    (Call("TensorScatterMax", V, [[0], [3]], [3, 3]), [3, 2, 3, 4]),
    (Call("TensorScatterMin", V, [[0], [3]], [3, 3]), [1, 2, 3, 3]),
    (Call("InplaceUpdate", V, [-1], [9]), [1, 2, 3, 9]),
    (Call("InplaceAdd", V, [0, 4], [1, 1]), [3, 2, 3, 4]),
    (Call("InplaceSub", V, [1], [2]), [1, 0, 3, 4]),
    (Call("DynamicPartition", V, [2, 0, 2, 0], num_partitions=3), ([2, 4], NONE, [1, 3])),
    (Call("DynamicStitch", [[0, 1], 1], [[5, 6], 7]), [5, 7]),
    (Call("ParallelDynamicStitch", [[1], [0]], [[5], [6]]), [6, 5]),
    (Call("Reverse", M, [True, False]), [[4, 5, 6], [1, 2, 3]]),
    (Call("ReverseV2", M, [-1]), [[3, 2, 1], [6, 5, 4]]),
    (Call("ReverseSequence", M, [2, 3], seq_dim=1), [[2, 1, 3], [6, 5, 4]]),
    (Call("Roll", V, [2, -1], [0, 0]), [4, 1, 2, 3]),
    (Call("Where", [[0.0, np.nan], [2.0, 0.0]]), [[0, 1], [1, 0]]),
    (Call("Unique", [np.nan, 1.0, np.nan, 1.0]), ([np.nan, 1, np.nan], [0, 1, 2, 1])),
    (Call("UniqueWithCounts", WORDS), ([b"a", b"b"], [0, 1, 0], [2, 1])),
    (Call("UniqueV2", [[2, 1, 2], [0, 0, 0]], [1]), ([[2, 1], [0, 0]], [0, 1, 0])),
    (Call("UniqueWithCountsV2", [3, 3, 1], NONE), ([3, 1], [0, 0, 1], [2, 1])),
    (Call("ListDiff", [1, 2, 3, 2], [3, 1]), ([2, 2], [1, 3])),
    (Call("DepthToSpace", V.reshape(1, 1, 1, 4), block_size=2), IMAGE),
    (
        Call("DepthToSpace", V.reshape(1, 4, 1, 1), block_size=2, data_format="NCHW"),
        [[[[1, 2], [3, 4]]]],
    ),
    (Call("SpaceToDepth", IMAGE, block_size=2), [[[[1, 2, 3, 4]]]]),
    (Call("SpaceToBatch", IMAGE, NO_MARGINS, block_size=2), V.reshape(4, 1, 1, 1)),
    (Call("BatchToSpace", V.reshape(4, 1, 1, 1), NO_MARGINS, block_size=2), IMAGE),
    (Call("SpaceToBatchND", [[1, 2, 3]], [2], [[1, 0]]), [[0, 2], [1, 3]]),
    (Call("BatchToSpaceND", [[0, 2], [1, 3]], [2], [[1, 0]]), [[1, 2, 3]]),
    (Call("Diag", [1, 2]), [[1, 0], [0, 2]]),
    (Call("DiagPart", M[:, :2]), [1, 5]),
    *[(Call(f"{old}MatrixDiag", [[1, 2]]), [[[1, 0], [0, 2]]]) for old in ("", "Batch")],
    *[(Call(f"{old}MatrixDiagPart", M), [1, 5]) for old in ("", "Batch")],
    *[(Call(f"{old}MatrixSetDiag", M, [0, 0]), [[0, 2, 3], [4, 0, 6]]) for old in ("", "Batch")],
    *[(Call(f"{old}MatrixBandPart", M, 0, 1), [[1, 2, 0], [0, 5, 6]]) for old in ("", "Batch")],
    (Call("MatrixDiagV2", [7], -1, -1, -1, 9), [[9, 9], [7, 9]]),
    (Call("MatrixDiagV3", BAND, [0, 1], 2, 3, 0), [[1, 2, 0], [0, 5, 6]]),
    (Call("MatrixDiagPartV2", M, [1, 2], 9), [[3, 9], [2, 6]]),
    (Call("MatrixDiagPartV3", M, [1, 2], 9), [[9, 3], [2, 6]]),
    (Call("MatrixSetDiagV2", M, [0], -1), [[1, 2, 3], [0, 5, 6]]),
    (Call("MatrixSetDiagV3", 0 * M, BAND, [0, 1]), [[1, 2, 0], [0, 5, 6]]),
    (Call("XlaSharding", V), V),
    (Call("XlaOptimizationBarrier", [V, M]), (V, M)),
    (Call("XlaSetBound", 3, 8), 3),
    (Call("XlaDynamicSlice", V, [3], [2]), [3, 4]),
    (Call("XlaDynamicUpdateSlice", M, [[0, 0]], [-1, 1]), [[1, 0, 0], [4, 5, 6]]),
    (Call("XlaPad", V, 0, [-1], [1], [1]), [0, 2, 0, 3, 0, 4, 0]),
    (Call("XlaBroadcastHelper", [7, 8], M, [0]), ([[7], [8]], M)),
    (Call("XlaSplitND", V[:3], N=2, num_splits=[2], paddings=[1]), ([1, 2], [3, 0])),
    (Call("XlaConcatND", [[1, 2], [3, 0]], num_concats=[2], paddings=[1]), [1, 2, 3]),
]

FAULTS = [
    (Call("Reshape", M, [4, -1]), r"\[2,3\] has 6 elements"),
    (Call("Reshape", M, [-1, -1]), "one -1"),
    (Call("Squeeze", M, squeeze_dims=[0]), "must have length 1"),
    (Call("Transpose", M, [0, 0]), "twice"),
    (Call("InvertPermutation", [1, 1]), "1 is in the input twice"),
    (Call("Bitcast", V, type=tl.int64), "last axis of 2"),
    (Call("ConcatV2", [M, M.T], 0), "may differ only on axis 0"),
    (Call("ConcatV2", [1, 2], 0), "stack them"),
    (Call("Split", 1, M, num_split=2), "not a multiple of 2"),
    (Call("SplitV", V, [1, 2], 0, num_split=2), "must add up"),
    (Call("Slice", V, [3], [2]), "do not fit axis 0"),
    (Call("StridedSlice", V, [4], [5], [1], shrink_axis_mask=1), "index 4 is out of bounds"),
    (Call("StridedSlice", V, [0], [1], [0]), "must not be 0"),
    (Call("TensorStridedSliceUpdate", V, [0], [3], [1], [1, 2]), "does not broadcast"),
    (Call("Pad", V, [[-1, 0]]), "must not be negative"),
    (Call("MirrorPad", V, [[4, 0]], mode="REFLECT"), "too wide"),
    (Call("BroadcastTo", V, [2, 3]), "does not broadcast"),
    (Call("GatherV2", V, [0, -1], 0), r"indices\[1\] = -1 is not in \[0, 4\)"),
    (Call("GatherNd", M, [[0, 3]]), r"\[0, 3\] does not index into shape \[2,3\]"),
    (Call("ScatterNd", [[0]], [1, 2], [3]), r"updates must have shape \[1\]"),
    (Call("DynamicPartition", V, [0, 0, 0, 2], num_partitions=2), r"partitions\[3\] = 2"),
    (Call("ReverseSequence", M, [4, 0], seq_dim=1), r"seq_lengths\[0\] = 4"),
    (Call("MatrixDiagPartV3", M, 3, 0), "outside a 2x3 matrix"),
    (Call("XlaDynamicSlice", V, [0], [5]), "does not fit"),
]


@over("call, expected", VALUES)
def test_value(call, expected):
    assert_gives(call, expected)


@over("call, message", FAULTS)
def test_wrong_arguments_are_refused(call, message):
    assert_rejects(call, message)


def test_a_huge_result_is_refused_before_it_is_made():
    with pytest.raises(tl.errors.ResourceExhaustedError):
        Call("Fill", [2**20, 2**20], 1.0).run()
