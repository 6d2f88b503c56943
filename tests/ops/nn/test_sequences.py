import collections
import itertools

import numpy as np
import pytest

import tensorlet as tl
from tests.support.decomposition import assert_decomposes
from tests.support.numbers import Numbers
from tests.support.ops import assert_close, check_gradient, run_op


def arrays(*shapes):
    numbers = Numbers()
    return [numbers(*shape, dtype="float32", low=-1, high=1) for shape in shapes]


X, *LSTM = arrays((3, 2, 2), (2, 3), (2, 3), (5, 12), (3,), (3,), (3,), (12,))
GRU = arrays((2, 2), (2, 3), (5, 6), (5, 3), (6,), (3,))
LOGITS = Numbers()(4, 1, 3)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_lstm_cell():
    cs, h, w, *_, b = LSTM
    i, ci, f, o = np.hsplit(np.hstack([X[0], h]) @ w + b, 4)
    expected = np.tanh(sigmoid(i) * np.tanh(ci) + sigmoid(f + 1) * cs) * sigmoid(o)
    *activations, y = run_op("LSTMBlockCell", X[0], *LSTM)
    assert_close(y, expected)
    assert_decomposes("LSTMBlockCell", X[0], *LSTM, use_peephole=True, cell_clip=0.3)
    d_cs, d_gates, *_ = run_op(
        "LSTMBlockCellGrad", X[0], *LSTM, *activations, cs, h, use_peephole=False
    )
    series = [item[None] for item in (*activations, y, cs, h)]
    whole = run_op("BlockLSTMGrad", 1, X[:1], *LSTM, *series, use_peephole=False)
    assert_close(d_cs, whole[1])
    assert_close(d_gates.sum(axis=0), whole[7])


def test_steps_past_the_length_are_zero():
    h = run_op("BlockLSTM", 1, X, *LSTM)[6]
    assert_close(h[0], run_op("LSTMBlockCell", X[0], *LSTM)[6])
    assert not h[1:].any()
    with pytest.raises(tl.errors.InvalidArgumentError, match="seq_len_max 4"):
        run_op("BlockLSTM", 4, X, *LSTM)


@pytest.mark.parametrize("name", ["BlockLSTM", "BlockLSTMV2"])
def test_lstm_sequence(name):
    check_gradient(name, 3, X, *LSTM, wrt=range(1, 9), outputs=(1, 6), use_peephole=True)
    assert_decomposes(name, 3, X, *LSTM, use_peephole=True)


def test_gru_cell():
    x, h, w_ru, w_c, b_ru, b_c = GRU
    r, u = np.hsplit(sigmoid(np.hstack([x, h]) @ w_ru + b_ru), 2)
    c = np.tanh(np.hstack([x, r * h]) @ w_c + b_c)
    assert_close(run_op("GRUBlockCell", *GRU)[3], u * h + (1 - u) * c)
    assert_decomposes("GRUBlockCell", *GRU)
    d_x, d_h, *_ = run_op("GRUBlockCellGrad", *GRU, r, u, c, np.ones_like(h))
    up, down = (run_op("GRUBlockCell", x + d, h + d, *GRU[2:])[3].sum() for d in (0.01, -0.01))
    assert d_x.sum() + d_h.sum() == pytest.approx((up - down) / 0.02, rel=1e-3)


def spellings():
    """The probability of each label sequence, by summing over every path."""
    chances = np.exp(LOGITS[:, 0]) / np.exp(LOGITS[:, 0]).sum(axis=1, keepdims=True)
    totals = collections.Counter()
    for path in itertools.product(range(3), repeat=4):
        labels = tuple(label for label, _ in itertools.groupby(path) if label != 2)
        totals[labels] += chances[range(4), path].prod()
    return totals


@pytest.mark.parametrize("labels", [(0,), (1, 1), (0, 1, 0)])
def test_ctc_loss_sums_over_all_paths(labels):
    inputs = (LOGITS, [[0, at] for at in range(len(labels))], labels, [4])
    assert_close(run_op("CTCLoss", *inputs)[0], [-np.log(spellings()[labels])])
    check_gradient("CTCLoss", *inputs)


def test_a_wide_beam_finds_the_likeliest_sequences():
    attrs = {"beam_width": 99, "top_paths": 2, "merge_repeated": False}
    _, _, first, second, _, _, scores = run_op("CTCBeamSearchDecoder", LOGITS, [4], **attrs)
    best, chances = zip(*spellings().most_common(2))
    assert (tuple(first), tuple(second)) == best
    assert_close(scores, np.log([chances]))


def test_greedy_decoder_merges_repeats_before_dropping_blanks():
    logits = np.eye(3)[[0, 0, 2, 0, 1]][:, None]
    indices, values, shape, score = run_op("CTCGreedyDecoder", logits, [5], merge_repeated=True)
    assert (values.tolist(), shape.tolist(), score.item()) == ([0, 0, 1], [1, 3], -5)
    assert_close(indices, [[0, 0], [0, 1], [0, 2]])
