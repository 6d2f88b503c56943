import itertools
import math

import numpy as np
import pytest

import tensorlet as tl
from tests.support.numbers import Numbers
from tests.support.ops import assert_close, check_gradient, run_op

X = [[1.0, 4.0, 2.0], [3.0, 0.0, 4.0]]
ROWS = [1.0, 3.0, 2.0, 5.0]
BOTH = (False, True)
NO_WEIGHTS = np.zeros(0, "i")
SEGMENT_VALUES = {"Sum": [4, 7], "Prod": [3, 10], "Max": [3, 5], "Min": [1, 2]}
SPARSE_DIVISORS = {"Sum": 1, "Mean": 2, "SqrtN": math.sqrt(2)}


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "expected"),
    [
        ("Sum", [X, -1], {"keep_dims": True}, [[7], [7]]),
        ("Mean", [X, 0], {}, [2, 2, 3]),
        ("Mean", [np.array([-100, -101], "b"), 0], {}, -100),
        ("Prod", [X, 1], {}, [8, 0]),
        ("Max", [X, [0, 1]], {}, 4),
        ("Max", [np.zeros((0, 1), "f"), 0], {}, [-np.inf]),
        ("Min", [X, 1], {}, [1, 0]),
        ("EuclideanNorm", [X, 1], {}, [math.sqrt(21), 5]),
        ("All", [[[True, False], [True, True]], 1], {}, [False, True]),
        ("Any", [[[True, False], [False, False]], 1], {}, [True, False]),
        ("ArgMax", [[1, np.nan, 2, 2], 0], {}, 2),
        ("ArgMin", [X, 0], {}, [0, 1, 0]),
        ("Cumsum", [ROWS, 0], {"exclusive": True, "reverse": True}, [10, 7, 5, 0]),
        ("Cumprod", [ROWS, 0], {"exclusive": True}, [1, 1, 3, 6]),
        ("CumulativeLogsumexp", [np.log(ROWS), 0], {}, np.log([1, 4, 6, 11])),
        ("SegmentMean", [ROWS, [0, 0, 2, 2]], {}, [2, 0, 3.5]),
        ("UnsortedSegmentMax", [[1], [-1], 1], {}, [-(2**31)]),
        ("Bincount", [[1, 1, 9, 0], 3, ROWS], {}, [5, 4, 0]),
        ("DenseBincount", [[[1, 1], [0, 2]], 2, NO_WEIGHTS], {}, [[0, 2], [1, 0]]),
        ("DenseBincount", [[1, 1], 2, NO_WEIGHTS], {"binary_output": True}, [0, 1]),
        ("HistogramFixedWidth", [[-9.0, 0.9, 1.0, 99.0], [0.0, 3.0], 3], {}, [2, 1, 1]),
        ("Bucketize", [[-1, 0, 7]], {"boundaries": [0, 5]}, [0, 1, 2]),
        ("LowerBound", [[[1, 3, 3]], [[0, 3, 4]]], {}, [[0, 1, 3]]),
        ("UpperBound", [[[1, 3, 3]], [[0, 3, 1]]], {}, [[0, 3, 1]]),
        ("InTopK", [X, [2, 1]], {"k": 2}, [True, False]),
        ("InTopKV2", [X, [1, 7], 1], {}, [True, False]),
        ("NthElement", [X, 0], {"reverse": True}, [4, 4]),
        ("Range", [7, 0, -3], {}, [7, 4, 1]),
        ("Range", [0.0, 1.0, 0.4], {}, [0, 0.4, 0.8]),
        ("LinSpace", [1.0, 2.0, 3], {}, [1, 1.5, 2]),
    ],
)
def test_value(op_type, inputs, attrs, expected):
    assert_close(run_op(op_type, *inputs, **attrs), expected)


@pytest.mark.parametrize(
    ("op_type", "inputs", "message"),
    [
        ("Sum", [X, [0, -2]], "twice"),
        ("Sum", [X, 2], "outside"),
        ("ArgMax", [np.zeros(0), 0], "empty"),
        ("SegmentSum", [[1, 2], [1, 0]], "sorted"),
        ("UnsortedSegmentSum", [[1, 2], [0, 5], 2], r"segment_ids\[1\] = 5"),
        ("UnsortedSegmentSum", [X, 0, np.int64(2**62)], "too many elements"),
        ("SparseSegmentSum", [ROWS, [4], [0]], r"indices\[0\] = 4"),
        ("Bincount", [[-1], 1, NO_WEIGHTS], "negative"),
        ("TopKV2", [ROWS, 5], "only 4"),
        ("Range", [0, 5, -1], "do not lead"),
    ],
)
def test_error(op_type, inputs, message):
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        run_op(op_type, *inputs)


@pytest.mark.parametrize("op_type", ["Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm"])
def test_reduction_gradient(op_type):
    x = Numbers()(2, 3, 2)
    x[0, 0, 0] *= op_type != "Prod"  # A zero is the hard case for a product.
    for axes, keep in [([2, 0], False), (-2, True), (1, False), (np.zeros(0, "i"), False)]:
        check_gradient(op_type, x, axes, keep_dims=keep)


@pytest.mark.parametrize("op_type", ["Cumsum", "Cumprod", "CumulativeLogsumexp"])
def test_scan_gradient(op_type):
    for exclusive, reverse in itertools.product(BOTH, BOTH):
        if not (exclusive and op_type == "CumulativeLogsumexp"):  # That result holds -inf.
            check_gradient(op_type, Numbers()(2, 4), 1, exclusive=exclusive, reverse=reverse)


@pytest.mark.parametrize("kind", SEGMENT_VALUES)
def test_segments(kind):
    first, last = SEGMENT_VALUES[kind]
    assert_close(run_op(f"Segment{kind}", ROWS, [0, 0, 2, 2]), [first, kind == "Prod", last])
    assert_close(run_op(f"Segment{kind}V2", ROWS, [0, 0, 1, 1], 2), [first, last])
    assert_close(run_op(f"UnsortedSegment{kind}", ROWS, [1, 1, 0, 0], 2), [last, first])
    data = Numbers()(4, 2)
    data[0, 0] = 0
    check_gradient(f"Segment{kind}", data, [0, 0, 2, 2])
    check_gradient(f"UnsortedSegment{kind}", data, [[1, 0], [-1, 1], [0, 1], [1, 0]], 2)


@pytest.mark.parametrize(("kind", "divisor"), SPARSE_DIVISORS.items())
def test_sparse_segments(kind, divisor):
    name, picks = f"SparseSegment{kind}", ([3, 0, 3], [0, 0, 2])
    assert_close(run_op(name, ROWS, *picks), [6 / divisor, 0, 5])
    assert_close(run_op(f"{name}WithNumSegments", ROWS, *picks, 4), [6 / divisor, 0, 5, 0])
    by_row = [1 / divisor, 0, 0, 1 / divisor + 2]
    assert_close(run_op(f"{name}Grad", ROWS[:3], *picks, 4), by_row)
    rows, used = run_op(f"{name}GradV2", ROWS[:3], *picks, 4)
    assert_close(rows, by_row[::3])
    assert used.tolist() == [0, 3]
    data = Numbers()(4, 2)
    check_gradient(name, data, *picks, sparse_gradient=True)
    for suffix in ("WithNumSegments", "Grad", "GradV2"):
        check_gradient(name + suffix, data, *picks, 4)


@pytest.mark.parametrize("length", [6, 300])
def test_top_k_takes_the_earlier_of_equals(length):
    x = Numbers()(2, length, dtype="int32")
    expected = [sorted(range(length), key=lambda i: -row[i])[:5] for row in x]
    for values, places in (run_op("TopKV2", x, 5), run_op("TopK", x, k=5)):
        assert places.tolist() == expected
        assert_close(values, np.take_along_axis(x, places, 1))


def test_approximate_top_k_is_exact():
    values, places = run_op("ApproxTopK", X, k=1, reduction_dimension=0, is_max_k=False)
    assert (values.tolist(), places.tolist()) == ([[1, 0, 2]], [[0, 1, 0]])


def test_nearest_neighbours():
    places, distances = run_op("NearestNeighbors", [[0, 0], [3, 3]], [[3, 4], [1, 0]], 5)
    assert (places.tolist(), distances.tolist()) == ([[1, 0], [0, 1]], [[1, 25], [1, 13]])


def test_long_sums_across_rows_do_not_drift():
    assert_close(run_op("Mean", np.full((500_000, 2), 0.1, "f"), 0), [0.1, 0.1], 1e-6)


def test_isotonic_regression():
    values, pools = run_op("IsotonicRegression", [[5.0, 1.0, 2.0, 3.0], [9.0, 8.0, 8.0, 0.0]])
    assert_close(values, [[5, 2, 2, 2], [9, 8, 8, 0]])
    assert pools.tolist() == [[0, 1, 1, 1], [0, 1, 2, 3]]


def test_other_gradients():
    x = Numbers()(2, 3, 4)
    check_gradient("SegmentMean", x[0], [0, 0, 2])
    check_gradient("TopKV2", x, 2)
    check_gradient("ApproxTopK", x.astype("f"), k=2, reduction_dimension=1)
    check_gradient("NthElement", x, 1)
    check_gradient("IsotonicRegression", x, output_dtype="float64")


def test_long_segments_with_a_gap_between():
    data, ids = np.arange(6000).reshape(600, 10), np.repeat([0, 2], 300)
    expected = [data[:300].sum(0), np.zeros(10), data[300:].sum(0)]
    np.testing.assert_array_equal(run_op("SegmentSum", data, ids), expected)


@pytest.mark.parametrize("kind", ["Mean", "SqrtN"])
def test_many_empty_segments_are_not_counted(kind):
    dy = np.zeros((2**40, 0), np.float32)
    assert run_op(f"SparseSegment{kind}Grad", dy, [0], [0], 2).shape == (2, 0)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: tl.raw_ops.SparseSegmentMeanGrad(x, [0, 1], [0, 2**29], 2),
        lambda x: tl.raw_ops.SparseSegmentSumGrad(x, [0, -1], [0, 1], 2),
        lambda x: tl.raw_ops.SparseSoftmaxCrossEntropyWithLogits(x, [0, 3])[0],
    ],
)
def test_a_constant_index_out_of_range_is_refused_by_the_compiled_engine(build):
    x = tl.Graph().placeholder(tl.float32, [2, 3])
    with pytest.raises(tl.errors.InvalidArgumentError):
        tl.Session(x.graph, engine="compiled").run(build(x), {x: X})
