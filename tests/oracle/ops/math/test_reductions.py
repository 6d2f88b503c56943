import itertools

import numpy as np
import pytest

from tests.support.numbers import EDGES

DTYPES = ["float16", "float32", "complex128", "int8", "uint8", "int64"]
BOTH = (False, True)


def ints(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize("op_type", ["Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm", "All"])
def test_reduction(op_type, agrees, numbers):
    kinds = ["bool"] if op_type == "All" else DTYPES
    for dtype in kinds:
        if dtype != "complex128" or op_type not in ("Max", "Min"):
            agrees(op_type, numbers(2, 3, 2, dtype=dtype, low=-2, high=2), [0, -1])
            agrees(op_type, numbers(0, 3, dtype=dtype), 0)
    x = numbers(2, 3, 4, dtype=kinds[-1])
    for axes, keep in itertools.product([ints(), 1, [2, 0], [1, 1], [3], [1, -2]], BOTH):
        agrees(op_type, x, axes, keep_dims=keep)
    agrees(op_type, x[0, 0, 0], 0)
    if op_type != "All":
        agrees(op_type, np.array([[1, np.nan, 2], [np.inf, 0, -np.inf]], "f"), 1)


@pytest.mark.parametrize("op_type", ["ArgMax", "ArgMin"])
def test_arg_extreme(op_type, agrees, numbers):
    for dtype, axis in itertools.product(["bool", "bfloat16", "int8", "float64"], (0, -1, 2)):
        agrees(op_type, numbers(5, 9, dtype=dtype), axis, output_type="int32")
    for axis in (0, 1):
        agrees(op_type, numbers(0, 2), axis)
    rows = np.array(list(itertools.product([np.nan, -np.inf, 1, np.inf], repeat=3)), "f")
    agrees(op_type, rows, 1)


@pytest.mark.parametrize("op_type", ["Cumsum", "Cumprod", "CumulativeLogsumexp"])
def test_scan(op_type, agrees, numbers):
    kinds = DTYPES[:2] if op_type == "CumulativeLogsumexp" else DTYPES
    for dtype, exclusive, reverse in itertools.product(kinds, BOTH, BOTH):
        agrees(op_type, numbers(2, 4, 3, dtype=dtype), -2, exclusive=exclusive, reverse=reverse)
    for x, axis in [(numbers(0, 2), 0), (numbers(), 0), (numbers(2), 1), (numbers(2), [0])]:
        agrees(op_type, x, axis)
    agrees(op_type, np.array([-np.inf, -np.inf, 1, np.inf, 2]), 0)


@pytest.mark.parametrize("kind", ["Sum", "Mean", "Prod", "Max", "Min"])
def test_segments(kind, agrees, numbers):
    kinds = [dtype for dtype in DTYPES if dtype != "complex128" or kind not in ("Max", "Min")]
    cases = [(numbers(5, 2, dtype=dtype), ints(1, 1, 1, 3, 4)) for dtype in kinds]
    cases += [(numbers(2), ints(*ids)) for ids in [(1, 0), (-1, 0), (-2, -1), (0,), (0, 9)]]
    cases += [(numbers(0, 2), ints()), (numbers(2, 0), ints(0, 2)), (numbers(), ints(0))]
    cases += [(np.array([np.inf, -np.inf, 1, np.nan, np.nan, 1], "f"), ints(0, 1, 2, 2, 3, 3))]
    for data, ids in cases:
        agrees(f"Segment{kind}", data, ids)
        if kind != "Mean":
            agrees(f"UnsortedSegment{kind}", data, ids[::-1], 6)
    if kind != "Mean":
        agrees(f"UnsortedSegment{kind}", numbers(2, 2, 3), [[2, 0], [-1, 2]], 3)
        agrees(f"UnsortedSegment{kind}", numbers(3), 1, 2)
        agrees(f"UnsortedSegment{kind}", numbers(1), [-1], -1)


@pytest.mark.parametrize("kind", ["Sum", "Mean", "SqrtN"])
def test_sparse_segments(kind, agrees, numbers):
    pairs = [([3, 0, 3, 1], [0, 0, 0, 2]), ([], []), ([4], [0]), ([0], [-1]), ([0, 1], [1, 0])]
    for (indices, ids), dtype in itertools.product(pairs, ("bfloat16", "float64")):
        arguments = numbers(4, 2, dtype=dtype), ints(*indices), ints(*ids)
        agrees(f"SparseSegment{kind}", *arguments)
        for suffix, count in itertools.product(("WithNumSegments", "Grad", "GradV2"), (2, 4)):
            if indices or suffix != "Grad":  # There TensorFlow leaves its result unset.
                agrees(f"SparseSegment{kind}{suffix}", *arguments, count)


def test_binning(agrees, numbers):
    for shape, size in itertools.product([(0,), (9,), (3, 4), (1, 2, 2)], (0, 5, -1)):
        values = numbers(*shape, dtype="int32", low=0)
        for weights in (np.zeros(0, "i"), numbers(*shape)):
            agrees("Bincount", values, size, weights)
            for binary in BOTH:
                agrees("DenseBincount", values, size, weights, binary_output=binary)
    for op_type in ("Bincount", "DenseBincount"):
        agrees(op_type, [1, -1], 3, np.zeros(0))
        agrees(op_type, [1, 2], 3, np.zeros(3))
    for dtype in ("int32", "int64", "float32", "float64"):
        x = numbers(50, dtype=dtype)
        for limits, bins in [((-2, 2), 5), ((0, 7), 3), ((1, 1), 2), ((0, 1), 0)]:
            agrees("HistogramFixedWidth", x, np.array(limits, dtype), bins)
        for boundaries in ([], [-1, 0.5, 0.5, 2], [2, 1]):
            agrees("Bucketize", x, boundaries=boundaries)
        for op_type, width in itertools.product(("LowerBound", "UpperBound"), (0, 1, 12)):
            agrees(op_type, np.sort(numbers(5, width, dtype=dtype)), x.reshape(5, 10))
    tenths = np.arange(11, dtype="f") / 10
    for x in (tenths, np.array(EDGES[:-1], "f"), np.array(EDGES, "f")):
        agrees("HistogramFixedWidth", x, np.array([0, 1], "f"), 10)
        agrees("HistogramFixedWidth", x, np.array([-0.3, 0.7], "f"), 10)
        agrees("Bucketize", x, boundaries=[0.1, 0.3, 1])
        agrees("Bucketize", x.astype("d"), boundaries=[0.1, 0.3, 1])
        for op_type in ("LowerBound", "UpperBound"):
            agrees(op_type, tenths[None], x[None])


def test_ranking(agrees, numbers):
    for dtype, length, k in itertools.product(
        ("uint8", "int64", "float16"), (5, 200), (0, 1, 5, 6)
    ):
        x = numbers(2, 2, length, dtype=dtype)
        agrees("TopKV2", x, k, index_type="int64")
        agrees("NthElement", x, k, reverse=bool(k % 2))
    agrees("TopKV2", numbers(0, 3), 2)
    agrees("TopKV2", numbers(3), -1)
    for k in (0, 2, 9):
        agrees(
            "NearestNeighbors", numbers(3, 2, dtype="float32"), numbers(5, 2, dtype="float32"), k
        )
    predictions = np.array([[1, 2, 2], [3, 2, 1], [1, np.nan, 0], [np.inf, 1, 0], [0, 1, 2]], "f")
    for targets, k in itertools.product(([1, 1, 0, 0, 3], [0, 2, 2, 1, -1], [0]), (0, 1, 2, 9)):
        agrees("InTopKV2", predictions, targets, k)
        agrees("InTopK", predictions, targets, k=k)
    for x in (numbers(3, 20), numbers(9, dtype="int32"), numbers(0, 2), numbers(2, 2, 3)):
        agrees("IsotonicRegression", x, output_dtype="float64")


def test_sequences(agrees):
    steps = [(0, 5, 1), (5, 0, -2), (3, 3, 1), (0, 5, 0), (0, 5, -1), (0, 1, 0.1), (0.3, 99, 0.03)]
    for triple, dtype in itertools.product(steps, ("int32", "int64", "float32", "float64")):
        agrees("Range", *np.array(triple).astype(dtype), tolerance=1e-6)
    for count in (0, 1, 7):
        agrees("LinSpace", 1.5, -2.0, count)
