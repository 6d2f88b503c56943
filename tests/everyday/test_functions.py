"""Each everyday function is written once: tensors and graphs give the same, whatever is known."""

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core import nest
from tests.support.everyday_cases import BYTES, CASES, CUBE, DEFINITE, X, Y
from tests.support.graphs import evaluate
from tests.support.ops import assert_close


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.path)
def test_a_graph_with_unknown_lengths_gives_the_eager_result(case):
    expected = nest.flatten(case.call(tl, [tl.constant(array) for array in case.arrays]))
    assert all(isinstance(result, tl.Tensor) for result in expected)
    with tl.Graph().as_default() as graph:
        inputs = [graph.placeholder(x.dtype, [None] * x.ndim) for x in case.arrays]
        outputs = nest.flatten(case.call(tl, inputs))
    results = evaluate(outputs, dict(zip(inputs, case.arrays)))
    for output, got, want in zip(outputs, results, expected, strict=True):
        assert output.dtype is want.dtype
        assert output.shape.is_compatible_with(want.shape)
        assert_close(got, want.numpy())


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (lambda: tl.linspace(1.0, 2.0, 5), np.linspace(1, 2, 5)),
        (lambda: tl.eye(2, 3), np.eye(2, 3)),
        (lambda: tl.meshgrid([1, 2, 3], [4, 5]), np.meshgrid([1, 2, 3], [4, 5])),
        (lambda: tl.repeat(X, [2, 0, 1], 0), np.repeat(X, [2, 0, 1], 0)),
        (lambda: tl.repeat(X, 2, 1), np.repeat(X, 2, 1)),
        (lambda: tl.sort(CUBE, 1), np.sort(CUBE, 1)),
        (lambda: tl.argsort([2, 1, 2, 1]), [1, 3, 0, 2]),
        (lambda: tl.boolean_mask(X, X > 0), X[X > 0]),
        (lambda: tl.gather_nd(X, [[1], [0], [3]], batch_dims=1), X[[0, 1, 2], [1, 0, 3]]),
        (lambda: tl.reduce_logsumexp([1000.0, 1000.0]), 1000 + np.log(2)),
        (lambda: tl.math.reduce_std(X, 0), X.std(0)),
        (lambda: tl.tensordot(CUBE, X, [[1], [0]]), np.tensordot(CUBE, X, [[1], [0]])),
        (lambda: tl.einsum("ij,kj,kl", X, Y, X), X @ Y.T @ X),
        (lambda: tl.norm(X, 2, (0, 1)), np.linalg.norm(X, 2)),
        (lambda: tl.linalg.eigh(DEFINITE)[0], np.linalg.eigvalsh(DEFINITE)),
        (lambda: tl.matmul(*tl.linalg.qr(X)), X),
        (lambda: tl.clip_by_norm([3.0, 4.0], 1.0), [0.6, 0.8]),
        (lambda: tl.nn.softmax(CUBE, 1), softmax(CUBE, 1)),
        (lambda: tl.nn.softmax_cross_entropy_with_logits([0, 1], [-np.inf, 2.0]), 0),
        (lambda: tl.image.rot90(BYTES), np.rot90(BYTES)),
        (lambda: tl.image.convert_image_dtype(BYTES, tl.float32), BYTES / 255),
        (lambda: tl.io.decode_image(tl.io.encode_png(BYTES)), BYTES),
        (lambda: tl.io.parse_tensor(tl.io.serialize_tensor(X), tl.float32), X),
        (lambda: tl.strings.split(["a b", "", "c"])[1], [0, 2, 2, 3]),
        (lambda: tl.signal.rfft(X, [6]), np.fft.rfft(X, 6)),
        (lambda: tl.signal.hann_window(7, periodic=False), np.hanning(7)),
        (lambda: tl.signal.frame([1, 2, 3], 2, 2, pad_end=True), [[1, 2], [3, 0]]),
    ],
)
def test_values(compute, expected):
    assert_close(np.asarray(compute()), expected)


def test_files_and_examples(tmp_path):
    tl.io.write_file(tmp_path / "example", tl.io.encode_example({"x": [1.0, 2.0]}))
    features = {
        "x": tl.io.FixedLenFeature([2], tl.float32),
        "word": tl.io.FixedLenFeature([], tl.string, "none"),
    }
    parsed = tl.io.parse_single_example(tl.io.read_file(tmp_path / "example"), features)
    assert parsed["x"].equals([1.0, 2.0])
    assert parsed["word"].item() == b"none"


def test_a_seed_repeats_the_sequence_and_leaves_no_state_behind():
    def draws():
        tl.random.set_seed(3)
        return [tl.random.normal([4]) for _ in range(2)] + [tl.random.uniform([4], seed=1)]

    with tl.Context() as context:
        first, second = draws(), draws()
        assert len(list(context.runtime.resources)) == 1
        tl.random.set_seed(None)
    assert all(a.equals(b) for a, b in zip(first, second))
    assert not first[0].equals(first[1])
    assert not tl.random.normal([4]).equals(tl.random.normal([4]))


def test_dropout_zeroes_or_scales():
    assert set(tl.nn.dropout(tl.ones([200]), 0.5).numpy()) == {0, 2}


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda: tl.constant([1, 2, 3], shape=[2, 2]), "takes 4 values, not 3"),
        (lambda: tl.constant([[1], [2, 3]]), "rows differ"),
        (lambda: tl.zeros([None, 2]), "unknown length"),
        (lambda: tl.convert_to_tensor(tl.constant(1), tl.float32), "tl.cast"),
        (lambda: tl.matmul(X, X), "MatMul"),
        (lambda: tl.pad(X, [[0, 0], [0, 0]], "wrap"), "mode must be one of"),
        (lambda: tl.where(X > 0, X), "both x and y"),
        (lambda: tl.repeat(X, [1, -1, 1], 0), "negative"),
        (lambda: tl.tensordot(X, X, 1), "contracted lengths"),
        (lambda: tl.nn.dropout(X, 1.0), r"\[0, 1\)"),
        (lambda: tl.nn.sparse_softmax_cross_entropy_with_logits([[1]], X), "the labels are"),
        (lambda: tl.image.resize(X, [2, 2]), "rank 3"),
        (lambda: tl.image.resize(BYTES, [2, 2], "linear"), "'bilinear'"),
        (lambda: tl.random.uniform([2], dtype=tl.int32), "maxval"),
    ],
)
def test_bad_arguments(compute, message):
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        compute()


def test_the_stub_of_raw_ops_is_up_to_date():
    from scripts import build_raw_ops_stub

    assert build_raw_ops_stub.STUB.read_text("utf-8") == build_raw_ops_stub.render()
