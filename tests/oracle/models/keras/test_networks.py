"""Drawn networks, and the spread of results in calls that are fixed at `training=True`."""

import numpy as np
import pytest

import tensorlet as tl
from tests.oracle.keras_files import LIBRARIES, randomize, save
from tests.oracle.keras_networks import check

pytestmark = pytest.mark.parametrize("keras", LIBRARIES.values(), ids=list(LIBRARIES))


def test_drawn_networks(keras, tmp_path):
    outcomes = {seed: check(keras, seed, tmp_path) for seed in (*range(23), 53)}
    assert not {seed: lines for seed, lines in outcomes.items() if lines}
    assert sum(lines is not None for lines in outcomes.values()) >= 20


def test_the_spread_of_each_kind_of_dropout(keras, tmp_path):
    layers, x = keras.layers, keras.Input((3, 4))
    plain = [
        *(layers.Dropout(0.3), layers.SpatialDropout1D(0.3), layers.AlphaDropout(0.3)),
        *(layers.GaussianNoise(0.3), layers.GaussianDropout(0.3)),
        *(
            kind(3, dropout=0.3, recurrent_dropout=rate)
            for kind in (layers.SimpleRNN, layers.GRU, layers.LSTM)
            for rate in (0, 0.3)
        ),
    ]
    outputs = [layer(x, training=True) for layer in plain]
    outputs.append(layers.MultiHeadAttention(2, 2, dropout=0.3)(x, x, training=True))
    outputs.append(layers.Attention(dropout=0.3)([x, x], training=True))
    model, rng = keras.Model(x, outputs), np.random.default_rng(0)
    randomize(model, rng)
    copies = np.repeat(rng.normal(size=(1, 3, 4)).astype(np.float32), 40_000, 0)
    results = tl.load(save(model, tmp_path, "keras"))(copies)
    for (name, got), want in zip(results.items(), model(copies), strict=True):
        got, want = np.asarray(got), np.asarray(want)
        spread = want.std(0).max()
        assert spread > 0.01, name
        np.testing.assert_allclose(got.mean(0), want.mean(0), atol=0.05 * spread, err_msg=name)
        np.testing.assert_allclose(got.std(0), want.std(0), atol=0.05 * spread, err_msg=name)
