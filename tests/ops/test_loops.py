"""Loops give the same bits in Python and in native code, and stay within their arrays."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core.errors import InternalError
from tensorlet.ops import loops
from tensorlet.ops.loops import exp, log, loop

CALLS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "op_calls.py"))["makers"](1)
OPS = """
    AdjustContrastv2 BandedTriangularSolve Betainc CTCBeamSearchDecoder CTCLoss
    CropAndResizeGradImage Dilation2DBackpropFilter Dilation2DBackpropInput EditDistance
    FractionalAvgPool FractionalAvgPoolGrad FractionalMaxPool FractionalMaxPoolGrad IgammaGradA
    Igammac ImageProjectiveTransformV2 ImageProjectiveTransformV3 IsotonicRegression LowerBound
    Lu MatrixSolve MaxPoolWithArgmax NonMaxSuppressionV5 ResizeArea ResizeBilinear
    ResizeBicubicGrad SegmentMax SparseAdd SparseSegmentMeanGradV2 SparseTensorDenseMatMul
    StatelessMultinomial StatelessParameterizedTruncatedNormal StatelessRandomBinomial
    StatelessRandomGammaV2 StatelessRandomPoisson StatelessShuffle TridiagonalSolve Unique
    UniqueV2 UpperBound Where CropAndResize CropAndResizeGradBoxes DrawBoundingBoxesV2 SegmentProd
    SetSize SparseReorder SparseSoftmax SparseToDense DenseToDenseSetOperation InvertPermutation
"""


@pytest.fixture(autouse=True)
def compiling_at_once(monkeypatch):
    monkeypatch.setattr(loops, "MOST_INTERPRETED", -1)


def in_python(function):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loops, "MOST_INTERPRETED", sys.maxsize)
        return function()


@pytest.mark.parametrize("op_type", OPS.split())
def test_an_op_gives_the_same_bits_either_way(op_type):
    call, graph = CALLS[op_type][1](), tl.Graph()
    with graph.as_default():
        getattr(tl.raw_ops, op_type)(*call.inputs, **call.attrs)
    node = graph.operations[-1]
    arrays = tl.Session(graph, engine="reference").run(list(node.inputs))
    context = [None] * node.rules.needs_context

    def run():
        with np.errstate(all="ignore"):
            found = node.rules.run(*context, *arrays)
        return [np.asarray(y) for y in (found if isinstance(found, list) else [found])]

    for native, interpreted in zip(run(), in_python(run), strict=True):
        np.testing.assert_array_equal(native, interpreted, strict=True)


@loop()
def arithmetic(x, n, factor, out):
    for i in range(len(x) - 1, -1, -1):
        if n[i] == 3:
            continue
        out[i, 0], out[i, 1] = divmod(int(n[i]), 7)
        out[i, 2] = x[i] * factor + n[i]
        out[i, 3] = x[i] * factor / 3
        out[i, 4] = max(x[i], x.dtype.type(0)) if -1 < n[i] < 9 or not x[i] > 1 else -x[i]
        out[i, 5] = exp(x[i]) + log(x[i])
        out[i, 6] = n[i] < 2**40 + i
    return len(x)


@pytest.mark.parametrize(("floats", "integers"), [("f4", "i4"), ("f8", "i8"), ("f4", "u1")])
def test_numbers_follow_numpy(floats, integers):
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(size=40), np.nan, np.inf, -np.inf, 0, 1e-42, 900].astype(floats)
    n = rng.integers(-20, 20, len(x)).astype(integers)
    native, interpreted = np.zeros((2, len(x), 7))
    with np.errstate(all="ignore"):
        assert arithmetic.natively(x[::-1], n, 0.1, native) == len(x)
        in_python(lambda: arithmetic(x[::-1], n, 0.1, interpreted))
    np.testing.assert_array_equal(native, interpreted)


@loop(narrow=("x", "out"))
def add_row(x, source, out, target, start):
    out[target, start:] += x[source]


@pytest.mark.parametrize("width", [0, 1, 3, 5, 16, 37])
def test_a_row_is_written_and_nothing_beside_it(width):
    x, out = np.arange(2.0 * width).reshape(2, width), np.ones((3, width))
    assert add_row.natively(x, 1, out, 1, 0) == 0
    np.testing.assert_array_equal(out, [np.ones(width), x[1] + 1, np.ones(width)])


@pytest.mark.parametrize(
    ("source", "target", "start"), [(2, 0, 0), (-1, 0, 0), (0, 3, 0), (0, 0, 1), (0, 0, -8)]
)
def test_an_index_or_a_length_out_of_range_is_an_error(source, target, start):
    out = np.zeros((3, 8))
    with pytest.raises(IndexError):
        add_row(np.ones((2, 8)), source, out, target, start)
    assert not out.any()


def test_an_array_that_is_read_only_or_a_copy_is_not_written():
    frozen = np.zeros((3, 8))
    frozen.flags.writeable = False
    for out in (frozen, np.zeros((8, 3)).T):
        with pytest.raises(IndexError):
            add_row(np.ones((2, 8)), 0, out, 0, 0)


@loop()
def changes_type(x):
    total = 0.0
    total += x[0]


def test_a_variable_keeps_its_type():
    with pytest.raises(InternalError, match=r"changes_type: `total \+= x\[0\]`"):
        changes_type(np.ones(1, np.float32))


def edit_distance_of(length, engine):
    graph = tl.Graph()
    values = graph.placeholder(tl.int32, [length])
    parts = np.argwhere(np.ones((1, length))), values, [1, length]
    distance = tl.raw_ops.EditDistance(*parts, *parts)
    feeds = {values: np.zeros(length, np.int32)}
    return tl.Session(graph, engine=engine).run(distance, feeds, timeout=0.2)


@pytest.mark.parametrize("engine", ["auto", "reference"])
def test_a_long_loop_stops_at_the_deadline(engine):
    with pytest.raises(tl.errors.DeadlineExceededError):
        edit_distance_of(300_000, engine)


def test_the_reference_engine_compiles_no_loop(monkeypatch):
    from tensorlet.runtime.native.loops import NativeLoop

    monkeypatch.delattr(NativeLoop, "_compiled")
    graph = tl.Graph()
    x = graph.placeholder(tl.int16, [3])
    fit = tl.raw_ops.IsotonicRegression(x)[0]
    found = tl.Session(graph, engine="reference").run(fit, {x: np.array([1, 3, 0], np.int16)})
    assert found.tolist() == [2, 2, 0]
