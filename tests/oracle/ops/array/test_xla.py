"""The XLA array ops give what TensorFlow compiles them to."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from tests.support.ops import assert_close, run_op

X = np.arange(20, dtype=np.float32).reshape(4, 5)


@pytest.mark.parametrize(
    "op_type, function, inputs",
    [
        ("XlaDynamicSlice", xla.dynamic_slice, [X, [-1, 4], [2, 3]]),
        ("XlaDynamicUpdateSlice", xla.dynamic_update_slice, [X, -X[:2, :3], [3, -2]]),
        ("XlaPad", xla.pad, [X, np.float32(7), [-2, 1], [3, -3], [1, 2]]),
    ],
)
def test_agrees_with_tensorflow(op_type, function, inputs):
    expected = tf.function(lambda: function(*inputs), jit_compile=True)()
    assert_close(run_op(op_type, *inputs), expected.numpy())
