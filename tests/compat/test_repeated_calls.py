import numpy as np

import tensorlet.compat as tf


def test_calls_on_tensors_find_the_trace_of_their_dtypes_and_shapes():
    double = tf.function(lambda x: x + x)
    arrays = np.arange(3.0), np.arange(4.0), np.arange(3)
    for array in arrays * 2:
        np.testing.assert_array_equal(double(tf.constant(array)).numpy(), 2 * array, strict=True)
    assert double.experimental_get_tracing_count() == len(arrays)


def test_a_repeated_call_sees_a_default_that_has_changed():
    factors = [2.0]
    scale = tf.function(lambda x, factors=factors: x * factors[0])
    assert [scale(tf.constant(1.0)).numpy() for _ in range(2)] == [2, 2]
    factors[0] = 3.0
    assert scale(tf.constant(1.0)).numpy() == 3


def test_a_repeated_call_runs_eagerly_when_that_is_asked_for():
    calls = []
    note = tf.function(lambda x: calls.append(x) or x, autograph=False)
    for _ in range(2):
        note(tf.constant(1.0))
    tf.config.run_functions_eagerly(True)
    try:
        note(tf.constant(1.0))
    finally:
        tf.config.run_functions_eagerly(False)
    assert len(calls) == 2
