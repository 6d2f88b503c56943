"""The numbers are those of TensorFlow with `TF_USE_LEGACY_KERAS=1`, which these layers need."""

import numpy as np

from tests.compat.test_idioms_v1 import v1  # noqa: F401


def test_the_functions_of_layers(v1):  # noqa: F811
    layers, ones = v1.layers, v1.constant_initializer(0.5)
    training = v1.placeholder_with_default(False, [])
    x = v1.constant(np.cos(np.arange(72, dtype="f")).reshape(2, 6, 6, 1))
    y = layers.conv2d(x, 2, 3, padding="same", activation=v1.nn.relu, kernel_initializer=ones)
    y = layers.max_pooling2d(layers.batch_normalization(y, training=training), 2, 2)
    y = layers.conv2d_transpose(y, 1, 3, 2, use_bias=False, kernel_initializer=ones)
    y = layers.dropout(layers.flatten(y), 0.0, training=training)
    y = layers.dense(layers.dense(y, 2, kernel_initializer=ones), 1, kernel_initializer=ones)
    assert [variable.op.name for variable in v1.global_variables()] == [
        *("conv2d/kernel", "conv2d/bias", "batch_normalization/gamma", "batch_normalization/beta"),
        *("batch_normalization/moving_mean", "batch_normalization/moving_variance"),
        *(
            "conv2d_transpose/kernel",
            "dense/kernel",
            "dense/bias",
            "dense_1/kernel",
            "dense_1/bias",
        ),
    ]
    with v1.Session() as sess:
        sess.run(v1.global_variables_initializer())
        trained, _ = sess.run([y, v1.get_collection(v1.GraphKeys.UPDATE_OPS)], {training: True})
        np.testing.assert_allclose(trained.ravel(), [14.714952, 20.53115], rtol=1e-5)
        np.testing.assert_allclose(sess.run(y).ravel(), [52.312008, 58.574368], rtol=1e-5)
        np.testing.assert_allclose(sess.run(v1.global_variables()[5]), 1.0017788, rtol=1e-6)
