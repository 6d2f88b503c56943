"""Models that the real Keras has quantised, or saved in shards."""

import keras
import numpy as np
import pytest
from keras import layers, quantizers

from tests.oracle.keras_files import differences, randomize, results_of, save

CONFIGS = {
    "int8": quantizers.Int8QuantizationConfig(),
    "int8 weights": quantizers.Int8QuantizationConfig(activation_quantizer=None),
    "int4 blocks": quantizers.Int4QuantizationConfig(block_size=4),
    "int4 channels": quantizers.Int4QuantizationConfig(block_size=-1),
    "int4 and inputs": quantizers.Int4QuantizationConfig(
        block_size=-1, activation_quantizer=quantizers.AbsMaxQuantizer(value_range=(-30, 31))
    ),
}
TOKENS = np.random.default_rng(0).integers(0, 9, (4, 5), np.int32)


def language_model():
    tokens = keras.Input((5,), dtype="int32")
    x = layers.Embedding(9, 7)(tokens)
    x = layers.MultiHeadAttention(2, 3, value_dim=5)(x, x)
    x = layers.EinsumDense("abc,cde->abde", (5, 3, 5), bias_axes="de")(x)
    x = layers.EinsumDense("abde,dfe->abf", (5, 6))(x)
    x = layers.EinsumDense("abc,bcd->abd", (5, 7))(x)
    outputs = [layers.Dense(1, use_bias=False)(x), layers.Dense(3, "relu")(x)]
    for is_tied in True, False:
        table = layers.ReversibleEmbedding(9, 7, tie_weights=is_tied)
        outputs.append(table(table(tokens) + x, reverse=True))
    model = keras.Model(tokens, outputs)
    randomize(model, np.random.default_rng(0))
    return model


@pytest.mark.parametrize("name", CONFIGS)
def test_policies(name, tmp_path):
    model = language_model()
    model.quantize(config=CONFIGS[name])
    path, expected = save(model, tmp_path, "keras"), results_of(model, [TOKENS])
    for engine in "reference", "compiled":
        assert not differences(path, [TOKENS], expected, engine=engine)


def test_shards(tmp_path):
    model = language_model()
    (tmp_path / "model.json").write_text(model.to_json())
    model.save_weights(tmp_path / "best.weights.json", max_shard_size=900 / 2**30)
    assert not differences(tmp_path, [TOKENS], results_of(model, [TOKENS]))
