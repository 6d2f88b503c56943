"""A typical call of each op, at a scale `n`: 1 is small and 8 is large.

An array is an argument of the traced function, and a Python value is a constant in it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import tensorlet as tl

rng = np.random.default_rng(0)
F32 = np.float32


class Call:
    def __init__(self, *inputs: Any, **attrs: Any) -> None:
        self.inputs, self.attrs = inputs, attrs


Maker = Callable[[], Call]


def held(array: Any, dtype: str = "resource") -> dict[str, Any]:
    """A variable that holds the array, or a tensor of a dtype that NumPy lacks."""
    return {"array": array, "dtype": dtype}


def f(*shape: int) -> Any:
    return rng.standard_normal(shape, F32)


def u(low: float, high: float, *shape: int) -> Any:
    return rng.uniform(low, high, shape).astype(F32)


def i(top: int, *shape: int, dtype: str = "int32") -> Any:
    return rng.integers(0, top, shape).astype(dtype)


def c(*shape: int) -> Any:
    return f(*shape) + 1j * f(*shape)


def q(*shape: int) -> Any:
    return held(i(256, *shape, dtype="uint8"), "quint8")


def words(*shape: int) -> Any:
    return np.char.add(b"Word ", i(10**5, *shape).astype("S")).astype(object)


def result(op_type: str, *inputs: Any, **attrs: Any) -> Any:
    found = getattr(tl.raw_ops, op_type)(*inputs, **attrs)
    return [y.numpy() for y in found] if isinstance(found, tuple) else found.numpy()


def elementwise(n: int) -> dict[str, Maker]:
    m = (128 * n, 128 * n)
    return {
        "Abs Neg Square Sign Exp Expm1 Tanh Sigmoid Sin Cos Tan Sinh Cosh Atan Asinh Reciprocal "
        "Inv Floor Ceil Round Rint IsNan IsInf IsFinite Erf Erfc Relu Relu6 Elu Selu Softplus "
        "Softsign LeakyRelu OnesLike ZerosLike L2Loss Softmax LogSoftmax Dawsn FresnelCos "
        "FresnelSin BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 Identity Snapshot "
        "StopGradient PreventGradient DeepCopy Shape Size Rank Squeeze": lambda: Call(f(*m)),
        "Sqrt Rsqrt Log Log1p Acosh Lgamma Digamma Expint Spence BesselK0 BesselK0e BesselK1 "
        "BesselK1e BesselY0 BesselY1": lambda: Call(u(1, 12, *m)),
        "Asin Acos Atanh Erfinv Ndtri": lambda: Call(u(0, 1, *m)),
        "Add AddV2 Sub Mul Div RealDiv DivNoNan MulNoNan FloorDiv FloorMod Mod TruncateMod "
        "TruncateDiv Maximum Minimum SquaredDifference Atan2 Xdivy NextAfter Equal NotEqual Less "
        "LessEqual Greater GreaterEqual ApproximateEqual Complex TanhGrad SigmoidGrad SqrtGrad "
        "RsqrtGrad InvGrad ReciprocalGrad ReluGrad Relu6Grad EluGrad SeluGrad LeakyReluGrad "
        "SoftplusGrad SoftsignGrad SoftmaxCrossEntropyWithLogits": lambda: Call(f(*m), f(*m)),
        "Pow Xlogy Xlog1py": lambda: Call(u(0.1, 8, *m), u(0.1, 8, *m)),
        "Igamma Igammac IgammaGradA RandomGammaGrad Zeta": lambda: Call(
            *u(1.1, 8, 2, 1024 * n * n)
        ),
        "Polygamma": lambda: Call(i(4, 1024 * n * n).astype(F32), u(0.1, 8, 1024 * n * n)),
        "Betainc": lambda: Call(*u(0.5, 8, 2, 1024 * n * n), u(0, 1, 1024 * n * n)),
        "BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift": lambda: Call(i(99, *m), i(9, *m)),
        "Invert PopulationCount": lambda: Call(i(1 << 30, *m)),
        "LogicalAnd LogicalOr": lambda: Call(f(*m) > 0, f(*m) > 0),
        "LogicalNot Where": lambda: Call(f(*m) > 0),
        "Select SelectV2": lambda: Call(f(*m) > 0, f(*m), f(*m)),
        "ClipByValue": lambda: Call(f(*m), -1.0, 1.0),
        "CheckNumerics CheckNumericsV2": lambda: Call(f(*m), message=""),
        "AddN Pack": lambda: Call([f(*m) for _ in range(4)]),
        "Cast": lambda: Call(f(*m), DstT="float16"),
        "Bitcast": lambda: Call(f(*m), type="int32"),
        "Angle ComplexAbs Conj Imag Real": lambda: Call(c(*m)),
        "BiasAdd BiasAddV1": lambda: Call(f(*m), f(m[1])),
        "BiasAddGrad": lambda: Call(f(*m)),
        "Cross": lambda: Call(*f(2, 4096 * n * n, 3)),
    }


def reductions(n: int) -> dict[str, Maker]:
    s, rows = 32 * n, 1024 * n * n
    m = (4 * s, 4 * s)

    def ids() -> Any:
        return np.sort(i(rows // 8, rows))

    def picks() -> tuple[Any, ...]:
        return f(rows // 8, 32), i(rows // 8, rows), ids()

    return {
        "Sum Mean Max Min Prod EuclideanNorm ArgMax ArgMin Cumsum CumulativeLogsumexp": lambda: (
            Call(f(*m), 1)
        ),
        "Cumprod": lambda: Call(u(0.9, 1.1, *m), 0),
        "All Any": lambda: Call(f(*m) > 0, 0),
        "TopKV2 NthElement": lambda: Call(f(*m), s),
        "TopK ApproxTopK": lambda: Call(f(*m), k=5),
        "InTopK": lambda: Call(f(*m), i(m[1], m[0]), k=5),
        "InTopKV2": lambda: Call(f(*m), i(m[1], m[0]), 5),
        "IsotonicRegression": lambda: Call(f(s, s)),
        "NearestNeighbors": lambda: Call(f(4 * s, 32), f(s, 32), 3),
        "SparseSoftmaxCrossEntropyWithLogits": lambda: Call(f(*m), i(m[1], m[0])),
        "SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd": lambda: Call(
            f(rows, 32), ids()
        ),
        "SegmentSumV2 SegmentMaxV2 SegmentMinV2 SegmentProdV2": lambda: Call(
            f(rows, 32), ids(), rows // 8
        ),
        "UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd": lambda: (
            Call(f(rows, 32), i(s, rows), s)
        ),
        "SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN": lambda: Call(*picks()),
        "SparseSegmentSumWithNumSegments SparseSegmentMeanWithNumSegments "
        "SparseSegmentSqrtNWithNumSegments SparseSegmentSumGrad SparseSegmentMeanGrad "
        "SparseSegmentSqrtNGrad SparseSegmentSumGradV2 SparseSegmentMeanGradV2 "
        "SparseSegmentSqrtNGradV2": lambda: Call(*picks(), rows // 8),
        "Bincount DenseBincount": lambda: Call(i(s, 4 * rows), s, f(0)),
        "Bucketize": lambda: Call(f(*m), boundaries=np.linspace(-2, 2, 20).tolist()),
        "HistogramFixedWidth": lambda: Call(f(*m), [-2.0, 2.0], 50),
        "LowerBound UpperBound": lambda: Call(np.sort(f(4 * s, s)), f(4 * s, s)),
        "Unique UniqueWithCounts": lambda: Call(i(rows // 4, 4 * rows)),
        "UniqueV2 UniqueWithCountsV2": lambda: Call(i(8, rows, 3), [0]),
        "ListDiff": lambda: Call(i(rows, rows), i(rows, rows // 4)),
        "Range": lambda: Call(np.array(0), np.array(16 * rows), np.array(1)),
        "LinSpace": lambda: Call(f(), f(), 16 * rows),
    }


def arrays(n: int) -> dict[str, Maker]:
    s, rows = 32 * n, 1024 * n * n
    m, image, margins = (4 * s, 4 * s), (1, s, s, 16), [[0, 0], [2, 2], [2, 2], [0, 0]]
    box, none = ([1, 1], list(m), [2, 2]), [[0, 0], [0, 0]]

    def some_rows() -> Any:
        return rng.permutation(rows)[: rows // 2].astype("int32")

    return {
        "Transpose ConjugateTranspose": lambda: Call(f(*image), [0, 3, 1, 2]),
        "Reshape": lambda: Call(f(*m), [-1, 16]),
        "ExpandDims": lambda: Call(f(*m), 1),
        "BroadcastTo": lambda: Call(f(m[1]), list(m)),
        "Fill": lambda: Call(list(m), f()),
        "Tile": lambda: Call(f(s, s), [4, 4]),
        "OneHot": lambda: Call(i(64, rows), 64, 1.0, 0.0),
        "Concat": lambda: Call(3, [f(*image), f(*image)]),
        "ConcatV2": lambda: Call([f(*image), f(*image)], 3),
        "Split": lambda: Call(1, f(*m), num_split=4),
        "SplitV": lambda: Call(f(*m), [s, 3 * s], 1, num_split=2),
        "Unpack": lambda: Call(f(4 * rows, 4), num=4, axis=1),
        "Pad": lambda: Call(f(*image), margins),
        "PadV2": lambda: Call(f(*image), margins, 1.0),
        "MirrorPad MirrorPadGrad": lambda: Call(f(*image), margins, mode="REFLECT"),
        "Slice": lambda: Call(f(*m), [1, 1], [3 * s, 3 * s]),
        "StridedSlice": lambda: Call(f(*m), *box),
        "StridedSliceGrad": lambda: Call(list(m), *box, f(2 * s, 2 * s)),
        "TensorStridedSliceUpdate": lambda: Call(f(*m), *box, f(2 * s, 2 * s)),
        "ResourceStridedSliceAssign": lambda: Call(held(f(*m)), *box, f(2 * s, 2 * s)),
        "ReverseV2": lambda: Call(f(*m), [1]),
        "Reverse": lambda: Call(f(*m), [True, False]),
        "ReverseSequence": lambda: Call(f(s, s, 16), i(s, s), seq_dim=1),
        "Roll": lambda: Call(f(*m), [3, 5], [0, 1]),
        "DepthToSpace SpaceToDepth": lambda: Call(f(*image), block_size=2),
        "SpaceToBatch BatchToSpace": lambda: Call(f(4, s, s, 4), none, block_size=2),
        "SpaceToBatchND BatchToSpaceND": lambda: Call(f(4, s, s, 4), [2, 2], none),
        "Gather": lambda: Call(f(rows, 32), i(rows, rows)),
        "GatherV2": lambda: Call(f(*m), i(m[1], m[1]), 1),
        "GatherNd": lambda: Call(f(*m), i(m[0], 4 * rows, 2)),
        "ScatterNd": lambda: Call(i(s, rows, 1), f(rows, 32), [s, 32]),
        "TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin TensorScatterUpdate "
        "ScatterNdNonAliasingAdd": lambda: Call(
            f(rows, 32), some_rows()[:, None], f(rows // 2, 32)
        ),
        "InplaceAdd InplaceSub InplaceUpdate": lambda: Call(
            f(rows, 32), some_rows(), f(rows // 2, 32)
        ),
        "ResourceGather": lambda: Call(held(f(rows, 32)), i(rows, rows), dtype="float32"),
        "ResourceGatherNd": lambda: Call(held(f(*m)), i(m[0], rows, 2), dtype="float32"),
        "ResourceScatterAdd ResourceScatterSub ResourceScatterMax ResourceScatterMin "
        "ResourceScatterMul ResourceScatterDiv ResourceScatterUpdate": lambda: Call(
            held(f(rows, 32)), i(rows, rows // 8), np.ones((rows // 8, 32), F32)
        ),
        "ResourceScatterNdAdd ResourceScatterNdSub ResourceScatterNdMax ResourceScatterNdMin "
        "ResourceScatterNdUpdate": lambda: Call(
            held(f(rows, 32)), i(rows, rows // 8, 1), f(rows // 8, 32)
        ),
        "AssignVariableOp AssignAddVariableOp AssignSubVariableOp": lambda: Call(
            held(f(*m)), f(*m)
        ),
        "DynamicPartition": lambda: Call(f(rows, 16), i(4, rows), num_partitions=4),
        "DynamicStitch ParallelDynamicStitch": lambda: Call(
            list(rng.permutation(rows).astype("int32").reshape(4, -1)), list(f(4, rows // 4, 16))
        ),
        "InvertPermutation": lambda: Call(rng.permutation(4 * rows)),
        "UnravelIndex": lambda: Call(i(rows, rows), [s, s]),
        "Diag": lambda: Call(f(m[0])),
        "DiagPart": lambda: Call(f(*m)),
        "MatrixDiag": lambda: Call(f(16, s)),
        "MatrixDiagV2 MatrixDiagV3": lambda: Call(f(16, s), 0, -1, -1, 0.0),
        "MatrixDiagPart": lambda: Call(f(16, s, s)),
        "MatrixDiagPartV2 MatrixDiagPartV3": lambda: Call(f(16, s, s), [-1, 1], 0.0),
        "MatrixSetDiag": lambda: Call(f(16, s, s), f(16, s)),
        "MatrixSetDiagV2 MatrixSetDiagV3": lambda: Call(f(16, s, s), f(16, s), 0),
        "MatrixBandPart": lambda: Call(f(16, s, s), -1, 0),
    }


def algebra(n: int) -> dict[str, Maker]:
    s = 32 * n

    def square(side: int = s) -> Any:
        x = f(n, side, side)
        return x @ x.transpose(0, 2, 1) / side + np.eye(side, dtype=F32)

    return {
        "MatMul SparseMatMul": lambda: Call(f(2 * s, 2 * s), f(2 * s, 2 * s)),
        "BatchMatMul BatchMatMulV2": lambda: Call(f(8 * n, s, 64), f(8 * n, 64, s)),
        "BatchMatMulV3": lambda: Call(f(8 * s, 8, 8), f(8 * s, 8, 8), Tout="float32"),
        "Einsum": lambda: Call([f(n, s, 4, 32), f(n, s, 4, 32)], equation="bqhd,bkhd->bhqk"),
        "Cholesky Lu Qr MatrixInverse MatrixDeterminant LogMatrixDeterminant": lambda: Call(
            square()
        ),
        "Svd SelfAdjointEigV2 MatrixSquareRoot": lambda: Call(square(16 * n)),
        "Eig": lambda: Call(f(n, 16 * n, 16 * n), Tout="complex64"),
        "MatrixLogarithm": lambda: Call(square(8 * n) + 0j),
        "MatrixSolve MatrixTriangularSolve CholeskyGrad": lambda: Call(square(), square()),
        "MatrixSolveLs": lambda: Call(f(n, 2 * s, s), f(n, 2 * s, 8), np.array(0.0)),
        "BandedTriangularSolve": lambda: Call(u(1, 2, n, 3, s) / F32([[1], [9], [9]]), f(n, s, 8)),
        "TridiagonalMatMul": lambda: Call(*f(3, n, 1, s), f(n, s, s)),
        "TridiagonalSolve": lambda: Call(f(s, 3, s) + F32([[0], [9], [0]]), f(s, s, 1)),
        "FFT IFFT FFT2D IFFT2D FFT3D IFFT3D": lambda: Call(c(n, s, s)),
        "RFFT": lambda: Call(f(s * n, 512), [512]),
        "IRFFT": lambda: Call(c(s * n, 257), [512]),
        "RFFT2D": lambda: Call(f(n, s, s), [s, s]),
        "IRFFT2D": lambda: Call(c(n, s, s // 2 + 1), [s, s]),
        "RFFT3D": lambda: Call(f(8, s, s), [8, s, s]),
        "IRFFT3D": lambda: Call(c(8, s, s // 2 + 1), [8, s, s]),
        "AudioSpectrogram": lambda: Call(f(2000 * n * n, 1), window_size=400, stride=160),
        "Mfcc": lambda: Call(u(0, 1, 1, 12 * n * n, 257), 16000),
    }


def networks(n: int) -> dict[str, Maker]:
    s, side = 32 * n, 4 * n + 4
    image, half, volume = (1, s, s, 16), (1, s // 2, s // 2, 16), (1, side, side, side, 16)
    halved = (1, side // 2, side // 2, side // 2, 16)
    same = {"strides": [1] * 4, "padding": "SAME"}
    deep = {"strides": [1] * 5, "padding": "SAME"}
    pool = {"ksize": [1, 3, 3, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
    pool3 = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1], "padding": "VALID"}
    taps, taps3, each = (3, 3, 16, 16), (3, 3, 3, 16, 16), (3, 3, 16, 1)
    ratios = {"pooling_ratio": [1.0, 1.5, 1.5, 1.0], "seed": 1, "deterministic": True}
    steps, cells = 4 * n, 16 * n

    def pooled(op_type: str, shape: Any, attrs: Any) -> tuple[Any, Any]:
        x = f(*shape)
        return x, result(op_type, x, **attrs)

    def with_argmax(grad: Any) -> Call:
        x, (_, places) = pooled("MaxPoolWithArgmax", image, pool)
        return Call(x, f(*grad), places, **pool)

    def fractional(is_max: bool) -> Call:
        x, (y, *cuts) = pooled("FractionalMaxPool", image, ratios)
        return Call(x, y, y, *cuts) if is_max else Call(np.array(image), y, *cuts)

    def lstm(*lead: int) -> list[Any]:
        weights = [f(2 * cells, 4 * cells) / 16, *f(3, cells), f(4 * cells)]
        return [f(*lead, 32, cells), *f(2, 32, cells), *weights]

    def gru() -> list[Any]:
        weights = f(2 * cells, 2 * cells) / 16, f(2 * cells, cells) / 16
        return [*f(2, s, cells), *weights, f(2 * cells), f(cells)]

    labels = np.argwhere(np.ones((8, s // 4)))
    return {
        "Conv2D Conv": lambda: Call(f(*image), f(*taps), **same),
        "Conv2DBackpropInput": lambda: Call(list(image), f(*taps), f(*image), **same),
        "Conv2DBackpropFilter": lambda: Call(f(*image), list(taps), f(*image), **same),
        "Conv2DBackpropInputV2 Conv2DBackpropFilterV2": lambda: Call(
            f(*image), f(*taps), f(*image), **same
        ),
        "Conv3D": lambda: Call(f(*volume), f(*taps3), **deep),
        "Conv3DBackpropInputV2": lambda: Call(list(volume), f(*taps3), f(*volume), **deep),
        "Conv3DBackpropFilterV2": lambda: Call(f(*volume), list(taps3), f(*volume), **deep),
        "Conv3DBackpropInput Conv3DBackpropFilter": lambda: Call(
            f(*volume), f(*taps3), f(*volume), **deep
        ),
        "DepthwiseConv2dNative": lambda: Call(f(*image), f(*each), **same),
        "DepthwiseConv2dNativeBackpropInput": lambda: Call(
            list(image), f(*each), f(*image), **same
        ),
        "DepthwiseConv2dNativeBackpropFilter": lambda: Call(
            f(*image), list(each), f(*image), **same
        ),
        "FusedPadConv2D": lambda: Call(
            f(*image), [[0, 0], [1, 1], [1, 1], [0, 0]], f(*taps), mode="REFLECT", **same
        ),
        "FusedResizeAndPadConv2D": lambda: Call(
            f(*half), [s, s], [[0, 0]] * 4, f(*taps), mode="REFLECT", **same
        ),
        "MaxPool AvgPool MaxPoolWithArgmax": lambda: Call(f(*image), **pool),
        "MaxPoolV2": lambda: Call(f(*image), pool["ksize"], pool["strides"], padding="SAME"),
        "MaxPoolGrad": lambda: Call(*pooled("MaxPool", image, pool), f(*half), **pool),
        "MaxPoolGradGrad": lambda: Call(*pooled("MaxPool", image, pool), f(*image), **pool),
        "MaxPoolGradV2": lambda: Call(
            *pooled("MaxPool", image, pool),
            f(*half),
            pool["ksize"],
            pool["strides"],
            padding="SAME",
        ),
        "MaxPoolGradGradV2": lambda: Call(
            *pooled("MaxPool", image, pool),
            f(*image),
            pool["ksize"],
            pool["strides"],
            padding="SAME",
        ),
        "MaxPoolGradWithArgmax": lambda: with_argmax(half),
        "MaxPoolGradGradWithArgmax": lambda: with_argmax(image),
        "AvgPoolGrad": lambda: Call(list(image), f(*half), **pool),
        "MaxPool3D AvgPool3D": lambda: Call(f(*volume), **pool3),
        "MaxPool3DGrad": lambda: Call(*pooled("MaxPool3D", volume, pool3), f(*halved), **pool3),
        "MaxPool3DGradGrad": lambda: Call(*pooled("MaxPool3D", volume, pool3), f(*volume), **pool3),
        "AvgPool3DGrad": lambda: Call(list(volume), f(*halved), **pool3),
        "FractionalMaxPool FractionalAvgPool": lambda: Call(f(*image), **ratios),
        "FractionalMaxPoolGrad": lambda: fractional(is_max=True),
        "FractionalAvgPoolGrad": lambda: fractional(is_max=False),
        "Dilation2D": lambda: Call(f(*image), f(3, 3, 16), rates=[1] * 4, **same),
        "Dilation2DBackpropInput Dilation2DBackpropFilter": lambda: Call(
            f(*image), f(3, 3, 16), f(*image), rates=[1] * 4, **same
        ),
        "ExtractImagePatches": lambda: Call(
            f(*image), ksizes=[1, 4, 4, 1], strides=[1, 4, 4, 1], rates=[1] * 4, padding="VALID"
        ),
        "ExtractVolumePatches": lambda: Call(
            f(*volume), ksizes=pool3["ksize"], strides=pool3["strides"], padding="VALID"
        ),
        "LRN": lambda: Call(f(*image), depth_radius=2),
        "LRNGrad": lambda: Call(f(*image), *pooled("LRN", image, {})),
        "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3": lambda: Call(
            f(*image), *u(1, 2, 4, 16)
        ),
        "FusedBatchNormGrad FusedBatchNormGradV2": lambda: Call(*f(2, *image), *u(1, 2, 3, 16)),
        "FusedBatchNormGradV3": lambda: Call(*f(2, *image), *u(1, 2, 4, 16)),
        "LSTMBlockCell": lambda: Call(*lstm()),
        "LSTMBlockCellGrad": lambda: Call(*lstm(), *f(8, 32, cells), use_peephole=False),
        "BlockLSTM BlockLSTMV2": lambda: Call(steps, *lstm(steps)),
        "BlockLSTMGrad BlockLSTMGradV2": lambda: Call(
            steps, *lstm(steps), *u(0, 1, 9, steps, 32, cells), use_peephole=False
        ),
        "GRUBlockCell": lambda: Call(*gru()),
        "GRUBlockCellGrad": lambda: Call(*gru(), *f(4, s, cells)),
        "CTCGreedyDecoder": lambda: Call(f(s, 8, 30), [s] * 8),
        "CTCBeamSearchDecoder": lambda: Call(f(s, 1, 30), [s], beam_width=10, top_paths=1),
        "CTCLoss": lambda: Call(f(s, 8, 30), labels, i(29, len(labels)), [s] * 8),
    }


def quantization(n: int) -> dict[str, Maker]:
    s, span = 32 * n, (-3.0, 3.0)
    m, image = (4 * s, 4 * s), (1, s, s, 16)
    pool = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
    bytes_ = {"quantization_min_val": -128, "quantization_max_val": 127}

    def wide() -> Any:
        return held(i(1 << 30, *m), "qint32")

    return {
        "FakeQuantWithMinMaxArgs": lambda: Call(f(*m)),
        "FakeQuantWithMinMaxArgsGradient": lambda: Call(f(*m), f(*m)),
        "FakeQuantWithMinMaxVars QuantizeAndDequantizeV2 QuantizeAndDequantizeV4": lambda: Call(
            f(*m), *span
        ),
        "FakeQuantWithMinMaxVarsGradient QuantizeAndDequantizeV4Grad": lambda: Call(
            f(*m), f(*m), *span
        ),
        "FakeQuantWithMinMaxVarsPerChannel": lambda: Call(f(*image), u(-2, -1, 16), u(1, 2, 16)),
        "FakeQuantWithMinMaxVarsPerChannelGradient": lambda: Call(
            *f(2, *image), u(-2, -1, 16), u(1, 2, 16)
        ),
        "QuantizeAndDequantizeV3": lambda: Call(f(*m), *span, 8),
        "QuantizeV2": lambda: Call(f(*m), *span, T="quint8"),
        "Dequantize QuantizedRelu QuantizedRelu6 QuantizedInstanceNorm": lambda: Call(
            q(*image), *span
        ),
        "QuantizeDownAndShrinkRange": lambda: Call(wide(), *span, out_type="quint8"),
        "RequantizationRange": lambda: Call(wide(), *span),
        "Requantize": lambda: Call(wide(), *span, -1.0, 1.0, out_type="quint8"),
        "QuantizedAdd QuantizedMul": lambda: Call(q(*m), q(*m), *span, *span),
        "QuantizedMatMul": lambda: Call(q(s, s), q(s, s), *span, *span),
        "QuantizedBiasAdd": lambda: Call(q(*m), q(m[1]), *span, *span, out_type="qint32"),
        "QuantizedConv2D": lambda: Call(
            q(*image), q(3, 3, 16, 16), *span, *span, strides=[1] * 4, padding="SAME"
        ),
        "QuantizedAvgPool QuantizedMaxPool": lambda: Call(q(*image), *span, **pool),
        "QuantizedResizeBilinear": lambda: Call(q(*image), [s + 9, s + 9], *span),
        "UniformQuantize": lambda: Call(f(*m), 0.02, 3, Tout="qint8", **bytes_),
        "UniformDequantize": lambda: Call(
            held(i(99, *m, dtype="int8"), "qint8"), 0.02, 3, Tout="float32", **bytes_
        ),
    }


def images(n: int) -> dict[str, Maker]:
    s, count = 32 * n, 100 * n
    image, photo, twice = (1, s, s, 16), (1, 2 * s, 2 * s, 3), (1, 2 * s, 2 * s, 16)
    size, turn = [2 * s, 2 * s], [[0.9, 0.1, 1.0, -0.1, 0.9, 2.0, 0.0, 0.0]]

    def boxes(*lead: int) -> Any:
        corners = u(0, 0.7, *lead, 2)
        return np.concatenate([corners, corners + u(0.05, 0.3, *lead, 2)], -1)

    def pixels() -> Any:
        return (np.indices(photo[1:]).sum(0) + i(20, *photo[1:])).astype("uint8")

    def crops() -> tuple[Any, Any]:
        return boxes(s), np.zeros(s, "int32")

    return {
        "ResizeBilinear ResizeBicubic ResizeNearestNeighbor": lambda: Call(
            f(*photo), [3 * s, 3 * s], half_pixel_centers=True
        ),
        "ResizeArea": lambda: Call(f(*photo), [s - 9, s - 9]),
        "ResizeBilinearGrad ResizeBicubicGrad": lambda: Call(f(*twice), f(*image)),
        "ResizeNearestNeighborGrad": lambda: Call(f(*twice), [s, s]),
        "ScaleAndTranslate": lambda: Call(f(*photo), [s, s], [0.5, 0.5], [0.0, 0.0]),
        "ScaleAndTranslateGrad": lambda: Call(f(1, s, s, 3), f(*photo), [0.5, 0.5], [0.0, 0.0]),
        "CropAndResize": lambda: Call(f(*image), *crops(), [14, 14]),
        "CropAndResizeGradImage": lambda: Call(
            f(s, 14, 14, 16), *crops(), list(image), T="float32"
        ),
        "CropAndResizeGradBoxes": lambda: Call(f(s, 14, 14, 16), f(*image), *crops()),
        "ImageProjectiveTransformV2": lambda: Call(f(*photo), turn, size, interpolation="NEAREST"),
        "ImageProjectiveTransformV3": lambda: Call(
            f(*photo), turn, size, 0.0, interpolation="BILINEAR"
        ),
        "ExtractGlimpse ExtractGlimpseV2": lambda: Call(
            f(16, s, s, 3), [s // 2] * 2, u(-0.4, 0.4, 16, 2)
        ),
        "AdjustHue AdjustSaturation AdjustContrastv2": lambda: Call(u(0, 1, *photo), 0.3),
        "RGBToHSV HSVToRGB": lambda: Call(u(0, 1, *photo)),
        "DrawBoundingBoxes": lambda: Call(f(*photo), boxes(1, 20)),
        "DrawBoundingBoxesV2": lambda: Call(f(*photo), boxes(1, 20), f(4, 3)),
        "NonMaxSuppression": lambda: Call(boxes(count), f(count), 100),
        "NonMaxSuppressionV2": lambda: Call(boxes(count), f(count), 100, 0.5),
        "NonMaxSuppressionV3 NonMaxSuppressionV4": lambda: Call(
            boxes(count), f(count), 100, 0.5, 0.0
        ),
        "NonMaxSuppressionV5": lambda: Call(boxes(count), f(count), 100, 0.5, 0.0, 0.5),
        "NonMaxSuppressionWithOverlaps": lambda: Call(
            u(0, 0.52, count, count), f(count), 100, 0.5, 0.0
        ),
        "CombinedNonMaxSuppression": lambda: Call(
            boxes(1, count, 1), f(1, count, 20), 20, 100, 0.5, 0.0
        ),
        "EncodeJpeg EncodePng": lambda: Call(pixels()),
        "EncodeJpegVariableQuality": lambda: Call(pixels(), 80),
        "DecodeJpeg DecodeImage ExtractJpegShape": lambda: Call(result("EncodeJpeg", pixels())),
        "DecodeAndCropJpeg": lambda: Call(result("EncodeJpeg", pixels()), [4, 4, s, s]),
        "DecodePng": lambda: Call(result("EncodePng", pixels())),
        "EncodeWav": lambda: Call(u(-1, 1, 8000 * n * n, 1), 16000),
        "DecodeWav": lambda: Call(result("EncodeWav", u(-1, 1, 8000 * n * n, 1), 16000)),
    }


def randomness(n: int) -> dict[str, Maker]:
    s = 32 * n
    m, few, seed = [4 * s, 4 * s], [s, s], np.array([1, 2], "int32")
    keyed = np.array([1], "uint64"), np.array([2, 3], "uint64"), 1
    state = held(np.array([1, 2, 3])), 1
    sampler = {"num_true": 1, "num_sampled": s, "unique": True, "range_max": 100 * s}
    return {
        "RandomUniform RandomStandardNormal TruncatedNormal": lambda: Call(m, dtype="float32"),
        "RandomUniformInt": lambda: Call(m, 0, 100),
        "StatelessRandomUniform StatelessRandomNormal StatelessTruncatedNormal": lambda: Call(
            m, seed
        ),
        "StatelessRandomUniformV2 StatelessRandomNormalV2 StatelessTruncatedNormalV2": lambda: Call(
            m, *keyed
        ),
        "StatelessRandomUniformInt": lambda: Call(m, seed, 0, 100),
        "StatelessRandomUniformIntV2": lambda: Call(m, *keyed, 0, 100),
        "StatelessRandomUniformFullInt": lambda: Call(m, seed),
        "StatelessRandomUniformFullIntV2": lambda: Call(m, *keyed),
        "StatefulUniform StatefulStandardNormalV2 StatefulTruncatedNormal "
        "StatefulUniformFullInt": lambda: Call(*state, m),
        "StatefulUniformInt": lambda: Call(*state, m, 0, 100),
        "RandomGamma RandomPoissonV2": lambda: Call([s], u(0.5, 20, s)),
        "StatelessRandomGammaV2": lambda: Call(few, seed, u(0.5, 20, s)),
        "StatelessRandomGammaV3": lambda: Call(few, *keyed, u(0.5, 20, s)),
        "StatelessRandomPoisson": lambda: Call(few, seed, u(0.5, 20, s), dtype="int32"),
        "StatelessRandomBinomial": lambda: Call(few, seed, np.full(s, 40, F32), u(0, 1, s)),
        "ParameterizedTruncatedNormal": lambda: Call(few, f(), 1.0, -1.0, 2.0),
        "StatelessParameterizedTruncatedNormal": lambda: Call(few, seed, f(), 1.0, -1.0, 2.0),
        "Multinomial": lambda: Call(f(s, 4 * s), 8),
        "StatelessMultinomial": lambda: Call(f(s, 4 * s), 8, seed),
        "RandomShuffle": lambda: Call(f(s * s, 4)),
        "StatelessShuffle": lambda: Call(f(s * s, 4), *keyed),
        "SobolSample": lambda: Call(32, 4 * s, np.array(0, "int32")),
        "UniformCandidateSampler LogUniformCandidateSampler LearnedUnigramCandidateSampler "
        "ThreadUnsafeUnigramCandidateSampler": lambda: Call(i(s, s, 1, dtype="int64"), **sampler),
    }


def irregular(n: int) -> dict[str, Maker]:
    s, rows = 32 * n, 256 * n * n
    m = np.array([4 * s, 4 * s])

    def sparse(shuffled: bool = False) -> tuple[Any, ...]:
        places = np.argwhere(u(0, 1, *m) < 0.05)
        return rng.permutation(places) if shuffled else places, f(len(places)), m

    def ids() -> tuple[Any, ...]:
        places = np.argwhere(np.arange(16) <= i(16, s, 1))
        return places, i(50, len(places), dtype="int64"), np.array([s, 16])

    def splits() -> Any:
        return np.r_[0, np.sort(i(8 * rows, rows - 1)), 8 * rows].astype("int64")

    def to_dense() -> Call:
        places, values, shape = sparse()
        return Call(places, shape, values, 0.0)

    return {
        "SparseToDense": to_dense,
        "SparseReorder": lambda: Call(*sparse(shuffled=True)),
        "SparseSoftmax SerializeSparse SerializeManySparse": lambda: Call(*sparse()),
        "SparseAdd": lambda: Call(*sparse(), *sparse(), 0.0),
        "SparseSparseMaximum SparseSparseMinimum": lambda: Call(*sparse(), *sparse()),
        "SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv "
        "SparseTensorDenseAdd": lambda: Call(*sparse(), f(*m)),
        "SparseTensorDenseMatMul": lambda: Call(*sparse(), f(m[1], 64)),
        "SparseReduceSum SparseReduceMax SparseReduceSumSparse SparseReduceMaxSparse": lambda: Call(
            *sparse(), [1]
        ),
        "SparseFillEmptyRows": lambda: Call(*sparse(), 0.0),
        "SparseReshape": lambda: Call(sparse()[0], m, [-1, 16]),
        "SparseSlice": lambda: Call(*sparse(), [1, 1], [s, s]),
        "SparseSplit": lambda: Call(1, *sparse(), num_split=4),
        "SparseConcat": lambda: Call(*map(list, zip(sparse(), sparse())), concat_dim=1),
        "EditDistance": lambda: Call(*ids(), *ids()),
        "SetSize": lambda: Call(*ids()),
        "SparseToSparseSetOperation": lambda: Call(*ids(), *ids(), set_operation="union"),
        "DenseToDenseSetOperation": lambda: Call(*i(50, 2, s, 16), set_operation="intersection"),
        "RaggedRange": lambda: Call(i(4, rows), i(16, rows), 1),
        "RaggedGather": lambda: Call([splits()], f(8 * rows), i(rows, rows), OUTPUT_RAGGED_RANK=1),
        "RaggedTensorToSparse": lambda: Call([splits()], f(8 * rows)),
        "RaggedTensorToTensor": lambda: Call(
            np.array(-1), f(8 * rows), 0.0, [splits()], row_partition_types=["ROW_SPLITS"]
        ),
        "RaggedBincount": lambda: Call(splits(), i(16, 8 * rows), 16, f(0)),
        "AsString": lambda: Call(f(rows)),
        "StringToNumber": lambda: Call(result("AsString", f(rows))),
        "StringLength StringLower StringUpper StringStrip EncodeBase64": lambda: Call(words(rows)),
        "StringToHashBucket StringToHashBucketFast": lambda: Call(words(rows), num_buckets=1000),
        "StringToHashBucketStrong": lambda: Call(words(rows), num_buckets=1000, key=[1, 2]),
        "StringSplit StringSplitV2 RegexFullMatch": lambda: Call(words(rows), " "),
        "RegexReplace": lambda: Call(words(rows), "[0-4]+", "-"),
        "StaticRegexReplace": lambda: Call(words(rows), pattern="[0-4]+", rewrite="-"),
        "StaticRegexFullMatch": lambda: Call(words(rows), pattern=r"\w+ 1\d*"),
        "Substr": lambda: Call(words(rows), 1, 4),
        "StringJoin": lambda: Call([words(rows), words(rows)]),
        "ReduceJoin": lambda: Call(words(rows // 8, 8), 1),
        "UnicodeDecode UnicodeDecodeWithOffsets": lambda: Call(words(rows), input_encoding="UTF-8"),
        "UnicodeScript": lambda: Call(i(3000, 8 * rows)),
    }


def optimizers(n: int) -> dict[str, Maker]:
    """The signature says which inputs are variables, gradients, indices and rates."""
    from tensorlet.core import registry

    shape = (1024 * n * n, 16)

    def step(op_type: str) -> Call:
        count = shape[0] // 8 if "Sparse" in op_type else shape[0]
        given = {"grad": f(count, 16), "delta": f(count, 16), "indices": i(shape[0], count)}
        given |= {"global_step": 3, "lr_power": F32(-0.5), "lr": F32(0.001)}
        return Call(
            *(
                held(u(1, 2, *shape)) if x.dtype is tl.resource else given.get(x.name, F32(0.5))
                for x in registry.signature_of(op_type).inputs
            )
        )

    names = (x for x in registry.supported_ops() if x.startswith("Resource") and "Apply" in x)
    return {name: lambda name=name: step(name) for name in names}


FAMILIES = (
    *(elementwise, reductions, arrays, algebra, networks),
    *(quantization, images, randomness, irregular, optimizers),
)


def makers(n: int) -> dict[str, tuple[str, Maker]]:
    """By op: its family, and what makes its call."""
    return {
        name: (family.__name__, make)
        for family in FAMILIES
        for names, make in family(n).items()
        for name in names.split()
    }
